"""Spares Prometheus the buckets of a histogram that tell nothing: those below its quickest event and above its slowest.

It goes by earlier answers, and still asks for the nearest of them on each side. If those show that the others do
matter after all, it asks again for every bucket. So the answer is always exact.
"""

import math
import threading
from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from typing import NamedTuple

from cachetools import TTLCache

from flowcontrol.prometheus.decode import Tables
from flowcontrol.prometheus.promql import QueryBuilder
from flowcontrol.prometheus.window import Column, Table, Values

_MOST_REMEMBERED = 1000
_REMEMBERED_SECONDS = 600
_ALL = "+Inf"


class _Idle(NamedTuple):
    """Bounds as their labels spell them, each from the inside out."""

    empty: tuple[str, ...]
    full: tuple[str, ...]

    @property
    def skipped(self) -> tuple[str, ...]:
        return *self.empty[1:], *self.full[1:]


class Buckets:
    """Any thread may call it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: TTLCache[Hashable, _Idle] = TTLCache(_MOST_REMEMBERED, _REMEMBERED_SECONDS)

    def fetch(self, key: Hashable, fetch: Callable[[QueryBuilder], Tables], builder: QueryBuilder) -> Tables:
        """Answers with the same key are expected to be alike. They hold only buckets."""
        with self._lock:
            expected = self._idle.get(key)
        if expected and expected.skipped:
            tables = fetch(replace(builder, skipped_bounds=expected.skipped))
            if all(_is_as_expected(histogram, expected) for _, _, histogram in _histograms(tables)):
                _complete(tables, expected)
                return tables
        tables = fetch(builder)
        if found := _idle_in(tables):
            if expected:
                pairs = zip(found, expected, strict=True)
                found = _Idle(*(tuple(bound for bound in now if bound in before) for now, before in pairs))
            with self._lock:
                self._idle[key] = found
        return tables


def _histograms(tables: Tables) -> Iterator[tuple[Table, Column, dict[str, Values]]]:
    """Each with its table, its column less the bound, and its values by bound."""
    for table in tables.values():
        found: dict[Column, dict[str, Values]] = defaultdict(dict)
        for column, values in table.columns.items():
            found[column[:-1]][column[-1]] = values
        yield from ((table, column, histogram) for column, histogram in found.items())


def _is_empty(histogram: dict[str, Values], bound: str) -> bool:
    return bound in histogram and not any(value > 0 for value in histogram[bound])


def _is_full(histogram: dict[str, Values], bound: str) -> bool:
    # They are compared as bytes, since NaN equals nothing.
    return bound in histogram and histogram[bound].tobytes() == histogram.get(_ALL, array("d")).tobytes()


def _is_as_expected(histogram: dict[str, Values], idle: _Idle) -> bool:
    return (len(idle.empty) < 2 or _is_empty(histogram, idle.empty[0])) and (
        len(idle.full) < 2 or _is_full(histogram, idle.full[0])
    )


def _complete(tables: Tables, idle: _Idle) -> None:
    for table, column, histogram in _histograms(tables):
        for bounds in idle:
            for bound in bounds[1:]:
                table.columns[*column, bound] = histogram[bounds[0]][:]


def _idle_in(tables: Tables) -> _Idle | None:
    """None if nothing was timed."""
    every = [histogram for _, _, histogram in _histograms(tables)]
    if all(_is_empty(histogram, _ALL) for histogram in every):
        return None
    bounds = sorted((bound for bound in every[0] if math.isfinite(_number(bound))), key=_number)
    empty = [bound for bound in reversed(bounds) if all(_is_empty(each, bound) for each in every)]
    return _Idle(tuple(empty), tuple(bound for bound in bounds if all(_is_full(each, bound) for each in every)))


def _number(bound: str) -> float:
    try:
        return float(bound)
    except ValueError:
        return math.nan
