"""What one read of a span gives for several pools."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

from pools.facts import PoolKey


class OfOnePool(Protocol):
    @property
    def seen_until(self) -> float:
        """The end of its series in the span; 0 if it has none."""


Part = TypeVar("Part", bound=OfOnePool)


@dataclass(frozen=True, slots=True)
class Reading(Generic[Part]):
    pools: Mapping[PoolKey, Part] = field(default_factory=dict)
    problem: str = ""


def joined(parts: Iterable[Reading[Part]]) -> Reading[Part]:
    """Of different pools."""
    every = list(parts)
    pools = {key: own for each in every for key, own in each.pools.items()}
    return Reading(pools, next((each.problem for each in every if each.problem), ""))
