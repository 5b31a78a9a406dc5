"""What a pool that is kept full does at each concurrency limit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from flowcontrol.epp.config import loader
from flowcontrol.forecast import holding, outcomes
from flowcontrol.forecast.outcomes import Progress
from flowcontrol.forecast.workload import Workload
from flowcontrol.whatif.tune.loads import Loads

NEAR_THE_BEST = 0.95
"""Throughputs within this share of each other are not worth a slower token."""

_POINTS = 8
_PAST_THE_SLOTS = 1.5
_FARTHEST = 8
# Enough to keep the gate's queue from running empty.
_OFFERED = 1.3
_LEAST_REQUESTS = 1200
_LEAST_SERVICE_TIMES = 10
_WARM_UP_SERVICE_TIMES = 4
_MOST_PREEMPTED = 0.01

_CONFIG = """featureGates: [flowControl]
plugins: [{type: concurrency-detector, parameters: {maxConcurrency: %d}}]
flowControl:
  defaultRequestTTL: 0s
  saturationDetector: {pluginRef: concurrency-detector}
"""


@dataclass(frozen=True, slots=True)
class Point:
    """Times are those after dispatch, since the wait in the EPP depends on the traffic and not on the limit."""

    limit: int
    throughput: float
    """Of the whole pool, in requests a second."""
    ttft_mean: float
    itl_mean: float | None
    """None on fixed slots."""
    preempted_share: float
    is_measured: bool

    @property
    def preempts(self) -> bool:
        return self.preempted_share > _MOST_PREEMPTED


def draw(workload: Workload, loads: Loads, highest: int, marked: Sequence[int], progress: Progress) -> list[Point]:
    """Even steps up to the `highest` limit worth advising, the `marked` ones, and what lies beyond."""
    limits = {math.ceil(highest * step / _POINTS) for step in range(1, _POINTS + 1)}
    beyond = math.ceil(_PAST_THE_SLOTS * highest)
    # A limit that means none would only draw the plateau again, at great cost.
    limits |= {beyond, *(each for each in marked if each <= _FARTHEST * highest)}
    return [
        _point(workload, loads, limit, outcomes.within(progress, index, len(limits)))
        for index, limit in enumerate(sorted(limits))
    ]


def knee(points: Sequence[Point]) -> Point:
    """The lowest limit that serves nearly the most, without filling the KV cache."""
    sound = [point for point in points if not point.preempts] or points[:1]
    most = max(point.throughput for point in sound)
    return next(point for point in sound if point.throughput >= NEAR_THE_BEST * most)


def _point(workload: Workload, loads: Loads, limit: int, progress: Progress) -> Point:
    copies = math.gcd(workload.endpoints, workload.prefill_endpoints)
    endpoints = workload.endpoints // copies
    batch = min(limit, workload.slots)
    seconds = loads.seconds(batch)
    rate = _OFFERED * endpoints * batch / seconds
    mix = loads.mix()
    scale = rate / sum(each.per_second for each in mix)
    patient = {"timeout_seconds": None, "retries": 0}
    streams = [each.model_copy(update={"priority": 0, "per_second": each.per_second * scale} | patient) for each in mix]
    full = loads.peak().model_copy(
        update=patient
        | {
            "endpoints": endpoints,
            "prefill_endpoints": workload.prefill_endpoints // copies,
            "traffic": tuple(streams),
            "clients": (),
            "duration_seconds": max(_LEAST_REQUESTS / rate, _LEAST_SERVICE_TIMES * seconds),
            "warm_up_seconds": _WARM_UP_SERVICE_TIMES * seconds * limit / batch,
            "simulated_requests": None,
        }
    )
    result = outcomes.forecast(loader.load(_CONFIG % limit), full, [0], progress=progress, with_ends=False)
    mean = result.bands[0].mean
    model = workload.engine_model
    return Point(
        limit,
        throughput=(mean("served_per_second") or 0) * copies,
        ttft_mean=(mean("ttft_mean") or 0) - (mean("wait_mean") or 0),
        itl_mean=mean("itl_mean"),
        preempted_share=mean("preempted_share") or 0,
        is_measured=batch <= (model.most_measured if model else holding.known_batch(workload)),
    )
