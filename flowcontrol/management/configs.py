"""The config files that commands take."""

import sys
from argparse import ArgumentParser
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError

from flowcontrol.epp import builds
from flowcontrol.epp.config import documents
from flowcontrol.epp.config.documents import LimitExceeded, UnreadableText
from flowcontrol.epp.config.model import Config
from flowcontrol.epp.config.problems import Problem
from flowcontrol.whatif import check
from pools.errors import BadInput

FILE_HELP = "a config, bare or in a ConfigMap, Helm values or the like; - is stdin"
HOW_TO_SELECT = "Pass a number or a name to --select."


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help=FILE_HELP)
    add_flags(parser)


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--select", metavar="CONFIG", help="the number or name of one of several configs in a file")
    parser.add_argument(
        "--epp", choices=list(builds.OFFERED), help="be as strict as this build, and use its hidden limits"
    )
    parser.add_argument("--json", action="store_true")


def read_text(file: str) -> str:
    """A file's text. Raises UnreadableText if it is no text, which the EPP would refuse too, and else BadInput."""
    try:
        if file == "-":
            return documents.decode(sys.stdin.buffer.read(documents.MAX_BYTES + 1))
        return documents.read_file(Path(file))
    except LimitExceeded as error:
        raise check.CannotJudge(f"{file}: {error}") from None
    except OSError as error:
        raise BadInput(f"{file} cannot be read: {error.strerror}") from None


def read_valid(file: str, flags: Mapping[str, Any]) -> tuple[Config, list[Problem]]:
    """A config that the EPP would start on, and the notes on it."""
    try:
        build = builds.OFFERED.get(flags["epp"])
        text = read_text(file)
        config, problems = check.read_config(text, flags["select"], build)
        if check.is_empty(text):
            problems.append(Problem("note", f"{file} is empty, so this is the EPP with no config"))
    except UnreadableText as error:
        config, problems = check.unreadable(error)
    except check.SeveralConfigs as error:
        raise BadInput(f"{error}\n{HOW_TO_SELECT}") from None
    if errors := [problem for problem in problems if problem.severity == "error"]:
        raise CommandError(f"The EPP would refuse {file}: {errors[0]}")
    return config, problems
