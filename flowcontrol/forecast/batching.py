"""Model servers that batch continuously, as vLLM and SGLang do.

A server works in steps. Each gives one token to every request that is decoding, and prefills new prompts up to a budget
of tokens. A fuller batch and more prompt tokens make a step longer for everybody. Steps that are all alike form a
*stretch*, which is one event however long it is.
"""

import heapq
import math
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from functools import lru_cache

from flowcontrol.forecast.engines import Engines, Flight, Listener
from flowcontrol.forecast.fit import EngineModel
from flowcontrol.forecast.workload import Stage, Workload

_KV_RESOLUTION = 0.01
"""A stretch ends when answers have filled this much more of the KV cache, so that polls see it grow."""
_MEAN_SECONDS = 20
"""Measurements are means over time, so batches are averaged too before they are compared with them."""


@dataclass(slots=True)
class _Server:
    """One endpoint. A request goes from `inbound` to `waiting`, then through its prefill, and then to `decoding`."""

    inbound: deque[Flight] = field(default_factory=deque)
    waiting: deque[Flight] = field(default_factory=deque)
    prefilled: list[Flight] = field(default_factory=list)
    """Those whose prefill ends with the current stretch."""
    partly_prefilled: Flight | None = None
    prompt_tokens_left: int = 0
    """Of that request, after the current stretch."""
    decoding: list[tuple[int, int, Flight]] = field(default_factory=list)
    """A heap of (the step that gives its last token, serial, flight)."""
    running: int = 0
    kv_tokens: int = 0
    steps_done: int = 0
    # The current stretch. An idle server has one of no steps.
    began: float = 0.0
    steps: int = 0
    step_seconds: float = 0.0
    only_decodes: bool = True
    ends: float = math.inf


class ContinuousBatching(Engines):
    """Servers whose steps cost what a fitted model says. They admit requests first come first served.

    When the KV cache is full, the newest request goes back to the head of the queue, and is prefilled anew.
    """

    def __init__(self, workload: Workload, stage: Stage, on_first_token: Listener | None, on_finish: Listener) -> None:
        super().__init__(on_first_token, on_finish)
        model = workload.model_of(stage)
        self._delay = model.delay
        self._per_prompt_token = model.per_prompt_token
        self._step_seconds = _step_seconds_by_batch(model, workload.slots)
        self._is_prefilled_elsewhere = stage == "decode"
        self._prefix_sharing = workload.prefix_sharing
        self._slots = workload.slots
        self._budget = workload.max_batched_tokens
        self._kv_limit = workload.kv_cache_tokens or math.inf
        self._kv_size = _kv_cache_size(workload)
        self._kv_resolution = math.inf
        self._servers = [_Server() for _ in range(workload.endpoints_of(stage))]
        # A heap of (second, endpoint). An entry is left behind when its stretch is cut short.
        self._events: list[tuple[float, int]] = []
        self._serial = 0
        self._batches_by_period: defaultdict[float, list[int]] = defaultdict(list)

    def follow_kv_use(self) -> None:
        """Keeps the KV gauge current. That takes more events, and only some detectors read it."""
        self._kv_resolution = _KV_RESOLUTION * self._kv_size

    def batches(self) -> Counter[int]:
        """How many requests finished while the mean batch had each size."""
        found: Counter[int] = Counter()
        for sizes in self._batches_by_period.values():
            found[round(sum(sizes) / len(sizes))] += len(sizes)
        return found

    def accept(self, flight: Flight, now: float) -> None:
        endpoint, request = flight.endpoint, flight.request
        server = self._servers[endpoint]
        flight.received = now + self._delay
        flight.kv_tokens = request.prompt_tokens - int(request.cached_tokens * self._prefix_sharing)
        flight.tokens_left = request.output_tokens
        server.inbound.append(flight)
        planned_end = server.ends
        _cut_short(server, flight.received)
        if server.ends < planned_end:
            heapq.heappush(self._events, (server.ends, endpoint))
            self.next_event = self._events[0][0]

    def advance(self) -> int:
        events, servers = self._events, self._servers
        now, endpoint = events[0]
        server = servers[endpoint]
        self._end_stretch(server, now)
        self._begin_stretch(server, now)
        if server.steps or server.inbound:
            heapq.heapreplace(events, (server.ends, endpoint))
        else:
            heapq.heappop(events)
        while events and events[0][0] != servers[events[0][1]].ends:
            heapq.heappop(events)
        self.next_event = events[0][0] if events else math.inf
        return endpoint

    def gauges(self, endpoint: int) -> tuple[int, float]:
        """As of the last step that changed them, which is when a real engine publishes its own."""
        server = self._servers[endpoint]
        used = server.kv_tokens / self._kv_size
        return len(server.waiting), used if used < 1 else 1.0

    def _end_stretch(self, server: _Server, now: float) -> None:
        decoding = server.decoding
        server.steps_done = step = server.steps_done + server.steps
        tokens = server.steps * len(decoding)
        server.kv_tokens += tokens
        if now >= 0:
            self.token_gaps[server.step_seconds] += tokens
        if server.prefilled:
            for flight in server.prefilled:
                self._begin_decoding(server, flight, now)
            server.prefilled.clear()
        batch = server.running
        while decoding and decoding[0][0] <= step:
            flight = heapq.heappop(decoding)[2]
            server.running -= 1
            server.kv_tokens -= flight.kv_tokens + flight.tokens_left
            self._batches_by_period[now // _MEAN_SECONDS].append(batch)
            flight.finished = now
            if now > flight.deadline:
                flight.is_cut = True
            self._on_finish(flight)

    def _begin_decoding(self, server: _Server, flight: Flight, now: float) -> None:
        # Steps with no prompts are the quickest, so an answer that these cannot end in time is surely cut.
        steps_in_time = (flight.deadline - now) / self._step_seconds[server.running]
        if steps_in_time < flight.tokens_left - 1:
            flight.is_cut = True
            flight.tokens_left = max(1, math.ceil(steps_in_time))
        server.kv_tokens += 1
        self._serial += 1
        heapq.heappush(server.decoding, (server.steps_done + flight.tokens_left - 1, self._serial, flight))
        if not flight.was_preempted:
            flight.first_token = now
            if self._on_first_token:
                self._on_first_token(flight)

    def _begin_stretch(self, server: _Server, now: float) -> None:
        inbound, decoding = server.inbound, server.decoding
        while inbound and inbound[0].received <= now:
            server.waiting.append(inbound.popleft())
        while server.kv_tokens + len(decoding) > self._kv_limit and len(decoding) > 1:
            _preempt_newest(server)
        prompt_tokens = self._schedule_prompts(server, now) if server.waiting or server.partly_prefilled else 0

        if server.prefilled or not server.running:
            steps = 1 if server.running else 0
        else:
            steps = self._like_steps(server, len(decoding), prompt_tokens)
        server.began = now
        server.steps = steps
        server.only_decodes = not prompt_tokens
        server.step_seconds = seconds = self._step_seconds[server.running] + self._per_prompt_token * prompt_tokens
        server.ends = now + steps * seconds if steps else math.inf
        if inbound and not prompt_tokens:
            _cut_short(server, inbound[0].received)

    def _like_steps(self, server: _Server, decoding: int, prompt_tokens: int) -> int:
        """How many steps pass before a request finishes, a long prompt nears its end, or KV use has moved much."""
        steps = server.decoding[0][0] - server.steps_done if decoding else server.prompt_tokens_left
        if decoding > 1 and steps * decoding > self._kv_limit - server.kv_tokens:
            steps = max(1, int(self._kv_limit - server.kv_tokens) // decoding)
        if prompt_tokens:
            # The first of these steps is already taken off what is left.
            steps = min(steps, 1 + (server.prompt_tokens_left - 1) // self._budget)
            server.prompt_tokens_left -= (steps - 1) * self._budget
        elif steps * decoding > self._kv_resolution and server.kv_tokens < self._kv_size:
            steps = math.ceil(self._kv_resolution / decoding)
        return steps

    def _schedule_prompts(self, server: _Server, now: float) -> int:
        """Fills one step's budget, and returns the tokens used. The last prompt may fit only in part."""
        budget = self._budget
        while budget and (server.waiting or server.partly_prefilled):
            flight = server.partly_prefilled or self._admit(server, now)
            if flight is None:
                break
            if server.prompt_tokens_left > budget:
                server.prompt_tokens_left -= budget
                server.partly_prefilled = flight
                return self._budget
            budget -= server.prompt_tokens_left
            server.partly_prefilled = None
            server.prefilled.append(flight)
        return self._budget - budget

    def _admit(self, server: _Server, now: float) -> Flight | None:
        """Starts the first waiting request, if there is a slot for it and room in the KV cache."""
        while server.waiting and server.waiting[0].deadline < now:
            self._drop(server.waiting.popleft(), now)
        if not server.waiting or server.running == self._slots:
            return None
        flight = server.waiting[0]
        if server.kv_tokens + flight.kv_tokens + server.running >= self._kv_limit and server.running:
            return None
        server.waiting.popleft()
        server.running += 1
        server.kv_tokens += flight.kv_tokens
        if flight.was_preempted:
            server.prompt_tokens_left = flight.kv_tokens
            return flight
        flight.started = now
        request = flight.request
        uncached = 1 if self._is_prefilled_elsewhere else request.prompt_tokens - request.cached_tokens
        server.prompt_tokens_left = uncached or 1
        return flight

    def _drop(self, flight: Flight, now: float) -> None:
        """Ends a waiting request whose caller has hung up."""
        flight.is_cut = True
        flight.finished = now
        if not flight.was_preempted:
            flight.started = flight.first_token = now
            if self._on_first_token:
                self._on_first_token(flight)
        self._on_finish(flight)


@lru_cache(maxsize=8)
def _step_seconds_by_batch(model: EngineModel, slots: int) -> list[float]:
    return [model.step_seconds(batch) for batch in range(slots + 1)]


def _preempt_newest(server: _Server) -> None:
    newest = max(server.decoding, key=lambda entry: entry[1])
    server.decoding.remove(newest)
    heapq.heapify(server.decoding)
    last_step, _, flight = newest
    left = last_step - server.steps_done
    flight.kv_tokens += flight.tokens_left - left
    flight.tokens_left = left
    flight.was_preempted = True
    server.kv_tokens -= flight.kv_tokens
    server.running -= 1
    server.waiting.appendleft(flight)


def _cut_short(server: _Server, received: float) -> None:
    """Ends the stretch with the step during which a request comes in. An idle server starts on it at once."""
    if not server.steps:
        server.ends = min(server.ends, received)
    elif server.only_decodes and received < server.ends:
        steps = int((received - server.began) / server.step_seconds) + 1
        if steps < server.steps:
            server.steps = steps
            server.ends = max(received, server.began + steps * server.step_seconds)


def _kv_cache_size(workload: Workload) -> float:
    """The KV cache's tokens. If not given, a whole request in every slot fills `kv_cache_when_full` of it."""
    if workload.kv_cache_tokens:
        return workload.kv_cache_tokens
    if not workload.kv_cache_when_full:
        return math.inf
    lengths = workload.mean_lengths()
    return workload.slots * (lengths.prompt + lengths.output) / workload.kv_cache_when_full
