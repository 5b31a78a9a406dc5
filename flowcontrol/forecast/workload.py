"""The model servers and the requests that a forecast runs."""

import math
import random
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from statistics import fmean
from typing import Literal, NamedTuple, Self

from pydantic import Field, PrivateAttr, ValidationInfo, field_validator, model_validator

from flowcontrol.forecast import clients, fit
from flowcontrol.forecast.clients import MAX_LEVELS, MAX_OPEN_REQUESTS, Level
from flowcontrol.forecast.fit import EngineModel
from flowcontrol.forecast.limits import MAX_BANDS as MAX_BANDS
from flowcontrol.forecast.limits import (
    MAX_DOUBT,
    MAX_REQUESTS,
    Doubt,
    Seconds,
    Share,
    Strict,
    Tenant,
    Tokens,
    Variation,
    check_variety,
)
from flowcontrol.forecast.measurements import MAX_MEASUREMENTS, Measurement
from flowcontrol.forecast.shapes import Lengths, Shape
from flowcontrol.forecast.trace import Request

# Every simulated event looks at each endpoint, so this bounds a forecast's time.
MAX_ENDPOINTS = 1000
MAX_RETRIES = 10
GOOD_END, BAD_END = -1, 1

Stage = Literal["both", "prefill", "decode"]

_TOKENS_RATIO = 1.25
"""Within this, an error in the split between prefill and decode moves a result by less than runs differ."""

# A search runs many copies of one workload.
_fitted = lru_cache(maxsize=8)(fit.fit)


class Habit(NamedTuple):
    """How a band's callers take a slow or failed request."""

    timeout: float
    retries: int


class _Sizes(Strict):
    """Requests' sizes, and their callers' patience. A stream takes from its workload what it does not set itself."""

    service_seconds: Seconds | None = Field(None, gt=0)
    service_cv: Variation = 0.4
    prompt_tokens: Tokens | None = None
    output_tokens: Tokens | None = None
    tokens_cv: Variation = 0
    cached_share: Share = 0
    request_bytes: int = Field(0, ge=0)
    timeout_seconds: Seconds | None = Field(None, gt=0)
    retries: int = Field(0, ge=0, le=MAX_RETRIES)


class Stream(_Sizes):
    """Traffic of one priority and one tenant, with Poisson arrivals."""

    priority: int
    tenant: Tenant = ""
    per_second: float = Field(ge=0)
    from_second: Seconds = 0
    until_second: Seconds | None = None

    def span(self, duration: float) -> tuple[float, float]:
        """The seconds at which the stream starts and ends, in a run of this duration."""
        until = duration if self.until_second is None else self.until_second
        return min(self.from_second, duration), min(until, duration)

    def expected(self, duration: float) -> float:
        """The mean number of requests in a run of this duration."""
        start, end = self.span(duration)
        return self.per_second * (end - start)

    def draw(self, duration: float, warm_up: float, shape: Shape, chance: random.Random) -> Iterator[Request]:
        """One run's requests, in order of arrival. Those of the warm-up come before second 0."""
        per_second, priority, tenant = self.per_second, self.priority, self.tenant
        if not per_second:
            return
        start, end = self.span(duration)
        second = start or -warm_up
        while True:
            second += chance.expovariate(per_second)
            if second >= end:
                return
            yield shape.draw(chance, second, priority, tenant)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.until_second is not None and self.until_second < self.from_second:
            raise ValueError("until_second is before from_second")
        return self


class Workload(_Sizes):
    """A pool of like model servers, and what they are sent: a recorded trace, or streams and waiting callers."""

    endpoints: int = Field(ge=1, le=MAX_ENDPOINTS)
    """With `prefill_endpoints`, those that decode."""
    slots: int = Field(ge=1, le=100_000)
    """The requests that one endpoint serves at once. More than that wait in its own queue."""
    seen_running: float | None = Field(None, gt=0)
    """The most that one endpoint was seen to run at once. With it, `slots` is only an estimate."""
    prefill_seconds: Seconds = 0
    """With fixed slots: how long a request runs before its first token."""
    guess_slowing: bool = False
    """Measurements of one load will do."""
    engine: tuple[Measurement, ...] = Field((), max_length=MAX_MEASUREMENTS)
    """With these the servers batch. Without them they have fixed slots, and never slow down."""
    engine_doubt: Doubt | None = None
    traffic_doubt: Doubt = 0
    prefill_endpoints: int = Field(0, ge=0, le=MAX_ENDPOINTS)
    prefill_tokens_per_second: float | None = Field(None, ge=1, le=10**9)
    """Of one prefill endpoint. By default it is as quick as the engine."""
    kv_transfer_seconds: Seconds = 0
    prefix_sharing: Share = 1
    """The share of cached tokens that running requests have in common, and that so take no room of their own."""
    max_batched_tokens: int = Field(8192, ge=1, le=10**9)
    """The most prompt tokens in one step. The default is vLLM's on a large GPU."""
    kv_cache_tokens: int | None = Field(None, ge=1, le=10**12)
    kv_cache_when_full: float = Field(0.6, ge=0, le=1)
    routing: Literal["least-in-flight", "shortest-queue"] = "least-in-flight"
    duration_seconds: Seconds | None = None
    warm_up_seconds: Seconds = 0
    """Streams that start at second 0 have by then been running for this long, so the pool does not start empty."""
    simulated_requests: int | None = Field(None, ge=1, le=MAX_REQUESTS)
    """If the streams send more than this, a share of the pool is simulated and stands for the whole."""
    traffic: tuple[Stream, ...] = ()
    clients: tuple[Level, ...] = Field((), max_length=MAX_LEVELS)
    retry_seconds: Seconds = Field(1, ge=0.01)
    """How long a caller pauses after a request was refused, expired or timed out."""
    max_output_tokens: Tokens | None = None
    """The limit that requests state. By default each states the length that its answer turns out to have."""
    trace: tuple[Request, ...] = ()
    _end: int = PrivateAttr(0)

    @field_validator("engine")
    @classmethod
    def _check_engine(cls, rows: tuple[Measurement, ...], info: ValidationInfo) -> tuple[Measurement, ...]:
        if rows:
            _fitted(rows, info.data.get("slots", math.inf), may_guess=info.data.get("guess_slowing", False))
        return rows

    @field_validator("clients")
    @classmethod
    def _check_clients(cls, levels: tuple[Level, ...]) -> tuple[Level, ...]:
        clients.check(levels)
        return levels

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._check_sources()
        self._check_servers()
        self._check_size()
        self.habits()
        return self

    def _check_sources(self) -> None:
        is_generated = bool(self.traffic or self.clients)
        lacks_duration = is_generated and not self.duration_seconds
        if bool(self.trace) == is_generated or lacks_duration:
            raise ValueError("give either trace, or traffic or clients with duration_seconds")
        if (self.warm_up_seconds or self.simulated_requests) and (self.trace or self.clients):
            raise ValueError("warm_up_seconds and simulated_requests go with traffic alone")
        for stream in self.traffic:
            if stream.from_second >= self.duration:
                start = f"priority {stream.priority} starts at second {stream.from_second:g}"
                raise ValueError(f"{start}, after the run ends")

    def _check_servers(self) -> None:
        if (self.prefill_tokens_per_second or self.kv_transfer_seconds) and not self.prefill_endpoints:
            raise ValueError("prefill_tokens_per_second and kv_transfer_seconds need prefill_endpoints")
        if self.engine:
            if self.prefill_seconds:
                raise ValueError("prefill_seconds is for fixed slots; an engine has its own")
            return
        if self.prefill_endpoints:
            raise ValueError("prefill_endpoints needs engine")
        if self.kv_cache_tokens:
            raise ValueError("kv_cache_tokens needs engine; fixed slots go by kv_cache_when_full")
        if self.clients and not self.service_seconds:
            raise ValueError("clients need either engine or service_seconds")
        for stream in self.traffic:
            if not (stream.service_seconds or self.service_seconds):
                raise ValueError(f"the traffic of priority {stream.priority} needs either engine or service_seconds")

    def _check_size(self) -> None:
        if any(total > MAX_OPEN_REQUESTS for _, total in clients.totals(self.clients, self.duration)):
            raise ValueError(f"the clients keep more than the limit of {MAX_OPEN_REQUESTS:,} requests open")
        requests = self.requests_per_run
        if not 0 < requests <= MAX_REQUESTS:
            raise ValueError(f"this makes {requests:,.0f} requests; a forecast takes 1 to {MAX_REQUESTS:,}")
        check_variety(self.priorities, self.tenants)

    def at_end(self, end: int) -> Self:
        """The same, with servers as slow and streams as heavy as the doubt allows; or as quick and as light."""
        factor = 1 + end * self.traffic_doubt
        traffic = tuple(each.model_copy(update={"per_second": each.per_second * factor}) for each in self.traffic)
        copy = self.model_copy(update={"traffic": traffic})
        copy._end = end
        return copy

    @property
    def end(self) -> int:
        """GOOD_END, BAD_END, or 0 for the workload as it is stated."""
        return self._end

    @property
    def doubt(self) -> float:
        """The share by which the servers' times may be off within the measured loads. Stated times are not doubted."""
        model = self.engine_model
        if model is None:
            return self.engine_doubt or 0
        stated = fit.POOR_FIT_ERROR if self.engine_doubt is None else self.engine_doubt
        return min(max(stated, model.error), MAX_DOUBT)

    @property
    def has_doubt(self) -> bool:
        return bool(self.engine or self.engine_doubt or self.traffic_doubt)

    @property
    def engine_model(self) -> EngineModel | None:
        """The best fit, whatever the end."""
        return _fitted(self.engine, self.slots, may_guess=True) if self.engine else None

    def model_of(self, stage: Stage) -> EngineModel:
        """How long the steps of a stage take at the workload's end. Only for a workload with an engine."""
        model = _fitted(self.engine, self.slots, may_guess=True)
        if stage == "prefill" and self.prefill_tokens_per_second:
            model = replace(model, per_sequence=0, per_prompt_token=1 / self.prefill_tokens_per_second, slope_doubt=0)
        if stage == "decode":
            model = replace(model, delay=self.kv_transfer_seconds)
        is_in_doubt = self.end and not self.prefill_tokens_per_second and self.unmeasured_lengths()
        return model.at_end(self.end, self.doubt, other_prompt=self.mean_lengths().prefilled if is_in_doubt else None)

    def unmeasured_lengths(self) -> list[tuple[str, float, fit.Span]]:
        """The mean lengths that lie outside those measured, each with its name and what was measured."""
        model = self.engine_model
        if model is None:
            return []
        lengths = self.mean_lengths()
        pairs = [("Answers", lengths.output, model.output_tokens)]
        if not self.prefill_tokens_per_second:
            pairs.insert(
                0, ("Uncached prompts" if lengths.cached else "Prompts", lengths.prefilled, model.prompt_tokens)
            )
        return [each for each in pairs if not each[2].low / _TOKENS_RATIO <= each[1] <= each[2].high * _TOKENS_RATIO]

    def endpoints_of(self, stage: Stage) -> int:
        return self.prefill_endpoints if stage == "prefill" else self.endpoints

    def running_seconds(self, batch: float, lengths: Lengths, service_seconds: float) -> float:
        """For how long a request runs on one of `endpoints`, in a batch of this size."""
        model = self.engine_model
        if model is None:
            return service_seconds
        return model.running_seconds(batch, 1 if self.prefill_endpoints else lengths.prefilled, lengths.output)

    def habits(self) -> dict[int, Habit]:
        """By priority. Raises ValueError if the streams of a band disagree."""
        found: dict[int, Habit] = {}
        for stream in self.traffic:
            retries = stream.retries if "retries" in stream.model_fields_set else self.retries
            habit = Habit(stream.timeout_seconds or self.timeout_seconds or math.inf, retries)
            if found.setdefault(stream.priority, habit) != habit:
                raise ValueError(f"the streams of priority {stream.priority} differ in timeout_seconds or retries")
        return dict.fromkeys(self.priorities, Habit(self.timeout_seconds or math.inf, self.retries)) | found

    @property
    def duration(self) -> float:
        """The seconds over which requests arrive. A trace lasts at least one, so that it has a rate."""
        if self.trace:
            return max(self.trace[-1].second, 1)
        return self.duration_seconds or 0

    @property
    def expected_requests(self) -> float:
        if self.trace:
            return len(self.trace)
        return sum(stream.expected(self.duration) for stream in self.traffic) + self._expected_of_clients()

    @property
    def simulated_endpoints(self) -> int:
        if self.simulated_requests is None or self._requests_with_warm_up <= self.simulated_requests:
            return self.endpoints
        # Both stages shrink alike, or the share would have another bottleneck than the whole.
        unit = self.endpoints // math.gcd(self.endpoints, self.prefill_endpoints)
        return unit * max(1, int(self.endpoints * self.simulated_requests / self._requests_with_warm_up / unit))

    @property
    def requests_per_run(self) -> float:
        """The requests that are really simulated, which decide what a run costs."""
        return self._requests_with_warm_up * self.simulated_endpoints / self.endpoints

    @property
    def _requests_with_warm_up(self) -> float:
        opening_rate = sum(stream.per_second for stream in self.traffic if not stream.from_second)
        return self.expected_requests + opening_rate * self.warm_up_seconds

    def _expected_of_clients(self) -> float:
        """What they would send if nothing but the servers held them up."""
        if not self.clients:
            return 0
        shape = self.shape()
        requests = 0.0
        for seconds, total in clients.totals(self.clients, self.duration):
            running = min(total, self.endpoints * self.slots)
            each = self.running_seconds(running / self.endpoints, shape.lengths, shape.service_seconds)
            requests += running * seconds / each
        return requests

    @property
    def priorities(self) -> set[int]:
        return {each.priority for source in self._sources for each in source}

    @property
    def busy_priorities(self) -> set[int]:
        """The priorities, without those that are listed, but send nothing."""
        streams = [stream for stream in self.traffic if stream.expected(self.duration)]
        levels = [level for level in clients.in_order(self.clients, self.duration) if level.open_requests]
        return {each.priority for source in (self.trace, streams, levels) for each in source}

    @property
    def tenants(self) -> set[str]:
        return {each.tenant for source in self._sources for each in source}

    @property
    def _sources(self) -> tuple[tuple[Request | Stream | Level, ...], ...]:
        return self.trace, self.traffic, self.clients

    @property
    def knows_tokens(self) -> bool:
        """Whether the length of every prompt is known."""
        if self.engine or self.prompt_tokens:
            return True
        if self.trace:
            return all(request.prompt_tokens for request in self.trace)
        return not self.clients and all(stream.prompt_tokens for stream in self.traffic)

    def shape(self, stream: Stream | None = None) -> Shape:
        """The sizes of a stream's requests, or else the others'. Tokens that are not given are those measured."""
        own = stream.model_dump(include=set(_Sizes.model_fields), exclude_unset=True) if stream else {}
        sizes = self.model_copy(update={name: value for name, value in own.items() if value is not None})
        rows = self.engine
        return Shape(
            service_seconds=0 if rows else sizes.service_seconds or 0,
            service_cv=sizes.service_cv,
            prompt_tokens=sizes.prompt_tokens or (fmean(row.prompt_tokens for row in rows) if rows else 0),
            output_tokens=sizes.output_tokens or (fmean(row.output_tokens for row in rows) if rows else 0),
            tokens_cv=sizes.tokens_cv,
            cached_share=sizes.cached_share,
            request_bytes=sizes.request_bytes,
        )

    def mean_lengths(self) -> Lengths:
        """Over the whole workload."""
        usual = self.shape().lengths
        if self.trace:
            prompt = fmean(request.prompt_tokens or usual.prompt for request in self.trace)
            output = fmean(request.output_tokens or usual.output for request in self.trace)
            return Lengths(prompt, output, prompt * self.cached_share)
        lengths = [usual, *(self.shape(stream).lengths for stream in self.traffic)]
        weights = [self._expected_of_clients(), *(stream.expected(self.duration) for stream in self.traffic)]
        return Lengths(*(fmean(column, weights) for column in zip(*lengths, strict=True)))

    def requests(self, seed: int) -> list[Request]:
        """One run's requests, in order of arrival. Those of `clients` depend on the answers, and are not here."""
        requests = self._traced_requests(random.Random(f"{seed}/trace"))
        for index, stream in enumerate(self.traffic):
            # Each stream has its own generator, so that editing one leaves the others' requests as they were.
            chance = random.Random(f"{seed}/{index}")
            requests.extend(stream.draw(self.duration, self.warm_up_seconds, self.shape(stream), chance))
        return sorted(requests)

    def _traced_requests(self, chance: random.Random) -> list[Request]:
        """The trace, with the workload's sizes where it gives none."""
        shape = self.shape()
        if not (any(shape.lengths) or self.request_bytes or self.cached_share):
            return list(self.trace)
        requests = []
        for request in self.trace:
            usual = shape.draw(chance, request.second, request.priority, request.tenant)
            prompt_tokens = request.prompt_tokens or usual.prompt_tokens
            completed = request._replace(
                size=request.size or usual.size,
                prompt_tokens=prompt_tokens,
                cached_tokens=int(prompt_tokens * self.cached_share),
                output_tokens=request.output_tokens or usual.output_tokens,
            )
            requests.append(completed)
        return requests
