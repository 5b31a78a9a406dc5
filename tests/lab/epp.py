"""A stand-in for an EPP's /metrics. A real EPP needs a gateway and model servers, so its series are imitated."""

import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

NEW = "llm_d_epp_"
OLD = "inference_extension_"
DISPATCHED = "Dispatched"
_BUCKETS = (0.0001, 0.0005, 0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, float("inf"))
_BYTES_PER_REQUEST = 400
_SERVICE_SECONDS = 2


class Sample(NamedTuple):
    name: str
    labels: str
    value: float


class Outcome(NamedTuple):
    """How many requests of a priority have ended in one way so far, and how long they waited in all."""

    priority: int
    name: str
    requests: int
    waited_seconds: float


@dataclass
class Counts:
    """What an EPP has counted since it started."""

    ended: Counter = field(default_factory=Counter)
    """Requests, by priority and outcome."""
    waited: Counter = field(default_factory=Counter)
    """Seconds in the queue, likewise."""
    failed: Counter = field(default_factory=Counter)
    """Requests, by priority and error code."""


@dataclass
class Epp:
    """One EPP replica. Its fields say what it is doing now; its counters grow from one scrape to the next."""

    namespace: str
    pool: str = "qwen"
    pod: str = "qwen-epp-0"
    build: str = "main"
    """main, router-0.9, gie-1.5, or newest, which has none of the old names."""
    bands: tuple = ()
    """The priorities that it has a gauge of each band for."""
    flow_control: bool = True
    saturation: float = 0.2
    stages: dict = field(default_factory=dict)
    queued: dict = field(default_factory=dict)
    rates: dict = field(default_factory=lambda: {(100, DISPATCHED): 2, (-10, DISPATCHED): 1})
    """Requests a second, by priority and outcome."""
    errors: dict = field(default_factory=dict)
    """Likewise by priority and error code, besides those that the outcomes make."""
    wait: float = 0.002
    endpoints: int = 2
    unreachable: int = 0
    running: float = 2
    waiting: float = 0
    kv_cache: float = 0.2
    leader: int | None = None
    tenants: int = 1
    up: bool = True
    labels: dict = field(default_factory=dict)
    """Target labels that replace the usual ones; None removes one."""
    split: tuple[str, dict] | None = None
    """A label that a later build might add, and the share of the requests that has each of its values."""
    reports_routing: bool = False
    """Whether it exports its picks, evenly spread, and the requests in flight."""
    counts: Counts = field(default_factory=Counts)
    scraped_at: float | None = None

    def set(self, **changes):
        vars(self).update(changes)

    @property
    def target_labels(self):
        usual = {"namespace": self.namespace, "pod": self.pod, "instance": f"{self.namespace}.{self.pod}:9090"}
        labels = usual | self.labels
        return {name: value for name, value in labels.items() if value is not None}

    @property
    def _has_only_old_names(self):
        return self.build == "gie-1.5"

    @property
    def _is_after_0_10(self):
        return self.build in ("main", "newest")

    def scrape(self, now):
        """Yields every Sample that /metrics would hold."""
        self.count_until(now)
        for sample in self._samples():
            yield from self._parts(sample)

    def _parts(self, sample):
        is_about_requests = "flow_control" in sample.name or "request" in sample.name or "attempts" in sample.name
        if self.split is None or not is_about_requests or "average" in sample.name:
            yield sample
            return
        label, shares = self.split
        for value, share in shares.items():
            labels = ",".join(filter(None, [sample.labels, f'{label}="{value}"']))
            # Saturation is no sum: the busiest part has the pool's figure.
            whole = max(shares.values()) if "saturation" in sample.name else 1
            yield Sample(sample.name, labels, sample.value * (share / whole))

    def _samples(self):
        prefixes = {"gie-1.5": (OLD,), "newest": (NEW,)}.get(self.build, (OLD, NEW))
        for priority in self.bands:
            yield Sample(f"{NEW}flow_control_capacity_utilization_requests", f'priority="{priority}"', 0)
        for prefix in prefixes:
            yield Sample(f"{prefix}info", "", 1)
            if self.flow_control:
                yield from self._saturation(f"{prefix}flow_control_")
                yield from self._queues(f"{prefix}flow_control_")
                yield from self._waits(f"{prefix}flow_control_")
        if self.leader is not None:
            yield Sample("leader_election_master_status", "", self.leader)
        is_silent_standby = self.leader == 0 and self.build == "router-0.9"
        if not is_silent_standby:
            yield from self._endpoints()
        yield from self._requests()
        yield from self._errors()
        if self.reports_routing:
            yield from self._routing()

    def count_until(self, now):
        elapsed = now - (self.scraped_at or now)
        self.scraped_at = now
        for (priority, outcome), rate in self.rates.items():
            requests = rate * elapsed
            self.counts.ended[priority, outcome] += requests
            self.counts.waited[priority, outcome] += requests * self.wait
            if outcome != DISPATCHED:
                self.counts.failed[priority, "ResourceExhausted"] += requests
        for (priority, code), rate in self.errors.items():
            self.counts.failed[priority, code] += rate * elapsed

    def _outcomes(self):
        """As in a real EPP, a counter has no series until it has counted something."""
        for (priority, name), requests in self.counts.ended.items():
            if requests >= 1:
                yield Outcome(priority, name, int(requests), self.counts.waited[priority, name])

    def _saturation(self, prefix):
        name = f"{prefix}pool_saturation"
        pool = f'inference_pool="{self.pool}"'
        if not self._is_after_0_10:
            yield Sample(name, pool, self.saturation)
            return
        stages = {"effective": self.saturation, "decode": self.saturation} | self.stages
        for stage, value in stages.items():
            yield Sample(name, f'{pool},stage="{stage}"', value)

    def _queues(self, prefix):
        priorities = {*self.queued, *(outcome.priority for outcome in self._outcomes())}
        for priority in priorities:
            # The queue is dealt out evenly among the tenants.
            each, left_over = divmod(int(self.queued.get(priority, 0)), self.tenants)
            for tenant in range(self.tenants):
                size = each + 1 if tenant < left_over else each
                labels = f'inference_pool="{self.pool}",priority="{priority}",fairness_id="tenant-{tenant}"'
                yield Sample(f"{prefix}queue_size", labels, size)
                yield Sample(f"{prefix}queue_bytes", labels, size * _BYTES_PER_REQUEST)

    def _waits(self, prefix):
        histogram = f"{prefix}request_queue_duration_seconds"
        for outcome in self._outcomes():
            labels = f'inference_pool="{self.pool}",priority="{outcome.priority}",outcome="{outcome.name}"'
            if self._is_after_0_10 and prefix.startswith(NEW):
                yield Sample(f"{prefix}requests_total", labels, outcome.requests)
            labels += ',fairness_id="tenant-0"'
            yield Sample(f"{histogram}_count", labels, outcome.requests)
            yield Sample(f"{histogram}_sum", labels, outcome.waited_seconds)
            for bound in _BUCKETS:
                spelt = "+Inf" if bound == float("inf") else bound
                within = outcome.requests if self.wait <= bound else 0
                yield Sample(f"{histogram}_bucket", f'{labels},le="{spelt}"', within)

    def _endpoints(self):
        if self._has_only_old_names:
            prefix = "inference_pool_"
            noun = "pod"
        else:
            prefix = NEW
            noun = "endpoint"
        pool = f'name="{self.pool}"'
        yield Sample(f"{prefix}ready_{noun}s", pool, self.endpoints - self.unreachable)
        yield Sample(f"{prefix}average_queue_size", pool, self.waiting)
        yield Sample(f"{prefix}average_running_requests", pool, self.running)
        yield Sample(f"{prefix}average_kv_cache_utilization", pool, self.kv_cache)
        if self.build == "newest":
            yield Sample(f"{NEW}std_dev_queue_size", pool, 0)
        for index in range(self.endpoints):
            labels = f'{pool},model_server_{noun}="{self.pool}-vllm-{index}-rank-0"'
            yield Sample(f"{prefix}per_{noun}_queue_size", labels, self.waiting)

    def _requests(self):
        for outcome in self._outcomes():
            if outcome.name != DISPATCHED:
                continue
            labels = f'priority="{outcome.priority}"'
            if self._has_only_old_names:
                yield Sample("inference_objective_request_total", labels, outcome.requests)
                continue
            yield Sample(f"{NEW}request_total", labels, outcome.requests)
            seconds = _SERVICE_SECONDS * outcome.requests + outcome.waited_seconds
            for histogram in ("request_duration_seconds", "request_ttft_seconds"):
                yield Sample(f"{NEW}{histogram}_count", labels, outcome.requests)
                yield Sample(f"{NEW}{histogram}_sum", labels, seconds)

    def _routing(self):
        in_flight = "inference_objective_running_requests" if self._has_only_old_names else f"{NEW}request_running"
        yield Sample(in_flight, "", (self.running + self.waiting) * self.endpoints)
        prefix = OLD if self._has_only_old_names else NEW
        pod_label = "pod_name" if self._has_only_old_names else "endpoint_name"
        dispatched = sum(outcome.requests for outcome in self._outcomes() if outcome.name == DISPATCHED)
        for index in range(self.endpoints):
            labels = f'status="success",{pod_label}="{self.pool}-vllm-{index}",port="8000"'
            yield Sample(f"{prefix}scheduler_attempts_total", labels, dispatched / self.endpoints)

    def _errors(self):
        by_labels = Counter()
        for (priority, code), requests in self.counts.failed.items():
            if requests < 1:
                continue
            labels = f'error_code="{code}"'
            if not self._has_only_old_names:
                labels += f',priority="{priority}",fairness_id="tenant-0"'
            by_labels[labels] += int(requests)
        prefix = "inference_objective_" if self._has_only_old_names else NEW
        for labels, requests in by_labels.items():
            yield Sample(f"{prefix}request_error_total", labels, requests)


class Exporter(ThreadingHTTPServer):
    """Serves each Epp under a path of its own."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.epps = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def targets(self):
        address = f"127.0.0.1:{self.server_port}"
        return [
            {"targets": [address], "labels": epp.target_labels | {"__metrics_path__": f"/{n}"}}
            for n, epp in enumerate(self.epps)
        ]

    def before_scrape(self, epp):
        """A subclass may change the EPP here."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        epp = self.server.epps[int(self.path[1:])]
        self.server.before_scrape(epp)
        body = "".join(f"{name}{{{labels}}} {value}\n" for name, labels, value in epp.scrape(time.time())).encode()
        self.send_response(200 if epp.up else 401)
        self.send_header("Content-Type", "text/plain; version=0.0.4")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
