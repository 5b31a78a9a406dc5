"""A cheap key for caches. Comparing snapshots and assessments by value would cost more than rendering them."""

import weakref
from collections.abc import Callable
from typing import Generic, TypeVar

Held = TypeVar("Held")


class ByIdentity(Generic[Held]):
    """Equal only to a wrapper of the very same object."""

    def __init__(self, held: Held) -> None:
        self.held = held

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ByIdentity) and other.held is self.held

    def __hash__(self) -> int:
        return id(self.held)


def once_for_each(work: Callable[[Held], str]) -> Callable[[Held], str]:
    """Remembers the result for an unchanging object for as long as that lives, and does not keep it alive."""
    results: dict[int, str] = {}

    def remembered(held: Held) -> str:
        if id(held) not in results:
            results[id(held)] = work(held)
            weakref.finalize(held, results.pop, id(held), None)
        return results[id(held)]

    return remembered
