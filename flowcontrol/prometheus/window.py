"""Signals over a stretch of time, held per scrape target with one row per scrape."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from math import inf, isnan, nan
from typing import NamedTuple, TypeAlias

from flowcontrol.prometheus.names import Signal, TableName
from pools.errors import TooMuch, Unavailable

GRID_SECONDS = 5
"""The finest step of a query, which is also the shortest scrape interval that it can follow."""
LIVE_SECONDS = 300
"""How much of the past an assessment sees."""
LONGEST_SCRAPE_SECONDS = 65
"""Prometheus's default interval of a minute, and one step of the grid."""
CALM_SECONDS = 60
"""How often the timings and the build of a calm pool are read, in a large fleet, while no page shows it."""
BUCKETS_LIFE_SECONDS = LONGEST_SCRAPE_SECONDS + 25
"""A moment shows no older timings. A capture keeps them once a minute, of pods that may be scraped every 25 s."""

LOADING = "Prometheus is still being read"
"""Why a table is unread whose query has yet to be answered."""

Labels = tuple[str, ...]
"""The values of a signal's labels, in the order of `Signal.labels`."""
Values: TypeAlias = "array[float]"
"""One value for each row of a table."""
Column = tuple[str, ...]
"""A signal's name, then the values of its labels."""
TargetKey = tuple[str, str]
"""Namespace and pod; either is empty if the series lack that label."""


class Table:
    """The answers to one query. NaN stands for a series that a scrape did not have."""

    __slots__ = ("columns", "times")

    def __init__(self, times: Iterable[float] = ()) -> None:
        self.times = array("d", times)
        self.columns: dict[Column, array[float]] = {}

    def column(self, key: Column) -> Values:
        """A column to write to. It is added if it is new."""
        if key not in self.columns:
            self.columns[key] = array("d", [nan]) * len(self.times)
        return self.columns[key]

    def series(self, signal: Signal) -> Iterator[tuple[Labels, Values]]:
        """Each series of a signal, with a value for every row."""
        return ((key[1:], values) for key, values in self.columns.items() if key[0] == signal)

    def row(self, signal: Signal, index: int = -1) -> dict[Labels, float]:
        """The series of a signal that one scrape had; by default the last scrape."""
        found = {}
        for key, values in self.columns.items():
            if key[0] == signal and not isnan(values[index]):
                found[key[1:]] = values[index]
        return found

    def value(self, signal: Signal, index: int = -1) -> float | None:
        """The highest value of a signal in one scrape; by default the last."""
        return max(self.row(signal, index).values(), default=None)

    def index_at(self, time: float) -> int:
        """The last row at or before `time`; -1 if there is none."""
        return bisect_right(self.times, time) - 1

    def cut(self, start: float, end: float) -> "Table":
        """A copy of the rows from `start` to `end`, without the columns that are empty there."""
        rows = slice(bisect_left(self.times, start), bisect_right(self.times, end))
        part = Table(self.times[rows])
        for key, values in self.columns.items():
            kept = values[rows]
            if not all(map(isnan, kept)):
                part.columns[key] = kept
        return part

    def merge(self, newer: "Table", *, overwrite: bool) -> bool:
        """Takes in another table's rows, and returns whether anything changed.

        A scrape that both tables have keeps its values, unless `overwrite`.
        """
        if not self.times:
            self.times = newer.times
            self.columns = newer.columns
            return bool(self.times)
        if newer.times and newer.times[0] > self.times[-1]:
            self._append(newer)
            return True
        changed = False
        for source, time in enumerate(newer.times):
            index = bisect_left(self.times, time)
            is_new = index == len(self.times) or self.times[index] != time
            if is_new:
                self._insert_row(index, time)
                changed = True
            if is_new or overwrite:
                changed |= self._copy_row(newer, source, index)
        return changed

    def _append(self, newer: "Table") -> None:
        absent = array("d", [nan]) * len(newer.times)
        for key, values in newer.columns.items():
            if not all(map(isnan, values)):
                self.column(key)
        for key, values in self.columns.items():
            values.extend(newer.columns.get(key, absent))
        self.times.extend(newer.times)

    def _insert_row(self, index: int, time: float) -> None:
        self.times.insert(index, time)
        for values in self.columns.values():
            values.insert(index, nan)

    def _copy_row(self, other: "Table", source: int, index: int) -> bool:
        changed = False
        for key, incoming in other.columns.items():
            value = incoming[source]
            if isnan(value):
                continue
            values = self.column(key)
            if values[index] != value:
                values[index] = value
                changed = True
        return changed

    def drop_before(self, time: float) -> None:
        """Forgets the older rows, and the columns that had values only there."""
        count = bisect_left(self.times, time)
        if not count:
            return
        del self.times[:count]
        for key, values in list(self.columns.items()):
            del values[:count]
            if all(map(isnan, values)):
                del self.columns[key]


EMPTY = Table()
"""Stands for any table that is missing or too old. Never write to it."""

Target = dict[str, Table]
"""One pod's tables. A key is a TableName, unless a capture from a later release brought it."""


class Scraping(NamedTuple):
    """What a survey found of some EPPs. The fields are those of a QueryBuilder."""

    old_names: bool
    scrape_labels: frozenset[str] = frozenset()


@dataclass
class Window:
    """The tables of many scrape targets, over one stretch of time."""

    step: int = GRID_SECONDS
    namespaces: dict[str, dict[str, Target]] = field(default_factory=dict)
    """By namespace, and then by pod."""
    configured: bool = True
    """False if there is no Prometheus to ask."""
    problem: str = ""
    """Why the window may be behind or incomplete."""
    unread: dict[str, str] = field(default_factory=dict)
    """The tables whose query failed or is overdue, each with the reason. What they hold is old or incomplete."""
    is_failed: bool = False
    """None of its tables could be read."""
    is_down: bool = False
    """Prometheus then could not even tell the time."""
    is_large: bool = False
    """It is the live window of a large fleet, so some of its tables may be read only every CALM_SECONDS."""
    read_until: float = inf
    """Of the live window. Prometheus has yet to tell of any later saturation."""
    loading_before: float = 0
    """Of a long range that is read from its end backwards. What came before this time is still to be read."""
    has_holes: bool = False
    """Of a long range. Some of its days could not be read, in any table."""
    scraping: Scraping | None = field(default=None, compare=False)
    """With it, further requests about the same EPPs and span need no survey."""

    @classmethod
    def failed(cls, problem: str, tables: Iterable[str] = TableName, *, is_down: bool = False) -> "Window":
        """Stands for a window of which nothing could be read."""
        return cls(problem=problem, unread=dict.fromkeys(tables, problem), is_failed=True, is_down=is_down)

    @property
    def is_from_prometheus(self) -> bool:
        """A capture has only the tables and the step that it was taken with."""
        return self.scraping is not None

    def whole(self) -> "Window":
        """Itself, if every table was read. Raises Unavailable, or TooMuch if a shorter span might be answered."""
        if not self.configured:
            raise Unavailable("no Prometheus is set")
        if self.unread or self.has_holes:
            raise (Unavailable if self.is_down else TooMuch)(self.problem)
        return self

    def targets(self) -> Iterator[tuple[TargetKey, Target]]:
        for namespace, pods in self.namespaces.items():
            for pod, target in pods.items():
                yield (namespace, pod), target

    def has_any(self, signals: Container[str]) -> bool:
        tables = (table for _, target in self.targets() for table in target.values())
        return any(column[0] in signals for table in tables for column in table.columns)

    def table(self, key: TargetKey, name: str) -> Table:
        """A table to write to. It is added if it is new."""
        namespace, pod = key
        target = self.namespaces.setdefault(namespace, {}).setdefault(pod, {})
        if name not in target:
            target[name] = Table()
        return target[name]

    def drop_ended(self, before: float) -> None:
        """Forgets the tables whose last scrape is older than a time, and the targets that then have none."""
        for (namespace, pod), target in list(self.targets()):
            for name, table in list(target.items()):
                if not table.times or table.times[-1] < before:
                    del target[name]
            if not target:
                del self.namespaces[namespace][pod]
            if not self.namespaces[namespace]:
                del self.namespaces[namespace]

    def absorb(self, other: "Window") -> None:
        """Takes in the scrapes and the series of another window, and its failures."""
        self.configured = self.configured and other.configured
        self.problem = self.problem or other.problem
        self.unread = other.unread | self.unread
        self.is_down = self.is_down or other.is_down
        self.scraping = self.scraping or other.scraping
        self.loading_before = max(self.loading_before, other.loading_before)
        for key, target in other.targets():
            for name, table in target.items():
                # A copy, since the other window may be shared.
                self.table(key, name).merge(table.cut(-inf, inf), overwrite=True)

    def cut(
        self, start: float, end: float, only: Iterable[TargetKey] | None = None, tables: Container[str] | None = None
    ) -> "Window":
        """A copy of the scrapes from `start` to `end`, of all targets and tables or of only some."""
        wanted = None if only is None else set(only)
        part = Window(self.step, {}, self.configured, self.problem, self.unread)
        part.loading_before, part.scraping = self.loading_before, self.scraping
        part.has_holes, part.is_down = self.has_holes, self.is_down
        for (namespace, pod), target in self.targets():
            if wanted is not None and (namespace, pod) not in wanted:
                continue
            if kept := _cut_target(target, start, end, tables):
                part.namespaces.setdefault(namespace, {})[pod] = kept
        return part


def _cut_target(target: Target, start: float, end: float, names: Container[str] | None) -> Target:
    parts = {name: table.cut(start, end) for name, table in target.items() if names is None or name in names}
    return {name: part for name, part in parts.items() if part.times}
