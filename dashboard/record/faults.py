"""What this process knows to be wrong with the record: damaged rows, and times when nothing is recorded."""

import logging
import math
from typing import Literal

from dashboard.models import Revision
from dashboard.record import database
from flowcontrol import words
from flowcontrol.clock import Clock
from pools.health import Health

RowKind = Literal["revision", "change", "finding"]

DAMAGE_STEP = "The rest of the record is whole, and recording goes on. Check the database's disk for errors."

# Any thread may add to it. Nothing iterates over it, so it needs no lock.
_met: set[tuple[RowKind, int]] = set()

logger = logging.getLogger(__name__)

# The recorder's thread sets it, and any thread may read it.
_recorded_until = math.inf


def note_damage(kind: RowKind, row_id: int) -> None:
    if not is_damaged(kind, row_id):
        logger.warning("The record's %s %d is damaged, and is skipped", kind, row_id)
        _met.add((kind, row_id))


def is_damaged(kind: RowKind, row_id: int) -> bool:
    return (kind, row_id) in _met


def forget_damage() -> None:
    _met.clear()


def damage_summary() -> str:
    """Empty if none was met."""
    return f"{words.count(len(_met), 'damaged row')} had to be skipped" if _met else ""


def recording_failed(last_recorded_at: float) -> None:
    global _recorded_until
    _recorded_until = last_recorded_at


def recording_resumed() -> None:
    global _recorded_until
    _recorded_until = math.inf


def recorded_until() -> float:
    """Later changes may be missing from the record. Infinite while there is no lapse."""
    return _recorded_until


class Stall(Health):
    """The pages word it apart from a failure of the database."""

    is_stall = True


RECORDER_HANGS = Stall(
    "down",
    "this replica's recorder hangs",
    step="Restart this replica. On PostgreSQL, any other replica takes over by itself.",
)
NOBODY_RECORDS = Stall(
    "down",
    "the replica that holds the recorder's role writes nothing",
    step="If this lasts, restart that replica.",
)
CLOCK_IS_BEHIND = Stall(
    "down",
    "this replica's clock is behind both the record and the API server",
    step="Set its machine's clock right.",
)


class Confirmations:
    """Tells a replica that does not record whether another does. It compares no two machines' clocks."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._last: dict[str, tuple[float | None, float]] = {}
        """By source: when its open rows were confirmed, and the monotonic time at which that was first seen."""

    def have_stopped(self, source: str, *, has_pools: bool) -> bool:
        confirmed_at = Revision.objects.filter(source=source, is_open=True).values_list("end", flat=True).first()
        now = self._clock.monotonic()
        last = self._last.get(source)
        if last is None or last[0] != confirmed_at or not has_pools:
            last = self._last[source] = confirmed_at, now
        return now - last[1] > database.LEASE_SECONDS
