"""The EPP's band set, and why each band is in it."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from flowcontrol import words
from flowcontrol.epp.builds import Build, terms
from flowcontrol.epp.setup.observed import Observed
from pools.facts import Objective


@dataclass(frozen=True, slots=True)
class Band:
    priority: int
    reasons: tuple[str, ...]
    """Why the band exists."""
    objectives: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """What operators call it: its objectives, or else its priority."""
        return words.listing(self.objectives, most=2) or f"priority {self.priority}"


def band_set(build: Build, listed: Collection[int], bound: Sequence[Objective], seen: Observed) -> tuple[Band, ...]:
    """The bands, highest first. `listed` holds the priorities of the config's own bands."""
    objectives: dict[int, list[str]] = defaultdict(list)
    for objective in bound:
        objectives[objective.priority or 0].append(objective.name)
    reasons = _reasons(build, listed, objectives.keys(), seen) or {0: ["implicit"]}
    return tuple(
        Band(priority, tuple(reasons[priority]), tuple(objectives[priority]))
        for priority in sorted(reasons, reverse=True)
    )


def _reasons(
    build: Build, listed: Collection[int], of_objectives: Collection[int], seen: Observed
) -> dict[int, list[str]]:
    reasons: dict[int, list[str]] = defaultdict(list)
    if terms.key("flowControl") in build.terms:
        for priority in listed:
            reasons[priority].append("configured")
    if build.bands_come_from == "nowhere":
        return reasons
    if build.bands_come_from == "requests" and seen.scraped:
        for priority in seen.busy | seen.recent:
            reasons[priority].append("recent requests")
        return reasons
    # Where requests create the bands and no series shows them, the objectives are the best guess too.
    reasons[0].append("implicit")
    for priority in of_objectives:
        reasons[priority].append("objective")
    for priority in seen.busy - reasons.keys():
        reasons[priority].append("recent requests")
    return reasons


def doubts(bands: Sequence[Band], build: Build, seen: Observed) -> list[str]:
    """Sentences on where the series do not bear the band set out."""
    if build.bands_come_from != "objectives":
        return []
    priorities = {band.priority for band in bands}
    found = []
    if seen.provisioned and (missing := priorities - seen.provisioned):
        found.append(
            f"The EPP's metrics show no band {_listing(missing)}: it is new, or the EPP runs with other settings."
        )
    if leftovers := seen.recent - priorities:
        found.append(f"Priority {_listing(leftovers)} had requests in the last 25 minutes and may still be a band.")
    return found


def _listing(priorities: Collection[int]) -> str:
    return ", ".join(map(str, sorted(priorities, reverse=True)))
