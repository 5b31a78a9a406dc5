"""How model servers work through the requests that they are given."""

import heapq
import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from flowcontrol.forecast.trace import Request
from flowcontrol.forecast.workload import Workload


@dataclass(slots=True)
class Flight:
    """A dispatched request. The engine fills in the seconds at which it passes each stage."""

    request: Request
    endpoint: int
    dispatched: float
    deadline: float = math.inf
    """The second at which its caller hangs up."""
    received: float = 0.0
    started: float = 0.0
    first_token: float = 0.0
    finished: float = 0.0
    earlier_wait: float = 0.0
    """Its wait in the queue of a prefill endpoint."""
    is_cut: bool = False
    was_preempted: bool = False
    # What a batching engine keeps of it.
    kv_tokens: int = 0
    """Those that it holds in the KV cache when its prefill ends, before its next token."""
    tokens_left: int = 0
    """Those of its answer that are still to come then."""


Listener = Callable[[Flight], None]


class Engines(ABC):
    """A pool's model servers. An endpoint is its index, from 0."""

    def __init__(self, on_first_token: Listener | None, on_finish: Listener) -> None:
        self._on_first_token = on_first_token
        self._on_finish = on_finish
        self.token_gaps: defaultdict[float, int] = defaultdict(int)
        """The tokens that came after each length of time. Only engines that work in steps know it."""
        self.next_event = math.inf
        """The second at which `advance` is due."""

    @abstractmethod
    def accept(self, flight: Flight, now: float) -> None:
        """Gives a request to its endpoint."""

    @abstractmethod
    def advance(self) -> int:
        """Handles what is due at `next_event`, and returns the endpoint on which it happened."""

    @abstractmethod
    def gauges(self, endpoint: int) -> tuple[int, float]:
        """What a poll reads: the requests that wait, and the share of the KV cache in use."""


class FixedSlots(Engines):
    """Servers that each serve a fixed number of requests at once, first come first served, and never slow down.

    Every request has its first token the same time after it gets a slot.
    """

    def __init__(self, workload: Workload, on_first_token: Listener | None, on_finish: Listener) -> None:
        super().__init__(on_first_token, on_finish)
        self._slots = workload.slots
        self._slowness = 1 + workload.end * workload.doubt
        self._prefill_seconds = workload.prefill_seconds * self._slowness
        self._loads = [0] * workload.endpoints
        self._kv_cache_when_full = workload.kv_cache_when_full
        # For each endpoint, a heap of the times at which its slots come free.
        self._slots_free_at: list[list[float]] = [[] for _ in range(workload.endpoints)]
        # A heap of (second, endpoint, serial, is the last token, flight). Plain tuples, as this is the hottest path.
        self._events: list[tuple[float, int, int, bool, Flight]] = []
        self._accepted = 0

    def accept(self, flight: Flight, now: float) -> None:
        endpoint = flight.endpoint
        slots_free_at = self._slots_free_at[endpoint]
        start = flight.received = now
        if len(slots_free_at) == self._slots:
            free_at = heapq.heappop(slots_free_at)
            if free_at > start:
                start = free_at
        flight.started = start
        end = start + flight.request.service_seconds * self._slowness
        if end > flight.deadline:
            flight.is_cut = True
            end = max(start, flight.deadline)
        flight.finished = end
        first_token = start + self._prefill_seconds
        flight.first_token = first_token if first_token < end else end
        heapq.heappush(slots_free_at, end)
        self._accepted += 1
        if self._on_first_token:
            heapq.heappush(self._events, (flight.first_token, endpoint, self._accepted, False, flight))
        heapq.heappush(self._events, (end, endpoint, self._accepted, True, flight))
        self._loads[endpoint] += 1
        self.next_event = self._events[0][0]

    def advance(self) -> int:
        _, endpoint, _, is_last_token, flight = heapq.heappop(self._events)
        self.next_event = self._events[0][0] if self._events else math.inf
        if is_last_token:
            self._loads[endpoint] -= 1
            self._on_finish(flight)
        elif self._on_first_token:
            self._on_first_token(flight)
        return endpoint

    def gauges(self, endpoint: int) -> tuple[int, float]:
        """KV use follows the busy slots."""
        load = self._loads[endpoint]
        busy = load if load < self._slots else self._slots
        return load - busy, self._kv_cache_when_full * busy / self._slots
