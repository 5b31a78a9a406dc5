"""The API server's clock, by which Poolwatch checks its own before it deletes anything."""

import time
from email.utils import parsedate_to_datetime
from typing import NamedTuple


class ServerTime(NamedTuple):
    """The present in Unix seconds. The two differ if the server's clock has stepped since it was first read."""

    earliest: float
    latest: float


class ServerClock:
    """Carries each reading forward by the monotonic clock, so a step of a clock that both machines share shows too."""

    def __init__(self) -> None:
        self._offsets: tuple[float, ...] = ()

    def note(self, date_header: str) -> None:
        try:
            offset = parsedate_to_datetime(date_header).timestamp() - time.monotonic()
        except ValueError:
            return
        offsets = (*self._offsets, offset)
        self._offsets = min(offsets), max(offsets)

    def now(self) -> ServerTime | None:
        """None until the server has told its time. Any thread may ask."""
        offsets = self._offsets
        return ServerTime(*(offset + time.monotonic() for offset in offsets)) if offsets else None
