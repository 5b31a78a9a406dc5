"""Diagnoses about an EPP that counts requests which no engine has."""

from flowcontrol import words
from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.diagnosis.evidence import engines, timing, whereabouts
from flowcontrol.diagnosis.findings import Diagnosis, Effect
from flowcontrol.diagnosis.rule import Topic, rule
from flowcontrol.prometheus.names import Signal
from flowcontrol.prometheus.promql import RATE_SECONDS

# A request is counted a little before it reaches an engine and a little after it leaves. A phantom count is well
# beyond that: this share of the pool's limit, this many requests, and this many times the real load.
_LEAST_PHANTOM_SHARE = 0.25
_LEAST_PHANTOM_REQUESTS = 4
_LEAST_PHANTOM_FACTOR = 1.5
# With stages, a request is counted on a prefill pod and a decode pod while only one of them runs it.
_LEAST_PHANTOM_FACTOR_WITH_STAGES = 3
_LEAST_STUCK = 8
_STUCK_FACTOR = 1.5


@rule(
    "in-flight-drift",
    Topic.ENDPOINTS,
    past="The EPP counted requests that had ended.",
    effects=[Effect.GATE_SHUT, Effect.SATURATION_MISLEADS, Effect.CAPACITY_UNUSED],
    unless=[Effect.CAPACITY_UNUSED],
)
def in_flight_drift(pool: RuleContext) -> Diagnosis | None:
    detector = pool.setup.detector
    if detector is None or pool.concurrency is None or not pool.readings.fresh or not pool.status.endpoints:
        return None
    samples = pool.readings.samples
    if not any(saturation >= _LEAST_PHANTOM_SHARE for _, saturation in timing.recent(samples)):
        return None
    real_load = _real_load(pool)
    slots_now = detector.slots(pool.status.endpoints)
    slots_then = engines.slots_by_scrape(pool)
    marks = [
        (time, _is_phantom(pool, value, real_load[time], slots_then.get(time, slots_now)))
        for time, value in samples
        if time in real_load
    ]
    since = timing.held_or_just_begun(marks, pool.at, harm_is_seen=pool.top_band_suffers)
    if since is None:
        return None
    time = max(time for time, is_phantom in marks if is_phantom)
    slots = slots_then.get(time, slots_now)
    if _are_really_open(pool, time, real_load[time]):
        return None
    saturation = dict(samples)[time]
    counted = f"{words.count(saturation * slots, 'request')} in flight" if slots else f"saturation {saturation:.2f}"
    return Diagnosis(
        severity="warning",
        summary=f"The EPP's in-flight count has drifted: it counts {counted}, "
        f"but the model servers hold {words.count(real_load[time], 'request')}, so bands are gated too early.",
        step="Restart the EPP to reset the leaked count. If it drifts again, upgrade the EPP or move to the "
        "utilization detector, which keeps no count.",
        since=since,
        bands=pool.all_bands,
        evidence=(f"The concurrency detector reads {saturation:.2f}.", *pool.engine_evidence),
        signals=(Signal.SATURATION, Signal.ENGINE_RUNNING, Signal.ENGINE_WAITING),
        command=pool.kubectl.restart_epp(),
        caution=pool.restart_caution,
    )


@rule(
    "requests-stuck",
    Topic.ENDPOINTS,
    past="Requests were stuck after dispatch.",
    effects=[Effect.GATE_SHUT, Effect.SATURATION_MISLEADS, Effect.CAPACITY_UNUSED, Effect.REQUESTS_FAIL],
    unless=[Effect.CAPACITY_UNUSED],
)
def requests_stuck(pool: RuleContext) -> Diagnosis | None:
    # With neither, the EPP may just read one engine of several, which has a finding of its own.
    in_flight = pool.status.engine.in_flight or 0
    if in_flight < _LEAST_STUCK or not (pool.concurrency or pool.engines):
        return None
    if in_flight <= _STUCK_FACTOR * sum(engine.load for engine in pool.engines):
        return None
    real_load = _real_load(pool)
    streams = [(time, count) for time, count in pool.readings.samples_of(Signal.IN_FLIGHT) if time in real_load]
    marks = [(time, count >= _STUCK_FACTOR * real_load[time] + _LEAST_STUCK) for time, count in streams]
    since = timing.held_or_just_begun(marks, pool.at, harm_is_seen=pool.top_band_suffers)
    if since is None:
        return None
    time = max(time for time, is_stuck in marks if is_stuck)
    place = whereabouts.of_unfinished(pool)
    where = f" Most that never finish go to {place.title}." if place else ""
    return Diagnosis(
        severity="warning",
        summary=f"{words.count(dict(streams)[time], 'request')} are open past the EPP, but the engines hold only "
        f"{real_load[time]:.0f}. The rest wait between the gateway and the engines.{where}",
        step="Look for a hung pod or sidecar, an engine's web server that is short of CPU, and a gateway that does not "
        "close its streams. The EPP's count is right, and a restart would cut these requests.",
        since=since,
        bands=pool.all_bands,
        evidence=pool.engine_evidence,
        signals=(Signal.IN_FLIGHT, Signal.ENGINE_RUNNING, Signal.ENGINE_WAITING),
        command=pool.kubectl.list_pods(),
    )


def _are_really_open(pool: RuleContext, time: float, real_load: float) -> bool:
    """Whether the EPP's other count, of its open streams, has them too. A restart would then cut real requests."""
    streams = dict(pool.readings.samples_of(Signal.IN_FLIGHT)).get(time, 0)
    return streams >= max(real_load + _LEAST_PHANTOM_REQUESTS, _LEAST_PHANTOM_FACTOR * real_load)


def _real_load(pool: RuleContext) -> dict[float, float]:
    """The requests inside the model servers at each scrape."""
    polled = engines.polled_load(pool)
    by_engines = pool.load_by_engines
    if polled and engines.most_engines_behind_one_port(pool) <= 1:
        return dict(polled)
    if by_engines is None:
        return {}
    # A mean over minutes says nothing of a load that has only just risen, so it must have been busy for that long.
    if any(value < _LEAST_PHANTOM_SHARE for time, value in pool.readings.samples if time > pool.at - RATE_SECONDS):
        return {}
    return {time: by_engines for time, _ in pool.readings.samples}


def _is_phantom(pool: RuleContext, saturation: float, real_load: float, slots: int | None) -> bool:
    if slots is None:
        # Tokens cannot be compared with requests, but with no request there are none. A detector that also goes
        # by the KV cache may be full for that reason.
        return pool.utilization is None and saturation >= _LEAST_PHANTOM_SHARE and real_load < 1
    counted = saturation * slots
    has_stages = any(pod.role not in ("", "decode") for pod in pool.facts.pods or ())
    factor = _LEAST_PHANTOM_FACTOR_WITH_STAGES if has_stages else _LEAST_PHANTOM_FACTOR
    least = max(_LEAST_PHANTOM_REQUESTS, _LEAST_PHANTOM_SHARE * slots)
    return counted - real_load >= least and counted >= factor * real_load
