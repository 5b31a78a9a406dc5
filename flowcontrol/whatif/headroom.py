"""How much more of its traffic a pool takes before a goal is missed."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass

from flowcontrol.forecast.simulator import CannotSimulate
from flowcontrol.forecast.trace import WorkloadError

_MOST_TRIALS = 7
_CLOSE_ENOUGH = 1.07
# Beyond these, the traffic that was seen says little of what the pods would do.
_MOST_TIMES = 10
_LEAST_TIMES = 0.1


class OverLimit(Exception):
    """A search has run out of time, or its next forecast would be too large."""


@dataclass(frozen=True, slots=True)
class Headroom:
    times: float
    """The largest multiple of the traffic that was seen to meet the goals, rounded down."""
    is_least: bool = False
    """No multiple was seen to miss one."""

    @property
    def sentence(self) -> str:
        if self.times < 1:
            return f"Takes only {self.times:.0%} of its peak before a goal is missed."
        if self.times == 1:
            return "Takes its peak, with little to spare."
        return f"Takes {'at least ' if self.is_least else ''}{self.times:g} times its peak before a goal is missed."


def search(meets: Callable[[float], bool], guess: float, *, is_enough: bool) -> Headroom | None:
    """None if no multiple meets the goals. `is_enough` is what a sizing has settled for the traffic as it is."""
    met, missed = (1.0, math.inf) if is_enough else (0.0, 1.0)
    times = guess
    with contextlib.suppress(OverLimit, CannotSimulate, WorkloadError):
        for _ in range(_MOST_TRIALS):
            if not met < times < missed:
                times = math.sqrt(met * missed) if met and missed < math.inf else (met * 1.5 or missed / 1.5)
            times = min(max(times, _LEAST_TIMES), _MOST_TIMES)
            if times in (met, missed) or missed <= met * _CLOSE_ENOUGH:
                break
            met, missed = (times, missed) if meets(times) else (met, times)
    if not met:
        return None
    scale = 10 if met >= 1 else 20
    return Headroom(math.floor(met * scale) / scale, is_least=missed == math.inf)
