"""Incidents as `poolwatch incidents` prints them."""

from dashboard import times
from dashboard.review import wording
from dashboard.review.incident_scan import IncidentReport
from flowcontrol.management import terminal
from flowcontrol.review.incidents import Incident
from pools.management.text import plain

_COLUMNS = ("Pool", "Began", "Lasted", "Severity", "Lost", "Cause")


def show(report: IncidentReport) -> None:
    console = terminal.console()
    if report.incidents:
        console.print(terminal.table(_COLUMNS, map(_row, report.incidents)))
    span = f"from {times.iso(report.span.start)} to {times.iso(report.span.end)}"
    console.print(plain(f"{wording.tally(report)} {span}. {wording.blind_spots(report)}".strip()), soft_wrap=True)


def _row(incident: Incident) -> tuple[object, ...]:
    cause = f"{incident.cause.code}: {wording.reason(incident)}" if incident.cause else wording.reason(incident)
    began = f"{'before ' if incident.began_earlier else ''}{times.iso(incident.start)}"
    return str(incident.key), began, wording.length(incident), incident.severity, wording.lost(incident), cause
