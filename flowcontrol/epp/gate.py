"""The dispatch gate: the one place where ceilings meet a saturation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from flowcontrol.policies import Limit, PolicyError, UsageLimitPolicy

State = Literal["open", "throttled", "gated", "unknown"]

_PROBES = (0.0, 0.3, 0.55, 0.8, 0.95, 1.2)


@dataclass(frozen=True, slots=True)
class Gate:
    priority: int
    ceiling: float | None = None
    """The saturation at which the band stops being fully open."""
    closes_at: float | None = None
    state: State = "unknown"
    period: int | None = None
    """Open on one cycle in this many; None if gated or unknown."""
    room: float | None = None
    held_by: int | None = None
    """The gated band above, if this one is gated only because of it."""

    @property
    def open_fraction(self) -> float | None:
        if self.period:
            return 1 / self.period
        return 0.0 if self.state == "gated" else None


def gates(policy: UsageLimitPolicy | None, priorities: Sequence[int], saturation: float | None) -> list[Gate]:
    """Each band's gate at a saturation. Raises PolicyError if the policy fails."""
    if policy is None or not priorities:
        return [Gate(priority) for priority in priorities]
    if saturation is None:
        return _without_saturation(policy, priorities)
    result: list[Gate] = []
    period, lowest, blocker = 1, math.inf, None
    for priority, limit in zip(priorities, _limits(policy, priorities, saturation), strict=True):
        ceiling, closed = _shown(limit), saturation >= limit.ceiling
        lowest = min(lowest, ceiling)
        room = max(0.0, lowest - saturation)
        if closed or blocker is not None:
            result.append(Gate(priority, ceiling, limit.ceiling, "gated", None, 0.0, None if closed else blocker))
            blocker = priority if blocker is None else blocker
        else:
            # A cycle reaches this band only if every band above is open on it.
            period = math.lcm(period, limit.period)
            result.append(Gate(priority, ceiling, limit.ceiling, "open" if period == 1 else "throttled", period, room))
    return result


def _without_saturation(policy: UsageLimitPolicy, priorities: Sequence[int]) -> list[Gate]:
    """Gates in an unknown state. A ceiling is still known if it does not move with saturation."""
    probed = zip(*(_limits(policy, priorities, probe) for probe in _PROBES), strict=True)
    return [
        Gate(priority, _shown(limits[0]), limits[0].ceiling) if len(set(map(_shown, limits))) == 1 else Gate(priority)
        for priority, limits in zip(priorities, probed, strict=True)
    ]


def _shown(limit: Limit) -> float:
    return limit.ceiling if limit.onset is None else limit.onset


def _limits(policy: UsageLimitPolicy, priorities: Sequence[int], saturation: float) -> Sequence[Limit]:
    try:
        limits = list(policy.limits(saturation, priorities))
        usable = all(math.isfinite(limit.ceiling) and limit.period >= 1 for limit in limits)
    except (Exception, SystemExit) as error:
        raise PolicyError(f"the policy raised {type(error).__name__}: {error}") from error
    if len(limits) != len(priorities) or not usable:
        raise PolicyError(f"the policy did not give one finite ceiling for each of {len(priorities)} bands")
    return limits
