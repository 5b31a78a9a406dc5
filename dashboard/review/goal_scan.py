"""Adds up each pool's requests over a range, a few pools and a day at a time, and holds them against its goals."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

from dashboard.jobs import Progress
from dashboard.record.pieces import Kind
from dashboard.sources.scan import Scan, batches
from flowcontrol import spans, words
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.review import attainment, totals
from flowcontrol.review.attainment import BandReview
from flowcontrol.review.totals import Totals
from flowcontrol.spans import Span
from pools.facts import PoolFacts, PoolKey

_TOTALS = Kind.of_dataclass("totals", Totals)
_TOTALS_WITH_GAPS = Kind.of_dataclass("totals with token gaps", Totals)


@dataclass(frozen=True, slots=True)
class PoolGoals:
    bands: Sequence[BandReview]
    names: Mapping[int, str]
    """The objectives of each band that has any."""
    unknown_because: str = ""
    seen_seconds: float = 0
    is_partly_seen: bool = False
    """A goal that was met may have been missed in the rest of the range."""
    faults: Mapping[int, str] = field(default_factory=dict)
    """Why some of a band's goals cannot be read."""


@dataclass(frozen=True, slots=True)
class GoalReport:
    span: Span
    pools: Mapping[PoolKey, PoolGoals]
    problems: Sequence[str] = ()

    def joined_with(self, others: Sequence[Self], problems: Sequence[str]) -> Self:
        pools = {key: pool for report in (self, *others) for key, pool in report.pools.items()}
        return replace(self, pools=pools, problems=problems)


def run(scan: Scan, pools: Sequence[Assessment], span: Span, progress: Progress[GoalReport]) -> GoalReport:
    by_key = {pool.facts.key: pool for pool in pools}
    reviewed: dict[PoolKey, PoolGoals] = {}

    def report(batch: Sequence[PoolFacts], share_of_batch: float) -> None:
        done = len(reviewed) + share_of_batch * len(batch)
        progress(done / len(by_key), GoalReport(span, dict(reviewed), scan.problems))

    for batch in batches([pool.facts for pool in pools]):
        readable = [facts for facts in batch if not by_key[facts.key].is_ambiguous]
        parts = _totals(scan, readable, span, partial(report, batch))
        for pool in (by_key[facts.key] for facts in batch):
            reviewed[pool.facts.key] = replace(_reviewed(pool, parts, span), faults=_faults(pool))
    return GoalReport(span, reviewed, scan.problems)


def _totals(
    scan: Scan, pools: Sequence[PoolFacts], span: Span, report_share: Callable[[float], None]
) -> dict[PoolKey, Sequence[Totals]] | None:
    """None if a slice cannot be read: the rest might show a goal as met that was missed in just that slice."""
    found: dict[PoolKey, Sequence[Totals]] = {}
    for kind, has_gaps in ((_TOTALS, False), (_TOTALS_WITH_GAPS, True)):
        alike = [facts for facts in pools if totals.has_goal_for_gaps(facts) == has_gaps]
        parts, is_whole = scan.of_pools(kind, partial(totals.read_totals, scan.read), alike, span, report_share)
        if not is_whole:
            return None
        found |= {key: own for key, own in parts.items() if own}
    return found


def _faults(pool: Assessment) -> dict[int, str]:
    found: dict[int, list[str]] = defaultdict(list)
    for fault in pool.goals.faults:
        found[fault.objective.priority or 0].append(words.sentence(fault.clause))
    return {priority: " ".join(sentences) for priority, sentences in found.items()}


def _reviewed(pool: Assessment, parts: Mapping[PoolKey, Sequence[Totals]] | None, span: Span) -> PoolGoals:
    names = {band.priority: ", ".join(band.objectives) for band in pool.status.setup.bands}
    if parts is None:
        return PoolGoals((), names, "Its series could not be read.")
    if pool.is_ambiguous:
        return PoolGoals((), names, "No series can be trusted to be this pool's.")
    if pool.facts.key not in parts:
        return PoolGoals((), names, "Prometheus holds no series of it in this range.")
    whole = totals.added(parts[pool.facts.key])
    bands = attainment.of_bands(whole, pool.goals.goals)
    seen = spans.seconds(whole.seen)
    is_partly_seen = not spans.is_most_of_its_life(span, pool.facts.created, seen)
    return PoolGoals(bands, names, "" if bands else "No request was counted in this range.", seen, is_partly_seen)
