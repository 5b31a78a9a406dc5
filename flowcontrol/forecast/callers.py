"""Callers that react to outcomes: those that wait for an answer before they send again, and those that retry."""

import heapq
import math
import random
from collections import deque

from flowcontrol.forecast import clients
from flowcontrol.forecast.limits import MAX_REQUESTS, WorkloadError
from flowcontrol.forecast.trace import Request
from flowcontrol.forecast.workload import Workload

_Group = tuple[int, str]
"""A priority and a tenant."""

_TURNAROUND_SECONDS = 0.002
"""A caller takes up to this long to send, so that those who are ready together come in no fixed order."""


class Callers:
    """One run's callers. When a level rises, new ones start at once. When it falls, some leave as they are answered."""

    def __init__(self, workload: Workload, seed: int) -> None:
        self._duration = workload.duration
        self._retry_seconds = workload.retry_seconds
        self._shape = workload.shape()
        self._chance = random.Random(f"{seed}/clients")
        self._levels = deque(clients.in_order(workload.clients, self._duration))
        self._surplus: dict[_Group, int] = {}
        """How many more callers are present than the level asks for."""
        self._wanted: dict[_Group, int] = {}
        self._ready: list[tuple[float, _Group]] = []
        """A heap of the callers that are about to send."""
        self._retries: list[Request] = []
        """A heap of the requests that are to be sent again."""
        self._habits = workload.habits()
        self._sent = 0
        self.next_event = math.inf
        """The second at which `advance` is due."""
        self._plan()

    def advance(self) -> Request | None:
        """Handles the next change of level or the next caller's turn, and returns the request if one is sent."""
        now = self.next_event
        request = None
        if self._levels and self._levels[0].second == now:
            self._change_level(now)
        elif self._retries and self._retries[0].second == now:
            request = heapq.heappop(self._retries)
        else:
            request = self._take_turn(now)
        self._plan()
        return request

    def answered(self, request: Request, now: float) -> None:
        self._get_ready((request.priority, request.tenant), now)

    def turned_away(self, request: Request, now: float) -> None:
        """The request was refused, expired or timed out."""
        again = now + self._retry_seconds
        if request.is_awaited:
            self._get_ready((request.priority, request.tenant), again)
        elif request.attempt < self._habits[request.priority].retries and again < self._duration:
            self._count_request()
            heapq.heappush(self._retries, request._replace(second=again, attempt=request.attempt + 1))
            self.next_event = min(self.next_event, again)

    def _count_request(self) -> None:
        self._sent += 1
        if self._sent > MAX_REQUESTS:
            raise WorkloadError(f"the clients send more than the limit of {MAX_REQUESTS:,} requests; shorten the run")

    def _change_level(self, now: float) -> None:
        level = self._levels.popleft()
        group = level.priority, level.tenant
        surplus = self._surplus.get(group, 0) + self._wanted.get(group, 0) - level.open_requests
        self._wanted[group] = level.open_requests
        self._surplus[group] = max(0, surplus)
        for _ in range(-surplus):
            self._get_ready(group, now)

    def _take_turn(self, now: float) -> Request | None:
        _, group = heapq.heappop(self._ready)
        if now >= self._duration:
            return None
        if self._surplus[group]:
            self._surplus[group] -= 1
            return None
        self._count_request()
        priority, tenant = group
        return self._shape.draw(self._chance, now, priority, tenant, is_awaited=True)

    def _get_ready(self, group: _Group, earliest: float) -> None:
        second = earliest + self._chance.random() * _TURNAROUND_SECONDS
        heapq.heappush(self._ready, (second, group))
        if second < self.next_event:
            self.next_event = second

    def _plan(self) -> None:
        self.next_event = self._ready[0][0] if self._ready else math.inf
        if self._levels and self._levels[0].second < self.next_event:
            self.next_event = self._levels[0].second
        if self._retries and self._retries[0].second < self.next_event:
            self.next_event = self._retries[0].second
