"""What all scans share: their source, their kept pieces, and an account of what could not be read."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import Future
from functools import partial
from typing import Protocol, TypeVar

from dashboard.cache import Cache
from dashboard.record import database
from dashboard.sources.base import Source
from dashboard.times import SHARED_SECONDS
from flowcontrol.prometheus.request import Request
from flowcontrol.prometheus.window import Window
from flowcontrol.spans import DAY, HOUR, Span
from pools.errors import TooMuch, Unavailable


class _MayBeIncomplete(Protocol):
    @property
    def problem(self) -> str: ...


Item = TypeVar("Item")
Reading = TypeVar("Reading", bound=_MayBeIncomplete)
Piece = TypeVar("Piece")


_AHEAD = 2
# Remote write can deliver a sample minutes after it was scraped.
_SETTLING_SECONDS = 300
_SHORTEST_SPLIT_SECONDS = 2 * HOUR
# A refusal that halving does not cure would otherwise cost a timeout for every piece.
_MOST_REFUSALS = 3


class Scan:
    """One pass over the sources."""

    def __init__(self, source: Source, pieces: Cache) -> None:
        self.source = source
        self._pieces = pieces
        self._problems: dict[str, None] = {}
        self._refusals = 0
        self.is_cut_off = False

    @property
    def problems(self) -> tuple[str, ...]:
        return tuple(self._problems)

    def note(self, problem: str) -> None:
        if problem:
            self._problems[problem] = None

    def read(self, request: Request) -> Window:
        """It fails at once if Prometheus has already failed this scan."""
        if self.is_cut_off:
            return Window.failed(self.problems[-1], is_down=True)
        return self.source.read(request)

    def kept(
        self,
        key: Hashable,
        read: Callable[[], Piece],
        *,
        until: float,
        weight: int = 1,
        is_whole: Callable[[Piece], bool] = lambda piece: True,
        recent_seconds: float = SHARED_SECONDS,
    ) -> Piece:
        """The past does not change, so most of a second scan is already there. `until` is where the piece ends."""
        seconds = self.keep_seconds(until, recent_seconds)
        return self._pieces.get(key, read, lambda piece: seconds if is_whole(piece) else SHARED_SECONDS, weight)

    def keep_seconds(self, until: float, recent_seconds: float) -> float:
        return DAY if until < self.source.now() - _SETTLING_SECONDS else recent_seconds

    def attempt(self, read: Callable[[], Piece]) -> Piece | None:
        """None if it fails, which is noted."""
        try:
            return read()
        except Unavailable as error:
            self.note(str(error))
            self._refusals += 1
            self.is_cut_off |= self._refusals >= _MOST_REFUSALS or not isinstance(error, TooMuch)
            return None

    def each(self, work: Callable[[Item], Piece], items: Iterable[Item]) -> Iterator[Piece]:
        """In order. The next is begun meanwhile, so that Prometheus and Poolwatch do not wait for each other."""
        running: deque[Future[Piece]] = deque()
        for item in items:
            running.append(database.start_thread(partial(work, item)))
            if len(running) > _AHEAD:
                yield running.popleft().result()
        yield from (outcome.result() for outcome in running)

    def readings(self, key: Hashable, read: Callable[[Span], Reading], span: Span, weight: int) -> list[Reading] | None:
        """Those that cover a span, kept for later scans if they are complete. None if it cannot be read."""
        kept = partial(
            self.kept,
            (key, span),
            partial(self._in_halves, read, span),
            until=span.end,
            weight=weight,
            is_whole=lambda readings: not any(each.problem for each in readings),
        )
        return self.attempt(kept)

    def _in_halves(self, read: Callable[[Span], Piece], span: Span) -> list[Piece]:
        """The span in one piece or, if that is too much for Prometheus, in several."""
        try:
            return [read(span)]
        except TooMuch:
            if span.seconds < _SHORTEST_SPLIT_SECONDS:
                raise
        middle = round((span.start + span.end) / 2)
        return [*self._in_halves(read, Span(span.start, middle)), *self._in_halves(read, Span(middle, span.end))]
