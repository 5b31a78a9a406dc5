"""Works out each pool's use over a range, and then sizes it for its busiest stretch as the what-if panel would."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Self

from django.conf import settings
from django.http import Http404

from dashboard.access.reader import Reader
from dashboard.jobs import Progress
from dashboard.record import pieces
from dashboard.review.forms import Question
from dashboard.sources.scan import Scan
from dashboard.times import SHARED_SECONDS
from dashboard.whatif import traffic
from dashboard.whatif.runner import Forecasts
from flowcontrol import forecast, whatif, words
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.history.timeline import Timeline
from flowcontrol.review import capacity
from flowcontrol.review.capacity import Advice
from flowcontrol.spans import Span
from flowcontrol.whatif.scenario import Baseline, Comparison, Scenario
from flowcontrol.whatif.sizing import Sizing
from flowcontrol.whatif.usage import Usage
from flowcontrol.whatif.worker import ForecastRequest
from pools.errors import Unavailable

_USAGE_SHARE = 0.2
# Figures over a range hardly move in this share of it: ten minutes of a week.
_KEPT_SHARE_OF_RANGE = 0.001
_RECENT_SIZING_SECONDS = 300


class _NotSized(Exception):
    pass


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


def work(
    question: Question, forecasts: Forecasts, reader: Reader, progress: Progress[CapacityReport]
) -> CapacityReport:
    pools = question.choice.pools(reader)
    span = question.span_in(reader)
    scan = reader.scan()
    rows: list[PoolCapacity] = []

    def report() -> CapacityReport:
        return CapacityReport(span, tuple(rows), scan.problems)

    def report_sizing(share_of_pool: float) -> None:
        sized = sum(row.advice is not None for row in rows) + share_of_pool
        progress(_USAGE_SHARE + (1 - _USAGE_SHARE) * sized / len(rows), report())

    for pool in pools:
        progress(_USAGE_SHARE * len(rows) / len(pools), report())
        rows.append(_with_usage(reader, scan, pool, question, span))
    for index, row in enumerate(rows):
        if row.advice is None and row.used.busiest:
            report_sizing(0)
            rows[index] = replace(row, advice=_advice(reader, forecasts, row, row.used.busiest, report_sizing))
    return report()


def _with_usage(reader: Reader, scan: Scan, pool: Assessment, question: Question, span: Span) -> PoolCapacity:
    if pool.is_ambiguous:
        return PoolCapacity(pool, Usage(), Advice("not sized", "No series can be trusted to be this pool's."))
    key = pool.facts.key

    def read() -> Usage:
        if scan.is_cut_off:
            raise Unavailable(scan.problems[-1])
        return traffic.usage_of(reader, scan.source.timelines(span, key).get(key, Timeline(pool.facts)), span)

    used = scan.attempt(
        lambda: scan.kept(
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


@cache
def _code_of_sizing() -> str:
    """A sizing in the record is not taken over by a release that forecasts differently."""
    folders = (Path(each.__path__[0]) for each in (forecast, whatif))
    return pieces.digest(*(file.read_bytes() for folder in folders for file in sorted(folder.glob("*.py"))))


def _advice(
    reader: Reader, forecasts: Forecasts, row: PoolCapacity, busiest: Span, report: Callable[[float], None]
) -> Advice:
    pool = row.pool
    baseline = Baseline.from_pool(pool, reader.config_text(pool))
    stated = pool.goals.goals
    running = len(capacity.members(pool.facts)) * baseline.endpoints_per_pod

    def make() -> ForecastRequest:
        estimate = traffic.busiest_traffic(reader, pool, busiest, Comparison(baseline, Scenario()).current)
        return ForecastRequest(
            "size",
            baseline,
            Scenario(),
            estimate,
            goals=stated,
            policy_references=tuple(settings.POLICIES),
            running=running,
        )

    inputs = baseline.text, baseline.objectives, baseline.build.label, stated, running, settings.POLICIES
    scan = reader.scan()

    def size() -> Sizing:
        key = "sizing", pool.facts.key, busiest, pieces.digest(*inputs)
        keep_seconds = scan.keep_seconds(busiest.end, _RECENT_SIZING_SECONDS)
        try:
            _, result = forecasts.shared(key, make, partial(forecasts.run_when_free, progress=report), keep_seconds)
        except (Http404, Unavailable) as error:
            result = f"its busiest stretch cannot be sized: {error}"
        if not isinstance(result, Sizing):
            raise _NotSized(words.sentence(str(result)))
        return result

    kind = pieces.Kind.of_dataclass(f"sizing {pieces.digest(*inputs, _code_of_sizing())}", Sizing)
    try:
        sized = scan.once(
            kind, pool.facts, busiest, size, lambda each: busiest.end < scan.settled and not each.is_cut_short
        )
    except _NotSized as reason:
        return Advice("not sized", str(reason))
    return capacity.advice(pool, row.used, sized, reader.now())
