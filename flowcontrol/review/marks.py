"""Marks each few seconds of a pool's series as calm or harmed, and keeps what was lost in them."""

from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntFlag
from itertools import accumulate, groupby, pairwise

from flowcontrol import spans
from flowcontrol.findings import losses
from flowcontrol.findings.context import LONG_WAIT_SECONDS
from flowcontrol.history.cells import Axis, Cells
from flowcontrol.history.past import BandOutcome, Past
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.readings import counters
from flowcontrol.review import counting
from flowcontrol.spans import Span

_BACKGROUND = (counters.GAVE_UP, *counters.AFTER_DISPATCH)
# The rules do not count a top band that is served within this time as hurt.
_BRISK_WAIT_SECONDS = 1.0
# A request or two in a queue, or in each engine's, tell nothing of a wait.
_LEAST_QUEUE = 2


class Mark(IntFlag):
    """A greater value is a worse state."""

    SEEN = 1
    WAITS = 2
    LOSES = 4
    TOP_BAND = 8
    """It is the top band that loses requests, or waits long."""


_HARM = Mark.WAITS | Mark.LOSES


@dataclass(frozen=True, slots=True)
class Block:
    """Some hours of one pool. It is small, since many are kept."""

    axis: Axis
    marks: bytes
    lost: Mapping[int | None, "array[float]"]
    """Requests in each cell, for the bands that lost any."""
    problem: str = ""


class Marks:
    """The blocks of one pool that were read closely. Nothing suspect lies in the time between them."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self._blocks = blocks

    def spells(self, span: Span) -> list[Span]:
        """The unbroken stretches of harm."""
        return spans.joined(run for run, mark in self._runs(span) if mark & _HARM)

    def worst(self, span: Span) -> tuple[Mark, Span]:
        """The worst state, and the time from its first cell to its last."""
        runs = list(self._runs(span))
        worst = max((mark for _, mark in runs), default=0)
        own = [run for run, mark in runs if mark == worst] or [span]
        return Mark(worst), Span(own[0].start, own[-1].end)

    def loses(self, span: Span) -> bool:
        return any(mark & Mark.LOSES for _, mark in self._runs(span))

    def seen_seconds(self, span: Span) -> float:
        return sum(run.seconds for run, mark in self._runs(span) if mark)

    def lost(self, span: Span) -> dict[int | None, float]:
        """By band, highest first."""
        totals: dict[int | None, float] = defaultdict(float)
        for block in self._blocks:
            cells = _cells_of(block.axis, span)
            for priority, amounts in block.lost.items():
                totals[priority] += sum(amounts[cells])
        highest_first = sorted(totals, key=lambda priority: (priority is None, -(priority or 0)))
        return {priority: totals[priority] for priority in highest_first if round(totals[priority])}

    def _runs(self, span: Span) -> Iterator[tuple[Span, int]]:
        for block in self._blocks:
            cells = _cells_of(block.axis, span)
            index = cells.start
            for mark, run in groupby(block.marks[cells]):
                after = index + len(list(run))
                yield Span(block.axis.time(index), min(block.axis.time(after), span.end)), mark
                index = after


def _cells_of(axis: Axis, span: Span) -> slice:
    return slice(axis.index(span.start), axis.index(span.end))


def block(past: Past, span: Span) -> Block:
    """`past` begins some minutes before the span, as each cell is judged by the minutes that it lies in."""
    judge = _Judge(past)
    cells = _cells_of(past.axis, span)
    marks = bytes(judge.marks()[cells])
    lost = {priority: array("f", amounts[cells]) for priority, amounts in judge.lost_by_band().items()}
    axis = Axis(past.axis.time(cells.start), past.axis.step, len(marks))
    return Block(axis, marks, {band: amounts for band, amounts in lost.items() if any(amounts)}, past.window.problem)


class _Judge:
    """Holds each minute against the thresholds of the rules, and marks those of its cells that show the harm."""

    def __init__(self, past: Past) -> None:
        self._past = past
        self._count = past.axis.count
        self._width = max(1, round(counters.MINUTE / past.axis.step))
        self._outcomes = _requests(past)
        self._queues = {band: _known(sizes) for band, sizes in past.per_priority(Signal.QUEUED, absent=0).items()}
        self._bands = {key.priority for key in self._outcomes} | self._queues.keys()
        self._top = max((band for band in self._bands if band is not None), default=None)
        self._marks = [0] * self._count

    def marks(self) -> list[int]:
        for epp in self._past.epps:
            for seen in counting.seen(epp.table(TableName.TRAFFIC), self._past.axis.step):
                for index in self._past.axis.indexes(*seen):
                    self._marks[index] |= Mark.SEEN
        for band in self._bands:
            self._mark_losses(band)
            self._mark_waits(band)
        self._mark_engine_waits()
        return self._marks

    def lost_by_band(self) -> dict[int | None, list[float]]:
        outcomes = {key.outcome for key in self._outcomes} - {counters.DISPATCHED}
        return {band: self._sum({band}, outcomes) for band in self._bands}

    def _mark_losses(self, band: int | None) -> None:
        every = {key.outcome for key in self._outcomes}
        ended = self._minutes(self._sum(self._bands if band is None else {band}, every - {*counters.AFTER_DISPATCH}))
        mark = Mark.LOSES | Mark.TOP_BAND if band in (None, self._top) else Mark.LOSES
        of_the_queue = every - {counters.DISPATCHED, *_BACKGROUND}
        kinds = ((of_the_queue, losses.QUEUE_LOSS_SHARE), ({*_BACKGROUND}, losses.BACKGROUND_LOSS_SHARE))
        for outcomes, share in kinds:
            amounts = self._sum({band}, outcomes)
            for index, lost in enumerate(self._minutes(amounts)):
                # Spread over cells, a whole number of requests may add up to a little less.
                if lost and losses.is_notable(round(lost), ended[index], share):
                    self._mark_minute(index, mark, amounts)

    def _mark_waits(self, band: int | None) -> None:
        sizes = self._queues.get(band, [])
        dispatched = self._minutes(self._sum({band}, {counters.DISPATCHED}))
        for index, total in enumerate(self._minutes(sizes)):
            if total < _LEAST_QUEUE * self._width:
                continue
            if band == self._top:
                self._mark_wait(index, total, dispatched[index], sizes, is_top_bands=True)
            elif not round(dispatched[index]):
                # A lower band is meant to wait, but not to be shut out.
                self._mark_minute(index, Mark.WAITS, sizes)

    def _mark_engine_waits(self) -> None:
        """The top band waits inside a model server as long as any, unless the EPP passes priorities on."""
        each = _known(self._past.engine_mean(Signal.ENGINE_WAITING))
        endpoints = _known(self._past.gauge(Signal.READY))
        sizes = [waiting * count * (waiting > _LEAST_QUEUE) for waiting, count in zip(each, endpoints, strict=True)]
        dispatched = self._minutes(self._sum(self._bands, {counters.DISPATCHED}))
        for index, total in enumerate(self._minutes(sizes)):
            if total:
                may_go_first = self._propagates_priority(self._past.axis.time(index))
                self._mark_wait(index, total, dispatched[index], sizes, is_top_bands=not may_go_first)

    def _propagates_priority(self, time: float) -> bool:
        configs = (period.setup.valid_config for period in self._past.periods if period.start <= time <= period.end)
        return any(config.propagates_priority for config in configs if config)

    def _mark_wait(
        self, index: int, queued: float, dispatched: float, sizes: list[float], *, is_top_bands: bool
    ) -> None:
        """By Little's law, which also counts the wait of requests that were never released."""
        waited_seconds = queued * self._past.axis.step
        if is_top_bands and waited_seconds >= LONG_WAIT_SECONDS * dispatched:
            self._mark_minute(index, Mark.WAITS | Mark.TOP_BAND, sizes)
        elif waited_seconds >= _BRISK_WAIT_SECONDS * dispatched:
            self._mark_minute(index, Mark.WAITS, sizes)

    def _mark_minute(self, last: int, mark: Mark, evidence: list[float]) -> None:
        for index in range(max(0, last - self._width + 1), last + 1):
            if evidence[index]:
                self._marks[index] |= mark

    def _sum(self, bands: set[int | None], outcomes: set[str]) -> list[float]:
        chosen = [each for key, each in self._outcomes.items() if key.priority in bands and key.outcome in outcomes]
        return [sum(cell) for cell in zip(*chosen, strict=True)] or [0.0] * self._count

    def _minutes(self, amounts: list[float]) -> list[float]:
        """For each cell, the sum over the minute that ends with it."""
        totals = [0.0, *accumulate(amounts)]
        return [totals[index + 1] - totals[max(0, index + 1 - self._width)] for index in range(len(amounts))]


def _requests(past: Past) -> dict[BandOutcome, list[float]]:
    """How many ended in each cell. Unlike a chart's rates, these add up to just what the counters counted."""
    found: dict[BandOutcome, list[float]] = defaultdict(lambda: [0.0] * past.axis.count)
    for epp in past.epps:
        table = counting.with_zeros(epp.table(TableName.TRAFFIC))
        for row, (earlier, end) in enumerate(pairwise(table.times)):
            # When in a gap its requests were lost is not known, so they are put where they came to light.
            is_gap = end - earlier > max(2 * past.axis.step, counting.LONGEST_INTERVAL_SECONDS)
            start = end - past.axis.step if is_gap else earlier
            shares = [(index, seconds / (end - start)) for index, seconds in past.axis.overlaps(start, end)]
            for priority, outcomes in counters.count(table, row, row + 1).items():
                for outcome, amount in outcomes.items():
                    cells = found[BandOutcome(priority, outcome)]
                    for index, share in shares:
                        cells[index] += amount * share
    return found


def _known(cells: Cells) -> list[float]:
    return [max(0.0, value or 0.0) for value in cells]
