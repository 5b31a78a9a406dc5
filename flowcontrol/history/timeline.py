"""What was recorded about a pool, and what stands in where nothing was."""

import math
from dataclasses import dataclass, replace

from flowcontrol.assess import Assessment
from flowcontrol.findings.model import Severity, Since
from pools.facts import PoolFacts


@dataclass(frozen=True, slots=True)
class Entry:
    start: float
    end: float
    facts: PoolFacts


@dataclass(frozen=True, slots=True)
class Episode:
    """One finding, from raised to cleared."""

    code: str
    severity: Severity
    summary: str
    raised: float
    cleared: float | None = None
    since: float | None = None
    """When its cause began, which is before it was raised."""


@dataclass(frozen=True, slots=True)
class Timeline:
    latest: PoolFacts
    entries: tuple[Entry, ...] = ()
    """Oldest first."""
    episodes: tuple[Episode, ...] = ()

    def at(self, time: float) -> tuple[PoolFacts, bool]:
        """The facts, and whether they only stand in."""
        entry = next((entry for entry in reversed(self.entries) if entry.start <= time <= entry.end), None)
        if entry:
            return entry.facts, False
        # A later record of an EPP that was already running knows its config better than today's objects do.
        later = next((entry.facts for entry in self.entries if entry.start > time), self.latest)
        return later if any((replica.started or math.inf) <= time for replica in later.replicas) else self.latest, True

    @property
    def all_facts(self) -> list[PoolFacts]:
        return [*(entry.facts for entry in self.entries), self.latest]

    def onsets(self, time: float) -> dict[str, Since]:
        open_then = (each for each in self.episodes if each.raised <= time <= (each.cleared or time))
        return {each.code: Since(each.since or each.raised, earlier=each.since is None) for each in open_then}


def dated(assessment: Assessment, onsets: dict[str, Since]) -> Assessment:
    """Gives a finding that began before the window the time that is on record. Nothing else is remembered."""
    if not any(each.since.time is None or each.since.earlier for each in assessment.findings):
        return assessment
    findings = tuple(
        replace(each, since=onsets[each.code])
        if each.code in onsets and onsets[each.code].time and (each.since.time is None or each.since.earlier)
        else each
        for each in assessment.findings
    )
    return replace(assessment, findings=findings)
