"""How often each live table is read, and of which EPPs. A small fleet is the case in which the pace is 0."""

import threading
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from flowcontrol.prometheus import signals
from flowcontrol.prometheus.signals import SLOWEST_SECONDS, Query
from flowcontrol.prometheus.window import CALM_SECONDS, TargetKey

Targets = frozenset[TargetKey]

CORE = (signals.QUEUE, signals.POOL, signals.LOAD, signals.TRAFFIC)
"""The tables that one query asks for in each round."""
OF_A_ROUND = (*CORE, signals.BACKLOG)
DETAIL = (signals.BUILD, signals.LATENCY, signals.WAITS, signals.WAIT_BUCKETS, signals.FIRST_TOKEN)
"""The tables for which no finding about a calm pool waits."""
HISTOGRAMS = (signals.WAIT_BUCKETS, signals.FIRST_TOKEN)
"""They are most of a large fleet's series, so its first findings come before them."""

# More of a large fleet's queries at once would slow each other until all of them time out.
_MOST_LARGE_READS = 2


def seconds_between(query: Query, pace_seconds: int) -> int:
    """The time between two reads of a table for the whole fleet."""
    if not pace_seconds:
        return query.every_seconds
    if query in DETAIL:
        return CALM_SECONDS
    return SLOWEST_SECONDS if query.is_wide else pace_seconds


@dataclass(frozen=True, slots=True)
class Focus:
    """How often the whole fleet must be read, and which EPPs need more."""

    pace_seconds: int = 0
    """The time between rounds. With 0 there are none, and everything is read at every tick."""
    watched: Targets = frozenset()
    """The EPPs that are read at every tick."""
    troubled: Targets = frozenset()
    """The EPPs whose timings are kept current."""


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


def turns_of_watched() -> list[Turn]:
    """A turn for the tables of each pace, so that a watched EPP is read as often as a small fleet's."""
    queries = (*OF_A_ROUND, *DETAIL)
    paces = sorted({query.every_seconds for query in queries})
    return [Turn([query for query in queries if query.every_seconds == seconds], seconds) for seconds in paces]


def _places() -> threading.Semaphore:
    return threading.Semaphore(_MOST_LARGE_READS)


@dataclass(frozen=True, slots=True)
class Share:
    """One cluster's part in the process, and in a Prometheus that other clusters may have too."""

    lag: float = 0
    """How far into each period its turn comes, from 0 to 1."""
    large_reads: threading.Semaphore = field(default_factory=_places)
    """Held for each query about all of its pools, other than a round."""

    def last_turn(self, time: float, every_seconds: int) -> float:
        """The whole second, at or before a time, at which its turn last came."""
        offset = int(self.lag * every_seconds)
        return (time - offset) // every_seconds * every_seconds + offset


def shares(servers: Sequence[Hashable]) -> list[Share]:
    """One for each cluster, given what tells its Prometheus from those of the others."""
    places: dict[Hashable, threading.Semaphore] = defaultdict(_places)
    return [Share(index / len(servers), places[server]) for index, server in enumerate(servers)]
