"""Upstream's policies. The order of floating-point operations is Go's, so results match to the last bit."""

import math
import re
from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from flowcontrol.policies.base import Limit, UsageLimitPolicy

STATIC = "static-usage-limit-policy"
HOLDBACK = "priority-holdback-policy"
SOFT_REFLECTIVE = "soft-reflective-ceiling-policy"


class StaticThreshold(UsageLimitPolicy):
    threshold: float = 1.0

    def limits(self, saturation: float, priorities: Sequence[int]) -> list[Limit]:
        return [Limit(self.threshold)] * len(priorities)

    def describe(self) -> str:
        return f"Every band stops at saturation {self.threshold:g}. Priority only decides who goes first."


class PriorityHoldback(UsageLimitPolicy):
    domain: Literal["rank", "value", "explicit"] = "rank"
    min_ceiling: float | None = Field(None, ge=0, lt=1)
    max_ceiling: float | None = Field(None, gt=0, le=1)
    shape: Literal["linear"] | None = None
    table: dict[str, Annotated[float, Field(ge=0, le=1)]] | None = Field(None, alias="ceilings")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.domain != "explicit":
            if self.table:
                raise ValueError("ceilings needs domain: explicit")
            if self.min_ceiling is None:
                raise ValueError("minCeiling is required")
            if self.min_ceiling >= self._highest:
                raise ValueError("minCeiling must be below maxCeiling")
        elif (self.shape, self.min_ceiling, self.max_ceiling) != (None, None, None):
            raise ValueError("domain: explicit takes no shape, minCeiling or maxCeiling")
        elif not self.table or not all(re.fullmatch(r"[-+]?\d{1,18}", key) for key in self.table):
            raise ValueError("domain: explicit needs ceilings, a map from whole-number priorities to ceilings")
        elif any(low[1] > high[1] for low, high in pairwise(self._points)):
            raise ValueError("ceilings must not rise as priority falls")
        return self

    @property
    def _highest(self) -> float:
        return self.max_ceiling or 1.0

    @property
    def _points(self) -> list[tuple[int, float]]:
        return sorted((int(key), value) for key, value in (self.table or {}).items())

    def limits(self, saturation: float, priorities: Sequence[int]) -> list[Limit]:
        if self.min_ceiling is None:
            points = self._points
            return [Limit(_interpolate(points, priority)) for priority in priorities]
        if len(priorities) <= 1:
            return [Limit(self._highest)] * len(priorities)
        spread = self._highest - self.min_ceiling
        if self.domain == "rank":
            return [Limit(self._highest - rank * spread / (len(priorities) - 1)) for rank in range(len(priorities))]
        lowest, span = priorities[-1], priorities[0] - priorities[-1]
        return [Limit(self.min_ceiling + (priority - lowest) / span * spread) for priority in priorities]

    def describe(self) -> str:
        if self.min_ceiling is None:
            return "Listed priorities have their own ceilings; the others lie on the line between their neighbours."
        spacing = "in equal steps by rank" if self.domain == "rank" else "in proportion to the priority value"
        return (
            f"Ceilings fall from {self._highest:g} for the top band to {self.min_ceiling:g} for the lowest, "
            f"{spacing}. A new band can move the others."
        )


def _interpolate(points: Sequence[tuple[int, float]], priority: int) -> float:
    if priority <= points[0][0]:
        return points[0][1]
    if priority >= points[-1][0]:
        return points[-1][1]
    above = bisect_left(points, priority, key=lambda point: point[0])
    (low, low_ceiling), (high, high_ceiling) = points[above - 1], points[above]
    return low_ceiling + (priority - low) / (high - low) * (high_ceiling - low_ceiling)


class SoftReflective(UsageLimitPolicy):
    def limits(self, saturation: float, priorities: Sequence[int]) -> list[Limit]:
        steps = len(priorities) - 1
        # floor(x + 0.5) is Go's rounding. It first reaches 2 at saturation 0.6.
        period = max(1, math.floor(saturation / (1 - saturation + 1e-9) + 0.5)) if saturation < 1 else 1
        return [
            Limit(1.0, 1 if saturation < 1 - rank * saturation / steps else period, max(steps / (steps + rank), 0.6))
            if rank
            else Limit(1.0)
            for rank in range(len(priorities))
        ]

    def describe(self) -> str:
        return "Past its onset, a lower band opens on ever fewer dispatch cycles. Every band stops at saturation 1."
