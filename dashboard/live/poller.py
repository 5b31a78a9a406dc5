"""Polls Prometheus for the whole fleet: saturation and queues on every tick, the rest for each new grid point."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from dashboard.snapshot import Health
from flowcontrol.prometheus import signals
from flowcontrol.prometheus.client import PrometheusError, QueryRefused
from flowcontrol.prometheus.decode import Tables
from flowcontrol.prometheus.fetch import Prometheus
from flowcontrol.prometheus.signals import Query
from flowcontrol.prometheus.window import GRID_SECONDS, LIVE_SECONDS

# Remote write can deliver a sample this long after it was scraped.
_LATE_SECONDS = 40
_LONGEST_RETRY_SECONDS = 5

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Delivery:
    tables: list[tuple[Query, Tables]]
    skew: int
    from_grid: bool = False


class Poller:
    """Two loops, so that a slow histogram never delays a new saturation."""

    def __init__(self, prometheus: Prometheus, interval: float, deliver: Callable[[Delivery], None]) -> None:
        self._prometheus, self._interval, self._deliver = prometheus, interval, deliver
        self._tick = threading.Event()
        self._fast = self._grid = Health()
        self._fast_until = self._grid_until = 0.0

    @property
    def health(self) -> Health:
        if self._fast.state != "ok":
            return self._fast
        return Health("partial", self._grid.detail) if self._grid.state == "down" else self._grid

    def run_fast(self, stop: threading.Event) -> None:
        while not stop.is_set():
            began = time.monotonic()
            before, self._fast = self._fast, self._attempt(self._poll_fast)
            down = self._fast.state == "down"
            if (before.state == "down") != down:
                logger.warning(
                    "Prometheus cannot be read: %s" if down else "Prometheus answers again%s", self._fast.detail
                )
            if down:
                self._deliver(Delivery([], self._prometheus.skew))
            else:
                self._tick.set()
            pause = min(self._interval, _LONGEST_RETRY_SECONDS) if down else self._interval
            stop.wait(max(pause / 10, began + pause - time.monotonic()))

    def run_grid(self, stop: threading.Event) -> None:
        while not stop.is_set():
            if self._tick.wait(1) and time.time() >= self._grid_until + GRID_SECONDS:
                self._grid = self._attempt(self._poll_grid)
                self._deliver(Delivery([], self._prometheus.skew, from_grid=True))
            self._tick.clear()

    def _attempt(self, poll: Callable[[], list[str]]) -> Health:
        try:
            warnings = [*poll(), *self._prometheus.client.take_warnings()]
        except PrometheusError as error:
            return Health("down", str(error), self._fast_until or None)
        return Health("partial", "; ".join(dict.fromkeys(warnings))) if warnings else Health("ok")

    def _poll_fast(self) -> list[str]:
        prometheus, skew, now = self._prometheus, self._prometheus.skew, time.time()
        prometheus.measure_skew()
        if prometheus.skew != skew:
            self._fast_until = self._grid_until = 0
        tables = [
            (signals.SATURATION, prometheus.saturation(min(LIVE_SECONDS, now - self._fast_until + _LATE_SECONDS)))
        ]
        refusals = self._add(tables, signals.QUEUE, lambda: prometheus.now(signals.QUEUE))
        self._deliver(Delivery(tables, prometheus.skew))
        self._fast_until = now
        return refusals

    def _poll_grid(self) -> list[str]:
        prometheus, skew = self._prometheus, self._prometheus.skew
        end = time.time() // GRID_SECONDS * GRID_SECONDS
        start = max(self._grid_until + GRID_SECONDS, end - LIVE_SECONDS)
        tables: list[tuple[Query, Tables]] = []
        refusals = []
        for query in signals.LIVE:
            since = end if query.latest_only else start
            refusals += self._add(tables, query, partial(prometheus.grid, query, since, end))
        if prometheus.skew == skew:
            self._deliver(Delivery(tables, skew))
            self._grid_until = end
        return refusals

    @staticmethod
    def _add(tables: list[tuple[Query, Tables]], query: Query, read: Callable[[], Tables]) -> list[str]:
        """One refused query costs only its own figures."""
        try:
            tables.append((query, read()))
        except QueryRefused as error:
            return [str(error)]
        return []
