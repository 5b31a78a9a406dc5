"""How each band fared over a range and against its goals, as a page, a CSV and JSON."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from django.http import HttpResponse, JsonResponse
from django.views.decorators.http import require_safe

from dashboard.access.middleware import Request
from dashboard.access.reader import Reader
from dashboard.jobs import Progress
from dashboard.review import document, goal_scan, pages, running, spreadsheet, wording
from dashboard.review.forms import Question
from dashboard.review.goal_scan import GoalReport, PoolGoals
from dashboard.review.spreadsheet import Cell
from flowcontrol import words
from flowcontrol.diagnosis.goals import LOST, MEASURES
from flowcontrol.review.attainment import Attainment, BandReview, Bounds
from pools.facts import PoolKey

_MET_WHERE_SEEN = "met where seen"
_UNREADABLE = "unreadable"
_TONES = {
    "missed": "critical",
    _UNREADABLE: "warning",
    "unsure": "warning",
    "unmeasured": "unknown",
    _MET_WHERE_SEEN: "unknown",
    "met": "ok",
}
"""In the order in which they need attention."""
_COLUMNS = (
    *("cluster", "namespace", "name", "observed_seconds", "priority", "objectives", "requests", "lost", "lost_share"),
    *("wait_p95_from_seconds", "wait_p95_to_seconds", "first_token_p95_from_seconds", "first_token_p95_to_seconds"),
    *("goal", "state", "attained_at_least", "attained_at_most", "mean_seconds"),
    *("budget_left_at_least", "budget_left_at_most", "note"),
)
# A difference this small is an artefact of floating point.
_NOISE = 1e-9


@dataclass(frozen=True, slots=True)
class GoalLine:
    attainment: Attainment
    is_partly_seen: bool

    @property
    def state(self) -> str:
        return _MET_WHERE_SEEN if self.is_partly_seen and self.attainment.state == "met" else self.attainment.state

    @property
    def tone(self) -> str:
        return _TONES[self.state]

    @property
    def attained(self) -> str:
        if (mean := self.attainment.mean) is not None:
            return f"mean {words.duration(mean)}"
        return _between(self.attainment.attained, partial(_percent, decimals=2))

    @property
    def budget_left(self) -> str:
        left = self.attainment.budget_left
        if left is None:
            return "none allowed" if self.attainment.requests else words.UNKNOWN
        if left.high < 0:
            return f"none; spent {words.figure(1 - left.high)} times"
        return _between(Bounds(max(0.0, left.low), left.high), partial(_percent, decimals=0))


@dataclass(frozen=True, slots=True)
class BandRow:
    band: BandReview
    objectives: str
    is_partly_seen: bool
    fault: str

    @property
    def label(self) -> str:
        return wording.band(self.band.priority)

    @property
    def lost_share(self) -> str:
        share = self.band.lost_share
        return words.UNKNOWN if share is None else MEASURES[LOST].format(share if round(self.band.outcomes.lost) else 0)

    @property
    def goals(self) -> list[GoalLine]:
        return [GoalLine(each, self.is_partly_seen) for each in self.band.goals]


def _percent(share: float, decimals: int) -> str:
    """Rounded down, so that a miss never shows as 100%."""
    scale = 10**decimals
    return f"{math.floor(share * 100 * scale + _NOISE) / scale:g}%"


def _between(bounds: Bounds | None, format_: Callable[[float], str]) -> str:
    if bounds is None:
        return words.UNKNOWN
    return " to ".join(dict.fromkeys(map(format_, bounds)))


def _work(question: Question, reader: Reader, progress: Progress[GoalReport]) -> GoalReport:
    return goal_scan.run(reader.scan(), question.choice.pools(reader), question.span_in(reader), progress)


def _bands(pool: PoolGoals) -> list[BandRow]:
    names: dict[int | None, str] = dict(pool.names.items())
    faults: dict[int | None, str] = dict(pool.faults.items())
    return [
        BandRow(band, names.get(band.priority, ""), pool.is_partly_seen, faults.get(band.priority, ""))
        for band in pool.bands
    ]


def _faults_without_row(pool: PoolGoals) -> list[str]:
    """Those of bands that had no request."""
    with_row = {band.priority for band in pool.bands}
    return [fault for priority, fault in pool.faults.items() if priority not in with_row]


def _states(pool: PoolGoals) -> list[str]:
    return [line.state for row in _bands(pool) for line in row.goals] + [_UNREADABLE] * len(pool.faults)


def _worst_first(pair: tuple[PoolKey, PoolGoals]) -> tuple[int, float, PoolKey]:
    key, pool = pair
    states = map(list(_TONES).index, _states(pool))
    return min(states, default=len(_TONES)), -round(sum(band.outcomes.lost for band in pool.bands)), key


@require_safe
def page(request: Request) -> HttpResponse:
    viewer, question = pages.asked(request)
    state = pages.so_far(viewer, ("goals", question), partial(_work, question))
    context: dict[str, object] = {}
    if report := state.result:
        counts = Counter(each for pool in report.pools.values() for each in _states(pool))
        ordered = sorted(report.pools.items(), key=_worst_first)
        context = {
            "counts": [(each, tone, counts[each]) for each, tone in _TONES.items() if counts[each]],
            "pools": [
                (key, pages.pool_url(key, report.span), pool, _bands(pool), _faults_without_row(pool))
                for key, pool in ordered
            ],
        }
    return pages.show(request, "goals", question, state, context)


@require_safe
def csv(request: Request) -> HttpResponse:
    viewer, question = pages.asked(request)
    report = running.whole(viewer, ("goals", question), partial(_work, question))
    spreadsheet.check_whole(report.problems)
    return spreadsheet.download(viewer, "goals", report.span, _COLUMNS, _csv_rows(report))


@require_safe
def api(request: Request) -> JsonResponse:
    viewer, question = pages.asked(request)
    report = running.whole(viewer, ("goals", question), partial(_work, question))
    table = document.of_table("goals", _COLUMNS, _csv_rows(report))
    return JsonResponse(table | document.of_span(report.span, report.problems))


def _csv_rows(report: GoalReport) -> Iterator[list[Cell]]:
    """One for each goal, and one for a band or a pool that has none."""
    for key, pool in report.pools.items():
        named: list[Cell] = [key.cluster, key.namespace, key.name, round(pool.seen_seconds)]
        if not pool.bands:
            yield [*named, *[None] * (len(_COLUMNS) - len(named) - 1), pool.unknown_because]
        for fault in _faults_without_row(pool):
            yield _unreadable_row(named, fault)
        for row in _bands(pool):
            band = row.band
            counts = [round(band.requests), round(band.outcomes.lost), _rounded(band.lost_share)]
            times = [*(band.wait_p95 or (None, None)), *(band.first_token_p95 or (None, None))]
            first: list[Cell] = [*named, band.priority, row.objectives, *counts, *times]
            if row.fault:
                yield _unreadable_row(first, row.fault)
            elif not band.goals:
                yield [*first, *[None] * (len(_COLUMNS) - len(first))]
            for line in row.goals:
                each = line.attainment
                figures = (*(each.attained or (None, None)), each.mean, *(each.budget_left or (None, None)))
                yield [*first, each.goal.text, line.state, *map(_rounded, figures), each.note]


def _unreadable_row(first: list[Cell], fault: str) -> list[Cell]:
    known = dict(zip(_COLUMNS, first, strict=False)) | {"state": _UNREADABLE, "note": fault}
    return [known.get(column) for column in _COLUMNS]


def _rounded(figure: float | None) -> float | None:
    return None if figure is None else round(figure, 6)
