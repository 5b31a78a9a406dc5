"""The traffic that a set-up is tried on: a workload as it is, its peak kept up, and an overload on top of that."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from flowcontrol.forecast import clients
from flowcontrol.forecast.clients import Level
from flowcontrol.forecast.holding import PEAK_SECONDS
from flowcontrol.forecast.trace import Request
from flowcontrol.forecast.workload import Stream, Workload
from flowcontrol.spans import Span

OVERLOAD = 1.5
"""The flood brings the pool to this many times what it can serve, and is never less than the excess of that."""
MOST_REQUESTS = 16_000
"""In one run, if that is long enough. A search takes dozens."""
_MOST_UNSHARED = 2
"""A share of a pool fares worse than the whole, so one is simulated only beyond this many times that."""

_SHORTEST_SECONDS, _LONGEST_SECONDS = 60, 300
# A steady run holds this many of its longest requests one after another, and warms up for a few.
_LEAST_SERVICE_TIMES = 10
_WARM_UP_SERVICE_TIMES = 3
_TRACE_SEGMENT_SECONDS = 30
_MOST_WINDOWS = 200
_TIMING = {"per_second", "from_second", "until_second"}


class Loads:
    """Makes steady workloads from the parts of one."""

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._streams = _streams_of_trace(workload.trace) if workload.trace else list(workload.traffic)
        self._callers = _most_callers(workload)
        self._peak = _averaged(self._streams, self._busiest(), workload.duration)
        self._of_callers = [self._as_stream(level) for level in self._callers]

    def today(self) -> Workload:
        """The workload itself or, if that is too large to try often, its mean."""
        workload = self._workload
        if workload.expected_requests <= _MOST_UNSHARED * MOST_REQUESTS:
            return workload
        return self._steady(_averaged(self._streams, Span(0, workload.duration), workload.duration), self._callers)

    def peak(self) -> Workload:
        return self._steady(self._peak, self._callers)

    def overload(self, flooding: int, capacity: float) -> Workload:
        """The peak, with a flood in one band. `capacity` is the requests a second that the pool can serve."""
        mix = self.mix()
        usual_seconds = fmean(map(self._seconds, mix), [each.per_second for each in mix])
        own = [each for each in mix if each.priority == flooding] or mix
        model = max(own, key=lambda each: each.per_second * self._seconds(each))
        extra = max(OVERLOAD * capacity - sum(each.per_second for each in self._peak), (OVERLOAD - 1) * capacity)
        flood = model.model_copy(
            update={"priority": flooding, "per_second": extra * usual_seconds / self._seconds(model)}
        )
        return self._steady([*self._peak, flood], self._callers)

    def mix(self) -> list[Stream]:
        """The peak's requests as streams, those of waiting callers included."""
        return [*self._peak, *self._of_callers]

    def _as_stream(self, level: Level) -> Stream:
        """What some waiting callers would send if nothing but the servers held them up."""
        endpoints = self._workload.endpoints
        waiting = sum(each.open_requests for each in self._callers)
        running = min(waiting, self._workload.slots * endpoints)
        rate = running * level.open_requests / waiting / self._seconds(None, running / endpoints)
        return Stream(priority=level.priority, per_second=rate)

    def seconds(self, batch: float) -> float:
        """For how long the mean request of the peak runs, in a batch of this size."""
        mix = self.mix()
        return fmean([self._seconds(each, batch) for each in mix], [each.per_second for each in mix])

    def _seconds(self, stream: Stream | None, batch: float | None = None) -> float:
        shape = self._workload.shape(stream)
        usual_batch = self._workload.slots / 2
        return self._workload.running_seconds(batch or usual_batch, shape.lengths, shape.service_seconds)

    def _busiest(self) -> Span:
        """The stretch that brings the most work."""
        duration = self._workload.duration
        work = [
            (each.span(duration), each.per_second * self._seconds(each)) for each in self._streams if each.per_second
        ]
        width = min(PEAK_SECONDS, duration)
        edges = sorted({edge for (start, end), _ in work for edge in (start, end - width)})
        starts = [min(max(0.0, edge), duration - width) for edge in edges[:: 1 + len(edges) // _MOST_WINDOWS]]

        def brought(start: float) -> float:
            return sum(level * _overlap(span, Span(start, start + width)) for span, level in work)

        start = max(starts, key=brought, default=0.0)
        return Span(start, start + width)

    def _steady(self, streams: Sequence[Stream], callers: Sequence[Level]) -> Workload:
        rate = sum(each.per_second for each in (*streams, *self._of_callers))
        longest = max(map(self._seconds, self.mix()))
        seconds = min(max(MOST_REQUESTS / rate, _SHORTEST_SECONDS), _LONGEST_SECONDS)
        return self._workload.model_copy(
            update={
                "trace": (),
                "traffic": tuple(streams),
                "clients": tuple(callers),
                "duration_seconds": max(seconds, _LEAST_SERVICE_TIMES * longest),
                # Waiting callers can be neither warmed up nor shared out.
                "warm_up_seconds": 0 if callers else _WARM_UP_SERVICE_TIMES * longest,
                "simulated_requests": None if callers else _MOST_UNSHARED * MOST_REQUESTS,
            }
        )


def _overlap(span: tuple[float, float], window: Span) -> float:
    return max(0.0, min(span[1], window.end) - max(span[0], window.start))


def _averaged(streams: Sequence[Stream], window: Span, duration: float) -> list[Stream]:
    """One steady stream for each kind of request that is sent in a window."""
    rates: defaultdict[tuple[object, ...], float] = defaultdict(float)
    examples: dict[tuple[object, ...], Stream] = {}
    for stream in streams:
        kind = tuple(stream.model_dump(exclude=_TIMING, exclude_unset=True).items())
        rates[kind] += stream.per_second * _overlap(stream.span(duration), window) / window.seconds
        examples[kind] = stream
    return [
        examples[kind].model_copy(update={"per_second": rate, "from_second": 0, "until_second": None})
        for kind, rate in rates.items()
        if rate
    ]


def _streams_of_trace(trace: Sequence[Request]) -> list[Stream]:
    duration = max(trace[-1].second, 1)
    segments = math.ceil(duration / _TRACE_SEGMENT_SECONDS)
    width = duration / segments
    groups = defaultdict(list)
    for request in trace:
        groups[request.priority, min(int(request.second / width), segments - 1)].append(request)
    streams = []
    for (priority, segment), requests in groups.items():
        sizes = {
            name: fmean(known)
            for name in ("service_seconds", "prompt_tokens", "output_tokens")
            if (known := [value for request in requests if (value := getattr(request, name))])
        }
        timing = {"per_second": len(requests) / width, "from_second": segment * width}
        streams.append(
            Stream.model_validate({"priority": priority, "until_second": (segment + 1) * width} | timing | sizes)
        )
    return streams


def _most_callers(workload: Workload) -> list[Level]:
    """The waiting callers when they are most."""
    current: dict[tuple[int, str], Level] = {}
    most: list[Level] = []
    total = highest = 0
    levels = clients.in_order(workload.clients, workload.duration)
    for level, following in zip(levels, [*levels[1:], None], strict=False):
        earlier = current.get((level.priority, level.tenant))
        total += level.open_requests - (earlier.open_requests if earlier else 0)
        current[level.priority, level.tenant] = level
        if total > highest and not (following and following.second == level.second):
            highest, most = total, list(current.values())
    return [level.model_copy(update={"second": 0}) for level in most if level.open_requests]
