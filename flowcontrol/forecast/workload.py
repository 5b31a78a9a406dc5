"""The model servers and the requests that a forecast runs."""

import math
import random
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from flowcontrol.config import documents, loader
from flowcontrol.forecast import trace
from flowcontrol.forecast.trace import MAX_REQUESTS, MAX_SECONDS, Request, WorkloadError

MAX_ENDPOINTS = 1000
MAX_BANDS = 100

_Seconds = Annotated[float, Field(ge=0, le=MAX_SECONDS)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Stream(_Strict):
    """Poisson arrivals with log-normal service times."""

    priority: int
    per_second: float = Field(ge=0)
    service_seconds: _Seconds = Field(gt=0)
    service_cv: float = Field(0.4, ge=0, le=10)
    request_bytes: int = Field(0, ge=0)
    from_second: _Seconds = 0
    until_second: _Seconds | None = None

    def span(self, duration: float) -> tuple[float, float]:
        until = duration if self.until_second is None else self.until_second
        return min(self.from_second, duration), min(until, duration)

    def expected(self, duration: float) -> float:
        start, end = self.span(duration)
        return self.per_second * (end - start)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.until_second is not None and self.until_second < self.from_second:
            raise ValueError("until_second is before from_second")
        return self


class Workload(_Strict):
    endpoints: int = Field(ge=1, le=MAX_ENDPOINTS)
    slots: int = Field(ge=1, le=100_000)
    kv_cache_when_full: float = Field(0.6, ge=0, le=1)
    routing: Literal["least-in-flight", "shortest-queue"] = "least-in-flight"
    duration_seconds: _Seconds | None = None
    traffic: tuple[Stream, ...] = ()
    trace: tuple[Request, ...] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.trace) == bool(self.traffic) or (self.traffic and not self.duration_seconds):
            raise ValueError("give either trace, or traffic with duration_seconds")
        if late := [each for each in self.traffic if each.from_second >= self.duration]:
            raise ValueError(
                f"priority {late[0].priority} starts at second {late[0].from_second:g}, after the run ends"
            )
        if not 0 < self.expected_requests <= MAX_REQUESTS:
            raise ValueError(
                f"this makes {self.expected_requests:,.0f} requests; a forecast takes 1 to {MAX_REQUESTS:,}"
            )
        if len(self.priorities) > MAX_BANDS:
            raise ValueError(f"this has more than the limit of {MAX_BANDS} priorities")
        return self

    @property
    def duration(self) -> float:
        return max(self.trace[-1].second, 1) if self.trace else self.duration_seconds or 0

    @property
    def expected_requests(self) -> float:
        return len(self.trace) or sum(stream.expected(self.duration) for stream in self.traffic)

    @property
    def priorities(self) -> set[int]:
        return {each.priority for each in self.trace} | {each.priority for each in self.traffic}

    def requests(self, seed: int) -> list[Request]:
        """Each stream has its own generator, so that editing one leaves the others' requests as they were."""
        requests = list(self.trace)
        for index, stream in enumerate(self.traffic):
            chance, sigma = random.Random(f"{seed}/{index}"), math.sqrt(math.log1p(stream.service_cv**2))
            mu, (second, end) = math.log(stream.service_seconds) - sigma**2 / 2, stream.span(self.duration)
            while stream.per_second and (second := second + chance.expovariate(stream.per_second)) < end:
                requests.append(
                    Request(second, stream.priority, math.exp(chance.gauss(mu, sigma)), stream.request_bytes)
                )
        return sorted(requests)


def read(path: Path) -> Workload:
    try:
        document = loader.first_document(documents.read_file(path))
    except OSError as error:
        raise WorkloadError(f"{path} cannot be read: {error.strerror}") from None
    except documents.UnreadableText as error:
        raise WorkloadError(f"{path}: {error}") from None
    if document.faults or not isinstance(document.value, dict):
        fault = next((f"line {line}: {message}" for _, message, line in document.faults), "it is not a mapping")
        raise WorkloadError(f"{path} is not a workload: {fault}")
    fields = {name: value for name, value in document.value.items() if value is not None}
    if "trace" in fields:
        fields["trace"] = trace.read(path.parent / str(fields["trace"]))
    try:
        return Workload.model_validate(fields)
    except ValidationError as failure:
        first = failure.errors()[0]
        line = document.line(tuple(first["loc"]))
        parts = (str(path), line and f"line {line}", ".".join(map(str, first["loc"])), first["msg"])
        raise WorkloadError(": ".join(part.removeprefix("Value error, ") for part in parts if part)) from None
