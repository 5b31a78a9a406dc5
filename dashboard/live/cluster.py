"""The parts that a serving process has for each cluster. Each cluster has its own, and so fails alone."""

from collections.abc import Callable, Collection

from dashboard.live.collector import Collector
from dashboard.live.explainer import Explainer
from dashboard.live.focus import FocusTracker
from dashboard.live.inbox import Inbox, Recall
from dashboard.live.publisher import Player, Publisher
from dashboard.record.recorder import Recorded
from dashboard.sources.base import Source
from dashboard.sources.cluster import ClusterSource, CollectedSource
from dashboard.sources.connect import Opened
from dashboard.sources.notices import SourceNotices
from dashboard.sources.recording import Recording
from flowcontrol.clock import Clock
from flowcontrol.prometheus.poller import Poller
from flowcontrol.prometheus.schedule import Share
from pools.cluster import Loop
from pools.facts import PoolKey
from pools.health import Health


class LiveCluster:
    """One cluster of the fleet. `watched` gives the pools with an open page, and `database` how the record does."""

    source: Source
    producer: Collector | Player
    """What publishes its snapshots."""
    recorded: Recorded | None = None
    _explainer: Explainer | None = None

    def __init__(
        self,
        opened: Opened,
        interval: float,
        share: Share,
        watched: Callable[[], Collection[PoolKey]],
        database: Callable[[], Health | None],
        clock: Clock,
    ) -> None:
        source = opened.source
        self.publisher = Publisher(source.name)
        shares_series_with: tuple[str, ...] = ()
        if isinstance(source, Recording):
            self.source = source
            self.producer = Player(source, self.publisher, interval)
            self.producer.step()
        else:
            shares_series_with = source.neighbours.sharing_series
            self._collect(source, interval, share, watched, clock)
        self.latest = SourceNotices(
            self.publisher.latest, opened.prometheus_address, shares_series_with, database
        ).latest

    def _collect(
        self,
        source: ClusterSource,
        interval: float,
        share: Share,
        watched: Callable[[], Collection[PoolKey]],
        clock: Clock,
    ) -> None:
        inbox = Inbox()
        source.cluster.store.on_change = inbox.wake
        poller = None
        if source.prometheus:
            tracker = FocusTracker(self.publisher.latest, watched, clock)
            poller = Poller(source.prometheus, interval, inbox.deliver, clock, source.name, tracker.focus, share)
        self.producer = Collector(source.cluster, poller, inbox, self.publisher, watched, clock)
        self.source = CollectedSource(source, self.producer.facts, clock)
        recall = Recall(inbox, lambda: source.identity, clock)
        server_clock = source.cluster.client.server_clock
        self.recorded = Recorded(self.publisher.latest, lambda: source.identity, recall, server_clock.now)
        if poller:
            self._explainer = Explainer(self.publisher.latest, self.source.whys, inbox.explain, clock)

    def loops(self) -> dict[str, Loop]:
        """By name. Each wants a thread."""
        loops = self.producer.loops()
        if self._explainer:
            loops["explainer"] = self._explainer.run
        cluster = self.source.name
        return {f"{name} of {cluster}" if cluster else name: loop for name, loop in loops.items()}
