"""Polls Prometheus for the whole fleet, at the paces that `schedule` gives."""

import contextlib
import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

from flowcontrol.clock import Clock
from flowcontrol.prometheus import overlap, polls, schedule, signals
from flowcontrol.prometheus.budget import Asker, Rank, asking
from flowcontrol.prometheus.client import PrometheusError
from flowcontrol.prometheus.cursor import LATE_SECONDS, SHORT_REACH_SECONDS, SLOW_SECONDS, Cursor, Cursors
from flowcontrol.prometheus.fetch import Prometheus
from flowcontrol.prometheus.names import TableName
from flowcontrol.prometheus.polls import Answer, Delivery, Poll, Round, Survey
from flowcontrol.prometheus.promql import QueryBuilder
from flowcontrol.prometheus.schedule import CORE, DETAIL, HISTOGRAMS, OF_A_ROUND, Focus, Share, Targets, Turn
from flowcontrol.prometheus.signals import Query
from flowcontrol.prometheus.window import GRID_SECONDS, LIVE_SECONDS
from flowcontrol.spans import Span
from pools.health import Health

Start = Callable[[Callable[[], None]], None]
"""Runs a read, perhaps in a thread of its own."""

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
# So long does a query rest that was slow or has failed, and that another can stand in for.
_REST_SECONDS = 60

logger = logging.getLogger(__name__)


class Poller:
    """Reads new samples in two loops, so that a slow histogram never delays a new saturation.

    Each table has its own cursor. `run_fast` and `run_grid` only wait; `step_fast` and `step_grid` do their work once.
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
        self._survey = Survey(prometheus)
        self._cursors = Cursors()
        self._watched_turns = schedule.turns_of_watched()
        self._troubled_turn = Turn(DETAIL, signals.SLOWEST_SECONDS)
        self._begun: Round | None = None
        self.round: Round | None = None
        """The last whole round; None while there are no rounds. Ask before taking the deliveries that it speaks of."""
        self._turn_at = 0.0
        self._heard: Targets = frozenset()
        self._outage: Health | None = None
        self._answered_at: float | None = None
        self._has_history = False
        self._is_large = False
        self._is_polling = False
        # On the monotonic clock.
        self._survey_rests_until = 0.0
        self._queue_rests_until = 0.0
        self._bundles_rest_until = 0.0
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

    def _troubles(self) -> list[str]:
        now = self._clock.monotonic()
        cursors = self._cursors.every
        tables_by_failure = defaultdict(list)
        for cursor in cursors:
            if failure := cursor.failure:
                tables_by_failure[failure].append(cursor.query.name)
        troubles = [signals.unreadable(tables, failure) for failure, tables in tables_by_failure.items()]
        if self._survey.failure:
            troubles.append(f"the EPPs' labels cannot be read: {self._survey.failure}")
        if slow := [cursor.query.name for cursor in cursors if cursor.is_slow(now) and not cursor.failure]:
            troubles.append(f"it takes over {SLOW_SECONDS} s to answer for {signals.subjects(slow)}")
        warnings = {warning for cursor in cursors for warning in cursor.warnings}
        return [*troubles, *sorted(warnings)]

    def start_grid(self, *, is_large: bool = False) -> None:
        """Lets the grid be read. Its first read is heavy, so it waits until the fleet's size is known."""
        self._is_large = is_large
        self._grid_wanted.set()

    def run_fast(self, stop: threading.Event) -> None:
        with asking(Asker(Rank.TICK)):
            while not stop.is_set():
                stop.wait(self.step_fast())

    def run_grid(self, stop: threading.Event) -> None:
        running: list[Future[None]] = []
        while not stop.is_set():
            if not self._grid_wanted.wait(_WAKE_SECONDS):
                continue
            self._fast_answered.wait(_WAKE_SECONDS)
            with asking(Asker(Rank.POLL)):
                self.step_grid(lambda read: running.append(overlap.start(read)))
            for outcome in [each for each in running if each.done()]:
                running.remove(outcome)
                # A fault in Poolwatch itself ends the loop, so that it is logged and counted.
                outcome.result()

    @property
    def _pace(self) -> int:
        """The time between two reads of the whole fleet's saturation; 0 for every tick."""
        return self._focus.pace_seconds if self._focus.pace_seconds > self._interval else 0

    @property
    def _has_rounds(self) -> bool:
        """Whether tables are asked for together. Otherwise each has its own query, which shows what is wrong."""
        if not self._pace or self._outage or self._clock.monotonic() < self._bundles_rest_until:
            return False
        has_failure = any(cursor.failure for cursor in self._cursors.of_a_round)
        return not has_failure and not any(cursor.is_loading for cursor in self._cursors.every)

    # The fast loop

    def step_fast(self) -> float:
        """Polls saturation and queues. Returns the seconds until the next poll."""
        began = self._clock.monotonic()
        self._is_polling = True
        try:
            self._focus = self._ask_focus() if self._is_large else Focus()
            self._poll()
        except PrometheusError as error:
            self._note_outage(error)
        finally:
            self._is_polling = False
        self._deliver(Delivery([], self._prometheus.skew))
        period = min(self._interval, _LONGEST_RETRY_SECONDS) if self._outage else self._interval
        spent = self._clock.monotonic() - began
        return max(period * _SHORTEST_REST_SHARE, period - spent)

    def _poll(self) -> None:
        """Raises PrometheusError if Prometheus as a whole cannot be read."""
        now, pace = self._clock.time(), self._pace
        is_in_doubt = bool(self._outage or self._cursors.saturation.failure)
        turn = self._share.last_turn(now, pace) if pace else now
        is_turn = not pace or is_in_doubt or turn > self._turn_at
        self._turn_at = turn
        if is_in_doubt or self._clock.monotonic() >= self._survey_rests_until:
            self._adapt(may_survey=is_turn)

        if self._has_rounds:
            self._poll_watched()
            if is_turn or self._begun is None:
                # A table that has been asked for counts as unread after that long.
                self._begun = Round(now, pace, next_by=now + pace + signals.SLOWEST_SECONDS)
        else:
            self._begun = self.round = None
            if is_turn or self._cursors.saturation.is_due(now, turn):
                self._poll_saturation(now)
                self._poll_queues(partial(polls.queues, self._prometheus))
        self._fast_answered.set()

    def _poll_saturation(self, now: float) -> None:
        cursor = self._cursors.saturation
        seconds = min(LIVE_SECONDS, now - cursor.read_until + LATE_SECONDS)
        cursor.asked_at = self._clock.monotonic()
        self._ask([cursor], partial(polls.saturations, self._prometheus, seconds), until=now)
        if cursor.failure and self._survey.failure:
            raise PrometheusError(cursor.failure)
        if self._outage:
            logger.warning("%s answers again", self._title)
            self._outage = None

    def _poll_queues(self, poll: Poll, *, is_narrowed: bool = False) -> None:
        """The grid reads the queues too, so a failure here only makes them a little later."""
        began = self._clock.monotonic()
        if began >= self._queue_rests_until:
            is_answered = self._hand_over(poll, is_narrowed=is_narrowed) is None
            self._queue_rests_until = self._rest_after(began) if is_answered else began + _REST_SECONDS

    def _poll_watched(self) -> None:
        if watched := self._focus.watched:
            saturations = partial(polls.saturations, self._prometheus, self._interval + LATE_SECONDS)
            self._ask_of(watched, saturations)
            queues = partial(polls.narrowed, partial(polls.queues, self._prometheus), watched)
            self._poll_queues(queues, is_narrowed=True)

    def _adapt(self, *, may_survey: bool) -> None:
        """Reads the whole window again if Prometheus's clock has moved, or the series are not as was thought.

        The clock costs next to nothing, and shows an outage at once.
        """
        began, skew = self._clock.monotonic(), self._prometheus.skew
        self._prometheus.measure_skew()
        if self._prometheus.skew != skew:
            self._cursors = Cursors()
        if may_survey and self._survey.update(self._clock.time()):
            self._cursors = Cursors()
        self._survey_rests_until = self._rest_after(began)

    def _rest_after(self, began: float) -> float:
        now = self._clock.monotonic()
        return now + _REST_SECONDS if now - began > _LONGEST_ASIDE_SECONDS else 0

    def _note_outage(self, error: PrometheusError) -> None:
        if self._outage is None:
            logger.warning("%s cannot be read: %s", self._title, error)
        self._outage = Health("down", str(error), self._answered_at)
        self._begun = self.round = None
        self._fast_answered.clear()
        self._queue_rests_until = self._bundles_rest_until = 0
        for cursor in self._cursors.grid:
            cursor.start_over()

    # The grid

    def step_grid(self, start: Start = lambda read: read()) -> None:
        """Hands `start` each read that is due, and is not still awaiting an answer."""
        # Once for each poll of the fast loop, and more while a slow poll lasts.
        is_awaited = self._is_polling and not self._cursors.saturation.is_loading
        if not self._grid_wanted.is_set() or self._outage or not (self._fast_answered.is_set() or is_awaited):
            return
        self._fast_answered.clear()
        point = self._clock.time() // GRID_SECONDS * GRID_SECONDS
        begun = self._begun if self._has_rounds else None
        if begun:
            for turn in self._watched_turns:
                if targets := turn.take_due(self._focus.watched, point):
                    start(partial(self._read_turn, turn, targets, point))
        # What findings go by is read before a round ends, and what only adds detail after it.
        later = (*DETAIL, *OF_A_ROUND) if begun else DETAIL
        self._start_due(start, [query for query in signals.LIVE if query not in later], point)
        if begun and begun is not self.round:
            self._start_round(start, begun)
        self._start_due(start, [query for query in DETAIL if not self._is_put_off(query)], point)

    def _is_put_off(self, query: Query) -> bool:
        return self._is_large and not self._has_history and query in HISTOGRAMS

    def _start_due(self, start: Start, queries: Sequence[Query], point: float) -> None:
        for cursor in self._cursors.for_queries(queries):
            turn = self._share.last_turn(point, schedule.seconds_between(cursor.query, self._pace))
            if cursor.is_due(point, turn) and not self._leaves_to_fast_loop(cursor, point):
                cursor.asked_at = self._clock.monotonic()
                start(partial(self._read_table, cursor, point))

    def _leaves_to_fast_loop(self, cursor: Cursor, point: float) -> bool:
        """Moves the queues' cursor on, if the fast loop has read their one new point."""
        if cursor.query is not signals.QUEUE or cursor.is_loading or cursor.failure:
            return False
        is_quick = max(self._interval, self._pace) < GRID_SECONDS and not self._cursors.saturation.is_slow(
            self._clock.monotonic()
        )
        if not is_quick or self._queue_rests_until or point - cursor.read_until > GRID_SECONDS:
            return False
        cursor.read_until = point
        cursor.took_seconds = 0
        return True

    def _read_table(self, cursor: Cursor, end: float) -> None:
        query = cursor.query
        reach = min(cursor.reach_seconds, SHORT_REACH_SECONDS if self._is_large else LIVE_SECONDS)
        start = end if query.latest_only else min(end, max(cursor.read_until + GRID_SECONDS, end - reach))
        poll: Poll = partial(polls.table, self._prometheus, query, Span(start, end))
        if self._is_large and query in CORE and end - start > _COARSE_STEP_SECONDS:
            end -= end % _COARSE_STEP_SECONDS
            poll = partial(self._coarsely, query, Span(start, end))
        with self._in_turn(cursor) if self._is_large else contextlib.nullcontext():
            self._ask([cursor], poll, until=end)

        is_complete = not any(each.is_loading and not self._is_put_off(each.query) for each in self._cursors.grid)
        self._deliver(Delivery([], self._prometheus.skew, ends_grid_poll=is_complete))
        if is_complete:
            self._has_history = True

    def _coarsely(self, query: Query, span: Span, builder: QueryBuilder) -> list[Answer]:
        return polls.bundle(self._prometheus, [query], span, replace(builder, step=_COARSE_STEP_SECONDS))

    @contextlib.contextmanager
    def _in_turn(self, cursor: Cursor) -> Iterator[None]:
        cursor.join_queue(self._clock.monotonic())
        with self._share.large_reads:
            cursor.leave_queue(self._clock.monotonic())
            yield

    def _start_round(self, start: Start, begun: Round) -> None:
        cursors = self._cursors.of_a_round
        if all(cursor.asked_at is None for cursor in cursors):
            for cursor in cursors:
                cursor.asked_at = self._clock.monotonic()
            start(partial(self._read_round, begun, cursors))

    def _read_round(self, begun: Round, cursors: Sequence[Cursor]) -> None:
        pace = begun.pace_seconds
        # One point, unless a round was missed.
        end = self._share.last_turn(begun.at, pace)
        start = min(end, max(min(cursor.read_until for cursor in cursors) + pace, end - SHORT_REACH_SECONDS))
        heard: Targets = frozenset()
        queued: Targets = frozenset()

        def poll(builder: QueryBuilder) -> list[Answer]:
            nonlocal heard, queued
            answers = polls.whole_round(self._prometheus, Span(start, end), pace, builder)
            # Once they are delivered, the tables are the collector's.
            heard, queued = frozenset(answers[0].tables), polls.with_queue(answers)
            return answers

        if not self._ask(cursors, poll, until=end) or cursors[0] is not self._cursors.saturation:
            return
        self.round = begun if self._begun else None
        self._deliver(Delivery([], self._prometheus.skew))

        newcomers = heard - (self._heard or heard)
        self._heard = heard
        troubled = ((self._focus.troubled & heard) | queued | newcomers) - self._focus.watched
        if targets := self._troubled_turn.take_due(troubled, end):
            self._read_turn(self._troubled_turn, targets, end)

    def _read_turn(self, turn: Turn, targets: Targets, point: float) -> None:
        try:
            self._ask_of(targets, partial(polls.bundle, self._prometheus, turn.queries, Span(point, point)))
        finally:
            turn.is_busy = False

    # Asking

    def _ask(self, cursors: Sequence[Cursor], poll: Poll, until: float) -> bool:
        """Polls the whole fleet. The answer is delivered before the cursors say that it is there."""
        try:
            error = self._hand_over(poll, cursors=cursors)
            for cursor in cursors:
                if error is None:
                    cursor.answered(until)
                elif len(cursors) == 1:
                    cursor.failed(error, until)
                else:
                    self._bundles_rest_until = self._clock.monotonic() + _REST_SECONDS
            return error is None
        finally:
            warnings = tuple(self._prometheus.client.take_warnings())
            for cursor in cursors:
                cursor.warnings = warnings
                cursor.stop_waiting(self._clock.monotonic())

    def _ask_of(self, targets: Targets, poll: Poll) -> None:
        if self._hand_over(partial(polls.narrowed, poll, targets), is_narrowed=True):
            self._bundles_rest_until = self._clock.monotonic() + _REST_SECONDS

    def _hand_over(
        self, poll: Poll, cursors: Sequence[Cursor] = (), *, is_narrowed: bool = False
    ) -> PrometheusError | None:
        """Polls, and delivers the answers. Returns the failure, if there was one."""
        skew, window = self._prometheus.skew, self._cursors
        try:
            answers = poll(self._survey.builder)
        except PrometheusError as error:
            return error
        self._answered_at = self._clock.time()
        # The window may have been started again meanwhile, and these answers would not fit the new one.
        if self._prometheus.skew == skew and window is self._cursors and set(cursors) <= set(window.every):
            self._deliver(Delivery(answers, skew, is_narrowed=is_narrowed))
        return None
