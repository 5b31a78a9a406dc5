"""Reads the tenant tables of a capture, more coarsely the more tenants a pool has."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from flowcontrol.measures import targets
from flowcontrol.measures.counters import MINUTE
from flowcontrol.prometheus import signals
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.request import MAX_POINTS, Read, Request, Scope
from flowcontrol.prometheus.window import GRID_SECONDS, LIVE_SECONDS, Window
from flowcontrol.spans import Span
from flowcontrol.tenants import usual
from pools.facts import PoolFacts

# A minute must span whole steps, or its counts would be scaled.
_STEPS = (GRID_SECONDS, 10, 20, 30, MINUTE)
# Tenants times points of the grid, for one pool. Up to this many, a capture is taken in seconds.
_MOST_FINE_POINTS = 25_000
# At the coarsest step there may be more: 1,000 tenants, each minute for over four hours. About 20 MB unpacked.
_MOST_POINTS = 250_000
# The same for one query, so that Prometheus answers it within a few seconds.
_MOST_POINTS_PER_QUERY = 20_000
# Percentiles are taken over two minutes, and cost Prometheus most.
_FINEST_PERCENTILE_STEP = 20


def series(read: Read, pool: PoolFacts, captured: Sequence[Window], span: Span) -> Window:
    """What a pool's tenant table needs for any moment of a range. `captured` is what is already held of the pool."""
    epps = {pod for window in captured for (_, pod), target in window.targets() if TableName.POOL in target}
    scope = Scope(frozenset([pool.namespace]), frozenset(epps), pool.name)
    an_hour_before = span.start - usual.LONGEST_SECONDS - LIVE_SECONDS
    past = Request((signals.TENANT_PAST,), Span(an_hour_before, span.end), scope, usual.STEP_SECONDS)
    kept = _own(read(past), pool, epps)
    tenants = max(1, _count_tenants(kept))
    # In a long incident, the usual rates are those of the calm before it.
    calm = replace(past, span=Span(_earliest(captured, an_hour_before), an_hour_before))
    whole = Span(span.start - 2 * MINUTE, span.end)
    step = next((each for each in _STEPS if tenants * whole.seconds / each <= _MOST_FINE_POINTS), _STEPS[-1])
    counts = Request((signals.TENANT_COUNTS,), whole, scope, step)
    waits = Request((signals.TENANT_WAITS,), whole, scope, max(step, _FINEST_PERCENTILE_STEP))
    for request in (counts, calm, waits, replace(waits, queries=(signals.TENANT_TTFT,))):
        for part in _parts(request, tenants):
            if kept.unread.keys().isdisjoint(request.tables):
                kept.absorb(_own(read(part), pool, epps))
    return kept


def _own(window: Window, pool: PoolFacts, epps: set[str]) -> Window:
    """A query may cover more pods than the pool's."""
    pods = epps | {epp.name for epp in targets.epps_of(pool, window)}
    return window.cut(0, math.inf, [(pool.namespace, pod) for pod in pods])


def _earliest(windows: Sequence[Window], at_latest: float) -> float:
    tables = [table for window in windows for _, target in window.targets() for table in target.values()]
    return min([at_latest, *(table.times[0] for table in tables if table.times)])


def _count_tenants(window: Window) -> int:
    """A tenant counts once for each EPP pod that has series of it."""
    tables = [target[TableName.TENANT_PAST] for _, target in window.targets()]
    return sum(1 for table in tables for _ in table.series(Signal.TENANT_ENDED))


def _parts(whole: Request, tenants: int) -> Iterator[Request]:
    """The latest first, as those are the ones to have if a query fails. With too many tenants, the start is dropped."""
    start, end = whole.span
    start = max(start, end - whole.step * _MOST_POINTS / tenants)
    seconds = whole.step * min(max(1, _MOST_POINTS_PER_QUERY // tenants), MAX_POINTS)
    while end > start:
        yield replace(whole, span=Span(max(start, end - seconds), end))
        end -= seconds
