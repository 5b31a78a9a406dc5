"""One viewer's window on one cluster. Views and sockets read only through this."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import TypeVar

from django.http import Http404

from dashboard.access import redaction
from dashboard.access.rights import WHOLE_CLUSTER, Rights, Visibility
from dashboard.cache import Cache
from dashboard.forms import RangeForm
from dashboard.jobs import Jobs, Progress, State
from dashboard.snapshot import Snapshot, Sources
from dashboard.sources import capturing, long_series, travel
from dashboard.sources.base import Source
from dashboard.sources.scan import Scan
from flowcontrol.captures.capture import Capture
from flowcontrol.clock import Clock
from flowcontrol.diagnosis import coverage
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.history import requests
from flowcontrol.history.pool import PoolHistory
from flowcontrol.history.timeline import Timeline
from flowcontrol.prometheus.request import Request, is_long
from flowcontrol.prometheus.window import Window
from flowcontrol.review.incidents import Outline
from flowcontrol.spans import Span
from pools.errors import Unavailable
from pools.facts import PoolFacts, PoolKey
from pools.reviews import Action, User

Value = TypeVar("Value")


@dataclass(frozen=True, slots=True)
class VisibleTimeline:
    """A pool's record, as far as one viewer may read it."""

    timeline: Timeline
    redacted: bool
    """True if its configs are cut down to their flow-control settings."""


class Shared:
    """One cluster's source and latest snapshot, with what has been read from it for any viewer."""

    def __init__(self, source: Source, latest: Callable[[], Snapshot], clock: Clock) -> None:
        self.source = source
        self.latest = latest
        # One answer can hold hours of a pool's series, so few are kept. Prometheus also serves the poller and others.
        self.reads = Cache(clock, capacity=32, at_once=3, wait_seconds=20)
        # A unit of weight is about 5 kB.
        self.pieces = Cache(clock, capacity=12_000)
        self.jobs = Jobs(clock)


class Reader:
    """Gives one viewer the present and the past, less whatever their rights hide. These methods may block.

    `user` is None when nobody signs in.
    """

    def __init__(self, shared: Shared, user: User | None, rights: Rights) -> None:
        self.user = user
        self.builder = shared.source.builder
        self.cluster = shared.source.name
        self.earliest = shared.source.earliest
        self.earliest_of = shared.source.earliest_of
        self._latest = shared.latest
        self._source = shared.source
        self._shared = shared
        self._rights = rights

    def now(self) -> float:
        """The present, which for a recording is a moment in it."""
        return self._source.now()

    def span(self, key: PoolKey, query: Mapping[str, object]) -> Span:
        """The range that a pool's page asks for. Until one is chosen, a recording shows what it has."""
        return RangeForm(query).span(self.now(), 0 if query.get("range") else self.earliest_of(key))

    def key(self, namespace: str, name: str) -> PoolKey:
        return PoolKey(namespace, name, self.cluster)

    @property
    def is_cut_off(self) -> bool:
        return self._latest().sources.kubernetes.state == "down"

    @property
    def is_ailing(self) -> bool:
        """Whether one of the cluster's sources is known to be down or slow, so that a read may take long."""
        return self.is_cut_off or self._latest().sources.prometheus.state in ("down", "partial")

    def present(self, visibility: Visibility) -> Snapshot:
        """The cluster now, by rights that have already been found out."""
        return restrict(self._latest(), visibility)

    def live_visibility(self) -> Visibility:
        """Which of the pools that exist now the viewer may see."""
        return self._visibility(self._latest())

    def may(self, action: Action) -> bool:
        return self._rights.allows(action)

    def rights_used(self) -> frozenset[Action]:
        """The rights that let this reader give what it has given."""
        return frozenset(self._rights.used)

    def rely_on(self, visibility: Visibility) -> None:
        """Notes the rights behind a visibility that another request found out."""
        self._rights.used.update(visibility.grounds)

    def reads_namespace(self, namespace: str) -> bool:
        return self._rights.reads_namespace(namespace)

    def reads_config(self, facts: PoolFacts) -> bool:
        return self._rights.reads_config(facts)

    def may_wait_for(self, key: PoolKey) -> bool:
        """Whether a page may stay open for a pool that is not there: the viewer would see it if it came."""
        pool = self._latest().pools.get(key)
        if pool is None:
            return self.reads_namespace(key.namespace)
        return self._sees(pool.facts)

    def snapshot(self, at: float | None = None, key: PoolKey | None = None) -> Snapshot:
        """The pools that the viewer may see, now or at a time. With a key, only that pool."""
        present = self._restricted(_narrowed(self._latest(), key))
        if at is None:
            return present
        # Someone who sees nothing here must not be able to make Prometheus work.
        if not present.pools and not self.reads_namespace(key.namespace if key else WHOLE_CLUSTER):
            return replace(restrict(present, Visibility(frozenset())), at=at)
        # All viewers share this read, so it starts from sources that nobody's rights have cut down.
        sources = self._latest().sources
        past = self.shared(("at", at, key), lambda: travel.snapshot_at(self._source, at, key, sources))
        return self._restricted(past)

    def pool(self, key: PoolKey, at: float | None = None) -> Assessment:
        """One pool, now or at a time. Raises as `pool_of` does."""
        return pool_of(self.snapshot(at, key), key)

    def config_text(self, pool: Assessment) -> str | None:
        """The config in force, cut down if the viewer may not read it."""
        text = pool.status.setup.text
        if text and not self.reads_config(pool.facts):
            return redaction.of_text(text)
        return text

    def timeline(self, key: PoolKey, span: Span) -> VisibleTimeline:
        """What was recorded about a pool in a range. Raises as `pool_of` does."""
        timeline = self._source.timelines(span, key).get(key)
        if timeline is None or not self._sees(timeline.latest):
            raise missing(self.snapshot(key=key), key)
        if all(self.reads_config(facts) for facts in timeline.all_facts):
            return VisibleTimeline(timeline, redacted=False)
        return VisibleTimeline(redaction.of_timeline(timeline), redacted=True)

    def history(self, key: PoolKey, span: Span) -> PoolHistory:
        """A pool's record and series over a range. Raises Unavailable unless its load can be read."""
        past = self.with_series(self.timeline(key, span), span)
        # A replay or a forecast would take a table that failed for a pool with no traffic.
        if past.window.has_holes or any(table in past.window.unread for table in coverage.CORE):
            raise Unavailable(past.window.problem)
        return past

    def with_series(
        self, visible: VisibleTimeline, span: Span, topic: str = "overview", patience: float = math.inf
    ) -> PoolHistory:
        """Joins a record with the pool's series, as far as they can be read. A short range has every topic's."""
        timeline = visible.timeline
        # A capture costs nothing to read whole, and may hold some topic's tables only for its last hours.
        topics = list(requests.OF_A_LONG_RANGE) if self._source.is_recording else [topic]
        window = self.read_range(topic, timeline.latest, requests.history(timeline, span, topics), patience)
        return PoolHistory(timeline, window, *span)

    def read_range(self, name: str, facts: PoolFacts, request: Request, patience: float = math.inf) -> Window:
        """As `read`, of one pool. A long range is kept in the record under the name, and may come in part."""
        if self._source.is_recording or not is_long(request.span):
            return self.read(request)
        return long_series.read(self.scan(), name, facts, request, patience)

    def read(self, request: Request) -> Window:
        """Series of pools that this reader has given. It may hold others' too, so it is never shown whole."""
        return self.shared(request, partial(self._source.read, request))

    def capture(self, visible: VisibleTimeline, span: Span) -> Capture:
        """Reads everything about a pool in a range. It is costly, so call it within `shared`."""
        return capturing.take(self._source, [visible.timeline], span, ends_now=False)

    def shared(self, key: Hashable, read: Callable[[], Value]) -> Value:
        """Does a costly read once for all viewers. The key must hold whatever their rights change in the result."""
        return self._shared.reads.get(key, read)

    def in_background(
        self, key: Hashable, work: Callable[[Progress[Value]], Value], visibility: Visibility, wait_seconds: float
    ) -> State[Value]:
        """A job's state. Its result never goes to another viewer, nor to this one after their rights have changed."""
        return self._shared.jobs.state((key, self.user, visibility), work, wait_seconds)

    def scan(self) -> Scan:
        """The reads of a review, for pools that this reader has given."""
        return Scan(self._source, self._shared.pieces)

    def outlines(self, span: Span, key: PoolKey | None) -> list[Outline]:
        """The outlines of the pools that existed in a range, or exist now. With a key, only of that pool."""
        found = self._source.outlines(span, key)
        visibility = self._rights.visibility(each.facts for each in found)
        return [each for each in found if visibility.covers(each.facts)]

    def _sees(self, facts: PoolFacts) -> bool:
        return self._rights.visibility([facts]).covers(facts)

    def _visibility(self, snapshot: Snapshot) -> Visibility:
        return self._rights.visibility(chain((pool.facts for pool in snapshot.pools.values()), snapshot.imports))

    def _restricted(self, snapshot: Snapshot) -> Snapshot:
        return restrict(snapshot, self._visibility(snapshot))


def restrict(snapshot: Snapshot, visibility: Visibility) -> Snapshot:
    """The snapshot without the pools that are hidden, and without what its sources tell of the rest."""
    if visibility.pools is None:
        return snapshot
    pools = {key: pool for key, pool in snapshot.pools.items() if visibility.covers(pool.facts)}
    imports = tuple(filter(visibility.covers, snapshot.imports))
    sources = replace(redaction.of_sources(snapshot.sources, sees_pools=bool(pools)), withheld=visibility.unchecked)
    return replace(snapshot, pools=pools, imports=imports, sources=sources, is_restricted=True)


def pool_of(snapshot: Snapshot, key: PoolKey) -> Assessment:
    """The snapshot's pool. Raises Http404 if it lacks it, or Unavailable if the pool may exist all the same."""
    if key in snapshot.pools:
        return snapshot.pools[key]
    raise missing(snapshot, key)


def _narrowed(snapshot: Snapshot, key: PoolKey | None) -> Snapshot:
    if key is None:
        return snapshot
    pools = {key: snapshot.pools[key]} if key in snapshot.pools else {}
    return replace(snapshot, pools=pools, imports=())


def missing(snapshot: Snapshot, key: PoolKey) -> Http404 | Unavailable:
    """The error for a pool that the snapshot lacks. A hidden pool gets the same words as one that does not exist."""
    if not snapshot.is_unread(key.namespace):
        return Http404(f"There is no pool {key} that you may see.")
    return Unavailable(f"whether pool {key} exists is not known, because {_why_unread(snapshot.sources, key)}")


def _why_unread(sources: Sources, key: PoolKey) -> str:
    cluster = sources.kubernetes
    if sources.withheld:
        return sources.withheld
    if cluster.state == "unconfigured":
        return f"Poolwatch has no cluster: {cluster.detail}"
    if cluster.state == "down":
        return f"Kubernetes cannot be read: {cluster.detail}"
    if sources.pool_api == "forbidden" or key.namespace in sources.refused_namespaces:
        return "Poolwatch may not list InferencePools there"
    return "Kubernetes is still being read"
