"""Answers a request from a capture, as prometheus/read.py does from Prometheus."""

from array import array
from collections.abc import Iterable
from itertools import pairwise
from math import isnan, nan
from statistics import median

from flowcontrol.captures.capture import Capture
from flowcontrol.measures.targets import names_pool
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.request import Request
from flowcontrol.prometheus.window import (
    GRID_SECONDS,
    LIVE_SECONDS,
    LONGEST_SCRAPE_SECONDS,
    Column,
    Table,
    Values,
    Window,
)

MOST_EPP_PODS = 2000
"""The cost of a pool's charts grows with the square of its EPP pods."""

# A capture cannot be queried, so for some tables it gives those that they would have been worked out from.
_SOURCE_TABLES = {
    TableName.DEMAND: (TableName.DEMAND, TableName.TENANT_COUNTS),
    TableName.PRESENCE: (TableName.POOL,),
    TableName.ENGINE_WAITS: (TableName.POOL, TableName.LOAD),
}
_TIMINGS = (TableName.TIMINGS, TableName.STAGES)

# Those releases kept, for each band and busy tenant, the requests that had arrived and those that were not served.
_ARRIVED, _UNSERVED = "arrived", "unserved"
_OF_A_WHOLE_BAND = "band_"


def read(capture: Capture, request: Request) -> Window:
    """It has the step that it was kept with, and may hold more pods and tenants than were asked for."""
    tables = {name for table in request.tables for name in _SOURCE_TABLES.get(table, (table,))}
    is_search = TableName.FOUND_TENANTS in tables and request.queries[0].by_tenant
    if is_search:
        tables = {TableName.TENANT_COUNTS}
    stored = _stored_for(capture, request, tables)
    namespaces = request.scope.namespaces
    # Series that lack a namespace label may be anyone's.
    nearby = {key: target for key, target in stored.targets() if not namespaces or key[0] in (*namespaces, "")}
    if request.scope.pool and sum(names_pool(target, request.scope.pool) for target in nearby.values()) > MOST_EPP_PODS:
        return Window.failed(
            f"this recording has more than the limit of {MOST_EPP_PODS:,} EPP pods for one pool", tables
        )
    window = stored.cut(*request.rows, nearby, tables)
    if is_search and not window.namespaces:
        return Window.failed("this recording did not keep their series for this moment", tables)
    if TableName.DEMAND in tables:
        upgrade(window)
    window.unread = {table: why for table, why in stored.unread.items() if table in tables}
    if stored.unread and not window.unread:
        window.problem = ""
    if not tables.isdisjoint(_TIMINGS):
        window.step = _step_of_timings(window)
        # An EPP that was scraped has a table of timings, even if it timed nothing.
        is_earlier = _has_any(stored, [TableName.POOL]) and not _has_any(stored, [TableName.TIMINGS])
        if is_earlier and not window.unread and TableName.ENGINE_WAITS not in request.tables:
            window.unread = dict.fromkeys(tables, "this capture is from an earlier release, which did not keep them")
    return window


def _stored_for(capture: Capture, request: Request, tables: set[TableName]) -> Window:
    # A forecast asks for the demand of the range itself, and so not for the pace. Earlier releases kept none of that.
    if TableName.DEMAND in tables and (TableName.PACE in tables or not _has_any(capture.fine, [TableName.DEMAND])):
        return capture.lookback or Window()
    starts_early = request.rows.start < capture.fine_start - LIVE_SECONDS - 2 * LONGEST_SCRAPE_SECONDS
    if capture.coarse and starts_early and not request.is_moment and _has_any(capture.coarse, tables):
        return capture.coarse
    return capture.fine


def _has_any(window: Window, tables: Iterable[str]) -> bool:
    return any(table in target for table in tables for _, target in window.targets())


def _step_of_timings(window: Window) -> int:
    """The usual time between rows, in whole steps of the grid."""
    tables = [target[name] for _, target in window.targets() for name in _TIMINGS if name in target]
    gaps = [later - earlier for table in tables for earlier, later in pairwise(table.times)]
    return max(1, round(median(gaps) / GRID_SECONDS)) * GRID_SECONDS if gaps else GRID_SECONDS


def upgrade(lookback: Window) -> None:
    for key, target in list(lookback.targets()):
        demand = target.get(TableName.DEMAND)
        if demand is None or TableName.TRAFFIC in target:
            continue
        demand.columns = {column: _with_level_start(column, values) for column, values in demand.columns.items()}
        for name in (TableName.TRAFFIC, TableName.TENANT_COUNTS):
            lookback.table(key, name).times = demand.times
        for signal, *flow in list(demand.columns):
            if signal == _ARRIVED:
                _add_outcomes(
                    lookback.table(key, TableName.TENANT_COUNTS if flow[1] else TableName.TRAFFIC), demand, *flow
                )


def _with_level_start(column: Column, values: Values) -> Values:
    """A tenant's series may begin where it was first among the busiest, and so not from zero."""
    first = next((row for row, value in enumerate(values) if not isnan(value)), 0)
    is_of_a_tenant = len(column) == 3 and column[2]
    return values[first : first + 1] * first + values[first:] if is_of_a_tenant else values


def _add_outcomes(table: Table, demand: Table, priority: str, tenant: str) -> None:
    def series(signal: str) -> list[float]:
        of_the_band = None if tenant else demand.columns.get((_OF_A_WHOLE_BAND + signal, priority))
        return list(of_the_band or demand.columns.get((signal, priority, tenant)) or [nan] * len(demand.times))

    unserved = series(_UNSERVED)
    rows = zip(series(_ARRIVED), series(Signal.STILL_QUEUED), unserved, strict=True)
    dispatched = [arrived - sum(each for each in others if not isnan(each)) for arrived, *others in rows]
    start = (Signal.TENANT_OUTCOMES.value, tenant, priority) if tenant else (Signal.OUTCOMES.value, priority)
    table.columns[*start, "Dispatched"] = array("d", dispatched)
    table.columns[*start, "RejectedOther"] = array("d", unserved)
