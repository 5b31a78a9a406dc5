"""A finding's life, from raised to cleared. The record, captures and replays of the rules all give Episodes."""

from dataclasses import dataclass, replace
from typing import Self

from flowcontrol.diagnosis.diagnose import RULES
from flowcontrol.diagnosis.findings import Finding, Severity, Since
from flowcontrol.prometheus import names

SHORTEST_GAP_SECONDS = 30
"""A shorter break is a missed scrape or two, or the time between two confirmations of the record."""
# A source that flaps for weeks must not make a row grow without end.
_MOST_GAPS = 50


@dataclass(frozen=True, slots=True)
class StoredFinding:
    """Enough of a finding to show it as the last known one."""

    severity: Severity
    summary: str
    since: Since
    step: str = ""
    caution: str = ""
    caused_by: str | None = None
    bands: tuple[int, ...] = ()
    signals: tuple[str, ...] = ()

    @classmethod
    def from_finding(cls, finding: Finding) -> Self:
        return cls(
            severity=finding.severity,
            summary=finding.summary,
            since=finding.since,
            step=finding.step,
            caution=finding.caution,
            caused_by=finding.caused_by,
            bands=finding.bands,
            signals=tuple(signal.value for signal in finding.signals),
        )

    def as_finding(self, code: str) -> Finding | None:
        """The finding that this was. None for a code of another release, which no rule here could ever clear."""
        rule = RULES.get(code)
        if rule is None:
            return None
        return Finding(
            code=code,
            runbook=code,
            effects=rule.effects,
            severity=self.severity,
            summary=self.summary,
            since=self.since,
            step=self.step or "See the runbook.",
            caution=self.caution,
            caused_by=self.caused_by,
            bands=self.bands,
            signals=tuple(names.BY_NAME[name] for name in self.signals if name in names.BY_NAME),
        )


@dataclass(frozen=True, slots=True)
class Gap:
    """A stretch of time over which a finding could not be checked."""

    start: float
    end: float | None
    """None while it lasts."""
    before: StoredFinding


@dataclass(frozen=True, slots=True)
class Course:
    """How a finding last stood, and when it could not be checked."""

    latest: StoredFinding
    gaps: tuple[Gap, ...] = ()
    """Oldest first."""

    @property
    def unseen_since(self) -> float | None:
        """The start of the gap that still lasts, if there is one."""
        if self.gaps and self.gaps[-1].end is None:
            return self.gaps[-1].start
        return None

    def followed(self, finding: Finding, last_known_at: float | None, now: float) -> Self:
        """The course after another assessment has given the finding. With `last_known_at`, it could not be checked."""
        course = replace(self, latest=StoredFinding.from_finding(finding))
        return course.regained_sight(now) if last_known_at is None else course.lost_sight(last_known_at)

    def lost_sight(self, time: float) -> Self:
        if self.unseen_since is not None:
            return self
        return replace(self, gaps=(*self.gaps, Gap(time, None, self.latest))[-_MOST_GAPS:])

    def regained_sight(self, time: float) -> Self:
        if self.unseen_since is None:
            return self
        *earlier, last = self.gaps
        if time - last.start < SHORTEST_GAP_SECONDS:
            return replace(self, gaps=tuple(earlier))
        return replace(self, gaps=(*earlier, replace(last, end=time)))

    def gap_at(self, time: float) -> Gap | None:
        return next((gap for gap in self.gaps if gap.start <= time <= (gap.end or time)), None)


@dataclass(frozen=True, slots=True)
class Episode:
    """One finding, from raised to cleared."""

    code: str
    severity: Severity
    summary: str
    raised: float
    cleared: float | None = None
    since: float | None = None
    """When its cause began, which is before it was raised. None if that was before the samples or the record do."""
    course: Course | None = None
    """None in the record of an earlier release."""

    @classmethod
    def beginning(cls, finding: Finding, now: float, *, was_watched: bool) -> Self:
        """A new finding's episode. `was_watched` says that an assessment just before this one did not have it."""
        since = None if finding.since.earlier else finding.since.time or (now if was_watched else None)
        course = Course(StoredFinding.from_finding(finding))
        return cls(finding.code, finding.severity, finding.summary, raised=now, since=since, course=course)

    @property
    def gaps(self) -> tuple[Gap, ...]:
        return self.course.gaps if self.course else ()

    @property
    def onset(self) -> Since:
        """When it began, as the live page gave it if that was a time."""
        if self.course and self.course.latest.since.time:
            return self.course.latest.since
        return Since(self.since or self.raised, earlier=self.since is None)
