"""Has `poolwatch doctor` read one pool as the pages do. It calls their readers, and so sends their queries."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

from dashboard.snapshot import Snapshot
from dashboard.sources.cluster import ClusterSource
from flowcontrol import tenant_ids
from flowcontrol.history.latency import reads as timing_reads
from flowcontrol.history.latency.reads import TimingRead
from flowcontrol.history.timeline import Timeline
from flowcontrol.prometheus import doctor, review_expressions, signals
from flowcontrol.prometheus.client import PrometheusError
from flowcontrol.prometheus.fetch import Prometheus
from flowcontrol.prometheus.promql import RATE_SECONDS, TIMESTAMP_SECONDS
from flowcontrol.prometheus.tenant_reads import TenantRead, TenantSearch
from flowcontrol.prometheus.window import LIVE_SECONDS, Window
from flowcontrol.review.sweep import Sweep
from flowcontrol.review.totals import Reading
from flowcontrol.spans import Span
from pools.doctor import Check
from pools.errors import Unavailable

_LINK = "Pages"
_LONG_RANGE_SECONDS = TIMESTAMP_SECONDS + 3600
"""A range of this length is read with other queries than a short one."""

_Read = Callable[[], object]


def check(source: ClusterSource, prometheus: Prometheus, snapshot: Snapshot) -> Iterator[Check]:
    """It takes the pool with most to read, since a reader leaves out the queries about pods that are not there."""
    pools = [pool for _, pool in sorted(snapshot.pools.items()) if pool.status.replicas]
    if not pools:
        yield Check("note", _LINK, "their queries were not tried, since no pool has series")
        return
    facts = max(pools, key=lambda pool: (bool(pool.facts.pods), len(pool.status.replicas))).facts
    has_failed = False
    for subject, reads in _reads(source, prometheus, Timeline(facts)).items():
        if problem := next(filter(None, map(_problem, reads)), ""):
            has_failed = True
            yield Check("fail", _LINK, f"{subject} of {facts.key}: {problem}", doctor.WHEN_PARTIAL)
    if has_failed:
        return
    if facts.pods:
        yield Check("ok", _LINK, f"Prometheus answers every query of theirs, as tried on {facts.key}")
    else:
        yield Check("note", _LINK, f"their queries of model servers were not tried, since {facts.key} has none")


def _reads(source: ClusterSource, prometheus: Prometheus, timeline: Timeline) -> Mapping[str, list[_Read]]:
    facts = timeline.latest
    now = source.now()
    short = Span(now - LIVE_SECONDS, now)
    spans = (short, Span(now - _LONG_RANGE_SECONDS, now))
    stretch = Span(short.start, short.end)
    namespaces = frozenset([facts.namespace])
    epps = tuple(replica.name for replica in facts.replicas)
    timings = [TimingRead.of_range(timing_reads.EVERYTHING, timeline, span.start, span.end) for span in spans]
    tenants = [
        TenantRead(query, (facts.key,), epps, now, now, tenants=(tenant_ids.NO_ID,)) for query in signals.PER_TENANT
    ]
    review = source.review
    return {
        "the history": [partial(source.history, timeline, span) for span in spans],
        "the latency": [partial(source.timings, timeline, asked) for asked in timings],
        "the pods' load": [partial(source.pod_load, facts, span) for span in spans],
        "the engine's fit": [partial(source.engine_work, facts, short)],
        "the causes": [partial(next, iter(source.pasts(facts, now)))],
        "the tenants": [
            *(partial(source.tenant_series, asked) for asked in tenants),
            partial(source.find_tenants, TenantSearch(tenant_ids.NO_ID, namespaces, now)),
        ],
        "the incidents": [
            partial(review.sweep, namespaces, stretch),
            partial(_served, prometheus, namespaces, now),
            partial(review.harm, facts, epps, stretch),
        ],
        "the goals": [partial(review.totals, [facts], stretch)],
        "the capacity": [partial(review.usage, timeline, stretch)],
    }


def _served(prometheus: Prometheus, namespaces: frozenset[str], at: float) -> object:
    """A sweep asks this only where it has found signs of harm."""
    return prometheus.values(review_expressions.served(prometheus.dialect.within(namespaces), RATE_SECONDS), at)


def _problem(read: _Read) -> str:
    try:
        answer = read()
    except (PrometheusError, Unavailable) as error:
        return str(error)
    return answer.problem if isinstance(answer, Window | Sweep | Reading) else ""
