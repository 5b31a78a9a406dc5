"""Saturation detectors: their parameters, and the saturation that a load gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from flowcontrol.epp.config import units
from flowcontrol.policies.base import Parameters

UTILIZATION = "utilization-detector"
CONCURRENCY = "concurrency-detector"
MAX_OF = "max-saturation-detector"


class Utilization(Parameters):
    """The detector that reads each model server's queue and KV cache."""

    queue_depth_threshold: int = Field(5, gt=0)
    kv_cache_util_threshold: float = Field(0.8, gt=0, le=1)
    metrics_staleness_threshold: Annotated[float, BeforeValidator(units.duration)] = Field(0.2, gt=0)
    headroom: float = Field(0, ge=0)
    staleness_policy: Literal["saturated", "ignore"] = "saturated"
    in_flight_load_producer_name: str = ""

    def score(self, waiting: float, kv_cache: float) -> float:
        """How full one endpoint is. The pool's saturation is the mean of these scores."""
        return max(waiting / self.queue_depth_threshold, kv_cache / self.kv_cache_util_threshold)

    def describe(self) -> str:
        stale = "counts as full" if self.staleness_policy == "saturated" else "is left out"
        return (
            f"An endpoint is full at {self.queue_depth_threshold} waiting requests or "
            f"{self.kv_cache_util_threshold:.0%} KV cache; saturation is the mean over endpoints. "
            f"One with metrics older than {self.metrics_staleness_threshold * 1000:g} ms {stale}."
        )


class Concurrency(Parameters):
    """The detector that counts what the EPP itself has in flight."""

    max_concurrency: int = Field(100, gt=0)
    concurrency_mode: Literal["requests", "tokens", "hybrid"] = "requests"
    max_token_concurrency: int = Field(1_000_000, gt=0)
    headroom: float = Field(0, ge=0)
    in_flight_load_producer_name: str = ""
    fail_open: bool = True

    def saturation(self, in_flight: float, endpoints: int) -> float:
        """The saturation by requests alone, as tokens are not seen. A pool with no endpoints is full."""
        if not endpoints:
            return 1.0
        return in_flight / (endpoints * self.max_concurrency)

    def describe(self) -> str:
        requests = f"{self.max_concurrency:,} requests"
        tokens = f"{self.max_token_concurrency:,} tokens"
        limit_by_mode = {"requests": requests, "tokens": tokens, "hybrid": f"{requests} or {tokens}"}
        return f"The pool is full at {limit_by_mode[self.concurrency_mode]} in flight per endpoint."


class MaxOf(Parameters):
    """The detector that takes the largest reading of several others."""

    detectors: list[str] = Field(min_length=1)
    stages: dict[str, list[str]] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(set(self.detectors)) < len(self.detectors):
            raise ValueError("detectors names one plugin twice")
        for name, stages in (self.stages or {}).items():
            if name not in self.detectors:
                raise ValueError(f"stages names {name}, which is not in detectors")
            if not stages or not set(stages) <= {"prefill", "decode"}:
                raise ValueError(f"the stages of {name} must be prefill, decode or both")
        return self


@dataclass(frozen=True, slots=True)
class Detector:
    """The detector that a config puts to use, with a MaxOf resolved into its parts."""

    type: str
    name: str
    parts: Sequence[Utilization | Concurrency] = ()
    """Saturation is the largest of these. Empty if Poolwatch does not know the detector."""
    stages: Sequence[Sequence[str]] = ()
    """For each part, the only stages that it reads. Empty for all."""

    def parts_of(self, stage: str) -> list[Utilization | Concurrency]:
        """The parts that read `prefill` or `decode`. Endpoints that do both count as the latter."""
        name = "prefill" if stage == "prefill" else "decode"
        return [part for part, only in zip_longest(self.parts, self.stages) if part and (not only or name in only)]

    @property
    def utilization(self) -> Utilization | None:
        return next((part for part in self.parts if isinstance(part, Utilization)), None)

    @property
    def concurrency(self) -> Concurrency | None:
        return next((part for part in self.parts if isinstance(part, Concurrency)), None)

    def slots(self, endpoints: int | None) -> int | None:
        """Requests in flight at saturation 1, where the detector counts nothing else."""
        counter = self.concurrency
        if counter is None or not endpoints:
            return None
        if len(self.parts) > 1 or counter.concurrency_mode != "requests":
            return None
        return counter.max_concurrency * endpoints

    def describe(self) -> str:
        if not self.parts:
            return "Poolwatch does not know this detector."
        sentences = " ".join(part.describe() for part in self.parts)
        if len(self.parts) > 1:
            return f"Saturation is the largest of several readings. {sentences}"
        return sentences
