"""What every source can answer, about the present and the past."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping

from dashboard.snapshot import Snapshot, Sources
from dashboard.times import Range
from flowcontrol.assess import Assessment, assess
from flowcontrol.history.timeline import Timeline, dated
from flowcontrol.prometheus.promql import Dialect
from flowcontrol.prometheus.window import Window
from pools.facts import PoolFacts, PoolKey


class Source(ABC):
    dialect: Dialect

    @abstractmethod
    def now(self) -> float: ...

    @abstractmethod
    def timelines(self, span: Range, key: PoolKey | None = None) -> Mapping[PoolKey, Timeline]: ...

    @abstractmethod
    def snapshot_at(self, at: float, key: PoolKey | None = None) -> Snapshot:
        """With a key, only that pool."""

    @abstractmethod
    def history(self, timeline: Timeline, span: Range) -> Window:
        """Every signal of the pool's EPPs. It starts five minutes early, so that findings can be judged."""

    @abstractmethod
    def pod_load(self, facts: PoolFacts, span: Range) -> Window:
        """The model servers' own series, and what the EPP knows of them."""


def assess_at(timelines: Iterable[Timeline], window: Window, at: float, sources: Sources) -> Snapshot:
    pools: dict[PoolKey, Assessment] = {}
    for timeline in timelines:
        facts, standing_in = timeline.at(at)
        pools[facts.key] = dated(assess(facts, window, at, standing_in=standing_in), timeline.onsets(at))
    return Snapshot(pools, sources, at, ready=True)
