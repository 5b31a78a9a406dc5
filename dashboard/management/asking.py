"""What `check`, `size` and `tune` share: their flags, where the question is answered, and how the answer is printed."""

import math
from argparse import ArgumentParser
from contextlib import nullcontext
from typing import Any

from django.core.management.base import CommandError

from dashboard.management import remote, traffic
from flowcontrol.epp import builds
from flowcontrol.epp.config.documents import UnreadableText
from flowcontrol.management import configs, questions, terminal
from flowcontrol.management.questions import Answer, Question, Task
from flowcontrol.whatif.review import File
from flowcontrol.whatif.undecided import CannotTell
from pools.errors import BadInput
from pools.management.base import PoolwatchCommand, plain


class AskingCommand(PoolwatchCommand):
    task: Task

    def add_shared_flags(self, parser: ArgumentParser) -> None:
        configs.add_flags(parser)
        parser.add_argument(
            "--server", metavar="URL", help=f"ask a running Poolwatch, with the token in {remote.TOKEN_VARIABLE}"
        )
        traffic.add_flags(parser)

    def ask(self, flags: dict[str, Any], name: str, config: str | None, base: str | None = None) -> Answer:
        """`name` is that of the config's file."""
        if not (math.isfinite(flags.setdefault("scale", 1)) and flags["scale"] > 0):
            raise BadInput("--scale must be a number above 0")
        try:
            if flags["server"]:
                return remote.ask(self.task, flags, config, base)
            load, stated = traffic.load(flags)
        except CannotTell as error:
            return questions.undecided_answer(self.task, error)
        question = Question(
            self.task,
            load,
            stated,
            config=None if config is None else File(config, flags["select"]),
            base=None if base is None else File(base, flags["select"]),
            build=builds.OFFERED.get(flags["epp"]),
            scale=flags["scale"],
            config_name=name,
            columns=terminal.width(),
        )
        with terminal.progress("Tuning") if self.task == "tune" else nullcontext(lambda share: None) as progress:
            return question.perform(progress)

    def ask_of_a_file(self, flags: dict[str, Any]) -> Answer:
        """Asks about the optional config of `size` and `tune`."""
        try:
            config = configs.read_text(flags["file"]) if flags["file"] else None
        except UnreadableText as error:
            raise CommandError(f"The EPP would refuse {flags['file']}: {error}") from None
        return self.ask(flags, flags["file"] or "", config)

    def report(self, answer: Answer, flags: dict[str, Any]) -> None:
        for note in answer.notes:
            self.stderr.write(plain(f"note: {note}"))
        if flags["json"] and answer.document is not None:
            self.print_json(answer.document)
        elif answer.text:
            terminal.console().out(answer.text)
        if answer.status:
            raise CommandError(answer.message, returncode=answer.status)
