"""A cluster, its Prometheus and the database as a source. The collector covers the present; this reads on demand."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from dashboard.snapshot import Snapshot, Sources
from dashboard.sources import health
from dashboard.sources.base import ReviewSource, Source
from dashboard.sources.cluster_review import ClusterReview
from dashboard.storage import archive
from dashboard.storage.provenance import Provenance
from flowcontrol.clock import Clock
from flowcontrol.history.latency import reads as timing_reads
from flowcontrol.history.latency.reads import TimingRead
from flowcontrol.history.timeline import Timeline
from flowcontrol.prometheus import fetch, lookback, signals, tenant_reads
from flowcontrol.prometheus.client import PrometheusError
from flowcontrol.prometheus.fetch import Prometheus
from flowcontrol.prometheus.promql import Dialect
from flowcontrol.prometheus.signals import Query
from flowcontrol.prometheus.tenant_reads import Sightings, TenantRead, TenantSearch
from flowcontrol.prometheus.window import GRID_SECONDS, LIVE_SECONDS, Window
from flowcontrol.spans import Span
from pools.client import KubernetesError
from pools.cluster import Cluster
from pools.errors import Unavailable
from pools.facts import PoolFacts, PoolKey
from pools.health import Health
from pools.loaded import LoadedConfigs


@dataclass(frozen=True, slots=True)
class _Moment:
    """What the live window would have held at a time, and how well that could be read."""

    window: Window
    sources: Sources


class Neighbours(NamedTuple):
    """The names of the other clusters in the same list."""

    every: tuple[str, ...] = ()
    sharing_series: tuple[str, ...] = ()


ALONE = Neighbours()


class ClusterSource(Source):
    """A live cluster as a command sees it: it has no pools until `read_once`."""

    def __init__(
        self, cluster: Cluster, prometheus: Prometheus | None, dialect: Dialect, neighbours: Neighbours = ALONE
    ) -> None:
        self.name = cluster.name
        self.neighbours = neighbours
        self.cluster = cluster
        self.prometheus = prometheus
        self.dialect = dialect
        self._read: Mapping[PoolKey, PoolFacts] = {}

    @property
    def facts(self) -> Mapping[PoolKey, PoolFacts]:
        """The pools that exist now."""
        return self._read

    @property
    def identity(self) -> Provenance:
        """Tells this source's records from those of other clusters in the same database."""
        try:
            host = self.cluster.client.configuration.host
        except KubernetesError:
            return Provenance("", self.name, self.neighbours.every)
        namespaces = sorted(scope for scope in self.cluster.store.scopes if scope)
        return Provenance(" ".join([host, *namespaces]), self.name, self.neighbours.every)

    @property
    def review(self) -> ReviewSource:
        return ClusterReview(self.prometheus, self.identity, list(self.facts.values()))

    def now(self) -> float:
        return time.time()

    def read_once(self) -> None:
        """Lists the cluster's objects, and measures Prometheus's clock."""
        listed = self.cluster.read_once()
        loaded = LoadedConfigs()
        for earlier in archive.latest_facts(self.identity):
            loaded.apply(earlier)
        self._read = {key: loaded.apply(facts) for key, facts in listed.items()}
        if self.prometheus:
            # The first real query reports the failure.
            with contextlib.suppress(PrometheusError):
                self.prometheus.measure_skew()

    def snapshot_now(self) -> Snapshot:
        now = self.now()
        moment = self._moment(now, None)
        record = self.timelines(Span.instant(now))
        pools = {
            key: record[key].completed(self.assess(facts, moment.window, now), now) for key, facts in self.facts.items()
        }
        return Snapshot(pools, moment.sources, ready=True, cluster=self.name, imports=self.cluster.imports())

    def timelines(self, span: Span, key: PoolKey | None = None) -> Mapping[PoolKey, Timeline]:
        current = [facts for facts in self.facts.values() if key is None or facts.key == key]
        return archive.timelines(self.identity, current, span, key)

    def snapshot_at(self, at: float, key: PoolKey | None = None) -> Snapshot:
        moment = self._moment(at, key)
        timelines = self.timelines(Span.instant(at), key)
        return self.assess_at(timelines.values(), moment.window, at, moment.sources)

    def history(self, timeline: Timeline, span: Span) -> Window:
        if self.prometheus is None:
            return Window(configured=False)
        pool = timeline.latest
        start = span.start - LIVE_SECONDS
        known_pods = [replica.name for facts in timeline.all_facts for replica in facts.replicas]
        with _failing_as_unavailable():
            dialect = self.prometheus.pods_serving(pool.namespace, pool.name, start, span.end, known_pods)
            window = self.prometheus.window(start, span.end, _of_epps(span), dialect)
            # Findings check the EPP against its model servers, and are worked out only for ranges read finely.
            model_pods = set(timeline.all_pods)
            if model_pods and window.step == GRID_SECONDS:
                servers = self.dialect.within([pool.namespace]).of_pods(model_pods)
                window.absorb(_part(self.prometheus, Span(start, span.end), (signals.SERVERS,), servers))
        return window

    def timings(self, timeline: Timeline, asked: TimingRead) -> Window:
        if self.prometheus is None:
            return Window(configured=False)
        return timing_reads.read(self.prometheus, timeline, asked)

    def pod_load(self, facts: PoolFacts, span: Span) -> Window:
        if self.prometheus is None:
            return Window(configured=False)
        window = Window()
        in_namespace = self.dialect.within([facts.namespace])
        if facts.pods:
            servers = in_namespace.of_pods(pod.name for pod in facts.pods)
            window.absorb(_part(self.prometheus, span, (signals.ENGINE,), servers))
        if facts.replicas:
            epps = in_namespace.of_pods(replica.name for replica in facts.replicas)
            window.absorb(_part(self.prometheus, span, (signals.POOL, signals.ENDPOINTS), epps))
        return window

    def engine_work(self, facts: PoolFacts, span: Span) -> Window:
        if self.prometheus is None or not facts.pods:
            return Window(configured=self.prometheus is not None)
        servers = self.dialect.within([facts.namespace]).of_pods(pod.name for pod in facts.pods)
        return _part(self.prometheus, span, (signals.WORK,), servers)

    def tenant_series(self, asked: TenantRead) -> Window:
        if self.prometheus is None:
            return Window(configured=False)
        try:
            return tenant_reads.read(self.prometheus, asked)
        except PrometheusError as error:
            table = asked.query.name
            return Window(problem=signals.unreadable([table], str(error)), unread={table: str(error)})

    def find_tenants(self, asked: TenantSearch) -> Sightings:
        if self.prometheus is None:
            raise Unavailable("no Prometheus is set")
        with _failing_as_unavailable():
            return tenant_reads.search(self.prometheus, asked)

    def pasts(self, facts: PoolFacts, at: float) -> Iterable[Window]:
        return lookback.pasts(self.prometheus, facts, at) if self.prometheus else ()

    def _moment(self, at: float, key: PoolKey | None) -> _Moment:
        sources = health.of_cluster(self.cluster, suggest=self.prometheus is None)
        sources = replace(sources, shares_series_with=self.neighbours.sharing_series)
        if self.prometheus is None:
            return _Moment(Window(configured=False), replace(sources, prometheus=Health("unconfigured")))
        dialect = self.dialect.within([key.namespace]) if key else None
        try:
            window = self.prometheus.moment(at, dialect)
            state = Health("partial", window.problem) if window.problem else Health("ok")
        except PrometheusError as error:
            window = Window.failed(str(error))
            state = Health("down", str(error))
        return _Moment(window, replace(sources, prometheus=state, clock_skew=self.prometheus.skew))


class CollectedSource(ClusterSource):
    """A live cluster as the server sees it: its current pools are the collector's."""

    def __init__(self, source: ClusterSource, facts: Callable[[], Mapping[PoolKey, PoolFacts]], clock: Clock) -> None:
        super().__init__(source.cluster, source.prometheus, source.dialect, source.neighbours)
        self._collected = facts
        self._clock = clock

    @property
    def facts(self) -> Mapping[PoolKey, PoolFacts]:
        return self._collected()

    def now(self) -> float:
        return self._clock.time()


def _part(prometheus: Prometheus, span: Span, queries: Sequence[Query], dialect: Dialect) -> Window:
    """Some tables of a larger read, whose failure is not to cost the others."""
    try:
        return prometheus.window(span.start, span.end, queries, dialect)
    except PrometheusError as error:
        tables = [query.name for query in queries]
        return Window(problem=signals.unreadable(tables, str(error)), unread=dict.fromkeys(tables, str(error)))


def _of_epps(span: Span) -> list[Query]:
    """What a range needs of a pool's EPPs. A long range does without the signals that no chart draws."""
    queries = [query for query in (*signals.LIVE, *signals.DETAIL) if query is not signals.SERVERS]
    if fetch.step_for(span.seconds + LIVE_SECONDS) == GRID_SECONDS:
        return queries
    drawn = [query for query in queries if query not in (signals.ROUTING, signals.FIRST_TOKEN)]
    return [*(signals.CHARTED_PART.get(query, query) for query in drawn), signals.QUEUE_SWING]


@contextlib.contextmanager
def _failing_as_unavailable() -> Iterator[None]:
    try:
        yield
    except PrometheusError as error:
        raise Unavailable(str(error)) from error
