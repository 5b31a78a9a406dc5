"""Works each costly thing out once for all viewers, so that a crowd costs what one viewer does."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeVar, cast

from cachetools import TLRUCache

from dashboard.jobs import RETRY_SECONDS
from dashboard.times import SHARED_SECONDS
from flowcontrol.clock import Clock
from pools.errors import Busy, Cancelled

Value = TypeVar("Value")


class _Kept(NamedTuple):
    outcome: Future[Any]
    seconds: float
    weight: int


class Cache:
    """It holds up to `capacity` in weight, and may be held to `at_once` things at a time. Any thread may call it.

    With `wait_seconds`, a caller whose turn does not come by then is told to try again.
    """

    def __init__(self, clock: Clock, *, capacity: int, at_once: int = 0, wait_seconds: float | None = None) -> None:
        self._wait_seconds = wait_seconds
        self._turns = threading.Semaphore(at_once or capacity)
        self._lock = threading.Lock()
        self._running: dict[Hashable, Future[Any]] = {}
        self._kept: TLRUCache[Hashable, _Kept] = TLRUCache(
            capacity,
            lambda _key, kept, now: now + kept.seconds,
            clock.monotonic,
            lambda kept: min(kept.weight, capacity),
        )

    def get(
        self,
        key: Hashable,
        work: Callable[[], Value],
        keep_seconds: Callable[[Value], float] = lambda _: SHARED_SECONDS,
        weight: int = 1,
    ) -> Value:
        """The first caller with a key does the work; the others wait for its result, or its exception."""
        mine: Future[Value] = Future()
        while True:
            with self._lock:
                kept = self._kept.get(key)
                outcome = kept.outcome if kept else self._running.setdefault(key, mine)
            if outcome is mine:
                self._run(key, mine, work, keep_seconds, weight)
            # If whoever began it has left, it is begun again.
            if outcome is mine or not isinstance(outcome.exception(), Cancelled):
                return cast(Value, outcome.result())

    def _run(
        self,
        key: Hashable,
        outcome: Future[Value],
        work: Callable[[], Value],
        keep_seconds: Callable[[Value], float],
        weight: int,
    ) -> None:
        def finish(seconds: float) -> None:
            with self._lock:
                del self._running[key]
                self._kept[key] = _Kept(outcome, seconds, weight)

        try:
            value = self._in_turn(work)
        except Exception as error:
            finish(0 if isinstance(error, Busy | Cancelled) else RETRY_SECONDS)
            outcome.set_exception(error)
        else:
            finish(keep_seconds(value))
            outcome.set_result(value)

    def _in_turn(self, work: Callable[[], Value]) -> Value:
        if not self._turns.acquire(timeout=self._wait_seconds):
            raise Busy("other reads are still waiting for Prometheus, which is slow or busy; try again soon")
        try:
            return work()
        finally:
            self._turns.release()
