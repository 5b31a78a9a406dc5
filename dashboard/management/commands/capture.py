"""Save objects and series to one file, for use without the cluster. Exits 1 if any could not be read."""

from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError

from dashboard import times
from dashboard.management import files, remarks, snapshots
from dashboard.options import SourceOptions
from dashboard.sources import capturing, connect, health
from dashboard.sources.cluster import ClusterSource
from dashboard.sources.recording import Recording
from flowcontrol import words
from flowcontrol.captures import capture
from flowcontrol.captures.capture import Capture
from pools.errors import Unavailable
from pools.management.base import PoolwatchCommand, plain


class Command(PoolwatchCommand):
    help = __doc__

    def add_arguments(self, parser: ArgumentParser) -> None:
        SourceOptions.add_flags(parser)
        parser.add_argument(
            "--since", default="1h", metavar="LENGTH", help="how far back, such as 15m or 2d (default 1h)"
        )
        parser.add_argument("--until", metavar="TIME", help="RFC 3339 or Unix seconds (default now)")
        parser.add_argument("--output", required=True, type=Path, metavar="FILE")

    def handle(self, *args: Any, **flags: Any) -> None:
        clusters = connect.open_sources(SourceOptions.load(flags))
        length = times.parse_span(flags["since"])
        until = times.parse_time(flags["until"]) if flags["until"] else None
        # One end for all, so that the capture opens at a moment that every cluster has.
        now = clusters[0].source.now()
        outcomes = snapshots.side_by_side(lambda each: _take(each.source, length, until, now), clusters)
        pairs = zip(clusters, outcomes, strict=True)
        failures = {each.source.name: outcome for each, outcome in pairs if isinstance(outcome, str)}
        left_out = tuple(failures)
        taken = [replace(each, left_out=each.left_out + left_out) for each in outcomes if isinstance(each, Capture)]
        if taken:
            self._write(taken, flags["output"])
        errors = list(failures.values())
        for each in taken:
            for loss in capturing.losses(each):
                if isinstance(clusters[0].source, Recording):
                    # What a recording lacked already is no failure of this run.
                    self.stderr.write(plain(remarks.about(each.cluster, loss)))
                else:
                    errors.append(remarks.about(each.cluster, loss))
        if errors:
            raise CommandError("\n".join(errors))

    def _write(self, taken: list[Capture], output: Path) -> None:
        try:
            data = capture.encode(*taken)
            files.write_whole(output, data)
        except capture.CaptureError as error:
            raise CommandError(f"{output} was not written: {error}") from error
        except OSError as error:
            raise CommandError(f"{output} was not written: {error.strerror}") from error
        pools = words.count(sum(len(each.timelines) for each in taken), "pool")
        self.stdout.write(f"Wrote {pools} to {output} ({words.size(len(data))}).")
        for each in taken:
            if not each.fine.configured:
                self.stderr.write(remarks.about(each.cluster, "Series are missing from it: no Prometheus was given."))


def _take(source: ClusterSource | Recording, length_seconds: float, until: float | None, now: float) -> Capture | str:
    """A cluster's capture, or why there is none. With no `until`, it ends now, or where the recording does."""
    if isinstance(source, Recording):
        until = until or source.capture.end
    else:
        source.read_once()
        if failure := remarks.why_unreadable(health.of_cluster(source.cluster, suggest=False), source.name):
            return failure
    end = until or now
    span = times.checked_range(end - length_seconds, end)
    try:
        return capturing.take(source, source.timelines(span).values(), span, ends_now=until is None)
    except (Unavailable, capture.CaptureError) as error:
        return remarks.about(source.name, str(error))
