"""Increases of counters. Prometheus's rate() would miss the event that creates a series."""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import isnan

from flowcontrol.prometheus.window import Table

DISPATCHED = "Dispatched"
QUEUE_FULL = "RejectedCapacity"
EXPIRED = "EvictedTTL"
GAVE_UP = "EvictedContextCancelled"
SHED = "Shed"
FAILED = "FailedAfterDispatch"
REVOKED = "EvictedInFlight"
AFTER_DISPATCH = (FAILED, REVOKED)

Counts = dict[int | None, dict[str, float]]
"""By priority and outcome. The priority is None where the build's series do not carry it."""

_SKEW_SHARE = 0.02
_CALLERS_OWN_ERRORS = ("BadRequest", "Unauthorized", "Forbidden", "NotFound")


def priority_of(label: str) -> int | None:
    try:
        return int(label)
    except ValueError:
        return None


def increase(values: "array[float]", first: int, last: int) -> float:
    """Between two rows. A fall is a reset, whose own step is left out: a sum of series may have reset only in part."""
    part = values[first : last + 1].tolist()
    if not isnan(sum(part)) and part == sorted(part):
        return part[-1] - part[0]
    earlier = (values[index] for index in range(first, -1, -1))
    previous, total = next((value for value in earlier if not isnan(value)), 0.0), 0.0
    for value in part[1:]:
        if not isnan(value):
            total += max(0.0, value - previous)
            previous = value
    return total


def count(table: Table, first: int, last: int) -> Counts:
    counts: Counts = defaultdict(dict)
    errors: dict[int | None, dict[str, float]] = defaultdict(dict)
    queued = False
    for key, values in table.columns.items():
        queued = queued or key[0] == "outcomes"
        if amount := increase(values, first, last):
            if key[0] == "revoked":
                counts[None][REVOKED] = amount
            elif key[0] == "errors":
                errors[priority_of(key[1])][key[2]] = 0 if key[2] in _CALLERS_OWN_ERRORS else amount
            else:
                counts[priority_of(key[1])][key[2] if key[0] == "outcomes" else DISPATCHED] = amount
    for priority, codes in errors.items():
        if not queued and (shed := sum(n for code, n in codes.items() if code.endswith("ResourceExhausted"))):
            counts[priority][SHED] = shed
        # The error counter also counts each refusal by the queue, a moment apart from the outcome counter.
        bands = list(counts.values()) if priority is None else [counts[priority]]
        refused = sum(
            n for band in bands for outcome, n in band.items() if outcome not in (DISPATCHED, *AFTER_DISPATCH)
        )
        if (unexplained := sum(codes.values()) - refused) > _SKEW_SHARE * refused + (1 if refused else 0):
            counts[priority][FAILED] = unexplained
    return counts


@dataclass(frozen=True, slots=True)
class Traffic:
    """What became of requests over a span."""

    counts: Counts = field(default_factory=dict)
    seconds: float = 0.0
    """0 if nothing is known."""

    def of(self, priority: int | None, outcomes: Iterable[str]) -> float:
        band = self.counts.get(priority, {})
        return sum(band.get(outcome, 0.0) for outcome in outcomes)

    def ended(self, priority: int | None) -> float:
        """Requests that left the queue or were refused by it."""
        bands = self.counts.values() if priority is None else [self.counts.get(priority, {})]
        return sum(n for band in bands for outcome, n in band.items() if outcome not in AFTER_DISPATCH)

    def lost(self, priority: int | None) -> float:
        return sum(n for outcome, n in self.counts.get(priority, {}).items() if outcome != DISPATCHED)

    @property
    def dispatched(self) -> float:
        return sum(band.get(DISPATCHED, 0.0) for band in self.counts.values())


def traffic(tables: Iterable[Table], end: float, seconds: float) -> Traffic:
    """Over whole scrapes: from the last one before `end`, back by as close to `seconds` as they allow."""
    rows = [(table, last) for table in tables if (last := table.index_at(end)) >= 1]
    newest = max((table.times[last] for table, last in rows), default=0)
    merged: Counts = {}
    longest = 0.0
    for table, last in rows:
        times = table.times
        slack = 1.5 * (times[last] - times[last - 1])
        # A pod that was replaced counts only for its part of its successor's span.
        until = newest if newest - times[last] > slack else times[last]
        if times[last] <= until - seconds or end - until > max(seconds, slack):
            continue
        before = min(max(table.index_at(until - seconds), 0), last - 1)
        after = min(before + 1, last - 1)
        first = before if abs(times[before] - until + seconds) <= abs(times[after] - until + seconds) else after
        longest = max(longest, until - times[first])
        for priority, outcomes in count(table, first, last).items():
            band = merged.setdefault(priority, {})
            for outcome, amount in outcomes.items():
                band[outcome] = band.get(outcome, 0.0) + amount
    return Traffic(merged, longest)
