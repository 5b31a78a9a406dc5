"""A tenant's usual rate: the median over a stretch of the past, so that a burst within it does not count."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from flowcontrol import tenant_ids
from flowcontrol.measures import cadence, counters
from flowcontrol.measures.counters import MINUTE
from flowcontrol.prometheus.names import Signal
from flowcontrol.prometheus.window import Table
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


class _Totals(NamedTuple):
    """One EPP's running totals of requests."""

    times: Sequence[float]
    by_tenant: Mapping[str, Sequence[float]]


def period(calm: Span | None, at: float) -> Span:
    """The calm before a pool got worse, so that a long flood never becomes usual. Otherwise, the last hour.

    It moves in whole steps, so that viewers share its query.
    """
    start, end = calm or (at - MINUTE - LONGEST_SECONDS, at - MINUTE)
    return Span(start - start % STEP_SECONDS, end - end % STEP_SECONDS)


def coarsest_step(span: Span) -> int:
    """The step that gives one point for each part of the stretch."""
    return STEP_SECONDS * max(1, int(span.seconds / _MOST_PARTS / STEP_SECONDS))


def over(tables: Sequence[Table], start: float, end: float) -> Usual | None:
    """The usual rates, from the tables of a pool's EPP pods; None if they cover less than a step of the stretch."""
    steps = sorted({_step_of(time) for table in tables for time in table.times if start <= _step_of(time) <= end})
    if len(steps) < 2:
        return None
    count = min(_MOST_PARTS, len(steps) - 1)
    edges = [steps[(len(steps) - 1) * index // count] for index in range(count + 1)]
    pods = [_Totals(table.times, dict(_totals(table))) for table in tables]
    parts = [rates for pair in pairwise(edges) if (rates := _rates(pods, *pair)) is not None]
    if not parts:
        return None
    tenants = {tenant for rates in parts for tenant in rates}
    medians = {tenant: statistics.median(rates.get(tenant, 0.0) for rates in parts) for tenant in tenants}
    return Usual(edges[0], edges[-1], medians)


def _totals(table: Table) -> Iterator[tuple[str, list[float]]]:
    """Each tenant's running total. An EPP forgets each idle tenant by itself, so each is counted apart."""
    for label, own in counters.by_tenant(table).items():
        yield from ((label, totals) for totals in counters.running_totals(own, [Signal.TENANT_ENDED]).values())


def _step_of(scraped: float) -> float:
    """The point of the grid that first sees a scrape."""
    return -(-scraped // STEP_SECONDS) * STEP_SECONDS


def _rates(pods: Sequence[_Totals], start: float, end: float) -> dict[str, float] | None:
    """Requests a second between two times; None if no pod was scraped at both."""
    rows = [(pod, cadence.row_at(pod.times, start), cadence.row_at(pod.times, end)) for pod in pods]
    counted = [(pod, first, last) for pod, first, last in rows if 0 <= first < last]
    if not counted:
        return None
    began = min(pod.times[first] for pod, first, _ in counted)
    ended = max(pod.times[last] for pod, _, last in counted)
    rates: dict[str, float] = defaultdict(float)
    for pod, first, last in counted:
        for label, totals in pod.by_tenant.items():
            rates[tenant_ids.identity(label)] += (totals[last] - totals[first]) / (ended - began)
    return rates
