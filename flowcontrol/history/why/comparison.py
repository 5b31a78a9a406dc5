"""Two stretches of a pool's past side by side, and the tests of whether and when something moved between them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from flowcontrol.history.why.series import PoolSeries, Requests
from flowcontrol.spans import Span

# A smaller move is within what traffic does from one minute to the next, however many requests there are.
LEAST_FACTOR = 1.2
# Chance alone gives this many standard deviations about once in a thousand comparisons.
_DEVIATIONS = 3.1

Amount = Callable[[Span], float]


@dataclass(frozen=True)
class Comparison:
    series: PoolSeries
    calm: Span
    onset: float
    """When the pool got worse."""
    recent: Span

    @cached_property
    def before(self) -> Requests:
        return self.series.requests(self.series.bands, self.calm)

    @cached_property
    def now(self) -> Requests:
        return self.series.requests(self.series.bands, self.recent)

    def rate(self, requests: Requests, period: Span) -> float:
        """Arrivals a second."""
        return requests.arrived / self.series.seconds_seen(period)

    def time_of_rise(self, amount: Amount, per: Amount) -> float | None:
        """When a ratio stepped up: where its running total is furthest behind what the overall ratio would give."""
        whole = Span(self.calm.start, self.recent.end)
        if not per(whole):
            return None
        overall = amount(whole) / per(whole)

        def shortfall(time: float) -> float:
            so_far = Span(whole.start, time)
            return overall * per(so_far) - amount(so_far)

        return max((time for time in self.series.times if whole.start < time < whole.end), key=shortfall, default=None)


def is_marked(factor: float, requests_before: float, requests_now: float) -> bool:
    """Whether a rise that was measured on so many requests is both large and more than chance."""
    spread = math.sqrt(1 / max(requests_before, 1) + 1 / max(requests_now, 1))
    return factor >= LEAST_FACTOR and math.log(factor) >= _DEVIATIONS * spread
