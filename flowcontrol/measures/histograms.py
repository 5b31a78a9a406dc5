"""Percentiles of a histogram, by the bounds that its series have.

A percentile is the bucket that it lies in. Interpolation would put a p95 at 29 s where no request waits over 20 s.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

Bucket = tuple[float, float | None]
"""Seconds from and to. The last bucket has no end."""

# Rates are rounded, so a bucket that holds exactly 95% may seem to fall just short.
_ROUNDING_SHARE = 1e-4
# Interpolation can pass a bucket's upper bound by a rounding error.
_NOISE_SECONDS = 1e-9


@dataclass(frozen=True, slots=True)
class Histogram:
    """How many events, or how many a second, took no longer than each bound."""

    buckets: Mapping[float, float] = field(default_factory=dict)

    @classmethod
    def from_labels(cls, series: Iterable[tuple[str, float]]) -> Self:
        """From the `le` label and the value of each series."""
        buckets: dict[float, float] = {}
        for label, events in series:
            try:
                bound = float(label)
            except ValueError:
                continue
            # One Prometheus spells a bound "1" and another "1.0".
            if not math.isnan(bound):
                buckets[bound] = max(events, buckets.get(bound, 0))
        return cls(buckets)

    @classmethod
    def merged(cls, parts: Iterable[Self]) -> Self:
        """Pods may differ in their bounds, and only at one that all the busy ones have is the sum known."""
        busy = [part.buckets for part in parts if part.events]
        shared = set(busy[0]).intersection(*busy) if busy else ()
        return cls({bound: sum(buckets[bound] for buckets in busy) for bound in shared})

    @property
    def events(self) -> float:
        return self.buckets.get(math.inf, 0)

    @property
    def bounds(self) -> list[float]:
        return sorted(filter(math.isfinite, self.buckets))

    def percentile(self, share: float) -> Bucket | None:
        """None if nothing was timed."""
        bounds = self.bounds
        if not self.events or not bounds:
            return None
        holding = (bound for bound in bounds if self.buckets[bound] / self.events >= share - _ROUNDING_SHARE)
        return _bucket(bounds, next(holding, math.inf))

    def bucket_of(self, interpolated: float) -> Bucket | None:
        """For a percentile that Prometheus worked out, which gives the last bound for anything beyond it."""
        bounds = self.bounds
        if not bounds:
            return None
        return _bucket(bounds, math.inf if interpolated >= bounds[-1] else interpolated - _NOISE_SECONDS)

    def over(self, limit: float) -> tuple[float, float]:
        """How many events took longer than a limit: at least, and at most."""
        surely_within = max((events for bound, events in self.buckets.items() if bound <= limit), default=0)
        perhaps_within = min(events for bound, events in self.buckets.items() if bound >= limit)
        return max(0.0, self.events - perhaps_within), max(0.0, self.events - surely_within)


def _bucket(bounds: list[float], seconds: float) -> Bucket:
    index = bisect_left(bounds, seconds)
    return bounds[index - 1] if index else 0.0, bounds[index] if index < len(bounds) else None
