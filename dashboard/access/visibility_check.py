"""Finds out what viewers may see of one cluster among several, without letting a slow one hold up their page."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass

from cachetools import TTLCache

from dashboard.access.cache import OUTAGE_SECONDS
from dashboard.access.reader import Reader
from dashboard.access.rights import Visibility
from dashboard.record import database
from flowcontrol.clock import Clock
from pools.errors import Unavailable
from pools.reviews import User

# An answer that is this young is not asked for again, which spares most requests a thread.
_FRESH_SECONDS = 1
# While one this young can stand in, a page waits only briefly for the next.
_RECENT_SECONDS = 15
_BRIEF_WAIT_SECONDS = 0.1
_LONGEST_WAIT_SECONDS = 2
_MOST_USERS = 10_000
_NOT_YET = Visibility(frozenset(), "its API server has yet to say what you may see")


@dataclass(frozen=True, slots=True)
class _Answer:
    visibility: Visibility
    at: float


class VisibilityCheck:
    """Asks what users may see in the background, once at a time for each. Any thread may call it."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._answers: TTLCache[User | None, _Answer] = TTLCache(_MOST_USERS, OUTAGE_SECONDS, clock.monotonic)
        self._asking: dict[User | None, Future[None]] = {}

    def ask(self, reader: Reader) -> Callable[[], Visibility]:
        """Returns at once, with what waits for the answer, so that all clusters can be asked side by side."""
        asked_at = self._clock.monotonic()
        with self._lock:
            known = self._answers.get(reader.user)
            if known and asked_at - known.at < _FRESH_SECONDS:
                return lambda: known.visibility
            is_overdue = reader.user in self._asking and known is not None
            if reader.user not in self._asking:
                self._asking[reader.user] = database.start_thread(lambda: self._find_out(reader))
            asking = self._asking[reader.user]
        is_brief = is_overdue or reader.is_cut_off or (known and asked_at - known.at < _RECENT_SECONDS)

        def answer() -> Visibility:
            deadline = asked_at + (_BRIEF_WAIT_SECONDS if is_brief else _LONGEST_WAIT_SECONDS)
            if wait([asking], max(0, deadline - self._clock.monotonic())).done:
                asking.result()
            with self._lock:
                return self._answers.setdefault(reader.user, _Answer(_NOT_YET, asked_at)).visibility

        return answer

    def _find_out(self, reader: Reader) -> None:
        visibility = _NOT_YET
        try:
            visibility = reader.live_visibility()
        except Unavailable as error:
            visibility = Visibility(frozenset(), str(error))
        finally:
            with self._lock:
                self._answers[reader.user] = _Answer(visibility, self._clock.monotonic())
                del self._asking[reader.user]
