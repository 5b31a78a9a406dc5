"""Slow work in the background: a review, a forecast or a search. It shows its progress, and can be cancelled."""

import logging
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from django.db import connection

from dashboard.times import SHARED_SECONDS
from flowcontrol.clock import Clock
from flowcontrol.prometheus.budget import Asker, asking
from pools.errors import BadInput, Busy, Cancelled, Unavailable

Result = TypeVar("Result")

Progress = Callable[[float, Result | None], None]
"""Takes the share that is done, and what is known so far. It raises Cancelled if nobody wants the result any more."""

RETRY_SECONDS = 3
"""A failure is kept for less long than a result, so that a reload soon tries again."""

# While a job is run again, the result of the one before stands in for this long after it was finished.
_STAND_IN_SECONDS = 120
# A page asks every second while it waits. A review's pieces are kept, so one that was given up is soon caught up with.
_QUERY_PATIENCE_SECONDS = 1.6
# Work that needs no query troubles nobody else, and a forecast cannot be taken up again halfway.
_ABANDONED_SECONDS = 45
_MOST_RUNNING = 8
_MOST_KEPT = 64

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class State(Generic[Result]):
    result: Result | None = None
    """What is known so far, or all of it."""
    share: float = 0
    is_done: bool = False


class Job(Generic[Result]):
    """It starts at once, in a thread of its own, and is cancelled if nobody has asked about it for a while."""

    def __init__(
        self, work: Callable[[Progress[Result]], Result], clock: Clock, patience: float = _QUERY_PATIENCE_SECONDS
    ) -> None:
        self.patience = patience
        """For how many seconds its queries go on while nobody asks about it."""
        self.state: State[Result] = State()
        self.error: Exception | None = None
        self.ended_at: float | None = None
        self._clock = clock
        self._asked_at = clock.monotonic()
        self._is_cancelled = False
        self._thread = threading.Thread(target=self._run, args=(work,), name="job", daemon=True)
        self._thread.start()

    def wait(self, seconds: float) -> State[Result]:
        """Its state once it has ended, or else after so long. Raises what the work raised."""
        self._asked_at = max(self._asked_at, self._clock.monotonic() + seconds)
        self._thread.join(seconds)
        if self.error:
            raise self.error
        return self.state

    def cancel(self) -> None:
        self._is_cancelled = True

    @property
    def was_given_up(self) -> bool:
        return self.ended_at is not None and not self.state.is_done and self.error is None

    def _is_unwanted_after(self, seconds: float) -> bool:
        return self._is_cancelled or self._clock.monotonic() - self._asked_at > seconds

    def _progress(self, share: float, so_far: Result | None) -> None:
        if self._is_unwanted_after(_ABANDONED_SECONDS):
            raise Cancelled
        self.state = replace(self.state, share=share, result=so_far)

    def _run(self, work: Callable[[Progress[Result]], Result]) -> None:
        try:
            with asking(Asker(has_left=lambda: self._is_unwanted_after(self.patience))):
                self.state = State(work(self._progress), share=1, is_done=True)
        except Cancelled:
            pass
        except (BadInput, Unavailable) as error:
            self.error = error
        except Exception as error:
            logger.exception("A job failed")
            self.error = Unavailable(f"Poolwatch failed on this ({type(error).__name__}); its log has the details")
        finally:
            connection.close()
            self.ended_at = self._clock.monotonic()


class Jobs:
    """The jobs that several requests share, each under a key. Any thread may call it."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._jobs: dict[Hashable, Job[Any]] = {}
        self._earlier: dict[Hashable, Job[Any]] = {}

    def state(self, key: Hashable, work: Callable[[Progress[Result]], Result], wait_seconds: float) -> State[Result]:
        """Starts the work unless it runs or has just ended, and waits a little for it. Raises what the work raised."""
        state = self._current(key, work).wait(wait_seconds)
        earlier = self._earlier.get(key)
        if not state.is_done and earlier and self._age(earlier) < _STAND_IN_SECONDS:
            return earlier.state
        return state

    def _current(self, key: Hashable, work: Callable[[Progress[Result]], Result]) -> Job[Result]:
        with self._lock:
            last = self._jobs.get(key)
            if last and not self._is_outdated(last):
                return last
            running = {key: job for key, job in self._jobs.items() if job.ended_at is None}
            if len(running) >= _MOST_RUNNING:
                raise Busy("too many reviews are being worked out at once; try again in a moment")
            recent = [pair for pair in self._jobs.items() if self._age(pair[1]) < _STAND_IN_SECONDS]
            self._earlier = {key: job for key, job in self._earlier.items() if key in running}
            if last and last.state.is_done:
                self._earlier[key] = last
            # Someone on a slow line asks too seldom for a long query ever to end.
            is_too_soon = last and last.was_given_up and self._age(last) < _ABANDONED_SECONDS
            patience = min(2 * last.patience, _ABANDONED_SECONDS) if last and is_too_soon else _QUERY_PATIENCE_SECONDS
            self._jobs = dict(recent[-_MOST_KEPT:]) | running | {key: Job(work, self._clock, patience)}
            return self._jobs[key]

    def _age(self, job: Job[Any]) -> float:
        return 0 if job.ended_at is None else self._clock.monotonic() - job.ended_at

    def _is_outdated(self, job: Job[Any]) -> bool:
        if job.ended_at is None:
            return False
        return self._age(job) >= (SHARED_SECONDS if job.state.is_done else RETRY_SECONDS if job.error else 0)
