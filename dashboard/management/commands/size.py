"""Find the fewest endpoints that meet the goals. Exits 1 if no number does, and 3 if it cannot tell."""

from argparse import ArgumentParser
from typing import Any

from dashboard.management.asking import AskingCommand
from flowcontrol.management import configs


class Command(AskingCommand):
    help = __doc__
    task = "size"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "file", metavar="CONFIG", nargs="?", help=f"{configs.FILE_HELP}; with --pool, by default the pool's own"
        )
        parser.add_argument("--scale", type=float, default=1, metavar="N", help="size for N times the traffic")
        self.add_shared_flags(parser)

    def handle(self, *args: Any, **flags: Any) -> None:
        self.report(self.ask_of_a_file(flags), flags)
