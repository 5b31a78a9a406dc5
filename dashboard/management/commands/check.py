from argparse import ArgumentParser
from collections.abc import Sequence
from typing import Any

from django.apps import apps
from django.core.management.base import CommandError
from django.core.management.commands.check import Command as SettingsCheck

from dashboard.management import traffic
from flowcontrol.epp import builds
from flowcontrol.epp.config.documents import UnreadableText
from flowcontrol.management import configs, reviews, terminal
from flowcontrol.whatif import check, review
from flowcontrol.whatif.review import Failure, File, Review
from flowcontrol.whatif.traffic import Traffic
from flowcontrol.whatif.undecided import CannotTell
from pools.errors import BadInput
from pools.management.base import CANNOT_TELL, PoolwatchCommand

_USAGE = """%(prog)s CANDIDATE --base FILE (--workload FILE | --pool NS/NAME) [options]
       %(prog)s [APP ...] [--deploy]"""


class Command(PoolwatchCommand):
    """Judges a config. With no candidate, Django's own command of this name runs."""

    help = (
        "Judge a config against the one it replaces; exits 1 if it is worse, and 3 if that cannot be told. "
        "With no config, check the settings."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.usage = _USAGE
        parser.add_argument("--base", metavar="FILE", help=f"what CANDIDATE replaces. Each is {configs.FILE_HELP}")
        parser.add_argument("--format", choices=["markdown", "json"], default="markdown")
        configs.add_flags(parser)
        traffic.add_flags(parser)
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
        try:
            load, stated = traffic.load(flags)
        except CannotTell as error:
            self._report(Review(cannot_tell=[str(error)]), None, files[0], flags)
            return
        try:
            base = File(configs.read_text(flags["base"]), flags["select"])
        except UnreadableText as error:
            raise BadInput(f"the base is not a config: {error}") from None
        try:
            candidate = File(configs.read_text(files[0]), flags["select"])
            result = review.review(base, candidate, load, stated, builds.OFFERED.get(flags["epp"]))
        except UnreadableText as error:
            result = Review([Failure("refused", f"The EPP would refuse it: {error}.")])
        except check.SeveralConfigs as error:
            raise BadInput(f"{error}\n{configs.HOW_TO_SELECT}") from None
        self._report(result, load, files[0], flags)

    def _report(self, result: Review, load: Traffic | None, candidate: str, flags: dict[str, Any]) -> None:
        if flags["json"] or flags["format"] == "json":
            self.print_json(reviews.as_json(result, load))
        else:
            terminal.console().out(reviews.as_markdown(result, load))
        if result.failures:
            raise CommandError(f"{candidate} fails. {result.failures[0].message}")
        if result.cannot_tell:
            raise CommandError(f"Cannot tell. {result.cannot_tell[0]}", returncode=CANNOT_TELL)


def _is_about_settings(words: Sequence[str], flags: dict[str, Any]) -> bool:
    labels = {app.label for app in apps.get_app_configs()}
    return set(words) <= labels and not any(flags[name] for name in ("base", "workload", "pool", "goal"))
