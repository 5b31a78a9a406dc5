"""The ladder and sparklines, as SVG. Only numbers go in, so nothing needs escaping.

The ladder's sizes are percentages of its box, so that CSS alone decides how large it is.
"""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass

from django.utils.safestring import SafeString

from flowcontrol.diagnosis.status import SPARK_POINTS
from flowcontrol.epp.gate import Gate

# The scale runs past the highest ceiling, so that an overloaded pool looks different from a full one.
_HEADROOM = 1.2
# A line on the very edge would be half cut off.
_LEFTMOST_SHARE = 0.002
_RIGHTMOST_SHARE = 0.997
_TICKS = (0, 0.25, 0.5, 0.75, 1)
# Within this share of an edge, a centred label would stick out.
_LABEL_MARGIN = 0.25

_RUNG_HEIGHT = 36
# A small ladder is laid out for at least this many bands, so that a single bar does not fill it.
_FEWEST_ROWS = 3
_BAR_SHARE_OF_ROW = 0.72
# A gated stretch is thinner, so that it does not differ by colour alone.
_RANGE_HEIGHT = 52
_GATED_RANGE_HEIGHT = 20

# A sparkline's sizes are in the units of its viewBox.
_SPARK_STEP = 4
_SPARK_HEIGHT = 28
_SPARK_MARGIN = 2


@dataclass(frozen=True, slots=True)
class Scale:
    """Turns a saturation into a share of a drawing's width."""

    top: float
    """The saturation at the right edge."""

    @classmethod
    def fitting(cls, gates: Iterable[Gate]) -> "Scale":
        highest = max((gate.closes_at or 0 for gate in gates), default=0)
        return cls(_HEADROOM * max(highest, 1.0))

    def share(self, saturation: float) -> float:
        return saturation / self.top

    def percent(self, saturation: float) -> str:
        """The share as SVG takes it. What lies beyond the scale is pinned to its edge."""
        pinned = min(max(self.share(saturation), _LEFTMOST_SHARE), _RIGHTMOST_SHARE)
        return f"{pinned:.1%}"


def rung(
    gate: Gate,
    scale: Scale,
    saturation: float | None,
    fresh: bool = True,
    targets: Iterable[float] = (),
    idle: Container[int] = (),
) -> SafeString:
    """One band's bar, up to its ceiling, crossed by the saturation and by the autoscalers' targets."""
    bar = _bar(gate, scale, _centred(_RUNG_HEIGHT), _RUNG_HEIGHT, idle)
    marks = "".join(_upright("scale-target", scale.percent(level)) for level in targets)
    return _svg("rung", bar + marks + _marker(scale, saturation, fresh))


def ruler(scale: Scale, saturation: float | None, label: str, fresh: bool = True) -> SafeString:
    """The axis above the rungs, with the saturation written on it. The label must be a formatted number."""
    ticks = "".join(_tick(scale, value) for value in _TICKS)
    if saturation is None:
        return _svg("ruler", ticks)
    share = scale.share(saturation)
    text = f"saturation {label}" if fresh else f"last seen {label}"
    if share > 1:
        text += " →"
    place = f'x="{scale.percent(saturation)}" y="42%" text-anchor="{_anchor(share)}"'
    return _svg("ruler", f'{ticks}<text class="reading" {place}>{text}</text>')


def small_ladder(gates: Sequence[Gate], saturation: float | None, fresh: bool, idle: Container[int] = ()) -> SafeString:
    """Every band of a pool in one drawing, for its row in the fleet."""
    scale = Scale.fitting(gates)
    row_height = 100 / max(len(gates), _FEWEST_ROWS)
    bar_height = row_height * _BAR_SHARE_OF_ROW
    first_y = _centred(row_height * len(gates)) + (row_height - bar_height) / 2
    bars = [_bar(gate, scale, first_y + row * row_height, bar_height, idle) for row, gate in enumerate(gates)]
    return _svg("small-ladder", "".join(bars) + _marker(scale, saturation, fresh))


def sweep(ranges: Sequence[tuple[float, float, str]], scale: Scale, saturation: float | None) -> SafeString:
    """A band's state across the whole range of saturation."""
    bars = ""
    for start, end, state in ranges:
        height = _GATED_RANGE_HEIGHT if state == "gated" else _RANGE_HEIGHT
        across = f'x="{scale.share(start):.1%}" width="{scale.share(end - start):.1%}"'
        bars += f'<rect class="bar {state}" {across} y="{_centred(height):g}%" height="{height}%"/>'
    return _svg("rung", bars + _marker(scale, saturation, fresh=True))


def sparkline(values: Sequence[float | None]) -> SafeString:
    """Recent saturation, with a dotted line at 1 and a gap wherever it is not known."""
    width = SPARK_POINTS * _SPARK_STEP
    frame = f' viewBox="0 0 {width - _SPARK_MARGIN} {_SPARK_HEIGHT}" preserveAspectRatio="none"'
    known = [value for value in values if value is not None]
    if not known:
        return _svg("spark", "", frame)
    top = max(1.0, *known)
    full = f'<path class="full" d="M0 {_spark_y(1, top):g}H{width}"/>'
    trace = f'<path class="trace" d="{_spark_path(values, top)}"/>'
    return _svg("spark", full + trace, frame)


def load(values: Sequence[float | None], most: float | None) -> SafeString:
    """A pool's load over a range, and a line at the most that it can take. Both are multiples of its peak."""
    width = max(1, len(values) - 1) * _SPARK_STEP
    top = max(1.0, most or 0)
    limit = f'<path class="most" d="M0 {_spark_y(most, top)}H{width}"/>' if most else ""
    trace = f'<path class="trace" d="{_spark_path(values, top)}"/>'
    return _svg("spark load", limit + trace, f' viewBox="0 0 {width} {_SPARK_HEIGHT}" preserveAspectRatio="none"')


def _spark_path(values: Sequence[float | None], top: float) -> str:
    path = ""
    after_gap = True
    for index, value in enumerate(values):
        if value is not None:
            point = f"{index * _SPARK_STEP} {_spark_y(value, top):g}"
            # The tiny stroke makes a sample between two gaps show as a dot.
            path += f"M{point}h0.1" if after_gap else f"L{point}"
        after_gap = value is None
    return path


def _spark_y(value: float, top: float) -> float:
    baseline = _SPARK_HEIGHT - _SPARK_MARGIN
    return round(baseline - max(value, 0) / top * (baseline - _SPARK_MARGIN), 1)


def _svg(kind: str, inside: str, attributes: str = "") -> SafeString:
    return SafeString(f'<svg class="{kind}" aria-hidden="true"{attributes}>{inside}</svg>')


def _centred(height: float) -> float:
    return (100 - height) / 2


def _bar(gate: Gate, scale: Scale, y: float, height: float, idle: Container[int]) -> str:
    """`idle` holds the priorities of the gated bands in which nothing waits."""
    state = f"{gate.state} idle" if gate.priority in idle else gate.state
    place = f'y="{y:.1f}%" height="{height:.1f}%" rx="2"'
    shapes = f'<rect class="track" width="100%" {place}/>'
    if gate.ceiling is None or gate.closes_at is None:
        return shapes
    if gate.closes_at > gate.ceiling:
        shapes += f'<rect class="bar soft {state}" width="{scale.percent(gate.closes_at)}" {place}/>'
    return shapes + f'<rect class="bar {state}" width="{scale.percent(gate.ceiling)}" {place}/>'


def _marker(scale: Scale, saturation: float | None, fresh: bool) -> str:
    if saturation is None:
        return ""
    return _upright("marker" if fresh else "marker old", scale.percent(saturation))


def _upright(classes: str, x: str) -> str:
    return f'<line class="{classes}" x1="{x}" x2="{x}" y1="0" y2="100%"/>'


def _tick(scale: Scale, value: float) -> str:
    anchor = "middle" if value else "start"
    return f'<text class="tick" x="{scale.percent(value)}" y="92%" text-anchor="{anchor}">{value:g}</text>'


def _anchor(share: float) -> str:
    if share < _LABEL_MARGIN:
        return "start"
    if share > 1 - _LABEL_MARGIN:
        return "end"
    return "middle"
