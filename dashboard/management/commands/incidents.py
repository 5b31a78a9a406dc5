"""List the stretches of harm to each pool, with their causes and losses."""

from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from dashboard import times
from dashboard.management import reviews
from dashboard.review import document, wording
from dashboard.review.forms import USUAL_RANGE
from dashboard.review.incident_scan import IncidentReport, list_incidents
from flowcontrol.management import terminal
from flowcontrol.review.incidents import Incident
from pools.management.base import PoolwatchCommand, plain

_COLUMNS = ("Pool", "Began", "Lasted", "Severity", "Lost", "Impact and cause")


class Command(PoolwatchCommand):
    help = __doc__

    def add_arguments(self, parser: ArgumentParser) -> None:
        reviews.add_flags(parser, USUAL_RANGE)

    def handle(self, *args: Any, **flags: Any) -> None:
        report, caveats = reviews.run(flags, list_incidents)
        document.check(report)
        if flags["json"]:
            self.print_json(document.of_report(report))
        else:
            _print_table(report)
        for remark in caveats:
            self.stderr.write(plain(remark))
        if report.problems:
            raise CommandError(plain(f"The list may be incomplete: {'; '.join(report.problems)}"))


def _print_table(report: IncidentReport) -> None:
    console = terminal.console()
    if report.incidents:
        console.print(terminal.table(_COLUMNS, map(_row, report.incidents)))
    span = f"from {times.iso(report.span.start)} to {times.iso(report.span.end)}"
    console.print(plain(f"{wording.tally(report)} {span}. {wording.blind_spots(report)}".strip()), soft_wrap=True)


def _row(incident: Incident) -> tuple[object, ...]:
    code = f" ({incident.cause.code})" if incident.cause else ""
    cause = f"{wording.impact(incident)} {wording.reason(incident)}{code}"
    began = f"{'before ' if incident.began_earlier else ''}{times.iso(incident.start)}"
    return str(incident.key), began, wording.length(incident), incident.severity, wording.lost(incident), cause
