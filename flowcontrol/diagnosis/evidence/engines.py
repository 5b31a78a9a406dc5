"""Which engines a pool's pods run, and what the EPP sees of them."""

import re
from collections import Counter
from math import isnan
from statistics import fmean

from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.measures.epp import Samples
from flowcontrol.prometheus.names import Signal
from flowcontrol.prometheus.promql import RATE_SECONDS
from pools.facts import ENGINE_TYPES, ModelPod

# One image can run several of these: Triton's holds trtllm-serve too, and TensorRT-LLM's a back end for Triton.
_TYPES_OF_IMAGE = (
    (re.compile(r"triton.*(trtllm|tensorrt)"), ("triton-tensorrt-llm",)),
    (re.compile(r"tritonserver|\btriton\b"), ("triton", "triton-tensorrt-llm")),
    (re.compile(r"trtllm|tensorrt"), ("trtllm-serve", "triton-tensorrt-llm")),
    (re.compile(r"sglang"), ("sglang",)),
    (re.compile(r"\batom\b"), ("atom",)),
    (re.compile(r"tokenspeed"), ("tokenspeed",)),
)
_WITH_READ_SERIES = ("vllm", "sglang", "trtllm-serve")


def polled_load(pool: RuleContext) -> Samples:
    """Requests that run or wait in the whole pool, at each scrape at which the EPP could read every endpoint."""
    running = pool.readings.samples_of(Signal.ENGINE_RUNNING)
    waiting = dict(pool.readings.samples_of(Signal.ENGINE_WAITING))
    endpoints = {row.time: row.total for row in pool.reach if row.total and not row.unread}
    load = [
        (time, (each_runs + waiting[time]) * endpoints[time])
        for time, each_runs in running
        if time in waiting and time in endpoints
    ]
    return [(time, requests) for time, requests in load if not isnan(requests)]


def slots_by_scrape(pool: RuleContext) -> dict[float, int]:
    """What saturation was a share of at each scrape, as pods come and go. Empty unless the detector counts requests."""
    detector = pool.setup.detector
    slots = {row.time: detector.slots(round(row.total)) for row in pool.reach if row.total} if detector else {}
    return {time: count for time, count in slots.items() if count}


def recent_mean(samples: Samples, at: float) -> float | None:
    """The mean over the same span as the engines' own figures, so that the two can be compared."""
    values = [value for time, value in samples if time > at - RATE_SECONDS and not isnan(value)]
    return fmean(values) if values else None


def most_engines_behind_one_port(pool: RuleContext) -> int:
    """The most engines that share a port. The EPP reads one series of each metric there, and so sees one of them."""
    engines_of_pod = Counter(engine.pod for engine in pool.engines)
    return max((count // len(pod.ports) for pod, count in engines_of_pod.items()), default=0)


def possible_engines(pool: RuleContext, pod: ModelPod) -> tuple[str, ...]:
    """The engines that a pod may run, likeliest first: by its series, or else its images, or else its label.

    It is empty if nothing tells.
    """
    for engine in pool.engines:
        if engine.pod.name == pod.name:
            return (engine.type,)
    labelled = (pod.engine_type,) if pod.engine_type in ENGINE_TYPES else ()
    # A sidecar's image or a registry's path may well name vLLM, so that word counts last.
    by_name = ("vllm",) if any("vllm" in image.lower() for image in pod.images) else ()
    by_image = tuple(name for words, names in _TYPES_OF_IMAGE if _has_image(pod, words) for name in names)
    if labelled and labelled[0] in by_image:
        return labelled + by_image
    return by_image or labelled or by_name


def has_unread_series(pool: RuleContext, pod: ModelPod) -> bool:
    """Whether it runs an engine whose series Poolwatch does not ask for, so that their lack proves nothing."""
    return any(engine not in _WITH_READ_SERIES for engine in possible_engines(pool, pod)[:1])


def _has_image(pod: ModelPod, words: re.Pattern[str]) -> bool:
    return any(words.search(image.lower()) for image in pod.images)
