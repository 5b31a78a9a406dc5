"""Tables for a terminal. Text from the cluster is never read as markup or as control codes."""

import io
import sys
from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from flowcontrol import words
from flowcontrol.words import UNKNOWN
from pools.management.base import plain

_STYLES = {
    "critical": "bold red",
    "warning": "yellow",
    "gated": "red",
    "throttled": "yellow",
    "ok": "green",
    "open": "green",
}
_PIPE_WIDTH = 160


def console() -> Console:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A tenant's name may hold characters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    return Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else _PIPE_WIDTH)


def table(columns: Iterable[str], rows: Iterable[Iterable[object]]) -> Table:
    drawn = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for column in drawn.columns:
        column.overflow = "fold"
    for row in rows:
        drawn.add_row(*(Text(UNKNOWN if cell is None else plain(cell), _STYLES.get(str(cell), "")) for cell in row))
    return drawn


def level(value: float | None) -> str | None:
    return None if value is None else words.level(value)
