"""A pool's past as a plain list of requests, and the series that its EPP would have exported of them."""

import random
from bisect import bisect_right
from collections import Counter
from typing import NamedTuple

NEW = "llm_d_epp_"
SECONDS = 2700
FLOOD = 900, 2100
_WAITS = f"{NEW}flow_control_request_queue_duration_seconds"


class Request(NamedTuple):
    second: float
    tenant: str
    priority: int
    ending: str
    """An outcome of the EPP's, or "failed" for an error after dispatch."""


class History:
    """One tenant floods band 0. Meanwhile band 100 fails after dispatch, the EPP restarts, and scrapes are missed."""

    def __init__(self, seed):
        chance = random.Random(seed)
        self.namespace = f"seed-{seed}"
        self.interval = (10, 15, 30)[seed % 3]
        # Just after a scrape, so that every request is in some scrape.
        self.restart = chance.randrange(1320, 1500, self.interval)
        self.pods = "qwen-epp-old" if seed % 2 else "qwen-epp-0", "qwen-epp-0"
        gap = chance.randrange(1680, 1800, self.interval)
        self.gap = gap, gap + 150
        self.scrapes = [at for at in range(0, SECONDS + 1, self.interval) if not gap < at < self.gap[1]]
        self.failing_from = chance.randrange(1020, 1200)
        self.requests = sorted(self._requests(chance))

    def _requests(self, chance):
        for second in range(SECONDS):
            is_flood = FLOOD[0] <= second < FLOOD[1]
            is_failing = self.failing_from <= second < FLOOD[1]
            for tenant, priority, count in ("app", 100, 2), ("docs", 0, 2), ("bulk", 0, 12 if is_flood else 1):
                for _ in range(count):
                    ending = "Dispatched"
                    if priority == 0 and is_flood and chance.random() < 0.6:
                        ending = chance.choice(["RejectedCapacity", "EvictedTTL"])
                    if priority == 100 and is_failing and chance.random() < 0.5:
                        ending = "failed"
                    yield Request(second + chance.uniform(0.01, 0.99), tenant, priority, ending)

    def between(self, start, end):
        first, last = (bisect_right(self.requests, at, key=lambda each: each.second) for at in (start, end))
        return self.requests[first:last]

    def lost(self, start, end, by):
        """The plain count that every page is held against."""
        return Counter(getattr(each, by) for each in self.between(start, end) if each.ending != "Dispatched")

    def lines(self, start):
        """OpenMetrics lines. As in a real EPP, a counter has no series before its first event."""
        counters, counted_until = Counter(), 0
        for second in self.scrapes:
            if counted_until == self.restart:
                counters.clear()
            for request in self.between(counted_until, second):
                counters.update(_counted_by(request))
            counted_until = second
            pod = self.pods[second > self.restart]
            target = f'namespace="{self.namespace}",pod="{pod}",instance="{pod}:9090"'
            for (name, labels), value in (*_gauges(FLOOD[0] < second <= FLOOD[1]).items(), *counters.items()):
                yield f"{name}{{{target}{labels}}} {value} {start + second:.3f}\n"


def _counted_by(request):
    band = f',priority="{request.priority}"'
    flow = f'{band},fairness_id="{request.tenant}"'
    outcome = "Dispatched" if request.ending == "failed" else request.ending
    yield f"{NEW}flow_control_requests_total", f'{band},outcome="{outcome}"'
    yield f"{_WAITS}_count", f'{flow},outcome="{outcome}"'
    if outcome == "Dispatched":
        yield f"{NEW}request_total", flow
    if request.ending != "Dispatched":
        code = "Internal" if request.ending == "failed" else "ResourceExhausted"
        yield f"{NEW}request_error_total", f'{flow},error_code="{code}"'


def _gauges(is_flood):
    return {
        ("up", ""): 1,
        (f"{NEW}info", ""): 1,
        (f"{NEW}flow_control_pool_saturation", ',inference_pool="qwen",stage="effective"'): 1.1 if is_flood else 0.3,
        (f"{NEW}ready_endpoints", ',name="qwen"'): 2,
        (f"{NEW}average_running_requests", ',name="qwen"'): 8 if is_flood else 2,
        (f"{NEW}average_queue_size", ',name="qwen"'): 0,
    }
