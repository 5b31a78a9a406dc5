"""Has `poolwatch doctor` read one pool as the pages do. It sends their requests."""

from collections.abc import Iterator, Mapping

from dashboard.snapshot import Snapshot
from dashboard.sources.cluster import ClusterSource
from flowcontrol import tenant_ids
from flowcontrol.history import requests
from flowcontrol.history.timeline import Timeline
from flowcontrol.history.why import lookback
from flowcontrol.prometheus import doctor, signals
from flowcontrol.prometheus.promql import PIECE_SECONDS, RATE_SECONDS
from flowcontrol.prometheus.request import Request, Tenants
from flowcontrol.prometheus.signals import Query
from flowcontrol.prometheus.window import LIVE_SECONDS
from flowcontrol.review import blocks, sweep, tally, totals
from flowcontrol.review.usage import counting
from flowcontrol.spans import Span
from flowcontrol.tenants import search
from flowcontrol.whatif import mix
from pools.doctor import Check

_LINK = "Pages"
_LONG_RANGE_SECONDS = PIECE_SECONDS + 3600
"""A range of this length is read with other queries than a short one."""


def check(source: ClusterSource, snapshot: Snapshot) -> Iterator[Check]:
    """Tries the pages' requests on the pool with most to read, since those about absent pods are left out."""
    pools = [pool for _, pool in sorted(snapshot.pools.items()) if pool.status.replicas]
    if not pools:
        yield Check("note", _LINK, "their queries were not tried, since no pool has series")
        return
    facts = max(pools, key=lambda pool: (bool(pool.facts.pods), len(pool.status.replicas))).facts
    has_failed = False
    for subject, asked in _requests(Timeline(facts), source.now()).items():
        if problem := next(filter(None, (source.read(request).problem for request in asked)), ""):
            has_failed = True
            yield Check("fail", _LINK, f"{subject} of {facts.key}: {problem}", doctor.WHEN_PARTIAL)
    if has_failed:
        return
    if facts.pods:
        yield Check("ok", _LINK, f"Prometheus answers every query of theirs, as tried on {facts.key}")
    else:
        yield Check("note", _LINK, f"their queries of model servers were not tried, since {facts.key} has none")


def _requests(timeline: Timeline, now: float) -> Mapping[str, list[Request]]:
    facts = timeline.latest
    short = Span(now - LIVE_SECONDS, now)
    spans = (short, Span(now - _LONG_RANGE_SECONDS, now))
    scope = requests.scope(timeline)

    def of_the_pool(*queries: Query) -> list[Request]:
        return [Request(queries, short, scope, RATE_SECONDS, Tenants((tenant_ids.NO_ID,)))]

    of_tenants = (
        signals.TENANT_COUNTS,
        signals.TENANT_WAITS,
        signals.TENANT_TTFT,
        signals.TENANT_PAST,
        signals.MODEL_COUNTS,
    )
    return {
        "the history": [requests.history(timeline, span) for span in spans],
        "the latency": [requests.timings(timeline, requests.EVERY_CHARTED_TIMING, span) for span in spans],
        "the pods' load": [requests.pod_load(facts, span) for span in spans],
        "the engine's fit": [requests.engine_work(facts, short), *of_the_pool(*mix.QUERIES)],
        "the causes": of_the_pool(*lookback.QUERIES),
        "the tenants": [
            *of_the_pool(*of_tenants),
            search.request(tenant_ids.NO_ID, [facts.namespace], now, exact=False),
        ],
        "the incidents": of_the_pool(
            *(
                signals.PRESENCE,
                *sweep.SIGNS,
                sweep.ENDINGS,
                sweep.PLUGINS,
                sweep.ERRORS,
                *sweep.FOLLOW_UPS,
                sweep.PACE,
            ),
            *blocks.AT_EACH_SCRAPE,
            *blocks.AT_EACH_LOOK,
        ),
        "the goals": of_the_pool(*totals.TIMINGS, totals.DURATIONS, tally.QUERY),
        "the capacity": [requests.usage(timeline, short)],
        "the usage": of_the_pool(counting.BY_TENANT),
    }
