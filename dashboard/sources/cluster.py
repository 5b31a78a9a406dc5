"""A cluster, its Prometheus and the database as a source. The collector covers the present; this reads on demand."""

import contextlib
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from dashboard.record import archive
from dashboard.record.provenance import Provenance
from dashboard.snapshot import Snapshot, Sources
from dashboard.sources import health
from dashboard.sources.base import Source
from flowcontrol.clock import Clock
from flowcontrol.history.timeline import Timeline
from flowcontrol.prometheus.client import PrometheusError
from flowcontrol.prometheus.fetch import Prometheus
from flowcontrol.prometheus.promql import QueryBuilder
from flowcontrol.prometheus.read import read
from flowcontrol.prometheus.request import Request
from flowcontrol.prometheus.window import Window
from flowcontrol.review.incidents import Outline
from flowcontrol.spans import Span
from pools.client import KubernetesError
from pools.cluster import Cluster
from pools.facts import PoolFacts, PoolKey
from pools.health import Health
from pools.loaded import LoadedConfigs


class Neighbours(NamedTuple):
    """The names of the other clusters in the same list."""

    every: tuple[str, ...] = ()
    sharing_series: tuple[str, ...] = ()


ALONE = Neighbours()


class ClusterSource(Source):
    """A live cluster as a command sees it: it has no pools until `read_once`."""

    def __init__(
        self, cluster: Cluster, prometheus: Prometheus | None, builder: QueryBuilder, neighbours: Neighbours = ALONE
    ) -> None:
        self.name = cluster.name
        self.neighbours = neighbours
        self.cluster = cluster
        self.prometheus = prometheus
        self.builder = builder
        self._listed: Mapping[PoolKey, PoolFacts] = {}

    @property
    def facts(self) -> Mapping[PoolKey, PoolFacts]:
        """The pools that exist now."""
        return self._listed

    @property
    def identity(self) -> Provenance:
        """Tells this source's records from those of other clusters in the same database."""
        try:
            host = self.cluster.client.configuration.host
        except KubernetesError:
            return Provenance("", self.name, self.neighbours.every)
        namespaces = sorted(scope for scope in self.cluster.store.scopes if scope)
        return Provenance(" ".join([host, *namespaces]), self.name, self.neighbours.every)

    def now(self) -> float:
        return time.time()

    def read_once(self) -> None:
        """Lists the cluster's objects, and measures Prometheus's clock."""
        listed = self.cluster.read_once()
        loaded = LoadedConfigs()
        for earlier in archive.latest_facts(self.identity):
            loaded.apply(earlier)
        self._listed = {key: loaded.apply(facts) for key, facts in listed.items()}
        if self.prometheus:
            # The first real query reports the failure.
            with contextlib.suppress(PrometheusError):
                self.prometheus.measure_skew()

    def snapshot_now(self) -> Snapshot:
        now = self.now()
        moment = self.read(Request.moment(now))
        record = self.timelines(Span.instant(now))
        pools = {key: record[key].completed(self.assess(facts, moment, now), now) for key, facts in self.facts.items()}
        return Snapshot(pools, self.health(moment), ready=True, cluster=self.name, imports=self.cluster.imports())

    def timelines(self, span: Span, key: PoolKey | None = None) -> Mapping[PoolKey, Timeline]:
        return archive.timelines(self.identity, self._current(key), span, key)

    def outlines(self, span: Span, key: PoolKey | None) -> list[Outline]:
        return archive.outlines(self.identity, self._current(key), span, key)

    def _current(self, key: PoolKey | None) -> list[PoolFacts]:
        return [facts for facts in self.facts.values() if key in (None, facts.key)]

    def read(self, request: Request) -> Window:
        return read(self.prometheus, request) if self.prometheus else Window(configured=False)

    def health(self, moment: Window) -> Sources:
        sources = health.of_cluster(self.cluster, suggest=self.prometheus is None)
        sources = replace(sources, shares_series_with=self.neighbours.sharing_series)
        if self.prometheus is None:
            return replace(sources, prometheus=Health("unconfigured"))
        state = Health("down" if moment.is_failed else "partial", moment.problem) if moment.problem else Health("ok")
        return replace(sources, prometheus=state, clock_skew=self.prometheus.skew)


class CollectedSource(ClusterSource):
    """A live cluster as the server sees it: its current pools are the collector's."""

    def __init__(self, source: ClusterSource, facts: Callable[[], Mapping[PoolKey, PoolFacts]], clock: Clock) -> None:
        super().__init__(source.cluster, source.prometheus, source.builder, source.neighbours)
        self.pieces = source.pieces
        self._collected = facts
        self._clock = clock

    @property
    def facts(self) -> Mapping[PoolKey, PoolFacts]:
        return self._collected()

    def now(self) -> float:
        return self._clock.time()
