"""How many of its endpoints the EPP can read, and what saturation would be without those that it cannot."""

from collections.abc import Sequence
from math import nan
from typing import NamedTuple

from flowcontrol.measures.epp import Samples
from flowcontrol.measures.pool import Readings
from flowcontrol.prometheus.names import Signal


class Reach(NamedTuple):
    """The EPP's endpoints at one scrape."""

    time: float
    unread: float
    total: float


def by_scrape(readings: Readings, ready_in_cluster: int) -> list[Reach]:
    table = readings.table(Signal.READY.table)

    def column(signal: Signal) -> Sequence[float]:
        return next((values for _, values in table.series(signal)), [nan] * len(table.times))

    lists_endpoints = any(table.series(Signal.KNOWN))
    rows = []
    columns = zip(table.times, column(Signal.READY), column(Signal.KNOWN), column(Signal.STALE), strict=True)
    for time, fresh, listed, flagged in columns:
        total = _total(fresh, listed, ready_in_cluster, lists_endpoints)
        # The stale gauge can miss some endpoints, and the ready gauge is slower, so the larger count stands.
        # A count that is NaN is never above the 0 before it, and so is passed over.
        unread = max(0, total - fresh, flagged)
        rows.append(Reach(time, unread, total))
    return rows


def _total(fresh: float, listed: float, ready_in_cluster: int, lists_endpoints: bool) -> float:
    """How many endpoints there are at one scrape. A missing series is NaN, which is neither 0 nor above it."""
    if listed > 0:
        return listed
    if fresh > 0:
        return fresh
    if fresh == 0 and lists_endpoints:
        return 0  # It listed endpoints at other scrapes, so now it has none.
    # With no series per endpoint, only the pods can tell an unreachable pool from an empty one.
    return ready_in_cluster


def load_only(samples: Samples, rows: Sequence[Reach], *, unread_score_full: bool, stage_endpoints: int) -> Samples:
    """Saturation less what unread endpoints add to it; NaN where it says nothing about load.

    If one stage sets the saturation, `stage_endpoints` is its size, and 0 otherwise.
    """
    if all(row.total and not row.unread for row in rows):
        return samples
    corrected = []
    index = 0
    for time, saturation in samples:
        if time < rows[0].time - 1:
            corrected.append((time, saturation))  # A former pod's sample.
            continue
        while index + 1 < len(rows) and rows[index + 1].time <= time:
            index += 1
        # The ready gauge lags saturation by a scrape, so the worse of this row and the next counts.
        row = max(rows[index : index + 2], key=lambda each: (each.total == 0, each.unread))
        unread = row.unread if unread_score_full else 0
        total = stage_endpoints if unread and stage_endpoints else row.total
        load = (saturation * total - unread) / (total - unread) if total > unread else nan
        corrected.append((time, load))
    return corrected
