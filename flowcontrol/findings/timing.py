"""Whether a condition holds, judged on shares of the window. One sample is never a diagnosis."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate

from flowcontrol.findings.model import Since
from flowcontrol.prometheus.window import LIVE_SECONDS

RAISE_SECONDS, RAISE_SHARE = 46, 0.7
CLEAR_SECONDS, CLEAR_SHARE = 59, 0.25
_LEAST_EVIDENCE_SECONDS = 24

Marks = Sequence[tuple[float, bool]]


def held(marks: Marks, at: float) -> Since | None:
    """Replays the window with two thresholds, which gives hysteresis with no memory between assessments."""
    if not any(mark for _, mark in marks[-14:]):
        return None
    times = [time for time, _ in marks]
    hits = [0, *accumulate(mark for _, mark in marks)]
    began: int | None = None
    for last in range(1, len(times)):
        span = RAISE_SECONDS if began is None else CLEAR_SECONDS
        first = min(bisect_left(times, times[last] - span), last - 1)
        share = (hits[last + 1] - hits[first]) / (last + 1 - first)
        if began is not None:
            began = began if share > CLEAR_SHARE else None
        elif share >= RAISE_SHARE and times[last] - times[first] >= _LEAST_EVIDENCE_SECONDS:
            began = next(index for index in range(first, last + 1) if marks[index][1])
    return None if began is None else since(times, began, at)


def since(times: Sequence[float], index: int, at: float) -> Since:
    """A run that is under way at the first sample began at some unknown earlier time."""
    if index:
        return Since(times[index])
    return Since(None if at - times[0] > LIVE_SECONDS - 65 else times[0], earlier=True)


def begun(marks: Marks, at: float, samples: int) -> Since | None:
    """A shorter proof, for a cause whose harm is already counted: the last few samples all agree."""
    start = run_start(marks)
    return (
        since([time for time, _ in marks], start, at) if start is not None and len(marks) - start >= samples else None
    )


def run_start(marks: Marks) -> int | None:
    """Where the unbroken run that reaches the last sample starts."""
    index = len(marks)
    while index and marks[index - 1][1]:
        index -= 1
    return index if index < len(marks) else None
