"""Adds up each pool's requests, losses and times over a span."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from math import isnan

from flowcontrol import spans
from flowcontrol.diagnosis import goals
from flowcontrol.history import requests
from flowcontrol.history.latency import figures
from flowcontrol.history.latency.series import TOKEN_GAP_NEEDS, Instant
from flowcontrol.history.latency.timers import Scrape
from flowcontrol.history.pool import PoolHistory
from flowcontrol.history.timeline import Timeline
from flowcontrol.measures import outcomes, targets
from flowcontrol.measures.counters import MINUTE
from flowcontrol.measures.outcomes import LONGEST_INTERVAL_SECONDS, Outcomes, OutcomeSeries
from flowcontrol.measures.servers import HELPER_ROLES, Members
from flowcontrol.prometheus import signals
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.promql import RATE_SECONDS
from flowcontrol.prometheus.request import Read, Request, Scope
from flowcontrol.prometheus.signals import Query
from flowcontrol.prometheus.window import EMPTY, GRID_SECONDS, Labels, Table, Target, Window
from flowcontrol.review import sweep
from flowcontrol.spans import HOUR, Span
from pools.facts import PoolFacts, PoolKey

_FINE_STEP_SECONDS = 15
# Each is asked for one point, whose rates are over the whole span.
_OVER_THE_SPAN = {query.name: replace(query, scrape_time=None, is_wide=False) for query in requests.ALL_TIMINGS}
TIMINGS = (
    *(_OVER_THE_SPAN[name] for name in (TableName.TIMINGS, TableName.WAIT_BUCKETS, TableName.STREAMED_BUCKETS)),
    Query(TableName.ENGINE_WAITS, None),
)
DURATIONS = _OVER_THE_SPAN[TableName.DURATION_BUCKETS]
_CHUNK_GAPS = _OVER_THE_SPAN[TableName.CHUNK_GAP_BUCKETS]
_TOKEN_GAPS = tuple(_OVER_THE_SPAN[name] for name in (*TOKEN_GAP_NEEDS, TableName.TOKEN_GAP_BUCKETS))
_MOST_WITNESS_POINTS = 150

# Each is a query. A pool that restarts more often than this is counted up to a step short at the others.
_MOST_EDGES = 24


@dataclass(frozen=True, slots=True)
class Totals:
    """Of one pool."""

    outcomes: Outcomes = field(default_factory=Outcomes)
    timings: Scrape = field(default_factory=dict)
    """The timings' signals hold sums here, where a window holds their rates."""
    engine_wait_seconds: float = 0
    seen: Sequence[Span] = ()


@dataclass(frozen=True, slots=True)
class FleetTotals:
    pools: Mapping[PoolKey, Totals] = field(default_factory=dict)
    problem: str = ""


def added(parts: Sequence[Totals]) -> Totals:
    return Totals(
        outcomes.added(part.outcomes for part in parts),
        _summed(part.timings for part in parts),
        sum(part.engine_wait_seconds for part in parts),
        spans.joined((each for part in parts for each in part.seen), LONGEST_INTERVAL_SECONDS),
    )


def _summed(parts: Iterable[Scrape]) -> Scrape:
    sums: dict[str, dict[Labels, float]] = defaultdict(lambda: defaultdict(float))
    for part in parts:
        for signal, series in part.items():
            for labels, amount in series.items():
                sums[signal][labels] += amount
    return {signal: dict(series) for signal, series in sums.items()}


def of_instant(instant: Instant, last_minute: Outcomes) -> Totals:
    """The two minutes that its rates are of."""
    rates = _summed([*instant.epps, *(_token_gaps(scrape) for scrape in figures.by_token(instant.answering))])
    sums = {
        signal: {labels: rate * RATE_SECONDS for labels, rate in series.items()} for signal, series in rates.items()
    }
    return Totals(last_minute, sums, (figures.of_pool(instant).queue or 0) * last_minute.dispatched)


def _token_gaps(scrape: Scrape) -> Scrape:
    gaps = (Signal.TOKEN_GAP_SUM, Signal.TOKEN_GAP_COUNT, Signal.TOKEN_GAP_BUCKET)
    return {signal: scrape[signal] for signal in gaps if signal in scrape}


def read_totals(read: Read, pools: Sequence[PoolFacts], span: Span) -> FleetTotals:
    """Of each pool that has series. Raises Unavailable."""
    counted, scope = read_requests(read, pools, span)
    if not scope.epps:
        return FleetTotals()
    at_the_end = _over_the_span(span, scope)
    timed = Window(at_the_end.step)
    timed.absorb(read(replace(at_the_end, queries=TIMINGS)).whole())
    if any(_has_band_that_does_not_stream(target) for _, target in timed.targets()):
        timed.absorb(read(replace(at_the_end, queries=(DURATIONS,))).whole())
    if with_gaps := [pool for pool in pools if _has_goal_for_gaps(pool)]:
        starts = frozenset(start for pool in with_gaps for start in Members(pool.pods or ()).name_starts)
        asked = replace(at_the_end, queries=(_CHUNK_GAPS, *_TOKEN_GAPS), scope=replace(scope, servers=starts))
        timed.absorb(read(asked).whole())
    found = {pool.key: own for pool in pools if (own := _of_pool(pool, counted, timed, span))}
    return FleetTotals(found, counted.problem or timed.problem)


def read_requests(read: Read, pools: Sequence[PoolFacts], span: Span) -> tuple[Window, Scope]:
    """What it takes to count the pools' requests, and the EPPs that they had in the span. Raises Unavailable."""
    everyone = Scope.of_epps({pool.namespace for pool in pools})
    present = read(replace(_over_the_span(span, everyone), old_names=True)).whole()
    scope = replace(everyone, epps=frozenset(epp.name for pool in pools for epp in targets.epps_of(pool, present)))
    if not scope.epps:
        return Window(), scope
    step = MINUTE if span.seconds > HOUR else _FINE_STEP_SECONDS
    counted = read_counters(read, Request((requests.TRAFFIC_BY_POINTS,), span, scope, step))
    counted.absorb(read(Request((signals.GATEWAY,), span, scope, step)).whole())
    counted.absorb(read_witnesses(read, counted, span, scope))
    counted.absorb(present)
    return counted, scope


def _over_the_span(span: Span, scope: Scope) -> Request:
    return Request((sweep.PRESENCE,), Span(span.end, span.end), scope, max(RATE_SECONDS, round(span.seconds)))


def read_witnesses(read: Read, counted: Window, span: Span, scope: Scope) -> Window:
    """What tells whether the answers with no token count were errors, if there are any. Raises Unavailable."""
    kinds = {Signal.TOKENLESS, Signal.UNCOUNTED, Signal.TENANT_TOKENLESS, Signal.TENANT_UNCOUNTED}
    columns = (column for _, target in counted.targets() for table in target.values() for column in table.columns)
    if not any(column[0] in kinds for column in columns):
        return Window()
    step = max(MINUTE, math.ceil(span.seconds / _MOST_WITNESS_POINTS / MINUTE) * MINUTE)
    return read(Request(signals.WITNESSES, Span(span.start, span.end + step), scope, step)).whole()


def _has_goal_for_gaps(pool: PoolFacts) -> bool:
    return any(goal.measure.startswith("itl") for goal in goals.of_objectives(pool.objectives or ()).goals)


def _has_band_that_does_not_stream(target: Target) -> bool:
    table = target.get(TableName.TIMINGS, EMPTY)
    streamed, unstreamed = (
        {labels for labels, rates in table.series(count) if any(rate > 0 for rate in rates)}
        for count in (Signal.STREAMED_COUNT, Signal.UNSTREAMED_COUNT)
    )
    return not unstreamed <= streamed


def _of_pool(pool: PoolFacts, counted: Window, timed: Window, span: Span) -> Totals | None:
    local = timed.namespaces.get(pool.namespace, {})
    parts = []
    for epp in targets.epps_of(pool, counted):
        tables = (local.get(epp.name, {}).get(query.name, EMPTY) for query in signals.EPP_TIMINGS)
        timings = _summed(_sums_of_rates(table, timed.step) for table in tables)
        seen = spans.within(epp.outcomes.scraped(counted.step), span)
        parts.append(Totals(epp.outcomes.within(span), timings, seen=seen))
    members = Members(pool.pods or ())
    of_servers = (
        _summed(_sums_of_rates(target.get(query.name, EMPTY), timed.step) for query in _TOKEN_GAPS)
        for name, target in local.items()
        if TableName.TOKEN_GAPS in target and members.role_of(name) not in (None, *HELPER_ROLES)
    )
    gaps = _summed(map(_token_gaps, figures.by_token(list(of_servers))))
    return (
        added([*parts, Totals(timings=gaps, engine_wait_seconds=_engine_wait_seconds(pool, timed, span))])
        if parts
        else None
    )


def _sums_of_rates(table: Table, whole_seconds: float) -> Scrape:
    """Prometheus gives one rate for the whole span, and a capture has one for each of its rows."""
    lengths = [whole_seconds] if len(table.times) == 1 else [0, *(end - start for start, end in pairwise(table.times))]
    sums: dict[str, dict[Labels, float]] = defaultdict(dict)
    for (signal, *labels), rates in table.columns.items():
        pairs = zip(rates, lengths, strict=True)
        sums[signal][tuple(labels)] = sum(rate * seconds for rate, seconds in pairs if not isnan(rate))
    return sums


def _engine_wait_seconds(pool: PoolFacts, timed: Window, span: Span) -> float:
    if table := timed.namespaces.get(pool.namespace, {}).get("", {}).get(TableName.ENGINE_WAITS):
        return table.row(Signal.ENGINE_WAIT_SECONDS).get((pool.name,), 0)
    # A capture has the gauges themselves.
    past = PoolHistory(Timeline(pool), replace(timed, step=MINUTE), *span)
    if not any(epp.has(Signal.ENGINE_WAITING) for epp in past.epps):
        return 0
    waiting = zip(past.engine_mean(Signal.ENGINE_WAITING), past.gauge(Signal.READY), strict=True)
    return sum((each or 0) * (endpoints or 0) for each, endpoints in waiting) * past.axis.step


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
        # Nor need they fall on the range's own edges.
        of_the_range = [Span(time - step, time) for time in request.span if time % step]
        for edge in of_the_range + spans.joined(Span(time - step, time) for time in edges)[-_MOST_EDGES:]:
            window.absorb(read(replace(traffic, span=edge, step=GRID_SECONDS)).whole())
    return window
