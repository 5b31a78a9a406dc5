"""Diagnoses about demand that holds bands at their ceilings."""

from typing import NamedTuple

from flowcontrol import words
from flowcontrol.diagnosis import remedies
from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.diagnosis.evidence import pressure, timing
from flowcontrol.diagnosis.findings import Diagnosis, Effect, Since
from flowcontrol.diagnosis.rule import Topic, rule
from flowcontrol.diagnosis.status import BandStatus
from flowcontrol.prometheus.names import Signal

# A top band that is served this quickly is not hurt, however full the pool is.
_BRISK_WAIT_SECONDS = 1.0
# Above this share of the top ceiling, it is the pool that is full, and not the policy that holds a band.
_NEAR_TOP_CEILING = 0.95
# Arrivals this close to dispatches are the same flow, counted a moment apart.
_SAME_FLOW = 1.02

# Growth is noisy, so finer steps would only jump about, and a longer view would be a guess.
_HORIZON_SECONDS = (30, 60, 120, 300, 600, 1800)
# Less growth in a minute than both of these is a steady queue's wobble.
_LEAST_GROWTH_REQUESTS = 5
_LEAST_GROWTH_SHARE = 0.1


class _Advice(NamedTuple):
    step: str
    command: str = ""
    is_about_demand: bool = True


@rule(
    "overloaded",
    Topic.DEMAND,
    past="The EPP judged the pool full, and held every band back.",
    effects=[Effect.GATE_SHUT],
    unless=[Effect.CAPACITY_UNUSED],
    names_tenant=True,
)
def overloaded(pool: RuleContext) -> Diagnosis | None:
    since = pressure.top_band_held_since(pool)
    if since is None:
        return None
    top = pool.status.bands[0]
    summary, advice = _explain(pool, top)
    outlooks = (_outlook(pool, band) for band in pool.waiting_bands)
    first_outlook = next(filter(None, outlooks), "")
    is_brisk = bool(top.dispatch_rate) and top.wait_mean is not None and top.wait_mean < _BRISK_WAIT_SECONDS
    return Diagnosis(
        severity="info" if is_brisk and not _outlook(pool, top) else "warning",
        summary=f"{summary} {first_outlook}".strip(),
        step=advice.step,
        since=since,
        bands=pool.all_bands,
        evidence=_overload_evidence(pool),
        signals=(Signal.SATURATION, Signal.QUEUED, Signal.OUTCOMES),
        command=advice.command,
        advises_capacity=advice.is_about_demand,
    )


def _overload_evidence(pool: RuleContext) -> tuple[str, ...]:
    _, saturation = pool.readings.samples[-1]
    ceiling = pressure.top_ceiling(pool)
    against = "" if ceiling is None else f" against a top ceiling of {ceiling:.2f}"
    level = f"Saturation is {saturation:.2f}{against}."
    if pool.hot_stage is None:
        return level, *pool.engine_evidence
    return level, *(f"The {name} stage is at {value:.2f}." for name, value in pool.status.stages.items())


def _explain(pool: RuleContext, top: BandStatus) -> tuple[str, _Advice]:
    """The summary, and what to do."""
    limit = pressure.top_limit(pool)
    stage = pool.hot_stage
    subject = f"The {stage} stage" if stage else "The pool"
    if limit <= 0:
        advice = _Advice("Raise the policy's threshold above 0.", pool.kubectl.edit_config(), is_about_demand=False)
        return f"The top band's ceiling is {limit:g}, so nothing is dispatched.", advice
    last_two = pool.readings.samples[-2:]
    if not top.queued and all(saturation < pressure.NEAR_CEILING * limit for _, saturation in last_two):
        advice = _Advice("Watch that it holds; History shows what drove it.", is_about_demand=False)
        return "The pool was overloaded until moments ago, and is recovering.", advice
    engine = pool.status.engine
    if pool.utilization and engine.kv_cache and engine.held < 1:
        advice = _Advice(
            f"This is not demand. Find why the {stage or 'model'} pods do not free "
            "their cache (stuck KV transfers, leaked blocks), and restart those pods.",
            pool.kubectl.list_pods(stage),
            is_about_demand=False,
        )
        return f"{subject} has a full KV cache with next to nothing running, which holds every band.", advice
    if not remedies.is_demand_proven(pool):
        summary = f"{subject} is full: even the top band, {top.priority}, is held at its ceiling."
        return summary, _Advice(
            "It is not known whether demand rose or the pods slowed. On the Endpoints tab, compare their inter-token "
            "latency with an earlier hour. More pods are the answer only if that is as usual."
        )
    summary = f"{subject} is overloaded: demand holds even the top band, {top.priority}, at its ceiling."
    return summary, _scale_up(pool, stage)


def _scale_up(pool: RuleContext, stage: str | None) -> _Advice:
    traffic = pool.status.last_minute
    workload = pool.workload(stage)
    pods = sum(1 for pod in pool.pods_in(stage) if pod.endpoints and pod.workload == (workload or ""))
    named = workload or f"the {stage or 'model'} pods ({pool.facts.selector})"
    if not traffic.dispatched or not pods:
        return _Advice(f"Add capacity to {named}, or cut demand.", pool.kubectl.list_pods())
    served = traffic.dispatched / traffic.seconds
    offered = traffic.left_queue / traffic.seconds + max(0.0, pool.queue_growth())
    if offered < _SAME_FLOW * served and not pool.waiting_bands:
        return _Advice(f"It serves all {words.rate(served)} with no room to spare. Add a pod to {named} for headroom.")
    # How many depends on the goals, the ceilings and the engine, so only whatif/sizing.py names a number.
    return _Advice(
        f"Add endpoints to {named}, or cut demand: {words.rate(offered)} arrive and {words.rate(served)} are served."
    )


@rule("holdback-active", Topic.AS_DESIGNED, unless=[Effect.CAPACITY_UNUSED], names_tenant=True)
def holdback_active(pool: RuleContext) -> Diagnosis | None:
    top_ceiling = pressure.top_ceiling(pool)
    if not pool.had_queue or top_ceiling is None:
        return None
    held = {}
    for band in pool.status.bands[1:]:
        if since := _held_back_since(pool, band, top_ceiling):
            held[band.priority] = since
    if not held or pressure.top_band_held_since(pool):
        return None
    return Diagnosis(
        severity="info",
        summary=f"The policy holds back {pool.name_bands(held)} to keep room for higher ones.",
        step="Nothing, if these waits are acceptable. "
        "If not, try higher ceilings in the what-if panel, or add endpoints.",
        since=held[max(held)],
        bands=tuple(held),
        evidence=tuple(_holdback_evidence(band) for band in pool.status.bands if band.priority in held),
        signals=(Signal.SATURATION, Signal.QUEUED),
        advises_capacity=True,
    )


def _held_back_since(pool: RuleContext, band: BandStatus, top_ceiling: float) -> Since | None:
    ceiling = band.gate.ceiling
    if ceiling is None or ceiling >= top_ceiling:
        return None
    marks = [
        (time, queued > 0 and pressure.NEAR_CEILING * ceiling <= load < _NEAR_TOP_CEILING * top_ceiling)
        for time, load, queued in pool.load_and_queue(band.priority)
    ]
    return timing.held(marks, pool.at)


def _holdback_evidence(band: BandStatus) -> str:
    state = f"Band {band.priority} has a ceiling of {band.gate.ceiling:.2f} and {band.queued or 0} queued"
    if band.dispatch_rate is None:
        return f"{state}."
    return f"{state}, and is released at {words.rate(band.dispatch_rate)}."


def _outlook(pool: RuleContext, band: BandStatus) -> str:
    """A sentence on when a band that loses nothing yet will begin to. Empty unless that is soon."""
    if not band.queued or band.lost:
        return ""
    growth = pool.queue_growth(band.priority)
    if growth * 60 < max(_LEAST_GROWTH_REQUESTS, _LEAST_GROWTH_SHARE * band.queued):
        return ""
    seconds_until = _seconds_until_each_bound(pool, band, growth)
    if not seconds_until:
        return ""
    bound = min(seconds_until, key=lambda name: seconds_until[name])
    horizon = next((each for each in _HORIZON_SECONDS if seconds_until[bound] <= each), None)
    if horizon is None:
        return ""
    return f"At this rate band {band.priority}'s queue will reach the {bound} within {words.duration(horizon)}."


def _seconds_until_each_bound(pool: RuleContext, band: BandStatus, growth: float) -> dict[str, float]:
    config = pool.setup.valid_config
    if config is None or band.limits is None:
        return {}
    queued = band.queued or 0
    seconds = {}
    if limit := band.limits.requests.value:
        seconds[f"limit of {limit:,.0f}"] = (limit - queued) / growth
    if ttl := band.limits.ttl.value:
        # The last request of a queue this long waits for the whole TTL.
        longest_queue = ttl * (band.dispatch_rate or growth)
        seconds[f"{words.duration(ttl)} TTL"] = (longest_queue - queued) / growth
    if shared := config.global_limits(pool.setup.build).requests.value:
        _, all_queued = pool.queue()[-1]
        seconds[f"global limit of {shared:,.0f}"] = (shared - all_queued) / max(growth, pool.queue_growth())
    return seconds
