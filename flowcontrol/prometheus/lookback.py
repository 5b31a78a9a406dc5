"""Reads the past that a pool in trouble is compared with: the recent past finely, and the distant past coarsely."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from flowcontrol.prometheus import demand, overlap, signals
from flowcontrol.prometheus.client import PrometheusError
from flowcontrol.prometheus.fetch import Prometheus
from flowcontrol.prometheus.names import TableName
from flowcontrol.prometheus.promql import Dialect
from flowcontrol.prometheus.window import Window
from pools.facts import PoolFacts


class Reach(NamedTuple):
    seconds: int
    step: int


REACHES = (Reach(20 * 60, 10), Reach(4 * 3600, 60), Reach(48 * 3600, 600))

# The list is repeated in each selector, and the URL must stay short enough for common proxies.
_LONGEST_ID_LIST = 150
_OF_EPPS = (signals.POOL, signals.LOAD)


def pasts(prometheus: Prometheus, pool: PoolFacts, end: float) -> Iterator[Window]:
    """One window, which reaches further back each time. Nothing is read before it is asked for."""
    past = Window()
    for reach in REACHES:
        try:
            past.overlay(_read(prometheus, pool, end, reach))
        except PrometheusError as error:
            past.overlay(Window.failed(f"the pool's past cannot be read: {error}"))
        yield past


def _read(prometheus: Prometheus, pool: PoolFacts, end: float, reach: Reach) -> Window:
    start = end - reach.seconds
    epps = prometheus.pods_serving(pool.namespace, pool.name, start, end, (each.name for each in pool.replicas))
    epps = replace(prometheus.surveyed(epps, start, end), step=reach.step)
    window = prometheus.window(start, end, _OF_EPPS, epps, step=reach.step)
    window.overlay(_demand(prometheus, epps, start, end))
    if pool.pods:
        servers = prometheus.dialect.within([pool.namespace]).of_pods(pod.name for pod in pool.pods)
        window.overlay(prometheus.window(start, end, [signals.PACE], servers, step=reach.step))
    return window


def _demand(prometheus: Prometheus, epps: Dialect, start: float, end: float) -> Window:
    """Of each whole band, and of the few tenants that ask for most at the end."""
    top = {labels.get("fairness_id", "") for labels in prometheus.label_sets(epps.fitted(demand.top_tenants), end)}
    reads = [(query, epps) for query in signals.DEMAND_OF_BANDS]
    for tenants in epps.of_tenants_in_batches(sorted(filter(None, top)), _LONGEST_ID_LIST):
        reads += [(query, tenants) for query in signals.DEMAND_OF_TENANTS]
    answers = [overlap.start(partial(prometheus.grid, query, start, end, dialect)) for query, dialect in reads]
    window = Window()
    for answer in answers:
        for key, table in answer.result().items():
            window.table(key, TableName.DEMAND).merge(table, overwrite=True)
    return window.cut(start, end)
