"""All of Poolwatch's PromQL. Each query returns several signals, and the time of the scrape that they come from."""

from collections.abc import Callable
from dataclasses import dataclass

from flowcontrol.prometheus.promql import Dialect
from flowcontrol.prometheus.window import GRID_SECONDS

NEW, OLD = "llm_d_epp_", "inference_extension_"
SATURATION_METRICS = (f"{NEW}flow_control_pool_saturation", f"{OLD}flow_control_pool_saturation")
SCRAPED = "scraped"
TOP_TENANTS = 8
SLOWEST_SECONDS = 20
"""For the histogram of waits, which costs Prometheus as much as all the rest."""
WAIT_BUCKETS = (0.0001, 0.0005, 0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)

_FLOW = (f"{NEW}flow_control_", f"{OLD}flow_control_")
_EPP_METRICS = (f"{NEW}info", f"{OLD}info", *SATURATION_METRICS)
_WAIT = "request_queue_duration_seconds"
_DISPATCHED = 'outcome="Dispatched"'
_READY = (f"{NEW}ready_endpoints", "inference_pool_ready_pods")
_PER_ENDPOINT = {
    f"{NEW}per_endpoint_queue_size": f"{NEW}ready_endpoints",
    "inference_pool_per_pod_queue_size": "inference_pool_ready_pods",
}
_ENGINE = {
    "waiting": ("vllm:num_requests_waiting", "sglang:num_queue_reqs", "trtllm_num_requests_waiting"),
    "running": ("vllm:num_requests_running", "sglang:num_running_reqs", "trtllm_num_requests_running"),
    "kv": (
        "vllm:kv_cache_usage_perc",
        "vllm:gpu_cache_usage_perc",
        "sglang:token_usage",
        "trtllm_kv_cache_utilization",
    ),
}

Expression = Callable[[Dialect], str]


@dataclass(frozen=True)
class Signal:
    expression: Expression
    labels: tuple[str, ...] = ()


def _epp_scrape(d: Dialect) -> str:
    return d.scrape_time(*(metric for metric in _EPP_METRICS if d.old_names or metric.startswith(NEW)))


@dataclass(frozen=True)
class Query:
    name: str
    signals: dict[str, Signal]
    scrape_time: Expression = _epp_scrape
    latest_only: bool = False
    """Findings need no past of it, so the live window keeps one row."""
    every_seconds: int = GRID_SECONDS
    """How often the live window asks."""

    def text(self, dialect: Dialect) -> str:
        parts = {SCRAPED: self.scrape_time, **{name: signal.expression for name, signal in self.signals.items()}}
        return " or ".join(f'label_replace({part(dialect)},"signal","{name}","","")' for name, part in parts.items())


def _gauge(*metrics: str, labels: tuple[str, ...] = ()) -> Signal:
    return Signal(lambda d: d.first(*(d.by("max", d.series(metric), *labels) for metric in metrics)), labels)


def _sum(*metrics: str, labels: tuple[str, ...] = ()) -> Signal:
    return Signal(lambda d: d.first(*(d.total(d.series(metric), *labels) for metric in metrics)), labels)


def _mean(*histograms: str, only: tuple[str, ...] = ()) -> Signal:
    def mean(d: Dialect, histogram: str) -> str:
        return "/".join(d.by("sum", d.rate(f"{histogram}_{part}", *only), "priority") for part in ("sum", "count"))

    return Signal(lambda d: d.peak(d.first(*(mean(d, histogram) for histogram in histograms)), 60), ("priority",))


def _queued(suffix: str) -> Signal:
    def queued(d: Dialect, flow: str) -> str:
        plain = d.step != GRID_SECONDS
        return d.total(
            d.series(flow + suffix) if plain else d.latest(flow + suffix, f"{flow}pool_saturation"), "priority"
        )

    return Signal(lambda d: d.peak(d.first(*(queued(d, flow) for flow in _FLOW))), ("priority",))


def _saturation(d: Dialect, wrap: str = "{}") -> str:
    return d.first(*(d.by("max", wrap.format(d.series(m)), "stage", "inference_pool") for m in SATURATION_METRICS))


def _wait_p99(d: Dialect) -> str:
    buckets = d.first(*(d.by("sum", d.rate(f"{flow}{_WAIT}_bucket", _DISPATCHED), "priority", "le") for flow in _FLOW))
    return f"histogram_quantile(0.99,{buckets})"


def _recent(d: Dialect) -> str:
    """Priorities whose band may not have been collected yet: 25 minutes on a router, surely 15 on GIE."""
    counts = zip((d.series(f"{flow}{_WAIT}_count") for flow in _FLOW), ("25m", "15m"), strict=True)
    return d.first(
        *(d.by("group", f"{count}>0 unless {count}=={count} offset {ago}", "priority") for count, ago in counts)
    )


def _known_endpoints(d: Dialect) -> str:
    endpoints = (d.latest(metric, witness) for metric, witness in _PER_ENDPOINT.items())
    return d.first(
        *(d.by("count", d.by("group", each, "model_server_endpoint,model_server_pod")) for each in endpoints)
    )


def _top_tenant(d: Dialect) -> str:
    # Every build has the old name of this gauge. The floor keeps a near-empty queue from naming a new tenant each time.
    queues = d.total(d.series(f"{OLD}flow_control_queue_size"), "fairness_id")
    return f"{queues}/on({d.target})group_left()({d.by('sum', queues)}>=10)>0.6"


def _requests_by_tenant(d: Dialect, function: str, span: str, *labels: str) -> str:
    metrics = (f"{_FLOW[0]}{_WAIT}_count", f"{NEW}request_total", f"{_FLOW[1]}{_WAIT}_count")
    return d.first(*(d.total(f"{function}({d.series(metric)}{span})", *labels) for metric in metrics))


def _tenants(d: Dialect) -> str:
    busiest = _requests_by_tenant(d, "increase", f"[{d.range_seconds}s] @ end()", "fairness_id")
    return f"({_tenant_total(d, 'fairness_id')}) and topk by({d.target})({TOP_TENANTS},{busiest})"


def _tenant_total(d: Dialect, *labels: str) -> str:
    return _requests_by_tenant(d, "rate", f"[{max(120, d.step)}s]", *labels)


def _engine_metrics(figure: str) -> list[str]:
    """Some pipelines rewrite the colon."""
    return list(dict.fromkeys(name for metric in _ENGINE[figure] for name in (metric, metric.replace(":", "_"))))


def _engine(figure: str, function: str) -> Signal:
    def per_pod(d: Dialect) -> str:
        either = " or ".join(map(d.series, _engine_metrics(figure)))
        return d.by(function, d.by("max", either, "instance,engine,model_name"))

    return Signal(per_pod)


SATURATION = Query(
    "saturation",
    {
        "saturation": Signal(_saturation, ("stage", "inference_pool", "origin")),
        "saturation_peak": Signal(lambda d: _saturation(d, f"max_over_time({{}}[{d.step}s])"), ("stage",)),
    },
)
"""For long ranges only. On the fine grid this table is filled from raw samples."""

QUEUE = Query("queue", {"queued": _queued("queue_size")})
_REQUESTS = _sum(f"{NEW}request_total", "inference_objective_request_total", labels=("priority",))
TRAFFIC = Query(
    "traffic",
    {
        "outcomes": _sum(
            f"{NEW}flow_control_requests_total",
            *(f"{flow}{_WAIT}_count" for flow in _FLOW),
            labels=("priority", "outcome"),
        ),
        "errors": _sum(
            f"{NEW}request_error_total", "inference_objective_request_error_total", labels=("priority", "error_code")
        ),
        "scheduled": Signal(
            lambda d: (
                f"({_REQUESTS.expression(d)}) unless on({d.target}) ({' or '.join(map(d.series, SATURATION_METRICS))})"
            ),
            ("priority",),
        ),
        "revoked": _sum(f"{NEW}flow_control_revocations_total"),
    },
)
POOL = Query(
    "pool",
    {
        "ready": _gauge(*_READY, labels=("name",)),
        "known": Signal(_known_endpoints),
        "stale": _gauge(f"{NEW}flow_control_stale_endpoints"),
        "leader": _gauge("leader_election_master_status"),
    },
)
LOAD = Query(
    "load",
    {
        "in_flight": _sum(f"{NEW}request_running", "inference_objective_running_requests"),
        "engine_waiting": _gauge(f"{NEW}average_queue_size", "inference_pool_average_queue_size"),
        "engine_running": _gauge(f"{NEW}average_running_requests", "inference_pool_average_running_requests"),
        "engine_kv": _gauge(f"{NEW}average_kv_cache_utilization", "inference_pool_average_kv_cache_utilization"),
    },
)
BUILD = Query(
    "build",
    {
        "new_names": _gauge(f"{NEW}info"),
        "old_names": _gauge(f"{OLD}info"),
        "router_0_10": Signal(
            lambda d: d.by(
                "group", f"{d.series(f'{NEW}std_dev_queue_size')} or {d.series(f'{_FLOW[0]}requests_total')}"
            )
        ),
        "bands": Signal(
            lambda d: d.by("group", d.series(f"{_FLOW[0]}capacity_utilization_requests"), "priority"), ("priority",)
        ),
        "recent": Signal(_recent, ("priority",)),
    },
    latest_only=True,
    every_seconds=10,
)
WAITS = Query(
    "waits",
    {
        "wait_mean": _mean(*(flow + _WAIT for flow in _FLOW), only=(_DISPATCHED,)),
        "wait_p99": Signal(_wait_p99, ("priority",)),
    },
    latest_only=True,
    every_seconds=SLOWEST_SECONDS,
)
LATENCY = Query(
    "latency",
    {
        "latency_mean": _mean(f"{NEW}request_duration_seconds", "inference_objective_request_duration_seconds"),
        "ttft_mean": _mean(f"{NEW}request_ttft_seconds"),
    },
    latest_only=True,
    every_seconds=10,
)
BACKLOG = Query(
    "backlog",
    {"queued_bytes": _queued("queue_bytes"), "top_tenant": Signal(_top_tenant, ("fairness_id",))},
    latest_only=True,
)
FAILING = Query("failing", {}, lambda d: d.by("max", f"timestamp({d.series('up')}) and {d.series('up')}==0"))

TENANTS = Query("tenants", {"tenant_rate": Signal(_tenants, ("fairness_id",)), "tenant_total": Signal(_tenant_total)})
ENDPOINTS = Query(
    "endpoints",
    {
        "endpoint_queue": Signal(
            lambda d: d.peak(
                d.first(*(d.by("max", d.series(m), "model_server_endpoint,model_server_pod") for m in _PER_ENDPOINT))
            ),
            ("model_server_endpoint", "model_server_pod"),
        ),
        "cycle_mean": _mean(*(f"{flow}dispatch_cycle_duration_seconds" for flow in _FLOW)),
    },
)
ENGINE = Query(
    "engine",
    {"waiting": _engine("waiting", "sum"), "running": _engine("running", "sum"), "kv": _engine("kv", "max")},
    lambda d: d.scrape_time(*_engine_metrics("waiting")),
)

LIVE = (QUEUE, TRAFFIC, POOL, LOAD, BUILD, BACKLOG, FAILING, LATENCY, WAITS)
"""Asked for the whole fleet, once for each new point of the grid."""
DETAIL = (TENANTS, ENDPOINTS)
"""Asked for one pool, on demand. ENGINE is too, of its model servers."""


def promql(signal: str, dialect: Dialect) -> str:
    """What an operator can paste into Prometheus to see a signal."""
    if signal == FAILING.name:
        return dialect.series("up")
    query = next(query for query in (SATURATION, *LIVE) if signal in query.signals)
    return query.signals[signal].expression(dialect)


def any_epp_series(dialect: Dialect) -> str:
    return f"topk(500,{' or '.join(map(dialect.series, _EPP_METRICS))})"


def epps_with_only_old_names(dialect: Dialect) -> str:
    new, old = (
        " or ".join(
            dialect.by("group", f"last_over_time({dialect.series(metric)}[5m])")
            for metric in _EPP_METRICS
            if metric.startswith(prefix)
        )
        for prefix in (NEW, OLD)
    )
    return f"count(({old}) unless on({dialect.target}) ({new}))"
