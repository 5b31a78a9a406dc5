"""Spans of time: joining them, and cutting a range into pieces that the next range will share."""

import math
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple, Self

HOUR = 3600
DAY = 86_400
# An increase takes a few scrapes.
_SHORTEST_SLICE_SECONDS = 600
_NEARLY_ALL = 0.98
_NEGLIGIBLE_SECONDS = 90


class Span(NamedTuple):
    """From one Unix time to another."""

    start: float
    end: float

    @classmethod
    def instant(cls, at: float) -> Self:
        """The millisecond that ends at a time."""
        return cls(at - 0.001, at)

    @property
    def seconds(self) -> float:
        return self.end - self.start


def joined(spans: Iterable[Span], gap_seconds: float = 0) -> list[Span]:
    """In order, with those that overlap or nearly touch made one."""
    result: list[Span] = []
    for each in sorted(spans):
        if result and each.start - result[-1].end <= gap_seconds:
            result[-1] = Span(result[-1].start, max(result[-1].end, each.end))
        else:
            result.append(each)
    return result


def runs(times: Iterable[float], gap_seconds: float) -> list[Span]:
    """From the first to the last of each run of times with no longer gap in it."""
    return joined((Span(time, time) for time in times), gap_seconds)


def within(spans: Iterable[Span], bounds: Span) -> list[Span]:
    """The parts of them that lie within the bounds."""
    parts = (Span(max(each.start, bounds.start), min(each.end, bounds.end)) for each in spans)
    return [part for part in parts if part.seconds > 0]


def seconds(spans: Iterable[Span]) -> float:
    return sum(each.seconds for each in spans)


def is_most_of(seen_seconds: float, range_seconds: float) -> bool:
    """Whether what was not seen of a range is too little to mention, as after a restart."""
    return seen_seconds >= min(_NEARLY_ALL * range_seconds, range_seconds - _NEGLIGIBLE_SECONDS)


def lifetime(span: Span, created: float | None, seen_seconds: float) -> Span:
    """The part of a range in which a pool existed. With more series than that, it was made anew under its name."""
    if created and span.start < created < span.end and 0 < seen_seconds <= span.end - created + _NEGLIGIBLE_SECONDS:
        return Span(created, span.end)
    return span


def is_most_of_its_life(span: Span, created: float | None, seen_seconds: float) -> bool:
    """Whether a pool was seen for nearly all of the range in which it existed."""
    return is_most_of(seen_seconds, lifetime(span, created, seen_seconds).seconds)


def without(span: Span, taken: Iterable[Span]) -> list[Span]:
    """What is left of a span."""
    edges = [span.start, *(time for each in joined(within(taken, span)) for time in each), span.end]
    return [Span(start, end) for start, end in zip(edges[::2], edges[1::2], strict=True) if start < end]


def tiling(spans: Iterable[Span]) -> list[Span]:
    """In order, some that do not overlap. Of those that start together, it takes the longest."""
    chosen: list[Span] = []
    for each in sorted(spans, key=lambda each: (each.start, -each.end)):
        if not chosen or each.start >= chosen[-1].end:
            chosen.append(each)
    return chosen


def slices(span: Span) -> list[Span]:
    """Cut so that a moving range changes only at its ends: at each midnight, and at the first and last full hour.

    The day that its start moves through is cut into quarters.
    """
    start, end = math.floor(span.start), math.ceil(span.end)
    first_hour = math.ceil((start + _SHORTEST_SLICE_SECONDS) / HOUR) * HOUR if start % HOUR else start
    last_hour = math.floor((end - _SHORTEST_SLICE_SECONDS) / HOUR) * HOUR if end % HOUR else end
    cuts = {start, end}
    if first_hour <= last_hour:
        midnight = math.ceil(first_hour / DAY) * DAY
        cuts |= {first_hour, last_hour, *range(midnight, last_hour, DAY)}
        cuts |= {time for time in range(midnight, first_hour, -DAY // 4) if midnight < last_hour}
    return [Span(start, end) for start, end in pairwise(sorted(cuts))]


def rounded_out(span: Span, length: int) -> Span:
    return Span(math.floor(span.start / length) * length, math.ceil(span.end / length) * length)


def cut(span: Span, length: int) -> list[Span]:
    """At each multiple of a length."""
    inside = range((math.floor(span.start) // length + 1) * length, math.ceil(span.end), length)
    return [Span(start, end) for start, end in pairwise([span.start, *inside, span.end])]
