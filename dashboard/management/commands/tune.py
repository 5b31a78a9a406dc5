"""Find a pool's concurrency limit, ceilings, TTLs and queue caps.

Exits 1 if the best set-up misses a stated goal, and 3 if that cannot be told.
"""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from dashboard.management.asking import AskingCommand
from flowcontrol.management import configs
from pools.errors import BadInput

_USAGE = """%(prog)s [CONFIG] (--workload FILE | --pool NS/NAME) [options]
       %(prog)s (FILE | NS/NAME) [options]"""


class Command(AskingCommand):
    help = __doc__
    task = "tune"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.usage = _USAGE
        parser.add_argument(
            "file", metavar="CONFIG", nargs="?", help=f"what to start from, by default the pool's: {configs.FILE_HELP}"
        )
        parser.add_argument("--scale", type=float, default=1, metavar="N", help="tune for N times the traffic")
        self.add_shared_flags(parser)

    def handle(self, *args: Any, **flags: Any) -> None:
        named, is_file = flags["file"], False
        if named and not (flags["workload"] or flags["pool"]):
            is_file = Path(named).exists() or Path(named).suffix in (".yaml", ".yml", ".json")
            if not is_file and "/" not in named:
                raise BadInput(f"{named} is neither a workload file nor a pool of the form NAMESPACE/NAME")
            flags |= {"file": None} | ({"workload": Path(named)} if is_file else {"pool": named})
        try:
            answer = self.ask_of_a_file(flags)
        except BadInput as error:
            if not is_file:
                raise
            raise BadInput(f"{error}\nIf that is a config, add --workload FILE or --pool NS/NAME.") from None
        self.report(answer, flags)
