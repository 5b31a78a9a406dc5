"""A capture as a source."""

import time
from collections.abc import Iterator, Mapping

from dashboard import times
from dashboard.snapshot import Snapshot, Sources
from dashboard.sources import excerpts, timing_captures
from dashboard.sources.base import ReviewSource, Source
from dashboard.sources.recording_review import RecordingReview
from flowcontrol import tenant_ids
from flowcontrol.capture import Capture
from flowcontrol.history.latency.reads import TimingRead
from flowcontrol.history.timeline import Timeline
from flowcontrol.prometheus.lookback import REACHES
from flowcontrol.prometheus.names import TableName
from flowcontrol.prometheus.tenant_reads import Sightings, TenantRead, TenantSearch
from flowcontrol.prometheus.window import LIVE_SECONDS, LONGEST_SCRAPE_SECONDS, Window
from flowcontrol.spans import Span
from pools.errors import BadInput, Unavailable
from pools.facts import PoolFacts, PoolKey
from pools.health import Health

LOOP_SECONDS = 30
"""The demo repeats this much of its end, so that its pages move."""
# Pages and links give times in whole seconds, so one may fall just outside the capture.
_ROUNDING_SECONDS = 1


class Recording(Source):
    """A capture, whose present is its last moment or, if it is looping, goes round its last seconds."""

    def __init__(self, capture: Capture, *, looping: bool) -> None:
        self.capture = capture
        self.name = capture.cluster
        self.dialect = capture.dialect
        self.looping = looping
        self._opened = time.monotonic()
        health = Health("recorded", "the demo" if looping else "a capture", capture.end)
        prometheus = health if capture.fine.configured else Health("unconfigured")
        self._sources = Sources(health, prometheus, left_out=capture.left_out)

    @property
    def review(self) -> ReviewSource:
        return RecordingReview(self, self.capture)

    def now(self) -> float:
        if not self.looping:
            return self.capture.end
        played = int(time.monotonic() - self._opened)
        return self.capture.end - LOOP_SECONDS + played % LOOP_SECONDS

    def timelines(self, span: Span, key: PoolKey | None = None) -> Mapping[PoolKey, Timeline]:
        return {each.latest.key: each for each in self.capture.timelines if key in (None, each.latest.key)}

    def snapshot_at(self, at: float, key: PoolKey | None = None) -> Snapshot:
        capture = self.capture
        if not capture.fine_start - _ROUNDING_SECONDS <= at <= capture.end + _ROUNDING_SECONDS:
            held = f"{times.iso(capture.fine_start)} to {times.iso(capture.end)}"
            raise BadInput(f"This recording holds single moments from {held} only")
        window = capture.fine.cut(at - LIVE_SECONDS, at)
        return self.assess_at(self.timelines(Span.instant(at), key).values(), window, at, self._sources)

    def history(self, timeline: Timeline, span: Span) -> Window:
        if self.capture.coarse and span.start < self.capture.fine_start:
            return self._cut(self.capture.coarse, timeline.latest, span)
        return self._cut(self.capture.fine, timeline.latest, span)

    def timings(self, timeline: Timeline, asked: TimingRead) -> Window:
        return timing_captures.replay(self.capture, timeline, asked)

    def pod_load(self, facts: PoolFacts, span: Span) -> Window:
        return self._cut(self.capture.fine, facts, span)

    def engine_work(self, facts: PoolFacts, span: Span) -> Window:
        return self._cut(self.capture.fine, facts, span)

    def tenant_series(self, asked: TenantRead) -> Window:
        fine = self.capture.fine
        name = asked.query.name
        unread = {table: why for table, why in fine.unread.items() if table == name}
        window = Window(configured=fine.configured, unread=unread)
        namespaces = {pool.namespace for pool in asked.pools}
        for key, target in fine.targets():
            if key[0] in namespaces and name in target:
                rows = target[name].cut(asked.start - LONGEST_SCRAPE_SECONDS, asked.end)
                window.table(key, name).merge(rows, overwrite=True)
        return window

    def find_tenants(self, asked: TenantSearch) -> Sightings:
        name = TableName.TENANT_COUNTS
        tables = {key: target[name] for key, target in self.capture.fine.targets() if name in target}
        if not any(table.index_at(asked.at) >= 0 for table in tables.values()):
            raise Unavailable("this recording did not keep their series for this moment")
        found: Sightings = {}
        for key, table in tables.items():
            if key[0] in asked.namespaces:
                lately = table.cut(asked.at - LIVE_SECONDS, asked.at)
                tenants = {tenant_ids.identity(label) for _signal, label, *_ in lately.columns}
                found[key] = set(filter(asked.finds, tenants))
        return found

    def pasts(self, facts: PoolFacts, at: float) -> Iterator[Window]:
        if stored := self.capture.lookback:
            nearby = [key for key, _ in stored.targets() if key[0] == facts.namespace]
            for reach in REACHES:
                yield stored.cut(at - reach.seconds, at, nearby)

    def _cut(self, window: Window, facts: PoolFacts, span: Span) -> Window:
        return excerpts.for_pool(window, facts, span.start - LIVE_SECONDS, span.end)
