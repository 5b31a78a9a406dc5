"""Keeps a pool's timing tables in a capture, and reads them back."""

from dataclasses import replace
from itertools import pairwise
from statistics import median

from dashboard.sources import excerpts
from dashboard.sources.base import Source
from flowcontrol.capture import Capture
from flowcontrol.history.latency import reads
from flowcontrol.history.latency.reads import TimingRead
from flowcontrol.history.latency.series import Series
from flowcontrol.history.timeline import Timeline
from flowcontrol.prometheus.names import TableName
from flowcontrol.prometheus.window import GRID_SECONDS, Window
from flowcontrol.spans import Span
from pools.errors import Unavailable

# Any moment of a capture's last hours can be opened, and needs a fresh row.
_LONGEST_FINE_STEP = 60
_NOT_KEPT = "this capture is from an earlier release, which did not keep them"


def fine(source: Source, timeline: Timeline, span: Span) -> Window:
    asked = TimingRead.of_range(reads.EVERYTHING, timeline, span.start, span.end)
    kept = _own_tables(source, timeline, replace(asked, step=min(asked.step, _LONGEST_FINE_STEP)))
    # A capture opens at its end, which is to read as the page did.
    kept.absorb(_own_tables(source, timeline, TimingRead.of_moment(reads.EVERYTHING, span.end)))
    return kept


def coarse(source: Source, timeline: Timeline, span: Span) -> Window:
    return _own_tables(source, timeline, TimingRead.of_range(reads.EVERYTHING, timeline, span.start, span.end))


def _own_tables(source: Source, timeline: Timeline, asked: TimingRead) -> Window:
    """Only the timing tables of the pool's own pods. Their failure is noted for them, and not for the whole capture."""
    window = source.timings(timeline, asked)
    kept = Window(unread={table: why for table, why in window.unread.items() if table in reads.TABLES})
    namespace = timeline.latest.namespace
    for pod in sorted(Series(timeline, window, asked.end).pods):
        for name, table in window.namespaces[namespace][pod].items():
            if name in reads.TABLES:
                kept.table((namespace, pod), name).merge(table, overwrite=True)
    return kept


def replay(capture: Capture, timeline: Timeline, asked: TimingRead) -> Window:
    """What the capture holds of a read, at the step that it was kept with."""
    starts_early = asked.start + max(asked.step, reads.FRESH_SECONDS) < capture.fine_start
    stored = capture.coarse if capture.coarse and starts_early else capture.fine
    wanted = {query.name for query in asked.queries}
    try:
        window = excerpts.for_pool(stored, timeline.latest, asked.start, asked.end)
    except Unavailable as error:
        return Window(unread=dict.fromkeys(wanted, str(error)))
    unread = {table: why for table, why in stored.unread.items() if table in wanted}
    if not unread and _lacks_timings(stored):
        unread = dict.fromkeys(wanted, _NOT_KEPT)
    return replace(window, step=_step_of(window), problem="", unread=unread)


def _lacks_timings(stored: Window) -> bool:
    """An EPP that was scraped has a table of timings, even if it timed nothing."""
    tables = {name for _, target in stored.targets() for name in target}
    return TableName.POOL in tables and TableName.TIMINGS not in tables


def _step_of(window: Window) -> int:
    """The usual time between rows, in whole steps of the grid."""
    gaps = []
    for _, target in window.targets():
        for name in (TableName.TIMINGS, TableName.STAGES):
            if name in target:
                gaps += [later - earlier for earlier, later in pairwise(target[name].times)]
    return round(median(gaps) / GRID_SECONDS) * GRID_SECONDS if gaps else GRID_SECONDS
