"""Decides when to merge, which pools to assess first, and when to publish."""

import logging
import threading
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace

from dashboard.live.assessor import Assessor
from dashboard.live.due import DuePools, JudgingTimes
from dashboard.live.facts import LiveFacts
from dashboard.live.inbox import Inbox
from dashboard.live.publisher import Publisher
from dashboard.live.samples import LiveSamples, Merged
from dashboard.snapshot import Snapshot, Sources
from dashboard.sources import health
from flowcontrol.clock import Clock
from flowcontrol.prometheus.poller import Poller
from flowcontrol.prometheus.window import TargetKey
from pools.cluster import Cluster, Loop
from pools.facts import PoolFacts, PoolKey
from pools.health import Health

_LARGE_FLEET = 100
"""With more pools than this, reading and assessing everything at once would hold up the pages."""

# Work is done in slices, so that an edit in the cluster never waits behind a fleet's worth of samples.
_SLICE_SECONDS = 0.03
# With more work than time, the last pool is never reached.
_LONGEST_BATCH_SECONDS = 3
# One `kubectl apply` is a burst of events, which are better taken together.
_GATHER_SECONDS = 0.01
# With no news the loop still turns this often, for rechecks and to see whether it should stop.
_IDLE_SECONDS = 1
# A cluster that is slow to list holds back the first read of the grid for no longer than this.
_PATIENCE_SECONDS = 5

logger = logging.getLogger(__name__)


class Collector:
    """Turns cluster events and polls into snapshots. Its one thread owns the live window and does all assessing.

    `watched` gives the pools with an open page, which are assessed first.
    """

    def __init__(
        self,
        cluster: Cluster,
        poller: Poller | None,
        inbox: Inbox,
        publisher: Publisher,
        watched: Callable[[], Collection[PoolKey]],
        clock: Clock,
    ) -> None:
        self._cluster = cluster
        self._poller = poller
        self._inbox = inbox
        self._publisher = publisher
        self._watched = watched
        self._clock = clock
        self._started_at = clock.time()
        self._facts = LiveFacts()
        self._samples = LiveSamples(has_prometheus=poller is not None, now=self._started_at)
        self._assessor = Assessor(self._facts, self._samples)
        self._due = DuePools()
        self._times = JudgingTimes()
        self._prometheus_health = Health("starting" if poller else "unconfigured")
        self._unpublished_since: float | None = None
        self._was_urgent = False
        self._unexamined: set[PoolKey] = set()
        """The pools that have not been assessed since the first read ended."""

    def facts(self) -> Mapping[PoolKey, PoolFacts]:
        """The current facts of every pool. Any thread may ask."""
        return self._facts.pools

    def loops(self) -> dict[str, Loop]:
        """The collector's own loop and those that feed it. Each wants a thread."""
        loops = self._cluster.loops()
        if self._poller:
            loops |= {"poll": self._poller.run_fast, "poll history": self._poller.run_grid}
        return loops | {"collector": self._run}

    def _run(self, stop: threading.Event) -> None:
        # A run that died may have taken changes with it.
        self._cluster.store.touch_all()
        while not stop.is_set():
            if not self._due.keys and self._inbox.wait(_IDLE_SECONDS):
                stop.wait(_GATHER_SECONDS)
            self.step()

    def step(self) -> None:
        """Takes in what has arrived, assesses some of the pools that are due, and publishes if there is news."""
        now = self._clock.time()
        self._inbox.acknowledge()
        # Asked first, or a list that ends during this step would be vouched for before its pools are taken.
        was_listed = self._cluster.listed
        edited = self._take_facts()
        is_complete = was_listed and self._cluster.complete
        self._take_open_findings()
        self._take_explanations()
        self._take_samples(now)
        sources = self._sources()
        watched = self._watched()
        # The next round is the recheck of the others.
        self._due.add_rechecks(now, only=watched if self._times.round else None)

        urgent = edited | (self._due.keys & set(watched))
        self._times.bring_up(urgent, now)
        for key in urgent:
            self._assess(key, now)
        # A stream of urgent work must not keep the other pools waiting for ever.
        if not urgent or self._was_urgent:
            self._assess_a_slice(now)
        self._was_urgent = bool(urgent)

        if self._poller and (was_listed or now - self._started_at > _PATIENCE_SECONDS):
            self._poller.start_grid(is_large=self._is_large)
        self._publish_news(sources, is_complete=is_complete, is_urgent=bool(urgent))

    @property
    def _is_large(self) -> bool:
        """A cluster that is slow to list may well be large."""
        return self._cluster.pool_count > _LARGE_FLEET or not self._cluster.listed

    def _take_facts(self) -> set[PoolKey]:
        # Until every kind is listed, a pool would seem to lack objects that it has.
        changes = self._cluster.take_changes() if self._cluster.listed else {}
        return self._facts.merge(changes, self._inbox.take_recalled())

    def _take_open_findings(self) -> None:
        for recorded in self._inbox.take_open_findings():
            self._assessor.recall(recorded)
            self._due.add(key for key, facts in self._facts.pools.items() if facts.uid in recorded)

    def _take_explanations(self) -> None:
        for key, why in self._inbox.take_explained():
            self._assessor.note_why(key, why)
            self._due.add([key])

    def _take_samples(self, now: float) -> None:
        if self._poller is None:
            return
        had_history = self._samples.has_history
        # The poller delivers a table before it calls it read, so asking first never vouches for one yet to be merged.
        self._prometheus_health = self._poller.health
        unread = self._poller.unread
        read_until = self._poller.read_until
        round_changed = self._times.note(self._poller.round, now)
        is_large = self._is_large
        for delivery in self._inbox.take_deliveries():
            merged = self._samples.merge(delivery, now)
            if delivery.is_narrowed or not is_large:
                # The timings of a pool in trouble make its other samples no newer than the round.
                self._times.bring_up(self._pools_of(merged.leading), now)
                self._due.add(self._pools_of(merged.leading | merged.trailing))
            else:
                self._note_fleet_samples(merged)
        self._samples.window.is_large = is_large
        self._samples.window.read_until = read_until
        health_changed = self._samples.note_health(self._prometheus_health, unread, now)
        if is_large and not self._samples.has_history:
            # Each table of the first read is news, but there are no findings until the last.
            health_changed = False
        first_read_ended = self._samples.has_history != had_history
        if first_read_ended:
            self._unexamined = set(self._facts.pools)
        if health_changed or round_changed or first_read_ended:
            self._due.add(self._facts.pools)

    def _note_fleet_samples(self, merged: Merged) -> None:
        """A pool that nobody looks at is assessed once a scrape: when a round ends, or else with its saturation."""
        if not self._times.round:
            self._due.add(self._pools_of(merged.leading))
        if watched := self._watched():
            self._due.add(self._pools_of(merged.leading | merged.trailing).intersection(watched))

    def _pools_of(self, targets: Iterable[TargetKey]) -> set[PoolKey]:
        pools: set[PoolKey] = set()
        for key in targets:
            pools.update(self._facts.pools_served_by(key, self._samples.target(key)))
        return pools

    def _assess_a_slice(self, now: float) -> None:
        deadline = self._clock.monotonic() + _SLICE_SECONDS
        while self._due.keys:
            self._assess(next(iter(self._due.keys)), now)
            if self._inbox.has_news or self._clock.monotonic() >= deadline:
                return

    def _assess(self, key: PoolKey, now: float) -> None:
        if self._unpublished_since is None:
            self._unpublished_since = self._clock.monotonic()
        self._unexamined.discard(key)
        assessment = self._assessor.assess(key, self._times.as_of(key, now))
        if assessment is None:
            self._due.forget(key)
        else:
            self._due.done(key, now, assessment.status.stale_at)

    def _sources(self) -> Sources:
        sources = health.of_cluster(self._cluster, suggest=self._poller is None)
        is_first_read = not self._publisher.latest().ready and not self._cluster.complete
        if sources.kubernetes.state == "ok" and is_first_read:
            sources = replace(sources, kubernetes=Health("starting"))
        return replace(sources, prometheus=self._prometheus_health, clock_skew=self._samples.skew)

    def _publish_news(self, sources: Sources, *, is_complete: bool, is_urgent: bool) -> None:
        before = self._publisher.latest()
        ready = before.ready or (is_complete and self._samples.has_history and not self._unexamined)
        pools_changed = is_urgent or self._has_a_batch()
        imports = self._cluster.imports()
        if not pools_changed and (sources, ready, imports) == (before.sources, before.ready, before.imports):
            return
        name = self._cluster.name
        _log_outage(f"Kubernetes of {name}" if name else "Kubernetes", before.sources.kubernetes, sources.kubernetes)
        self._unpublished_since = None
        self._publisher.publish(
            Snapshot(dict(self._assessor.pools), sources, ready=ready, cluster=name, imports=imports)
        )

    def _has_a_batch(self) -> bool:
        """Pools that nobody looks at are published together, once the last of them is assessed."""
        if self._unpublished_since is None:
            return False
        return not self._due.keys or self._clock.monotonic() - self._unpublished_since > _LONGEST_BATCH_SECONDS


def _log_outage(title: str, before: Health, after: Health) -> None:
    if before.state != after.state and after.detail:
        logger.warning("%s: %s", title, after.detail)
    elif before.state == "down" and after.state == "ok":
        logger.warning("%s answers again", title)
