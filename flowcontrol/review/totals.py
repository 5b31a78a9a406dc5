"""Adds up each pool's requests, losses and times over a span."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from math import isnan

from flowcontrol import spans
from flowcontrol.history import requests
from flowcontrol.history.latency.timers import Scrape
from flowcontrol.history.past import Past
from flowcontrol.history.timeline import Timeline
from flowcontrol.prometheus import signals
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.promql import RATE_SECONDS
from flowcontrol.prometheus.request import Read, Request, Scope
from flowcontrol.prometheus.signals import Query
from flowcontrol.prometheus.window import EMPTY, Labels, Table, Target, Window
from flowcontrol.readings import outcomes, targets
from flowcontrol.readings.counters import MINUTE
from flowcontrol.readings.outcomes import LONGEST_INTERVAL_SECONDS, Outcomes
from flowcontrol.review import sweep, traffic
from flowcontrol.spans import HOUR, Span
from pools.facts import PoolFacts, PoolKey

_FINE_STEP_SECONDS = 15
# Each is asked for one point, whose rates are over the whole span.
*_TIMINGS, DURATIONS = (replace(query, scrape_time=None, is_wide=False) for query in signals.EPP_TIMINGS)
TIMINGS = (*_TIMINGS, Query(TableName.ENGINE_WAITS, None))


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


def read_totals(read: Read, pools: Sequence[PoolFacts], span: Span) -> FleetTotals:
    """Of each pool that has series. Raises Unavailable."""
    everyone = Scope.of_epps({pool.namespace for pool in pools})
    at_the_end = Request((sweep.PRESENCE,), Span(span.end, span.end), everyone, max(RATE_SECONDS, round(span.seconds)))
    present = read(replace(at_the_end, old_names=True)).whole()
    scope = replace(everyone, epps=frozenset(epp.name for pool in pools for epp in targets.epps_of(pool, present)))
    if not scope.epps:
        return FleetTotals()
    step = MINUTE if span.seconds > HOUR else _FINE_STEP_SECONDS
    counted = traffic.read_counters(read, Request((requests.TRAFFIC_BY_POINTS,), span, scope, step))
    counted.absorb(present)
    timed = Window(at_the_end.step)
    timed.absorb(read(replace(at_the_end, queries=TIMINGS, scope=scope)).whole())
    if any(_has_band_that_does_not_stream(target) for _, target in timed.targets()):
        timed.absorb(read(replace(at_the_end, queries=(DURATIONS,), scope=scope)).whole())
    found = {pool.key: own for pool in pools if (own := _of_pool(pool, counted, timed, span))}
    return FleetTotals(found, counted.problem or timed.problem)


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
    return added([*parts, Totals(engine_wait_seconds=_engine_wait_seconds(pool, timed, span))]) if parts else None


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
    past = Past(Timeline(pool), replace(timed, step=MINUTE), *span)
    if not any(epp.has(Signal.ENGINE_WAITING) for epp in past.epps):
        return 0
    waiting = zip(past.engine_mean(Signal.ENGINE_WAITING), past.gauge(Signal.READY), strict=True)
    return sum((each or 0) * (endpoints or 0) for each, endpoints in waiting) * past.axis.step
