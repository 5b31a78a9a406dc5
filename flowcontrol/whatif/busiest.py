"""Finds the stretch of a range that asked most of a pool."""

from itertools import accumulate
from typing import NamedTuple

from flowcontrol.forecast.holding import PEAK_SECONDS
from flowcontrol.history import cells
from flowcontrol.history.past import Past
from flowcontrol.prometheus.names import Signal

LONGEST_SECONDS = 1800
"""The most history that an estimate is made from."""

# Stretches whose loads are this close are told apart by their requests.
_SAME_LOAD = 0.95
# A gate that lets next to nothing through says little of how much work it keeps out.
_MOST_KEPT_OUT = 10


class Busiest(NamedTuple):
    end: float
    endpoints: float
    """How many its load would just have filled, going by the saturation. 0 if there is none."""


def of(past: Past, seconds: float = LONGEST_SECONDS) -> Busiest:
    """The heaviest stretch of this length that holds the peak. Of equals, the latest counts.

    It goes by load, since a few long requests can ask more than many short ones.
    """
    if not past.arrivals:
        return Busiest(past.end, 0)
    arrived = cells.combine(list(past.arrivals.values()))
    dispatched = cells.combine(list(past.dispatched.values())) if past.dispatched else past.axis.blank()
    used = zip(past.saturation_means, past.gauge(Signal.READY), strict=True)
    filled = [(saturation or 0) * (endpoints or 0) for saturation, endpoints in used]
    width = min(max(1, round(seconds / past.axis.step)), len(arrived))
    peak_width = min(max(1, round(PEAK_SECONDS / past.axis.step)), width)

    def loads(width: int) -> list[float]:
        """Of each run of cells. What the gate kept out would have been load too."""
        return [
            work * max(1, came / max(went, came / _MOST_KEPT_OUT)) if came > 0 else 0
            for came, went, work in zip(*(_sums(each, width) for each in (arrived, dispatched, filled)), strict=True)
        ]

    brief = loads(peak_width)
    peak = max(brief)
    peaks_held = _sums([float(load >= _SAME_LOAD * peak) for load in brief], width - peak_width + 1)
    with_peak = {first: load for first, load in enumerate(loads(width)) if peaks_held[first]}
    heaviest = max(with_peak.values())
    heavy = [first for first, load in with_peak.items() if load >= _SAME_LOAD * heaviest]
    requests = _sums(arrived, width)
    first = max(reversed(heavy), key=lambda first: requests[first])
    seen = len(cells.known(arrived[first : first + width]))
    return Busiest(min(past.axis.time(first + width), past.end), sum(filled[first : first + width]) / max(1, seen))


def _sums(values: cells.Cells | list[float], width: int) -> list[float]:
    """Of each run of `width` cells, by its first."""
    totals = [0.0, *accumulate(value or 0.0 for value in values)]
    return [after - before for before, after in zip(totals, totals[width:], strict=False)]
