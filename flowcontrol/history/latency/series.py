"""A pool's timing tables, read one time at a time."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from flowcontrol.history.latency.timers import Scrape
from flowcontrol.history.requests import TIMING_TABLES, servers_of
from flowcontrol.history.timeline import Timeline
from flowcontrol.measures import cadence, targets
from flowcontrol.measures.servers import HELPER_ROLES
from flowcontrol.prometheus import promql, signals
from flowcontrol.prometheus.names import TableName
from flowcontrol.prometheus.promql import RATE_SECONDS
from flowcontrol.prometheus.window import BUCKETS_LIFE_SECONDS, Labels, Table, Target, Window

# A row stands until the next one if that comes within this many intervals: over any jitter, but not a missed one.
_REACH_INTERVALS = 1.6
# More than this have failed for a reason that has nothing to do with any one of them.
_MOST_TABLES_NAMED = 2
TOKEN_GAP_NEEDS = (TableName.TOKEN_GAPS, TableName.STAGES, TableName.THROUGHPUT)
"""Without one of these, the time of a step could pass for that of a token."""


@dataclass(frozen=True, slots=True)
class Server:
    name: str
    role: str
    scrape: Scrape

    @property
    def answers(self) -> bool:
        """Whether requests end on it. With disaggregation, the pods before it count the same requests again."""
        return self.role not in HELPER_ROLES


@dataclass(frozen=True, slots=True)
class Instant:
    """What the pool's pods reported at one time."""

    epps: list[Scrape]
    servers: list[Server]

    @property
    def answering(self) -> list[Scrape]:
        return [server.scrape for server in self.servers if server.answers]


class Series:
    """The timing tables of one pool's EPPs and model servers."""

    def __init__(self, timeline: Timeline, window: Window, end: float) -> None:
        self.window = window
        self.rate_seconds = promql.rate_seconds(window.step)
        nearby = window.namespaces.get(timeline.latest.namespace, {})
        own = targets.match(timeline.with_every_replica, window, end, standing_in=True)
        servers = servers_of(timeline)
        self.ambiguity = own.ambiguity
        """Why no series can be trusted to be this pool's. It completes "the series ..."."""
        usable = TIMING_TABLES
        if any(table in window.unread for table in TOKEN_GAP_NEEDS):
            usable -= {TableName.TOKEN_GAPS, TableName.TOKEN_GAP_BUCKETS}
        self._epps = {epp.name: _tables(nearby[epp.name], usable) for epp in own.epps}
        self._roles = {name: role for name in sorted(nearby) if (role := servers.role_of(name)) is not None}
        self._servers = {} if own.ambiguity else {name: _tables(nearby[name], usable) for name in self._roles}

    @property
    def is_readable(self) -> bool:
        """Whether anything at all could be read."""
        has_failed = bool(self.failures) and not any(self._epps.values()) and not any(self._servers.values())
        return self.window.configured and not self.ambiguity and not has_failed

    @property
    def failures(self) -> list[str]:
        """A sentence for each reason why some tables cannot be read."""
        tables_by_reason = defaultdict(list)
        for table, reason in self.window.unread.items():
            if table in TIMING_TABLES:
                tables_by_reason[reason].append(table)
        return [_unreadable(tables, reason) for reason, tables in tables_by_reason.items()]

    def at_moment(self, at: float) -> Instant:
        """What the pods report by the last scrape of each, unless that is old."""
        return self._instant(lambda table: _fresh_row(table, at))

    def at_point(self, time: float) -> Instant:
        """What the pods report at a point of a chart, where a replaced one must not count beside its successor."""
        return self._instant(lambda table: _standing_row(table, time, self.window.step))

    def _instant(self, row_of: Callable[[Table], int | None]) -> Instant:
        epps = [_scrape(tables, row_of) for tables in self._epps.values()]
        servers = [Server(name, self._roles[name], _scrape(tables, row_of)) for name, tables in self._servers.items()]
        return Instant(epps, [server for server in servers if server.scrape])


def _unreadable(tables: list[str], reason: str) -> str:
    if len(tables) > _MOST_TABLES_NAMED:
        return f"timings cannot be read: {reason}"
    return signals.unreadable(tables, reason)


def _tables(target: Target, names: frozenset[TableName]) -> list[Table]:
    return [table for name, table in target.items() if name in names]


def _fresh_row(table: Table, at: float) -> int | None:
    row = table.index_at(at)
    return row if row >= 0 and at - table.times[row] <= BUCKETS_LIFE_SECONDS else None


def _standing_row(table: Table, time: float, step: int) -> int | None:
    row = table.index_at(time)
    if row < 0:
        return None
    age = time - table.times[row]
    if age < step:
        return row
    # So long a step holds a scrape of every pod that was there, and this one's requests are in an earlier point.
    if step >= RATE_SECONDS:
        return None
    interval = cadence.interval_around(table.times, time) or step
    has_next = row + 1 < len(table.times) and table.times[row + 1] - table.times[row] <= _REACH_INTERVALS * interval
    return row if has_next or age < interval else None


def _scrape(tables: Iterable[Table], row_of: Callable[[Table], int | None]) -> Scrape:
    scrape: dict[str, dict[Labels, float]] = {}
    for table in tables:
        row = row_of(table)
        if row is None:
            continue
        for column, values in table.columns.items():
            if not math.isnan(values[row]):
                scrape.setdefault(column[0], {})[column[1:]] = values[row]
    return scrape
