"""How much of a pool was used over a range, and what a sizing for its busiest stretch then means."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from flowcontrol import goals, spans, words
from flowcontrol.assess import Assessment
from flowcontrol.goals import LOST, USUAL_LOST_SHARE
from flowcontrol.history import cells, gating
from flowcontrol.history.past import Past
from flowcontrol.spans import Span
from flowcontrol.whatif import busiest, growth, trust
from flowcontrol.whatif.scenario import Baseline
from flowcontrol.whatif.sizing import Sizing
from pools.facts import ModelPod, PoolFacts

Verdict = Literal["must grow", "could shrink", "keep", "not sized"]
VERDICTS: tuple[Verdict, ...] = ("must grow", "could shrink", "keep", "not sized")
"""In the order in which they need attention."""

_GATED = gating.STATES.index("gated")
# Less of a pool's traffic than a day's says nothing of its daily peak.
_LEAST_SECONDS_TO_SHRINK = 0.9 * 86_400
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
    unseen_at_end: float = 0
    """The seconds at the end of the range that Prometheus has no traffic of, beyond the few that a step leaves."""
    problem: str = ""


@dataclass(frozen=True, slots=True)
class Advice:
    verdict: Verdict
    sentence: str
    pods: int | None = None
    """How many to run."""
    remarks: tuple[str, ...] = ()


def usage(past: Past) -> Usage:
    step = past.axis.step
    arrived = cells.combine(list(past.arrivals.values())) if past.arrivals else []
    requests = sum(cells.known(arrived)) * step
    seen = max(len(cells.known(each)) for each in (past.saturation_means, *past.rates.values()))
    end, endpoints = busiest.of(past)
    last_seen = max((index for index, rate in enumerate(arrived) if rate is not None), default=0)
    return Usage(
        seen_seconds=min(seen * step, past.end - past.start),
        mean=cells.mean(past.saturation_means),
        peak=max(cells.known(past.saturation_peaks), default=None),
        gated=_gated(past) or None,
        requests=requests,
        worst_losses=_worst_losses(past),
        busiest=Span(max(past.start, end - busiest.LONGEST_SECONDS), end) if requests else None,
        busiest_endpoints=endpoints,
        unseen_at_end=max(0.0, past.end - past.axis.time(last_seen + _STEPS_LEFT_AT_END)),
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


def members(facts: PoolFacts) -> list[ModelPod]:
    return [pod for pod in facts.pods or () if not pod.terminating]


def accelerators(facts: PoolFacts) -> dict[str, int] | None:
    """What the pool's pods ask for, by resource. None if that is not known of them all."""
    pods = members(facts)
    if facts.pods is None or any(pod.accelerators is None for pod in pods):
        return None
    total: Counter[str] = Counter()
    for pod in pods:
        total.update(dict(pod.accelerators or ()))
    return dict(sorted(total.items()))


def obstacle(pool: Assessment, used: Usage) -> str:
    """Why the pool cannot be sized. Empty if it can."""
    if not used.seen_seconds:
        return "Prometheus holds no traffic of it in this range."
    if used.busiest is None:
        return "No request was counted in this range."
    if pool.facts.has_prefill_pods:
        return "It has separate prefill pods, and the forecast has only one kind of server."
    if code := trust.misleading_finding(pool.findings):
        return f"It has the finding {code}, so the EPP does not behave as it would in a forecast."
    if pool.facts.pods is None:
        return "Its pods cannot be read."
    return ""


def advice(pool: Assessment, used: Usage, sizing: Sizing, seconds_since: float) -> Advice:
    """A smaller pool is advised only with a pod to spare, and only if nothing that was seen speaks against it.

    `seconds_since` is how long ago the range ended.
    """
    endpoints_per_pod = Baseline.of(pool, text=None).endpoints_per_pod
    needed = sizing.pods(endpoints_per_pod)
    now = len(members(pool.facts))
    if needed is None or (needed > now and sizing.is_cut_short):
        return Advice("not sized", sizing.summary)
    remarks = tuple(sizing.remarks)
    aim = "the default goals" if sizing.is_default else "its goals"
    hedge = "at most " if sizing.is_cut_short else ""
    needs = f"Its busiest stretch needs {hedge}{words.count(needed, 'pod')} for {aim}"
    if needed > now:
        return Advice("must grow", f"{needs}, or {needed + 1} with one to spare.", needed, remarks)

    filled = math.ceil(used.busiest_endpoints / endpoints_per_pod)
    against = _against_the_forecast(pool, used, sizing)
    if not against and needed + 1 >= now:
        return Advice("keep", f"{needs}, which leaves {'one' if needed < now else 'none'} to spare.", now, remarks)
    if not against and needed + 1 < filled:
        against = f"its saturation then came to {words.count(filled, 'full pod')}"
    if against := against or _against_shrinking(pool, used, seconds_since):
        return Advice("not sized", f"{needs}, by the forecast. Do not shrink on that: {against}.", None, remarks)
    return Advice("could shrink", f"{needs}, or {needed + 1} with one to spare.", needed + 1, remarks)


def _against_the_forecast(pool: Assessment, used: Usage, sizing: Sizing) -> str:
    """Why today's pods cannot be called enough, though the forecast says so."""
    limits: dict[int | None, float] = {goal.priority: goal.limit for goal in sizing.goals if goal.measure == LOST}
    if any(share > limits.get(priority, USUAL_LOST_SHARE) for priority, share in used.worst_losses.items()):
        return "it lost requests in this range, which the forecast does not account for"
    if pool.trouble:
        return f"it has the finding {pool.trouble.code}"
    if faults := goals.of_objectives(pool.status.setup.binding.bound).faults:
        return f"the goals of {faults[0].objective.name} cannot be read"
    if sizing.neglects_a_band:
        return "at that size a band fares badly, so give every band a goal for its wait"
    return ""


def _against_shrinking(pool: Assessment, used: Usage, seconds_since: float) -> str:
    if against := growth.against_shrinking(pool, is_past=seconds_since + used.unseen_at_end > growth.RECENT_SECONDS):
        return against
    if used.problem:
        return "a part of its series could not be read"
    if used.seen_seconds < _LEAST_SECONDS_TO_SHRINK:
        return f"only {words.duration(used.seen_seconds)} of its traffic is in view, which may miss its daily peak"
    return ""
