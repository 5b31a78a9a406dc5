"""Whether a tenant is hurt in a pool, and which of the pool's findings speaks to that."""

from dataclasses import dataclass
from typing import Literal

from flowcontrol import tenant_ids
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.diagnosis.findings import Effect, Finding
from flowcontrol.tenants.usage import Usage

# Requests pass through the queue even while the gate is open, so a scrape may find one there.
_LEAST_BACKLOG = 2

Part = Literal["crowds", "crowded"]


@dataclass(frozen=True, slots=True)
class Standing:
    is_hurt: bool
    """It has lost requests, or some are held back."""
    part: Part | None = None
    """Whether it crowds others out, or is among them."""
    crowder: str | None = None
    """The other tenant, if it is crowded out."""
    finding: Finding | None = None
    """The crowding if it has a part in that; otherwise, if it is hurt, the worst that is wrong with the pool."""


def judge(usage: Usage, pool: Assessment) -> Standing:
    is_hurt = round(usage.outcomes.lost) > 0 or (usage.queued or 0) >= _LEAST_BACKLOG
    crowding = next((finding for finding in pool.findings if Effect.CROWDING in finding.effects), None)
    neighbours = pool.why.neighbours
    if crowding and neighbours:
        crowder = tenant_ids.identity(neighbours.tenant)
        if usage.tenant == crowder:
            return Standing(is_hurt, "crowds", finding=crowding)
        if neighbours.priority in usage.priorities:
            return Standing(is_hurt, "crowded", crowder, crowding)
    return Standing(is_hurt, finding=pool.trouble if is_hurt else None)
