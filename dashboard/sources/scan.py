"""What all scans share: their source, their kept pieces, and an account of what could not be read."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Generic, NamedTuple, TypeVar

from dashboard.cache import Cache
from dashboard.record import database
from dashboard.record.pieces import Kind
from dashboard.sources.base import Source
from dashboard.times import SHARED_SECONDS
from flowcontrol import spans
from flowcontrol.prometheus.promql import can_name
from flowcontrol.prometheus.request import Request
from flowcontrol.prometheus.window import Window
from flowcontrol.review.readings import Part, Reading
from flowcontrol.spans import DAY, HOUR, Span
from pools.errors import TooMuch, Unavailable
from pools.facts import PoolFacts, PoolKey

Item = TypeVar("Item")
Piece = TypeVar("Piece")

_AHEAD = 2
# Remote write can deliver a sample minutes after it was scraped.
_SETTLING_SECONDS = 300
# Series that reach this close to a span's end have all arrived, since samples come in order.
_ARRIVED_SECONDS = 120
# A pool has hundreds of buckets, and a query must be answered within its timeout.
_POOLS_AT_ONCE = 10
_WEIGHT_OF_A_POOL = 2
_SHORTEST_SPLIT_SECONDS = 2 * HOUR
# A refusal that halving does not cure would otherwise cost a timeout for every piece.
_MOST_REFUSALS = 3


def by_namespaces(pools: Iterable[PoolFacts], most: int) -> list[list[PoolFacts]]:
    """In order, in groups of whole namespaces that a query can name. Only a single one may have over `most` pools."""
    found: list[list[PoolFacts]] = []
    for _, group in groupby(sorted(pools, key=attrgetter("key")), attrgetter("namespace")):
        neighbours = list(group)
        together = [*found[-1], *neighbours] if found else []
        if 0 < len(together) <= most and can_name({facts.namespace for facts in together}):
            found[-1] = together
        else:
            found.append(neighbours)
    return found


def batches(pools: Iterable[PoolFacts]) -> list[list[PoolFacts]]:
    """In order, a few at a time."""
    groups = by_namespaces(pools, _POOLS_AT_ONCE)
    return [each[first : first + _POOLS_AT_ONCE] for each in groups for first in range(0, len(each), _POOLS_AT_ONCE)]


class Found(NamedTuple, Generic[Part]):
    """Each pool's parts of a range, in no order."""

    pools: Mapping[PoolKey, Sequence[Part]]
    is_whole: bool


class Scan:
    """One pass over the sources. What is final goes to the record, and the rest is kept in memory."""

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
        return DAY if until < self.settled else recent_seconds

    @property
    def settled(self) -> float:
        return self.source.now() - _SETTLING_SECONDS

    def recorded(
        self, kind: Kind[Piece], pools: Sequence[PoolFacts], span: Span, *, may_overhang: bool = False
    ) -> dict[PoolKey, dict[Span, Piece]]:
        if self.source.pieces is None:
            return {facts.key: {} for facts in pools}
        return self.source.pieces.load(kind, pools, span, may_overhang=may_overhang)

    def record(self, kind: Kind[Piece], span: Span, pieces: Iterable[tuple[PoolFacts, Piece]]) -> bool:
        """Returns whether they are in the record."""
        return self.source.pieces is not None and self.source.pieces.keep(kind, span, pieces)

    def is_final(self, until: float, seen_until: float) -> bool:
        """Whether a read up to a time would never give more. One that found nothing may be of a store that was away."""
        has_arrived = seen_until >= until - _ARRIVED_SECONDS or until < self.settled - DAY
        return until < self.settled and seen_until > 0 and has_arrived

    def once(
        self,
        kind: Kind[Piece],
        facts: PoolFacts,
        span: Span,
        work: Callable[[], Piece],
        is_final: Callable[[Piece], bool],
    ) -> Piece:
        """The piece of just that span, from the record if it is there."""
        if (piece := self.recorded(kind, [facts], span)[facts.key].get(span)) is None:
            piece = work()
            if is_final(piece):
                self.record(kind, span, [(facts, piece)])
        return piece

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

    def of_pools(
        self,
        kind: Kind[Part],
        read: Callable[[Sequence[PoolFacts], Span], Reading[Part]],
        pools: Sequence[PoolFacts],
        span: Span,
        report: Callable[[float], None],
    ) -> Found[Part]:
        """Reads what the record lacks of a range, a slice at a time. `report` takes the share that is done."""
        recorded = self.recorded(kind, pools, span)
        found = {key: list(own.values()) for key, own in recorded.items()}
        lacking: dict[Span, list[PoolFacts]] = defaultdict(list)
        for facts in pools:
            for gap in spans.without(span, recorded[facts.key]):
                for part in spans.slices(gap):
                    lacking[part].append(facts)

        def readings(part: Span) -> list[Reading[Part]] | None:
            return self.attempt(
                lambda: self.kept(
                    (kind.name, part, *(facts.key for facts in lacking[part])),
                    lambda: self._in_halves(partial(self._read_and_record, kind, read, lacking[part]), part),
                    until=part.end,
                    weight=_WEIGHT_OF_A_POOL * len(lacking[part]),
                    is_whole=lambda readings: not any(each.problem for each in readings),
                )
            )

        is_whole = True
        for index, own in enumerate(self.each(readings, sorted(lacking))):
            report(index / len(lacking))
            is_whole &= own is not None
            for reading in own or ():
                self.note(reading.problem)
                for key, piece in reading.pools.items():
                    found[key].append(piece)
        return Found(found, is_whole)

    def _read_and_record(
        self,
        kind: Kind[Part],
        read: Callable[[Sequence[PoolFacts], Span], Reading[Part]],
        pools: Sequence[PoolFacts],
        span: Span,
    ) -> Reading[Part]:
        reading = read(pools, span)
        if not (reading.problem or span.start % HOUR or span.end % HOUR):
            pieces = ((facts, reading.pools[facts.key]) for facts in pools if facts.key in reading.pools)
            self.record(kind, span, (pair for pair in pieces if self.is_final(span.end, pair[1].seen_until)))
        return reading

    def _in_halves(self, read: Callable[[Span], Piece], span: Span) -> list[Piece]:
        """The span in one piece or, if that is too much for Prometheus, in several."""
        try:
            return [read(span)]
        except TooMuch:
            if span.seconds < _SHORTEST_SPLIT_SECONDS:
                raise
        middle = round((span.start + span.end) / 2 / HOUR) * HOUR
        return [*self._in_halves(read, Span(span.start, middle)), *self._in_halves(read, Span(middle, span.end))]
