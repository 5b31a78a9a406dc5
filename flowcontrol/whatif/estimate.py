"""A workload estimated from a pool's history, and what was observed under it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from statistics import fmean, median

from flowcontrol.epp.config.detectors import Detector
from flowcontrol.forecast.fit import CannotFit
from flowcontrol.forecast.limits import MAX_TOKENS
from flowcontrol.forecast.trace import WorkloadError
from flowcontrol.forecast.workload import MAX_ENDPOINTS, Stream, Workload
from flowcontrol.history import cells
from flowcontrol.history.cells import Cells
from flowcontrol.history.pool import PoolHistory
from flowcontrol.prometheus.names import Signal
from flowcontrol.prometheus.window import Window
from flowcontrol.spans import Span
from flowcontrol.whatif import measured, usage
from flowcontrol.whatif.measured import Measured
from flowcontrol.whatif.scenario import PoolSpec
from flowcontrol.whatif.usage import Usage

_SIMULATED_REQUESTS = 100_000
"""In one run. Of a pool that gets more, a share is simulated, which is at least one endpoint."""
# A user may type rates of up to twice what an estimate can have.
_MOST_FOR_AN_ENDPOINT = 2 * _SIMULATED_REQUESTS
# After this many mean service times, nearly every request that an empty start would have missed is over.
_WARM_UP_SERVICE_TIMES = 3

# Short enough to keep a burst, and long enough to hold a few scrapes.
_SEGMENT_SECONDS = 30
_LEAST_SEGMENTS = 2
# Gauges and counters are compared over this long, which holds a scrape at any usual interval.
_STEADY_SECONDS = 60
# Little's law over half a minute is rough, so only a change by this factor, in two segments in a row, is believed.
_LEAST_CHANGE_OF_LENGTH = 1.5
# The wait inside engines is the pool's mean, so taking it off a fast band must leave a tenth of its time.
_MOST_SHRINKING = 10
# A KV cache that is almost empty would suggest any number of slots.
_MOST_SLOTS_FROM_KV_CACHE = 4096
# A detector's limit may be set so high as to mean none; this is the most that a workload takes.
_MOST_SLOTS = 100_000
# A first token that comes later than this share of the answer is that of an answer which is not streamed.
_MOST_STREAMED_SHARE = 0.8
# The series give only mean lengths, so requests vary as much as a workload's service times do by default.
_TOKENS_CV = 0.4

_EXAMPLE_SECONDS = 300
_EXAMPLE_SLOTS = 8
_EXAMPLE_SERVICE_SECONDS = 2.0
# A little more than the pool can serve, so that policies differ.
_EXAMPLE_LOAD = 1.1


@dataclass(frozen=True, slots=True)
class Demand:
    """What one band's callers ask of the pool."""

    profile: Sequence[float]
    """Offered requests a second, in equal segments."""
    service_seconds: float
    request_bytes: int = 0
    lengths: Sequence[float] = ()
    """For each segment, how many times `service_seconds` its requests ran. Empty if that never changed."""

    @property
    def per_second(self) -> float:
        return fmean(self.profile)


@dataclass(frozen=True, slots=True)
class Observed:
    """How one band really fared, to hold a forecast against."""

    throughput: float
    lost_share: float
    wait_mean: float | None
    engine_wait_mean: float
    """The pool's, as no series has it per band."""


@dataclass(frozen=True, slots=True)
class Changes:
    """What the user typed over the estimate."""

    rates: Mapping[int, float] = field(default_factory=dict)
    service_seconds: Mapping[int, float] = field(default_factory=dict)
    slots: int | None = None


@dataclass(frozen=True, slots=True)
class Estimate:
    """A pool's traffic by priority, and what its endpoints can serve."""

    seconds: float
    demands: Mapping[int, Demand]
    slots: int
    """How many requests an endpoint runs at once."""
    kv_cache_when_full: float = 0.6
    observed: Mapping[int, Observed] = field(default_factory=dict)
    notes: Sequence[str] = ()
    engine: Measured | None = None
    """With this the endpoints batch. Without it they have fixed slots."""
    kv_cache_tokens: int | None = None
    span: Span | None = None
    """The history that it is of."""
    usage: Usage = field(default_factory=Usage)
    """Of the whole range, of which `span` is the busiest part."""
    seen_running: float | None = None
    """The most requests that one endpoint was seen to run at once. None in an example."""
    prefill_seconds: float = 0
    has_prefill_pods: bool = False
    misleading_finding: str | None = None
    """The code of a finding which means that the pool's saturation does not follow its load."""
    guesses_service: bool = False
    """No series tells how long a request runs."""

    @property
    def usual_service_seconds(self) -> float:
        return fmean(demand.service_seconds for demand in self.demands.values())

    def workload(self, side: PoolSpec, changes: Changes) -> Workload:
        """What to simulate for one side of a comparison. Raises WorkloadError if that is too much, or nothing."""
        typed_priorities = changes.rates.keys() & set(side.priorities)
        streams = []
        for priority in sorted(self.demands.keys() | typed_priorities, reverse=True):
            streams += self._streams(priority, side, changes)
        requests = sum(stream.expected(self.seconds) for stream in streams)
        if requests < 1:
            raise WorkloadError(f"this makes {requests:.0f} requests")
        if requests > _MOST_FOR_AN_ENDPOINT * side.endpoints or side.endpoints > MAX_ENDPOINTS:
            raise WorkloadError(
                f"this makes {requests:,.0f} requests on {side.endpoints} endpoints; an estimate takes 1 to "
                f"{MAX_ENDPOINTS:,} endpoints, with up to {_MOST_FOR_AN_ENDPOINT:,} requests for each"
            )
        opening_seconds = [stream.service_seconds or 0 for stream in streams if not stream.from_second]
        workload = Workload(
            endpoints=side.endpoints,
            slots=changes.slots or self.slots,
            seen_running=None if changes.slots else self.seen_running,
            prefill_seconds=0 if self.engine else _rounded(self.prefill_seconds),
            kv_cache_when_full=_rounded(self.kv_cache_when_full),
            routing="shortest-queue" if side.routes_by_queue else "least-in-flight",
            duration_seconds=self.seconds,
            warm_up_seconds=min(math.ceil(_WARM_UP_SERVICE_TIMES * max(opening_seconds)), 2 * self.seconds),
            simulated_requests=_SIMULATED_REQUESTS,
            traffic=tuple(streams),
        )
        return self._batching(workload, self.engine) if self.engine else workload

    def _batching(self, workload: Workload, engine: Measured) -> Workload:
        """Turns service times into tokens: a band that takes twice as long has answers of twice the length."""
        seconds = [demand.service_seconds for demand in self.demands.values()]
        served = [self.observed[priority].throughput if self.observed else 0 for priority in self.demands]
        usual_seconds = fmean(seconds, served) if any(served) else fmean(seconds)
        streams = []
        for stream in workload.traffic:
            tokens = engine.output_tokens * (stream.service_seconds or usual_seconds) / usual_seconds
            sizes = {"service_seconds": None, "output_tokens": min(max(1.0, _rounded(tokens)), MAX_TOKENS)}
            streams.append(stream.model_copy(update=sizes))
        return workload.model_copy(
            update={
                "engine": engine.rows,
                "prompt_tokens": engine.prompt_tokens,
                "tokens_cv": _TOKENS_CV,
                "kv_cache_tokens": self.kv_cache_tokens,
                "traffic": tuple(streams),
            }
        )

    def _streams(self, priority: int, side: PoolSpec, changes: Changes) -> list[Stream]:
        """One for each segment of a band's profile. A changed rate keeps the band's shape over time."""
        demand = self.demands.get(priority, Demand([0.0], self.usual_service_seconds))
        estimated_rate = demand.per_second
        rate = changes.rates.get(priority, estimated_rate)
        profile = [each * rate / estimated_rate for each in demand.profile] if estimated_rate else [rate]
        segment_seconds = self.seconds / len(profile)
        # A request whose objective is gone runs at priority 0.
        runs_at = priority if priority in side.priorities else 0
        seconds = [changes.service_seconds.get(priority, _rounded(demand.service_seconds))] * len(profile)
        # A batching engine slows down by itself, and would count this twice.
        if demand.lengths and not self.engine and priority not in changes.service_seconds:
            seconds = [_rounded(demand.service_seconds * length) for length in demand.lengths[: len(profile)]]
        return [
            Stream(
                priority=runs_at,
                per_second=_rounded(per_second),
                service_seconds=seconds[index],
                request_bytes=demand.request_bytes,
                from_second=index * segment_seconds,
                until_second=(index + 1) * segment_seconds,
            )
            for index, per_second in enumerate(profile)
        ]


def _rounded(estimated: float) -> float:
    """A workload may be saved for people to read, and an estimate has no more digits that mean anything."""
    return float(f"{estimated:.4g}")


def example(side: PoolSpec, why: str) -> Estimate:
    """Made-up traffic for a pool that has none to go by, weighted to the lower bands."""
    slots = side.config.detector.slots(1) or _EXAMPLE_SLOTS
    overload = _EXAMPLE_LOAD * max(side.endpoints, 1) * slots / _EXAMPLE_SERVICE_SECONDS
    total_rate = min(overload, _SIMULATED_REQUESTS / _EXAMPLE_SECONDS)
    weights = {priority: rank for rank, priority in enumerate(side.priorities, start=1)}
    demands = {}
    for priority, weight in weights.items():
        rate = round(total_rate * weight / sum(weights.values()), 1)
        demands[priority] = Demand([rate], _EXAMPLE_SERVICE_SECONDS)
    return Estimate(_EXAMPLE_SECONDS, demands, slots, notes=[f"{why} These figures are an example; type your own."])


def from_history(past: PoolHistory, side: PoolSpec, work: Window | None = None) -> Estimate:
    """The traffic of a range, or of its busiest part if even one endpoint's share is too much to simulate.

    `work` holds the model servers' timings. If they support a fit, the estimate has a batching engine.
    """
    seen = _cells_with_traffic(past)
    if not seen:
        return example(side, "This range has too little traffic to estimate from.")
    span = _affordable_span(past, max(side.endpoints, 1))
    estimator = _Estimator(past, [index for index in seen if span[0] <= past.axis.time(index) <= span[1]])
    estimate = replace(estimator.estimate(side.config.detector), span=span)
    if work is None:
        return estimate
    try:
        engine = measured.from_history(past.timeline.latest, work, recent_from=span[0])
    except CannotFit as error:
        note = f"The pods are simulated as fixed slots that never slow down, because {error}."
        return replace(estimate, notes=[*estimate.notes, note])
    return replace(estimate, engine=engine, kv_cache_tokens=estimator.kv_cache_tokens(engine))


def _affordable_span(past: PoolHistory, endpoints: int) -> Span:
    rates = cells.known(cells.combine(list(past.arrivals.values())))
    most_requests = _SIMULATED_REQUESTS * endpoints
    if sum(rates) * past.axis.step <= most_requests:
        return Span(past.start, past.end)
    seconds = max(most_requests / max(rates), _LEAST_SEGMENTS * _SEGMENT_SECONDS)
    end = usage.find_busiest(past, seconds).end
    return Span(max(past.start, end - seconds), end)


def observe(past: PoolHistory) -> dict[int, tuple[float, Observed]]:
    """Each band's offered requests a second over a whole range, and how it fared. Empty if there are too few."""
    seen = _cells_with_traffic(past)
    if not seen:
        return {}
    estimator = _Estimator(past, seen)
    return {priority: (each.per_second, estimator.observed(priority)) for priority, each in estimator.demands().items()}


def _cells_with_traffic(past: PoolHistory) -> list[int]:
    """The cells in which the arrivals are known; none if they are too few to go by, or nothing arrived."""
    total_rates = cells.combine(list(past.arrivals.values()))
    seen = [index for index, rate in enumerate(total_rates) if rate is not None]
    is_enough = len(seen) * past.axis.step >= _LEAST_SEGMENTS * _SEGMENT_SECONDS and any(total_rates)
    return seen if is_enough else []


class _Estimator:
    """Estimates a workload from the cells in `seen` alone, so gaps in the history are closed up."""

    def __init__(self, past: PoolHistory, seen: Sequence[int]) -> None:
        self._past = past
        self._seen = seen
        self._notes: list[str] = []
        self._guesses_service = False
        self._dispatched = {priority: self._take(rates) for priority, rates in past.dispatched.items()}
        self._throughput = [sum(rates) for rates in zip(*self._dispatched.values(), strict=True)]
        self._latencies = past.per_priority(Signal.LATENCY_MEAN, max)
        self._wait_means = past.per_priority(Signal.WAIT_MEAN, max)
        self._endpoints = self._take(past.gauge(Signal.READY))
        # These three are means per endpoint.
        self._running = self._take(past.engine_mean(Signal.ENGINE_RUNNING))
        self._waiting = self._take(past.engine_mean(Signal.ENGINE_WAITING))
        self._kv_cache = self._take(past.engine_mean(Signal.ENGINE_KV))

    def estimate(self, detector: Detector) -> Estimate:
        demands = self.demands()
        slots = self._slots(detector)
        kv_cache_per_request = sum(self._kv_cache) / sum(self._running) if any(self._running) else 0
        return Estimate(
            seconds=len(self._seen) * self._past.axis.step,
            demands=demands,
            slots=slots,
            kv_cache_when_full=min(1.0, kv_cache_per_request * slots),
            observed={priority: self.observed(priority) for priority in demands},
            notes=self._notes,
            seen_running=_rounded(self._seen_running(demands)),
            prefill_seconds=self._prefill_seconds(),
            has_prefill_pods=self._past.timeline.latest.has_prefill_pods,
            guesses_service=self._guesses_service,
        )

    def kv_cache_tokens(self, engine: Measured) -> int | None:
        """The size of an endpoint's cache. A running request holds its prompt and, on average, half of its answer."""
        if not any(self._kv_cache) or not any(self._running):
            return None
        tokens_each = engine.prompt_tokens + engine.output_tokens / 2
        return math.ceil(tokens_each * sum(self._running) / sum(self._kv_cache))

    def _take(self, values: Cells | None) -> list[float]:
        """The cells that count, with 0 for what is missing."""
        if not values:
            return [0.0] * len(self._seen)
        return [values[index] or 0.0 for index in self._seen]

    def _in_whole_pool(self, per_endpoint: Sequence[float]) -> list[float]:
        return [mean * endpoints for mean, endpoints in zip(per_endpoint, self._endpoints, strict=True)]

    def demands(self) -> dict[int, Demand]:
        count = len(self._seen)
        segments = max(1, round(count * self._past.axis.step / _SEGMENT_SECONDS))
        edges = [count * index // segments for index in range(segments + 1)]
        service_seconds = self._service_seconds()
        request_bytes = self._request_bytes()
        lengths = self._lengths(edges)
        demands = {}
        for priority, arrivals in self._past.arrivals.items():
            rates = self._take(arrivals)
            profile = [fmean(rates[start:end]) for start, end in pairwise(edges)]
            if any(profile):
                demands[priority] = Demand(profile, service_seconds[priority], request_bytes.get(priority, 0), lengths)
        return demands

    def _lengths(self, edges: Sequence[int]) -> list[float]:
        """How long requests ran in each segment, as a multiple of the usual. Empty if that never changed."""
        usual = self._service_seconds_from_load()
        if not usual:
            return []
        running = self._in_whole_pool(self._running)
        ratios = []
        for start, end in pairwise(edges):
            held, served = sum(running[start:end]), sum(self._throughput[start:end])
            ratios.append(held / served / usual if held and served else 1.0)
        lengths = [1.0] * len(ratios)
        for index, pair in enumerate(pairwise(ratios)):
            if min(pair) >= _LEAST_CHANGE_OF_LENGTH or max(pair) <= 1 / _LEAST_CHANGE_OF_LENGTH:
                lengths[index : index + 2] = pair
        return lengths if set(lengths) != {1.0} else []

    def _engine_wait_seconds(self) -> float:
        """Little's law: the time that a request spends in a place is the number there over the rate through it."""
        throughput = sum(sum(rates) for rates in self._dispatched.values())
        if not throughput:
            return 0.0
        return sum(self._in_whole_pool(self._waiting)) / throughput

    def _service_seconds(self) -> dict[int, float]:
        """How long a request runs. Latency tells the bands apart; the engines' load, where known, sets the scale."""
        from_latency = self._service_seconds_from_latency()
        from_load = self._service_seconds_from_load()
        if from_load:
            usual = from_load
        elif from_latency:
            usual = fmean(from_latency.values())
        else:
            usual = _EXAMPLE_SERVICE_SECONDS
            self._guesses_service = True
            self._notes.append("No series tells how long a request runs, so that figure is a guess.")
        by_band = {priority: from_latency.get(priority, usual) for priority in self._past.arrivals}

        served = {priority: sum(self._dispatched.get(priority, ())) for priority in by_band}
        work = sum(by_band[priority] * served[priority] for priority in by_band)
        if not from_load or not work:
            return by_band
        scale = from_load * sum(served.values()) / work
        return {priority: seconds * scale for priority, seconds in by_band.items()}

    def _service_seconds_from_latency(self) -> dict[int, float]:
        """A band's latency, less its waits in the EPP's queue and inside the engine."""
        engine_wait = self._engine_wait_seconds()
        found = {}
        for priority in self._past.arrivals:
            totals = self._take(self._latencies.get(priority))
            waits = self._take(self._wait_means.get(priority))
            after_queue = [total - wait for total, wait in zip(totals, waits, strict=True) if total > wait]
            if after_queue:
                typical = median(after_queue)
                found[priority] = max(typical - engine_wait, typical / _MOST_SHRINKING)
        return found

    def _service_seconds_from_load(self) -> float:
        """Little's law on the running requests of all bands; 0 if they are not known.

        It is the median over minutes: while load is changing, the gauges lag the counters and mislead.
        """
        width = max(1, _STEADY_SECONDS // int(self._past.axis.step))
        running = cells.smooth(self._in_whole_pool(self._running), width)
        throughput = cells.smooth(self._throughput, width)
        # Not strict, as there is no throughput at all if nothing was dispatched.
        ratios = [count / rate for count, rate in zip(running, throughput, strict=False) if count and rate]
        return median(ratios) if ratios else 0.0

    def _seen_running(self, demands: Mapping[int, Demand]) -> float:
        """The most that an endpoint ran at once: from the engines' gauge, or without that by Little's law."""
        if any(self._running):
            return max(self._running)
        work = sum(each.service_seconds * sum(self._dispatched.get(priority, ())) for priority, each in demands.items())
        return max(1.0, work / max(sum(self._endpoints), len(self._seen)))

    def _prefill_seconds(self) -> float:
        """The time to the first token less the waits, in the band where that is shortest. 0 if none streams."""
        found = []
        for priority, first_tokens in self._past.per_priority(Signal.TTFT_MEAN, max).items():
            totals, waits = self._take(self._latencies.get(priority)), self._take(self._wait_means.get(priority))
            rows = zip(self._take(first_tokens), totals, waits, strict=True)
            after_queue = [(first - wait, total - wait) for first, total, wait in rows if first > wait]
            streamed = [first for first, total in after_queue if first < _MOST_STREAMED_SHARE * total]
            if len(streamed) > len(after_queue) / 2:
                found.append(median(streamed))
        return max(0.0, min(found, default=0.0) - self._engine_wait_seconds())

    def _request_bytes(self) -> dict[int | None, int]:
        """The mean size of the requests that had to queue."""
        queued = self._past.per_priority(Signal.QUEUED)
        sizes = {}
        for priority, queued_bytes in self._past.per_priority(Signal.QUEUED_BYTES).items():
            requests = sum(self._take(queued.get(priority)))
            if requests > 0:
                sizes[priority] = max(0, round(sum(self._take(queued_bytes)) / requests))
        return sizes

    def _slots(self, detector: Detector) -> int:
        most_running = math.ceil(max(self._running))
        if most_running and any(self._waiting):
            # Requests wait inside an engine only when it runs all that it can.
            return most_running
        self._notes.append("No request had to wait inside a pod, so the slots per endpoint are assumed.")
        bounds = [min(limit, _MOST_SLOTS)] if (limit := detector.slots(1)) else []
        if any(self._kv_cache) and most_running:
            fill_the_cache = round(sum(self._running) / sum(self._kv_cache))
            bounds.append(min(fill_the_cache, _MOST_SLOTS_FROM_KV_CACHE))
        return max(most_running, min(bounds, default=_EXAMPLE_SLOTS))

    def observed(self, priority: int) -> Observed:
        dispatched = self._take(self._past.dispatched.get(priority))
        axis = self._past.axis
        span = Span(
            max(self._past.start, axis.time(self._seen[0] - 1)), min(self._past.end, axis.time(self._seen[-1] + 1))
        )
        return Observed(
            throughput=fmean(dispatched),
            lost_share=self._past.count(span).at_the_gate.band(priority).lost_share or 0.0,
            wait_mean=_weighted_mean(self._take(self._wait_means.get(priority)), weights=dispatched),
            engine_wait_mean=self._engine_wait_seconds(),
        )


def _weighted_mean(values: Sequence[float], weights: Sequence[float]) -> float | None:
    """The mean over the cells that have both."""
    pairs = [(value, weight) for value, weight in zip(values, weights, strict=True) if value and weight]
    if not pairs:
        return None
    return sum(value * weight for value, weight in pairs) / sum(weight for _, weight in pairs)
