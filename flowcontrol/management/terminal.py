"""Tables for a terminal. Text from the cluster is never read as markup or as control codes."""

import io
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import Progress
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
PIPE_WIDTH = 160


def console() -> Console:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A tenant's name may hold characters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    return Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else PIPE_WIDTH)


def width() -> int:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else PIPE_WIDTH


def written(show: Callable[[Console], None], columns: int) -> str:
    """What a function prints, as plain text."""
    text = io.StringIO()
    show(Console(file=text, markup=False, emoji=False, highlight=False, width=columns, color_system=None))
    return text.getvalue().removesuffix("\n")


def table(columns: Iterable[str], rows: Iterable[Iterable[object]]) -> Table:
    drawn = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for column in drawn.columns:
        column.overflow = "fold"
    for row in rows:
        drawn.add_row(*(Text(UNKNOWN if cell is None else plain(cell), _STYLES.get(str(cell), "")) for cell in row))
    return drawn


def level(value: float | None) -> str | None:
    return None if value is None else words.level(value)


@contextmanager
def progress(what: str) -> Iterator[Callable[[float], None]]:
    """Shows the share done on stderr: as a bar in a terminal, and in a log as a line for each quarter."""
    if sys.stderr.isatty():
        with Progress(console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(what, total=1)
            yield lambda share: bar.update(task, completed=share)
        return
    quarters = 0

    def report(share: float) -> None:
        nonlocal quarters
        if quarters < int(4 * share):
            quarters = int(4 * share)
            print(f"{what}: {quarters / 4:.0%}", file=sys.stderr, flush=True)

    yield report
