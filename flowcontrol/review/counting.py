"""Counts requests over hours, in which an EPP may restart, forget a counter, or go unscraped for a while."""

from array import array
from math import isnan

from flowcontrol import spans
from flowcontrol.prometheus.window import Table
from flowcontrol.readings import counters
from flowcontrol.spans import Span

LONGEST_INTERVAL_SECONDS = 2 * counters.MINUTE
"""A longer time between two rows is a gap."""


def with_zeros(table: Table) -> Table:
    """A counter that a scrape lacks while it has others is gone, and counts from 0 again when it comes back."""
    has_any = [not all(map(isnan, row)) for row in zip(*table.columns.values(), strict=True)]
    filled = Table(table.times)
    for column, values in table.columns.items():
        pairs = zip(values, has_any, strict=True)
        filled.columns[column] = array(
            "d", (0 if isnan(value) and is_scraped else value for value, is_scraped in pairs)
        )
    return filled


def within(table: Table, span: Span) -> counters.Counts:
    """From the last scrape before the span, so that neighbouring spans leave nothing out."""
    first, last = max(0, table.index_at(span.start)), table.index_at(span.end)
    return counters.count(with_zeros(table), first, last) if last > first else {}


def seen(table: Table, step: float) -> list[Span]:
    """When the EPP was being scraped."""
    return spans.joined((Span(time, time) for time in table.times), max(2 * step, LONGEST_INTERVAL_SECONDS))
