"""What was recorded about a pool, what stands in where nothing was, and how two of its states differ."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import compress, count, pairwise
from operator import attrgetter, is_not
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from flowcontrol.diagnosis import memory
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.diagnosis.episodes import Episode
from flowcontrol.diagnosis.memory import Memory, OpenFinding
from pools.facts import ModelPod, PoolFacts

_UNWATCHED_SECONDS = 120

ChangeKind = Literal[
    "config", "policy", "objective", "restart", "rollout", "endpoints", "raised", "ongoing", "unobserved", "cleared"
]


@dataclass(frozen=True, slots=True)
class Change:
    """One thing that happened to a pool."""

    time: float
    kind: ChangeKind
    text: str
    diff: str = ""
    inferred: bool = False
    """Not seen as it happened, but worked out from timestamps or series."""
    code: str = ""
    """Of the finding that was raised or cleared."""
    is_creation: bool = False


class Turnover(NamedTuple):
    """The pods that went and came between two states of a pool.

    A pod that changed is in both, as it was and as it is. So may be one that is equal but not the same object.
    """

    went: list[ModelPod]
    came: list[ModelPod]


def turnover_between(before: PoolFacts, after: PoolFacts) -> Turnover:
    old, new = before.pods or (), after.pods or ()
    shared = _shared_lead(old, new, min(len(old), len(new)))
    old, new = old[shared:], new[shared:]
    shared = _shared_lead(reversed(old), reversed(new), min(len(old), len(new)))
    old, new = old[: len(old) - shared], new[: len(new) - shared]
    stayed = set(map(id, old)) & set(map(id, new))
    return Turnover([pod for pod in old if id(pod) not in stayed], [pod for pod in new if id(pod) not in stayed])


def _shared_lead(old: Iterable[ModelPod], new: Iterable[ModelPod], most: int) -> int:
    """How many pods at the start are the same objects. No Python code runs for each of them."""
    return next(compress(count(), map(is_not, old, new)), most)


@dataclass(frozen=True, slots=True)
class Entry:
    """A stretch of time over which a pool's facts were seen not to change."""

    start: float
    end: float
    facts: PoolFacts


def is_unwatched(before: Entry, after: Entry) -> bool:
    """Whether the record has so long a gap between them that a difference may have come about at any time in it."""
    return after.start - before.end > _UNWATCHED_SECONDS


@dataclass(frozen=True, slots=True)
class Timeline:
    """One pool's record, and its latest facts for the times that the record does not cover."""

    latest: PoolFacts
    entries: tuple[Entry, ...] = ()
    """Oldest first."""
    episodes: tuple[Episode, ...] = ()
    detailed_from: Annotated[float, Field(exclude=True)] = 0
    """Before this, there were too many changes to read: entries have the set-up of their time, but perhaps
    earlier pods. A capture holds no such entries."""

    def at(self, time: float) -> tuple[PoolFacts, bool]:
        """The facts of a time, and whether they only stand in for want of a record."""
        begun = bisect_right(self.entries, time, key=attrgetter("start"))
        for index in reversed(range(begun)):
            if time <= self.entries[index].end:
                return self.entries[index].facts, False
        # A later record of an EPP that was already running knows its config better than today's objects do.
        later = self.entries[begun].facts if begun < len(self.entries) else self.latest
        was_running = any((replica.started or math.inf) <= time for replica in later.replicas)
        return (later if was_running else self.latest), True

    def with_each(self, changed: Callable[[PoolFacts], PoolFacts]) -> "Timeline":
        """The timeline with all its facts changed in one way."""
        entries = tuple(replace(entry, facts=changed(entry.facts)) for entry in self.entries)
        return replace(self, latest=changed(self.latest), entries=entries)

    @property
    def all_facts(self) -> list[PoolFacts]:
        return [*(entry.facts for entry in self.entries), self.latest]

    @property
    def with_every_replica(self) -> PoolFacts:
        """The latest facts, with all the EPP pods that the pool has had on record."""
        replicas = {replica.name: replica for facts in self.all_facts for replica in facts.replicas}
        return replace(self.latest, replicas=tuple(replicas.values()))

    @property
    def all_pods(self) -> dict[str, ModelPod]:
        """Every model server that the pool has had, by name, as it was last seen."""
        all_facts = self.all_facts
        found = {pod.name: pod for pod in all_facts[0].pods or ()}
        for before, after in pairwise(all_facts):
            found.update((pod.name, pod) for pod in turnover_between(before, after).came)
        return found

    @property
    def record_starts(self) -> set[float]:
        """When the record begins, and begins again after each break."""
        return {entry.start for entry in self.entries} - {entry.end for entry in self._lasting}

    @property
    def record_ends(self) -> set[float]:
        """When the record breaks off."""
        return {entry.end for entry in self.entries} - {entry.start for entry in self._lasting}

    @property
    def _lasting(self) -> list[Entry]:
        """The entries that were confirmed. Any other ends as it starts, and does not follow on from itself."""
        return [entry for entry in self.entries if entry.end > entry.start]

    def open_at(self, time: float) -> list[Episode]:
        return [each for each in self.episodes if each.raised <= time <= (each.cleared or time)]

    def completed(self, pool: Assessment, time: float) -> Assessment:
        """An assessment of a time, with the dates that are on record and the findings that were then the last known."""
        episodes = self.open_at(time)
        if not episodes:
            return pool
        pool, _ = memory.continued(pool, self._unchecked(episodes, time), time)
        onsets = {episode.code: episode.onset for episode in episodes}
        findings = tuple(replace(each, since=onsets.get(each.code, each.since)) for each in pool.findings)
        return replace(pool, findings=findings)

    def _unchecked(self, episodes: list[Episode], time: float) -> Memory:
        unchecked = {}
        for episode in episodes:
            gap = episode.course.gap_at(time) if episode.course else None
            if gap and (finding := gap.before.as_finding(episode.code)):
                facts, _ = self.at(gap.start)
                unchecked[episode.code] = OpenFinding(finding, episode.raised, gap.start, facts)
        return unchecked
