"""What the panel shows of the pool's history: the replay, and the estimated workload."""

from dataclasses import dataclass

from dashboard.whatif import links
from dashboard.whatif.panel import Panel
from dashboard.whatif.presenters import Context
from flowcontrol import words
from flowcontrol.whatif import instant, replay
from flowcontrol.whatif.estimate import Estimate


def replay_context(panel: Panel) -> Context:
    if panel.pool is None:
        return {}
    past = panel.past(panel.pool)
    factor = instant.answer(panel.comparison).factor
    as_it_was = replay.as_it_was(past)
    candidate = replay.under(past, panel.comparison.candidate, factor) if factor else {}
    priorities = sorted(as_it_was.keys() | candidate.keys(), reverse=True)
    understated = replay.understated(as_it_was, candidate)
    samples = sum(value is not None for value in past.saturation)
    return {
        "rows": [(priority, as_it_was.get(priority), candidate.get(priority)) for priority in priorities],
        "understated": words.bands(understated) if understated else "",
        "factor": factor,
        "past": past,
        "sampled_seconds": samples * past.axis.step,
        "assumed": any(period.assumed for period in past.periods),
    }


@dataclass(frozen=True, slots=True)
class DemandRow:
    """One priority's traffic. The estimates are text, as they are the placeholders of its fields."""

    priority: int
    has_band: bool
    estimated_rate: str
    estimated_service: str
    peak_rate: float | None
    typed_rate: str
    typed_service: str


def workload_context(panel: Panel) -> Context:
    estimate = panel.estimate()
    bands = panel.latest_valid.priorities
    # A band may be gone only while the priorities are being retyped, and its figures must not go with it.
    typed = [links.BAND_FIELD.fullmatch(name) for name, text in panel.given.items() if text]
    priorities = sorted({*bands, *estimate.demands, *(int(each["priority"]) for each in typed if each)}, reverse=True)
    return {
        "estimate": estimate,
        "given": panel.given,
        "rows": [_row(panel, estimate, priority) for priority in priorities],
    }


def _row(panel: Panel, estimate: Estimate, priority: int) -> DemandRow:
    demand = estimate.demands.get(priority)
    rate = demand.per_second if demand else 0
    service_seconds = demand.service_seconds if demand else estimate.usual_service_seconds
    return DemandRow(
        priority=priority,
        has_band=priority in panel.latest_valid.priorities,
        estimated_rate=f"{rate:.3g}",
        estimated_service=f"{service_seconds:.3g}",
        peak_rate=max(demand.profile) if demand else None,
        typed_rate=panel.given.get(f"rate.{priority}", ""),
        typed_service=panel.given.get(f"service.{priority}", ""),
    )
