"""What each part of a pool's page asks of its series."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace

from flowcontrol.history.timeline import Timeline
from flowcontrol.measures.servers import Members
from flowcontrol.prometheus import review_expressions, signals
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.request import Request, Scope, coarse_step, is_long, step_for
from flowcontrol.prometheus.signals import Query
from flowcontrol.prometheus.window import BUCKETS_LIFE_SECONDS, GRID_SECONDS, LIVE_SECONDS
from flowcontrol.spans import HOUR, Span
from pools.facts import PoolFacts

ALL_TIMINGS = (*signals.EPP_TIMINGS, *signals.ENGINE_TIMINGS)
ENGINE_MEANS = tuple(query for query in signals.ENGINE_TIMINGS if not query.is_of_buckets)
OF_THE_POOLS_CHARTS = (*ALL_TIMINGS, signals.PLUGINS)
OF_THE_PODS_CHARTS = (*ENGINE_MEANS, signals.ENGINE_LOAD)
EVERY_CHARTED_TIMING = (*OF_THE_POOLS_CHARTS, signals.ENGINE_LOAD)
TIMING_TABLES = frozenset(query.name for query in EVERY_CHARTED_TIMING)

# Findings are worked out only for ranges that are read finely.
_OF_A_SHORT_RANGE = (
    *(signals.SATURATION, signals.QUEUE, signals.TRAFFIC, signals.POOL, signals.LOAD, signals.BUILD),
    *(signals.FAILING, signals.LATENCY, signals.WAITS, signals.TENANTS, signals.ENDPOINTS, signals.GATEWAY),
    *(signals.BACKLOG, signals.ROUTING, signals.SERVERS),
)


def _by_steps(query: Query, *only: Signal) -> Query:
    """A pod that ends between two points has no scrape at the second, but may have had its peak before it."""
    return replace(query, scrape_time=review_expressions.step_time, only=only)


# These tell which pool an EPP served, also one without flow control that is long gone.
_WHOSE = (replace(signals.POOL, only=(Signal.READY, Signal.LEADER)), signals.PRESENCE)
OF_A_LONG_RANGE: Mapping[str, tuple[Query, ...]] = {
    "frame": _WHOSE,
    "overview": (
        *(*_WHOSE, _by_steps(signals.SATURATION), _by_steps(signals.QUEUE), _by_steps(signals.QUEUE_SWING)),
        *(signals.TRAFFIC, signals.LOAD, signals.BUILD, signals.FAILING, signals.GATEWAY),
        *(_by_steps(signals.BACKLOG, Signal.QUEUED_BYTES), _by_steps(signals.LATENCY, Signal.TTFT_MEAN)),
        *signals.WITNESSES_IF_NEEDED,
    ),
    "latency": (*_WHOSE, _by_steps(signals.LATENCY, Signal.LATENCY_MEAN, Signal.ITL_MEAN), _by_steps(signals.WAITS)),
    "tenants": (*_WHOSE, _by_steps(signals.TENANTS)),
    "endpoints": (*_WHOSE, _by_steps(signals.ENDPOINTS), replace(signals.LOAD, only=(Signal.ENGINE_KV,))),
}
"""By topic, so that a tab reads only what it draws. The record holds these names."""

TRAFFIC_BY_POINTS = replace(signals.TRAFFIC, scrape_time=review_expressions.point_time)
# By steps, a staleness marker would leave a replaced EPP a last row with no endpoints, which is a standby's.
POOL_BY_POINTS = Query(TableName.POOL, review_expressions.point_time, only=(Signal.READY, Signal.LEADER))
_OF_USAGE = (
    replace(TRAFFIC_BY_POINTS, only=(Signal.OUTCOMES, Signal.ERRORS, Signal.SCHEDULED)),
    POOL_BY_POINTS,
    Query(
        TableName.SATURATION,
        review_expressions.step_time,
        only=(Signal.SATURATION, Signal.SATURATION_PEAK, Signal.SATURATION_MEAN),
    ),
    replace(signals.BUILD, scrape_time=review_expressions.step_time),
)
_SHORTEST_USAGE_STEP_SECONDS = 30

# Each point of the timings is a rate over minutes, so more would show nothing new.
_MOST_TIMING_POINTS = 240
_FEWEST_TIMING_POINTS = 60
# Every model server has some fifty series, so a large pool gets fewer points.
_MOST_POD_POINTS = 6000
_TIMING_STEP_UNIT_SECONDS = 10

_PODS_FOR_A_FIT = 40
# Long enough to reach past a weekend.
_EARLIER_SECONDS = 72 * HOUR
_MOST_EARLIER_POINTS = 288


def scope(timeline: Timeline) -> Scope:
    """The pool's EPPs and model servers, former ones included."""
    facts = timeline.with_every_replica
    epps = frozenset(replica.name for replica in facts.replicas)
    return Scope(frozenset([facts.namespace]), epps, facts.name, frozenset(servers_of(timeline).name_starts))


def history(timeline: Timeline, span: Span, topics: Collection[str] = tuple(OF_A_LONG_RANGE)) -> Request:
    """The request for the charts. It starts five minutes early, so that findings can be judged."""
    whole = Span(span.start - LIVE_SECONDS, span.end)
    of_topics = tuple(dict.fromkeys(query for topic in topics for query in OF_A_LONG_RANGE[topic]))
    return Request(of_topics if is_long(whole) else _OF_A_SHORT_RANGE, whole, scope(timeline))


def usage(timeline: Timeline, span: Span) -> Request:
    """Only saturation, traffic and what decides the bands, which is cheap over a range of any length."""
    return Request(_OF_USAGE, span, scope(timeline), max(_SHORTEST_USAGE_STEP_SECONDS, step_for(span.seconds)))


def pod_load(facts: PoolFacts, span: Span) -> Request:
    """The model servers' own series, and what the EPP knows of them."""
    return Request((signals.ENGINE, signals.POOL, signals.ENDPOINTS), span, scope(Timeline(facts)))


def engine_work(facts: PoolFacts, span: Span) -> Request:
    """The model servers' timings of their requests, to which a forecast's engine is fitted."""
    return Request((signals.WORK,), span, replace(scope(Timeline(facts)), server_endings=_sample(facts)))


def _sample(facts: PoolFacts) -> str:
    """The last characters of the names of enough pods of each role. Empty if it takes them all."""
    by_role: dict[str, Counter[str]] = defaultdict(Counter)
    for pod in facts.pods or ():
        by_role[pod.role][pod.name[-1]] += 1
    every = sorted({ending for own in by_role.values() for ending in own})
    for count in range(1, len(every)):
        if all(
            sum(own[each] for each in every[:count]) >= min(own.total(), _PODS_FOR_A_FIT) for own in by_role.values()
        ):
            return "".join(every[:count])
    return ""


def earlier_engine_work(facts: PoolFacts, end: float) -> Request:
    """Samples of the same over the days before. It ends on the hour, so that it is seldom read anew."""
    points = min(
        _MOST_EARLIER_POINTS,
        max(_FEWEST_TIMING_POINTS, _MOST_POD_POINTS // min(_PODS_FOR_A_FIT, len(facts.pods or ()) or 1)),
    )
    step = math.ceil(_EARLIER_SECONDS / points / signals.WORK.every_seconds) * signals.WORK.every_seconds
    on_the_hour = end - end % HOUR
    return replace(engine_work(facts, Span(on_the_hour - _EARLIER_SECONDS, on_the_hour)), step=step)


def timings_at(timeline: Timeline, queries: tuple[Query, ...], at: float) -> Request:
    return timings(timeline, queries, Span(at, at), GRID_SECONDS)


def timings(timeline: Timeline, queries: tuple[Query, ...], span: Span, step: int = 0) -> Request:
    """Where the pool's requests spent their time."""
    step = step or timing_step(timeline, span)
    if timeline.latest.has_prefill_pods and any(query.of_servers for query in queries):
        # The EPP's means tell the share of requests that are split.
        queries = tuple(dict.fromkeys((*queries, signals.ENGINE_LOAD, signals.EPP_MEANS)))
    if is_long(span):
        # Each point is a rate over its whole step, which also counts the pods that ended within it.
        queries = (*_WHOSE, *(replace(query, scrape_time=None) for query in queries))
    elif not all(query.of_servers for query in queries):
        queries = (signals.POOL, *queries)
    # At a point that is still to come, a rate would count the future as idle.
    whole = Span(span.start - max(step, BUCKETS_LIFE_SECONDS), span.end - span.end % step)
    return Request(queries, whole, scope(timeline), step)


def timing_step(timeline: Timeline, span: Span) -> int:
    affordable = _MOST_POD_POINTS / max(1, len(timeline.latest.pods or ()))
    points = min(_MOST_TIMING_POINTS, max(_FEWEST_TIMING_POINTS, affordable))
    if is_long(span):
        return coarse_step(span.seconds, points)
    return math.ceil(span.seconds / points / _TIMING_STEP_UNIT_SECONDS) * _TIMING_STEP_UNIT_SECONDS


def servers_of(timeline: Timeline) -> Members:
    return Members(timeline.all_pods.values())
