"""Why nothing is recorded although the database may be well."""

from dashboard.models import Revision
from dashboard.storage import database
from flowcontrol.clock import Clock
from pools.health import Health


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
