"""How much of a pool was used over a range, and which part of it to size for."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from flowcontrol import spans
from flowcontrol.history import cells, gating
from flowcontrol.history.past import Past
from flowcontrol.spans import Span
from flowcontrol.whatif import busiest

_GATED = gating.STATES.index("gated")
# Losses are held against the traffic of this long, as a week's would hide any incident.
_LOSS_SECONDS = 1800
_LEAST_LOSSES = 3
_STEPS_LEFT_AT_END = 3


@dataclass(frozen=True, slots=True)
class Usage:
    """None is not known."""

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
    problem: str = ""


def measure(past: Past) -> Usage:
    step = past.axis.step
    arrived = cells.combine(list(past.arrivals.values())) if past.arrivals else []
    requests = sum(cells.known(arrived)) * step
    seen = max(len(cells.known(each)) for each in (past.saturation_means, *past.rates.values()))
    end, endpoints = busiest.of(past)
    is_short = past.end - past.start <= busiest.LONGEST_SECONDS
    to_size_for = Span(past.start, past.end) if is_short else Span(max(past.start, end - busiest.LONGEST_SECONDS), end)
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
        problem=past.window.problem,
    )


def _gated(past: Past) -> dict[int, float]:
    shares = {priority: cells.mean(band.shares[_GATED]) for priority, band in gating.of_bands(past).items()}
    return {priority: share for priority, share in sorted(shares.items(), reverse=True) if share is not None}


def _worst_losses(past: Past) -> dict[int | None, float]:
    worst: dict[int | None, float] = {}
    for span in spans.cut(Span(past.start, past.end), _LOSS_SECONDS):
        counted = past.count(span)
        for priority in counted.priorities:
            if (lost := counted.band(priority).lost) >= _LEAST_LOSSES:
                worst[priority] = max(worst.get(priority, 0), lost / counted.band_or_all(priority).ended)
    return worst
