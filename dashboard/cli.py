"""`poolwatch X` and `python manage.py X`."""

import gc
import os
import sys

import django
from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line, get_commands, load_command_class

from dashboard import address_space

COMMANDS = ("serve", "status", "incidents", "capture", "whatif", "forecast", "size", "check", "doctor")
"""Those that the help lists. Django's own commands work too."""
_ALLOCATIONS_PER_COLLECTION = 200_000
"""More containers than the answers of a large fleet hold at once. A garbage collection stops every thread."""


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "dashboard.settings"
    # Collections are so rare that nearly each must include the older objects.
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION, 1, 1)
    address_space.spare_if_limited()
    try:
        django.setup()
    except ImproperlyConfigured as error:
        print(f"poolwatch: {error}", file=sys.stderr)
        sys.exit(2)
    if sys.argv[1:] in ([], ["-h"], ["--help"], ["help"]):
        _print_help()
        return
    try:
        execute_from_command_line()
    except MemoryError:
        sys.exit("poolwatch: out of memory; raise the limit that this process runs under, such as ulimit -v")


def _print_help() -> None:
    print("usage: poolwatch COMMAND [--help]\n")
    apps = get_commands()
    for name in COMMANDS:
        command = load_command_class(apps[name], name)
        print(f"  {name:10}{command.help}")
