"""Reads the tenant tables of a capture, more coarsely the more tenants a pool has."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from dashboard.sources.base import Source
from flowcontrol.prometheus import fetch, signals
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.tenant_reads import TenantRead
from flowcontrol.prometheus.window import GRID_SECONDS, LIVE_SECONDS, Window
from flowcontrol.readings.counters import MINUTE
from flowcontrol.spans import Span
from flowcontrol.tenants import pods, usual
from pools.facts import PoolKey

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


def series(source: Source, pool: PoolKey, captured: Sequence[Window], span: Span) -> Window:
    """What a pool's tenant table needs for any moment of a range. `captured` is what is already held of the pool."""
    epps = {pod for window in captured for (_, pod), target in window.targets() if TableName.POOL in target}
    an_hour_before = span.start - usual.LONGEST_SECONDS - LIVE_SECONDS
    past = TenantRead(signals.TENANT_PAST, (pool,), tuple(sorted(epps)), an_hour_before, span.end, usual.STEP_SECONDS)
    kept = Window()
    _keep(kept, source, past)
    tenants = max(1, _count_tenants(kept))

    # In a long incident, the usual rates are those of the calm before it.
    calm = replace(past, start=_earliest(captured, an_hour_before), end=an_hour_before)
    start = span.start - 2 * MINUTE
    step = next((each for each in _STEPS if tenants * (span.end - start) / each <= _MOST_FINE_POINTS), _STEPS[-1])
    counts = replace(past, query=signals.TENANT_COUNTS, start=start, step=step)
    waits = replace(counts, query=signals.TENANT_WAITS, step=max(step, _FINEST_PERCENTILE_STEP))
    for whole in (counts, calm, waits, replace(waits, query=signals.TENANT_TTFT)):
        for part in _parts(whole, tenants):
            if whole.query.name not in kept.unread:
                _keep(kept, source, part)
    return kept


def _keep(kept: Window, source: Source, asked: TenantRead) -> None:
    """A query may cover more pods than the pool's."""
    window = source.tenant_series(asked)
    (key,) = asked.pools
    own = pods.tables(window, asked.query.name, key, asked.pods)
    kept.absorb(window.cut(0, math.inf, [(key.namespace, pod) for pod in own]))


def _earliest(windows: Sequence[Window], at_latest: float) -> float:
    tables = [table for window in windows for _, target in window.targets() for table in target.values()]
    return min([at_latest, *(table.times[0] for table in tables if table.times)])


def _count_tenants(window: Window) -> int:
    """A tenant counts once for each EPP pod that has series of it."""
    tables = [target[TableName.TENANT_PAST] for _, target in window.targets()]
    return sum(1 for table in tables for _ in table.series(Signal.TENANT_ENDED))


def _parts(whole: TenantRead, tenants: int) -> Iterator[TenantRead]:
    """The latest first, as those are the ones to have if a query fails. With too many tenants, the start is dropped."""
    start = max(whole.start, whole.end - whole.step * _MOST_POINTS / tenants)
    seconds = whole.step * min(max(1, _MOST_POINTS_PER_QUERY // tenants), fetch.MAX_POINTS)
    end = whole.end
    while end > start:
        yield replace(whole, start=max(start, end - seconds), end=end)
        end -= seconds
