"""What Poolwatch's commands share: exit status 2 for a wrong call, and no Django options in their help."""

import argparse
import json
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from dashboard.errors import BadInput, Unavailable
from dashboard.present.terminal import plain


class WrongCall(CommandError):
    def __init__(self, message: object) -> None:
        super().__init__(plain(message), returncode=2)


class PoolwatchCommand(BaseCommand):
    requires_system_checks = ()

    def add_base_argument(self, parser: CommandParser, *args: Any, **kwargs: Any) -> None:
        parser.add_argument(*args, **kwargs | {"help": argparse.SUPPRESS})

    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            return super().execute(*args, **options)
        except BadInput as error:
            raise WrongCall(error) from error
        except Unavailable as error:
            raise CommandError(plain(error)) from error

    def print_json(self, document: object) -> None:
        self.stdout.write(json.dumps(document, indent=2))
