"""What one tenant asked of one pool in a minute, and what it got."""

import math
from dataclasses import dataclass, field
from typing import Literal

from flowcontrol.measures.counters import MINUTE
from flowcontrol.measures.histograms import Bucket
from flowcontrol.measures.outcomes import Outcomes

Trend = Literal["new", "up", "down"]

# Less than a doubling or a halving is an ordinary swing of a tenant's traffic.
_MARKED_RATIO = 2
# A count of random arrivals strays further than this many standard deviations about once in 15,000 minutes.
_MARKED_DEVIATIONS = 4


@dataclass(frozen=True, slots=True)
class Percentiles:
    p50: Bucket
    p95: Bucket


@dataclass(frozen=True, slots=True)
class Tokens:
    """The tokens of the prompts, or of the answers, of the requests that finished."""

    per_request: float
    per_second: float


@dataclass(frozen=True, slots=True)
class Usage:
    """One tenant in one pool. None means not known."""

    tenant: str
    priorities: tuple[int, ...] = ()
    """The bands in which it had requests, highest first."""
    per_second: float = 0.0
    """Requests that arrived: all that left the queue or were refused, plus the queue's growth."""
    usual_per_second: float | None = None
    queued: int | None = None
    outcomes: Outcomes = field(default_factory=Outcomes)
    """In the minute."""
    wait: Percentiles | None = None
    """In the EPP's queue, of requests that were dispatched."""
    first_token: Percentiles | None = None
    input_tokens: Tokens | None = None
    output_tokens: Tokens | None = None
    cache_hit_share: float | None = None
    """Of its prompts' tokens, if its answers report that."""

    @property
    def is_active(self) -> bool:
        return bool(self.outcomes.ended or self.queued or self.per_second)

    @property
    def times_usual(self) -> float | None:
        """Its rate as a multiple of the usual one; None also if it usually sends nothing."""
        return self.per_second / self.usual_per_second if self.usual_per_second else None

    @property
    def trend(self) -> Trend | None:
        """How its rate differs from the usual one, if by more than chance or an ordinary swing would make it."""
        if self.usual_per_second is None:
            return None
        sent = self.per_second * MINUTE
        expected = self.usual_per_second * MINUTE
        if abs(sent - expected) <= _MARKED_DEVIATIONS * math.sqrt(max(expected, 1)):
            return None
        if not expected:
            return "new"
        if sent >= _MARKED_RATIO * expected:
            return "up"
        return "down" if sent * _MARKED_RATIO <= expected else None
