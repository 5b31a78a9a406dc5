"""Increases of counters. Prometheus's rate() would miss the event that creates a series."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import isnan
from typing import NamedTuple

from flowcontrol.prometheus import label_values
from flowcontrol.prometheus.metrics import CALLERS_OWN_ERRORS
from flowcontrol.prometheus.names import Signal
from flowcontrol.prometheus.window import Table, Values
from flowcontrol.readings import cadence
from flowcontrol.readings.epp import SAMPLE_LIFE_INTERVALS

# Values of the EPP's `outcome` label.
DISPATCHED = "Dispatched"
QUEUE_FULL = "RejectedCapacity"
EXPIRED = "EvictedTTL"
GAVE_UP = "EvictedContextCancelled"
# Outcomes that are worked out here, from other counters.
SHED = "Shed"
FAILED = "FailedAfterDispatch"
REVOKED = "EvictedInFlight"
AFTER_DISPATCH = (FAILED, REVOKED)
"""These requests are counted as dispatched too."""
_CALLERS_OWN_ERRORS = frozenset(code.lower() for code in CALLERS_OWN_ERRORS)

MINUTE = 60
"""The span that losses are given for."""
JITTER_SECONDS = 1
"""Scrapes come up to this much early or late."""

Counts = dict[int | None, dict[str, float]]
"""By priority and outcome. The priority is None where the build's series do not carry it."""

# The counters of errors and of refusals are read a moment apart, so they may differ by this share, and by one more.
_SKEW_SHARE = 0.02
_NOT_REFUSALS = (DISPATCHED, *AFTER_DISPATCH)
# `count` is the hottest loop of an assessment, and plain strings compare faster than members of an enum.
_OUTCOMES = Signal.OUTCOMES.value
_ERRORS = Signal.ERRORS.value


class Rows(NamedTuple):
    """The two scrapes of a table between which its counters are compared."""

    table: Table
    first: int
    last: int


@dataclass(frozen=True, slots=True)
class Traffic:
    """What became of requests over a span."""

    counts: Counts = field(default_factory=dict)
    seconds: float = 0.0
    """The length of the span; 0 if nothing is known."""

    def of(self, priority: int | None, outcomes: Iterable[str]) -> float:
        """A band's requests that had one of the outcomes."""
        band = self.counts.get(priority, {})
        return sum(band.get(outcome, 0.0) for outcome in outcomes)

    def ended(self, priority: int | None) -> float:
        """Requests that left the queue or were refused by it; of all bands, if the priority is None."""
        return _sum_except(self.counts, priority, AFTER_DISPATCH)

    def lost(self, priority: int | None) -> float:
        """A band's requests that were refused, dropped or failed."""
        band = self.counts.get(priority, {})
        return sum(amount for outcome, amount in band.items() if outcome != DISPATCHED)

    @property
    def dispatched(self) -> float:
        return sum(band.get(DISPATCHED, 0.0) for band in self.counts.values())


def priority_of(label: str) -> int | None:
    """None if the label is empty, as it is on builds whose series have no priority."""
    try:
        return int(label)
    except ValueError:
        return None


def increase(values: Values, first: int, last: int) -> float:
    """How much a counter grew between two rows.

    A fall is a reset, whose own step is left out: a sum of series may have reset only in part.
    """
    part = values[first : last + 1].tolist()
    # The usual case, with no gap and no reset, is worth a fast path.
    if not isnan(sum(part)) and part == sorted(part):
        return part[-1] - part[0]
    previous = _last_known(values, first)
    total = 0.0
    for value in part[1:]:
        if not isnan(value):
            total += max(0.0, value - previous)
            previous = value
    return total


def _last_known(values: Values, row: int) -> float:
    """The value at or before a row. A counter that does not exist yet stands at 0."""
    for index in range(row, -1, -1):
        if not isnan(values[index]):
            return values[index]
    return 0.0


def count(table: Table, first: int, last: int) -> Counts:
    """What became of requests between two rows of one EPP's traffic table."""
    counts: Counts = defaultdict(dict)
    errors: Counts = defaultdict(dict)
    has_queue = False
    for column, values in table.columns.items():
        signal = column[0]
        has_queue = has_queue or signal == _OUTCOMES
        amount = increase(values, first, last)
        if not amount:
            continue
        if signal == _OUTCOMES:
            _, priority, outcome = column
            counts[priority_of(priority)][label_values.normalised("outcome", outcome)] = amount
        elif signal == _ERRORS:
            _, priority, code = column
            errors[priority_of(priority)][code] = 0 if code.lower() in _CALLERS_OWN_ERRORS else amount
        elif signal == Signal.SCHEDULED:
            _, priority = column
            counts[priority_of(priority)][DISPATCHED] = amount
        elif signal == Signal.REVOKED:
            counts[None][REVOKED] = amount
    _add_errors(counts, errors, has_queue=has_queue)
    return counts


def _add_errors(counts: Counts, errors: Counts, *, has_queue: bool) -> None:
    """Adds the errors that the outcomes do not account for. `errors` is by priority and error code."""
    for priority, by_code in errors.items():
        if priority is not None:
            # The band has had requests, even if none of its errors counts as a loss.
            counts.setdefault(priority, {})
        if not has_queue:
            # The error counter is then the only witness of shedding.
            shed = sum(amount for code, amount in by_code.items() if code.lower().endswith("resourceexhausted"))
            if shed:
                counts.setdefault(priority, {})[SHED] = shed
        # The error counter also counts each refusal.
        refused = _sum_except(counts, priority, _NOT_REFUSALS)
        unexplained = sum(by_code.values()) - refused
        tolerance = _SKEW_SHARE * refused + 1 if refused else 0
        if unexplained > tolerance:
            counts.setdefault(priority, {})[FAILED] = unexplained


def _sum_except(counts: Counts, priority: int | None, left_out: tuple[str, ...]) -> float:
    """Over one band, or over all if the priority is None."""
    bands = counts.values() if priority is None else [counts.get(priority, {})]
    return sum(amount for band in bands for outcome, amount in band.items() if outcome not in left_out)


def traffic(tables: Iterable[Table], end: float, seconds: float) -> Traffic:
    """The traffic of several EPPs together."""
    counted, longest = rows_of_span(tables, end, seconds)
    merged: Counts = {}
    for rows in counted:
        add_to(merged, count(*rows))
    return Traffic(merged, longest)


def scale_to_minute(seconds: float) -> float:
    """What turns the counts of a span into a minute's, where the scrapes do not divide a minute."""
    return 1.0 if abs(seconds - MINUTE) < JITTER_SECONDS else MINUTE / seconds


def rows_of_span(tables: Iterable[Table], end: float, seconds: float) -> tuple[list[Rows], float]:
    """The rows of several EPPs that cover a span, and the seconds that they cover.

    It counts whole scrapes: from the last one before `end`, back by as close to `seconds` as they allow.
    """
    last_rows = [(table, table.index_at(end)) for table in tables]
    # An increase takes two scrapes.
    usable = [(table, last) for table, last in last_rows if last >= 1]
    newest = max((table.times[last] for table, last in usable), default=0)
    counted = []
    longest = 0.0
    for table, last in usable:
        last_scrape = table.times[last]
        slack = SAMPLE_LIFE_INTERVALS * (cadence.interval(table.times, last) or 0)
        # A pod that was replaced counts only for its part of its successor's span.
        was_replaced = newest - last_scrape > slack
        until = newest if was_replaced else last_scrape
        ended_before_span = last_scrape <= until - seconds
        is_too_old = end - until > max(seconds, slack)
        if ended_before_span or is_too_old:
            continue
        first = _first_row(table, last, until, seconds)
        longest = max(longest, until - table.times[first])
        counted.append(Rows(table, first, last))
    return counted, longest


def _first_row(table: Table, last: int, until: float, seconds: float) -> int:
    """Of the rows before `last`, the one that is closest to `seconds` before `until`."""
    before = min(max(table.index_at(until - seconds), 0), last - 1)
    after = min(before + 1, last - 1)
    before_misses_by = abs(table.times[before] - until + seconds)
    after_misses_by = abs(table.times[after] - until + seconds)
    return before if before_misses_by <= after_misses_by else after


def add_to(total: Counts, counts: Counts) -> None:
    for priority, outcomes in counts.items():
        band = total.setdefault(priority, {})
        for outcome, amount in outcomes.items():
            band[outcome] = band.get(outcome, 0.0) + amount
