"""Adds up a pool's requests, losses and times over a range, from Prometheus or from a capture's tables."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from math import isnan

from flowcontrol import spans
from flowcontrol.history.past import Past
from flowcontrol.prometheus import review_expressions, signals
from flowcontrol.prometheus.fetch import Prometheus
from flowcontrol.prometheus.names import BY_NAME, Signal, TableName
from flowcontrol.prometheus.promql import RATE_SECONDS, SIGNAL_LABEL, Dialect
from flowcontrol.prometheus.window import Column, Labels, Table, TargetKey, Window
from flowcontrol.readings import counters
from flowcontrol.review import counting, reads, sweep
from flowcontrol.spans import Span
from pools.facts import PoolFacts, PoolKey

_MEANS = [signal for signal in Signal if signal.table is TableName.TIMINGS]


@dataclass(frozen=True, slots=True)
class Totals:
    """Of one pool. The timings' signals hold sums here, where a window holds their rates."""

    outcomes: counters.Counts = field(default_factory=dict)
    timings: Mapping[Column, float] = field(default_factory=dict)
    engine_wait_seconds: float = 0
    seen: Sequence[Span] = ()

    def of(self, signal: Signal) -> dict[Labels, float]:
        return {column[1:]: amount for column, amount in self.timings.items() if column[0] == signal}


@dataclass(frozen=True, slots=True)
class Reading:
    pools: Mapping[PoolKey, Totals] = field(default_factory=dict)
    problem: str = ""


def added(parts: Iterable[Totals]) -> Totals:
    outcomes: counters.Counts = {}
    timings: dict[Column, float] = defaultdict(float)
    engine_wait_seconds = 0.0
    seen: list[Span] = []
    for part in parts:
        counters.add_to(outcomes, part.outcomes)
        for column, amount in part.timings.items():
            timings[column] += amount
        engine_wait_seconds += part.engine_wait_seconds
        seen += part.seen
    return Totals(outcomes, dict(timings), engine_wait_seconds, spans.joined(seen, counting.LONGEST_INTERVAL_SECONDS))


def read(prometheus: Prometheus, pools: Sequence[PoolFacts], span: Span) -> Reading:
    """Raises PrometheusError."""
    seconds = max(RATE_SECONDS, round(span.seconds))
    site = prometheus.dialect.within({pool.namespace for pool in pools})
    presence = site.fitted(partial(review_expressions.presence, seconds=seconds))
    names = sweep.pools_named(prometheus.label_sets(presence, span.end), site)
    own = {pool.key: _epps_of(pool, names) for pool in pools}
    pods = {pod for targets in own.values() for _, pod in targets}
    if not pods:
        return Reading()
    dialect = replace(prometheus.surveyed(site.of_pods(pods), span.start, span.end), step=seconds)
    timings = _timings(prometheus, dialect, span.end)
    traffic = reads.traffic(prometheus, dialect, span)
    counted = {key: _counted(target[TableName.TRAFFIC], traffic.step, span) for key, target in traffic.targets()}
    engine_waits = {
        (labels.get(dialect.namespace_label), labels.get("name")): value
        for labels, value in prometheus.values(dialect.fitted(review_expressions.engine_wait_seconds), span.end)
    }
    found = {}
    for key, targets in own.items():
        waited = Totals(engine_wait_seconds=engine_waits.get((key.namespace, key.name), 0))
        timed = [Totals(timings=timings[target]) for target in targets]
        if targets:
            found[key] = added([waited, *timed, *(counted[target] for target in targets if target in counted)])
    return Reading(found, traffic.problem or "; ".join(prometheus.client.take_warnings()))


def _epps_of(pool: PoolFacts, names: Mapping[TargetKey, frozenset[str]]) -> list[TargetKey]:
    nearby = {pod: named for (namespace, pod), named in names.items() if namespace == pool.namespace}
    return [(pool.namespace, pod) for pod, named in nearby.items() if sweep.serves(pool, pod, named)]


def _counted(traffic: Table, step: float, span: Span) -> Totals:
    return Totals(counting.within(traffic, span), seen=spans.within(counting.seen(traffic, step), span))


def _timings(prometheus: Prometheus, dialect: Dialect, at: float) -> dict[TargetKey, dict[Column, float]]:
    timings: dict[TargetKey, dict[Column, float]] = defaultdict(dict)

    def ask_rates(*wanted: Signal) -> None:
        for query in signals.Query(wanted[0].table).texts(dialect, wanted):
            for labels, rate in prometheus.values(query, at):
                if signal := BY_NAME.get(labels.get(SIGNAL_LABEL, "")):
                    timings[dialect.target_of(labels)][_column(signal, labels)] = rate * dialect.step

    ask_rates(*_MEANS)
    ask_rates(Signal.WAIT_BUCKET)
    ask_rates(Signal.STREAMED_BUCKET)
    if any(map(_has_band_that_does_not_stream, timings.values())):
        ask_rates(Signal.DURATION_BUCKET)
    return timings


def _column(signal: Signal, labels: Mapping[str, str]) -> Column:
    return signal.value, *(labels.get(name, "") for name in signal.labels)


def _has_band_that_does_not_stream(timings: Mapping[Column, float]) -> bool:
    bands = [column[1] for column, amount in timings.items() if column[0] == Signal.UNSTREAMED_COUNT and amount]
    return any(not timings.get((Signal.STREAMED_COUNT, band)) for band in bands)


def of_tables(past: Past, timings: Window) -> Totals:
    """From the tables of a capture."""
    parts = []
    nearby = timings.namespaces.get(past.timeline.latest.namespace, {})
    for epp in past.epps:
        parts.append(_counted(epp.table(TableName.TRAFFIC), past.window.step, Span(past.start, past.end)))
        tables = (nearby.get(epp.name, {}).get(query.name) for query in signals.EPP_TIMINGS)
        parts += [Totals(timings=_sums_of_rates(table.cut(past.start, past.end))) for table in tables if table]
    waiting = zip(past.engine_mean(Signal.ENGINE_WAITING), past.gauge(Signal.READY), strict=True)
    waited_seconds = sum((each or 0) * (endpoints or 0) for each, endpoints in waiting) * past.axis.step
    return added([*parts, Totals(engine_wait_seconds=waited_seconds)])


def _sums_of_rates(table: Table) -> dict[Column, float]:
    gaps = [later - earlier for earlier, later in pairwise(table.times)]
    return {
        column: sum(rate * seconds for rate, seconds in zip(rates[1:], gaps, strict=True) if not isnan(rate))
        for column, rates in table.columns.items()
    }
