"""How much of a pool was used over a range, and which part of it to size for."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from flowcontrol import spans
from flowcontrol.forecast.holding import PEAK_SECONDS
from flowcontrol.history import cells, gating
from flowcontrol.history.pool import PoolHistory
from flowcontrol.prometheus.names import Signal
from flowcontrol.spans import Span

_GATED = gating.STATES.index("gated")
# Losses are held against the traffic of this long, as a week's would hide any incident.
_LOSS_SECONDS = 1800
_LEAST_LOSSES = 3
_STEPS_LEFT_AT_END = 3
_MOST_LOAD_POINTS = 120

BUSIEST_SECONDS = 1800
"""The most history that an estimate is made from."""

# Stretches whose loads are this close are told apart by their requests.
_SAME_LOAD = 0.95
# A gate that lets next to nothing through says little of how much work it keeps out.
_MOST_KEPT_OUT = 10


@dataclass(frozen=True, slots=True)
class Usage:
    """How much of a pool was used. None is not known."""

    seen_seconds: float = 0
    mean: float | None = None
    peak: float | None = None
    gated: Mapping[int, float] | None = None
    """The share of the time that each band was gated, highest band first."""
    requests: float = 0
    worst_losses: Mapping[int | None, float] = field(default_factory=dict)
    """The share of its requests that each band lost in its worst half hour."""
    busiest: Span | None = None
    busiest_endpoints: float = 0
    """How many endpoints were full in that stretch, going by the saturation."""
    seen_until: float = 0
    """The end of the range, or sooner if Prometheus has no traffic of its last part."""
    load: Sequence[float | None] = ()
    """Over the range, as a share of its peak."""
    problem: str = ""


def measure(past: PoolHistory) -> Usage:
    step = past.axis.step
    arrived = cells.combine(list(past.arrivals.values()))
    requests = sum(cells.known(arrived)) * step
    seen = max(len(cells.known(each)) for each in (past.saturation_means, *past.rates.values()))
    end, endpoints = find_busiest(past)
    is_short = past.end - past.start <= BUSIEST_SECONDS
    to_size_for = Span(past.start, past.end) if is_short else Span(max(past.start, end - BUSIEST_SECONDS), end)
    last_seen = max((index for index, rate in enumerate(arrived) if rate is not None), default=0)
    return Usage(
        seen_seconds=min(seen * step, past.end - past.start),
        mean=cells.mean(past.saturation_means),
        peak=max(cells.known(past.saturation_peaks), default=None),
        gated=_gated(past) or None,
        requests=requests,
        worst_losses=_worst_losses(past),
        busiest=to_size_for if requests else None,
        busiest_endpoints=endpoints,
        seen_until=min(past.end, past.axis.time(last_seen + _STEPS_LEFT_AT_END)),
        load=_load(past),
        problem=past.window.problem,
    )


def _load(past: PoolHistory) -> cells.Cells:
    """The work that came, or else the requests where there is no saturation to weigh them by."""
    if not past.arrivals:
        return []
    flow = _Flow(past)
    arrived, width = flow.arrived, flow.peak_width
    loads = flow.loads(width)
    loads = loads if any(loads) else _sums(arrived, width)
    seen = _sums([float(rate is not None) for rate in arrived], width)
    # Each cell has the mean of those that lead up to it, where enough of them were seen.
    means = [load / count if count >= width / 4 else None for load, count in zip(loads, seen, strict=True)]
    peak = max(cells.known(means), default=0) or 1
    trailing = (None if rate is None else means[max(0, index - width + 1)] for index, rate in enumerate(arrived))
    shares = [None if mean is None else mean / peak for mean in trailing]
    return cells.reduce(shares, math.ceil(len(shares) / _MOST_LOAD_POINTS), max)


def _gated(past: PoolHistory) -> dict[int, float]:
    shares = {priority: cells.mean(band.shares[_GATED]) for priority, band in gating.of_bands(past).items()}
    return {priority: share for priority, share in sorted(shares.items(), reverse=True) if share is not None}


def _worst_losses(past: PoolHistory) -> dict[int | None, float]:
    worst: dict[int | None, float] = {}
    for span in spans.cut(Span(past.start, past.end), _LOSS_SECONDS):
        counted = past.count(span).at_the_gate
        for priority in counted.priorities:
            if (lost := counted.band(priority).lost) >= _LEAST_LOSSES:
                worst[priority] = max(worst.get(priority, 0), lost / counted.band_or_all(priority).ended)
    return worst


class Busiest(NamedTuple):
    end: float
    endpoints: float
    """How many its load would just have filled, going by the saturation. 0 if there is none."""


def find_busiest(past: PoolHistory, seconds: float = BUSIEST_SECONDS) -> Busiest:
    """The heaviest stretch of this length that holds the peak. Of equals, the latest counts.

    It goes by load, since a few long requests can ask more than many short ones.
    """
    if not past.arrivals:
        return Busiest(past.end, 0)
    flow = _Flow(past)
    arrived, filled = flow.arrived, flow.filled
    width = min(max(1, round(seconds / past.axis.step)), len(arrived))
    peak_width = min(flow.peak_width, width)
    brief = flow.loads(peak_width)
    peak = max(brief)
    peaks_held = _sums([float(load >= _SAME_LOAD * peak) for load in brief], width - peak_width + 1)
    with_peak = {first: load for first, load in enumerate(flow.loads(width)) if peaks_held[first]}
    heaviest = max(with_peak.values())
    heavy = [first for first, load in with_peak.items() if load >= _SAME_LOAD * heaviest]
    requests = _sums(arrived, width)
    first = max(reversed(heavy), key=lambda first: requests[first])
    seen = len(cells.known(arrived[first : first + width]))
    return Busiest(min(past.axis.time(first + width), past.end), sum(filled[first : first + width]) / max(1, seen))


class _Flow:
    """What came to a pool in each cell, what the gate let through, and how many endpoints that filled."""

    def __init__(self, past: PoolHistory) -> None:
        self.arrived = cells.combine(list(past.arrivals.values()))
        self._dispatched = cells.combine(list(past.dispatched.values())) if past.dispatched else past.axis.blank()
        used = zip(past.saturation_means, past.gauge(Signal.READY), strict=True)
        self.filled = [(saturation or 0) * (endpoints or 0) for saturation, endpoints in used]
        self.peak_width = min(max(1, round(PEAK_SECONDS / past.axis.step)), past.axis.count)

    def loads(self, width: int) -> list[float]:
        """The load of each run of cells. What the gate kept out would have been load too."""
        sums = (_sums(each, width) for each in (self.arrived, self._dispatched, self.filled))
        return [
            work * max(1, came / max(went, came / _MOST_KEPT_OUT)) if came > 0 else 0
            for came, went, work in zip(*sums, strict=True)
        ]


def _sums(values: cells.Cells | list[float], width: int) -> list[float]:
    """The sum of each run of `width` cells, by its first."""
    totals = [0.0, *accumulate(value or 0.0 for value in values)]
    return [after - before for before, after in zip(totals, totals[width:], strict=False)]
