"""What Poolwatch's commands share: exit status 2 for a wrong call, and no Django options in their help."""

import argparse
import json
import re
import sys
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from pools.errors import BadInput, Unavailable

CANNOT_TELL = 3
"""The exit status of an answer that is neither a yes nor a no."""


class PoolwatchCommand(BaseCommand):
    """A command that fails in one line: BadInput exits 2, Unavailable 1, and a CommandError with its own status."""

    # The system checks see only variables, which a flag may override. A command checks the options that it uses.
    requires_system_checks = ()

    def add_base_argument(self, parser: CommandParser, *args: Any, **kwargs: Any) -> None:
        kwargs["help"] = argparse.SUPPRESS
        parser.add_argument(*args, **kwargs)

    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            return super().execute(*args, **options)
        except (BadInput, CommandError, Unavailable) as error:
            self.stderr.write(f"poolwatch: {plain(error)}")
            if isinstance(error, CommandError):
                sys.exit(error.returncode)
            sys.exit(2 if isinstance(error, BadInput) else 1)

    def print_json(self, document: object) -> None:
        self.stdout.write(json.dumps(document, indent=2))


def plain(text: object) -> str:
    """The text without the control codes that a terminal would obey."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", str(text))
