"""What each tenant, pool or owner used over a range, as a page, a CSV and JSON."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from django.conf import settings
from django.http import HttpResponse, JsonResponse
from django.views.decorators.http import require_safe

from dashboard.access.middleware import Request
from dashboard.access.reader import Reader
from dashboard.jobs import Progress
from dashboard.review import pages, running, spreadsheet, usage_document, usage_groups, usage_scan
from dashboard.review.forms import Choice, Question
from dashboard.review.usage_groups import GROUPINGS, MEASURES, Group
from dashboard.review.usage_scan import UsageReport
from flowcontrol.review.usage.amounts import Amounts
from pools.errors import BadInput
from pools.facts import PoolKey

_MOST_ROWS = 200
_NAMES = ("cluster", "namespace", "name", "owner", "tenant", "kind")


def _work(question: Question, reader: Reader, progress: Progress[UsageReport]) -> UsageReport:
    return usage_scan.add_up(reader, question.choice, question.span_in(reader), progress)


def _chosen(request: Request, name: str, choices: Mapping[str, object]) -> str:
    chosen = request.GET.get(name, "")
    if chosen and chosen not in choices:
        raise BadInput(f"{name} must be one of {', '.join(choices)}")
    return chosen


@require_safe
def page(request: Request) -> HttpResponse:
    viewer, question = pages.asked(request)
    view = {"by": _chosen(request, "by", GROUPINGS), "trend": _chosen(request, "trend", MEASURES)}
    state = pages.so_far(viewer, ("usage", question), partial(_work, question))
    context: dict[str, object] = {}
    if report := state.result:
        by = view["by"] or "tenant"
        groups = usage_groups.grouped(report.lines, by)
        whole = Group.of("All", report.lines)
        known = [name for name, each in MEASURES.items() if each.of(whole.total)]
        complete = [name for name in known if name != "gpu_hours" or not whole.total.seconds_without_gpus]
        measure = view["trend"] if view["trend"] in known else next(iter(complete), "")
        context = {
            "by": by,
            "groupings": [(each, pages.url("usage", question, view | {"by": each})) for each in GROUPINGS],
            "measure": MEASURES.get(measure),
            "measures": [(MEASURES[each], pages.url("usage", question, view | {"trend": each})) for each in known],
            "trend": usage_groups.trend(groups, MEASURES[measure], report.span) if measure else None,
            "groups": [(each, _tenants_url(question, each.key)) for each in _first_rows(groups)],
            "left_out": len(groups) - len(_first_rows(groups)),
            "whole": whole,
            "ended": report.span.end if question.end else None,
            "pool_count": len(report.seen_seconds),
            "blind_spots": report.blind_spots,
            "price": settings.GPU_HOUR_PRICE,
            "owner_label": settings.OWNER_LABEL,
        }
    return pages.show(request, "usage", question, state, context, view)


def _tenants_url(question: Question, key: PoolKey | None) -> str:
    return (
        pages.url("usage", replace(question, choice=Choice(key.namespace, key.name), cluster=key.cluster))
        if key
        else ""
    )


def _first_rows(groups: list[Group]) -> list[Group]:
    """The time that is nobody's comes last, and always shows."""
    return [each for index, each in enumerate(groups) if index < _MOST_ROWS or (each.user and each.user.tenant is None)]


@require_safe
def csv(request: Request) -> HttpResponse:
    viewer, question = pages.asked(request)
    report = running.whole(viewer, ("usage", question), partial(_work, question))
    spreadsheet.check_whole(report.problems)
    columns = (*_NAMES, *usage_document.figures(Amounts(), is_uncounted=False))
    rows = ([row[column] for column in columns] for row in map(usage_document.row, report.lines))
    return spreadsheet.download(viewer, "usage", report.span, columns, rows)


@require_safe
def api(request: Request) -> JsonResponse:
    viewer, question = pages.asked(request)
    report = running.whole(viewer, ("usage", question), partial(_work, question))
    return JsonResponse(usage_document.of_report(report))
