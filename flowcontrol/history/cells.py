"""Scrapes laid onto equal cells of time, so that replicas can be combined. None is a gap."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

Key = TypeVar("Key")
Cells = list[float | None]
Combine = Callable[[list[float]], float]
"""Makes one value of several, as `sum` and `max` do."""
Reach = Callable[[float], float]
"""For how many seconds a sample that was taken at a time can stand."""

# Less than any step, and more than the rounding error of a timestamp.
_INSTANT_SECONDS = 1e-3
# A pool may have had thousands of EPP pods in a range, each with a row of thousands of cells.
_MOST_ROWS_HELD = 32


@dataclass(frozen=True, slots=True)
class Axis:
    """`count` cells of `step` seconds each, from `start`."""

    start: float
    step: float
    count: int

    def time(self, index: int) -> float:
        return self.start + index * self.step

    def index(self, time: float) -> int:
        """The first cell at or after a time."""
        return min(max(math.ceil((time - self.start) / self.step), 0), self.count)

    def indexes(self, start: float, end: float) -> range:
        """The cells from one time to another, both included."""
        return range(self.index(start), self.index(end + _INSTANT_SECONDS))

    def blank(self) -> Cells:
        return [None] * self.count

    def paint(self, cells: Cells, start: float, end: float, value: float | None) -> None:
        """Sets the cells from `start` up to, but not including, `end`."""
        first = self.index(start)
        last = self.index(end)
        cells[first:last] = [value] * (last - first)

    def overlaps(self, start: float, end: float) -> Iterator[tuple[int, float]]:
        """Each cell that a stretch of time touches, and for how many seconds. A cell lasts until the next."""
        first = max(0, math.floor((start - self.start) / self.step))
        for index in range(first, self.index(end)):
            seconds = min(end, self.time(index + 1)) - max(start, self.time(index))
            if seconds > 0:
                yield index, seconds

    def hold(self, samples: Iterable[tuple[float, float]], reach: Reach, *, keep_peaks: bool = True) -> Cells:
        """Lays samples onto cells. Each stands until the next, but for no longer than its reach. NaN starts a gap.

        Of several samples in one cell, the cell shows the highest if `keep_peaks`, and otherwise the last.
        """
        cells = self.blank()
        last_index = -1
        peak = -math.inf
        painted_until = self.start
        for time, value in samples:
            # The sample before may have had a longer reach than this one.
            self.paint(cells, time, max(time, painted_until), None)
            if math.isnan(value):
                continue
            painted_until = time + reach(time)
            self.paint(cells, time, painted_until, value)
            index = self.index(time)
            if keep_peaks and index == last_index and index < self.count:
                peak = max(value, peak)
                cells[index] = peak
            else:
                peak = value
            last_index = index
        return cells


def combine(rows: Sequence[Cells], how: Combine = sum) -> Cells:
    """One row of several, cell by cell over those that have a value there."""
    if len(rows) == 1:
        return rows[0]
    combined: Cells = []
    for column in zip(*rows, strict=True):
        values = known(column)
        combined.append(how(values) if values else None)
    return combined


def combine_by_key(rows: Iterable[tuple[Key, Cells]], how: Combine = sum) -> dict[Key, Cells]:
    """Combines each key's rows. It holds only a few at once, so `how` must not mind being applied in parts."""
    held: dict[Key, list[Cells]] = defaultdict(list)
    for key, row in rows:
        if len(held[key]) == _MOST_ROWS_HELD:
            held[key] = [combine(held[key], how)]
        held[key].append(row)
    return {key: combine(each, how) for key, each in held.items()}


def sum_of_contemporaries(rows: Sequence[Cells]) -> Cells:
    """Cell by cell. Where some rows end and others begin, the higher of the sums before and after that."""
    count = len(rows[0])
    before, after, highest = [0.0] * count, [0.0] * count, [-math.inf] * count
    for row in rows:
        present = [(index, value) for index, value in enumerate(row) if value is not None]
        for place, (index, value) in enumerate(present):
            before[index] += value if place > 0 else 0
            after[index] += value if place < len(present) - 1 else 0
            highest[index] = max(highest[index], value)
    return [max(sums) if sums[-1] > -math.inf else None for sums in zip(before, after, highest, strict=True)]


def smooth(cells: Sequence[float | None], width: int) -> Cells:
    """A trailing mean over `width` cells. Gaps stay gaps."""
    smoothed: Cells = []
    for index, value in enumerate(cells):
        trailing = cells[max(0, index - width + 1) : index + 1]
        smoothed.append(None if value is None else mean(trailing))
    return smoothed


def first_known(preferred: Cells, otherwise: Cells) -> Cells:
    return [other if value is None else value for value, other in zip(preferred, otherwise, strict=True)]


def reduce(cells: Cells, width: int, how: Combine, short_by: int = 0) -> Cells:
    """One cell for every `width`, made of those that have a value. The first may be made of fewer."""
    groups = (known(cells[max(0, index) : index + width]) for index in range(-short_by, len(cells), width))
    return [how(values) if values else None for values in groups]


def mean(cells: Iterable[float | None]) -> float | None:
    values = known(cells)
    return sum(values) / len(values) if values else None


def known(cells: Iterable[float | None]) -> list[float]:
    """The values, without the gaps."""
    return [value for value in cells if value is not None]
