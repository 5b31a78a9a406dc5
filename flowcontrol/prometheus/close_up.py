"""Queries that are narrowed to the few EPPs of a large fleet that are watched, or in trouble."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from flowcontrol.prometheus import bundle, overlap, signals
from flowcontrol.prometheus.delivery import Answer
from flowcontrol.prometheus.fetch import Prometheus
from flowcontrol.prometheus.promql import Dialect
from flowcontrol.prometheus.signals import Query
from flowcontrol.prometheus.window import Table, TargetKey

Targets = frozenset[TargetKey]

# Past this many lists of pods, one query about the whole fleet is quicker than one for each list.
_MOST_LISTS = 12


@dataclass(frozen=True, slots=True)
class Focus:
    """How often the whole fleet must be read, and which EPPs need more."""

    pace_seconds: int = 0
    """The time between rounds. With 0 there are none, and everything is read at every tick."""
    watched: Targets = frozenset()
    """These are read at every tick."""
    troubled: Targets = frozenset()
    """These have their timings kept current."""


@dataclass(eq=False)
class Turn:
    """When some queries are next asked of the EPPs that need them. At most one read is under way at a time."""

    queries: Sequence[Query]
    every_seconds: int
    is_busy: bool = False
    _targets: Targets = frozenset()
    _point: float = 0

    def take_due(self, targets: Targets, point: float) -> Targets:
        """All targets when their turn has come, and before that the new ones. If there are any, it is then busy."""
        if self.is_busy:
            return frozenset()
        has_come = point // self.every_seconds > self._point // self.every_seconds
        due = targets if has_come else targets - self._targets
        self._targets = targets
        self._point = point
        self.is_busy = bool(due)
        return due


def at_point(
    prometheus: Prometheus, queries: Sequence[Query], targets: Targets, point: float, dialect: Dialect
) -> list[Answer]:
    """The last scrape of each target at a whole second."""
    return _of_targets(targets, dialect, lambda narrowed: bundle.read(prometheus, queries, point, point, narrowed))


def saturations(prometheus: Prometheus, targets: Targets, seconds: float, dialect: Dialect) -> list[Answer]:
    """The raw samples of the last `seconds`."""

    def read(narrowed: Dialect) -> list[Answer]:
        return [Answer(signals.SATURATION, prometheus.saturation(seconds, dialect=narrowed))]

    return _of_targets(targets, dialect, read)


def queues(prometheus: Prometheus, targets: Targets, dialect: Dialect) -> list[Answer]:
    """As they are now, which is later than any point of the grid."""

    def read(narrowed: Dialect) -> list[Answer]:
        return [Answer(signals.QUEUE, prometheus.now(signals.QUEUE, narrowed))]

    return _of_targets(targets, dialect, read)


def with_queue(answers: Sequence[Answer]) -> Targets:
    """The EPPs that have anything queued in the answers of a bundle."""
    tables = next(answer.tables for answer in answers if answer.query is signals.QUEUE)
    return frozenset(key for key, table in tables.items() if table.columns)


def backlogs(prometheus: Prometheus, answers: Sequence[Answer], point: float, dialect: Dialect) -> list[Answer]:
    """The bytes and the top tenant of the queues in the answers. An empty queue has neither, and is not asked."""
    queued = with_queue(answers)
    empty = {key: Table(table.times[-1:]) for key, table in answers[0].tables.items() if key not in queued}
    return [Answer(signals.BACKLOG, empty), *at_point(prometheus, [signals.BACKLOG], queued, point, dialect)]


def _of_targets(targets: Targets, dialect: Dialect, read: Callable[[Dialect], list[Answer]]) -> list[Answer]:
    """A pod's name may recur in other namespaces, so the answers are cut to the targets."""
    batches = dialect.of_pods_in_batches({pod for _, pod in targets})
    dialects = batches if len(batches) <= _MOST_LISTS else [dialect]
    outcomes = [overlap.start(partial(read, narrowed)) for narrowed in dialects]
    return [
        Answer(answer.query, {key: table for key, table in answer.tables.items() if key in targets})
        for outcome in outcomes
        for answer in outcome.result()
    ]
