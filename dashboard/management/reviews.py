"""What the commands that review a range share: their flags, and running a review in each cluster."""

from argparse import ArgumentParser
from collections.abc import Callable, Mapping
from typing import Any

from django.core.management.base import CommandError
from rich.console import Console
from rich.progress import Progress as ProgressBar

from dashboard import times
from dashboard.access.reader import Reader
from dashboard.jobs import Progress
from dashboard.management import remarks, snapshots
from dashboard.options import SourceOptions
from dashboard.review import running
from dashboard.review.forms import Choice, Question
from dashboard.review.running import Report
from dashboard.sources import connect
from dashboard.sources.recording import Recording
from flowcontrol.spans import Span

Review = Callable[[Reader, Choice, Span, Progress[Report]], Report]


def add_flags(parser: ArgumentParser, since: str) -> None:
    SourceOptions.add_flags(parser)
    parser.add_argument(
        "--since", default=since, metavar="LENGTH", help=f"how far back, such as 6h or 30d (default {since})"
    )
    parser.add_argument("--until", metavar="TIME", help="RFC 3339 or Unix seconds (default now)")
    parser.add_argument("--json", action="store_true", help="print the API's document")


def run(flags: Mapping[str, Any], review: Review[Report]) -> tuple[Report, list[str]]:
    """The report of all clusters that can be read, and the caveats about their sources."""
    clusters = connect.open_sources(SourceOptions.load(flags))
    for source, _ in clusters:
        if isinstance(source, Recording):
            source.looping = False
    question = Question(Choice(), flags["since"], end=flags["until"] or "")
    span = question.span(clusters[0].source.now(), rounded_to=1)
    fleet = snapshots.read(clusters, None)
    if len(failures := remarks.failures(fleet)) == len(clusters):
        raise CommandError("\n".join(failures))

    unread = [name for name, each in fleet.clusters.items() if remarks.why_unreadable(each.sources, name)]
    readable = [reader for name, reader in snapshots.viewer(clusters, fleet).readers.items() if name not in unread]
    errors = Console(stderr=True)
    with ProgressBar(console=errors, transient=True, disable=not errors.is_terminal) as bar:

        def of_cluster(reader: Reader) -> tuple[str, Report]:
            task = bar.add_task(remarks.about(reader.cluster, f"Reading since {times.iso(span.start)}"), total=1)
            return reader.cluster, review(reader, Choice(), span, lambda share, _: bar.update(task, completed=share))

        found = dict(snapshots.side_by_side(of_cluster, readable))
    why_unread = {name: fleet.clusters[name].sources.kubernetes.detail for name in unread}
    return running.joined_reports(found, why_unread), list(remarks.caveats(fleet, clusters))
