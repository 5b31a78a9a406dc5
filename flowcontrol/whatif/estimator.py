"""Estimates a pool's traffic and servers from its history."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import fmean, median

from flowcontrol.epp.config.detectors import Detector
from flowcontrol.forecast.fit import CannotFit
from flowcontrol.history import cells, requests
from flowcontrol.history.cells import Cells
from flowcontrol.history.pool import PoolHistory
from flowcontrol.measures.servers import HELPER_ROLES
from flowcontrol.prometheus.names import Signal
from flowcontrol.prometheus.request import Read
from flowcontrol.spans import Span
from flowcontrol.whatif import measured, mix, usage
from flowcontrol.whatif.estimate import (
    EXAMPLE_SERVICE_SECONDS,
    EXAMPLE_SLOTS,
    SIMULATED_REQUESTS,
    Demand,
    Estimate,
    Observed,
    example,
)
from flowcontrol.whatif.measured import Measured, rounded
from flowcontrol.whatif.scenario import PoolSpec
from pools.facts import ModelPod, PoolFacts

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
# A request or two wait in any engine while a step ends. It is full if, in several scrapes, each has about one waiting.
_FULL_WAITING = 0.75
_FULL_SECONDS = 30
# A stated KV size that is this far from what the gauge implies is not in plain tokens, as with sliding windows.
_MOST_KV_MISMATCH = 2
_MOST_STEP_TOKENS = 10**9


def from_history(past: PoolHistory, side: PoolSpec, read: Read | None = None) -> Estimate:
    """The traffic of a range, or of its busiest part if even one endpoint's share is too much to simulate.

    With `read`, it also has the tenants, and a batching engine if the model servers time their requests.
    """
    seen = _cells_with_traffic(past)
    if not seen:
        return example(side, "This range has too little traffic to estimate from.")
    facts = past.timeline.latest
    # Two stages seldom divide into equal shares, so all of such a pool is simulated.
    span = _affordable_span(past, 1 if facts.has_prefill_pods else max(side.endpoints, 1))
    estimator = _Estimator(past, [index for index in seen if span[0] <= past.axis.time(index) <= span[1]])
    engine, notes = None, []
    if read:
        try:
            engine = _engine(read, facts, past.end, span.start)
        except CannotFit as error:
            notes.append(f"The pods are simulated as fixed slots that never slow down, because {error}.")
    estimate = estimator.estimate(side.config.detector, engine)
    senders = mix.senders(mix.read(read, facts, span), facts, estimator.segment_times()) if read else {}
    demands = {
        priority: replace(each, senders=senders.get(priority, ())) for priority, each in estimate.demands.items()
    }
    return replace(estimate, span=span, demands=demands, notes=[*estimate.notes, *notes])


def _engine(read: Read, facts: PoolFacts, end: float, recent_from: float) -> Measured:
    recent = read(requests.engine_work(facts, Span(end - measured.LONGEST_SECONDS, end)))
    engine = measured.from_history(facts, [recent], recent_from)
    if not engine.lacks_loads(_declared(facts, lambda pod: pod.max_running) or _MOST_SLOTS):
        return engine
    earlier = read(requests.earlier_engine_work(facts, end - measured.LONGEST_SECONDS))
    return measured.from_history(facts, [recent, earlier], recent_from)


def _declared(facts: PoolFacts, limit_of: Callable[[ModelPod], int | None]) -> int | None:
    """The lowest limit of the pods that answer, if they all declare one."""
    limits = [limit_of(pod) for pod in facts.pods or () if pod.role not in HELPER_ROLES and not pod.terminating]
    return min(filter(None, limits), default=None) if all(limits) else None


def _affordable_span(past: PoolHistory, endpoints: int) -> Span:
    rates = cells.known(cells.combine(list(past.arrivals.values())))
    most_requests = SIMULATED_REQUESTS * endpoints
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

    def estimate(self, detector: Detector, engine: Measured | None) -> Estimate:
        facts = self._past.timeline.latest
        demands = self.demands()
        kv_cache_tokens, prefix_sharing = self._kv_cache_of(engine) if engine else (None, 1.0)
        declared = _declared(facts, lambda pod: pod.max_running)
        # A pod may be full with fewer, as when its KV cache is. Only a batching engine with a cache shows that.
        takes_declared = declared and (kv_cache_tokens or not self._was_full)
        slots = min(declared, _MOST_SLOTS) if declared and takes_declared else self._slots(detector)
        kv_cache_per_request = sum(self._kv_cache) / sum(self._running) if any(self._running) else 0
        step_tokens = _declared(facts, lambda pod: pod.max_step_tokens)
        return Estimate(
            seconds=len(self._seen) * self._past.axis.step,
            demands=demands,
            slots=slots,
            kv_cache_when_full=min(1.0, kv_cache_per_request * slots),
            observed={priority: self.observed(priority) for priority in demands},
            notes=self._notes,
            engine=engine,
            kv_cache_tokens=kv_cache_tokens,
            prefix_sharing=prefix_sharing,
            max_batched_tokens=step_tokens and min(step_tokens, _MOST_STEP_TOKENS),
            seen_running=None if engine and takes_declared else rounded(self._seen_running(demands)),
            prefill_seconds=self._prefill_seconds(),
            has_prefill_pods=facts.has_prefill_pods,
            prefill_endpoints=sum(pod.endpoints for pod in facts.pods or () if pod.only_prefills) if engine else 0,
            guesses_service=self._guesses_service and not engine,
        )

    def _kv_cache_of(self, engine: Measured) -> tuple[int | None, float]:
        """The size of an endpoint's cache, and the share of cached tokens that requests have in common."""
        stated, lengths = engine.kv_cache_tokens, engine.lengths
        if not any(self._kv_cache) or not any(self._running):
            return stated, 1.0
        share_each = sum(self._kv_cache) / sum(self._running)
        # A running request holds its prompt and, on average, half of its answer.
        unshared = lengths.prompt + lengths.output / 2
        if stated:
            saved = min(max(0.0, unshared - share_each * stated), lengths.cached)
            if 1 / _MOST_KV_MISMATCH <= share_each * stated / (unshared - saved) <= _MOST_KV_MISMATCH:
                return stated, saved / lengths.cached if lengths.cached else 1.0
        return math.ceil(unshared / share_each), 0.0

    @property
    def _was_full(self) -> bool:
        """Requests wait long inside an engine only when it runs all that it can."""
        return sum(waiting >= _FULL_WAITING for waiting in self._waiting) * self._past.axis.step >= _FULL_SECONDS

    def _segment_edges(self) -> list[int]:
        count = len(self._seen)
        segments = max(1, round(count * self._past.axis.step / _SEGMENT_SECONDS))
        return [count * index // segments for index in range(segments + 1)]

    def segment_times(self) -> list[float]:
        """When each segment of a band's profile begins, and the last one ends."""
        cells_seen = [*self._seen, self._seen[-1] + 1]
        return [self._past.axis.time(cells_seen[edge] - 1) for edge in self._segment_edges()]

    def _take(self, values: Cells | None) -> list[float]:
        """The cells that count, with 0 for what is missing."""
        if not values:
            return [0.0] * len(self._seen)
        return [values[index] or 0.0 for index in self._seen]

    def _in_whole_pool(self, per_endpoint: Sequence[float]) -> list[float]:
        return [mean * endpoints for mean, endpoints in zip(per_endpoint, self._endpoints, strict=True)]

    def demands(self) -> dict[int, Demand]:
        edges = self._segment_edges()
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
            usual = EXAMPLE_SERVICE_SECONDS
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
        if most_running and self._was_full:
            return most_running
        self._notes.append(
            "The pods declare no limit on running requests and were never full, so their slots are assumed."
        )
        bounds = [min(limit, _MOST_SLOTS)] if (limit := detector.slots(1)) else []
        if any(self._kv_cache) and most_running:
            fill_the_cache = round(sum(self._running) / sum(self._kv_cache))
            bounds.append(min(fill_the_cache, _MOST_SLOTS_FROM_KV_CACHE))
        return max(most_running, min(bounds, default=EXAMPLE_SLOTS))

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
