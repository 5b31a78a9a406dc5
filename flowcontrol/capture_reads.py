"""Answers a request from a capture, as prometheus/read.py does from Prometheus."""

from collections.abc import Iterable
from itertools import pairwise
from statistics import median

from flowcontrol import capture_upgrade
from flowcontrol.capture import Capture
from flowcontrol.prometheus.names import TableName
from flowcontrol.prometheus.request import Request
from flowcontrol.prometheus.window import GRID_SECONDS, LIVE_SECONDS, LONGEST_SCRAPE_SECONDS, Window
from flowcontrol.readings.targets import names_pool

MOST_EPP_PODS = 2000
"""The cost of a pool's charts grows with the square of its EPP pods."""

# A capture cannot be queried, so for some tables it gives those that they would have been worked out from.
_SOURCE_TABLES = {
    TableName.DEMAND: (TableName.DEMAND, TableName.TENANT_COUNTS),
    TableName.PRESENCE: (TableName.POOL,),
    TableName.ENGINE_WAITS: (TableName.POOL, TableName.LOAD),
}
_TIMINGS = (TableName.TIMINGS, TableName.STAGES)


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
        capture_upgrade.upgrade(window)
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
    if TableName.DEMAND in tables:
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
