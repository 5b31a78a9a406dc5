"""Print one snapshot of every pool."""

from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from dashboard.api import document
from dashboard.forms import asked_moment
from dashboard.management import remarks, snapshots, status_table
from dashboard.options import SourceOptions
from dashboard.sources import connect
from pools.management.base import PoolwatchCommand, plain


class Command(PoolwatchCommand):
    help = __doc__

    def add_arguments(self, parser: ArgumentParser) -> None:
        SourceOptions.add_flags(parser)
        parser.add_argument("--at", metavar="TIME", help="RFC 3339 or Unix seconds")
        parser.add_argument("--json", action="store_true", help="print the API's document")

    def handle(self, *args: Any, **flags: Any) -> None:
        clusters = connect.open_sources(SourceOptions.load(flags))
        fleet = snapshots.read(clusters, asked_moment(flags))
        failures = remarks.failures(fleet)
        # The document says for itself what failed; an empty table would read as "no pools".
        if flags["json"]:
            builders = {source.name: source.builder for source, _ in clusters}
            self.print_json(document.fleet(fleet, fleet, clusters[0].source.now(), builders))
        elif fleet.pools or not failures:
            status_table.show(fleet)
        for remark in remarks.caveats(fleet, clusters):
            self.stderr.write(plain(remark))
        if failures:
            raise CommandError("\n".join(failures))
