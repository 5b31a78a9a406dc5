"""Polls Prometheus for the whole fleet: saturation and queues on every tick, the rest for each new grid point.

A large fleet is read in rounds instead, one for each scrape, and only its watched EPPs on every tick.
"""

import contextlib
import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

from flowcontrol.clock import Clock
from flowcontrol.prometheus import bundle, close_up, overlap, rounds, signals
from flowcontrol.prometheus.census import Census
from flowcontrol.prometheus.client import PrometheusError
from flowcontrol.prometheus.close_up import Focus, Targets
from flowcontrol.prometheus.cursor import LATE_SECONDS, SHORT_REACH_SECONDS, SLOW_SECONDS, Cursor, Cursors
from flowcontrol.prometheus.decode import Tables
from flowcontrol.prometheus.delivery import Answer, Delivery, Round
from flowcontrol.prometheus.easing import Easing
from flowcontrol.prometheus.fetch import Prometheus
from flowcontrol.prometheus.names import TableName
from flowcontrol.prometheus.rounds import Rounds, Start
from flowcontrol.prometheus.sharing import Share
from flowcontrol.prometheus.signals import Query
from flowcontrol.prometheus.window import CALM_SECONDS, GRID_SECONDS, LIVE_SECONDS
from pools.health import Health

LARGE_FLEET = 100
"""With more pools than this, reading and assessing everything at once would hold up the pages."""
# A range costs Prometheus by the point, so a large fleet's past is read at every other.
_COARSE_STEP_SECONDS = 2 * GRID_SECONDS
# The end of an outage is noticed this soon, however long the interval.
_LONGEST_RETRY_SECONDS = 5
# A Prometheus that takes the whole interval to answer still gets this share of it as a rest.
_SHORTEST_REST_SHARE = 0.1
# A waiting loop looks this often at whether it should stop.
_WAKE_SECONDS = 1
# The fast loop's other queries may hold up the saturation for this long. If they take longer, they rest for a while.
_LONGEST_ASIDE_SECONDS = 2
_ASIDE_REST_SECONDS = 60

logger = logging.getLogger(__name__)


class Poller:
    """Reads new samples in two loops, so that a slow histogram never delays a new saturation.

    Each query has its own cursor, is delivered as it comes, and fails alone.
    `run_fast` and `run_grid` only wait. `step_fast` and `step_grid` do their work once.
    """

    def __init__(
        self,
        prometheus: Prometheus,
        interval: float,
        deliver: Callable[[Delivery], None],
        clock: Clock,
        cluster: str = "",
        focus: Callable[[], Focus] = Focus,
        share: Share | None = None,
    ) -> None:
        self._title = f"Prometheus of {cluster}" if cluster else "Prometheus"
        self._prometheus = prometheus
        self._interval = interval
        self._deliver = deliver
        self._clock = clock
        self._ask_focus = focus
        self._focus = Focus()
        self._share = share or Share()
        self._rounds = Rounds(prometheus, deliver, clock, self._share)
        self._census = Census()
        self._easing = Easing(clock)
        self._dialect = prometheus.dialect
        self._cursors = Cursors()
        self._outage: Health | None = None
        self._answered_at: float | None = None
        self._survey_failure = ""
        self._has_surveyed = False
        self._has_history = False
        self._is_large = False
        self._is_polling = False
        # On the monotonic clock.
        self._survey_rests_until = 0.0
        self._queue_rests_until = 0.0
        self._fast_answered = threading.Event()
        self._grid_wanted = threading.Event()

    @property
    def health(self) -> Health:
        if outage := self._outage:
            return outage
        if troubles := self._troubles():
            return Health("partial", "; ".join(troubles))
        return Health("ok" if self._has_history else "starting")

    @property
    def unread(self) -> dict[str, str]:
        """Why each table that is not being kept current is not. Ask before taking the deliveries that it speaks of."""
        if outage := self._outage:
            return dict.fromkeys(TableName, outage.detail)
        now = self._clock.monotonic()
        return {cursor.query.name: why for cursor in self._cursors.every if (why := cursor.why_unread(now))}

    @property
    def read_until(self) -> float:
        """The time up to which every EPP's saturation has been read."""
        return self._cursors.saturation.read_until

    @property
    def round(self) -> Round | None:
        """The last whole round; None while there are no rounds. Ask before taking the deliveries that it speaks of."""
        return self._rounds.whole

    def _troubles(self) -> list[str]:
        now = self._clock.monotonic()
        cursors = self._cursors.every
        tables_by_failure = defaultdict(list)
        for cursor in cursors:
            if failure := cursor.failure:
                tables_by_failure[failure].append(cursor.query.name)
        troubles = [signals.unreadable(tables, failure) for failure, tables in tables_by_failure.items()]
        if self._survey_failure:
            troubles.append(f"the EPPs' labels cannot be read: {self._survey_failure}")
        if slow := [cursor.query.name for cursor in cursors if cursor.is_slow(now) and not cursor.failure]:
            troubles.append(f"it takes over {SLOW_SECONDS} s to answer for {signals.subjects(slow)}")
        warnings = {warning for cursor in cursors for warning in cursor.warnings}
        return [*troubles, *sorted(warnings)]

    def start_grid(self) -> None:
        """Lets the grid be read. Its first read is heavy, so it waits until the cluster has been listed."""
        self._grid_wanted.set()

    def run_fast(self, stop: threading.Event) -> None:
        while not stop.is_set():
            stop.wait(self.step_fast())

    def run_grid(self, stop: threading.Event) -> None:
        running: list[Future[None]] = []
        while not stop.is_set():
            if not self._grid_wanted.wait(_WAKE_SECONDS):
                continue
            self._fast_answered.wait(_WAKE_SECONDS)
            self.step_grid(lambda read: running.append(overlap.start(read)))
            for outcome in [each for each in running if each.done()]:
                running.remove(outcome)
                # A fault in Poolwatch itself ends the loop, so that it is logged and counted.
                outcome.result()

    # The fast loop

    def step_fast(self) -> float:
        """Polls saturation and queues. Returns the seconds until the next poll."""
        began = self._clock.monotonic()
        self._is_polling = True
        try:
            self._focus = self._ask_focus()
            self._easing.note(self._cursors)
            if self._has_rounds:
                self._poll_in_rounds()
            elif self._easing.take_turn(self._cursors, self._rest_seconds):
                self._poll_everything()
        except PrometheusError as error:
            self._note_outage(error)
        finally:
            self._is_polling = False
        self._deliver(Delivery([], self._prometheus.skew))
        period = min(self._interval, _LONGEST_RETRY_SECONDS) if self._outage else self._interval
        spent = self._clock.monotonic() - began
        return max(period * _SHORTEST_REST_SHARE, period - spent)

    def _poll_everything(self) -> None:
        """Raises PrometheusError if Prometheus as a whole cannot be read."""
        self._rounds.cease()
        now = self._clock.time()
        is_in_doubt = self._outage or self._cursors.saturation.failure
        if is_in_doubt or self._clock.monotonic() >= self._survey_rests_until:
            self._adapt(self._follow_clock, self._survey_if_called_for if self._is_eased else self._survey)
        self._poll_saturation(now)
        self._poll_queue()
        self._fast_answered.set()

    def _poll_saturation(self, now: float) -> None:
        cursor = self._cursors.saturation
        seconds = min(LIVE_SECONDS, now - cursor.read_until + LATE_SECONDS)
        cursor.asked_at = self._clock.monotonic()
        self._ask(cursor, partial(self._saturation, seconds), until=now)
        if cursor.failure and self._survey_failure:
            raise PrometheusError(cursor.failure)
        if self._outage:
            logger.warning("%s answers again", self._title)
            self._outage = None
        if not cursor.failure:
            self._answered_at = now

    def _saturation(self, seconds: float) -> Tables:
        tables = self._prometheus.saturation(seconds, dialect=self._dialect)
        self._is_large = len(tables) > LARGE_FLEET
        return tables

    def _poll_queue(self) -> None:
        """The grid reads the queues too, so a failure here only makes them a little later."""
        began = self._clock.monotonic()
        if began < self._queue_rests_until:
            return
        try:
            tables = self._prometheus.now(signals.QUEUE, self._dialect)
        except PrometheusError:
            self._queue_rests_until = began + _ASIDE_REST_SECONDS
            return
        self._deliver(Delivery([Answer(signals.QUEUE, tables)], self._prometheus.skew))
        self._queue_rests_until = self._rest_after(began)

    def _adapt(self, *checks: Callable[[], None]) -> None:
        """Reads the whole window again if Prometheus's clock has moved, or the series are not as was thought."""
        began = self._clock.monotonic()
        for check in checks:
            check()
        self._survey_rests_until = self._rest_after(began)

    def _follow_clock(self) -> None:
        earlier_skew = self._prometheus.skew
        self._prometheus.measure_skew()
        if self._prometheus.skew != earlier_skew:
            self._cursors = self._cursors.replaced()

    def _survey(self) -> None:
        try:
            dialect = self._prometheus.surveyed(self._prometheus.dialect)
        except PrometheusError as error:
            if not self._has_surveyed:
                # No other query can be written without it.
                raise
            self._survey_failure = str(error)
            return
        must_read_again = dialect.corrects(self._dialect)
        self._dialect = dialect
        if must_read_again:
            self._cursors = self._cursors.replaced()
        self._survey_failure = ""
        self._has_surveyed = True

    def _rest_after(self, began: float) -> float:
        now = self._clock.monotonic()
        return now + _ASIDE_REST_SECONDS if now - began > _LONGEST_ASIDE_SECONDS else 0

    def _note_outage(self, error: PrometheusError) -> None:
        if self._outage is None:
            logger.warning("%s cannot be read: %s", self._title, error)
        answered_at = max(filter(None, (self._answered_at, self._rounds.answered_at)), default=None)
        self._outage = Health("down", str(error), answered_at)
        self._rounds.cease()
        self._fast_answered.clear()
        self._queue_rests_until = 0
        self._easing.start_over()
        self._rounds.rest_until = 0
        for cursor in self._cursors.grid:
            cursor.start_over()

    # The grid

    def step_grid(self, start: Start = lambda read: read()) -> None:
        """Hands `start` a read for each query that has a new point and is not still awaiting an answer."""
        # Once for each poll of the fast loop, and more while a slow poll lasts.
        is_awaited = self._is_polling and not self._cursors.saturation.is_loading
        if not self._grid_wanted.is_set() or self._outage or not (self._fast_answered.is_set() or is_awaited):
            return
        self._fast_answered.clear()
        point = self._clock.time() // GRID_SECONDS * GRID_SECONDS
        if (begun := self._rounds.begun) and self._has_rounds:
            self._step_rounds(start, point, begun.pace_seconds)
            return
        if self._is_eased:
            self._start_due(start, [*rounds.OF_A_ROUND, signals.FAILING], point, self._focus.pace_seconds)
            self._start_due(start, [signals.ROUTING, signals.SERVERS], point, signals.SLOWEST_SECONDS)
            self._start_due(start, rounds.DETAIL, point, CALM_SECONDS)
            return
        for cursor in self._cursors.grid:
            if cursor.is_due(point) and not self._leaves_to_fast_loop(cursor, point):
                self._start(start, cursor, point)

    def _start(self, start: Start, cursor: Cursor, point: float) -> None:
        cursor.asked_at = self._clock.monotonic()
        start(partial(self._read_grid, cursor, point))

    def _leaves_to_fast_loop(self, cursor: Cursor, point: float) -> bool:
        """Moves the queues' cursor on, if the fast loop has read their one new point."""
        if cursor.query is not signals.QUEUE or cursor.is_loading or cursor.failure:
            return False
        is_quick = self._interval < GRID_SECONDS and not self._cursors.saturation.is_slow(self._clock.monotonic())
        if not is_quick or self._queue_rests_until or point - cursor.read_until > GRID_SECONDS:
            return False
        cursor.read_until = point
        cursor.took_seconds = 0
        return True

    def _read_grid(self, cursor: Cursor, end: float) -> None:
        query = cursor.query
        reach = min(cursor.reach_seconds, SHORT_REACH_SECONDS if self._is_large else LIVE_SECONDS)
        start = max(cursor.read_until + GRID_SECONDS, end - reach)
        since = end if query.latest_only else min(start, end)
        if self._is_large and query in rounds.CORE and end - since > _COARSE_STEP_SECONDS:
            end -= end % _COARSE_STEP_SECONDS
            dialect = replace(self._dialect, step=_COARSE_STEP_SECONDS)
            read = partial(bundle.tables, self._prometheus, [query], since, end, dialect)
        else:
            read = partial(self._prometheus.grid, query, since, end, self._dialect)
        with self._in_turn(cursor) if self._is_large else contextlib.nullcontext():
            self._ask(cursor, read, until=end)
        is_complete = not any(each.is_loading for each in self._cursors.grid)
        self._deliver(Delivery([], self._prometheus.skew, ends_grid_poll=is_complete))
        if is_complete:
            self._has_history = True

    @contextlib.contextmanager
    def _in_turn(self, cursor: Cursor) -> Iterator[None]:
        cursor.join_queue(self._clock.monotonic())
        with self._share.large_reads:
            cursor.leave_queue(self._clock.monotonic())
            yield

    def _ask(self, cursor: Cursor, read: Callable[[], Tables], until: float) -> None:
        """Delivers the answer before the cursor says that it is there."""
        skew = self._prometheus.skew
        try:
            tables = read()
            # The window may have been started again meanwhile, and this answer would not fit the new one.
            if self._prometheus.skew == skew and cursor in self._cursors.every:
                self._deliver(Delivery([Answer(cursor.query, tables)], skew))
            cursor.answered(until)
        except PrometheusError as error:
            cursor.failed(error, until)
        finally:
            cursor.warnings = tuple(self._prometheus.client.take_warnings())
            cursor.stop_waiting(self._clock.monotonic())

    # A large fleet

    @property
    def _has_rounds(self) -> bool:
        is_resting = self._clock.monotonic() < self._rounds.rest_until
        if self._focus.pace_seconds <= self._interval or self._outage or is_resting:
            return False
        cursors = self._cursors
        has_failure = any(cursor.failure for cursor in (cursors.saturation, *cursors.of(rounds.OF_A_ROUND)))
        return not has_failure and not any(cursor.is_loading for cursor in cursors.every)

    @property
    def _is_eased(self) -> bool:
        """Whether each table has its own query, but is asked no more often than it would be in rounds."""
        could_have_rounds = self._focus.pace_seconds > self._interval and not self._outage
        return could_have_rounds and self._easing.is_hard_pressed(self._cursors)

    @property
    def _rest_seconds(self) -> int:
        """Between two polls of a hard-pressed Prometheus. At the start, the time between scrapes is not yet known."""
        return self._focus.pace_seconds or (GRID_SECONDS if self._is_large else 0)

    def _poll_in_rounds(self) -> None:
        """The clock is asked at every tick. That costs next to nothing, and shows an outage at once."""
        if self._clock.monotonic() >= self._survey_rests_until:
            self._adapt(self._follow_clock)
            self._answered_at = self._clock.time()
        if watched := self._focus.watched:
            self._poll_watched(watched)
        pace = self._focus.pace_seconds
        begun = self._rounds.begun
        if begun is None or self._share.last_turn(self._clock.time(), pace) > begun.at:
            self._begin_round(pace)
        self._fast_answered.set()

    def _poll_watched(self, watched: Targets) -> None:
        seconds = self._interval + LATE_SECONDS
        saturations = partial(close_up.saturations, self._prometheus, watched, seconds, self._dialect)
        self._rounds.ask(saturations, self._cursors)
        began = self._clock.monotonic()
        if began >= self._queue_rests_until:
            self._rounds.ask(partial(close_up.queues, self._prometheus, watched, self._dialect), self._cursors)
            self._queue_rests_until = self._rest_after(began)

    def _begin_round(self, pace: int) -> None:
        if self._clock.monotonic() >= self._survey_rests_until:
            self._adapt(self._survey_if_called_for)
        now = self._clock.time()
        # That is when a table which has been asked for counts as unread.
        self._rounds.begun = Round(now, pace, next_by=now + pace + signals.SLOWEST_SECONDS)

    def _survey_if_called_for(self) -> None:
        if self._census.calls_for_survey(self._prometheus, self._dialect, self._clock.time()) or self._survey_failure:
            self._survey()

    def _step_rounds(self, start: Start, point: float, pace: int) -> None:
        """What findings go by is read before the round ends, and what only adds detail after it."""
        self._rounds.step_watched(start, self._focus.watched, point, self._cursors, self._dialect)
        self._start_due(start, [signals.ROUTING, signals.SERVERS], point, signals.SLOWEST_SECONDS)
        self._start_due(start, [signals.FAILING], point, pace)
        self._rounds.step(start, self._focus, self._cursors, self._dialect)
        self._start_due(start, rounds.DETAIL, point, CALM_SECONDS)

    def _start_due(self, start: Start, queries: Sequence[Query], point: float, every_seconds: int) -> None:
        for cursor in self._cursors.of(queries):
            if cursor.is_due(point, self._share.last_turn(point, every_seconds)):
                self._start(start, cursor, point)
