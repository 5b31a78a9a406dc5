"""Adds up each pool's requests, losses and times over a span."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from math import isnan

from flowcontrol import spans
from flowcontrol.diagnosis import goals
from flowcontrol.history import requests
from flowcontrol.history.latency import figures, timers
from flowcontrol.history.latency.series import TOKEN_GAP_NEEDS, Instant
from flowcontrol.history.latency.timers import Scrape
from flowcontrol.history.pool import PoolHistory
from flowcontrol.history.timeline import Timeline
from flowcontrol.measures import outcomes, targets
from flowcontrol.measures.counters import MINUTE
from flowcontrol.measures.outcomes import LONGEST_INTERVAL_SECONDS, Outcomes
from flowcontrol.measures.servers import HELPER_ROLES, Members
from flowcontrol.prometheus import signals
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.promql import RATE_SECONDS
from flowcontrol.prometheus.request import Read, Scope
from flowcontrol.prometheus.signals import Query
from flowcontrol.prometheus.window import EMPTY, Labels, Table, Target, Window
from flowcontrol.review import counts, edges, readings
from flowcontrol.review.readings import Reading
from flowcontrol.spans import Span
from pools.facts import PoolFacts

# Each is asked for one point, whose rates are over the whole span.
_OVER_THE_SPAN = {query.name: replace(query, scrape_time=None, is_wide=False) for query in requests.ALL_TIMINGS}
_MEANS = _OVER_THE_SPAN[TableName.TIMINGS]
_OF_WAITS = (replace(_MEANS, only=(Signal.WAIT_SUM, Signal.WAIT_COUNT)), _OVER_THE_SPAN[TableName.WAIT_BUCKETS])
_ANSWER_TIMERS = (timers.STREAMED, timers.DURATION, timers.CHUNK_GAP)
_OF_ANSWERS = (
    replace(
        _MEANS, only=(Signal.UNSTREAMED_COUNT, *(each for timer in _ANSWER_TIMERS for each in (timer.sum, timer.count)))
    ),
    _OVER_THE_SPAN[TableName.STREAMED_BUCKETS],
)
_ENGINE_WAITS = Query(TableName.ENGINE_WAITS, None)
TIMINGS = (*_OF_WAITS, *_OF_ANSWERS, _ENGINE_WAITS)
DURATIONS = _OVER_THE_SPAN[TableName.DURATION_BUCKETS]
_CHUNK_GAPS = _OVER_THE_SPAN[TableName.CHUNK_GAP_BUCKETS]
_TOKEN_GAPS = tuple(_OVER_THE_SPAN[name] for name in (*TOKEN_GAP_NEEDS, TableName.TOKEN_GAP_BUCKETS))


@dataclass(frozen=True, slots=True)
class Totals:
    """Of one pool."""

    outcomes: Outcomes = field(default_factory=Outcomes)
    timings: Scrape = field(default_factory=dict)
    """The timings' signals hold sums here, where a window holds their rates."""
    engine_wait_seconds: float = 0
    seen: Sequence[Span] = ()

    @property
    def seen_until(self) -> float:
        return max((each.end for each in self.seen), default=0)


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


def read_totals(read: Read, pools: Sequence[PoolFacts], span: Span) -> Reading[Totals]:
    """Of each pool that has series. Raises Unavailable."""
    return readings.joined(_read_times(read, *each, span) for each in counts.read_requests(read, pools, span))


def _read_times(read: Read, pools: Sequence[PoolFacts], counted: Window, scope: Scope, span: Span) -> Reading[Totals]:
    if not scope.epps:
        return Reading(problem=counted.problem)
    at_the_end = counts.over_the_span(span, scope)
    timed = Window(at_the_end.step)
    epps = {(pool.namespace, epp.name): epp for pool in pools for epp in targets.epps_of(pool, counted)}

    def add(*queries: Query) -> None:
        is_undisturbed = counted.step == counts.COARSE_STEP_SECONDS
        rates = edges.mean_rates(read, queries, epps, scope, span) if is_undisturbed else None
        timed.absorb(rates or read(replace(at_the_end, queries=queries)).whole())

    add(*_OF_WAITS)
    add(*_OF_ANSWERS)
    timed.absorb(read(replace(at_the_end, queries=(_ENGINE_WAITS,))).whole())
    if any(_has_band_that_does_not_stream(target) for _, target in timed.targets()):
        add(DURATIONS)
    if with_gaps := [pool for pool in pools if has_goal_for_gaps(pool)]:
        starts = frozenset(start for pool in with_gaps for start in Members(pool.pods or ()).name_starts)
        asked = replace(at_the_end, queries=(_CHUNK_GAPS, *_TOKEN_GAPS), scope=replace(scope, servers=starts))
        timed.absorb(read(asked).whole())
    found = {pool.key: own for pool in pools if (own := _of_pool(pool, counted, timed, span))}
    return Reading(found, counted.problem or timed.problem)


def has_goal_for_gaps(pool: PoolFacts) -> bool:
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
