"""A capture as a source."""

import math
import time
from collections.abc import Mapping

from dashboard import times
from dashboard.snapshot import Snapshot, Sources
from dashboard.sources.base import Source
from flowcontrol.captures import reads
from flowcontrol.captures.capture import Capture
from flowcontrol.history.timeline import Timeline
from flowcontrol.measures import targets
from flowcontrol.prometheus.request import Request
from flowcontrol.prometheus.window import Window
from flowcontrol.review import harm
from flowcontrol.review.incidents import Outline
from flowcontrol.spans import Span
from pools.errors import BadInput
from pools.facts import PoolKey
from pools.health import Health

LOOP_SECONDS = 30
"""The demo repeats this much of its end, so that its pages move."""
# Pages and links give times in whole seconds, so one may fall just outside the capture.
_ROUNDING_SECONDS = 1


class Recording(Source):
    """A capture, whose present is its last moment or, if it is looping, goes round its last seconds."""

    is_recording = True

    def __init__(self, capture: Capture, *, looping: bool) -> None:
        self.capture = capture
        self.name = capture.cluster
        self.builder = capture.builder
        self.looping = looping
        self.earliest = capture.start
        self._opened = time.monotonic()
        health = Health("recorded", "the demo" if looping else "a capture", capture.end)
        prometheus = health if capture.fine.configured else Health("unconfigured")
        self._sources = Sources(health, prometheus, left_out=capture.left_out)

    def now(self) -> float:
        if not self.looping:
            return self.capture.end
        played = int(time.monotonic() - self._opened)
        return self.capture.end - LOOP_SECONDS + played % LOOP_SECONDS

    def earliest_of(self, key: PoolKey) -> float:
        window = self.capture.coarse or self.capture.fine
        pools = (each.with_every_replica for each in self.capture.timelines if each.latest.key == key)
        firsts = (epp.first_scrape for facts in pools for epp in targets.candidates(facts, window) if epp.last_scrape)
        return max(self.earliest, math.floor(min(firsts, default=0)))

    def timelines(self, span: Span, key: PoolKey | None = None) -> Mapping[PoolKey, Timeline]:
        return {each.latest.key: each for each in self.capture.timelines if key in (None, each.latest.key)}

    def snapshot_at(self, at: float, key: PoolKey | None = None) -> Snapshot:
        capture = self.capture
        if not capture.fine_start - _ROUNDING_SECONDS <= at <= capture.end + _ROUNDING_SECONDS:
            held = f"{times.iso(capture.fine_start)} to {times.iso(capture.end)}"
            raise BadInput(f"This recording holds single moments from {held} only")
        return super().snapshot_at(at, key)

    def outlines(self, span: Span, key: PoolKey | None) -> list[Outline]:
        found = []
        for timeline in self.timelines(span, key).values():
            harms = (harm.on_record(episode, known_until=self.capture.end) for episode in timeline.episodes)
            found.append(Outline(timeline.latest, tuple(filter(None, harms))))
        return found

    def read(self, request: Request) -> Window:
        return reads.read(self.capture, request)

    def health(self, moment: Window) -> Sources:
        return self._sources
