"""What every source can answer, about the present and the past."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from dashboard.record.pieces import Pieces
from dashboard.snapshot import Snapshot, Sources
from flowcontrol.diagnosis.assess import Assessment, assess
from flowcontrol.diagnosis.causes import Why
from flowcontrol.history.timeline import Timeline
from flowcontrol.prometheus.promql import QueryBuilder
from flowcontrol.prometheus.request import Request
from flowcontrol.prometheus.window import Window
from flowcontrol.review import close_look
from flowcontrol.review.incidents import Outline
from flowcontrol.spans import Span
from pools.facts import PoolFacts, PoolKey


class Source(ABC):
    """A live cluster or a recording. It knows nothing of viewers or their rights, and its methods may block."""

    builder: QueryBuilder
    name: str
    """The cluster's, which may be empty."""
    earliest: float = 0
    """It holds nothing of any earlier time."""
    pieces: Pieces | None = None
    """Where what is worked out of its past is kept for good."""
    is_recording = False

    @abstractmethod
    def now(self) -> float:
        """The present, which for a recording is a moment in it."""

    @abstractmethod
    def timelines(self, span: Span, key: PoolKey | None = None) -> Mapping[PoolKey, Timeline]:
        """What is on record about each pool in a range. With a key, only about that pool."""

    @abstractmethod
    def outlines(self, span: Span, key: PoolKey | None) -> list[Outline]:
        """The little of each timeline that a review needs, which is cheap for a whole fleet over days."""

    @abstractmethod
    def read(self, request: Request) -> Window:
        """Series. The window says which tables could not be read, and why. It raises only Cancelled."""

    @abstractmethod
    def health(self, moment: Window) -> Sources:
        """How well the objects, and the series of some moment, could be read."""

    def earliest_of(self, key: PoolKey) -> float:
        """It holds no series of the pool from any earlier time."""
        return self.earliest

    def snapshot_at(self, at: float, key: PoolKey | None = None) -> Snapshot:
        """The fleet as it was at a time, with the findings completed from the record. With a key, only that pool."""
        window = self.read(Request.moment(at, [key.namespace] if key else ()))
        pools: dict[PoolKey, Assessment] = {}
        for timeline in self.timelines(Span.instant(at), key).values():
            facts, standing_in = timeline.at(at)
            pools[facts.key] = timeline.completed(self.assess(facts, window, at, standing_in=standing_in), at)
        return Snapshot(pools, self.health(window), at, ready=True, cluster=self.name)

    def whys(self, pools: Sequence[Assessment], at: float) -> Iterator[Why]:
        """Why each pool that is under strain got worse. Several are read with the whole of their namespaces."""
        read = close_look.shared_read(self.read, [pool.facts for pool in pools]) if len(pools) > 1 else self.read
        return (close_look.look(read, pool, partial(self.recorded, pool.facts.key), at) for pool in pools)

    def recorded(self, key: PoolKey, at: float) -> PoolFacts | None:
        """A pool's objects at a time, if those are on record."""
        timeline = self.timelines(Span.instant(at), key).get(key)
        if timeline is None:
            return None
        facts, standing_in = timeline.at(at)
        return None if standing_in else facts

    def assess(self, facts: PoolFacts, window: Window, at: float, *, standing_in: bool = False) -> Assessment:
        """A pool under strain is assessed again once its cause is known, since the next steps follow that."""
        pool = assess(facts, window, at, standing_in=standing_in)
        if pool.strain is None:
            return pool
        return assess(facts, window, at, standing_in=standing_in, why=next(self.whys([pool], at)))
