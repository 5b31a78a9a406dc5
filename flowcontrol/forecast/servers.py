"""Simulated model servers, and the saturation that the EPP's detector sees in them."""

import heapq
import math
import random

from flowcontrol.config.detectors import Concurrency, Detector
from flowcontrol.forecast.workload import Workload

POLL_SECONDS = 0.05


def next_multiple(after: float, period: float, phase: float) -> float:
    """The first tick of a timer that is strictly after a time."""
    return phase + (math.floor((after - phase) / period + 1e-6) + 1) * period


class Servers:
    def __init__(self, workload: Workload, detector: Detector, chance: random.Random) -> None:
        self._workload, self._parts, self._chance = workload, detector.parts, chance
        self._polled = detector.utilization is not None or workload.routing == "shortest-queue"
        self._phase = chance.random() * POLL_SECONDS
        self._in_flight = [0] * workload.endpoints
        self._total = 0
        self._slots_busy_until: list[list[float]] = [[] for _ in self._in_flight]
        self._finishing: list[tuple[float, int]] = []
        self._shortest = list(range(workload.endpoints))
        self._utilization = 0.0
        self._next_poll = math.inf
        self._counters = [part for part in self._parts if isinstance(part, Concurrency)]
        self.saturation = 0.0
        self.next_event = math.inf

    def admit(self, now: float, service_seconds: float) -> float:
        """Routes a request, and returns how long it will wait for a slot."""
        if self._workload.routing == "shortest-queue":
            endpoint = self._chance.choice(self._shortest)
        else:
            endpoint = self._least_in_flight()
        busy = self._slots_busy_until[endpoint]
        start = max(now, heapq.heappop(busy)) if len(busy) == self._workload.slots else now
        heapq.heappush(busy, start + service_seconds)
        heapq.heappush(self._finishing, (start + service_seconds, endpoint))
        self._change(now, endpoint, 1)
        return start - now

    def advance(self) -> None:
        """Handles the next poll or the next response."""
        if self.next_event == self._next_poll:
            self._poll()
        else:
            now, endpoint = heapq.heappop(self._finishing)
            self._change(now, endpoint, -1)

    def _least_in_flight(self) -> int:
        least, endpoint = min(self._in_flight), -1
        for _ in range(self._chance.randrange(self._in_flight.count(least)) + 1):
            endpoint = self._in_flight.index(least, endpoint + 1)
        return endpoint

    def _change(self, now: float, endpoint: int, by: int) -> None:
        self._in_flight[endpoint] += by
        self._total += by
        # A poll that would see nothing new is skipped.
        if self._polled and self._next_poll == math.inf:
            self._next_poll = next_multiple(now, POLL_SECONDS, self._phase)
        self._update()

    def _poll(self) -> None:
        """Endpoints that the EPP found together are polled together."""
        slots, kv_when_full = self._workload.slots, self._workload.kv_cache_when_full
        enough = max(slots, min(self._in_flight))
        self._shortest = [endpoint for endpoint, load in enumerate(self._in_flight) if load <= enough]
        self._utilization = max(
            (
                sum(
                    part.score(max(0, load - slots), kv_when_full * min(load, slots) / slots)
                    for load in self._in_flight
                )
                for part in self._parts
                if not isinstance(part, Concurrency)
            ),
            default=0.0,
        ) / len(self._in_flight)
        self._next_poll = math.inf
        self._update()

    def _update(self) -> None:
        self.saturation = self._utilization
        for counter in self._counters:
            self.saturation = max(self.saturation, counter.saturation(self._total, len(self._in_flight)))
        self.next_event = min(self._next_poll, self._finishing[0][0]) if self._finishing else self._next_poll
