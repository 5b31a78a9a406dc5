"""Diagnoses about trouble that comes back every few minutes, and may look well at this instant."""

from flowcontrol import words
from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.diagnosis.findings import Diagnosis, Effect, Since
from flowcontrol.diagnosis.rule import Topic, rule
from flowcontrol.prometheus.names import Signal
from flowcontrol.prometheus.suspicion_expressions import FALLS_SECONDS
from pools.facts import Crash, ModelPod

_OUT_OF_MEMORY = "OOMKilled"
# A container that ran for longer than this has had one crash, and no run of them.
_LONGEST_RUN_SECONDS = 2 * 3600
# One that dies this soon never served: it only failed to start until something that it needs was there.
_SHORTEST_RUN_SECONDS = 30
_LEAST_RESTARTS = 2
# It has recovered once it has run this many times as long as the last time.
_TIMES_ITS_LAST_RUN = 2
# A new pod may take this long to load its model.
_LOADING_SECONDS = 1800


def _recurs(crash: Crash | None, at: float) -> bool:
    if crash is None or crash.ran_seconds is None or crash.restarts < _LEAST_RESTARTS:
        return False
    is_a_run = _SHORTEST_RUN_SECONDS <= crash.ran_seconds <= _LONGEST_RUN_SECONDS
    return is_a_run and 0 <= at - crash.ended <= max(FALLS_SECONDS, _TIMES_ITS_LAST_RUN * crash.ran_seconds)


def _history(name: str, crash: Crash) -> str:
    ran = words.duration(crash.ran_seconds or 0)
    return (
        f"{name} has restarted {words.count(crash.restarts, 'time')}. Its last run ended after {ran}: {crash.reason}."
    )


@rule(
    "picker-restarts",
    Topic.PICKER,
    past="The EPP kept restarting.",
    effects=[Effect.CUTS_UNCOUNTED],
    caused_by=[Effect.NO_PICKER],
)
def picker_restarts(pool: RuleContext) -> Diagnosis | None:
    staying = (replica for replica in pool.facts.replicas if not replica.terminating)
    replica = next((each for each in staying if _recurs(each.crash, pool.at)), None)
    if replica is None or replica.crash is None:
        return None
    crash = replica.crash
    ran = words.duration(crash.ran_seconds or 0)
    cost = "Each time, its open and queued requests are lost, and no counter shows them."
    if crash.reason == _OUT_OF_MEMORY:
        summary = f"The EPP keeps running out of memory, last after {ran}. {cost}"
        step = (
            "Raise the EPP's memory limit. If its use keeps growing, shrink the prefix index with a larger "
            "blockSizeTokens or a smaller lruCapacityPerServer, and bound the queues' maxBytes."
        )
        command, caution = pool.kubectl.edit_epp(), pool.restart_caution
    else:
        summary = f"The EPP keeps restarting, last after {ran} ({crash.reason}). {cost}"
        step = f"Read the last log of {replica.name}, and its events for a liveness probe that fails."
        command, caution = pool.kubectl("logs", replica.name, "-c", replica.container, "--previous"), ""
    return Diagnosis(
        severity="warning",
        summary=summary,
        step=step,
        since=Since(crash.ended, earlier=True),
        bands=pool.all_bands,
        evidence=(_history(replica.name, crash),),
        command=command,
        caution=caution,
    )


@rule("pods-flapping", Topic.ENDPOINTS, past="Pods kept leaving the pool and coming back.")
def pods_flapping(pool: RuleContext) -> Diagnosis | None:
    pods = [pod for pod in pool.facts.pods or () if not pod.terminating]
    crashing = [pod for pod in pods if pod.crash and _recurs(pod.crash, pool.at)]
    falls = max(pool.routing(Signal.READY_FALLS).values(), default=0) / max(1, len(pool.readings.serving))
    # A rollout makes the count fall too, but its pods are new.
    returning = [pod for pod in pods if _left_or_rejoined(pod, pool.at)] if falls else []
    if not crashing and not any(pod.ready for pod in returning):
        return None
    unsteady = list(dict.fromkeys([*crashing, *returning]))
    first = unsteady[0]
    how_often = f" The pool lost an endpoint {words.count(falls, 'time')} in {words.duration(FALLS_SECONDS)}."
    step = (
        f"Read the events of {first.name}. If its readiness probe times out under load, give the probe more time: "
        "each pod that leaves moves its load to the others, which then fail theirs."
    )
    command = pool.kubectl("describe", "pod", first.name)
    if crashing and first.crash:
        step = f"Read the last log and the events of {first.name}, whose last run ended with {first.crash.reason}."
        if first.crash.reason == _OUT_OF_MEMORY:
            step = f"{first.name} runs out of memory: raise the memory limit of its container."
    return Diagnosis(
        severity="warning",
        summary=f"Pods keep leaving the pool and rejoining it: {words.listing(pod.name for pod in unsteady)}."
        + (how_often if falls else ""),
        step=step,
        bands=pool.all_bands,
        evidence=tuple(_history(pod.name, pod.crash) for pod in crashing[:4] if pod.crash),
        signals=(Signal.READY_FALLS, Signal.READY) if falls else (),
        command=command,
    )


def _left_or_rejoined(pod: ModelPod, at: float) -> bool:
    if pod.ready_changed is None or pod.created is None:
        return False
    return abs(at - pod.ready_changed) <= FALLS_SECONDS and pod.ready_changed - pod.created > _LOADING_SECONDS
