"""Incidents as `poolwatch incidents` prints them."""

from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError
from rich.console import Console
from rich.progress import Progress

from dashboard import times
from dashboard.access.reader import Reader
from dashboard.access.viewer import Viewer
from dashboard.management import remarks, snapshots
from dashboard.options import SourceOptions
from dashboard.review import document, running, wording
from dashboard.review.forms import USUAL_RANGE, Choice, Question
from dashboard.review.incident_scan import IncidentReport, list_incidents
from dashboard.snapshot import Fleet
from dashboard.sources import connect
from dashboard.sources.recording import Recording
from flowcontrol.management import terminal
from flowcontrol.review.incidents import Incident
from flowcontrol.spans import Span
from pools.management.base import PoolwatchCommand, plain

_COLUMNS = ("Pool", "Began", "Lasted", "Severity", "Lost", "Cause")


class Command(PoolwatchCommand):
    help = "List the stretches of harm to each pool, with their causes and losses."

    def add_arguments(self, parser: ArgumentParser) -> None:
        SourceOptions.add_flags(parser)
        parser.add_argument(
            "--since", default=USUAL_RANGE, metavar="LENGTH", help="how far back, such as 6h or 30d (default 7d)"
        )
        parser.add_argument("--until", metavar="TIME", help="RFC 3339 or Unix seconds (default now)")
        parser.add_argument("--json", action="store_true", help="print the API's document")

    def handle(self, *args: Any, **flags: Any) -> None:
        clusters = connect.open_sources(SourceOptions.load(flags))
        for source, _ in clusters:
            if isinstance(source, Recording):
                source.looping = False
        question = Question(Choice(), flags["since"], end=flags["until"] or "")
        span = question.span(clusters[0].source.now(), rounded_to=1)
        fleet = snapshots.read(clusters, None)
        if len(failures := remarks.failures(fleet)) == len(clusters):
            raise CommandError("\n".join(failures))

        report = _review(snapshots.viewer(clusters, fleet), fleet, span)
        document.check(report)
        if flags["json"]:
            self.print_json(document.of_report(report))
        else:
            _print_table(report)
        for remark in remarks.caveats(fleet, clusters):
            self.stderr.write(plain(remark))
        if report.problems:
            raise CommandError(plain(f"The list may be incomplete: {'; '.join(report.problems)}"))


def _review(viewer: Viewer, fleet: Fleet, span: Span) -> IncidentReport:
    unread = [name for name, each in fleet.clusters.items() if remarks.why_unreadable(each.sources, name)]
    readable = [reader for name, reader in viewer.readers.items() if name not in unread]
    errors = Console(stderr=True)
    with Progress(console=errors, transient=True, disable=not errors.is_terminal) as bar:

        def review(reader: Reader) -> tuple[str, IncidentReport]:
            task = bar.add_task(remarks.about(reader.cluster, f"Reading since {times.iso(span.start)}"), total=1)
            report = list_incidents(reader, Choice(), span, lambda share, _: bar.update(task, completed=share))
            return reader.cluster, report

        found = dict(snapshots.side_by_side(review, readable))
    return running.joined_reports(found, {name: fleet.clusters[name].sources.kubernetes.detail for name in unread})


def _print_table(report: IncidentReport) -> None:
    console = terminal.console()
    if report.incidents:
        console.print(terminal.table(_COLUMNS, map(_row, report.incidents)))
    span = f"from {times.iso(report.span.start)} to {times.iso(report.span.end)}"
    console.print(plain(f"{wording.tally(report)} {span}. {wording.blind_spots(report)}".strip()), soft_wrap=True)


def _row(incident: Incident) -> tuple[object, ...]:
    cause = f"{incident.cause.code}: {wording.reason(incident)}" if incident.cause else wording.reason(incident)
    began = f"{'before ' if incident.began_earlier else ''}{times.iso(incident.start)}"
    return str(incident.key), began, wording.length(incident), incident.severity, wording.lost(incident), cause
