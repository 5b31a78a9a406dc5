"""What an incident is, and how a pool's marks and findings are joined into incidents."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from flowcontrol import spans
from flowcontrol.assess import Assessment
from flowcontrol.causes import AS_USUAL, Why
from flowcontrol.findings.context import LOSS_MEMORY_SECONDS
from flowcontrol.findings.diagnose import RULES
from flowcontrol.findings.model import SEVERITIES, Effect, Severity, worst
from flowcontrol.findings.rule import TOPICS_OF_LOAD
from flowcontrol.history.change import Change
from flowcontrol.history.timeline import Episode
from flowcontrol.prometheus.window import LIVE_SECONDS
from flowcontrol.review.marks import Mark, Marks
from flowcontrol.spans import Span
from pools.facts import PoolFacts, PoolKey

CALM_SECONDS = 300
"""Harm that comes back sooner than this belongs to the same incident."""
LONGEST_UNSEEN_SECONDS = 3600
"""An incident is taken to go on while the pool cannot be seen, but for no longer than this."""

# The rules raise nothing for a shorter wait.
_SHORTEST_WAIT_SECONDS = 45
# A finding is cleared up to this long after its harm has ended.
_CLEARING_SECONDS = 2 * LOSS_MEMORY_SECONDS
# The slowest rule, and the comparison with the past, need this much of an incident.
_RIPENING_SECONDS = 135
_LAST_CELLS_SECONDS = 30
# Less calm than this before an incident is only the cell in which the series begin.
_FIRST_CELL_SECONDS = 20
_BEFORE_THE_EPP = frozenset({Effect.NO_PICKER, Effect.NO_WAY_IN, Effect.EPP_WILL_NOT_START})


def is_harm(code: str, severity: Severity) -> bool:
    """Whether a finding says that requests fare badly. A config that has drifted is a warning, but no incident."""
    is_of_load = code in RULES and RULES[code].topic in TOPICS_OF_LOAD
    return severity == "critical" or (severity == "warning" and is_of_load)


@dataclass(frozen=True, slots=True)
class Testimony:
    """A finding of harm that is on record, or that held at the end of a range."""

    code: str
    severity: Severity
    summary: str
    start: float
    end: float
    """When it was cleared, or until when it is known to have held."""
    lasts: bool = False
    """It held at the end of the range."""
    began_earlier: bool = False
    is_root: bool = True

    @classmethod
    def of_episode(cls, episode: Episode, known_until: float) -> Self | None:
        """None if it was no harm. `known_until` stands for the end of one that is still open."""
        latest = episode.course.latest if episode.course else None
        severity = worst(episode.severity, latest.severity) if latest else episode.severity
        if not is_harm(episode.code, severity):
            return None
        end = episode.cleared or known_until
        # While a source is down, a finding stays open as the last known one.
        if episode.gaps and (episode.gaps[-1].end or end) >= end:
            end = min(end, episode.gaps[-1].start + (0 if episode.cleared else LONGEST_UNSEEN_SECONDS))
        # A finding that was no harm when it was raised may have stood for days before it became one.
        began_as_harm = is_harm(episode.code, episode.severity)
        return cls(
            episode.code,
            severity,
            episode.summary if began_as_harm or latest is None else latest.summary,
            start=min(episode.since or episode.raised, episode.raised) if began_as_harm else end - LIVE_SECONDS,
            end=end,
            began_earlier=episode.since is None or not began_as_harm,
            is_root=latest is None or latest.caused_by is None,
        )

    @classmethod
    def all_of(cls, pool: Assessment, at: float) -> list[Self]:
        """With neither a record nor series of that time, today's objects show only what they date to before it."""
        is_witnessed = not pool.status.standing_in or pool.sight.as_of is not None
        return [
            cls(
                finding.code,
                finding.severity,
                finding.summary,
                start=min(at - 1, finding.since.time or at - LIVE_SECONDS),
                end=at,
                lasts=True,
                began_earlier=finding.since.earlier or finding.since.time is None,
                is_root=finding.caused_by is None,
            )
            for finding in pool.findings
            if is_harm(finding.code, finding.severity) and (is_witnessed or (finding.since.time or at) < at)
        ]


@dataclass(frozen=True, slots=True)
class Outline:
    """The little that is read of a pool's record to review it."""

    facts: PoolFacts
    """The latest."""
    testimonies: tuple[Testimony, ...] = ()
    deleted: float | None = None
    is_ambiguous: bool = False
    """No series can be trusted to be this pool's."""


@dataclass(frozen=True, slots=True)
class Reason:
    """The finding at the root of an incident, as it stood at one time."""

    code: str
    summary: str
    step: str = ""


@dataclass(frozen=True, slots=True)
class Incident:
    """One stretch of harm to one pool, as far as it lies within a range."""

    key: PoolKey
    start: float
    last_seen: float
    lasts: bool
    """It was not over at the end of the range."""
    began_earlier: bool
    """It was under way when the range, or Poolwatch's sight of the pool, began."""
    severity: Severity
    worst_at: float
    """The moment that its cause is taken from."""
    lost_by_band: Mapping[int | None, float] | None
    """None if that is not known."""
    has_gaps: bool = False
    """The EPP's counters did not see all of it, so more may have been lost."""
    is_out_of_sight: bool = False
    """It is taken to last only because the pool has not been seen since."""
    is_certain: bool = True
    """False for waits alone, until the rules have been run on them."""
    is_examined: bool = False
    """Whether the fields below are filled in."""
    cause: Reason | None = None
    why: Why = AS_USUAL
    lost_by_tenant: Mapping[str, float] | None = None
    change: Change | None = None
    """The last change to the pool's objects before it."""
    findings: tuple[str, ...] = ()
    """The codes of the findings that it is known to have had."""

    @property
    def end(self) -> float | None:
        return None if self.lasts else self.last_seen

    @property
    def stretch(self) -> Span:
        return Span(self.start, self.last_seen)

    @property
    def lost(self) -> float | None:
        return None if self.lost_by_band is None else sum(map(round, self.lost_by_band.values()))


def find(outline: Outline, marks: Marks, span: Span) -> list[Incident]:
    """A pool's incidents, oldest first. Their causes are only what the record says."""
    spells = marks.spells(span)
    claimed = [_without_clearing_time(each, spells, marks) for each in outline.testimonies]
    harms = _one_for_each_incident(spans.joined([*spells, *spans.within(claimed, span)]), marks)
    incidents = [_incident(outline, marks, harm, span) for harm in harms]
    return [each for each in incidents if each.is_certain or each.stretch.seconds >= _SHORTEST_WAIT_SECONDS]


def _without_clearing_time(testimony: Testimony, spells: Sequence[Span], marks: Marks) -> Span:
    """The series tell more exactly than the record when the harm ended."""
    ends = [spell.end for spell in spells if spell.end > testimony.start and spell.start < testimony.end]
    after = Span(max(ends, default=testimony.end), testimony.end)
    was_clearing = 0 < after.seconds <= _CLEARING_SECONDS and marks.seen_seconds(after)
    return Span(testimony.start, after.start if was_clearing else testimony.end)


def _one_for_each_incident(harms: Iterable[Span], marks: Marks) -> list[Span]:
    joined: list[Span] = []
    for harm in harms:
        if joined and _goes_on(marks, joined[-1], harm.start, CALM_SECONDS):
            joined[-1] = Span(joined[-1].start, harm.end)
        else:
            joined.append(harm)
    return joined


def _goes_on(marks: Marks, harm: Span, until: float, calm_seconds: float) -> bool:
    """Whether too little calm was seen between some harm and a later time to call it over."""
    after = Span(harm.end, until)
    if not marks.seen_seconds(harm):
        # It is known from the record alone, which also tells that it was cleared.
        return after.seconds < calm_seconds
    return after.seconds <= LONGEST_UNSEEN_SECONDS and marks.seen_seconds(after) < calm_seconds


def _incident(outline: Outline, marks: Marks, harm: Span, span: Span) -> Incident:
    told = [each for each in outline.testimonies if each.start < harm.end and each.end > harm.start]
    told.sort(key=lambda each: (not each.is_root, SEVERITIES.index(each.severity), each.start))
    worst_mark, worst_stretch = marks.worst(harm)
    seen_seconds = marks.seen_seconds(harm)
    is_critical = Mark.TOP_BAND in worst_mark or any(each.severity == "critical" for each in told)
    seems_to_last = _goes_on(marks, harm, span.end, LOSS_MEMORY_SECONDS)
    is_told_to_last = any(each.end >= span.end for each in told)
    lost = marks.lost(harm)
    # No counter knows of requests that fail on their way to the EPP.
    fails_earlier = any(each.code in RULES and RULES[each.code].effects & _BEFORE_THE_EPP for each in told)
    has_gaps = fails_earlier or seen_seconds < harm.seconds - LOSS_MEMORY_SECONDS
    lasts = is_told_to_last or (seems_to_last and (outline.deleted or span.end) >= span.end)
    return Incident(
        key=outline.facts.key,
        start=harm.start,
        last_seen=harm.end,
        lasts=lasts,
        is_out_of_sight=lasts and span.end - harm.end > _CLEARING_SECONDS,
        began_earlier=_began_earlier(told, marks, harm, span),
        severity="critical" if is_critical else "warning",
        worst_at=_moment_to_examine(worst_stretch if worst_mark > Mark.SEEN else _surest(told, harm)),
        lost_by_band=lost if lost or (seen_seconds and not has_gaps) else None,
        has_gaps=has_gaps,
        is_certain=bool(told) or marks.loses(harm),
        cause=Reason(told[0].code, told[0].summary) if told else None,
        findings=tuple(dict.fromkeys(each.code for each in told)),
    )


def _began_earlier(told: Sequence[Testimony], marks: Marks, harm: Span, span: Span) -> bool:
    if harm.start - span.start < _LAST_CELLS_SECONDS:
        return True
    first = [each for each in told if each.start <= harm.start]
    if first and not marks.spells(Span(harm.start, harm.start + _FIRST_CELL_SECONDS)):
        return all(each.began_earlier for each in first)
    return marks.seen_seconds(Span(harm.start - CALM_SECONDS, harm.start)) < _FIRST_CELL_SECONDS


def _surest(told: Sequence[Testimony], harm: Span) -> Span:
    """When the leading finding held. One that still lasts is known to hold only at the end."""
    if not told or told[0].lasts:
        return Span(harm.end, harm.end)
    return Span(max(told[0].start, harm.start), min(told[0].end, harm.end))


def _moment_to_examine(harm: Span) -> float:
    """Late enough for the rules to have raised their findings, and before the pool is recovering."""
    before_the_end = max(harm.end - _LAST_CELLS_SECONDS, min(harm.end, harm.start + LOSS_MEMORY_SECONDS))
    return min(harm.start + _RIPENING_SECONDS, before_the_end)
