"""How each band fared over a range, and how much of each goal's error budget that used."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from flowcontrol.diagnosis import goals
from flowcontrol.diagnosis.goals import LOST, SHARE_ALLOWED_OVER, Goal
from flowcontrol.history.latency import timers
from flowcontrol.measures.histograms import Bucket, Histogram
from flowcontrol.measures.outcomes import FAILED, MISTAKEN, Outcomes, highest_first
from flowcontrol.prometheus.names import Signal
from flowcontrol.review.totals import Totals

State = Literal["missed", "unsure", "met", "unmeasured"]

_UNSTREAMED = "No answer was streamed, so its first token came with its last."
_GAPS_OF_ALL_BANDS = "This is by the model servers, whose series tell no band from another."
_ERRORS_ARE_TIMED = "The EPP times errors like answers, so the band's errors make this look better."
_ERRORS_WORTH_A_NOTE = 0.03
_NO_SERIES = "The EPP's series do not give this for the band."
_NO_REQUESTS = "The band had no request to measure."


class Bounds(NamedTuple):
    """A histogram tells a figure only to within a bucket."""

    low: float
    high: float


_NOTHING = Bounds(0, 0)


@dataclass(frozen=True, slots=True)
class Attainment:
    """One goal over a range. Its budget is in requests that miss, or for a mean in seconds."""

    goal: Goal
    requests: float = 0
    spent: Bounds = _NOTHING
    allowed: float = 0
    note: str = ""

    @property
    def is_of_a_mean(self) -> bool:
        return self.goal.measure.endswith("_mean")

    @property
    def state(self) -> State:
        if not self.requests:
            return "unmeasured"
        if self.spent.low > self.allowed:
            return "missed"
        return "met" if self.spent.high <= self.allowed else "unsure"

    @property
    def attained(self) -> Bounds | None:
        """The share of requests that kept within the limit. A mean has none."""
        if not self.requests or self.is_of_a_mean:
            return None
        return Bounds(max(0.0, 1 - self.spent.high / self.requests), max(0.0, 1 - self.spent.low / self.requests))

    @property
    def mean(self) -> float | None:
        return self.spent.low / self.requests if self.requests and self.is_of_a_mean else None

    @property
    def budget_left(self) -> Bounds | None:
        """As a share, which is negative once the budget is overspent. None for a goal that allows nothing."""
        if not self.requests or not self.allowed:
            return None
        return Bounds(1 - self.spent.high / self.allowed, 1 - self.spent.low / self.allowed)


@dataclass(frozen=True, slots=True)
class BandReview:
    priority: int | None
    """None for series that tell no band from another."""
    outcomes: Outcomes
    requests: float
    """Those that its losses are a share of."""
    wait_p95: Bucket | None
    first_token_p95: Bucket | None
    is_streamed: bool
    goals: tuple[Attainment, ...]

    @property
    def lost_share(self) -> float | None:
        return self.outcomes.lost / self.requests if self.requests else None


class _Times(NamedTuple):
    requests: float
    seconds: float
    histogram: Histogram


def of_bands(totals: Totals, stated: Sequence[Goal]) -> list[BandReview]:
    """The bands that had requests or have goals, highest first."""
    every_goal = goals.completed(stated)
    busy = {priority for priority in totals.outcomes.priorities if round(totals.outcomes.band(priority).ended)}
    priorities = highest_first({*busy, *(goal.priority for goal in every_goal)})
    return [_Band(totals, priority).review(every_goal) for priority in priorities]


class _Band:
    def __init__(self, totals: Totals, priority: int | None) -> None:
        counted = totals.outcomes
        self._timings = [totals.timings]
        self._priority = priority
        self._labels = ("" if priority is None else str(priority),)
        self._outcomes = counted.band(priority)
        self._lost = self._outcomes.lost
        self._requests = counted.band_or_all(priority).ended
        self._lost_in_any_band = 0.0 if priority is None else counted.band(None).lost
        self._engine_wait = totals.engine_wait_seconds / counted.dispatched if counted.dispatched else 0
        self._wait = self._times(timers.WAIT)
        self._duration = self._times(timers.DURATION)
        streamed = self._times(timers.STREAMED)
        self._is_streamed = bool(streamed.requests) or not timers.total(
            Signal.UNSTREAMED_COUNT, self._timings, self._labels
        )
        self._first_token = streamed if self._is_streamed else self._duration

    def review(self, every_goal: Sequence[Goal]) -> BandReview:
        return BandReview(
            priority=self._priority,
            requests=self._requests,
            outcomes=self._outcomes,
            wait_p95=self._wait.histogram.percentile(0.95),
            first_token_p95=self._first_token.histogram.percentile(0.95),
            is_streamed=self._is_streamed,
            goals=tuple(self._attainment(goal) for goal in every_goal if goal.priority == self._priority),
        )

    def _times(self, timer: timers.Timer, *, of_all_bands: bool = False) -> _Times:
        labels = () if of_all_bands else self._labels
        requests, seconds = (timers.total(each, self._timings, labels) or 0 for each in (timer.count, timer.sum))
        return _Times(requests, seconds, timers.merged(timer, self._timings, labels))

    def _attainment(self, goal: Goal) -> Attainment:
        if not round(self._requests):
            return Attainment(goal, note=_NO_REQUESTS)
        if goal.measure == LOST:
            spent = Bounds(round(self._lost), round(self._lost + self._lost_in_any_band))
            note = "Some losses carry no priority, and may be this band's." if spent.high > spent.low else ""
            return Attainment(goal, self._requests, spent, goal.limit * self._requests, note)
        if goal.measure.startswith("wait"):
            return self._of_time(goal, self._wait, self._engine_wait, note="")
        if goal.measure.startswith("itl"):
            chunks = self._times(timers.CHUNK_GAP)
            gaps = chunks if chunks.requests else self._times(timers.TOKEN_GAP, of_all_bands=True)
            return self._of_time(goal, gaps, 0, note="" if chunks.requests else _GAPS_OF_ALL_BANDS)
        has_errors = self._outcomes.count((FAILED, MISTAKEN)) >= _ERRORS_WORTH_A_NOTE * self._requests
        notes = [_ERRORS_ARE_TIMED] if has_errors else []
        if goal.measure.startswith("ttft"):
            notes += [] if self._is_streamed else [_UNSTREAMED]
            return self._of_time(goal, self._first_token, 0, note=" ".join(notes))
        return self._of_time(goal, self._duration, 0, note=" ".join(notes))

    def _of_time(self, goal: Goal, times: _Times, engine_wait: float, note: str) -> Attainment:
        """`engine_wait` is a mean that comes on top of the times."""
        share_allowed = SHARE_ALLOWED_OVER.get(goal.measure)
        requests = times.requests if share_allowed is None else times.histogram.events
        if not requests:
            return Attainment(goal, note=_NO_SERIES if self._requests > self._lost + 1 else _NO_REQUESTS)
        if share_allowed is None:
            seconds = times.seconds + engine_wait * requests
            return Attainment(goal, requests, Bounds(seconds, seconds), goal.limit * requests, note)

        over = Bounds(*times.histogram.over(goal.limit))
        allowed = share_allowed * requests
        # At most this many can have waited as long as the limit in a model server, going by the mean.
        in_engines = engine_wait * requests / goal.limit if goal.limit else 0
        if over.low <= allowed < over.high:
            note = f"{note} The limit lies inside one of the histogram's buckets.".strip()
        elif over.high <= allowed < over.high + in_engines:
            note = "Requests also waited inside the model servers, whose series tell no band from another."
        return Attainment(goal, requests, Bounds(over.low, min(requests, over.high + in_engines)), allowed, note)
