"""Which pods are slow beside their peers."""

import math
from collections import defaultdict
from statistics import median_low
from typing import Literal, NamedTuple

from flowcontrol.diagnosis.causes import SlowPod
from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.diagnosis.evidence import spread
from flowcontrol.measures.servers import pod_and_rank
from flowcontrol.prometheus.names import Signal
from flowcontrol.prometheus.promql import RATE_SECONDS
from pools.facts import ModelPod

# The engines' own time between tokens is steady. One worked out from the EPP's gauges needs a wider gap.
_LEAST_TIMES = {"token": 2.0, "request": 2.3}
# A step of an engine has a fixed cost, which is worth about this many sequences in its batch.
_BASE_SEQUENCES = 8
# With fewer requests in two minutes, a few long answers make a pod look slow.
_LEAST_REQUESTS = 12
# A pod that holds less has too few requests in it for their mean to mean anything, or to matter.
_LEAST_RUNNING = 0.2
_LEAST_IN_FLIGHT = 1.0


class _Pace(NamedTuple):
    seconds: float
    running: float


def slowing_by_batch(running_before: float, running_now: float) -> float:
    """How much a fuller batch alone slows each token. On a real GPU, four times the batch took twice as long."""
    return max(1, math.sqrt((running_now + _BASE_SEQUENCES) / (running_before + _BASE_SEQUENCES)))


def slow_pods(pool: RuleContext) -> list[SlowPod]:
    """The pods that are slow beside their peers, slowest first."""
    per: Literal["token", "request"] = "token"
    paces = _by_engines(pool)
    if len(paces) < 2:
        per = "request"
        paces = _by_epp(pool)
    slow = []
    for peers in _peer_groups(list(paces)):
        usual = median_low(paces[pod] for pod in peers)
        for pod in peers:
            times = paces[pod].seconds / usual.seconds
            if times >= _LEAST_TIMES[per] * slowing_by_batch(usual.running, paces[pod].running):
                slow.append(SlowPod(pod.name, times, per, paces[pod].seconds))
    return sorted(slow, key=lambda pod: -pod.times)


def _peer_groups(pods: list[ModelPod]) -> list[list[ModelPod]]:
    """The pods by role and workload, since those of another workload may well be on another kind of GPU."""
    groups = defaultdict(list)
    for pod in pods:
        groups[pod.role, pod.workload].append(pod)
    return list(groups.values())


def _by_engines(pool: RuleContext) -> dict[ModelPod, _Pace]:
    running: dict[ModelPod, float] = defaultdict(float)
    for engine in pool.engines:
        running[engine.pod] += engine.running
    paces = {}
    for pod, requests in running.items():
        seconds = pool.token_seconds.get(pod.name)
        if seconds and requests >= _LEAST_RUNNING:
            paces[pod] = _Pace(seconds, requests)
    return paces


def _by_epp(pool: RuleContext) -> dict[ModelPod, _Pace]:
    """Each pod's time for a request. By Little's law, that is the requests that run there over those sent a second."""
    held: dict[str, float] = defaultdict(float)
    for (endpoint,), requests in pool.routing(Signal.ENDPOINT_IN_FLIGHT).items():
        held[pod_and_rank(endpoint)[0]] += requests
    if not held:
        return {}
    for waits_in, waiting in spread.queues(pool).items():
        held[waits_in.pod] -= waiting
    sent: dict[str, float] = defaultdict(float)
    for picked, rate in spread.picks(pool).items():
        sent[picked.pod] += rate
    return {
        pod: _Pace(held[pod.name] / sent[pod.name], held[pod.name])
        for pods in spread.groups(pool)
        for pod in pods
        if sent[pod.name] * RATE_SECONDS >= _LEAST_REQUESTS and held[pod.name] >= _LEAST_IN_FLIGHT
    }
