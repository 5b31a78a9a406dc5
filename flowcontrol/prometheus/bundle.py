"""Reads several of the EPP's tables in one query, so that the times of the scrapes are asked for once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from flowcontrol.prometheus.decode import Tables
from flowcontrol.prometheus.delivery import Answer
from flowcontrol.prometheus.fetch import Prometheus
from flowcontrol.prometheus.names import BY_NAME, NO_LONGER_ASKED, Signal
from flowcontrol.prometheus.promql import Dialect, fits_a_url
from flowcontrol.prometheus.signals import SCRAPED, Query
from flowcontrol.prometheus.window import GRID_SECONDS, Table

# A band that has no series in a scrape's row is read as having nothing queued.
_ZERO_IF_ABSENT = (Signal.QUEUED, Signal.QUEUED_BYTES)


@dataclass(frozen=True)
class _Bundle(Query):
    """Asks for the signals in `only`, whichever tables they are of."""

    @property
    def parts(self) -> list[str]:
        return [SCRAPED, *self.only]

    def expression(self, part: str, dialect: Dialect) -> str:
        # However far apart its points are, each sees one scrape as it was, and not the peaks of a long range.
        expression = super().expression(part, replace(dialect, step=GRID_SECONDS))
        return f"({expression})!=0" if part in _ZERO_IF_ABSENT else expression


def read(prometheus: Prometheus, queries: Sequence[Query], start: float, end: float, dialect: Dialect) -> list[Answer]:
    """The scrapes that the dialect's points see between two times. It takes more queries if one would be too long."""
    if len(queries) > 1 and not fits_a_url(_bundle_of(queries).text(dialect)):
        half = len(queries) // 2
        halves = queries[:half], queries[half:]
        return [answer for each in halves for answer in read(prometheus, each, start, end, dialect)]
    return _parted(tables(prometheus, queries, start, end, dialect), queries)


def tables(prometheus: Prometheus, queries: Sequence[Query], start: float, end: float, dialect: Dialect) -> Tables:
    """As `read`, in one query and with one table for each target."""
    return prometheus.grid(_bundle_of(queries), start, end, dialect)


def _bundle_of(queries: Sequence[Query]) -> _Bundle:
    names = [query.name for query in queries]
    wanted = tuple(signal for signal in Signal if signal.table in names and signal not in NO_LONGER_ASKED)
    return _Bundle(names[0], only=wanted)


def _parted(mixed: Tables, queries: Sequence[Query]) -> list[Answer]:
    by_name = {query.name: {key: Table(table.times) for key, table in mixed.items()} for query in queries}
    for key, table in mixed.items():
        for column, values in table.columns.items():
            by_name[BY_NAME[column[0]].table][key].columns[column] = values
    return [Answer(query, by_name[query.name]) for query in queries]
