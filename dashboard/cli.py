"""`poolwatch X` and `python manage.py X`."""

import ast
import atexit
import ctypes
import gc
import os
import resource
import sys
import threading
from pathlib import Path

import django
from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line

COMMANDS = ("serve", "status", "incidents", "usage", "capture", "whatif", "forecast", "size", "tune", "check", "doctor")
"""Those that the help lists. Django's own commands work too."""
_ALLOCATIONS_PER_COLLECTION = 200_000
"""More containers than the answers of a large fleet hold at once. A garbage collection stops every thread."""

# The default is 8 MiB. This still holds Python's deepest recursion.
_STACK_BYTES = 2 * 1024 * 1024
_M_ARENA_MAX = -8


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "dashboard.settings"
    # Collections are so rare that nearly each must include the older objects.
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION, 1, 1)
    # The last collections would walk every module, and free nothing that the exit does not.
    atexit.register(gc.freeze)
    _spare_address_space()
    if sys.argv[1:] in ([], ["-h"], ["--help"], ["help"]):
        _print_help()
        return
    try:
        django.setup()
    except ImproperlyConfigured as error:
        print(f"poolwatch: {error}", file=sys.stderr)
        sys.exit(2)
    try:
        execute_from_command_line()
    except MemoryError:
        sys.exit("poolwatch: out of memory; raise the limit that this process runs under, such as ulimit -v")


def _print_help() -> None:
    print("usage: poolwatch COMMAND [--help]\n")
    for name in COMMANDS:
        # Importing every command takes over a second, so their docstrings are read from the source.
        files = (
            Path(__file__).parents[1] / app / f"management/commands/{name}.py" for app in ("dashboard", "flowcontrol")
        )
        file = next(filter(Path.exists, files))
        summary = ast.get_docstring(ast.parse(file.read_bytes())) or ""
        print(f"  {name:10}{' '.join(summary.split())}")


def _spare_address_space() -> None:
    """Call it before the first thread starts."""
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    if limit == resource.RLIM_INFINITY:
        return
    threading.stack_size(_STACK_BYTES)
    # glibc would reserve 64 MiB for each thread. Other C libraries neither do that nor have the setting.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
