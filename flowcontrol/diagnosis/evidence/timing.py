"""Whether a condition has held for long enough to be reported, and since when. One sample is never a diagnosis."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate
from typing import TypeVar

from flowcontrol.diagnosis.findings import Since
from flowcontrol.prometheus.window import LIVE_SECONDS, LONGEST_SCRAPE_SECONDS

Item = TypeVar("Item")
Marks = Sequence[tuple[float, bool]]
"""The time of each sample, and whether the condition was true in it."""

# A condition is raised within a minute at any usual scrape interval, and a dip or two does not prevent that.
RAISE_SECONDS = 46
RAISE_SHARE = 0.7
# Clearing is much harder than not raising, so that a condition near the line does not flap.
CLEAR_SECONDS = 59
CLEAR_SHARE = 0.25
# The first few samples of a new EPP agree too easily.
_LEAST_EVIDENCE_SECONDS = 24
# On the five-second grid these cover CLEAR_SECONDS, so a condition that none of them shows has cleared.
_RECENT_SAMPLES = 14


def recent(samples: Sequence[Item]) -> Sequence[Item]:
    """The samples that can keep a finding raised. Looking at these first spares a quiet pool the full test."""
    return samples[-_RECENT_SAMPLES:]


def held(marks: Marks, at: float) -> Since | None:
    """Since when the condition has been raised; None if it is not.

    The whole window is replayed with both thresholds, which gives hysteresis with no memory between assessments.
    """
    if not any(mark for _, mark in recent(marks)):
        return None
    times = [time for time, _ in marks]
    hits_before = [0, *accumulate(mark for _, mark in marks)]
    began: int | None = None
    for last in range(1, len(times)):
        span = RAISE_SECONDS if began is None else CLEAR_SECONDS
        first = min(bisect_left(times, times[last] - span), last - 1)
        share = (hits_before[last + 1] - hits_before[first]) / (last + 1 - first)
        if began is not None:
            if share <= CLEAR_SHARE:
                began = None
        elif share >= RAISE_SHARE and times[last] - times[first] >= _LEAST_EVIDENCE_SECONDS:
            began = next(index for index in range(first, last + 1) if marks[index][1])
    return None if began is None else since(times, began, at)


def held_or_just_begun(marks: Marks, at: float, *, harm_is_seen: bool) -> Since | None:
    """As `held`, but once a cause's harm is already counted, two samples in a row are proof enough of it."""
    if raised := held(marks, at):
        return raised
    start = run_start(marks)
    if not harm_is_seen or start is None or len(marks) - start < 2:
        return None
    return since([time for time, _ in marks], start, at)


def since(times: Sequence[float], index: int, at: float) -> Since:
    """When a run that starts at an index began. One that is under way at the first sample began earlier."""
    if index > 0:
        return Since(times[index])
    fills_the_window = at - times[0] > LIVE_SECONDS - LONGEST_SCRAPE_SECONDS
    return Since(None if fills_the_window else times[0], earlier=True)


def run_start(marks: Marks) -> int | None:
    """Where the unbroken run that reaches the last sample starts; None if that sample is not marked."""
    index = len(marks)
    while index > 0 and marks[index - 1][1]:
        index -= 1
    return index if index < len(marks) else None
