"""Judge a config against the one it replaces; exits 1 if it is worse, and 3 if that cannot be told.

With no config, check the settings.
"""

from argparse import ArgumentParser
from collections.abc import Sequence
from typing import Any

from django.apps import apps
from django.core.management.commands.check import Command as SettingsCheck

from dashboard.management.asking import AskingCommand
from flowcontrol.epp.config.documents import UnreadableText
from flowcontrol.management import configs, questions
from flowcontrol.whatif.review import Failure, Review
from pools.errors import BadInput

_USAGE = """%(prog)s CANDIDATE --base FILE (--workload FILE | --pool NS/NAME) [options]
       %(prog)s [APP ...] [--deploy]"""


class Command(AskingCommand):
    """Judges a config. With no candidate, Django's own command of this name runs."""

    help = __doc__
    task = "check"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.usage = _USAGE
        parser.add_argument("--base", metavar="FILE", help=f"what CANDIDATE replaces. Each is {configs.FILE_HELP}")
        parser.add_argument("--format", choices=["markdown", "json"], default="markdown")
        self.add_shared_flags(parser)
        group: Any = parser.add_argument_group("checking Poolwatch's settings")
        SettingsCheck().add_arguments(group)

    def execute(self, *args: Any, **options: Any) -> Any:
        if _is_about_settings(args, options):
            return SettingsCheck().execute(*args, **options)
        return super().execute(*args, **options)

    def handle(self, *files: Any, **flags: Any) -> None:
        if len(files) != 1 or not flags["base"]:
            raise BadInput("give one CANDIDATE, and the config that it replaces as --base FILE")
        if files[0] == flags["base"] == "-":
            raise BadInput("only one of CANDIDATE and --base can be stdin")
        flags["json"] |= flags["format"] == "json"
        try:
            base = configs.read_text(flags["base"])
        except UnreadableText as error:
            raise BadInput(f"the base is not a config: {error}") from None
        try:
            answer = self.ask(flags, files[0], configs.read_text(files[0]), base)
        except UnreadableText as error:
            refused = Review([Failure("refused", f"The EPP would refuse it: {error}.")])
            answer = questions.review_answer(refused, None, files[0])
        self.report(answer, flags)


def _is_about_settings(words: Sequence[str], flags: dict[str, Any]) -> bool:
    labels = {app.label for app in apps.get_app_configs()}
    return set(words) <= labels and not any(flags[name] for name in ("base", "workload", "pool", "goal", "server"))
