"""Counters and gauges as running totals, which can be read between any two times whatever their samples' spacing."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from math import isnan
from typing import Self

from flowcontrol.spans import Span


class Track:
    """A running total that grows evenly between its samples, and not at all outside them."""

    def __init__(self, times: Sequence[float], totals: Sequence[float]) -> None:
        self._times = times
        self._totals = totals

    @classmethod
    def of_gauge(cls, times: Sequence[float], values: Sequence[float]) -> Self:
        """Its total is in value-seconds."""
        samples = _known(times, values)
        steps = ((first + second) / 2 * (end - start) for (start, first), (end, second) in pairwise(samples))
        return cls([time for time, _ in samples], [0.0, *accumulate(steps)])

    @classmethod
    def of_level(cls, times: Sequence[float], values: Sequence[float]) -> Self:
        """Its total is the gauge itself, so it gives the gauge's growth."""
        return cls(times, [0.0 if isnan(value) else value for value in values])

    def within(self, stretch: Span) -> float:
        return self._until(stretch.end) - self._until(stretch.start)

    def seconds_within(self, stretch: Span) -> float:
        """How much of a stretch lies between its first sample and its last."""
        if not self._times:
            return 0.0
        return max(0.0, min(stretch.end, self._times[-1]) - max(stretch.start, self._times[0]))

    def _until(self, time: float) -> float:
        after = bisect_right(self._times, time)
        if after == 0:
            return self._totals[0]
        if after == len(self._times):
            return self._totals[-1]
        start, end = self._times[after - 1], self._times[after]
        grown = self._totals[after] - self._totals[after - 1]
        return self._totals[after - 1] + grown * (time - start) / (end - start)


def _known(times: Sequence[float], values: Sequence[float]) -> list[tuple[float, float]]:
    return [(time, value) for time, value in zip(times, values, strict=True) if not isnan(value)]


def total(tracks: Iterable[Track], stretch: Span) -> float:
    return sum(track.within(stretch) for track in tracks)


def mean(tracks: Sequence[Track], stretch: Span) -> float | None:
    """Of a gauge that each of several EPPs reports for the whole pool. None if none did in the stretch."""
    seconds = sum(track.seconds_within(stretch) for track in tracks)
    return total(tracks, stretch) / seconds if seconds else None
