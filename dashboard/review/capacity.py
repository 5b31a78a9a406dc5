"""Works out each pool's use over a range, and then sizes it for its busiest stretch as the what-if panel would."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from django.conf import settings
from django.http import Http404

from dashboard.access.reader import Reader
from dashboard.forecasting import estimating, jobs
from dashboard.review.asking import Question
from dashboard.scans import goals
from dashboard.scans.scan import Progress, Scan
from dashboard.times import SHARED_SECONDS
from flowcontrol import words
from flowcontrol.assess import Assessment
from flowcontrol.history import requests
from flowcontrol.history.past import Past
from flowcontrol.history.timeline import Timeline
from flowcontrol.review import capacity
from flowcontrol.review.capacity import Advice, Usage
from flowcontrol.spans import Span
from flowcontrol.whatif.scenario import Baseline, Comparison, Scenario
from flowcontrol.whatif.sizing import Sizing
from flowcontrol.whatif.worker import Job
from pools.errors import Unavailable

_USAGE_SHARE = 0.2
# Figures over a range hardly move in this share of it: ten minutes of a week.
_KEPT_SHARE_OF_RANGE = 0.001
_RECENT_SIZING_SECONDS = 300


@dataclass(frozen=True, slots=True)
class PoolCapacity:
    pool: Assessment
    used: Usage
    advice: Advice | None = None
    """None until it has been sized."""


@dataclass(frozen=True, slots=True)
class CapacityReport:
    span: Span
    pools: Sequence[PoolCapacity]
    problems: Sequence[str] = ()

    def joined_with(self, others: Sequence[Self], problems: Sequence[str]) -> Self:
        return replace(self, pools=[pool for report in (self, *others) for pool in report.pools], problems=problems)


def work(question: Question, reader: Reader, progress: Progress[CapacityReport]) -> CapacityReport:
    pools = reader.reviewer.pools(question.choice)
    span = question.span(reader.now())
    scan = reader.reviewer.scan()
    rows: list[PoolCapacity] = []

    def report() -> CapacityReport:
        return CapacityReport(span, tuple(rows), scan.problems)

    def report_sizing(share_of_pool: float) -> None:
        sized = sum(row.advice is not None for row in rows) + share_of_pool
        progress(_USAGE_SHARE + (1 - _USAGE_SHARE) * sized / len(rows), report())

    for pool in pools:
        progress(_USAGE_SHARE * len(rows) / len(pools), report())
        rows.append(_with_usage(scan, pool, question, span))
    for index, row in enumerate(rows):
        if row.advice is None and row.used.busiest:
            report_sizing(0)
            rows[index] = replace(row, advice=_advice(reader, scan, row, span, row.used.busiest, report_sizing))
    return report()


def _with_usage(scan: Scan, pool: Assessment, question: Question, span: Span) -> PoolCapacity:
    if pool.is_ambiguous:
        return PoolCapacity(pool, Usage(), Advice("not sized", "No series can be trusted to be this pool's."))
    key = pool.facts.key

    def read() -> Usage:
        timeline = scan.source.timelines(span, key).get(key, Timeline(pool.facts))
        window = scan.read(requests.usage(timeline, span)).whole()
        return capacity.usage(Past(timeline, window, span.start, span.end))

    used = scan.attempt(
        lambda: scan.memo.get(
            ("usage", key, question.length, question.start, question.end),
            read,
            until=span.end,
            is_whole=lambda used: not used.problem,
            recent_seconds=max(SHARED_SECONDS, _KEPT_SHARE_OF_RANGE * (span.seconds)),
        )
    )
    if used is None:
        return PoolCapacity(pool, Usage(), Advice("not sized", "Its series could not be read."))
    scan.note(used.problem)
    obstacle = capacity.obstacle(pool, used)
    return PoolCapacity(pool, used, Advice("not sized", obstacle) if obstacle else None)


def _advice(
    reader: Reader, scan: Scan, row: PoolCapacity, span: Span, busiest: Span, report: Callable[[float], None]
) -> Advice:
    pool = row.pool
    baseline = Baseline.of(pool, reader.config_text(pool))
    stated = goals.of_pool(pool)

    def size() -> Sizing | str:
        past = reader.history(pool.facts.key, busiest)
        estimate = estimating.from_history(reader, pool, past, Comparison(baseline, Scenario()).current)
        if not estimate.observed:
            return "too little of its traffic is known for a forecast"
        job = Job("size", baseline, Scenario(), estimate, goals=stated, policy_references=tuple(settings.POLICIES))
        return asyncio.run(_run(job, report))

    key = ("sizing", pool.facts.key, busiest, baseline.text, baseline.objectives, baseline.build.label, stated)
    try:
        result = scan.memo.get(
            key,
            size,
            until=busiest.end,
            is_whole=lambda result: isinstance(result, Sizing),
            recent_seconds=_RECENT_SIZING_SECONDS,
            is_forecast=True,
        )
    except (Http404, Unavailable) as error:
        result = f"its busiest stretch cannot be read: {error}"
    if isinstance(result, str):
        return Advice("not sized", words.sentence(result))
    return capacity.advice(pool, row.used, result, seconds_since=reader.now() - span.end)


async def _run(job: Job, report: Callable[[float], None]) -> Sizing | str:
    async with contextlib.aclosing(jobs.run(job)) as messages:
        async for message in messages:
            if not isinstance(message, float):
                break
            report(message)
    return message if isinstance(message, Sizing) else str(message)
