"""A tenant's usual rate: the median over a stretch of the past, so that a burst within it does not count."""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from flowcontrol import tenant_ids
from flowcontrol.prometheus.names import Signal
from flowcontrol.prometheus.window import Table
from flowcontrol.readings import counters
from flowcontrol.readings.counters import MINUTE, Rows
from flowcontrol.spans import Span

STEP_SECONDS = 60
"""The stretch is read no more finely than this."""
LONGEST_SECONDS = 3600
"""Long enough to outweigh a surge, and short enough to follow the time of day."""

# An hour then has parts of five minutes, in which even a small tenant sends something.
_MOST_PARTS = 12


@dataclass(frozen=True, slots=True)
class Usual:
    """Each tenant's usual rate, and the stretch that it was taken from."""

    start: float
    end: float
    per_second: Mapping[str, float]
    """A tenant that is not here sent nothing."""


def stretch(calm: Span | None, at: float) -> Span:
    """The calm before a pool got worse, so that a long flood never becomes usual. Otherwise, the last hour.

    It moves in whole steps, so that viewers share its query.
    """
    start, end = calm or (at - MINUTE - LONGEST_SECONDS, at - MINUTE)
    return Span(start - start % STEP_SECONDS, end - end % STEP_SECONDS)


def coarsest_step(span: Span) -> int:
    """One point for each part of the stretch."""
    return STEP_SECONDS * max(1, int(span.seconds / _MOST_PARTS / STEP_SECONDS))


def over(tables: Sequence[Table], start: float, end: float) -> Usual | None:
    """From the tables of a pool's EPP pods; None if they cover less than a step of the stretch."""
    steps = sorted({_step_of(time) for table in tables for time in table.times if start <= _step_of(time) <= end})
    if len(steps) < 2:
        return None
    count = min(_MOST_PARTS, len(steps) - 1)
    edges = [steps[(len(steps) - 1) * index // count] for index in range(count + 1)]
    parts = [rates for pair in pairwise(edges) if (rates := _rates(tables, *pair)) is not None]
    if not parts:
        return None
    tenants = {tenant for rates in parts for tenant in rates}
    medians = {tenant: statistics.median(rates.get(tenant, 0.0) for rates in parts) for tenant in tenants}
    return Usual(edges[0], edges[-1], medians)


def _step_of(scraped: float) -> float:
    """The point of the grid that first sees a scrape."""
    return -(-scraped // STEP_SECONDS) * STEP_SECONDS


def _rates(tables: Sequence[Table], start: float, end: float) -> dict[str, float] | None:
    """Requests a second between two times; None if no pod was scraped at both."""
    spans = [Rows(table, table.index_at(start), table.index_at(end)) for table in tables]
    counted = [rows for rows in spans if 0 <= rows.first < rows.last]
    if not counted:
        return None
    began = min(rows.table.times[rows.first] for rows in counted)
    ended = max(rows.table.times[rows.last] for rows in counted)
    rates: dict[str, float] = defaultdict(float)
    for table, first, last in counted:
        for (label,), values in table.series(Signal.TENANT_ENDED):
            rates[tenant_ids.identity(label)] += counters.increase(values, first, last) / (ended - began)
    return rates
