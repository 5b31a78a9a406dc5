"""How often a target is scraped, told from the times of its samples.

The gaps need not be equal. Two Prometheus replicas that scrape every 60 s, 6 s apart, leave gaps of 6 s and 54 s,
and an operator may change the interval at any time.
"""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise
from statistics import median_high

from flowcontrol.prometheus.window import LONGEST_SCRAPE_SECONDS

MOST_REPLICAS = 4
"""So many servers that scrape one target are recognised by the pattern of their samples."""

SAMPLE_LIFE_INTERVALS = 1.5
"""A sample stands until the next is due, with half an interval to spare for jitter."""

# Two rounds of the most replicas, and few enough to follow a change of interval.
_GAPS = 2 * MOST_REPLICAS
# Rounds of scrapes differ in length by no more than this share.
_JITTER_SHARE = 0.05


def row_at(times: Sequence[float], time: float) -> int:
    """The last scrape at or before a time; -1 if there is none."""
    return bisect_right(times, time) - 1


def interval(times: Sequence[float], row: int | None = None) -> float | None:
    """The seconds after which the next scrape is due at a row, by default the last; None until there are two.

    A single long gap is an outage and does not count, unless it is the latest: then the interval may have grown.
    """
    if row is None:
        row = len(times) - 1
    recent = times[max(0, row - _GAPS) : row + 1]
    if len(recent) < 2:
        return None
    usual = _usual(recent)
    last_gap = recent[-1] - recent[-2]
    return max(usual, last_gap) if last_gap <= LONGEST_SCRAPE_SECONDS else usual


def interval_around(times: Sequence[float], time: float) -> float | None:
    """The interval that held just after a time in the past; None if there are too few scrapes to tell.

    The gap that the time falls in is judged by those on either side, so that an outage does not excuse itself.
    """
    split = bisect_right(times, time)
    before = times[max(0, split - _GAPS - 1) : split]
    after = times[split : split + _GAPS + 1]
    sides = [side for side in (before, after) if len(side) > 2]
    if not sides:
        return interval(times)
    intervals = [_usual(side) for side in sides]
    # Near the end there is little after the time, but a gap that comes twice in a row is no outage.
    if len(after) <= 2 and _ends_evenly(times):
        intervals.append(times[-1] - times[-2])
    return max(intervals)


def _ends_evenly(times: Sequence[float]) -> bool:
    earlier, last = times[-2] - times[-3], times[-1] - times[-2]
    return last <= LONGEST_SCRAPE_SECONDS and abs(last - earlier) <= _JITTER_SHARE * last


def _usual(times: Sequence[float]) -> float:
    """The length of one round of scrapes, if they repeat in a pattern. Otherwise the longest gap that recurs."""
    for replicas in range(1, MOST_REPLICAS + 1):
        rounds = [later - earlier for earlier, later in zip(times, times[replicas:], strict=False)]
        repeats = len(rounds) > replicas
        if repeats and max(rounds) - min(rounds) <= _JITTER_SHARE * max(rounds):
            return median_high(rounds)
    gaps = sorted(later - earlier for earlier, later in pairwise(times))
    too_few_to_recur = len(gaps) < _GAPS and gaps[-1] <= LONGEST_SCRAPE_SECONDS
    if too_few_to_recur or len(gaps) == 1:
        return gaps[-1]
    return gaps[-2]
