"""What a page, a review or a capture asks of a source of series."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Self

from flowcontrol.prometheus import signals
from flowcontrol.prometheus.names import TableName
from flowcontrol.prometheus.signals import Query
from flowcontrol.prometheus.window import GRID_SECONDS, LIVE_SECONDS, LONGEST_SCRAPE_SECONDS, Scraping, Window
from flowcontrol.spans import HOUR, Span

MAX_POINTS = 3000
"""For one series of a long range: more than a chart can show, and well under Prometheus's limit of 11,000."""

FINE_SECONDS = 4 * 3600
"""The longest range that is read scrape by scrape."""

# A range is read with some of its past, so that its first moment can be assessed.
_MARGIN_SECONDS = 2 * LIVE_SECONDS
# Ranges of about the same length share a step, and so their pieces. Each divides an hour or a day.
_COARSE_STEPS = (30, 60, 120, 300, 600, 1200, 1800, *(hours * HOUR for hours in (1, 2, 3, 6, 12, 24)))


def step_for(seconds: float) -> int:
    """The step at which a range of this length is read."""
    if seconds <= FINE_SECONDS + _MARGIN_SECONDS:
        return GRID_SECONDS
    return coarse_step(seconds, MAX_POINTS)


def coarse_step(seconds: float, most_points: float) -> int:
    return next((step for step in _COARSE_STEPS if seconds / step <= most_points), _COARSE_STEPS[-1])


def is_long(span: Span) -> bool:
    return step_for(span.seconds) > GRID_SECONDS


@dataclass(frozen=True, slots=True)
class Scope:
    """Whose series are wanted. An answer may hold those of more pods."""

    namespaces: frozenset[str] = frozenset()
    """Empty for all."""
    epps: frozenset[str] = frozenset()
    """Empty for all, unless a pool is named."""
    pool: str = ""
    """Any other EPP whose series name this pool is wanted too."""
    servers: frozenset[str] | None = None
    """How the model servers' names start. None for all."""
    server_endings: str = ""
    """If set, only the model servers whose names end in one of these characters are wanted."""
    scraping: Scraping | None = None
    """If it is given, Prometheus is not asked how the EPPs are scraped."""

    @classmethod
    def of_epps(cls, namespaces: Iterable[str], epps: Iterable[str] = ()) -> Self:
        return cls(frozenset(namespaces), frozenset(epps))


@dataclass(frozen=True, slots=True)
class Tenants:
    """The fairness IDs to which the queries that keep tenants apart are narrowed. By default, all."""

    labels: tuple[str, ...] = ()
    any_case: bool = False
    containing: str = ""
    """Also those that hold this text."""


@dataclass(frozen=True, slots=True)
class Request:
    """Some tables over a span."""

    queries: tuple[Query, ...]
    span: Span
    scope: Scope = Scope()
    step: int = 0
    """The seconds between two points. With 0 it follows from the span; otherwise the answer starts a step early."""
    tenants: Tenants = Tenants()
    is_moment: bool = False
    """It stands for the live window, which has only the last scrape of some tables."""

    @classmethod
    def moment(cls, at: float, namespaces: Iterable[str] = ()) -> Self:
        """What the live window would have held at a time."""
        queries = signals.SATURATION, *signals.LIVE
        return cls(queries, Span(at - LIVE_SECONDS, at), Scope.of_epps(namespaces), is_moment=True)

    def unsurveyed(self, *, old_names: bool = True) -> Self:
        """For figures that may count a twice-scraped pod twice."""
        return replace(self, scope=replace(self.scope, scraping=Scraping(old_names)))

    @property
    def tables(self) -> list[TableName]:
        return list(dict.fromkeys(table for query in self.queries for table in query.tables))

    @property
    def rows(self) -> Span:
        """When the rows of the answer may be from. A point of the grid is a whole second."""
        if not self.step:
            return self.span
        is_point = not self.span.seconds
        earliest = self.span.start - self.step - LONGEST_SCRAPE_SECONDS
        return Span(earliest, math.ceil(self.span.end) if is_point else self.span.end)


Read = Callable[[Request], Window]
"""Answers a request. The window says which tables could not be read, and why. It raises only Cancelled."""
