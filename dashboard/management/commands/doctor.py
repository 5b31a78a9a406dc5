"""Check each link from the kubeconfig to every pool's series, and the database. Exits 1 if one fails."""

import textwrap
import threading
from argparse import ArgumentParser
from collections.abc import Iterable
from functools import partial
from typing import Any

from django.core.management.base import CommandError

from dashboard.management import checks, snapshots
from dashboard.options import SourceOptions
from dashboard.record import health
from dashboard.sources import connect
from dashboard.sources.connect import Opened
from dashboard.sources.recording import Recording
from flowcontrol import words
from pools.doctor import Check
from pools.errors import BadInput
from pools.management.base import PoolwatchCommand, plain
from pools.variables import Variables

_INDENT = " " * 6
"""Puts the advice under the link's name."""


class _ServeVariables(Variables):
    """The one option of `serve` that changes which rights Poolwatch needs."""

    auth: str = ""


class Command(PoolwatchCommand):
    help = __doc__

    def add_arguments(self, parser: ArgumentParser) -> None:
        SourceOptions.add_flags(parser)
        parser.add_argument(
            "--auth", choices=("token", "proxy", "none"), help="also check the rights that this mode needs"
        )

    def handle(self, *args: Any, **flags: Any) -> None:
        clusters = connect.open_sources(SourceOptions.load(flags))
        auth = flags["auth"] or _ServeVariables().auth
        self._lock = threading.Lock()
        failures = sum(snapshots.side_by_side(partial(self._examine, auth, len(clusters) > 1), clusters))
        failures += self._print([health.verdict()])
        if failures:
            raise CommandError(f"{words.count(failures, 'check')} failed")

    def _examine(self, auth: str, is_one_of_several: bool, opened: Opened) -> int:
        """Prints a cluster's verdicts, and counts failures. Of several clusters, each is printed whole once done."""
        source, options = opened
        if isinstance(source, Recording):
            raise BadInput("a recording has no links to check; give --kubeconfig and a Prometheus")
        verdicts: Iterable[Check] = checks.examine(source, options, auth)
        if not is_one_of_several:
            return self._print(verdicts)
        verdicts = list(verdicts)
        with self._lock:
            self.stdout.write(f"Cluster {source.name}")
            failures = self._print(verdicts)
            self.stdout.write("")
        return failures

    def _print(self, verdicts: Iterable[Check]) -> int:
        """Prints the verdicts, and returns how many failed."""
        failures = 0
        for check in verdicts:
            self.stdout.write(plain(f"{check.result.upper():5} {check.link}: {check.detail}"))
            if check.mend:
                self.stdout.write(textwrap.indent(plain(check.mend), _INDENT))
            if check.result == "fail":
                failures += 1
        return failures
