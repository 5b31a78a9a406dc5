"""A pool's signals over a range, with the set-up that was in force at each time."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import pairwise

from flowcontrol.diagnosis import assess
from flowcontrol.epp.setup import resolve
from flowcontrol.epp.setup.extractor import UNMEASURED_ON_TRITON
from flowcontrol.epp.setup.resolve import Setup
from flowcontrol.history import cells
from flowcontrol.history.cells import Axis, Cells, Combine, Reach
from flowcontrol.history.timeline import Timeline
from flowcontrol.measures import cadence, counters, outcomes, targets
from flowcontrol.measures.outcomes import DISPATCHED, NO_DEMAND, BandOutcome, Outcomes
from flowcontrol.measures.pool import highest_samples, longest_interval
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.window import (
    GRID_SECONDS,
    LIVE_SECONDS,
    LONGEST_SCRAPE_SECONDS,
    Labels,
    Table,
    Values,
    Window,
)
from flowcontrol.spans import Span
from pools.facts import PoolFacts

# A sample stands for this many scrape intervals: over any jitter, but not over a missed scrape.
_REACH_INTERVALS = 1.6
# A counter loses nothing in a missed scrape or two, so its increase is spread over gaps of up to this many reaches.
_LONGEST_GAP_REACHES = 2
# On a long range the live window would hold too few rows to tell an EPP's interval and role.
_LEAST_STEPS_FOR_SETUP = 4


@dataclass(frozen=True, slots=True)
class Period:
    """A stretch of time over which a pool's set-up did not change."""

    start: float
    end: float
    setup: Setup
    assumed: bool
    """There is no record of this time, so later facts stand in."""


@dataclass(frozen=True, slots=True)
class _Step:
    """The time from one row of a table to the next."""

    row: int
    start: float
    end: float
    weights: dict[int, float]
    """Its share of each cell that it touches. Scrapes may be unevenly spaced, and need not fall on the cells' edges."""

    def spread(self, amount: float, rates: list[float]) -> None:
        """Adds what happened during the step to the rates of its cells."""
        per_second = amount / (self.end - self.start)
        for index, weight in self.weights.items():
            rates[index] += per_second * weight


class PoolHistory:
    """One pool over a range. All its series are cells on the same axis, combined over its EPP replicas."""

    def __init__(self, timeline: Timeline, window: Window, start: float, end: float) -> None:
        self.timeline = timeline
        self.window = window
        self.start = start
        self.end = end
        first = math.ceil(start / window.step) * window.step
        self.axis = Axis(first, window.step, count=max(1, int((end - first) / window.step) + 1))
        self.epps = targets.match(timeline.with_every_replica, window, end, standing_in=True).epps
        self._reaches: dict[Table, Reach] = {}

    @property
    def is_fine(self) -> bool:
        """Whether the window holds every scrape."""
        return self.window.step == GRID_SECONDS

    @cached_property
    def saturation(self) -> Cells:
        """The saturation as sampled, which is fair for shares of time."""
        return self._saturation_by(Signal.SATURATION)

    @cached_property
    def saturation_means(self) -> Cells:
        """The mean in each cell. On the fine grid, and in a capture of an earlier release, that is its one sample."""
        return cells.first_known(self._saturation_by(Signal.SATURATION_MEAN), self.saturation)

    @cached_property
    def saturation_lows(self) -> Cells:
        """The lowest saturation in each cell."""
        return cells.first_known(self._saturation_by(Signal.SATURATION_LOW), self.saturation)

    @cached_property
    def saturation_looks(self) -> list[Cells]:
        """One or more samples of each cell, spread evenly through it."""
        looks = {look for epp in self.epps for (_, look), _ in epp.saturation.series(Signal.SATURATION_LOOK)}
        return [self.saturation, *(self._saturation_by(Signal.SATURATION_LOOK, look) for look in sorted(looks))]

    def _saturation_by(self, signal: Signal, look: str | None = None) -> Cells:
        return self.axis.hold(highest_samples(self.epps, signal, look), self._saturation_reach, keep_peaks=False)

    @cached_property
    def saturation_peaks(self) -> Cells:
        """The highest saturation in each cell, so that no short spike is lost."""
        signal = Signal.SATURATION if self.is_fine else Signal.SATURATION_PEAK
        return self.axis.hold(highest_samples(self.epps, signal), self._saturation_reach)

    def _saturation_reach(self, time: float) -> float:
        return self._reach_for(longest_interval(self.epps, time)) if self._may_skip_cells else self.window.step

    def _reach_in(self, table: Table) -> Reach:
        """The reach of each scrape of a table, as the interval may change within a range. All its series share that."""

        def reach(time: float) -> float:
            return self._reach_for(cadence.interval_around(table.times, time))

        return self._reaches.setdefault(table, cache(reach)) if self._may_skip_cells else lambda _: self.window.step

    @property
    def _may_skip_cells(self) -> bool:
        """Otherwise each cell has a row of its own, and a pod that has ended must not count beside its successor."""
        return self.window.step <= LONGEST_SCRAPE_SECONDS

    def _reach_for(self, interval: float | None) -> float:
        return _REACH_INTERVALS * max(self.window.step, interval or 0)

    def gauges(self, signal: Signal, how: Combine = sum, absent: float = math.nan) -> dict[Labels, Cells]:
        """Each series of a signal. `absent` is its value in a scrape that lacks it; by default that is a gap."""
        return cells.combine_by_key(self._gauges_of_each_replica(signal, absent), how)

    def _gauges_of_each_replica(self, signal: Signal, absent: float) -> Iterator[tuple[Labels, Cells]]:
        for epp in self.epps:
            table = epp.table(signal.table)
            for labels, values in table.series(signal):
                samples = zip(table.times, _filled(values, absent), strict=True)
                yield labels, self.axis.hold(samples, self._reach_in(table))

    def per_priority(self, signal: Signal, how: Combine = sum, absent: float = math.nan) -> dict[int | None, Cells]:
        """The cells of a gauge whose one label is the priority."""
        series = self.gauges(signal, how, absent)
        return {counters.priority_of(label): values for (label,), values in series.items()}

    def queues(self, signal: Signal) -> dict[int | None, Cells]:
        """The sum over the replicas, by priority. In a long step, one that ends and one that begins held it in turn."""
        if self.is_fine:
            return self.per_priority(signal, absent=0)
        rows: dict[Labels, list[Cells]] = defaultdict(list)
        for labels, own in self._gauges_of_each_replica(signal, absent=0):
            rows[labels].append(own)
        return {counters.priority_of(label): cells.sum_of_contemporaries(own) for (label,), own in rows.items()}

    def gauge(self, signal: Signal) -> Cells:
        """The highest of a signal's series."""
        series = list(self.gauges(signal, max).values())
        return cells.combine(series, max) if series else self.axis.blank()

    def engine_mean(self, signal: Signal) -> Cells:
        """One of the EPP's means over its endpoints, with a gap where it reached none: the mean freezes then."""
        if signal in UNMEASURED_ON_TRITON and signal in self._unmeasured:
            return self.axis.blank()
        pairs = zip(self.gauge(signal), self.gauge(Signal.READY), strict=True)
        return [value if ready else None for value, ready in pairs]

    @cached_property
    def _unmeasured(self) -> frozenset[Signal]:
        facts, assumed = self.timeline.at(self.end)
        return self._setup(facts, self.end, assumed).extractor.unmeasured(facts)

    def count(self, span: Span) -> Outcomes:
        """What became of requests in a span. Unlike the rates, it includes those of gaps between scrapes."""
        return outcomes.added((epp.outcomes.within(span) for epp in self.epps), span.seconds)

    @cached_property
    def rates(self) -> dict[BandOutcome, Cells]:
        """Requests a second, by band and outcome."""
        covered = self.axis.blank()
        rates: dict[BandOutcome, list[float]] = defaultdict(lambda: [0.0] * self.axis.count)
        for epp in self.epps:
            scrapes = epp.table(TableName.TRAFFIC).times
            # What came before the first scrape is counted, but like a gap it has no rate.
            first = len(epp.outcomes.times) - len(scrapes)
            for step in self._steps(scrapes):
                self.axis.paint(covered, step.start, step.end, 0.0)
                for key, totals in epp.outcomes.totals.items():
                    if amount := totals[first + step.row + 1] - totals[first + step.row]:
                        step.spread(amount, rates[key])
        return {key: _only_where(covered, values) for key, values in rates.items()}

    @cached_property
    def dispatched(self) -> dict[int | None, Cells]:
        """Requests dispatched a second, by priority."""
        return {key.priority: rates for key, rates in self.rates.items() if key.outcome == DISPATCHED}

    @cached_property
    def arrivals(self) -> dict[int, Cells]:
        """Offered requests a second: all that left the queue or were refused, plus its growth."""
        parts: dict[int, list[Cells]] = defaultdict(list)
        for (priority, outcome), rates in self.rates.items():
            if priority is not None and outcome not in NO_DEMAND:
                parts[priority].append(rates)
        # A long range holds each queue's peaks, whose differences are not arrivals.
        if self.is_fine:
            for priority, growth in cells.combine_by_key(self._queue_growth()).items():
                parts[priority].append(growth)
        return {priority: cells.combine(each, _sum_or_zero) for priority, each in parts.items()}

    def _queue_growth(self) -> Iterator[tuple[int, Cells]]:
        """The growth of each band's queue in each replica, in requests a second."""
        for epp in self.epps:
            table = epp.table(TableName.QUEUE)
            steps = self._steps(table.times)
            covered = self.axis.blank()
            for step in steps:
                self.axis.paint(covered, step.start, step.end, 0.0)
            for (label,), values in table.series(Signal.QUEUED):
                priority = counters.priority_of(label)
                if priority is None:
                    continue
                sizes = _filled(values, 0.0)
                growth = [0.0] * self.axis.count
                for step in steps:
                    step.spread(sizes[step.row + 1] - sizes[step.row], growth)
                yield priority, _only_where(covered, growth)

    def _steps(self, times: Sequence[float]) -> list[_Step]:
        """The steps from each row to the next, unless a long gap lies between them."""
        # A gauge shows from the first cell after its scrape, and the rates keep in line with it.
        delay = -(times[0] - self.axis.start) % self.axis.step if times else 0
        steps = []
        seconds_seen: dict[int, float] = defaultdict(float)
        for row, (start, end) in enumerate(pairwise(times)):
            is_one_step = end - start <= _LONGEST_GAP_REACHES * self._reach_for(None)
            if is_one_step or end - start <= _LONGEST_GAP_REACHES * self._reach_for(
                cadence.interval_around(times, start)
            ):
                steps.append(_Step(row, start, end, dict(self.axis.overlaps(start + delay, end + delay))))
                for index, seconds in steps[-1].weights.items():
                    seconds_seen[index] += seconds
        # A cell at the edge of a gap is seen only in part, and has the rate of that part.
        for step in steps:
            for index in step.weights:
                step.weights[index] /= seconds_seen[index]
        return steps

    @cached_property
    def periods(self) -> list[Period]:
        """The whole range, split wherever the set-up may have changed. Oldest first."""
        periods: list[Period] = []
        last_inputs: object = None
        for start, end in pairwise(self._edges()):
            facts, assumed = self.timeline.at((start + end) / 2)
            if assumed:
                facts = assess.as_of(facts, start)
            inputs = assumed, _what_decides_setup(facts)
            if inputs == last_inputs:
                periods[-1] = replace(periods[-1], end=end)
            else:
                periods.append(Period(start, end, self._setup(facts, end, assumed), assumed))
            last_inputs = inputs
        return periods

    def _edges(self) -> list[float]:
        """The ends of the range, and the times within it at which the facts change."""
        times = {objective.created or 0 for objective in self.timeline.latest.objectives or ()}
        for entry in self.timeline.entries:
            times |= {entry.start, entry.end}
        inside = {time for time in times if self.start < time < self.end}
        return sorted({self.start, self.end} | inside)

    def _setup(self, facts: PoolFacts, at: float, assumed: bool) -> Setup:
        seconds = max(LIVE_SECONDS, _LEAST_STEPS_FOR_SETUP * self.window.step)
        window = self.window.cut(at - seconds, at)
        return resolve.resolve(facts, assess.read(facts, window, at, assumed))


def _what_decides_setup(facts: PoolFacts) -> object:
    epps = [(each.config, each.loaded_text, each.flags, each.image, each.env) for each in facts.replicas]
    return facts.objectives, epps


def _filled(values: Values, absent: float) -> list[float]:
    return [absent if math.isnan(value) else value for value in values]


def _only_where(covered: Cells, values: list[float]) -> Cells:
    return [None if seen is None else value for seen, value in zip(covered, values, strict=True)]


def _sum_or_zero(rates: list[float]) -> float:
    """The sum, but not below zero, where it can fall because a queue and its counters are read a moment apart."""
    return max(0.0, sum(rates))
