"""What every source can answer, about the present and the past."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from dashboard.snapshot import Snapshot, Sources
from flowcontrol.assess import Assessment, assess
from flowcontrol.causes import Why
from flowcontrol.history.latency.reads import TimingRead
from flowcontrol.history.timeline import Timeline
from flowcontrol.prometheus.promql import Dialect
from flowcontrol.prometheus.tenant_reads import Sightings, TenantRead, TenantSearch
from flowcontrol.prometheus.window import Window
from flowcontrol.review.incidents import Outline
from flowcontrol.review.sweep import Sweep
from flowcontrol.review.totals import Reading
from flowcontrol.spans import Span
from flowcontrol.why.explain import explain
from pools.facts import PoolFacts, PoolKey


class ReviewSource(ABC):
    """The reads of a review. Those of series raise Unavailable, or TooMuch if a shorter span might be answered."""

    @abstractmethod
    def outlines(self, span: Span, key: PoolKey | None) -> list[Outline]:
        """The pools that existed in a range, or exist now. With a key, only that pool."""

    @abstractmethod
    def sweep(self, namespaces: frozenset[str], span: Span) -> Sweep:
        """When each EPP was seen, and when it may have harmed requests. It may cover more namespaces."""

    @abstractmethod
    def harm(self, facts: PoolFacts, pods: Iterable[str], span: Span) -> Window:
        """The losses and queues of some EPP pods, from a few minutes before the span."""

    @abstractmethod
    def totals(self, pools: Sequence[PoolFacts], span: Span) -> Reading:
        """The requests, losses and times of each pool that has series."""

    @abstractmethod
    def usage(self, timeline: Timeline, span: Span) -> Window:
        """A pool's saturation and traffic."""


class Source(ABC):
    """A live cluster or a recording. It knows nothing of viewers or their rights, and its methods may block."""

    dialect: Dialect
    name: str
    """The cluster's, which may be empty."""

    @property
    @abstractmethod
    def review(self) -> ReviewSource:
        """What it can answer about many pools over days."""

    @abstractmethod
    def now(self) -> float:
        """The present, which for a recording is a moment in it."""

    @abstractmethod
    def timelines(self, span: Span, key: PoolKey | None = None) -> Mapping[PoolKey, Timeline]:
        """What is on record about each pool in a range. With a key, only about that pool."""

    @abstractmethod
    def snapshot_at(self, at: float, key: PoolKey | None = None) -> Snapshot:
        """The fleet as it was at a time. With a key, only that pool."""

    @abstractmethod
    def history(self, timeline: Timeline, span: Span) -> Window:
        """Every signal of the pool's EPPs. It starts five minutes early, so that findings can be judged."""

    @abstractmethod
    def timings(self, timeline: Timeline, asked: TimingRead) -> Window:
        """Where the pool's requests spent their time. If a table cannot be read, the window's `unread` says why."""

    @abstractmethod
    def pod_load(self, facts: PoolFacts, span: Span) -> Window:
        """The model servers' own series, and what the EPP knows of them."""

    @abstractmethod
    def engine_work(self, facts: PoolFacts, span: Span) -> Window:
        """The model servers' timings of their requests. A failure to read them is noted in the window."""

    @abstractmethod
    def tenant_series(self, asked: TenantRead) -> Window:
        """One table that keeps tenants apart. If it cannot be read, the window's `unread` says why."""

    @abstractmethod
    def find_tenants(self, asked: TenantSearch) -> Sightings:
        """The tenants that a search finds. Raises Unavailable if that cannot be told."""

    @abstractmethod
    def pasts(self, facts: PoolFacts, at: float) -> Iterable[Window]:
        """What a pool in trouble is compared with, reaching further back each time."""

    def why(self, pool: Assessment, at: float) -> Why:
        """Why a pool that is under strain got worse."""
        return explain(pool, self.pasts(pool.facts, at), partial(self.recorded, pool.facts.key), at)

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
        return assess(facts, window, at, standing_in=standing_in, why=self.why(pool, at))

    def assess_at(self, timelines: Iterable[Timeline], window: Window, at: float, sources: Sources) -> Snapshot:
        """Assesses each pool with the facts that held at a time, and completes its findings from the record."""
        pools: dict[PoolKey, Assessment] = {}
        for timeline in timelines:
            facts, standing_in = timeline.at(at)
            pools[facts.key] = timeline.completed(self.assess(facts, window, at, standing_in=standing_in), at)
        return Snapshot(pools, sources, at, ready=True, cluster=self.name)
