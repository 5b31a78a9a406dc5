"""A stand-in for an EPP's /metrics. A real EPP needs a gateway and model servers, so its series are imitated."""

import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

NEW, OLD = "llm_d_epp_", "inference_extension_"
_BUCKETS = (0.0001, 0.0005, 0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, float("inf"))


@dataclass
class Epp:
    namespace: str
    pool: str = "qwen"
    pod: str = "qwen-epp-0"
    build: str = "main"
    """main, router-0.9 or gie-1.5."""
    flow_control: bool = True
    saturation: float = 0.2
    stages: dict = field(default_factory=dict)
    queued: dict = field(default_factory=dict)
    rates: dict = field(default_factory=lambda: {(100, "Dispatched"): 2, (-10, "Dispatched"): 1})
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
    counts: Counter = field(default_factory=Counter)
    scraped_at: float | None = None

    def set(self, **changes):
        vars(self).update(changes)

    @property
    def target_labels(self):
        labels = {
            "namespace": self.namespace,
            "pod": self.pod,
            "instance": f"{self.namespace}.{self.pod}:9090",
        } | self.labels
        return {name: value for name, value in labels.items() if value is not None}

    def scrape(self, now):
        """Series as (name, labels, value)."""
        elapsed, self.scraped_at = now - (self.scraped_at or now), now
        for key, rate in self.rates.items():
            self.counts[key] += rate * elapsed
            self.counts["waited", *key] += rate * elapsed * self.wait
            self.counts["error", key[0], "ResourceExhausted"] += rate * elapsed * (key[1] != "Dispatched")
        for key, rate in self.errors.items():
            self.counts["error", *key] += rate * elapsed
        for prefix in (OLD,) if self.build == "gie-1.5" else (OLD, NEW):
            yield f"{prefix}info", "", 1
            yield from self._flow_control(f"{prefix}flow_control_") if self.flow_control else ()
        if self.leader is not None:
            yield "leader_election_master_status", "", self.leader
        if not (self.leader == 0 and self.build == "router-0.9"):
            yield from self._pool()
        yield from self._requests()

    def _outcomes(self):
        return [(key, int(count)) for key, count in self.counts.items() if len(key) == 2 and count >= 1]

    def _flow_control(self, flow):
        pool = f'inference_pool="{self.pool}"'
        stages = {"effective": self.saturation, "decode": self.saturation} | self.stages if self.build == "main" else {}
        for stage, value in stages.items():
            yield f"{flow}pool_saturation", f'{pool},stage="{stage}"', value
        if not stages:
            yield f"{flow}pool_saturation", pool, self.saturation
        for priority in {*self.queued, *(key[0] for key, _ in self._outcomes())}:
            for tenant in range(self.tenants):
                size = len(range(tenant, int(self.queued.get(priority, 0)), self.tenants))
                labels = f'{pool},priority="{priority}",fairness_id="tenant-{tenant}"'
                yield f"{flow}queue_size", labels, size
                yield f"{flow}queue_bytes", labels, size * 400
        for (priority, outcome), count in self._outcomes():
            labels = f'{pool},priority="{priority}",outcome="{outcome}"'
            if self.build == "main" and flow.startswith(NEW):
                yield f"{flow}requests_total", labels, count
            labels, name = f'{labels},fairness_id="tenant-0"', f"{flow}request_queue_duration_seconds"
            yield f"{name}_count", labels, count
            yield f"{name}_sum", labels, self.counts["waited", priority, outcome]
            yield from (
                (f"{name}_bucket", f'{labels},le="{"+Inf" if le > 60 else le}"', count * (le >= self.wait))
                for le in _BUCKETS
            )

    def _pool(self):
        old, name = self.build == "gie-1.5", f'name="{self.pool}"'
        prefix = "inference_pool_" if old else NEW
        yield prefix + ("ready_pods" if old else "ready_endpoints"), name, self.endpoints - self.unreachable
        yield f"{prefix}average_queue_size", name, self.waiting
        yield f"{prefix}average_running_requests", name, self.running
        yield f"{prefix}average_kv_cache_utilization", name, self.kv_cache
        for index in range(self.endpoints):
            series, label = ("per_pod_queue_size", "pod") if old else ("per_endpoint_queue_size", "endpoint")
            yield prefix + series, f'{name},model_server_{label}="{self.pool}-vllm-{index}-rank-0"', self.waiting

    def _requests(self):
        prefix = "inference_objective_" if self.build == "gie-1.5" else NEW
        for (priority, outcome), count in self._outcomes():
            if outcome == "Dispatched":
                labels = f'priority="{priority}"'
                yield f"{prefix}request_total", labels, count
                for histogram in ("request_duration_seconds", "request_ttft_seconds") if prefix == NEW else ():
                    yield f"{NEW}{histogram}_count", labels, count
                    yield f"{NEW}{histogram}_sum", labels, 2 * count + self.counts["waited", priority, outcome]
        errors = Counter()
        for key, count in self.counts.items():
            if key[0] == "error" and count >= 1:
                errors[f'error_code="{key[2]}"' + (f',priority="{key[1]}"' if prefix == NEW else "")] += int(count)
        yield from ((f"{prefix}request_error_total", labels, count) for labels, count in errors.items())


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
        pass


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
