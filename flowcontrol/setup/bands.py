"""The EPP's band set, and why each band is in it."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from flowcontrol.config.builds import Build
from flowcontrol.readings import counters
from flowcontrol.readings.pool import Readings
from pools.facts import EXPERIMENTAL_GROUP, ROUTER_GROUP, Objective, PoolFacts


@dataclass(frozen=True, slots=True)
class Band:
    priority: int
    reasons: tuple[str, ...]
    objectives: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Observed:
    """The priorities that the EPP's own series show."""

    provisioned: frozenset[int] = frozenset()
    """Every band since the process started; only newer builds export this."""
    busy: frozenset[int] = frozenset()
    """Had requests in the last five minutes, so certainly bands."""
    recent: frozenset[int] = frozenset()
    """Had requests so recently that their band may still exist."""
    scraped: bool = False


@dataclass(frozen=True, slots=True)
class Binding:
    group: str
    bound: tuple[Objective, ...]
    ignored: tuple[tuple[Objective, str], ...]
    """With the reason."""


def observe(readings: Readings) -> Observed:
    def priorities(signal: str) -> frozenset[int]:
        return frozenset(p for p in readings.by_priority("build", signal, max) or () if p is not None)

    busy = {priority for priority, size in (readings.queued or {}).items() if size}
    for (label, _), values in readings.table("traffic").series("outcomes"):
        if values[0] != values[-1] and counters.increase(values, 0, len(values) - 1):
            busy.add(counters.priority_of(label))
    return Observed(
        priorities("bands"), frozenset(p for p in busy if p is not None), priorities("recent"), readings.scraped
    )


def bind(
    facts: PoolFacts, objectives: Sequence[Objective], build: Build, listed: Collection[int], seen: Observed
) -> Binding:
    objectives = [objective for objective in objectives if objective.criticality is None]
    group = _group_read(facts, objectives, build, listed, seen)
    bound, ignored = [], []
    for objective in objectives:
        if objective.link is None:
            ignored.append((objective, f"names {objective.target}, which does not exist"))
        elif objective.group != group:
            ignored.append((objective, f"is in the API group {objective.group}, but this EPP reads only {group}"))
        elif objective.link != "poolRef" and build <= Build.ROUTER_0_10:
            ignored.append((objective, f"uses {objective.link}, which {build.label} does not read"))
        else:
            bound.append(objective)
    # During a migration an objective exists in both groups, and the spare copy does no harm.
    names = {objective.name for objective in bound}
    return Binding(group, tuple(bound), tuple(entry for entry in ignored if entry[0].name not in names))


def _group_read(
    facts: PoolFacts, objectives: Sequence[Objective], build: Build, listed: Collection[int], seen: Observed
) -> str:
    if build < Build.ROUTER_0_9 or ROUTER_GROUP not in facts.objective_groups:
        return EXPERIMENTAL_GROUP
    # The group is chosen at start, so an EPP older than the new CRD still reads the old one. Its series tell.
    old, new = (
        {each.priority for each in objectives if each.link and each.group == group} - {0, None}
        for group in (EXPERIMENTAL_GROUP, ROUTER_GROUP)
    )
    only_old_seen = (old - new) & (seen.busy | (seen.provisioned - set(listed)))
    return EXPERIMENTAL_GROUP if only_old_seen and not (new - old) & (seen.busy | seen.provisioned) else ROUTER_GROUP


def band_set(build: Build, listed: Collection[int], bound: Sequence[Objective], seen: Observed) -> tuple[Band, ...]:
    names: dict[int, list[str]] = defaultdict(list)
    for objective in bound:
        names[objective.priority or 0].append(objective.name)
    reasons: dict[int, list[str]] = defaultdict(list)
    for priority in listed if build >= Build.GIE_1_4 else ():
        reasons[priority].append("configured")
    if build >= Build.ROUTER_0_9 or (build >= Build.GIE_1_3 and not seen.scraped):
        reasons[0].append("implicit")
        for priority in names:
            reasons[priority].append("objective")
        for priority in seen.busy - reasons.keys():
            reasons[priority].append("recent requests")
    elif build >= Build.GIE_1_3:
        for priority in seen.busy | seen.recent:
            reasons[priority].append("recent requests")
    reasons = reasons or {0: ["implicit"]}
    return tuple(Band(p, tuple(reasons[p]), tuple(names.get(p, ()))) for p in sorted(reasons, reverse=True))


def doubts(bands: Sequence[Band], build: Build, seen: Observed) -> list[str]:
    """Where the series do not bear the band set out."""
    if build < Build.ROUTER_0_9:
        return []
    priorities, found = {band.priority for band in bands}, []
    if seen.provisioned and (missing := priorities - seen.provisioned):
        found.append(
            f"The EPP's metrics show no band {_listing(missing)}: it is new, or the EPP runs with other settings."
        )
    if leftovers := seen.recent - priorities:
        found.append(f"Priority {_listing(leftovers)} had requests in the last 25 minutes and may still be a band.")
    return found


def _listing(priorities: Collection[int]) -> str:
    return ", ".join(map(str, sorted(priorities, reverse=True)))
