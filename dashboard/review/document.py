"""The JSON of incidents, for the API and the command. Keys may be added, never renamed; null means not known."""

from collections.abc import Iterable, Sequence
from typing import Any

from dashboard.display import headline
from dashboard.review import wording
from dashboard.review.incident_scan import IncidentReport
from flowcontrol import spans
from flowcontrol.review.incidents import Incident
from flowcontrol.spans import Span
from pools.errors import Unavailable
from pools.facts import PoolKey

Json = dict[str, Any]


def check(report: IncidentReport) -> None:
    """Raises Unavailable if nothing could be read, as an empty list would pass for a quiet week."""
    if report.problems and not report.incidents and not any(report.seen.values()):
        raise Unavailable(f"incidents cannot be worked out: {'; '.join(report.problems)}")


def of_report(report: IncidentReport) -> Json:
    return {
        "incidents": [_incident(each) for each in report.incidents],
        **of_span(report.span, report.problems),
        "pools": [names(key) | {"observed_seconds": round(spans.seconds(seen))} for key, seen in report.seen.items()],
    }


def of_span(span: Span, problems: Sequence[str] = ()) -> Json:
    return {"from": span.start, "to": span.end, "complete": not problems, "problems": list(problems)}


def of_table(name: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> Json:
    """The rows of a CSV. An empty cell is null."""
    return {name: [{key: None if cell == "" else cell for key, cell in zip(columns, row, strict=True)} for row in rows]}


def names(key: PoolKey) -> Json:
    return {"cluster": key.cluster or None, "namespace": key.namespace, "name": key.name}


def _incident(incident: Incident) -> Json:
    cause, change, tenants = incident.cause, incident.change, incident.lost_by_tenant
    return {
        **names(incident.key),
        "start": round(incident.start),
        "end": None if incident.end is None else round(incident.end),
        "began_earlier": incident.began_earlier,
        "severity": incident.severity,
        "impact": wording.impact(incident),
        "cause": {"code": cause.code, "summary": cause.summary, "next_step": cause.step or None} if cause else None,
        "findings": list(incident.findings),
        "why": [headline.cause_document(each) for each in incident.why.causes],
        "why_unknown": incident.why.doubt or None,
        "worst_at": round(incident.worst_at),
        "lost": incident.lost,
        "lost_by_band": _by_band(incident),
        "lost_by_tenant": [{"tenant": name, "lost": round(lost)} for name, lost in tenants.items()]
        if tenants
        else ([] if incident.lost == 0 else None),
        "has_gaps": incident.has_gaps,
        "change": {"time": change.time, "kind": change.kind, "summary": change.text} if change else None,
    }


def _by_band(incident: Incident) -> list[Json] | None:
    if incident.lost_by_band is None:
        return None
    return [{"priority": priority, "lost": round(lost)} for priority, lost in incident.lost_by_band.items()]
