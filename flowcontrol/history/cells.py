"""Scrapes laid onto equal cells of time, so that replicas can be combined. None is a gap."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

Cells = list[float | None]


@dataclass(frozen=True, slots=True)
class Axis:
    start: float
    step: float
    count: int

    def time(self, index: int) -> float:
        return self.start + index * self.step

    def index(self, time: float) -> int:
        """The first cell at or after a time."""
        return min(max(math.ceil((time - self.start) / self.step), 0), self.count)

    def blank(self) -> Cells:
        return [None] * self.count

    def paint(self, cells: Cells, start: float, end: float, value: float) -> None:
        first, last = self.index(start), self.index(end)
        cells[first:last] = [value] * (last - first)

    def hold(self, samples: Iterable[tuple[float, float]], reach: float, *, keep_peaks: bool = True) -> Cells:
        """Each sample stands until the next, but for no longer than `reach`."""
        cells, previous = self.blank(), (-1, -math.inf)
        for time, value in samples:
            first, last = self.index(time), self.index(time + reach)
            if math.isnan(value):
                cells[first:last] = [None] * (last - first)
                continue
            self.paint(cells, time, time + reach, value)
            if keep_peaks and first == previous[0] and first < self.count:
                cells[first] = value = max(value, previous[1])
            previous = first, value
        return cells


def combine(rows: Sequence[Cells], how: Callable[[list[float]], float] = sum) -> Cells:
    if len(rows) == 1:
        return rows[0]
    present = ([value for value in column if value is not None] for column in zip(*rows, strict=True))
    return [how(values) if values else None for values in present]


def smooth(cells: Cells, width: int) -> Cells:
    """A trailing mean."""
    spans = (cells[max(0, index - width + 1) : index + 1] for index in range(len(cells)))
    return [None if span[-1] is None else mean(span) for span in spans]


def peaks(cells: Cells, width: int) -> Cells:
    spans = (cells[index : index + width] for index in range(0, len(cells), width))
    return [max((value for value in span if value is not None), default=None) for span in spans]


def mean(cells: Cells) -> float | None:
    values = [value for value in cells if value is not None]
    return sum(values) / len(values) if values else None
