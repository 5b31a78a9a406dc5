"""The API server's clock, by which Poolwatch checks its own before it deletes anything."""

import math
import time
from email.utils import parsedate_to_datetime
from typing import NamedTuple

# Watches are renewed far more often. A virtual machine that was suspended or moved can have any monotonic time.
_OLDEST_READING_SECONDS = 3600


class ServerTime(NamedTuple):
    """The present in Unix seconds. The two differ if the server's clock has stepped since it was first read."""

    earliest: float
    latest: float


class ServerClock:
    """Carries each reading forward by the monotonic clock, so a step of a clock that both machines share shows too."""

    def __init__(self) -> None:
        self._offsets: tuple[float, ...] = ()
        self._read_at = -math.inf

    def note(self, date_header: str) -> None:
        try:
            offset = parsedate_to_datetime(date_header).timestamp() - time.monotonic()
        except ValueError:
            return
        offsets = (*self._offsets, offset)
        self._offsets = min(offsets), max(offsets)
        self._read_at = time.monotonic()

    def now(self) -> ServerTime | None:
        """The server's time. None unless the server has told its time of late. Any thread may ask."""
        now = time.monotonic()
        if now - self._read_at > _OLDEST_READING_SECONDS:
            return None
        return ServerTime(*(offset + now for offset in self._offsets))
