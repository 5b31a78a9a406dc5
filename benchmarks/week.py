"""A week of a fleet's series, with incidents at known times.

Each pool has three bands with a tenant each, and is scraped every 30 s. Only the series that a list of incidents reads
are written: Prometheus does not touch the others for it.
"""

import math
import random
from typing import NamedTuple

from benchmarks import exporter
from tests.lab.epp import NEW

SCRAPE_SECONDS = 30
SECONDS = 7 * 86_400
INCIDENTS_FOR_100_POOLS = 30
RATES = {100: 3, 0: 2, -10: 1}
LOST_PER_SECOND = 2
# The length that Prometheus would have compacted its blocks to by then.
BLOCK_SECONDS = 18 * 3600


class Staged(NamedTuple):
    pool: int
    start: int
    end: int


def incidents(pools, end):
    """At most one for each pool, of 5 to 40 minutes, spread evenly over the week and over the pools."""
    chance = random.Random(1)
    count = pools * INCIDENTS_FOR_100_POOLS // 100
    staged = []
    for index, turn in enumerate(chance.sample(range(count), count)):
        start = (end - SECONDS * (turn + 0.5) / count) // SCRAPE_SECONDS * SCRAPE_SECONDS
        staged.append(Staged(index * pools // count, int(start), int(start) + 60 * chance.randrange(5, 41)))
    return staged


def fill(prometheus, pools, end):
    staged = {each.pool: each for each in incidents(pools, end)}
    first = (end - SECONDS) // SCRAPE_SECONDS * SCRAPE_SECONDS
    for block in range(first // BLOCK_SECONDS, end // BLOCK_SECONDS + 1):
        times = range(max(first, block * BLOCK_SECONDS), min(end, (block + 1) * BLOCK_SECONDS), SCRAPE_SECONDS)
        lines = (text for index in range(pools) for text in _pool(index, staged.get(index), first, times))
        prometheus.fill(lines, "--max-block-duration=18h", markers=False)


def _pool(index, incident, first, times):
    namespace, name = exporter.key(index)
    pod = f"{name}-epp-0"
    start, end = incident[1:] if incident else (math.inf, math.inf)
    chance = random.Random(f"{index} {times.start}")

    def series(metric, labels, values):
        head = f'{NEW}{metric}{{namespace="{namespace}",pod="{pod}",instance="{namespace}.{pod}:9090"{labels}}}'
        return "".join(f"{head} {value} {time}\n" for time, value in zip(times, values, strict=True) if value != "")

    def counted(rate):
        """It is uneven from scrape to scrape, as a real counter is, which costs Prometheus more to decode."""
        return [rate * (time - first) + int(20 * chance.random()) for time in times]

    harmed = [start < time <= end for time in times]
    saturation = [0.6 if is_harmed else round(chance.uniform(0.1, 0.45), 3) for is_harmed in harmed]
    yield series("info", "", [1] * len(times))
    yield series("flow_control_pool_saturation", f',inference_pool="{name}",stage="effective"', saturation)
    yield series("ready_endpoints", f',name="{name}"', [exporter.PODS_PER_POOL] * len(times))
    yield series("average_queue_size", f',name="{name}"', [0] * len(times))
    for priority, rate in RATES.items():
        flow = f',priority="{priority}",fairness_id="tenant-{priority}"'
        served = counted(rate)
        yield series("request_total", flow, served)
        yield series("flow_control_request_queue_duration_seconds_count", f'{flow},outcome="Dispatched"', served)
        yield series("flow_control_queue_size", flow, [30 * (is_harmed and priority < 0) for is_harmed in harmed])
    lost = [LOST_PER_SECOND * (min(time, end) - start) if time > start else "" for time in times]
    yield series("flow_control_request_queue_duration_seconds_count", f'{flow},outcome="EvictedTTL"', lost)
    yield series("request_error_total", f'{flow},error_code="ResourceExhausted"', lost)
