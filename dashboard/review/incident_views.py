"""The list of incidents, as a page, a CSV and JSON; one incident's page; and the card on a pool's page."""

from dataclasses import replace
from functools import partial

from csp.decorators import csp_update
from django.http import Http404, HttpResponse, HttpResponseRedirect, JsonResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_safe

from dashboard import times
from dashboard.access.middleware import Request
from dashboard.access.reader import Reader
from dashboard.access.viewer import Viewer
from dashboard.display import addresses
from dashboard.forms import asked_moment
from dashboard.jobs import Progress
from dashboard.review import document, incident_rows, pages, postmortem, running, spreadsheet, wording
from dashboard.review.forms import Choice, Question
from dashboard.review.incident_rows import IncidentRow
from dashboard.review.incident_scan import IncidentReport, list_incidents
from flowcontrol import tenant_ids
from flowcontrol.review.incidents import CALM_SECONDS, Incident
from flowcontrol.spans import DAY, Span
from pools.errors import Unavailable
from pools.facts import PoolKey

_MOST_ROWS = 300
_MOST_ON_A_POOLS_PAGE = 5
_MOST_TENANTS = 20
_RECENT = "24h"
# One incident is looked for this far on either side of its moment, and further only if it reaches that far.
_REACHES_SECONDS = (DAY / 4, 4 * DAY, 45 * DAY)


def _listed(question: Question, reader: Reader, progress: Progress[IncidentReport]) -> IncidentReport:
    return list_incidents(reader, question.choice, question.span_in(reader), progress)


def _whole_list(viewer: Viewer, question: Question) -> IncidentReport:
    report: IncidentReport = running.whole(viewer, ("incidents", question), partial(_listed, question))
    return report


@require_safe
def page(request: Request) -> HttpResponse:
    viewer, question = pages.asked(request)
    state = pages.so_far(viewer, ("incidents", question), partial(_listed, question))
    context: dict[str, object] = {}
    if report := state.result:
        context = {
            "report": report,
            "tally": wording.tally(report),
            "blind_spots": wording.blind_spots(report),
            "lanes": incident_rows.lanes(report),
            "ticks": incident_rows.ticks(report.span),
            "rows": [IncidentRow(each) for each in report.incidents[:_MOST_ROWS]],
            "more": max(0, len(report.incidents) - _MOST_ROWS),
        }
    return pages.show(request, "incidents", question, state, context)


@require_safe
def csv(request: Request) -> HttpResponse:
    viewer, question = pages.asked(request)
    report = _whole_list(viewer, question)
    spreadsheet.check_whole(report.problems)
    rows = incident_rows.for_csv(report)
    return spreadsheet.download(viewer, "incidents", report.span, incident_rows.CSV_COLUMNS, rows)


@require_safe
def api(request: Request) -> JsonResponse:
    report = _whole_list(*pages.asked(request))
    document.check(report)
    return JsonResponse(document.of_report(report))


@require_safe
def recent(request: Request, namespace: str, name: str) -> HttpResponse:
    """It follows the moment of the pool's page, but not its range."""
    reader = request.reader
    _check_seen(reader, reader.key(namespace, name), asked_moment(request.GET) or reader.now())
    question = Question(Choice(namespace, name), cluster=reader.cluster)
    lately = replace(question, length=_RECENT, end=request.GET.get("at", ""))
    report = _whole_list(request.viewer.within(reader.cluster), lately)
    context = {
        "report": report,
        "rows": [IncidentRow(each) for each in report.incidents[:_MOST_ON_A_POOLS_PAGE]],
        "none_found": wording.none_found(report),
        "all_url": pages.url("incidents", question),
    }
    return render(request, "review/recent.html", context)


@require_safe
def of_tenant(request: Request) -> HttpResponse:
    """Those of the last day in which a tenant lost requests, or which it caused."""
    tenant = tenant_ids.identity(request.GET.get("id", ""))
    question = Question(Choice(), _RECENT, end=request.GET.get("at", ""), cluster=request.GET.get("cluster", ""))
    report = _whole_list(request.viewer.within(question.cluster), question)
    own = [each for each in report.incidents if _involves(each, tenant)]
    context = {
        "problems": report.problems,
        "rows": [(IncidentRow(each), (each.lost_by_tenant or {}).get(tenant)) for each in own[:_MOST_TENANTS]],
        "more": len(own[_MOST_TENANTS:]),
        "unattributed": sum(bool(each.lost) and each.lost_by_tenant is None for each in report.incidents),
        "all_url": pages.url("incidents", replace(question, end="")),
        "usage_url": pages.url("usage", replace(question, length="30d", end="")),
    }
    return render(request, "review/of_tenant.html", context)


def _involves(incident: Incident, tenant: str) -> bool:
    return tenant in (incident.lost_by_tenant or {}) or any(cause.subject == tenant for cause in incident.why.causes)


def _check_seen(reader: Reader, key: PoolKey, at: float) -> None:
    """Raises Http404 alike for a pool that is hidden and for one that does not exist."""
    reader.timeline(key, Span.instant(at))


# Plotly styles its charts inline.
@csp_update({"style-src": ["'unsafe-inline'"]})  # type: ignore[arg-type]
@require_safe
def one(request: Request, namespace: str, name: str, moment: int) -> HttpResponse:
    reader = request.reader
    key = reader.key(namespace, name)
    pool_path = reverse("pool", args=[namespace, name])
    if request.GET.get("at"):
        # A click on a chart travels to that moment, which the pool's page shows.
        return HttpResponseRedirect(f"{pool_path}?{request.GET.urlencode(safe=':')}")
    at = times.parse_time(str(moment))
    _check_seen(reader, key, at)
    report = running.whole(request.viewer.within(key.cluster), ("incident", key, at), partial(_around, key, at))
    if not report.incidents:
        if report.problems:
            raise Unavailable(f"the incident cannot be worked out: {'; '.join(report.problems)}")
        raise Http404(f"No incident of {key} is known at {times.iso(at)}. Its record and its series may have expired.")

    incident = min(report.incidents, key=lambda each: each.distance(at))
    row = IncidentRow(incident)
    if not any(name in request.GET for name in ("from", "to", "range")):
        return HttpResponseRedirect(row.url_of("incident", moment))
    tenants = list((incident.lost_by_tenant or {}).items())
    context = {
        "in_review": True,
        "incident": incident,
        "row": row,
        "problems": report.problems,
        "tenants": tenants[:_MOST_TENANTS],
        "more_tenants": len(tenants[_MOST_TENANTS:]),
        "postmortem": postmortem.markdown(incident, addresses.full_url(request, row.url)),
        "worst_url": f"{row.url_of('pool')}&at={times.iso(incident.worst_at)}",
        "capture_url": row.url_of("capture"),
        "list_url": pages.url("incidents", Question(Choice(namespace, name), cluster=key.cluster)),
        "now": reader.now(),
    }
    return render(request, "review/incident.html", context)


def _around(key: PoolKey, at: float, reader: Reader, progress: Progress[IncidentReport]) -> IncidentReport:
    """The incident at a moment, whole."""
    now = times.shared_now(reader.now())
    if at > now + CALM_SECONDS:
        return IncidentReport(Span.instant(now), (), {})
    for reach in _REACHES_SECONDS:
        span = Span(at - reach, min(now, at + reach))
        report = list_incidents(reader, Choice(key.namespace, key.name), span, progress, around=at)
        began_before = any(each.start < span.start + CALM_SECONDS for each in report.incidents)
        goes_on_after = span.end < now and any(each.lasts for each in report.incidents)
        if not began_before and not goes_on_after:
            break
    return report
