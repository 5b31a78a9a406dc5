"""How long a pool held its pods and their GPUs, and whose work filled that time."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from flowcontrol import spans
from flowcontrol.history.pool import PoolHistory
from flowcontrol.history.timeline import Timeline
from flowcontrol.history.why.series import PROMPT_TOKEN_COST
from flowcontrol.measures.counters import MINUTE
from flowcontrol.prometheus.names import Signal
from flowcontrol.review.usage.amounts import IDLE, UNATTRIBUTED, UNOBSERVED, Amounts, User, added
from flowcontrol.review.usage.counting import Steps
from flowcontrol.spans import Span
from pools.facts import ModelPod, PoolFacts


class Held(NamedTuple):
    """A pool's time in one step."""

    busy: Amounts
    idle: Amounts
    unobserved: Amounts
    unsure: Amounts
    """The EPP was scraped, but does not say what the engines ran."""


def is_gpu(resource: str) -> bool:
    return resource.endswith("/gpu") or resource.startswith("gpu.intel.com/")


def held(past: PoolHistory, steps: Sequence[Span]) -> list[Held]:
    """By the pods on record, and where there is no record by the EPP's count of Ready endpoints."""
    endpoints, running = past.gauge(Signal.READY), past.gauge(Signal.ENGINE_RUNNING)
    sizes = _Sizes(past.timeline)
    found = []
    for step in steps:
        # Each is a number of seconds of some size, since there are too many cells to make Amounts of.
        units: dict[tuple[str, Amounts], float] = defaultdict(float)
        for time, seconds, index in _cells(past, step):
            ready, each_runs = (None, None) if index is None else (endpoints[index], running[index])
            size, ready_share = sizes.at(time, ready)
            if ready is None or (ready and each_runs is None):
                units["unobserved" if ready is None else "unsure", size] += seconds
            else:
                busy = min(1, each_runs or 0) * ready_share
                units["busy", size] += seconds * busy
                units["idle", size] += seconds * (1 - busy)
        parts = (
            [_times(size, count) for (each, size), count in units.items() if each == name] for name in Held._fields
        )
        found.append(Held(*map(added, parts)))
    return found


def _cells(past: PoolHistory, step: Span) -> Iterator[tuple[float, float, int | None]]:
    """The parts of a step: a time in each, its seconds, and its cell if the history covers it."""
    for seen in spans.within([step], Span(past.start, past.end)):
        # The first cell may begin after the history does.
        if (lead := min(seen.end, past.axis.start) - seen.start) > 0:
            yield seen.start, lead, 0
        for index, seconds in past.axis.overlaps(*seen):
            yield past.axis.time(index) + seconds / 2, seconds, index
    if past.timeline.entries:
        for unseen in spans.within([Span(step.start, past.start), Span(past.end, step.end)], step):
            for part in spans.cut(unseen, MINUTE):
                yield part.start + part.seconds / 2, part.seconds, None


class _Sizes:
    """What a pool holds in a second. Pools with the same pods take equal parts of them."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._every_pod = list(timeline.all_pods.values())
        self._known: dict[tuple[int, float | None, int | None], tuple[Amounts, float]] = {}
        self._births = sorted(pod.created or math.inf for pod in self._every_pod)

    def at(self, time: float, ready: float | None) -> tuple[Amounts, float]:
        """With the share of it that is Ready. Any other pod holds its GPUs, and does no work."""
        facts, stands_in = self._timeline.at(time)
        is_recorded = not stands_in and facts.pods is not None
        key = id(facts), ready, None if is_recorded else bisect_right(self._births, time)
        if key not in self._known:
            self._known[key] = self._size(facts, ready, None if is_recorded else time)
        return self._known[key]

    def _size(self, facts: PoolFacts, ready: float | None, unrecorded: float | None) -> tuple[Amounts, float]:
        placed = [pod for pod in facts.pods or () if pod.node or pod.ready]
        typical = placed or self._every_pod
        ports = sum(len(pod.ports) for pod in typical)
        each = _times(_of_pods(typical), 1 / ports) if ports else Amounts(pod_seconds=1, seconds_without_gpus=1)
        serving = _times(each, ready or 0)
        size = _of_pods(placed)
        if unrecorded is not None:
            # Today's pods that already existed are a floor, as the EPP counts only those that it can reach.
            older = _of_pods(pod for pod in placed if ready is not None and (pod.created or math.inf) <= unrecorded)
            size = max(serving, older, key=lambda amounts: amounts.pod_seconds)
        share = 1 / (1 + len(facts.shares_pods_with or ()))
        return _times(size, share), min(1, serving.pod_seconds / (size.pod_seconds or 1))


def _of_pods(pods: Iterable[ModelPod]) -> Amounts:
    """A pod that asks for no GPU may get one in another way, so its GPUs are not known."""
    gpus = [sum(count for name, count in pod.accelerators or () if is_gpu(name)) for pod in pods]
    return Amounts(pod_seconds=len(gpus), gpu_seconds=sum(gpus), seconds_without_gpus=gpus.count(0))


def _times(amounts: Amounts, factor: float) -> Amounts:
    return Amounts(*(each * factor for each in amounts))


def shared(counted: Steps, times: Sequence[Held]) -> Steps:
    """The users' amounts, with their part of each step's time."""
    work = _work(counted)
    parts: dict[User, list[list[Amounts]]] = defaultdict(lambda: [[] for _ in times])
    last_with_work = max((index for each in work.values() for index, own in enumerate(each) if own), default=None)
    waiting: list[Amounts] = []
    for index, time in enumerate(times):
        has_work = any(each[index] for each in work.values())
        parts[UNOBSERVED][index].append(time.unobserved)
        parts[IDLE][index] += [time.idle] if has_work else [time.idle, time.unsure]
        waiting += [time.busy, time.unsure] if has_work else [time.busy]
        if last_with_work is None:
            parts[UNATTRIBUTED][index] += waiting
        # Tokens are counted when an answer ends, so a step's work may show only in a later one.
        elif has_work or index > last_with_work:
            weights = {user: each[min(index, last_with_work)] for user, each in work.items()}
            busy, total = added(waiting), sum(weights.values())
            for user, weight in weights.items():
                if weight:
                    parts[user][index].append(_times(busy, weight / total))
        else:
            continue
        waiting = []
    for user, amounts in counted.items():
        for step, own in zip(parts[user], amounts, strict=True):
            step.append(own)
    return {user: list(map(added, steps)) for user, steps in parts.items()}


def _work(counted: Steps) -> dict[User, list[float]]:
    """A request whose tokens were not counted weighs as much as its tenant's others, or else as the pool's."""

    def of_tokens(amounts: Amounts) -> float:
        return amounts.output + PROMPT_TOKEN_COST * max(0, amounts.input - amounts.cached)

    totals = {user: added(steps) for user, steps in counted.items()}
    # Where no tenant's tokens are known, the pool's own would count the same requests again.
    with_tokens = added(total for total in totals.values() if total.metered and total.served)
    of_a_request = of_tokens(with_tokens) / (with_tokens.metered or 1) or 1
    work = {}
    for user, steps in counted.items():
        total = totals[user]
        if total.metered and total.served:
            scale = 1 + total.unmetered / total.metered
            work[user] = [scale * of_tokens(each) for each in steps]
        else:
            work[user] = [of_a_request * each.served for each in steps]
    return work
