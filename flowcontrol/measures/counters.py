"""How much counters grew. Every count of requests or tokens goes by these rules.

- A counter that appears has counted from 0. Prometheus's rate() would miss the events that create it.
- After a restart, a counter has counted from 0 again.
- A smaller fall is a sum of series that has lost some of them. That step counts for nothing.
- A scrape that is missing, or lacks a counter, loses nothing: the next one shows it.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from math import isnan, nan
from typing import NamedTuple, TypeVar

from flowcontrol.measures import cadence
from flowcontrol.measures.cadence import SAMPLE_LIFE_INTERVALS
from flowcontrol.prometheus.names import Signal
from flowcontrol.prometheus.window import Column, Table

Key = TypeVar("Key")

MINUTE = 60
"""The span that losses are given for."""
JITTER_SECONDS = 1
"""Scrapes come up to this much early or late."""

# Counters that together fall to less than this share of what they were have started again.
_RESTART_SHARE = 0.5
# A new process has counted at most this many times what the busiest seconds would give, and so many more.
_MOST_SURGE = 4
_FEW = 20
# An EPP's series are read a moment apart, so a difference of two is off by a request, or this share of a scrape's.
_RACE_SHARE = 0.01
# No request is open for as many scrapes, so a longer leap is a series that had been missing.
_MOST_SCRAPES_OF_REQUESTS = 100

# Under these names a tenant's or a model's requests are counted by the same code as a pool's, so they add up.
_AS_OF_A_POOL: Mapping[str, Signal] = {
    Signal.TENANT_OUTCOMES: Signal.OUTCOMES,
    Signal.TENANT_ERRORS: Signal.ERRORS,
    Signal.TENANT_SCHEDULED: Signal.SCHEDULED,
    Signal.TENANT_UNFINISHED: Signal.UNFINISHED,
    Signal.TENANT_TOKENLESS: Signal.TOKENLESS,
    Signal.TENANT_UNCOUNTED: Signal.UNCOUNTED,
    Signal.MODEL_OUTCOMES: Signal.OUTCOMES,
    Signal.MODEL_ERRORS: Signal.ERRORS,
    Signal.MODEL_SCHEDULED: Signal.SCHEDULED,
    Signal.MODEL_UNFINISHED: Signal.UNFINISHED,
    Signal.MODEL_TOKENLESS: Signal.TOKENLESS,
    Signal.MODEL_UNCOUNTED: Signal.UNCOUNTED,
    Signal.TENANT_OPEN: Signal.IN_FLIGHT,
    Signal.MODEL_OPEN: Signal.IN_FLIGHT,
}


def priority_of(label: str) -> int | None:
    """None if the label is empty, as it is on builds whose series have no priority."""
    try:
        return int(label)
    except ValueError:
        return None


def running_totals(table: Table, signals: Collection[Signal]) -> dict[Column, list[float]]:
    """The series of some counters that are reset together, as totals that have no holes and never fall.

    The difference between two rows of a total is the counter's increase.
    """
    columns = {key: values.tolist() for key, values in table.columns.items() if key[0] in signals}
    # The usual case is worth a fast path, since every assessment comes through here.
    broken = [key for key, values in columns.items() if isnan(sum(values)) or values != sorted(values)]
    falls = _restarts([columns[key] for key in broken], list(columns.values()))
    restarted = _from_zero(falls, table.times, list(columns.values())) if falls else falls
    return columns | {key: _mended(columns[key], restarted) for key in (columns if restarted else broken)}


def restarts(table: Table, signals: Collection[Signal]) -> list[float]:
    """The time of the first scrape after each restart."""
    columns = [values.tolist() for key, values in table.columns.items() if key[0] in signals]
    return [table.times[row] for row in sorted(_restarts(columns, columns))]


def _restarts(broken: Sequence[list[float]], columns: Sequence[list[float]]) -> set[int]:
    """The rows of the first scrape after each restart."""
    falls = {row for values in broken for row, before in enumerate(_last_known(values)[:-1], 1) if values[row] < before}
    if not falls:
        return falls
    sums = [sum(value for value in row if not isnan(value)) or nan for row in zip(*columns, strict=True)]
    before = _last_known(sums)
    return {row for row in falls if not sums[row] >= _RESTART_SHARE * before[row - 1]}


def _from_zero(falls: set[int], times: Sequence[float], columns: Sequence[list[float]]) -> set[int]:
    """The falls after which the counters hold only new events.

    A sum also falls when a tenant's series ends, and without staleness markers an old process's series linger in it.
    """
    known = [_last_known(values) for values in columns]

    def rate(row: int) -> float:
        grown = (values[row] - (0 if isnan(values[row - 1]) else values[row - 1]) for values in known)
        return sum(each for each in grown if each > 0) / (times[row] - times[row - 1])

    def is_plausible(row: int) -> bool:
        counted = sum(values[row] for values in columns if values[row] != values[row - 1] and not isnan(values[row]))
        return counted <= _MOST_SURGE * busiest * (times[row] - times[row - 1]) + _FEW

    busiest = max((rate(row) for row in range(1, len(times)) if row not in falls), default=0)
    return set(filter(is_plausible, falls))


def _last_known(values: list[float]) -> list[float]:
    known = values[:1]
    for value in values[1:]:
        known.append(known[-1] if isnan(value) else value)
    return known


def _mended(values: list[float], restarted: Collection[int]) -> list[float]:
    totals = []
    total = last = 0.0
    is_reset = False
    for row, value in enumerate(values):
        is_reset = is_reset or row in restarted or (value < last and isnan(values[row - 1]))
        # A series that stays as it was through a restart only lingers, and is reset once it moves.
        if not isnan(value) and (value != last or isnan(values[row - 1])):
            total += value if is_reset else max(0.0, value - last)
            last, is_reset = value, False
        totals.append(total)
    return totals


def rises(levels: Sequence[float], requests: Sequence[float], restarted: Collection[int]) -> list[float]:
    """How much a difference of counters grew by each row. It wavers, as they are read apart.

    `requests` are those that it is a part of, by row.
    """
    most = _MOST_SCRAPES_OF_REQUESTS * max(requests) + _FEW
    grown = [0.0]
    highest, may_reset = levels[0], False
    for row in range(1, len(levels)):
        level = levels[row]
        # An idle tenant's other counters start again without these, and old series may linger after a restart.
        may_reset = may_reset or row in restarted
        if may_reset and level < _RESTART_SHARE * highest:
            highest, may_reset = 0.0, False
        if level - highest <= 1 + _RACE_SHARE * requests[row]:
            # So small a rise counts only if the next scrape has it too.
            level = min(level, levels[row + 1]) if row + 1 < len(levels) else highest
        grown.append(level - highest if highest < level <= highest + most else 0.0)
        highest = max(highest, level)
    return grown


def by_tenant(table: Table) -> dict[str, Table]:
    """A table for each fairness ID or model, whose columns are shared with the whole, and lack that label."""
    parts: dict[str, Table] = defaultdict(lambda: Table(table.times))
    for (signal, tenant, *labels), values in table.columns.items():
        parts[tenant].columns[_AS_OF_A_POOL.get(signal, signal), *labels] = values
    return parts


def from_start(table: Table, began: float | None) -> Table:
    """With an empty row at the time when its process began, so that what the first scrape shows is counted too."""
    if began is None or not table.times or began >= table.times[0]:
        return table
    whole = table.cut(0, table.times[-1])
    whole.merge(Table([began]), overwrite=False)
    return whole


class Rows(NamedTuple):
    """The two scrapes between which counters are compared."""

    first: int
    last: int


def recent_rows(scrapes: Mapping[Key, Sequence[float]], end: float, seconds: float) -> tuple[dict[Key, Rows], float]:
    """The rows of several EPPs that cover some seconds up to a time, and the seconds that they really cover.

    It counts whole scrapes: from the last one before `end`, back by as close to `seconds` as they allow.
    """
    # An increase takes two scrapes.
    lasts = {key: last for key, times in scrapes.items() if (last := cadence.row_at(times, end)) >= 1}
    newest = max((scrapes[key][last] for key, last in lasts.items()), default=0)
    has_newcomer = any(scrapes[key][0] > newest - seconds for key in lasts)
    counted = {}
    longest = 0.0
    for key, last in lasts.items():
        times = scrapes[key]
        slack = SAMPLE_LIFE_INTERVALS * (cadence.interval(times, last) or 0)
        # A pod that was replaced counts only for its part of its successor's span.
        until = newest if has_newcomer or newest - times[last] > slack else times[last]
        ended_before_span = times[last] <= until - seconds
        is_too_old = end - until > max(seconds, slack)
        if ended_before_span or is_too_old:
            continue
        first = _closest_row(times, last, until - seconds)
        longest = max(longest, until - times[first])
        counted[key] = Rows(first, last)
    return counted, longest


def _closest_row(times: Sequence[float], last: int, time: float) -> int:
    """Of the rows before `last`."""
    before = min(max(cadence.row_at(times, time), 0), last - 1)
    after = min(before + 1, last - 1)
    return before if abs(times[before] - time) <= abs(times[after] - time) else after


def scale_to_minute(seconds: float) -> float:
    """What turns the counts of a span into a minute's, where the scrapes do not divide a minute."""
    return 1.0 if abs(seconds - MINUTE) < JITTER_SECONDS else MINUTE / seconds
