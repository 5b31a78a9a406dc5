"""A pool's series over a long range: the finished hours from the record, and only the rest from Prometheus."""

import math
import time
from collections.abc import Container
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from dashboard.record.pieces import Kind
from dashboard.sources.scan import Scan
from flowcontrol import spans
from flowcontrol.captures import stored_windows
from flowcontrol.prometheus.names import TableName
from flowcontrol.prometheus.request import Request, step_for
from flowcontrol.prometheus.signals import Query
from flowcontrol.prometheus.window import EMPTY, Window
from flowcontrol.spans import DAY, HOUR, Span
from pools.facts import PoolFacts

_WEIGHT = 40


class _Read(NamedTuple):
    window: Window
    is_recorded: bool
    """It then need not stay in memory."""


def read(scan: Scan, name: str, facts: PoolFacts, request: Request, patience: float = math.inf) -> Window:
    """From the newest day backwards. After `patience` seconds it gives what it has, and a later call goes on.

    `name` stands for the request's queries in the record.
    """
    step = request.step or step_for(request.span.seconds)
    kind = Kind(f"{name} every {step} s", stored_windows.encode, stored_windows.decode)
    pieces = _Pieces(scan, kind, facts, replace(request, step=step))
    finished = pieces.finished
    parts = scan.recorded(kind, [facts], finished, may_overhang=True)[facts.key]
    lacking = [day for gap in spans.without(finished, parts) for day in spans.cut(gap, DAY)]
    if (newest := Span(finished.end, request.span.end)).seconds > 0:
        parts[newest] = pieces.read(newest)
    whole = Window(step)
    began = time.monotonic()
    while lacking and not any(part.is_failed for part in parts.values()):
        # A piece with a problem is soon forgotten, so a later call could not go on from it.
        if time.monotonic() - began > patience and not any(part.problem for part in parts.values()):
            whole.loading_before = lacking[-1].end
            break
        day = lacking.pop()
        # A table that has failed is of no use in part, and would cost a timeout for each day.
        parts[day] = pieces.read(day, without={table for part in parts.values() for table in part.unread})
    if failed := next((part for part in parts.values() if part.is_failed), None):
        parts = {span: part for span, part in parts.items() if part.namespaces}
        if not parts:
            return Window.failed(failed.problem, request.tables, is_down=failed.is_down)
        whole.problem = f"only what was read earlier is known, as {failed.problem}"
        whole.has_holes, whole.is_down = True, failed.is_down
    for span in sorted(parts):
        whole.absorb(parts[span])
    return whole.cut(*request.rows)


class _Pieces:
    """Of one request. A piece has the points after its start, up to its end."""

    def __init__(self, scan: Scan, kind: Kind[Window], facts: PoolFacts, request: Request) -> None:
        self._scan = scan
        self._kind = kind
        self._facts = facts
        self._request = request
        unit = max(request.step, HOUR)
        first, last = spans.rounded_out(Span(request.span.start - request.step, request.span.end), unit)
        self.finished = Span(first, max(first, min(last, (scan.settled - 1) // unit * unit)))
        """The whole hours around the request that are over."""

    def read(self, span: Span, without: Container[str] = ()) -> Window:
        queries = tuple(query for query in self._request.queries if query.name not in without)
        window, _ = self._scan.kept(
            (self._kind.name, self._facts.key, span, queries),
            partial(self._read_and_record, span, queries),
            until=span.end,
            weight=_WEIGHT,
            is_whole=lambda read: not (read.is_recorded or read.window.problem),
        )
        return window

    def _read_and_record(self, span: Span, queries: tuple[Query, ...]) -> _Read:
        points = Span(min(span.start + self._request.step, span.end), span.end)
        window = self._scan.read(replace(self._request, queries=queries, span=points))
        is_whole = queries == self._request.queries and not window.problem and span.end <= self.finished.end
        is_final = is_whole and self._scan.is_final(span.end, _seen_until(window))
        return _Read(window, is_final and self._scan.record(self._kind, span, [(self._facts, window)]))


def _seen_until(window: Window) -> float:
    scrapes = (target.get(TableName.POOL, EMPTY).times for _, target in window.targets())
    return max((times[-1] for times in scrapes if times), default=0)
