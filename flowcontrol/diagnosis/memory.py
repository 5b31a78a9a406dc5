"""Carries findings from one assessment to the next. A finding ends when it is seen to be over, and not before."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from flowcontrol.diagnosis.assess import Assessment, assess
from flowcontrol.diagnosis.coverage import CORE, REPLICAS, Coverage
from flowcontrol.diagnosis.diagnose import RULES, first_having, in_reading_order, with_step_after
from flowcontrol.diagnosis.evidence.timing import CLEAR_SECONDS
from flowcontrol.diagnosis.findings import Effect, Finding, Since, worst
from flowcontrol.prometheus.names import TableName
from flowcontrol.prometheus.window import Window
from pools.facts import PoolFacts

# These decide a finding only if it quotes them first. Otherwise they add detail.
_DETAIL = (TableName.WAITS, TableName.LATENCY, TableName.BACKLOG)
_NOT_YET_EXAMINED = "Findings follow once Prometheus has been read."
# A finding that began later than this from now was dated by a wrong clock, and is dated anew.
_MOST_AHEAD_SECONDS = 60


@dataclass(frozen=True, slots=True)
class OpenFinding:
    """A finding as it last was, and what it is known not to depend on."""

    finding: Finding
    first_at: float
    last_at: float
    facts: PoolFacts | None
    """The objects of that time. None once it is known that they alone did not show it."""
    found_without: frozenset[str] = frozenset()
    """It held while these tables were missing, so their lack does not explain its going."""
    graded_without: frozenset[str] = frozenset()
    """The tables that were missing while it had this severity, so that their lack does not explain a milder one."""

    @property
    def began(self) -> float:
        """When its cause began, or else when it was first seen."""
        since = self.finding.since
        return self.first_at if since.earlier or since.time is None else min(since.time, self.first_at)


Memory = Mapping[str, OpenFinding]
"""One pool's open findings, by code."""


class Continued(NamedTuple):
    assessment: Assessment
    memory: Memory


def continued(pool: Assessment, earlier: Memory, at: float) -> Continued:
    """The assessment with the last known findings that it could not check, and with the dates that were given before.

    The memory is for the next call.
    """
    earlier = {code: seen for code, seen in earlier.items() if seen.began <= at + _MOST_AHEAD_SECONDS}
    present = {finding.code for finding in pool.findings}
    memory = {
        code: replace(seen, facts=None)
        for code, seen in earlier.items()
        if code not in present and _may_go_on(seen, pool)
    }
    unchecked = [seen.finding for seen in memory.values()]
    last_known = {code: seen.last_at for code, seen in memory.items()}
    findings = []
    for finding in pool.findings:
        seen = earlier.get(finding.code)
        if seen is None and _is_doubtful(finding, pool, unchecked, at):
            continue
        if seen is None or _began_anew(finding.since, seen, pool.coverage):
            memory[finding.code] = _sighting(finding, pool, first_at=at, at=at)
            findings.append(finding)
            continue
        dated = finding if seen.finding.since == Since() else replace(finding, since=seen.finding.since)
        if _only_seems_milder(finding, seen, pool.coverage):
            memory[finding.code] = replace(seen, found_without=pool.coverage.lapsed)
            last_known[finding.code] = seen.last_at
            findings.append(replace(dated, severity=seen.finding.severity))
        else:
            memory[finding.code] = _sighting(dated, pool, first_at=seen.first_at, at=at)
            findings.append(dated)
    return Continued(replace(pool, findings=_folded(findings, unchecked), last_known=last_known), memory)


def unexamined(pool: Assessment, earlier: Memory) -> Assessment:
    """The assessment with none but the last known findings, for when the rules have too little to go by."""
    unchecked = [seen.finding for seen in earlier.values() if Effect.NO_METRICS not in seen.finding.effects]
    last_known = {finding.code: earlier[finding.code].last_at for finding in unchecked}
    sight = replace(pool.coverage, doubt=_NOT_YET_EXAMINED) if pool.coverage.is_clear else pool.coverage
    return replace(pool, findings=_folded([], unchecked), last_known=last_known, coverage=sight)


def _sighting(finding: Finding, pool: Assessment, first_at: float, at: float) -> OpenFinding:
    # For a moment after the samples stop, the rules still go by the last ones.
    last_at = pool.coverage.as_of or at
    return OpenFinding(finding, first_at, last_at, pool.facts, pool.coverage.lapsed, pool.coverage.lapsed)


def _may_go_on(seen: OpenFinding, pool: Assessment) -> bool:
    """Whether a finding that the rules no longer give may be missing only because they could not look."""
    finding = seen.finding
    if finding.code in pool.failed_rules:
        return True
    if Effect.NO_METRICS in finding.effects or _has_no_picker(pool):
        return False
    if not _is_out_of_sight(seen, _tables_behind(finding) - seen.found_without, pool.coverage):
        return False
    return seen.facts is None or finding.code not in shown_by_objects(seen.facts, seen.last_at)


def _has_no_picker(pool: Assessment) -> bool:
    """Whether the EPP is gone. The queues have then gone with it, and a worse trouble is in plain view."""
    return any(Effect.NO_PICKER in each.effects and each.severity == "critical" for each in pool.findings)


def _only_seems_milder(finding: Finding, seen: OpenFinding, sight: Coverage) -> bool:
    if worst(finding.severity, seen.finding.severity) == finding.severity or Effect.NO_METRICS in finding.effects:
        return False
    tables = _tables_behind(seen.finding) | {TableName.WAITS}
    return _is_out_of_sight(seen, tables - seen.graded_without, sight)


def _is_out_of_sight(seen: OpenFinding, tables: set[str], sight: Coverage) -> bool:
    has_just_resumed = sight.is_patchy and seen.began < (sight.unbroken_since or 0)
    return has_just_resumed or not tables.isdisjoint(sight.missing)


def _tables_behind(finding: Finding) -> set[str]:
    quoted = [signal.table for signal in finding.signals]
    return {*CORE, REPLICAS, *quoted[:1], *(table for table in quoted if table not in _DETAIL)}


def shown_by_objects(facts: PoolFacts, at: float) -> set[str]:
    """The codes of the findings that need no series."""
    return {finding.code for finding in assess(facts, Window(configured=False), at).findings}


def _is_doubtful(finding: Finding, pool: Assessment, unchecked: list[Finding], at: float) -> bool:
    """Whether a new finding may come of half the evidence, as when unread endpoints pass for an overload."""
    if Effect.NO_METRICS in finding.effects:
        return False
    contested = finding.effects | RULES[finding.code].unless
    has_rival = bool(pool.coverage.missing) and any(contested & other.effects for other in unchecked)
    if not has_rival and not pool.coverage.is_cut_off:
        return False
    return finding.code not in shown_by_objects(pool.facts, at)


def _began_anew(since: Since, seen: OpenFinding, sight: Coverage) -> bool:
    """Whether the samples show that it cleared and came back while nobody looked."""
    if since.time is None or since.earlier or sight.unbroken_since is None:
        return False
    return since.time > max(seen.last_at, sight.unbroken_since) + CLEAR_SECONDS


def _folded(current: list[Finding], unchecked: list[Finding]) -> tuple[Finding, ...]:
    """All the findings in reading order, each under its cause, so that an alert neither ends nor gains a twin."""
    found = {finding.code: finding for finding in (*unchecked, *current)}
    for finding in current:
        cause = first_having(unchecked, RULES[finding.code].caused_by)
        if cause and finding.caused_by not in found:
            found[finding.code] = replace(with_step_after(cause, finding), caused_by=cause.code)
    roots = {code: _root(finding, found) for code, finding in found.items()}
    for code, root in roots.items():
        found[code] = replace(found[code], caused_by=None if root == code else root)
        found[root] = replace(found[root], severity=worst(found[root].severity, found[code].severity))
    return in_reading_order([found[code] for code in RULES if code in found])


def _root(finding: Finding, found: Mapping[str, Finding]) -> str:
    """The code at the end of its chain of causes. A cause that is over is no part of that."""
    chain = [finding.code]
    while (cause := found[chain[-1]].caused_by) and cause in found and cause not in chain:
        chain.append(cause)
    return chain[-1]
