"""Limits the queries that one Prometheus runs at once, decides whose goes next, and drops those that nobody awaits."""

import contextlib
import itertools
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from enum import IntEnum

from pools.errors import Cancelled

LOOK_SECONDS = 0.1
"""How often a query that waits or runs checks whether it is still wanted."""


class Rank(IntEnum):
    """The most urgent first."""

    TICK = 0
    """Saturation and queues, which the ceilings follow."""
    POLL = 1
    VIEWER = 2
    BACKGROUND = 3


# The most queries at once of a rank and all after it. So a more urgent query never waits for less urgent ones alone.
_MOST_AT_ONCE = {Rank.TICK: 6, Rank.POLL: 5, Rank.VIEWER: 3, Rank.BACKGROUND: 1}


@dataclass(eq=False)
class Asker:
    """On whose behalf queries are sent."""

    rank: Rank = Rank.VIEWER
    has_left: Callable[[], bool] | None = None
    queries: int = 0
    """How many it has sent."""

    def check(self) -> None:
        if self.has_left and self.has_left():
            raise Cancelled


_asker: ContextVar[Asker | None] = ContextVar("asker", default=None)


def current_asker() -> Asker:
    return _asker.get() or Asker()


@contextlib.contextmanager
def asking(asker: Asker) -> Iterator[Asker]:
    """The block's queries are the asker's, and so are those of the threads that `overlap` starts from it."""
    token = _asker.set(asker)
    try:
        yield asker
    finally:
        _asker.reset(token)


class Budget:
    """One for each Prometheus, however many clusters share it. Any thread may call it."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._running: Counter[Rank] = Counter()
        self._waiting: set[tuple[Rank, int]] = set()
        self._numbers = itertools.count()

    @contextlib.contextmanager
    def place(self) -> Iterator[None]:
        """Waits for the current asker's turn. Raises Cancelled if it leaves first."""
        asker = current_asker()
        self._take(asker)
        try:
            yield
        finally:
            with self._changed:
                self._running[asker.rank] -= 1
                self._changed.notify_all()

    def _take(self, asker: Asker) -> None:
        with self._changed:
            ticket = asker.rank, next(self._numbers)
            self._waiting.add(ticket)
            try:
                asker.check()
                while ticket != min(self._waiting) or not self._has_room(asker.rank):
                    self._changed.wait(LOOK_SECONDS)
                    asker.check()
            finally:
                self._waiting.remove(ticket)
                self._changed.notify_all()
            self._running[asker.rank] += 1
            asker.queries += 1

    def _has_room(self, rank: Rank) -> bool:
        return all(
            sum(count for each, count in self._running.items() if each >= limited) < most
            for limited, most in _MOST_AT_ONCE.items()
            if limited <= rank
        )
