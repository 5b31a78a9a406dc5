"""Reads several of the EPP's tables in one query, for the poller."""

from collections.abc import Sequence

from flowcontrol.prometheus import decode, signals
from flowcontrol.prometheus.decode import Tables
from flowcontrol.prometheus.delivery import Answer
from flowcontrol.prometheus.fetch import Prometheus
from flowcontrol.prometheus.promql import Dialect, fits_a_url
from flowcontrol.prometheus.signals import Query


def read(prometheus: Prometheus, queries: Sequence[Query], start: float, end: float, dialect: Dialect) -> list[Answer]:
    """The scrapes that the dialect's points see between two times. It takes more queries if one would be too long."""
    bundle = signals.bundled(*queries)
    if len(queries) > 1 and not fits_a_url(bundle.text(dialect)):
        half = len(queries) // 2
        halves = queries[:half], queries[half:]
        return [answer for each in halves for answer in read(prometheus, each, start, end, dialect)]
    by_table = decode.by_table(prometheus.grid(bundle, start, end, dialect), bundle)
    return [Answer(query, by_table[query.name]) for query in queries]


def tables(prometheus: Prometheus, queries: Sequence[Query], start: float, end: float, dialect: Dialect) -> Tables:
    return prometheus.grid(signals.bundled(*queries), start, end, dialect)
