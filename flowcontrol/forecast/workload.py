"""The model servers and the requests that a forecast runs."""

import random
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from statistics import fmean
from typing import Literal, Self

import yaml
from pydantic import Field, ValidationError, field_validator, model_validator

from flowcontrol.epp.config import documents
from flowcontrol.forecast import clients, fit, measurements, trace
from flowcontrol.forecast.clients import MAX_LEVELS, MAX_OPEN_REQUESTS, Level
from flowcontrol.forecast.fit import EngineModel
from flowcontrol.forecast.limits import MAX_BANDS as MAX_BANDS
from flowcontrol.forecast.limits import (
    MAX_REQUESTS,
    Seconds,
    Strict,
    Tenant,
    Tokens,
    Variation,
    WorkloadError,
    check_variety,
)
from flowcontrol.forecast.measurements import MAX_MEASUREMENTS, Measurement
from flowcontrol.forecast.shapes import Shape
from flowcontrol.forecast.trace import Request
from pools.errors import BadInput, validation_message

# Every simulated event looks at each endpoint, so this bounds a forecast's time.
MAX_ENDPOINTS = 1000
_NO_WRAPPING = 10_000

# A search runs many copies of one workload.
_fitted = lru_cache(maxsize=4)(fit.fit)


class _Sizes(Strict):
    """How large requests are. A stream takes from its workload what it does not set itself."""

    service_seconds: Seconds | None = Field(None, gt=0)
    service_cv: Variation = 0.4
    prompt_tokens: Tokens | None = None
    output_tokens: Tokens | None = None
    tokens_cv: Variation = 0
    request_bytes: int = Field(0, ge=0)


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
    slots: int = Field(ge=1, le=100_000)
    """The requests that one endpoint serves at once. More than that wait in its own queue."""
    seen_running: float | None = Field(None, gt=0)
    """The most that one endpoint was seen to run at once. With it, `slots` is only an estimate."""
    prefill_seconds: Seconds = 0
    """With fixed slots: how long a request runs before its first token."""
    engine: tuple[Measurement, ...] = Field((), max_length=MAX_MEASUREMENTS)
    """With these the servers batch. Without them they have fixed slots, and never slow down."""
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
    """How long one of `clients` pauses after a request was refused or expired."""
    max_output_tokens: Tokens | None = None
    """The limit that requests state. By default each states the length that its answer turns out to have."""
    trace: tuple[Request, ...] = ()

    @field_validator("engine")
    @classmethod
    def _check_engine(cls, rows: tuple[Measurement, ...]) -> tuple[Measurement, ...]:
        if rows:
            _fitted(rows)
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
        if self.engine:
            if self.prefill_seconds:
                raise ValueError("prefill_seconds is for fixed slots; an engine has its own")
            return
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

    @property
    def engine_model(self) -> EngineModel | None:
        return _fitted(self.engine) if self.engine else None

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
        return max(1, int(self.endpoints * self.simulated_requests / self._requests_with_warm_up))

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
        model = self.engine_model
        requests = 0.0
        for seconds, total in clients.totals(self.clients, self.duration):
            running = min(total, self.endpoints * self.slots)
            each = shape.service_seconds
            if model:
                each = model.running_seconds(running / self.endpoints, shape.prompt_tokens, shape.output_tokens)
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
            request_bytes=sizes.request_bytes,
        )

    def mean_tokens(self) -> tuple[float, float]:
        """The mean tokens in the prompt and in the answer of a request, over the whole workload."""
        usual = self.shape()
        if self.trace:
            prompt = fmean(request.prompt_tokens or usual.prompt_tokens for request in self.trace)
            return prompt, fmean(request.output_tokens or usual.output_tokens for request in self.trace)
        shapes = [usual, *map(self.shape, self.traffic)]
        weights = [self._expected_of_clients(), *(stream.expected(self.duration) for stream in self.traffic)]
        prompt = fmean([shape.prompt_tokens for shape in shapes], weights)
        return prompt, fmean([shape.output_tokens for shape in shapes], weights)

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
        if not (shape.prompt_tokens or shape.output_tokens or self.request_bytes):
            return list(self.trace)
        requests = []
        for request in self.trace:
            usual = shape.draw(chance, request.second, request.priority, request.tenant)
            completed = request._replace(
                size=request.size or usual.size,
                prompt_tokens=request.prompt_tokens or usual.prompt_tokens,
                output_tokens=request.output_tokens or usual.output_tokens,
            )
            requests.append(completed)
        return requests


def read(path: Path) -> Workload:
    """Reads a workload file, and the CSV files that it names. Raises WorkloadError."""
    try:
        document = documents.read_mapping(path, "a workload")
    except BadInput as error:
        raise WorkloadError(error) from None
    fields = {name: value for name, value in document.value.items() if value is not None}
    for key in ("engine", "clients"):
        if not isinstance(fields.get(key, []), str | list) or fields.get(key) == "":
            raise WorkloadError(f"{path}: line {document.line((key,))}: {key}: give a CSV file, or a list of its rows")
    if isinstance(fields.get("engine"), str):
        fields["engine"] = measurements.read(path.parent / fields["engine"])
    if isinstance(fields.get("clients"), str):
        fields["clients"] = clients.read(path.parent / fields["clients"])
    if "trace" in fields:
        fields["trace"] = trace.read(path.parent / str(fields["trace"]), is_timed=not fields.get("engine"))
    try:
        return Workload.model_validate(fields)
    except ValidationError as failure:
        raise WorkloadError(f"{path}: {_first_error(failure, document)}") from None


def as_text(workload: Workload) -> str:
    """A file from which `read` gives the same workload, unless that has a trace."""
    fields = workload.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    return yaml.safe_dump(fields, sort_keys=False, default_flow_style=None, width=_NO_WRAPPING)


def _first_error(failure: ValidationError, document: documents.Document) -> str:
    error = failure.errors()[0]
    parts = []
    if line := document.line(error["loc"]):
        parts.append(f"line {line}")
    if field := ".".join(map(str, error["loc"])):
        parts.append(field)
    parts.append(validation_message(error))
    return ": ".join(parts)
