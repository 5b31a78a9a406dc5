"""Show the bands under a config. Exits 1 if the EPP would refuse it."""

import math
from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from flowcontrol import words
from flowcontrol.epp.config.documents import UnreadableText
from flowcontrol.management import configs, terminal
from flowcontrol.whatif import check
from flowcontrol.whatif.check import Check, Json
from flowcontrol.whatif.edits import Choice
from flowcontrol.whatif.scenario import parse_priorities
from pools.errors import BadInput
from pools.management.base import PoolwatchCommand, plain


class Command(PoolwatchCommand):
    help = __doc__

    def add_arguments(self, parser: ArgumentParser) -> None:
        configs.add_arguments(parser)
        parser.add_argument(
            "--priorities", default="", metavar="LIST", help="the objectives' priorities, as --priorities=100,-10"
        )
        parser.add_argument("--saturation", type=float, required=True, metavar="S")

    def handle(self, *args: Any, **flags: Any) -> None:
        file = flags["file"]
        answer = _answer(file, _asked(flags))
        if flags["json"]:
            self.print_json(answer)
        else:
            _show(answer, file)
        if not answer["starts"]:
            first = next(problem for problem in answer["problems"] if problem["severity"] == "error")
            line = f"line {first['line']}: " if first["line"] else ""
            raise CommandError(f"{flags['epp'] or 'The EPP'} would refuse {file}: {line}{first['message']}")


def _asked(flags: dict[str, Any]) -> Check:
    if not math.isfinite(flags["saturation"]):
        raise BadInput("--saturation must be a finite number")
    try:
        priorities = list(parse_priorities(flags["priorities"]))
    except BadInput as error:
        raise BadInput(f"--priorities: {error}") from None
    return Check(select=flags["select"], priorities=priorities, saturation=flags["saturation"], epp=flags["epp"])


def _answer(file: str, asked: Check) -> Json:
    try:
        return check.run(asked.model_copy(update={"config": configs.read_text(file)}))
    except UnreadableText as error:
        config, problems = check.unreadable(error)
        return check.describe(config, problems, asked)
    except check.SeveralConfigs as error:
        raise BadInput(f"{error}\n{configs.HOW_TO_SELECT}") from None


def _show(answer: Json, file: str) -> None:
    out = terminal.console()
    if answer["starts"]:
        policy = Choice(**answer["policy"]) if answer["policy"] else "not valid"
        out.print(plain(f"Flow control is {answer['flow_control']}. Policy: {policy}."))
        if answer["bands_if_enabled"]:
            out.print("So no ceiling applies. With flowControl in featureGates, the bands would be:")
        columns = ("Priority", "Ceiling", f"State at {answer['saturation']:g}", "Cycles open", "Room left")
        out.print(terminal.table(columns, map(_row, answer["bands"] or answer["bands_if_enabled"])))
    for problem in answer["problems"]:
        place = f"{file}:{problem['line']}" if problem["line"] else file
        out.print(plain(f"{place}: {problem['severity']}: {problem['message']}"), soft_wrap=True)


def _row(band: Json) -> tuple[object, ...]:
    cycles_open = None if band["open_fraction"] is None else words.share(band["open_fraction"])
    return band["priority"], terminal.level(band["ceiling"]), band["state"], cycles_open, terminal.level(band["room"])
