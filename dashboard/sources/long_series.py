"""A pool's series over a long range: the finished hours from the record, and only the rest from Prometheus."""

import math
import time
from dataclasses import replace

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


def read(scan: Scan, name: str, facts: PoolFacts, request: Request, patience: float = math.inf) -> Window:
    """From the newest day backwards. After `patience` seconds it gives what it has, and a later call goes on.

    `name` stands for the request's queries in the record.
    """
    step = request.step or step_for(request.span.seconds)
    kind = Kind(f"{name} every {step} s", stored_windows.encode, stored_windows.decode)
    unit = max(step, HOUR)
    # A piece has the points after its start, up to its end.
    first, last = spans.rounded_out(Span(request.span.start - step, request.span.end), unit)
    last = max(first, min(last, (scan.settled - 1) // unit * unit))

    def piece(span: Span, queries: tuple[Query, ...] = request.queries) -> Window:
        is_all = queries == request.queries

        def read_and_record() -> tuple[Window, bool]:
            points = Span(min(span.start + step, span.end), span.end)
            window = scan.read(replace(request, queries=queries, span=points, step=step))
            is_final = (
                is_all and not window.problem and span.end <= last and scan.is_final(span.end, _seen_until(window))
            )
            return window, is_final and scan.record(kind, span, [(facts, window)])

        def is_for_memory(read: tuple[Window, bool]) -> bool:
            window, is_recorded = read
            return not (is_recorded or window.problem)

        key = kind.name, facts.key, span, queries
        return scan.kept(key, read_and_record, until=span.end, weight=_WEIGHT, is_whole=is_for_memory)[0]

    parts = scan.recorded(kind, [facts], Span(first, last), may_overhang=True)[facts.key]
    lacking = [day for gap in spans.without(Span(first, last), parts) for day in spans.cut(gap, DAY)]
    if request.span.end > last:
        parts[Span(last, request.span.end)] = piece(Span(last, request.span.end))
    whole = Window(step)
    began = time.monotonic()
    while lacking and not any(part.is_failed for part in parts.values()):
        # A piece with a problem is soon forgotten, so a later call could not go on from it.
        if time.monotonic() - began > patience and not any(part.problem for part in parts.values()):
            whole.loading_before = lacking[-1].end
            break
        day = lacking.pop()
        # A table that has failed is of no use in part, and would cost a timeout for each day.
        unread = {table for part in parts.values() for table in part.unread}
        parts[day] = piece(day, tuple(query for query in request.queries if query.name not in unread))
    if failed := next((part for part in parts.values() if part.is_failed), None):
        return Window.failed(failed.problem, request.tables, is_down=failed.is_down)
    for span in sorted(parts):
        whole.absorb(parts[span])
    return whole.cut(*request.rows)


def _seen_until(window: Window) -> float:
    scrapes = (target.get(TableName.POOL, EMPTY).times for _, target in window.targets())
    return max((times[-1] for times in scrapes if times), default=0)
