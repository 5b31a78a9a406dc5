"""Works out each finished day's reviews once, so that they are in the record before Prometheus lets the day go."""

import logging
import math
import threading
from collections.abc import Callable

from django.db import connection

from dashboard.access.reader import Reader
from dashboard.review import goal_scan, incident_scan, usage_scan
from dashboard.review.forms import Choice
from flowcontrol.clock import Clock
from flowcontrol.prometheus.budget import Asker, Rank, asking
from flowcontrol.spans import DAY, HOUR, Span
from pools.errors import Cancelled, Unavailable

# A start is busy enough, and the last samples of a day may come late.
_DELAY_SECONDS = 600
_WAKE_SECONDS = 60
_DAYS = 7

logger = logging.getLogger(__name__)


class Keeper:
    """Of one cluster. `reader` sees everything, and `is_ours` tells whether this replica records the cluster."""

    def __init__(self, reader: Callable[[], Reader], is_ours: Callable[[], bool], clock: Clock) -> None:
        self._reader = reader
        self._is_ours = is_ours
        self._clock = clock
        self._not_before = clock.monotonic() + _DELAY_SECONDS
        self._kept_until = -math.inf

    def run(self, stop: threading.Event) -> None:
        with asking(Asker(Rank.BACKGROUND, has_left=stop.is_set)):
            while not stop.wait(_WAKE_SECONDS):
                try:
                    self.step()
                except Cancelled:
                    return
                finally:
                    connection.close()

    def step(self) -> None:
        midnight = (self._clock.time() - _DELAY_SECONDS) // DAY * DAY
        if midnight <= self._kept_until or self._clock.monotonic() < self._not_before or not self._is_ours():
            return
        self._not_before = self._clock.monotonic() + HOUR
        try:
            problems = _review(self._reader(), Span(midnight - _DAYS * DAY, midnight))
        except Unavailable as error:
            problems = [str(error)]
        if problems:
            logger.warning("The last days' reviews were not all kept, and are tried again in an hour: %s", problems[0])
        else:
            self._kept_until = midnight


def _review(reader: Reader, span: Span) -> list[str]:
    """Only what the record lacks is read. Returns the problems."""
    everything = Choice()

    def unwatched(share: float, so_far: object) -> None:
        pass

    return [
        *incident_scan.list_incidents(reader, everything, span, unwatched).problems,
        *goal_scan.run(reader.scan(), everything.pools(reader), span, unwatched).problems,
        *usage_scan.add_up(reader, everything, span, unwatched).problems,
    ]
