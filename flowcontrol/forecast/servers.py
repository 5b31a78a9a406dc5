"""The simulated model servers as the EPP sees them."""

import math
import random
from collections import Counter
from collections.abc import Mapping

from flowcontrol.epp.config.detectors import Concurrency, Utilization
from flowcontrol.epp.config.model import Config
from flowcontrol.forecast.batching import ContinuousBatching
from flowcontrol.forecast.engines import Engines, FixedSlots, Flight, Listener
from flowcontrol.forecast.tokens import TokenCounter
from flowcontrol.forecast.trace import Request
from flowcontrol.forecast.workload import Stage, Workload

POLL_SECONDS = 0.05
"""How often the EPP reads the model servers' metrics, by default."""

_UTILIZATION_LEVELS = 1000
"""KV use that follows tokens never repeats. Rounding it down spares asking the policy anew after every poll."""

TICK_TOLERANCE = 1e-6
"""As a share of the period. A time that rounding left just short of a tick counts as that tick."""


class Servers:
    """Routes requests to endpoints, and keeps the saturation that the detector reads from them.

    The EPP knows at once what it has in flight, but learns of queues and KV cache only when it polls.
    """

    def __init__(
        self, workload: Workload, stage: Stage, config: Config, chance: random.Random, on_finish: Listener
    ) -> None:
        self.endpoints = endpoints = workload.endpoints_of(stage)
        self._chance = chance
        self._on_finish = on_finish
        self._routes_by_queue = workload.routing == "shortest-queue"

        parts = config.detector.parts_of(stage)
        counters = [part for part in parts if isinstance(part, Concurrency)]
        by_tokens = [each for each in counters if each.concurrency_mode != "requests" and workload.knows_tokens]
        self._token_counters = [TokenCounter(each, config, workload, endpoints) for each in by_tokens]
        by_requests = [each for each in counters if each not in by_tokens]
        self._most_in_flight = min((each.max_concurrency * endpoints for each in by_requests), default=0)
        self._in_flight = [0] * endpoints
        self._total_in_flight = 0

        scorers = [part for part in parts if isinstance(part, Utilization)]
        on_first_token = self._first_token if by_tokens else None
        self._engines: Engines
        if workload.engine:
            self._engines = ContinuousBatching(workload, stage, on_first_token, self._finish)
            if scorers:
                self._engines.follow_kv_use()
        else:
            self._engines = FixedSlots(workload, on_first_token, self._finish)
        self._rounds_utilization = bool(workload.engine)
        self._needs_polls = self._routes_by_queue or bool(scorers)
        self._poll_phase = chance.random() * POLL_SECONDS
        self._next_poll = math.inf
        self._changed_since_poll: set[int] = set()
        # What the latest poll saw.
        self._waiting = [0] * endpoints
        self._scores = [(scorer, [0.0] * endpoints) for scorer in scorers]
        self._shortest_queues = list(range(endpoints))
        self._utilization = 0.0

        self.saturation = 0.0
        self.next_event = math.inf
        """The second at which `advance` is due."""

    def batches(self) -> Counter[int]:
        """How many requests finished while the mean batch had each size. Empty for fixed slots."""
        return self._engines.batches() if isinstance(self._engines, ContinuousBatching) else Counter()

    def token_gaps(self) -> Mapping[float, int]:
        return self._engines.token_gaps

    def admit(self, request: Request, now: float, deadline: float) -> None:
        self.hand_over(self.reserve(request, now, deadline), now)

    def reserve(self, request: Request, now: float, deadline: float) -> Flight:
        """Picks an endpoint, on which the request counts from now on."""
        flight = Flight(request, self._route(), now, deadline)
        self._in_flight[flight.endpoint] += 1
        self._total_in_flight += 1
        for counter in self._token_counters:
            counter.dispatched(flight)
        self._update_saturation()
        return flight

    def hand_over(self, flight: Flight, now: float) -> None:
        self._engines.accept(flight, now)
        self._changed(flight.endpoint, now)

    def advance(self) -> None:
        """Handles the next poll, or the next event in a model server."""
        now = self.next_event
        if now == self._next_poll:
            self._poll()
        else:
            self._changed(self._engines.advance(), now)

    def _first_token(self, flight: Flight) -> None:
        for counter in self._token_counters:
            counter.first_token(flight)
        self._update_saturation()

    def _finish(self, flight: Flight) -> None:
        self._in_flight[flight.endpoint] -= 1
        self._total_in_flight -= 1
        for counter in self._token_counters:
            counter.finished(flight)
        self._update_saturation()
        self._on_finish(flight)

    def _route(self) -> int:
        """The endpoint for a request. Ties are broken by chance."""
        if self._routes_by_queue:
            return self._chance.choice(self._shortest_queues)
        # In a large pool, count() and index() are far quicker than listing the ties.
        in_flight = self._in_flight
        least = min(in_flight)
        ties_to_skip = self._chance.randrange(in_flight.count(least))
        endpoint = in_flight.index(least)
        for _ in range(ties_to_skip):
            endpoint = in_flight.index(least, endpoint + 1)
        return endpoint

    def _changed(self, endpoint: int, now: float) -> None:
        """Only a change plans a poll, so polls that would see nothing new are skipped."""
        if self._needs_polls:
            if not self._changed_since_poll:
                self._next_poll = next_tick(now, POLL_SECONDS, self._poll_phase)
            self._changed_since_poll.add(endpoint)
        in_engine = self._engines.next_event
        self.next_event = in_engine if in_engine < self._next_poll else self._next_poll

    def _poll(self) -> None:
        """Reads every endpoint at once: those that the EPP found together are polled together."""
        for endpoint in self._changed_since_poll:
            waiting, kv_cache = self._engines.gauges(endpoint)
            self._waiting[endpoint] = waiting
            for scorer, scores in self._scores:
                scores[endpoint] = scorer.score(waiting, kv_cache)
        self._changed_since_poll.clear()
        if self._routes_by_queue:
            shortest = min(self._waiting)
            self._shortest_queues = [endpoint for endpoint, queue in enumerate(self._waiting) if queue == shortest]
        self._utilization = 0.0
        for _, scores in self._scores:
            self._utilization = max(self._utilization, sum(scores) / self.endpoints)
        if self._rounds_utilization:
            self._utilization = int(self._utilization * _UTILIZATION_LEVELS) / _UTILIZATION_LEVELS
        self._update_saturation()
        self._next_poll = math.inf
        self.next_event = self._engines.next_event

    def _update_saturation(self) -> None:
        """The largest of the detector's parts. It is read too often to be a property."""
        saturation = self._utilization
        if self._most_in_flight:
            by_requests = self._total_in_flight / self._most_in_flight
            if by_requests > saturation:
                saturation = by_requests
        for counter in self._token_counters:
            if counter.saturation > saturation:
                saturation = counter.saturation
        self.saturation = saturation


def next_tick(after: float, period: float, phase: float) -> float:
    """The first tick of a timer that is strictly after a time."""
    last_tick = math.floor((after - phase) / period + TICK_TOLERANCE)
    return phase + (last_tick + 1) * period
