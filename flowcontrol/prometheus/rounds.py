"""The bundled and narrowed reads of a large fleet: one round for each scrape, and close-ups of a few EPPs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from flowcontrol.clock import Clock
from flowcontrol.prometheus import bundle, close_up, overlap, signals
from flowcontrol.prometheus.client import PrometheusError
from flowcontrol.prometheus.close_up import Focus, Targets, Turn
from flowcontrol.prometheus.cursor import LATE_SECONDS, SHORT_REACH_SECONDS, Cursors
from flowcontrol.prometheus.delivery import Answer, Delivery, Round
from flowcontrol.prometheus.fetch import Prometheus
from flowcontrol.prometheus.promql import Dialect
from flowcontrol.prometheus.sharing import Share
from flowcontrol.prometheus.signals import Query

CORE = (signals.QUEUE, signals.POOL, signals.LOAD, signals.TRAFFIC)
"""One query asks for these in each round."""
OF_A_ROUND = (*CORE, signals.BACKLOG)
DETAIL = (signals.BUILD, signals.LATENCY, signals.WAITS, signals.WAIT_BUCKETS, signals.FIRST_TOKEN)
"""No finding about a calm pool waits for these."""

Start = Callable[[Callable[[], None]], None]
"""Runs a read, perhaps in a thread of its own."""

_REST_SECONDS = 60


class Rounds:
    """None of these reads reports a failure. After one they rest, and the plain queries show what is wrong."""

    def __init__(self, prometheus: Prometheus, deliver: Callable[[Delivery], None], clock: Clock, share: Share) -> None:
        self._prometheus = prometheus
        self._deliver = deliver
        self._clock = clock
        self._share = share
        self.begun: Round | None = None
        self.whole: Round | None = None
        """The last whose tables have been delivered."""
        self.answered_at: float | None = None
        self.rest_until = 0.0
        """On the monotonic clock."""
        self._heard: Targets = frozenset()
        self._watched_turns = _turns((*OF_A_ROUND, *DETAIL))
        self._troubled_turn = Turn(DETAIL, signals.SLOWEST_SECONDS)

    def cease(self) -> None:
        self.begun = None
        self.whole = None

    def step_watched(self, start: Start, watched: Targets, point: float, cursors: Cursors, dialect: Dialect) -> None:
        """Reads the tables of the watched EPPs, each as often as a small fleet's."""
        for turn in self._watched_turns:
            if due := turn.take_due(watched, point):
                start(partial(self._read_turn, turn, due, point, cursors, dialect))

    def step(self, start: Start, focus: Focus, cursors: Cursors, dialect: Dialect) -> None:
        """Reads the round that has begun, unless that is done or under way."""
        begun = self.begun
        own = [cursors.saturation, *cursors.of(OF_A_ROUND)]
        if begun is None or begun is self.whole or any(cursor.asked_at is not None for cursor in own):
            return
        for cursor in own:
            cursor.asked_at = self._clock.monotonic()
        start(partial(self._read_round, begun, focus, cursors, dialect))

    def _read_round(self, begun: Round, focus: Focus, cursors: Cursors, dialect: Dialect) -> None:
        own = [cursors.saturation, *cursors.of(OF_A_ROUND)]
        pace = begun.pace_seconds
        # One point, unless a round was missed.
        end = self._share.last_turn(begun.at, pace)
        start = min(end, max(min(cursor.read_until for cursor in own) + pace, end - SHORT_REACH_SECONDS))
        heard: Targets = frozenset()
        queued: Targets = frozenset()

        def read() -> list[Answer]:
            nonlocal heard, queued
            # Up to the same moment, and delivered together, or a new saturation would be judged with old queues.
            saturations = overlap.start(
                partial(self._prometheus.saturation, end - start + pace + LATE_SECONDS, end, dialect)
            )
            core = bundle.read(self._prometheus, CORE, start, end, replace(dialect, step=pace))
            # Once they are delivered, the tables are the collector's.
            heard, queued = frozenset(core[0].tables), close_up.with_queue(core)
            backlogs = close_up.backlogs(self._prometheus, core, end, dialect)
            return [Answer(signals.SATURATION, saturations.result()), *core, *backlogs]

        try:
            if not self.ask(read, cursors, is_close_up=False):
                return
            for cursor in own:
                cursor.answered(end)
            self.whole = begun if self.begun else None
        finally:
            warnings = tuple(self._prometheus.client.take_warnings())
            for cursor in own:
                cursor.warnings = warnings
                cursor.stop_waiting(self._clock.monotonic())
        self._deliver(Delivery([], self._prometheus.skew))

        newcomers = heard - (self._heard or heard)
        self._heard = heard
        troubled = ((focus.troubled & heard) | queued | newcomers) - focus.watched
        if due := self._troubled_turn.take_due(troubled, end):
            self._read_turn(self._troubled_turn, due, end, cursors, dialect)

    def _read_turn(self, turn: Turn, targets: Targets, point: float, cursors: Cursors, dialect: Dialect) -> None:
        read = partial(close_up.at_point, self._prometheus, turn.queries, targets, point, dialect)
        try:
            self.ask(read, cursors)
        finally:
            turn.is_busy = False

    def ask(self, read: Callable[[], list[Answer]], cursors: Cursors, *, is_close_up: bool = True) -> bool:
        """Returns whether the answers were delivered."""
        skew = self._prometheus.skew
        try:
            answers = read()
        except PrometheusError:
            self.rest_until = self._clock.monotonic() + _REST_SECONDS
            return False
        self.answered_at = self._clock.time()
        # The window may have been started again meanwhile, and these answers would not fit the new one.
        if self._prometheus.skew != skew or cursors.are_replaced:
            return False
        self._deliver(Delivery(answers, skew, is_close_up=is_close_up))
        return True


def _turns(queries: Sequence[Query]) -> list[Turn]:
    """One for the queries of each pace."""
    paces = sorted({query.every_seconds for query in queries})
    return [Turn([query for query in queries if query.every_seconds == seconds], seconds) for seconds in paces]
