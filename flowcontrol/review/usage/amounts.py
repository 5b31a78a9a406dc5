"""The figures of usage. They add up over time, pools and tenants."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from flowcontrol.spans import HOUR

Kind = Literal["tenant", "unattributed", "idle", "unobserved"]

# Requests that are under way at the ends of a range have been sent, and have no tokens yet.
_MOST_IN_FLIGHT_SHARE = 0.1
_FEW_REQUESTS = 20


class User(NamedTuple):
    """Whom a part of a pool's usage goes to."""

    kind: Kind
    tenant: str | None = None


UNATTRIBUTED = User("unattributed")
"""Requests and work that no series names a tenant for."""
IDLE = User("idle")
UNOBSERVED = User("unobserved")
"""Time of which Prometheus has nothing."""


class Amounts(NamedTuple):
    """Plain sums. The properties say which of them are not known."""

    requests: float = 0
    lost: float = 0
    served: float = 0
    metered: float = 0
    """The requests whose tokens were counted."""
    input: float = 0
    output: float = 0
    cached: float = 0
    input_with_cache: float = 0
    """The input tokens of which it is known how many were cached."""
    pod_seconds: float = 0
    gpu_seconds: float = 0
    seconds_without_gpus: float = 0
    """The part of `pod_seconds` whose GPUs cannot be told."""

    @property
    def has_tokens(self) -> bool:
        return bool(self.metered or self.input or self.output) or not round(self.served)

    @property
    def input_tokens(self) -> float | None:
        return self.input if self.has_tokens else None

    @property
    def output_tokens(self) -> float | None:
        return self.output if self.has_tokens else None

    @property
    def cached_tokens(self) -> float | None:
        return self.cached if self.input_with_cache or (self.has_tokens and not self.input) else None

    @property
    def unmetered(self) -> float:
        """Requests that were served with no count of their tokens, if those are enough to matter."""
        lacking = self.served - self.metered
        return lacking if lacking > max(_FEW_REQUESTS, _MOST_IN_FLIGHT_SHARE * self.served) else 0

    @property
    def pod_hours(self) -> float:
        return self.pod_seconds / HOUR

    @property
    def gpu_hours(self) -> float | None:
        """Of the pods whose GPUs are known. None if there were only others."""
        return None if self.seconds_without_gpus and not self.gpu_seconds else self.gpu_seconds / HOUR

    def cost(self, price: float | None) -> float | None:
        return None if price is None or self.gpu_hours is None else price * self.gpu_hours

    def cost_per_million_tokens(self, price: float | None) -> float | None:
        """Only where every pod is priced and every request metered, since either gap would skew it."""
        cost, tokens = self.cost(price), self.input + self.output
        if cost is None or not tokens or self.seconds_without_gpus or self.unmetered:
            return None
        return cost / tokens * 1e6


def added(parts: Iterable[Amounts]) -> Amounts:
    return Amounts(*map(sum, zip(*parts, strict=True)))
