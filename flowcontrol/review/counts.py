"""Reads what it takes to count every request of some pools over a span."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from flowcontrol import spans
from flowcontrol.history import requests
from flowcontrol.measures import targets
from flowcontrol.measures.counters import MINUTE
from flowcontrol.measures.epp import Epp
from flowcontrol.measures.outcomes import OutcomeSeries
from flowcontrol.prometheus import review_expressions, signals
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.promql import RATE_SECONDS
from flowcontrol.prometheus.request import Read, Request, Scope
from flowcontrol.prometheus.signals import Query
from flowcontrol.prometheus.window import GRID_SECONDS, Window
from flowcontrol.review import tally
from flowcontrol.spans import HOUR, Span
from pools.facts import PoolFacts

COARSE_STEP_SECONDS = 900
"""Enough for EPPs that ran undisturbed, since each point has the last scrape of its step."""

_FINE_STEP_SECONDS = 15
_MOST_WITNESS_POINTS = 150
MOST_EDGES = 24
"""Each is a query. A pool that restarts more often than this is counted up to a step short at the others."""


class Counted(NamedTuple):
    pools: Sequence[PoolFacts]
    window: Window
    scope: Scope
    """The EPPs that they had in the span."""


def read_requests(read: Read, pools: Sequence[PoolFacts], span: Span) -> list[Counted]:
    """The pools in groups, as some need a closer look than others. Raises Unavailable."""
    present = read(over_the_span(span, _namespaces_of(pools)).unsurveyed()).whole()
    if span.seconds <= HOUR or not present.is_from_prometheus or any(time % HOUR for time in span):
        return [_counted(read, pools, present, span, MINUTE if span.seconds > HOUR else _FINE_STEP_SECONDS)]
    coarse = _counted(read, pools, present, span, COARSE_STEP_SECONDS)
    scraped = (
        read(Request((signals.PRESENCE,), span, coarse.scope, RATE_SECONDS)).whole() if coarse.scope.epps else present
    )
    disturbed = [
        pool
        for pool in pools
        if _went_unseen(pool, scraped, span)
        or any(_was_disturbed(epp, span) for epp in targets.epps_of(pool, coarse.window))
    ]
    calm = coarse._replace(pools=[pool for pool in pools if pool not in disturbed])
    return [each for each in (calm, _counted(read, disturbed, present, span, MINUTE)) if each.pools]


def _namespaces_of(pools: Sequence[PoolFacts]) -> Scope:
    return Scope.of_epps({pool.namespace for pool in pools})


def _counted(read: Read, pools: Sequence[PoolFacts], present: Window, span: Span, step: int) -> Counted:
    epps = frozenset(epp.name for pool in pools for epp in targets.epps_of(pool, present))
    scope = replace(_namespaces_of(pools), epps=epps)
    if not epps:
        return Counted(pools, Window(problem=present.problem), scope)
    if step == COARSE_STEP_SECONDS:
        window = _read_coarsely(read, scope, span)
    else:
        window = read_counters(read, Request((requests.TRAFFIC_BY_POINTS,), span, scope, step))
    scope = replace(scope, scraping=window.scraping)
    window.absorb(read(Request((signals.GATEWAY,), span, scope, step)).whole())
    window.absorb(read_witnesses(read, window, span, scope))
    window.absorb(present)
    return Counted(pools, window, scope)


def _read_coarsely(read: Read, scope: Scope, span: Span) -> Window:
    # The steps before tell whether a pod that comes soon after the start has taken another's place.
    whole = Span(span.start - 2 * COARSE_STEP_SECONDS, span.end)
    window = Window(COARSE_STEP_SECONDS)

    def add(only: Iterable[Signal], of: Scope) -> None:
        query = with_last_of_steps(replace(signals.TRAFFIC, only=tuple(only)))
        window.absorb(read(Request((query,), whole, of, COARSE_STEP_SECONDS)).whole())

    add((each for each in signals.TRAFFIC.signals if each not in signals.DIFFERENCES), scope)
    scope = replace(scope, scraping=window.scraping)
    if in_doubt := tally.in_doubt(read, scope, whole, may_have_restarted=False):
        add(signals.DIFFERENCES, replace(scope, epps=in_doubt))
    return window


def with_last_of_steps(query: Query) -> Query:
    return replace(query, scrape_time=review_expressions.point_time, holds_last=True)


def _went_unseen(pool: PoolFacts, scraped: Window, span: Span) -> bool:
    """Whether it had series for only a part of the span."""
    times = {time for epp in targets.candidates(pool, scraped) for time in epp.table(TableName.PRESENCE).times}
    return bool(times) and not times.issuperset(range(int(span.start) + RATE_SECONDS, int(span.end), RATE_SECONDS))


def _was_disturbed(epp: Epp, span: Span) -> bool:
    """Whether it restarted, went unseen for a step, or came with counts of an unknown age."""
    times = epp.table(TableName.TRAFFIC).times
    has_gap = any(later - earlier > COARSE_STEP_SECONDS for earlier, later in pairwise(times))
    is_late = bool(times) and times[0] > span.start and epp.began is None
    return has_gap or is_late or bool(epp.outcomes.restarts)


def over_the_span(span: Span, scope: Scope) -> Request:
    return Request((signals.PRESENCE,), Span(span.end, span.end), scope, max(RATE_SECONDS, round(span.seconds)))


def read_witnesses(read: Read, counted: Window, span: Span, scope: Scope) -> Window:
    """What tells whether the answers with no token count were errors, if there are any. Raises Unavailable."""
    if not counted.has_any(signals.WITHOUT_TOKENS):
        return Window()
    step = max(MINUTE, math.ceil(span.seconds / _MOST_WITNESS_POINTS / MINUTE) * MINUTE)
    if counted.step == COARSE_STEP_SECONDS:
        step = counted.step
    return read(Request(signals.WITNESSES, Span(span.start, span.end + step), scope, step)).whole()


def read_counters(read: Read, request: Request) -> Window:
    """The request's tables, with the further scrapes that it takes to count every request. Raises Unavailable."""
    first = read(request).whole()
    window = Window(first.step)
    window.absorb(first)
    (start, end), step = request.span, request.step
    traffic = replace(request, queries=(signals.TRAFFIC,), scope=replace(request.scope, scraping=first.scraping))
    series = [OutcomeSeries(target[TableName.TRAFFIC]) for _, target in first.targets() if TableName.TRAFFIC in target]
    late = [each.times[0] for each in series if each.times[0] > start]
    if late:
        # An EPP that could not be scraped at the start went on counting, and its last scrape before tells from what.
        window.absorb(read(replace(traffic, span=Span(start - HOUR, start - MINUTE), step=MINUTE)).whole())
    if step > GRID_SECONDS:
        # The points of the grid may have passed over the first or the last scrape of a process.
        ends = [each.times[-1] + step for each in series if each.times[-1] + step < end]
        edges = [*late, *ends, *(time for each in series for time in each.restarts)]
        # Nor need they fall on the range's own edges.
        of_the_range = [Span(time - step, time) for time in request.span if time % step]
        for edge in of_the_range + spans.joined(Span(time - step, time) for time in edges)[-MOST_EDGES:]:
            window.absorb(read(replace(traffic, span=edge, step=GRID_SECONDS)).whole())
    return window
