"""Keeps a feed for each view that someone has open, and refreshes them all for each snapshot."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Iterator

from dashboard.live.feed import Feed, View
from dashboard.snapshot import Fleet
from flowcontrol.clock import Clock
from pools.facts import PoolKey

# With no new snapshot the feeds are still refreshed this often, for their heartbeats.
_IDLE_SECONDS = 1
# After a round of renders the hub rests, so that they take about this share of the event loop at most...
_RENDER_SHARE = 0.2
# ...unless the rest would be long enough for a viewer to notice.
_LONGEST_REST_SECONDS = 0.1

logger = logging.getLogger(__name__)


class Hub:
    """The feeds of all open pages. It belongs to the event loop; other threads may call only `wake` and `watched`.

    `now` is the time that pages show, which for a recording is not the clock's.
    """

    def __init__(self, latest: Callable[[], Fleet], now: Callable[[], float], clock: Clock) -> None:
        self.now = now
        self.feeds: dict[View, Feed] = {}
        self._latest = latest
        self._clock = clock
        self._watched: frozenset[PoolKey] = frozenset()
        self._published_for_pools = asyncio.Event()
        self._published_for_fleet = asyncio.Event()
        self._loop: asyncio.AbstractEventLoop | None = None

    def watched(self) -> frozenset[PoolKey]:
        """The pools whose own page is open."""
        return self._watched

    def wake(self) -> None:
        """Says that there is a new snapshot."""
        if self.feeds and self._loop and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._note_published)

    def _note_published(self) -> None:
        self._published_for_pools.set()
        self._published_for_fleet.set()

    @contextlib.contextmanager
    def subscribe(self, view: View, viewer: asyncio.Event) -> Iterator[Feed]:
        """Gives the view's feed, already rendered. The event is set for each new version."""
        feed = self.feeds.get(view)
        if feed is None:
            feed = Feed(view, self._clock)
            feed.refresh(self._latest(), self.now())
            self.feeds[view] = feed
            self._note_watched()
        feed.viewers.add(viewer)
        try:
            yield feed
        finally:
            feed.viewers.discard(viewer)
            if not feed.viewers:
                del self.feeds[view]
                self._note_watched()

    async def run(self) -> None:
        """News of any pool renders the fleet's pages again, so the pages of single pools do not share their rests."""
        self._loop = asyncio.get_running_loop()
        await asyncio.gather(
            self._keep_current(lambda view: view.pool is not None, self._published_for_pools),
            self._keep_current(lambda view: view.pool is None, self._published_for_fleet),
        )

    async def _keep_current(self, is_wanted: Callable[[View], bool], published: asyncio.Event) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(published.wait(), _IDLE_SECONDS)
            published.clear()
            cpu_seconds = await self.step(is_wanted)
            await asyncio.sleep(min(_LONGEST_REST_SECONDS, cpu_seconds / _RENDER_SHARE))

    async def step(self, is_wanted: Callable[[View], bool] = lambda view: True) -> float:
        """Refreshes feeds once, and lets sockets and requests run between them. Returns the CPU seconds they took."""
        cpu_seconds = 0.0
        for feed in [feed for view, feed in self.feeds.items() if is_wanted(view)]:
            began = time.thread_time()
            try:
                feed.refresh(self._latest(), self.now())
            except Exception:
                # With no heartbeat, this view's pages will say that they are stale.
                logger.exception("A view cannot be rendered")
            cpu_seconds += time.thread_time() - began
            await asyncio.sleep(0)
        return cpu_seconds

    def _note_watched(self) -> None:
        self._watched = frozenset(view.pool for view in self.feeds if view.pool)
