"""A workload with more, or less, of the same traffic."""

import math
import random
from collections import defaultdict
from collections.abc import Sequence

from pydantic import ValidationError

from flowcontrol.forecast.limits import MAX_REQUESTS, WorkloadError
from flowcontrol.forecast.trace import Request
from flowcontrol.forecast.workload import Stream, Workload
from pools.errors import validation_message

_JITTER_SECONDS = 1.0
"""Copies of a traced request arrive within this of it: bursts stay, but new callers do not send in step with old."""
_LEAST_REQUESTS_OF_A_BAND = 100
"""A share of a pool keeps this many of a small band's requests, or its goals would go untested."""


def scaled(workload: Workload, factor: float) -> Workload:
    """A copy with `factor` times each stream's rate, each tenant's callers, or a trace's requests."""
    if factor == 1:
        return workload
    too_much = f"{factor:g} times this traffic"
    if len(workload.trace) * factor > MAX_REQUESTS:
        raise WorkloadError(f"{too_much} is more than the {MAX_REQUESTS:,} requests that a forecast takes")
    fields = {name: getattr(workload, name) for name in workload.model_fields_set}
    fields["traffic"] = [_scaled_stream(stream, factor) for stream in workload.traffic]
    fields["clients"] = [
        each.model_copy(update={"open_requests": _callers(each.open_requests, factor)}) for each in workload.clients
    ]
    fields["trace"] = _scaled_trace(workload.trace, factor)
    try:
        return Workload.model_validate(fields)
    except ValidationError as failure:
        raise WorkloadError(f"{too_much}: {validation_message(failure.errors()[0])}") from None


def simulated_part(workload: Workload) -> tuple[Workload, dict[int, float]]:
    """Fewer endpoints with as much traffic for each, and how many real requests one of each band's stands for.

    They even out chance less well, so they fare a little worse.
    """
    endpoints = workload.simulated_endpoints
    requests: defaultdict[int, float] = defaultdict(float)
    for stream in workload.traffic:
        requests[stream.priority] += stream.expected(workload.duration)
    weights = {
        priority: max(1, min(workload.endpoints / endpoints, count / _LEAST_REQUESTS_OF_A_BAND))
        for priority, count in requests.items()
    }
    traffic = tuple(_scaled_stream(stream, 1 / weights[stream.priority]) for stream in workload.traffic)
    prefill = workload.prefill_endpoints * endpoints // workload.endpoints
    return workload.model_copy(
        update={"endpoints": endpoints, "prefill_endpoints": prefill, "traffic": traffic}
    ), weights


def _scaled_stream(stream: Stream, factor: float) -> Stream:
    return stream.model_copy(update={"per_second": stream.per_second * factor})


def _callers(count: int, factor: float) -> int:
    return max(1, round(count * factor)) if count else 0


def _scaled_trace(requests: Sequence[Request], factor: float) -> list[Request]:
    chance = random.Random(0)
    end = requests[-1].second if requests else 0
    found = []
    for request in requests:
        count = math.floor(factor) + (chance.random() < factor % 1)
        if count:
            found.append(request)
        earliest = max(0, request.second - _JITTER_SECONDS)
        latest = min(end, request.second + _JITTER_SECONDS)
        found += [request._replace(second=chance.uniform(earliest, latest)) for _ in range(count - 1)]
    return sorted(found)
