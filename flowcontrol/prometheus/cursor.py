"""How far each query of the live window has been read, and how that went."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from flowcontrol.prometheus import signals
from flowcontrol.prometheus.client import PrometheusError, QueryRefused
from flowcontrol.prometheus.schedule import OF_A_ROUND
from flowcontrol.prometheus.signals import SLOWEST_SECONDS, Query
from flowcontrol.prometheus.window import LIVE_SECONDS, LOADING

SLOW_SECONDS = 3
"""An answer that takes longer makes its figures noticeably late."""
LATE_SECONDS = 40
"""Remote write can deliver a sample this long after it was scraped."""
SHORT_REACH_SECONDS = 135
"""A large fleet is read back only as far as the slowest finding needs."""


@dataclass(eq=False)
class Cursor:
    """One query's place. At most one request for it is under way at a time."""

    query: Query
    read_until: float = 0
    reach_seconds: int = LIVE_SECONDS
    """How much of the past the next read may ask for."""
    is_loading: bool = True
    """It has not been answered, nor failed, since Poolwatch started or Prometheus came back."""
    asked_at: float | None = None
    """On the monotonic clock, while an answer is awaited."""
    queued_seconds: float = 0
    """How much of that wait was for its turn, before Prometheus was asked. Infinite until its turn has come."""
    took_seconds: float = 0
    failure: str = ""
    warnings: tuple[str, ...] = ()
    not_before: float = 0
    """After a failure, a query that asking for less will not mend waits for this point of the grid."""

    def answered(self, until: float) -> None:
        self.read_until = until
        self.reach_seconds = LIVE_SECONDS
        self.failure = ""
        self.is_loading = False

    def failed(self, error: PrometheusError, until: float) -> None:
        """The next try asks for less of the past, rather than failing the same way for ever."""
        self.reach_seconds //= 2
        self.failure = str(error)
        self.is_loading = False
        if isinstance(error, QueryRefused) or self.query.latest_only:
            self.not_before = until + self.query.every_seconds

    def join_queue(self, now: float) -> None:
        self.asked_at = now
        self.queued_seconds = math.inf

    def leave_queue(self, now: float) -> None:
        self.queued_seconds = self._waited(now)

    def stop_waiting(self, now: float) -> None:
        self.took_seconds = self._answering_for(now)
        self.queued_seconds = 0
        self.asked_at = None

    def start_over(self) -> None:
        """In an outage of all Prometheus, what went wrong was no fault of this query."""
        self.is_loading = True
        self.reach_seconds = LIVE_SECONDS
        self.failure = ""
        self.took_seconds = 0
        self.not_before = 0

    def is_due(self, point: float, last_turn: float) -> bool:
        if self.asked_at is not None or point < self.not_before:
            return False
        return self.is_loading or last_turn > self.read_until

    def is_slow(self, now: float) -> bool:
        """Whether its last answer was slow, or the next already is."""
        return max(self.took_seconds, self._answering_for(now)) > SLOW_SECONDS

    def why_unread(self, now: float) -> str:
        """Empty if its table is as current as Prometheus can make it."""
        if self.failure:
            return self.failure
        if self._answering_for(now) > SLOWEST_SECONDS:
            return f"Prometheus has taken over {SLOWEST_SECONDS} s to answer"
        if self._waited(now) > SLOWEST_SECONDS and not self.is_loading:
            return "Prometheus is slow, and other queries came first"
        return LOADING if self.is_loading else ""

    def _answering_for(self, now: float) -> float:
        return max(0, self._waited(now) - self.queued_seconds)

    def _waited(self, now: float) -> float:
        asked_at = self.asked_at
        return 0 if asked_at is None else now - asked_at


@dataclass(eq=False)
class Cursors:
    """Where each query stands. They are replaced together when the window has to be read again."""

    saturation: Cursor = field(default_factory=lambda: Cursor(signals.SATURATION))
    grid: tuple[Cursor, ...] = field(default_factory=lambda: tuple(map(Cursor, signals.LIVE)))

    @property
    def every(self) -> tuple[Cursor, ...]:
        return (self.saturation, *self.grid)

    def for_queries(self, queries: Sequence[Query]) -> list[Cursor]:
        return [cursor for cursor in self.grid if cursor.query in queries]

    @property
    def of_a_round(self) -> list[Cursor]:
        return [self.saturation, *self.for_queries(OF_A_ROUND)]
