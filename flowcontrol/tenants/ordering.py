"""The orders in which tenants can be listed."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from flowcontrol import tenant_ids, words
from flowcontrol.tenants.usage import Percentiles, Tokens, Usage
from pools.errors import BadInput

BY_NAME = "tenant"
BY_WAIT = "wait"
BY_FIRST_TOKEN = "first_token"
_LONGEST_QUOTE = 60

_Rank = tuple[float, ...] | None


def _rise(usage: Usage) -> _Rank:
    """The rise in requests a second. As a ratio, a step from one request to ten would come before a flood."""
    return None if usage.usual_per_second is None else (usage.per_second - usage.usual_per_second,)


def _slowness(percentiles: Percentiles | None) -> _Rank:
    if percentiles is None:
        return None
    low, high = percentiles.p95
    return low, high or math.inf, percentiles.p50[0]


def _size(tokens: Tokens | None) -> _Rank:
    return None if tokens is None else (tokens.per_request,)


_RANKS: Mapping[str, Callable[[Usage], _Rank]] = {
    "rate": lambda usage: (usage.per_second,),
    "rise": _rise,
    "queued": lambda usage: None if usage.queued is None else (usage.queued,),
    "lost": lambda usage: (usage.outcomes.lost, usage.queued or 0, usage.per_second),
    BY_WAIT: lambda usage: _slowness(usage.wait),
    BY_FIRST_TOKEN: lambda usage: _slowness(usage.first_token),
    "input_tokens": lambda usage: _size(usage.input_tokens),
    "output_tokens": lambda usage: _size(usage.output_tokens),
}
COLUMNS = (BY_NAME, *_RANKS)


@dataclass(frozen=True, slots=True)
class Order:
    """A column to sort by, and a direction. By default, the tenants that are worst off come first."""

    column: str = "lost"
    descending: bool = True

    @classmethod
    def parse(cls, text: str) -> Self:
        """The order that a column's name stands for, with a minus before it for the largest first."""
        if not text:
            return cls()
        column = text.removeprefix("-")
        if column not in COLUMNS:
            choices = words.listing(COLUMNS, most=len(COLUMNS))
            raise BadInput(f"Tenants cannot be sorted by {text[:_LONGEST_QUOTE]!r}; the columns are {choices}")
        return cls(column, descending=column != text)

    def __str__(self) -> str:
        return f"-{self.column}" if self.descending else self.column

    def after_choosing(self, column: str) -> "Order":
        """What a click on a column's heading leads to."""
        if column == self.column:
            return Order(column, not self.descending)
        return Order(column, descending=column != BY_NAME)

    def sort(self, usages: Iterable[Usage]) -> list[Usage]:
        """The usages in this order. Equals go by name, and an unknown figure comes last in either direction."""
        by_name = sorted(usages, key=lambda usage: (tenant_ids.name(usage.tenant).casefold(), usage.tenant))
        if self.column == BY_NAME:
            return by_name[::-1] if self.descending else by_name
        rank = _RANKS[self.column]
        known = [usage for usage in by_name if rank(usage) is not None]
        unknown = [usage for usage in by_name if rank(usage) is None]
        return sorted(known, key=lambda usage: rank(usage) or (), reverse=self.descending) + unknown
