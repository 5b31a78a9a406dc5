"""A set-up's choices, and the edits to a config that make them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from flowcontrol.diagnosis.goals import MEASURES, Goal
from flowcontrol.epp.config import detectors
from flowcontrol.forecast.workload import Workload
from flowcontrol.policies import builtin
from flowcontrol.whatif import queues
from flowcontrol.whatif.edits import Choice
from flowcontrol.whatif.queues import QueueEdit
from flowcontrol.whatif.scenario import Comparison, Scenario
from flowcontrol.whatif.tune.curve import Point

TTL_OVER_GOAL = 3
"""A goal is on a percentile or a mean, so a TTL at the goal itself would lose the slowest requests of a good day."""
USUAL_TTL_SECONDS = 60
_SHORTEST_TTL_SECONDS = 5
_LEAST_CAP = 50
_LEAST_THROUGHPUT = 1e-6
_MOST_HEADROOM = 0.2
_NOTABLE_CACHED_SHARE = 0.2
_OF_A_SETUP = {"maxconcurrency", "concurrencymode", "maxtokenconcurrency", "headroom"}


@dataclass(frozen=True, slots=True)
class Queue:
    ttl_seconds: int
    max_requests: int


@dataclass(frozen=True, slots=True)
class SetUp:
    limit: int
    min_ceiling: float
    """That of the lowest band. With 1, none is held back."""
    queues: Mapping[int, Queue]
    max_tokens: int | None = None
    """With this the detector's mode is hybrid."""
    headroom: float = 0

    @property
    def mode(self) -> str:
        return "hybrid" if self.max_tokens else "requests"

    def scenario(self, given: Comparison) -> Scenario:
        """The given scenario, with this set-up in place of its detector, policy, TTLs and caps."""
        scenario, build = given.scenario, given.baseline.build
        has_band_ttls = _has_band_ttls(given)
        band_queues = {
            priority: replace(
                scenario.band_queues.get(priority, QueueEdit()),
                requests=str(queue.max_requests),
                ttl=f"{queue.ttl_seconds}s" if has_band_ttls else None,
            )
            for priority, queue in self.queues.items()
        }
        pool_queue = scenario.queue
        if not has_band_ttls:
            pool_queue = replace(pool_queue, ttl=f"{max(each.ttl_seconds for each in self.queues.values())}s")
        # A flood that filled the pool's queue would have the higher bands refused.
        in_all = sum(each.max_requests for each in self.queues.values())
        if (given.candidate.config.global_limits(build).requests.value or math.inf) < in_all:
            pool_queue = replace(pool_queue, requests=str(in_all))
        is_new = set(self.queues) - set(given.candidate.priorities)
        return replace(
            scenario,
            enable=True,
            detector=self._detector(given),
            policy=self._policy(),
            priorities=tuple(self.queues) if is_new else scenario.priorities,
            queue=pool_queue,
            band_queues=band_queues,
        )

    def _policy(self) -> Choice:
        if self.min_ceiling == 1:
            return Choice(builtin.STATIC)
        return Choice(builtin.HOLDBACK, {"minCeiling": self.min_ceiling})

    def _detector(self, given: Comparison) -> Choice:
        """Parameters that a set-up does not choose stay as they are written."""
        declared = [each for each in given.base.plugins.values() if each.type == detectors.CONCURRENCY]
        active = [each for each in declared if each.name == given.base.detector.name]
        written = (active or declared)[0].written if declared else {}
        parameters = {name: value for name, value in written.items() if name.lower() not in _OF_A_SETUP}
        parameters["maxConcurrency"] = self.limit
        if self.max_tokens:
            parameters |= {"concurrencyMode": "hybrid", "maxTokenConcurrency": self.max_tokens}
        if self.headroom:
            parameters["headroom"] = self.headroom
        return Choice(detectors.CONCURRENCY, parameters)


def headroom(workload: Workload, limit: int, most: int) -> float:
    """Lets a pod that has a request's prefix take more than its share, but no more than the `most` that it can."""
    lengths = workload.mean_lengths()
    if lengths.cached <= _NOTABLE_CACHED_SHARE * lengths.prompt:
        return 0.0
    return math.floor(10 * min(_MOST_HEADROOM, max(0, most / limit - 1))) / 10


def queues_for(
    given: Comparison, priorities: Sequence[int], aims: Sequence[Goal], peak: Workload, point: Point
) -> dict[int, Queue]:
    """No queue holds more than the pool could serve within its TTL: a refusal now is kinder than an expiry later."""
    run_seconds = min(point.limit, peak.slots) * peak.endpoints / max(point.throughput, _LEAST_THROUGHPUT)
    ttls = {priority: _ttl(given, priority, aims, run_seconds) for priority in priorities}
    # A request that leaves the queue too late to finish only takes the place of one that could.
    latest = {each: (habit.timeout - run_seconds) / 2 for each, habit in peak.habits().items()}
    if not _has_band_ttls(given):
        ttls = dict.fromkeys(priorities, max(ttls[priority] for priority in peak.busy_priorities))
        latest = dict.fromkeys(priorities, min(latest.values()))
    ttls = {priority: max(1, math.floor(min(ttl, latest.get(priority, math.inf)))) for priority, ttl in ttls.items()}
    found = {}
    for priority, ttl in ttls.items():
        waiting = sum(each.open_requests for each in peak.clients if each.priority == priority)
        found[priority] = Queue(ttl, rounded_up(max(point.throughput * ttl, waiting, _LEAST_CAP)))
    return found


def rounded_up(number: float) -> int:
    """To two digits."""
    unit: int = 10 ** max(0, math.floor(math.log10(number)) - 1)
    return math.ceil(number / unit) * unit


def _has_band_ttls(given: Comparison) -> bool:
    return "ttl" in queues.settable(given.baseline.build, per_band=True)


def _ttl(given: Comparison, priority: int, aims: Sequence[Goal], run_seconds: float) -> int:
    """Places come free only as requests end, so a band waits at least that long. A written TTL tells of its callers."""
    limits = [
        goal.limit
        for goal in aims
        if goal.priority == priority and MEASURES[goal.measure].is_time and not goal.measure.startswith("itl")
    ]
    wanted = max(TTL_OVER_GOAL * max(limits), _SHORTEST_TTL_SECONDS) if limits else USUAL_TTL_SECONDS
    wanted = max(wanted, run_seconds)
    written = given.candidate.config.band_limits(priority, given.baseline.build).ttl
    if written.explicit and written.value and written.value >= max(limits, default=0):
        wanted = min(wanted, written.value) if limits else written.value
    return math.ceil(wanted)
