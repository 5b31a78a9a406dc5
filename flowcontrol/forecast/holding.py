"""How many requests a workload keeps running, by Little's law, and the endpoints that it takes to hold them."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from itertools import accumulate
from statistics import fmean

from flowcontrol.epp.config.model import Config
from flowcontrol.forecast.shapes import Lengths
from flowcontrol.forecast.workload import Workload

PEAK_SECONDS = 120
"""A load that lasts this long is one to size for. A queue can take up a shorter one, and chance can make one."""

# A pod's speed is taken to hold up to this far above the most that it was seen to run. A small batch hardly slows a
# GPU: on the one that was measured, each further request added about 1% to the time of all.
_BEYOND_SEEN_RATIO = 1.5
_BEYOND_SEEN_REQUESTS = 16
_ROUNDING = 1e-9

_SecondsOf = Callable[[Lengths, float], float]
"""For how long a request is held, from its tokens and its service time."""


def batch(config: Config, workload: Workload) -> float:
    """The most requests that an endpoint runs at once under a config."""
    limit = config.detector.slots(endpoints=1) if config.gate else None
    return max(1, min(workload.slots, limit or math.inf, in_cache(workload)))


def in_cache(workload: Workload) -> float:
    """How many running requests fill an endpoint's KV cache."""
    return (workload.kv_cache_tokens or math.inf) / _kv_tokens_each(workload)


def known_batch(workload: Workload) -> float:
    """The most that an endpoint can be taken to run at its simulated speed. Stated slots are taken at their word."""
    seen = workload.seen_running
    if seen is None or workload.engine:
        return math.inf
    return step_beyond(seen)


def step_beyond(seen: float) -> float:
    """The largest batch that is a safe step from the largest that was seen."""
    return max(_BEYOND_SEEN_RATIO * seen, seen + _BEYOND_SEEN_REQUESTS)


def endpoints(workload: Workload, batch: float, kept: Mapping[int, float]) -> int:
    """The fewest that hold the load, if each runs `batch` at once. `kept` has the bands that may lose a share."""
    return max(1, math.ceil(running(workload, batch, kept) / batch - _ROUNDING))


def prefill_endpoints(workload: Workload, kept: Mapping[int, float]) -> int:
    """The fewest that keep up with the prompts, in a pool that prefills apart."""
    each_token = workload.model_of("prefill").per_prompt_token
    return max(1, math.ceil(_held(workload, lambda lengths, _: lengths.prefilled * each_token, kept) - _ROUNDING))


def running(workload: Workload, batch: float, kept: Mapping[int, float]) -> float:
    """The pool's running requests: its peak if it starts warm, else its mean. Callers that wait adapt, and add none."""
    return _held(workload, partial(workload.running_seconds, batch), kept)


def peak_rate(workload: Workload) -> float:
    """The requests a second that its streams or its trace send, over the same time."""
    return _held(workload, lambda *_: 1, kept={})


def _held(workload: Workload, seconds_of: _SecondsOf, kept: Mapping[int, float]) -> float:
    if workload.trace:
        return _held_of_trace(workload, seconds_of, kept)
    # By how much the number changes in each second.
    changes = [0.0] * (math.ceil(workload.duration) + 1)
    for stream in workload.traffic:
        shape = workload.shape(stream)
        each = seconds_of(shape.lengths, shape.service_seconds)
        start, end = stream.span(workload.duration)
        first, last = math.floor(start), math.ceil(end)
        level = stream.expected(workload.duration) * kept.get(stream.priority, 1) * each / max(1, last - first)
        changes[first] += level
        changes[last] -= level
    totals = [0.0, *accumulate(accumulate(changes[:-1]))]
    width = min(PEAK_SECONDS, len(totals) - 1) if workload.warm_up_seconds else len(totals) - 1
    return max(after - before for before, after in zip(totals, totals[width:], strict=False)) / width


def _held_of_trace(workload: Workload, seconds_of: _SecondsOf, kept: Mapping[int, float]) -> float:
    service_seconds = fmean(request.service_seconds for request in workload.trace)
    each = seconds_of(workload.mean_lengths(), service_seconds)
    requests = sum(kept.get(request.priority, 1) for request in workload.trace)
    # The last request of a trace arrives at its end, and has yet to run.
    return requests * each / (workload.duration + each) if each else 0


def _kv_tokens_each(workload: Workload) -> float:
    """A running request holds its prompt and, on average, half of its answer."""
    lengths = workload.mean_lengths()
    return max(1, lengths.prompt - lengths.cached * workload.prefix_sharing + lengths.output / 2)
