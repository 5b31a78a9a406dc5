"""Reads the counters of requests over hours, in which an EPP may restart, or go unscraped for a while."""

from dataclasses import replace

from flowcontrol import spans
from flowcontrol.prometheus import signals
from flowcontrol.prometheus.names import TableName
from flowcontrol.prometheus.request import Read, Request
from flowcontrol.prometheus.window import GRID_SECONDS, Window
from flowcontrol.readings.counters import MINUTE
from flowcontrol.readings.outcomes import OutcomeSeries
from flowcontrol.spans import HOUR, Span

# Each is a query. A pool that restarts more often than this is counted up to a step short at the others.
_MOST_EDGES = 24


def read_counters(read: Read, request: Request) -> Window:
    """The request's tables, with the further scrapes that it takes to count every request. Raises Unavailable."""
    first = read(request).whole()
    window = Window(first.step)
    window.absorb(first)
    (start, end), step = request.span, request.step
    traffic = replace(request, queries=(signals.TRAFFIC,))
    series = [OutcomeSeries(target[TableName.TRAFFIC]) for _, target in first.targets() if TableName.TRAFFIC in target]
    late = [each.times[0] for each in series if each.times[0] > start]
    if late:
        # An EPP that could not be scraped at the start went on counting, and its last scrape before tells from what.
        window.absorb(read(replace(traffic, span=Span(start - HOUR, start - MINUTE), step=MINUTE)).whole())
    if step > GRID_SECONDS:
        # The points of the grid may have passed over the first or the last scrape of a process.
        ends = [each.times[-1] + step for each in series if each.times[-1] + step < end]
        edges = [*late, *ends, *(time for each in series for time in each.restarts)]
        for edge in spans.joined(Span(time - step, time) for time in edges)[-_MOST_EDGES:]:
            window.absorb(read(replace(traffic, span=edge, step=GRID_SECONDS)).whole())
    return window
