"""The forecast's small charts, as SVG. Only numbers go in, so nothing needs escaping."""

import math
from collections.abc import Mapping, Sequence

from django.utils.safestring import SafeString

from flowcontrol import words

_WIDTH = 420
_HEIGHT = 150
# The margins, which hold the axes' labels.
_LEFT = 48
_RIGHT = 12
_TOP = 8
_BOTTOM = 22
_LABEL_SHARE = 0.07
"""Of the width. Labels that are closer would overlap."""


def over_time(current: Sequence[float], candidate: Sequence[float], seconds: float) -> SafeString:
    """Two series of evenly spaced values over the same `seconds`."""
    top = _round_up(max([1.0, *current, *candidate]))
    lines = _series("current", current, top) + _series("candidate", candidate, top)
    ticks = {0: "0", 0.5: words.duration(seconds / 2), 1: words.duration(seconds)}
    return _frame(lines, top, ticks)


def against_limit(limits: Sequence[int], values: Sequence[float], today: int | None, advised: int) -> SafeString:
    """A figure at each limit, with a dashed line at today's and a dot at the advised one."""
    top, widest = _round_up(max(values)), max(limits)
    places = {limit: (_x(limit / widest), _y(value / top)) for limit, value in zip(limits, values, strict=True)}
    marks = _polyline("candidate", list(places.values()))
    ticks = {0: "0", 1: f"{widest:,}", advised / widest: f"{advised:,}"}
    if today is not None and today in places:
        marks += f'<path class="goal" d="M{places[today][0]} {_TOP}V{_y(0)}"/>'
        if all(abs(today / widest - share) > _LABEL_SHARE for share in ticks):
            ticks[today / widest] = f"{today:,}"
    marks += f'<circle class="meets" r="5" cx="{places[advised][0]}" cy="{places[advised][1]}"/>'
    return _frame(marks, top, ticks)


def _series(style: str, values: Sequence[float], top: float) -> str:
    places = [(_x(step / len(values)), _y(value / top)) for step, value in enumerate(values, start=1)]
    return _polyline(style, places)


def _polyline(style: str, places: Sequence[tuple[float, float]]) -> str:
    points = " ".join(f"{x},{y}" for x, y in places)
    return f'<polyline class="{style}" points="{points}"/>'


def _frame(marks: str, top: float, ticks: Mapping[float, str]) -> SafeString:
    """The marks on a grid from 0 to `top`. `ticks` gives the labels below it, by their share of the width."""
    axes = ""
    for share in (0, 0.5, 1):
        axes += f'<path class="grid" d="M{_LEFT} {_y(share)}H{_x(1)}"/>'
        axes += _label(f"{top * share:g}", _LEFT - 5, _y(share) + 4, anchor="end")
    for share, text in ticks.items():
        # Centred, the last label would be cut off.
        anchor = "end" if share == max(ticks) else "middle"
        axes += _label(text, _x(share), _HEIGHT - 5, anchor)
    return SafeString(f'<svg class="plot" aria-hidden="true" viewBox="0 0 {_WIDTH} {_HEIGHT}">{axes}{marks}</svg>')


def _label(text: str, x: float, y: float, anchor: str) -> str:
    return f'<text class="tick" x="{x}" y="{y}" text-anchor="{anchor}">{text}</text>'


def _x(share: float) -> float:
    return round(_LEFT + share * (_WIDTH - _LEFT - _RIGHT), 1)


def _y(share: float) -> float:
    return round(_HEIGHT - _BOTTOM - share * (_HEIGHT - _BOTTOM - _TOP), 1)


def _round_up(value: float) -> float:
    """To one significant digit, so that the axis has round labels."""
    unit = 10.0 ** math.floor(math.log10(value)) if value > 0 else 1.0
    return max(1, math.ceil(value / unit)) * unit
