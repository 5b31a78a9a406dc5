"""Tells when polling a large fleet at every tick would keep Prometheus from ever catching up."""

from flowcontrol.clock import Clock
from flowcontrol.prometheus.cursor import Cursors

# One quick answer after a slow one does not show that Prometheus has caught up.
_EASED_SECONDS = 60


class Easing:
    """Prometheus is hard pressed while a table is still being loaded, and for a while after a slow answer."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        # On the monotonic clock.
        self._slow_until = 0.0
        self._rest_until = 0.0

    def note(self, cursors: Cursors) -> None:
        now = self._clock.monotonic()
        if any(cursor.is_slow(now) for cursor in cursors.grid):
            self._slow_until = now + _EASED_SECONDS

    def is_hard_pressed(self, cursors: Cursors) -> bool:
        return self._clock.monotonic() < self._slow_until or any(cursor.is_loading for cursor in cursors.grid)

    def take_turn(self, cursors: Cursors, rest_seconds: float) -> bool:
        """Whether to poll now. A hard-pressed Prometheus gets a rest after each poll."""
        now = self._clock.monotonic()
        if now < self._rest_until and self.is_hard_pressed(cursors):
            return False
        self._rest_until = now + rest_seconds
        return True

    def start_over(self) -> None:
        """In an outage, slow answers say nothing of the load."""
        self._slow_until = 0
        self._rest_until = 0
