"""What an incident is, and how a pool's episodes of harm are joined into incidents."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from flowcontrol import spans
from flowcontrol.diagnosis.causes import AS_USUAL, Why
from flowcontrol.diagnosis.context import LOSS_MEMORY_SECONDS
from flowcontrol.diagnosis.diagnose import RULES
from flowcontrol.diagnosis.episodes import Episode
from flowcontrol.diagnosis.findings import BEFORE_THE_EPP, SEVERITIES, Severity
from flowcontrol.history.timeline import Change
from flowcontrol.measures.outcomes import highest_first
from flowcontrol.pairs import Pairs
from flowcontrol.prometheus.window import LIVE_SECONDS
from flowcontrol.review.blocks import CLEARING_SECONDS, Block
from flowcontrol.review.harm import LONGEST_UNSEEN_SECONDS, dated, span_of
from flowcontrol.spans import Span
from pools.facts import PoolFacts, PoolKey

CALM_SECONDS = 300
"""Harm that comes back sooner than this belongs to the same incident."""

# The slowest rule, and the comparison with the past, need this much of an incident.
_RIPENING_SECONDS = 135
_LAST_SCRAPES_SECONDS = 30
# Less calm than this before an incident is only the scrape with which the series begin.
_FIRST_SCRAPE_SECONDS = 20


@dataclass(frozen=True, slots=True)
class Outline:
    """The little that is read of a pool's record to review it."""

    facts: PoolFacts
    """The latest."""
    episodes: tuple[Episode, ...] = ()
    """Those of harm."""
    deleted: float | None = None
    is_ambiguous: bool = False
    """No series can be trusted to be this pool's."""


@dataclass(frozen=True, slots=True)
class Reason:
    """The finding at the root of an incident, as it stood at one time."""

    code: str
    summary: str
    step: str = ""
    impact: str = ""
    """In the past tense."""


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
    lost_by_band: Pairs[int | None, float] | None
    """None if that is not known."""
    has_gaps: bool = False
    """The EPP's counters did not see all of it, so more may have been lost."""
    is_out_of_sight: bool = False
    """It is taken to last only because the pool has not been seen since."""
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
    def period(self) -> Span:
        return Span(self.start, self.last_seen)

    def distance(self, time: float) -> float:
        """The seconds from it to a time outside it."""
        return max(0, self.start - time, time - self.last_seen)

    @property
    def lost(self) -> float | None:
        return None if self.lost_by_band is None else sum(map(round, self.lost_by_band.values()))


def find(outline: Outline, blocks: Sequence[Block], span: Span) -> list[Incident]:
    """A pool's incidents, oldest first. Nothing suspect lies in the time between its blocks."""
    reassessed = [episode for block in blocks for episode in block.episodes]
    episodes = [*reassessed, *(_dated_like(reassessed, each) for each in outline.episodes)]
    seen = spans.joined(each for block in blocks for each in block.seen)
    groups: list[tuple[Span, list[Episode]]] = []
    for episode in sorted(episodes, key=span_of):
        own = span_of(episode)
        if groups and _goes_on(seen, groups[-1][0], own.start, CALM_SECONDS):
            so_far, members = groups.pop()
            groups.append((Span(so_far.start, max(so_far.end, own.end)), [*members, episode]))
        else:
            groups.append((own, [episode]))
    inside = [(harm, members) for harm, members in groups if harm.end > span.start and harm.start <= span.end]
    return [_incident(outline, blocks, seen, harm, members, span) for harm, members in inside]


def _dated_like(reassessed: Sequence[Episode], recorded: Episode) -> Episode:
    """The scrapes tell more exactly than the record when harm began and ended, and say the same in every range."""
    own = span_of(recorded)
    alongside = [each for each in reassessed if span_of(each).end >= own.start and span_of(each).start <= own.end]
    end = max((span_of(each).end for each in alongside), default=own.end)
    onset = next((each.onset for each in alongside if each.code == recorded.code), recorded.onset)
    is_same_onset = abs((onset.time or own.start) - own.start) <= LIVE_SECONDS
    return dated(
        recorded, onset if is_same_onset else recorded.onset, end if own.end - end <= CLEARING_SECONDS else own.end
    )


def _seen_seconds(seen: Sequence[Span], span: Span) -> float:
    return spans.seconds(spans.within(seen, span))


def _goes_on(seen: Sequence[Span], harm: Span, until: float, calm_seconds: float) -> bool:
    """Whether too little calm was seen between some harm and a later time to call it over."""
    after = Span(harm.end, until)
    if not any(each.start <= harm.end and harm.start <= each.end for each in seen):
        # It is known from the record alone, which also tells that it was cleared.
        return after.seconds < calm_seconds
    return after.seconds <= LONGEST_UNSEEN_SECONDS and _seen_seconds(seen, after) < calm_seconds


def _incident(
    outline: Outline,
    blocks: Sequence[Block],
    seen: Sequence[Span],
    whole: Span,
    episodes: Sequence[Episode],
    span: Span,
) -> Incident:
    harm = Span(max(whole.start, span.start), min(whole.end, span.end))
    told = [each for each in episodes if span_of(each).end >= harm.start and span_of(each).start <= harm.end] or [
        *episodes
    ]
    told.sort(key=lambda each: (_is_consequence(each), SEVERITIES.index(each.severity), each.raised))
    seen_seconds = _seen_seconds(seen, harm)
    # A scrape at the very start of the range shows what was lost before it.
    lost = _lost(blocks, Span(max(whole.start, math.nextafter(span.start, math.inf)), harm.end))
    # No counter knows of requests that fail on their way to the EPP, or that it held when it ended.
    fails_earlier = any(each.code in RULES and RULES[each.code].effects & BEFORE_THE_EPP for each in told)
    has_restart = any(harm.start <= time <= harm.end for block in blocks for time in block.restarts)
    has_gaps = fails_earlier or has_restart or seen_seconds < harm.seconds - LOSS_MEMORY_SECONDS
    seems_to_last = _goes_on(seen, whole, span.end, LOSS_MEMORY_SECONDS) and (outline.deleted or span.end) >= span.end
    lasts = whole.end >= span.end or seems_to_last
    return Incident(
        key=outline.facts.key,
        start=harm.start,
        last_seen=harm.end,
        lasts=lasts,
        is_out_of_sight=lasts and span.end - harm.end > CLEARING_SECONDS,
        began_earlier=whole.start <= span.start or _began_unseen(episodes[0], seen),
        severity="critical" if any(each.severity == "critical" for each in told) else "warning",
        worst_at=min(span.end, _moment_to_examine(told[0], harm, seen)),
        lost_by_band=lost if lost or (seen_seconds and not has_gaps) else None,
        has_gaps=has_gaps,
        cause=Reason(told[0].code, told[0].summary),
        findings=tuple(dict.fromkeys(each.code for each in told)),
    )


def _is_consequence(episode: Episode) -> bool:
    return episode.course is not None and episode.course.latest.caused_by is not None


def _lost(blocks: Sequence[Block], span: Span) -> dict[int | None, float]:
    """By band, highest first."""
    totals: dict[int | None, float] = defaultdict(float)
    for block in blocks:
        for priority, losses in block.lost.items():
            totals[priority] += losses.within(span)
    return {priority: totals[priority] for priority in highest_first(totals) if round(totals[priority])}


def _began_unseen(first: Episode, seen: Sequence[Span]) -> bool:
    start = span_of(first).start
    return first.onset.earlier and _seen_seconds(seen, Span(start - CALM_SECONDS, start)) < _FIRST_SCRAPE_SECONDS


def _moment_to_examine(leading: Episode, harm: Span, seen: Sequence[Span]) -> float:
    """Late enough for the rules to have raised their findings, and before the pool is recovering."""
    own = span_of(leading)
    start, end = max(own.start, harm.start), min(own.end, harm.end)
    before_the_end = max(end - _LAST_SCRAPES_SECONDS, min(end, start + LOSS_MEMORY_SECONDS))
    # A finding outlasts the pool's last scrape, but nothing can be said of its cause or its start after that.
    last_scrape = max((each.end for each in spans.within(seen, Span(start, end))), default=end)
    return max(leading.raised, min(start + _RIPENING_SECONDS, before_the_end, last_scrape))
