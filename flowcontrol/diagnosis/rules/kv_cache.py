"""Diagnoses about the engines' KV cache: when it is full, and when the EPP cannot see it."""

from statistics import fmean

from flowcontrol import words
from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.diagnosis.evidence import engines, timing
from flowcontrol.diagnosis.findings import Action, Diagnosis, Effect
from flowcontrol.diagnosis.rule import Topic, rule
from flowcontrol.prometheus.names import Signal
from flowcontrol.prometheus.promql import RATE_SECONDS
from flowcontrol.prometheus.server_expressions import FULL_KV
from pools.facts import ModelPod

# A busy engine preempts now and then at no great cost.
_LEAST_PREEMPTIONS = 5
_LEAST_PREEMPTED_SHARE = 0.05
_LEAST_PAUSED = 0.5
_ABOUT_RIGHT = 0.85
# The EPP rounds its means to two decimals, so the engines' must be well above that.
_CLEARLY_NOT_ZERO = {Signal.ENGINE_KV: 0.1, Signal.ENGINE_WAITING: 3.0}
_GAUGES = {
    Signal.ENGINE_KV: ("KV use", "kv-cache-usage-percentage-metric", "kvUsageSpec"),
    Signal.ENGINE_WAITING: ("queue", "total-queued-requests-metric", "queuedRequestsSpec"),
}


@rule(
    "kv-cache-full",
    Topic.WORK,
    past="The KV cache was full, so requests were preempted.",
    effects=[Effect.GATE_STUCK_OPEN, Effect.SLOW_STAGE],
    unless=[Effect.POD_DOES_NO_WORK],
)
def kv_cache_full(pool: RuleContext) -> Diagnosis | None:
    use = pool.of_pods(Signal.SERVER_KV)
    full = [pod for pod, share in use.items() if share > FULL_KV and _preempts(pool, pod)]
    if not full:
        return None
    own = [engine for engine in pool.engines if engine.pod in full]
    running = sum(engine.running for engine in own) / sum(pod.endpoints for pod in full)
    preemptions = sum(pool.of_pods(Signal.SERVER_PREEMPTIONS).get(pod, 0) for pod in full)
    how_often = f" {words.count(60 * preemptions, 'time')} a minute" if preemptions else ""
    peers = [pod for pod in pool.pods_in(None) if pod.endpoints and pod.role == full[0].role]
    where = "every pod" if len(full) == len(peers) > 1 else words.listing(pod.name for pod in full)
    step, later = _how_to_make_room(pool, running, is_most=2 * len(full) > len(peers))
    return Diagnosis(
        severity="warning",
        summary=f"The KV cache is full on {where}, so requests are preempted{how_often} and computed again.",
        step=step.text,
        bands=pool.all_bands,
        evidence=(
            f"Over two minutes, KV use there was {fmean(use[pod] for pod in full):.0%}, with {running:.0f} requests "
            f"running on each endpoint and {sum(engine.waiting for engine in own):.0f} waiting in all.",
        ),
        signals=(Signal.SERVER_KV, Signal.SERVER_PREEMPTIONS),
        command=step.command,
        caution=step.caution,
        later=later,
    )


def _preempts(pool: RuleContext, pod: ModelPod) -> bool:
    served = sum(port.served for port in pool.ports if port.pod == pod.name)
    least = max(_LEAST_PREEMPTIONS / RATE_SECONDS, _LEAST_PREEMPTED_SHARE * served)
    is_counted = pool.of_pods(Signal.SERVER_PREEMPTIONS).get(pod, 0) >= least
    return is_counted or pool.of_pods(Signal.SERVER_PAUSED).get(pod, 0) >= _LEAST_PAUSED


def _how_to_make_room(pool: RuleContext, running: float, *, is_most: bool) -> tuple[Action, Action | None]:
    """The step, and the lasting mend if that is another. A forecast misses such thrashing, so none is offered."""
    if not is_most:
        text = "The other pods have room. Give the kv-cache-utilization-scorer more weight, or add it."
        return pool.config_edit(text), None
    more = "add KV memory (--gpu-memory-utilization, an fp8 cache) or pods"
    later = Action(words.sentence(more))
    detector = pool.concurrency
    if detector and detector.concurrency_mode == "tokens":
        text = f"Lower maxTokenConcurrency from {detector.max_token_concurrency:,} until this stops."
        return pool.config_edit(text), later
    replicas = max(1, len(pool.readings.serving))
    fitting = max(1, int(running / replicas))
    if detector and fitting < _ABOUT_RIGHT * detector.max_concurrency:
        text = f"Lower maxConcurrency from {detector.max_concurrency} to about {fitting}, which fits."
        return pool.config_edit(text), later
    if pool.setup.flow_control == "off":
        text = "Turn flow control on, so that requests wait in the EPP while the cache is full."
        return pool.config_edit(text), later
    return Action(words.sentence(f"cap the length of answers, or {more}"), pool.kubectl.list_pods()), None


@rule(
    "gauge-unread",
    Topic.ADMISSION,
    past="The EPP could not read a gauge of its model servers.",
    effects=[Effect.GATE_STUCK_OPEN],
    unless=[Effect.UNREAD_ENDPOINTS, Effect.SATURATION_MISLEADS],
)
def gauge_unread(pool: RuleContext) -> Diagnosis | None:
    # Of several engines behind a port, the EPP may well read one that is idle.
    if not pool.readings.value(Signal.READY) or engines.most_engines_behind_one_port(pool) != 1:
        return None
    for signal, least in _CLEARLY_NOT_ZERO.items():
        seen = [value for _, value in timing.recent(pool.readings.samples_of(signal))]
        if (
            len(seen) > 2
            and not any(seen)
            and (real := _by_engines(pool, signal)) >= least
            and _has_been_zero(pool, signal)
        ):
            return _reads_zero(pool, signal, real)
    return None


def _has_been_zero(pool: RuleContext, signal: Signal) -> bool:
    """For all the time that the engines' means are of."""
    samples = pool.readings.samples_of(signal)
    since = pool.at - RATE_SECONDS - 30
    return samples[0][0] <= pool.at - RATE_SECONDS and not any(value for time, value in samples if time >= since)


def _by_engines(pool: RuleContext, signal: Signal) -> float:
    if signal is Signal.ENGINE_KV:
        return sum(pool.of_pods(Signal.SERVER_KV).values()) / len({engine.pod for engine in pool.engines})
    return fmean(engine.waiting for engine in pool.engines)


def _reads_zero(pool: RuleContext, signal: Signal, real: float) -> Diagnosis:
    what, flag, key = _GAUGES[signal]
    is_kv = signal is Signal.ENGINE_KV
    figure = f"use {real:.0%} of their KV cache" if is_kv else f"have {real:.0f} requests waiting each"
    renamed = " vLLM now calls it vllm:kv_cache_usage_perc." if is_kv and pool.engines[0].type == "vllm" else ""
    return Diagnosis(
        severity="warning",
        summary=f"The EPP reads the {what} of every pod as 0, while the engines {figure}. "
        "So its scorers and its saturation are blind to that.",
        step=f"Have the EPP ask for the name that the engines export: set --{flag}, or on a recent build {key} in "
        f"the metrics extractor, or upgrade the EPP.{renamed}",
        bands=pool.all_bands,
        signals=(signal, Signal.SERVER_KV if is_kv else Signal.SERVER_WAITING),
        command=pool.kubectl.edit_epp(),
        caution=pool.restart_caution,
    )
