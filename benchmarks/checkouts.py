"""Runs this checkout and another on the same servers, so that a figure has its baseline beside it."""

import sys
from pathlib import Path

from tests.lab.processes import ROOT


def add_flag(parser):
    parser.add_argument(
        "--against", type=Path, help="the folder of another checkout, with its own .venv if it needs one"
    )


def chosen(options):
    return [ROOT, options.against] if options.against else [ROOT]


def serve_command(checkout):
    own_python = checkout / ".venv/bin/python"
    return [own_python if own_python.exists() else sys.executable, checkout / "manage.py", "serve"]
