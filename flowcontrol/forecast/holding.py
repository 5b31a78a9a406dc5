"""How many requests a workload keeps running, by Little's law, and the endpoints that it takes to hold them."""

import math
from collections.abc import Mapping
from itertools import accumulate
from statistics import fmean

from flowcontrol.epp.config.model import Config
from flowcontrol.forecast.workload import Workload

PEAK_SECONDS = 120
"""A load that lasts this long is one to size for. A queue can take up a shorter one, and chance can make one."""

# A pod's speed is taken to hold up to this far above the most that it was seen to run. A small batch hardly slows a
# GPU: on the one that was measured, each further request added about 1% to the time of all.
_BEYOND_SEEN_RATIO = 1.5
_BEYOND_SEEN_REQUESTS = 16
_ROUNDING = 1e-9


def batch(config: Config, workload: Workload) -> float:
    """The most requests that an endpoint runs at once under a config."""
    limit = config.detector.slots(endpoints=1) if config.gate else None
    in_cache = (workload.kv_cache_tokens or math.inf) / _kv_tokens_each(workload)
    return max(1, min(workload.slots, limit or math.inf, in_cache))


def known_batch(workload: Workload) -> float:
    """The most that an endpoint can be taken to run at its simulated speed. Stated slots are taken at their word."""
    seen = workload.seen_running
    if seen is None or workload.engine:
        return math.inf
    return max(_BEYOND_SEEN_RATIO * seen, seen + _BEYOND_SEEN_REQUESTS)


def endpoints(workload: Workload, batch: float, kept: Mapping[int, float]) -> int:
    """The fewest that hold the load, if each runs `batch` at once. `kept` has the bands that may lose a share."""
    return max(1, math.ceil(running(workload, batch, kept) / batch - _ROUNDING))


def running(workload: Workload, batch: float, kept: Mapping[int, float]) -> float:
    """The pool's running requests: its peak if it starts warm, else its mean. Callers that wait adapt, and add none."""
    if workload.trace:
        return _running_of_trace(workload, batch, kept)
    # By how much the number changes in each second.
    changes = [0.0] * (math.ceil(workload.duration) + 1)
    for stream in workload.traffic:
        shape = workload.shape(stream)
        each = _seconds(workload, batch, shape.service_seconds, shape.prompt_tokens, shape.output_tokens)
        start, end = stream.span(workload.duration)
        first, last = math.floor(start), math.ceil(end)
        level = stream.expected(workload.duration) * kept.get(stream.priority, 1) * each / max(1, last - first)
        changes[first] += level
        changes[last] -= level
    totals = [0.0, *accumulate(accumulate(changes[:-1]))]
    width = min(PEAK_SECONDS, len(totals) - 1) if workload.warm_up_seconds else len(totals) - 1
    return max(after - before for before, after in zip(totals, totals[width:], strict=False)) / width


def _running_of_trace(workload: Workload, batch: float, kept: Mapping[int, float]) -> float:
    service_seconds = fmean(request.service_seconds for request in workload.trace)
    each = _seconds(workload, batch, service_seconds, *workload.mean_tokens())
    requests = sum(kept.get(request.priority, 1) for request in workload.trace)
    # The last request of a trace arrives at its end, and has yet to run.
    return requests * each / (workload.duration + each) if each else 0


def _seconds(workload: Workload, batch: float, service_seconds: float, prompt: float, output: float) -> float:
    """For how long a request runs in a batch of this size."""
    model = workload.engine_model
    return model.running_seconds(batch, prompt, output) if model else service_seconds


def _kv_tokens_each(workload: Workload) -> float:
    """A running request holds its prompt and, on average, half of its answer."""
    prompt, output = workload.mean_tokens()
    return max(1, prompt + output / 2)
