"""Reads a few tables of one pool's EPPs, for the parts of a review that look at pools one by one."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from flowcontrol.prometheus import fetch, review_expressions, signals
from flowcontrol.prometheus.fetch import Prometheus
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.promql import Dialect
from flowcontrol.prometheus.signals import Query
from flowcontrol.prometheus.window import LIVE_SECONDS, Window
from flowcontrol.spans import HOUR, Span
from pools.facts import PoolFacts

TENANT_LOSSES = Query(TableName.TENANT_COUNTS, only=(Signal.TENANT_OUTCOMES, Signal.TENANT_ERRORS))

_MINUTE = 60
_LONGEST_GAP_SECONDS = HOUR
_HARM_STEP_SECONDS = 15
_SHORTEST_USAGE_STEP_SECONDS = 30
# The build and the bands change seldom, and a set-up is decided from the last four steps.
_STEPS_FOR_BUILD = 3

_POOL = Query(TableName.POOL, only=(Signal.READY, Signal.LEADER))
_OF_HARM = (
    signals.TRAFFIC,
    signals.QUEUE,
    _POOL,
    Query(TableName.LOAD, only=(Signal.ENGINE_WAITING,)),
    Query(TableName.SATURATION, only=(Signal.SATURATION,)),
)
_TRAFFIC_BY_POINTS = replace(signals.TRAFFIC, scrape_time=review_expressions.point_time)
# By steps, a staleness marker would leave a replaced EPP a last row with no endpoints, which is a standby's.
_POOL_BY_POINTS = replace(_POOL, scrape_time=review_expressions.point_time)
_SATURATION_BY_STEPS = Query(
    TableName.SATURATION,
    review_expressions.step_time,
    only=(Signal.SATURATION, Signal.SATURATION_PEAK, Signal.SATURATION_MEAN),
)
_BUILD_BY_STEPS = replace(signals.BUILD, scrape_time=review_expressions.step_time)


def harm(prometheus: Prometheus, facts: PoolFacts, pods: Iterable[str], span: Span) -> Window:
    """Losses and queues, with a few minutes before the span. Raises PrometheusError, as does the next."""
    start = span.start - LIVE_SECONDS
    epps = prometheus.surveyed(prometheus.dialect.within([facts.namespace]).of_pods(pods), start, span.end)
    window = Window(_HARM_STEP_SECONDS)
    _fill(window, prometheus, _OF_HARM, replace(epps, step=window.step), Span(start, span.end))
    return _with_baseline(window, prometheus, epps, start).cut(0, span.end)


def traffic(prometheus: Prometheus, epps: Dialect, span: Span) -> Window:
    """The counters of requests, from the last scrape before the span."""
    step = _MINUTE if span.seconds > HOUR else _HARM_STEP_SECONDS
    window = Window(step)
    _fill(window, prometheus, [_TRAFFIC_BY_POINTS], replace(epps, step=step), span)
    return _with_baseline(window, prometheus, epps, span.start).cut(0, span.end)


def _with_baseline(window: Window, prometheus: Prometheus, epps: Dialect, start: float) -> Window:
    """An EPP that could not be scraped at the start went on counting, and its last scrape before tells from what."""
    firsts = [target[TableName.TRAFFIC].times[0] for _, target in window.targets() if TableName.TRAFFIC in target]
    late = sorted(first for first in firsts if first > start)
    if late:
        # The points of the grid may have passed over the very first scrape. Later pods count from zero anyway.
        _fill(window, prometheus, [signals.TRAFFIC], epps, Span(late[0] - window.step, late[0]))
        before = Span(start - _LONGEST_GAP_SECONDS, start - _MINUTE)
        _fill(window, prometheus, [signals.TRAFFIC], replace(epps, step=_MINUTE), before)
    return window


def usage(prometheus: Prometheus, facts: PoolFacts, pods: Iterable[str], span: Span) -> Window:
    """Saturation and traffic over a range of any length, and what decides the bands."""
    epps = prometheus.pods_serving(facts.namespace, facts.name, span.start, span.end, pods)
    epps = prometheus.surveyed(epps, span.start, span.end)
    window = Window(max(_SHORTEST_USAGE_STEP_SECONDS, fetch.step_for(span.seconds)))
    queries = _POOL_BY_POINTS, _SATURATION_BY_STEPS, _TRAFFIC_BY_POINTS
    _fill(window, prometheus, queries, replace(epps, step=window.step), span)
    _fill(window, prometheus, [_BUILD_BY_STEPS], replace(epps, step=_STEPS_FOR_BUILD * window.step), span)
    return window.cut(0, span.end)


def _fill(window: Window, prometheus: Prometheus, queries: Sequence[Query], dialect: Dialect, span: Span) -> None:
    for query in queries:
        for key, table in prometheus.grid(query, span.start, span.end, dialect).items():
            window.table(key, query.name).merge(table, overwrite=True)
    window.problem = window.problem or "; ".join(prometheus.client.take_warnings())
