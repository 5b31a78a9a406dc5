"""A short memory for what the API server and the database said about viewers."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

from flowcontrol.clock import Clock
from pools.errors import Unavailable

Value = TypeVar("Value")

OUTAGE_SECONDS = 900
"""How long an answer is still used while its source is down, which is when people need the page."""
# After a failure nothing is asked for this long, or every request would wait for its own timeout.
_REST_SECONDS = 5
# Anyone can send made-up tokens, so the memory has a bound.
_MOST_ANSWERS = 50_000


@dataclass(frozen=True, slots=True)
class _Answer(Generic[Value]):
    value: Value
    asked_at: float


class AccessCache(Generic[Value]):
    """Remembers a source's answers for `fresh_seconds`, and for longer while asking it raises `failure`."""

    def __init__(self, source: str, failure: type[Exception], fresh_seconds: float, clock: Clock) -> None:
        self._source = source
        self._failure = failure
        self._fresh_seconds = fresh_seconds
        self._clock = clock
        self._answers: dict[Hashable, _Answer[Value]] = {}
        self._failed_at = -math.inf
        self._failed_status: int | None = None

    def get(self, question: Hashable, ask: Callable[[], Value]) -> Value:
        """The answer. Raises Unavailable if the source is down and no answer is recent enough."""
        now = self._clock.monotonic()
        known = self._answers.get(question)
        if known and now - known.asked_at <= self._fresh_seconds:
            return known.value
        if now - self._failed_at > _REST_SECONDS:
            try:
                return self._remember(question, _Answer(ask(), now))
            except self._failure as error:
                self._failed_at = self._clock.monotonic()
                self._failed_status = getattr(error, "status", None)
        if known and now - known.asked_at <= OUTAGE_SECONDS:
            return known.value
        status = f" (it answered {self._failed_status})" if self._failed_status else ""
        raise Unavailable(f"your access cannot be checked, because {self._source} cannot be asked{status}")

    def forget(self, question: Hashable) -> None:
        self._answers.pop(question, None)

    def _remember(self, question: Hashable, answer: _Answer[Value]) -> Value:
        if len(self._answers) >= _MOST_ANSWERS:
            self._answers = {}
        self._answers[question] = answer
        return answer.value
