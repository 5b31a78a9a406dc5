"""One run of the EPP's dispatch loop. Cycles in which nothing can be released are skipped."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from flowcontrol.epp import gate
from flowcontrol.epp.builds import Build
from flowcontrol.epp.config.detectors import Concurrency
from flowcontrol.epp.config.model import Config, QueueLimits
from flowcontrol.forecast import queues, servers
from flowcontrol.forecast.callers import Callers
from flowcontrol.forecast.engines import Flight
from flowcontrol.forecast.servers import Servers
from flowcontrol.forecast.stages import TwoStages
from flowcontrol.forecast.tally import Tally
from flowcontrol.forecast.trace import Request
from flowcontrol.forecast.workload import Workload

CYCLE_SECONDS = 0.001
"""The EPP tries to dispatch one request this often, and also after each arrival."""
SWEEP_SECONDS = 1.0
"""The EPP looks for expired requests this often."""
CHART_POINTS = 100
NOT_MODELLED = (
    "How routing moves the hit rate of the prefix cache",
    "Priorities within a model server, as with propagatePriority",
    "Ordering policies, fairness policies other than round-robin, and eviction of running requests",
    "Several active EPP replicas, and pods that start or fail",
)

_MOST_CACHED_SATURATIONS = 50_000
"""KV use that follows tokens seldom repeats, so a long run would fill the memory."""


class CannotSimulate(ValueError):
    """The forecast would be a guess. The message says why, and is fit to show."""


class _Room:
    """A queue's limit on simulated requests, and what is left of its limit on bytes. Zero means no limit."""

    def __init__(self, limits: QueueLimits, weight: float) -> None:
        self.most_requests = (limits.requests.value or math.inf) / weight
        self.bytes = limits.bytes.value or math.inf


@dataclass(slots=True)
class BandRun:
    """One band's queue during a run, and what became of its requests."""

    priority: int
    queue: queues.Queue
    room: _Room
    ttl: float
    timeout: float
    """After how long its callers give up. Both are infinite if there is none."""
    queued: int = 0
    tallies: defaultdict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    """By tenant. The requests of a warm-up, which arrive before second 0, are left out."""
    depths: list[int] = field(default_factory=list)
    """The queue's length at each of the chart's points."""


def check(config: Config, workload: Workload) -> None:
    """Raises CannotSimulate unless the forecast models everything that decides this config's dispatch."""
    if config.past_limit:
        raise CannotSimulate(f"Poolwatch cannot read the config: {config.past_limit}")
    if config.errors:
        raise CannotSimulate(f"the EPP would refuse the config: {config.errors[0]}")
    if config.gate and config.policy is None:
        named = config.policy_plugin.type if config.policy_plugin else ""
        raise CannotSimulate(f"the policy {named} is not registered, or its parameters are not understood")
    if not config.detector.parts:
        raise CannotSimulate(f"the detector {config.detector.type} is not known")
    modes = {part.concurrency_mode for part in config.detector.parts if isinstance(part, Concurrency)}
    if "tokens" in modes and not workload.knows_tokens:
        raise CannotSimulate("the detector counts tokens, and the workload gives no prompt_tokens")


class Simulation:
    """One seeded run of a workload. It jumps from event to event, and leaves its results in `bands`."""

    def __init__(
        self, config: Config, build: Build, priorities: Sequence[int], workload: Workload, seed: int, weight: float = 1
    ) -> None:
        """If the workload is a share of a pool, each of its requests stands for `weight` real ones."""
        check(config, workload)
        chance = random.Random(seed)
        timeouts = {priority: habit.timeout for priority, habit in workload.habits().items()}
        self.bands = [_band(config, each, build, weight, timeouts.get(each, math.inf)) for each in priorities]
        self.saturations: list[float] = []
        """The saturation at each of the chart's points."""
        self._config = config
        self._priorities = priorities
        self._duration = workload.duration
        self._ranks = {priority: rank for rank, priority in enumerate(priorities)}
        self._weight = weight
        self._cycle_seconds = CYCLE_SECONDS * weight
        self._global_room = _Room(config.global_limits(build), weight)
        self._servers = (
            TwoStages(workload, config, build, chance, self._finish)
            if workload.prefill_endpoints
            else Servers(workload, "both", config, chance, self._finish)
        )
        self._callers = Callers(workload, seed)
        self._sweep_phase = chance.random() * SWEEP_SECONDS
        self._next_sweep = math.inf
        self._next_sample = self._duration / CHART_POINTS
        self._periods_by_saturation: dict[float, list[int | None]] = {}
        self._arrived = 0
        self._queued = 0
        self._first_waiting = 0
        """While anything is queued, the index of the highest band with a queue. Only that band can be released."""

    def batches(self) -> Counter[int]:
        return self._servers.batches()

    def token_gaps(self) -> Mapping[float, int]:
        return self._servers.token_gaps()

    def run(self, requests: Sequence[Request], report: Callable[[float], None]) -> None:
        """Ends when every request has an outcome, or nothing more can happen. `report` may raise to stop it."""
        servers, callers = self._servers, self._callers
        upcoming = iter(requests)
        arrival = next(upcoming, None)
        next_cycle = never = math.inf
        while True:
            # Plain comparisons, as min() would take a tenth of the run.
            outside = next_arrival = arrival.second if arrival else never
            if callers.next_event < outside:
                outside = callers.next_event
            if self._next_sweep < outside:
                outside = self._next_sweep
            if self._next_sample < outside:
                outside = self._next_sample
            now = servers.next_event if servers.next_event < outside else outside
            # Events at the same instant are handled one by one, in this order.
            if next_cycle <= now:
                if next_cycle == never:
                    return
                now = next_cycle
                self._cycle(now)
            elif now == servers.next_event:
                # With no cycle planned, only the saturation or a caller can give the EPP something to do.
                now = self._advance_servers(outside if next_cycle == never else now)
            elif arrival and now == next_arrival:
                self._arrive(arrival)
                arrival = next(upcoming, None)
            elif now == callers.next_event:
                if request := callers.advance():
                    self._arrive(request)
            elif now == self._next_sweep:
                self._sweep(now)
            else:
                self._sample()
                report(len(self.saturations) / CHART_POINTS)
            next_cycle = self._next_open_cycle(now) if self._queued else never

    def _advance_servers(self, until: float) -> float:
        """Handles their next event, and any more before `until` that change nothing here. Returns the last's second."""
        servers, callers = self._servers, self._callers
        saturation = servers.saturation
        while True:
            now = servers.next_event
            servers.advance()
            following = servers.next_event
            if following >= until or following >= callers.next_event or servers.saturation != saturation:
                return now

    def _period(self) -> int | None:
        """The period of the gate of the first waiting band. None while it is gated."""
        saturation = self._servers.saturation
        periods = self._periods_by_saturation.get(saturation)
        if periods is None:
            if len(self._periods_by_saturation) >= _MOST_CACHED_SATURATIONS:
                self._periods_by_saturation.clear()
            gates = gate.gates(self._config.policy, self._priorities, saturation)
            periods = [each.period for each in gates]
            self._periods_by_saturation[saturation] = periods
        return periods[self._first_waiting]

    def _next_open_cycle(self, now: float) -> float:
        """The second of the next cycle that releases a request, if nothing else happens first."""
        period = self._period()
        if period is None:
            return math.inf
        timed_cycles = self._timed_cycles(now)
        cycles_to_wait = period - (timed_cycles + self._arrived) % period
        return (timed_cycles + cycles_to_wait) * self._cycle_seconds

    def _timed_cycles(self, now: float) -> int:
        """The cycles that the timer has started by now. Each arrival starts one more."""
        return math.floor(now / self._cycle_seconds + servers.TICK_TOLERANCE)

    def _cycle(self, now: float) -> None:
        period = self._period()
        if period and (period == 1 or (self._timed_cycles(now) + self._arrived) % period == 0):
            band = self.bands[self._first_waiting]
            request = band.queue.take_next()
            self._left_queue(band, request)
            deadline = request.second + band.timeout
            if now < deadline:
                self._servers.admit(request, now, deadline)
            else:
                self._give_up(band, request, now)

    def _arrive(self, request: Request) -> None:
        rank = self._ranks[request.priority]
        band = self.bands[rank]
        if request.second >= 0:
            band.tallies[request.tenant].sent += 1
        self._arrived += 1
        if not self._config.gate:
            self._admit_without_queue(band, request)
            return
        if self._has_room(band, request):
            self._enqueue(rank, request)
        else:
            self._refuse(band, request)
        if self._queued:
            self._cycle(request.second)

    def _admit_without_queue(self, band: BandRun, request: Request) -> None:
        """With flow control off, a saturated pool sheds negative priorities and lets everything else through."""
        if request.priority < 0 and self._servers.saturation >= 1:
            self._refuse(band, request)
        else:
            self._servers.admit(request, request.second, request.second + band.timeout)

    def _has_room(self, band: BandRun, request: Request) -> bool:
        own, shared = band.room, self._global_room
        if band.queued >= own.most_requests or self._queued >= shared.most_requests:
            return False
        return own.bytes >= request.size and shared.bytes >= request.size

    def _refuse(self, band: BandRun, request: Request) -> None:
        if request.second >= 0:
            band.tallies[request.tenant].refused += 1
        self._callers.turned_away(request, request.second)

    def _give_up(self, band: BandRun, request: Request, now: float) -> None:
        """Counts a request that left the queue unserved, by whichever of the EPP and its caller tired first."""
        if request.second >= 0:
            tally = band.tallies[request.tenant]
            if band.timeout <= band.ttl:
                tally.abandoned += 1
            else:
                tally.expired += 1
        self._callers.turned_away(request, now)

    def _enqueue(self, rank: int, request: Request) -> None:
        band = self.bands[rank]
        if not self._queued or rank < self._first_waiting:
            self._first_waiting = rank
        band.queue.add(request)
        band.queued += 1
        self._queued += 1
        if request.size:
            band.room.bytes -= request.size * self._weight
            self._global_room.bytes -= request.size * self._weight
        if band.queued == 1:
            self._plan_sweep(band)

    def _left_queue(self, band: BandRun, request: Request) -> None:
        band.queued -= 1
        self._queued -= 1
        if request.size:
            band.room.bytes += request.size * self._weight
            self._global_room.bytes += request.size * self._weight
        while self._queued and not self.bands[self._first_waiting].queued:
            self._first_waiting += 1

    def _finish(self, flight: Flight) -> None:
        request = flight.request
        band = self.bands[self._ranks[request.priority]]
        band.tallies[request.tenant].add_finished(flight, self._duration)
        if flight.is_cut:
            self._callers.turned_away(request, flight.finished)
        elif request.is_awaited:
            self._callers.answered(request, flight.finished)

    def _plan_sweep(self, band: BandRun) -> None:
        """Sweeps that would find nothing are skipped."""
        expiry = _first_expiry(band)
        if expiry < self._next_sweep:
            self._next_sweep = servers.next_tick(expiry, SWEEP_SECONDS, self._sweep_phase)

    def _sweep(self, now: float) -> None:
        """TTLs are enforced only here, so a request can still be released up to a second late."""
        self._next_sweep = math.inf
        for band in self.bands:
            while _first_expiry(band) <= now:
                request = band.queue.take_oldest()
                self._left_queue(band, request)
                self._give_up(band, request, now)
            self._plan_sweep(band)

    def _sample(self) -> None:
        self.saturations.append(self._servers.saturation)
        for band in self.bands:
            band.depths.append(band.queued)
        taken = len(self.saturations)
        spacing = self._duration / CHART_POINTS
        self._next_sample = spacing * (taken + 1) if taken < CHART_POINTS else math.inf


def _band(config: Config, priority: int, build: Build, weight: float, timeout: float) -> BandRun:
    limits = config.band_limits(priority, build)
    queue = queues.for_band(config, priority, build)
    return BandRun(priority, queue, _Room(limits, weight), limits.ttl.value or math.inf, timeout)


def _first_expiry(band: BandRun) -> float:
    """The second at which the band's oldest request outlives its TTL, or its caller's patience."""
    if not band.queued:
        return math.inf
    return band.queue.oldest().second + (band.ttl if band.ttl < band.timeout else band.timeout)
