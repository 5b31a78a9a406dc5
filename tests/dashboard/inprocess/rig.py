"""The poller, the collector and the recorder on a controlled clock, reading the past of a real Prometheus."""

from dashboard.access.reader import Reader, Shared
from dashboard.access.rights import AllRights
from dashboard.live.collector import Collector
from dashboard.live.explainer import Explainer
from dashboard.live.focus import FocusTracker
from dashboard.live.inbox import Inbox, Recall
from dashboard.live.publisher import Publisher
from dashboard.record.recorder import Recorded, Recorder
from dashboard.sources.cluster import ClusterSource, CollectedSource
from flowcontrol.history import changes, requests
from flowcontrol.history.pool import PoolHistory
from flowcontrol.prometheus import client, fetch
from flowcontrol.prometheus.poller import Poller
from flowcontrol.prometheus.promql import QueryBuilder
from flowcontrol.spans import Span
from tests.dashboard.inprocess import standins

TICK_SECONDS = 5


class Link(client.Client):
    """Asks as of the controlled clock. A query that holds the text in `failing` times out."""

    def __init__(self, url, clock):
        super().__init__(client.Connection(url, timeout_seconds=30))
        self._clock = clock
        self.failing = None
        self.answered = []
        """Each query so far, with the labels of the series that it returned."""

    def instant(self, query, time=None):
        self._fail_if_meant_to(query)
        return self._noted(query, super().instant(query, time or self._clock.time()))

    def range(self, query, start, end, step):
        self._fail_if_meant_to(query)
        return self._noted(query, super().range(query, start, end, step))

    def _noted(self, query, result):
        self.answered.append((query, [series["metric"] for series in result if isinstance(series, dict)]))
        return result

    def _fail_if_meant_to(self, query):
        if self.failing is not None and self.failing in query:
            raise client.PrometheusError("Prometheus did not answer in 10 s")


class _OnOurClock(fetch.Prometheus):
    def measure_skew(self):
        self._their_time()


class Rig:
    """One Poolwatch that watches one pool. `stop` and `start` lose all but its database."""

    def __init__(self, url, pool, at):
        self.pool = pool
        self.clock = standins.Clock(at)
        self.link = Link(url, self.clock)
        self.cluster = standins.FedCluster(standins.ApiServer())
        self.cluster.set_state("ok")
        self.cluster.apply(*pool.objects())
        self.delay_seconds = 0
        """How long each query of the grid takes."""
        self.start()

    def start(self):
        prometheus = _OnOurClock(self.link, QueryBuilder().within([self.pool.namespace]))
        self._prometheus = prometheus
        inbox = Inbox()
        self.cluster.store.touch_all()
        self._publisher = Publisher()
        self._under_way = []
        self._poller = Poller(prometheus, TICK_SECONDS, inbox.deliver, self.clock)
        self._collector = Collector(self.cluster, self._poller, inbox, self._publisher, set, self.clock)
        source = ClusterSource(self.cluster, prometheus, prometheus.builder)
        self.source = CollectedSource(source, self._collector.facts, self.clock)
        self._explainer = Explainer(self._publisher.latest, self.source.whys, inbox.explain, self.clock)
        recall = Recall(inbox, lambda: source.identity, self.clock)
        self._recorder = Recorder([Recorded(self._publisher.latest, lambda: source.identity, recall)], 30, self.clock)
        self._recorder.prepare()

    def stop(self):
        self._recorder.lock.release()

    def run(self, seconds):
        """Returns every assessment that a viewer could have seen, also between two answers."""
        shown = []
        for _ in range(seconds // TICK_SECONDS):
            self.clock.advance(TICK_SECONDS)
            self._poller.step_fast()
            shown.append(self._collect())
            self._poller.step_grid(lambda read: self._under_way.append((self.clock.time() + self.delay_seconds, read)))
            while self._under_way and self._under_way[0][0] <= self.clock.time():
                _, read = self._under_way.pop(0)
                read()
                shown.append(self._collect())
        return shown

    def _collect(self):
        self._explainer.step()
        self._collector.step()
        self._recorder.step()
        return self.now

    @property
    def builder(self):
        """The one in which the poller asks."""
        return self._prometheus.surveyed(self._prometheus.builder)

    @property
    def snapshot(self):
        return self._publisher.latest()

    @property
    def reader(self):
        """That of a viewer who may see everything."""
        return Reader(Shared(self.source, self._publisher.latest, self.clock), None, AllRights())

    @property
    def now(self):
        return self.snapshot.pools[self.pool.key]

    def past(self, start):
        span = Span(start, self.clock.time())
        timeline = self.source.timelines(span)[self.pool.key]
        return PoolHistory(timeline, self.source.read(requests.history(timeline, span)), span.start, span.end)

    def changes(self, start):
        """Oldest first."""
        return changes.between(self.past(start))[::-1]


class FleetRig:
    """The poller and the collector alone, on many pools, at the usual tick."""

    TICK_SECONDS = 2

    def __init__(self, url, objects, at, share=None):
        self.clock = standins.Clock(at)
        self.link = Link(url, self.clock)
        self.cluster = standins.FedCluster(standins.ApiServer())
        self.cluster.set_state("ok")
        # Findings and loaded configs are remembered by UID.
        for index, each in enumerate(objects):
            self.cluster.apply(each | {"metadata": {"uid": str(index)} | each["metadata"]})
        self.watched = set()
        inbox = Inbox()
        self._publisher = Publisher()
        focus = FocusTracker(self._publisher.latest, self.watched.copy, self.clock).focus
        prometheus = _OnOurClock(self.link, QueryBuilder())
        self.poller = Poller(prometheus, self.TICK_SECONDS, inbox.deliver, self.clock, "", focus, share)
        self._collector = Collector(self.cluster, self.poller, inbox, self._publisher, self.watched.copy, self.clock)

    def run(self, seconds):
        """Returns each time with the assessments that a viewer could have seen then, also between two answers."""
        shown = []

        def collect(read):
            read()
            self._collector.step()
            # A step that has watched pools to assess leaves the others to the next.
            self._collector.step()
            shown.append((self.clock.time(), self.snapshot.pools))

        for _ in range(seconds // self.TICK_SECONDS):
            self.clock.advance(self.TICK_SECONDS)
            collect(self.poller.step_fast)
            self.poller.step_grid(collect)
        return shown

    @property
    def snapshot(self):
        return self._publisher.latest()
