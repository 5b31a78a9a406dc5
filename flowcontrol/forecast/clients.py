"""How many requests the callers of each tenant keep open, over time."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import Field

from flowcontrol.forecast import tables
from flowcontrol.forecast.limits import Seconds, Strict, Tenant

MAX_LEVELS = 100_000
MAX_OPEN_REQUESTS = 100_000

_MOST_MEBIBYTES = 16


class Level(Strict):
    """From `second` on, the tenant keeps this many requests open at this priority."""

    second: Seconds = 0
    priority: int
    tenant: Tenant = ""
    open_requests: int = Field(ge=0, le=MAX_OPEN_REQUESTS)


_LAYOUT = tables.Layout(
    required=("second", "priority", "tenant", "open_requests"),
    texts=("tenant",),
    counts=("open_requests",),
    most_rows=MAX_LEVELS,
)


def read(path: Path) -> list[Level]:
    return tables.read(path, parse, _MOST_MEBIBYTES)


def parse(text: str) -> list[Level]:
    return tables.records(text, _LAYOUT, Level)


def check(levels: Sequence[Level]) -> None:
    """Raises ValueError if two levels contradict each other."""
    seen: dict[tuple[float, int, str], int] = {}
    for level in levels:
        earlier = seen.setdefault((level.second, level.priority, level.tenant), level.open_requests)
        if earlier != level.open_requests:
            raise ValueError(
                f"at second {level.second:g}, the tenant {level.tenant!r} keeps both {earlier} and "
                f"{level.open_requests} requests open at priority {level.priority}"
            )


def totals(levels: Sequence[Level], duration: float) -> Iterator[tuple[float, int]]:
    """For each stretch of a run: its length in seconds, and the requests that all callers keep open."""
    current: dict[tuple[int, str], int] = {}
    total = 0
    since = 0.0
    for level in in_order(levels, duration):
        if level.second > since:
            yield level.second - since, total
            since = level.second
        key = level.priority, level.tenant
        total += level.open_requests - current.get(key, 0)
        current[key] = level.open_requests
    yield duration - since, total


def in_order(levels: Sequence[Level], duration: float) -> list[Level]:
    """The levels that begin within a run. The order of a file's rows makes no difference."""
    within = [level for level in levels if level.second < duration]
    return sorted(within, key=lambda level: (level.second, level.priority, level.tenant))
