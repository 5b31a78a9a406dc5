"""A pool's traffic and servers as they are estimated, and the workload that they make."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

from pydantic import ValidationError

from flowcontrol.forecast import fit
from flowcontrol.forecast.limits import MAX_TOKENS
from flowcontrol.forecast.measurements import Measurement
from flowcontrol.forecast.shapes import Lengths
from flowcontrol.forecast.trace import WorkloadError
from flowcontrol.forecast.workload import MAX_ENDPOINTS, Stream, Workload
from flowcontrol.spans import Span
from flowcontrol.whatif.measured import Measured, rounded
from flowcontrol.whatif.mix import Sender
from flowcontrol.whatif.scenario import PoolSpec
from flowcontrol.whatif.usage import Usage
from pools.errors import validation_message

SIMULATED_REQUESTS = 100_000
"""In one run. Of a pool that gets more, a share is simulated, which is at least one endpoint."""
# A user may type rates of up to twice what an estimate can have.
_MOST_FOR_AN_ENDPOINT = 2 * SIMULATED_REQUESTS
# After this many mean service times, nearly every request that an empty start would have missed is over.
_WARM_UP_SERVICE_TIMES = 3

# The series give only mean lengths, so requests vary as much as a workload's service times do by default.
_TOKENS_CV = 0.4
# The pool's own pods were measured, so these are half of what is allowed for measurements from elsewhere.
_ENGINE_DOUBT = 0.08
# Rates are counted, but not how the requests of half a minute bunch.
_TRAFFIC_DOUBT = 0.03

_EXAMPLE_SECONDS = 300
EXAMPLE_SLOTS = 8
EXAMPLE_SERVICE_SECONDS = 2.0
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
    senders: Sequence[Sender] = ()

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
    prefill_endpoints: int | None = None
    timeout_seconds: float | None = None
    retries: int | None = None
    load_test: tuple[Measurement, ...] = ()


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
    """The most requests that one endpoint was seen to run at once. None if `slots` is no guess, or an example's."""
    prefill_seconds: float = 0
    has_prefill_pods: bool = False
    prefill_endpoints: int = 0
    max_batched_tokens: int | None = None
    prefix_sharing: float = 1
    misleading_finding: str | None = None
    """The code of a finding which means that the pool's saturation does not follow its load."""
    guesses_service: bool = False
    """No series tells how long a request runs."""

    @property
    def usual_service_seconds(self) -> float:
        return fmean(demand.service_seconds for demand in self.demands.values())

    def workload(self, side: PoolSpec, changes: Changes) -> Workload:
        """What to simulate for one side of a comparison. Raises WorkloadError if that is too much, or nothing."""
        engine = self.engine_with(changes)
        typed_priorities = changes.rates.keys() & set(side.priorities)
        priorities = sorted(self.demands.keys() | typed_priorities, reverse=True)
        streams = [stream for priority in priorities for stream in self._streams(priority, side, changes, engine)]
        requests = sum(stream.expected(self.seconds) for stream in streams)
        if requests < 1:
            raise WorkloadError(f"this makes {requests:.0f} requests")
        if requests > _MOST_FOR_AN_ENDPOINT * side.endpoints or side.endpoints > MAX_ENDPOINTS:
            raise WorkloadError(
                f"this makes {requests:,.0f} requests on {side.endpoints} endpoints; an estimate takes 1 to "
                f"{MAX_ENDPOINTS:,} endpoints, with up to {_MOST_FOR_AN_ENDPOINT:,} requests for each"
            )
        longest_seconds = max(self._service_seconds(priority, changes) for priority in priorities)
        fields: dict[str, Any] = {
            "endpoints": side.endpoints,
            "slots": changes.slots or self.slots,
            "seen_running": None if changes.slots else self.seen_running,
            "kv_cache_when_full": rounded(self.kv_cache_when_full),
            "routing": "shortest-queue" if side.routes_by_queue else "least-in-flight",
            "duration_seconds": self.seconds,
            "warm_up_seconds": min(math.ceil(_WARM_UP_SERVICE_TIMES * longest_seconds), 2 * self.seconds),
            "simulated_requests": SIMULATED_REQUESTS,
            "timeout_seconds": changes.timeout_seconds,
            "retries": changes.retries,
            "engine_doubt": _ENGINE_DOUBT if self.observed or engine else None,
            "traffic_doubt": _TRAFFIC_DOUBT if self.observed else None,
            "traffic": tuple(streams),
        }
        fields |= (
            self._batching(engine, side, changes) if engine else {"prefill_seconds": rounded(self.prefill_seconds)}
        )
        try:
            return Workload(**{name: value for name, value in fields.items() if value is not None})
        except ValidationError as failure:
            raise WorkloadError(validation_message(failure.errors()[0])) from None

    def engine_with(self, changes: Changes) -> Measured | None:
        """Load tests take the place of the pool's history. One of a single load is added to it."""
        rows = changes.load_test
        if not rows:
            return self.engine
        if self.engine is None:
            return Measured.of_load_test(rows)
        if _is_one_load(rows):
            rows = (*self.engine.rows, *rows)
        return replace(self.engine, rows=rows)

    def _batching(self, engine: Measured, side: PoolSpec, changes: Changes) -> dict[str, Any]:
        fields = {
            "guess_slowing": _is_one_load(engine.rows, changes.slots or self.slots) or None,
            "engine": engine.rows,
            "tokens_cv": _TOKENS_CV,
            "kv_cache_tokens": self.kv_cache_tokens,
            "prefix_sharing": rounded(self.prefix_sharing),
            "max_batched_tokens": self.max_batched_tokens,
        }
        prefill_endpoints = changes.prefill_endpoints or self.prefill_endpoints
        if not prefill_endpoints:
            return fields
        if side.endpoints <= prefill_endpoints:
            raise WorkloadError(f"{prefill_endpoints} of the {side.endpoints} endpoints prefill, so none would decode")
        speed = engine.prefill_tokens_per_second
        return fields | {
            "endpoints": side.endpoints - prefill_endpoints,
            "prefill_endpoints": prefill_endpoints,
            "prefill_tokens_per_second": max(1.0, rounded(speed)) if speed else None,
            "kv_transfer_seconds": rounded(engine.kv_transfer_seconds),
        }

    def _demand(self, priority: int) -> Demand:
        return self.demands.get(priority, Demand([0.0], self.usual_service_seconds))

    def _service_seconds(self, priority: int, changes: Changes) -> float:
        return changes.service_seconds.get(priority, self._demand(priority).service_seconds)

    def _streams(self, priority: int, side: PoolSpec, changes: Changes, engine: Measured | None) -> list[Stream]:
        """One for each sender and segment of a band's profile. A changed rate keeps the band's shape over time."""
        demand = self._demand(priority)
        estimated_rate = demand.per_second
        rate = changes.rates.get(priority, estimated_rate)
        profile = [each * rate / estimated_rate for each in demand.profile] if estimated_rate else [rate]
        segment_seconds = self.seconds / len(profile)
        # A request whose objective is gone runs at priority 0.
        runs_at = priority if priority in side.priorities else 0
        streams = []
        for sender in demand.senders or [Sender("", [1.0] * len(profile))]:
            for index, per_second in enumerate(profile):
                if index and not sender.shares[index]:
                    continue
                fields = {"tenant": sender.tenant, "request_bytes": demand.request_bytes}
                fields |= self._sizes(priority, sender, index, changes, engine)
                stream = Stream(
                    priority=runs_at,
                    per_second=rounded(per_second * sender.shares[index]),
                    from_second=index * segment_seconds,
                    until_second=(index + 1) * segment_seconds,
                    **{name: value for name, value in fields.items() if value},
                )
                streams.append(stream)
        return streams

    def _sizes(
        self, priority: int, sender: Sender, segment: int, changes: Changes, engine: Measured | None
    ) -> dict[str, Any]:
        demand = self._demand(priority)
        seconds = self._service_seconds(priority, changes)
        if engine is None:
            # Only here, as a batching engine slows down by itself.
            if demand.lengths and priority not in changes.service_seconds:
                seconds *= demand.lengths[segment]
            prompt = rounded(sender.lengths.prompt) if sender.lengths else None
            return {"service_seconds": rounded(seconds), "prompt_tokens": prompt}
        lengths = sender.lengths or self._unmetered_lengths(demand, engine)
        # Unless the engines report it with each answer, only the whole pool's cached share is known.
        has_cached = any(
            each.lengths and each.lengths.cached for band in self.demands.values() for each in band.senders
        )
        of_cache = lengths if has_cached else engine.lengths
        return {
            "prompt_tokens": rounded(lengths.prompt),
            "output_tokens": min(max(1.0, rounded(lengths.output * seconds / demand.service_seconds)), MAX_TOKENS),
            "cached_share": round(of_cache.cached / of_cache.prompt, 3),
        }

    def _unmetered_lengths(self, demand: Demand, engine: Measured) -> Lengths:
        """The engines' means. A band that takes twice as long has answers of twice the length."""
        seconds = [each.service_seconds for each in self.demands.values()]
        served = [self.observed[priority].throughput if self.observed else 0 for priority in self.demands]
        usual_seconds = fmean(seconds, served) if any(served) else fmean(seconds)
        return engine.lengths._replace(output=engine.lengths.output * demand.service_seconds / usual_seconds)


def _is_one_load(rows: Sequence[Measurement], slots: float = math.inf) -> bool:
    return fit.fit(rows, slots, may_guess=True).is_guessed


def example(side: PoolSpec, why: str) -> Estimate:
    """Made-up traffic for a pool that has none to go by, weighted to the lower bands."""
    slots = side.config.detector.slots(1) or EXAMPLE_SLOTS
    overload = _EXAMPLE_LOAD * max(side.endpoints, 1) * slots / EXAMPLE_SERVICE_SECONDS
    total_rate = min(overload, SIMULATED_REQUESTS / _EXAMPLE_SECONDS)
    weights = {priority: rank for rank, priority in enumerate(side.priorities, start=1)}
    demands = {}
    for priority, weight in weights.items():
        rate = round(total_rate * weight / sum(weights.values()), 1)
        demands[priority] = Demand([rate], EXAMPLE_SERVICE_SECONDS)
    return Estimate(_EXAMPLE_SECONDS, demands, slots, notes=[f"{why} These figures are an example; type your own."])
