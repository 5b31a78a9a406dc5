"""Reads the past that a pool in trouble is compared with: the recent past finely, and the distant past coarsely."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from flowcontrol.history import requests
from flowcontrol.history.timeline import Timeline
from flowcontrol.prometheus import signals
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.request import Read, Request, Tenants
from flowcontrol.prometheus.signals import Query
from flowcontrol.prometheus.window import GRID_SECONDS, Window
from flowcontrol.spans import Span
from pools.facts import PoolFacts

_STEP_BY_REACH_SECONDS = {20 * 60: 10, 4 * 3600: 60, 48 * 3600: 600}

BUSY_TENANTS = Query(TableName.FOUND_TENANTS, None, only=(Signal.BUSY_TENANT,))
_OF_FLOWS = tuple(signal for signal in Signal if signal.table is TableName.DEMAND and signal.labels)
_OF_THE_POOL = (
    Query(TableName.DEMAND),
    Query(TableName.SATURATION, only=(Signal.SATURATION,)),
    signals.bundled(signals.TRAFFIC, signals.POOL, signals.LOAD),
    signals.PACE,
    signals.GATEWAY,
    *signals.WITNESSES_IF_NEEDED,
)
_OF_TENANTS = (Query(TableName.DEMAND, only=_OF_FLOWS, by_tenant=True), signals.TENANT_TRAFFIC)
QUERIES = (BUSY_TENANTS, *_OF_THE_POOL, *_OF_TENANTS)


def busy_tenants(read: Read, pool: PoolFacts, at: float) -> Window:
    """A window that names the few tenants whose past is worth reading, so that thousands cost as little as any."""
    return read(Request((BUSY_TENANTS,), Span(at, at), requests.scope(Timeline(pool)), GRID_SECONDS).unsurveyed())


def named_in(window: Window) -> set[str]:
    tables = [target[TableName.FOUND_TENANTS] for _, target in window.targets() if TableName.FOUND_TENANTS in target]
    return {label for table in tables for (label,), _ in table.series(Signal.BUSY_TENANT) if label}


def pasts(read: Read, pool: PoolFacts, end: float, tenants: Collection[str] | None = None) -> Iterator[Window]:
    """One window, which reaches further back each time. Nothing is read before it is asked for.

    Of tenants, it has those given, or else those that are busiest at the end.
    """
    if tenants is None:
        busy = busy_tenants(read, pool, end)
        if busy.unread:
            yield busy
            return
        tenants = named_in(busy)
    queries = (*_OF_THE_POOL, *_OF_TENANTS) if tenants else _OF_THE_POOL
    request = Request(queries, Span(end, end), requests.scope(Timeline(pool)), tenants=Tenants(tuple(sorted(tenants))))
    past = Window()
    for seconds, step in _STEP_BY_REACH_SECONDS.items():
        past.absorb(read(replace(request, span=Span(end - seconds, end), step=step)).cut(end - seconds, end))
        yield past
