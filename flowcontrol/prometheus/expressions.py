"""The PromQL of the live window and the charts. The table at the end gives that of every signal."""

import json
import math
from collections.abc import Iterable, Mapping
from functools import partial

from flowcontrol.prometheus import demand, latency_expressions, metrics, review_expressions, tenant_expressions
from flowcontrol.prometheus.label_values import DISPATCHED, STREAMED_BY_SGLANG, one_of, streamed_if_any
from flowcontrol.prometheus.metrics import GENERATIONS, NEW, OLD
from flowcontrol.prometheus.names import Signal
from flowcontrol.prometheus.promql import SIGNAL_LABEL, Dialect, Expression, rate_seconds
from flowcontrol.prometheus.window import GRID_SECONDS, LONGEST_SCRAPE_SECONDS

CLOCK = "time()"
TOP_TENANTS = 8
"""As many as one chart can show."""

# Enough to tell how a site labels its series, without listing a whole fleet.
_MOST_SAMPLE_SERIES = 500
# A near-empty queue would name a new top tenant at each scrape.
_LEAST_QUEUE_FOR_TOP_TENANT = 10
# Clearly more than half, so that two equal tenants do not take turns.
_TOP_TENANT_SHARE = 0.6
# A mean is already a rate over two minutes, so a long range need not look for its peaks more often.
_MEAN_PEAK_SECONDS = 60
# One sample a step can fall in time with a pool that swings, and see only its peaks. Each look lengthens the URL.
_LOOKS_PER_STEP = 6
# A prime, so that these looks drift through any cycle.
_QUEUE_LOOKS_PER_STEP = 17
# An idle band is collected after this long on a router, and surely no sooner than this on GIE.
_BAND_LIFETIME = {NEW: "25m", OLD: "15m"}

_ENDPOINT_LABELS = Signal.ENDPOINT_QUEUE.labels
WITNESSES = (NEW.info, OLD.info, NEW.saturation, OLD.saturation)
"""Every EPP exports at least one of these."""


def together(parts: Mapping[str, str]) -> str:
    """One query that returns several expressions, each labelled with its name."""
    return " or ".join(f'label_replace({part},"{SIGNAL_LABEL}","{name}","","")' for name, part in parts.items())


# When targets were scraped.


def epp_scrape_time(dialect: Dialect) -> str:
    if dialect.old_names:
        return dialect.scrape_time(*WITNESSES)
    return dialect.scrape_time(NEW.info, NEW.saturation)


def engine_scrape_time(dialect: Dialect) -> str:
    return dialect.scrape_time(*metrics.ENGINE_WAITING)


def failed_scrape_time(dialect: Dialect) -> str:
    up = _up(dialect)
    if dialect.is_timestamp_slow:
        # Nothing is counted between failures, so the time of the point is near enough.
        return f"{dialect.by('max', f'{up}==0')}+time()"
    return dialect.by("max", f"timestamp({up}) and {up}==0")


# Questions that are not signals.


def raw_saturation(dialect: Dialect, seconds: int) -> list[str]:
    """Queries for every sample of the last `seconds`, one for each generation of names, the newer first."""
    generations = GENERATIONS if dialect.old_names else (NEW,)
    return [f"{dialect.series(names.saturation)}[{seconds}s]" for names in generations]


def pods_serving(dialect: Dialect, pool: str, seconds: int) -> str:
    """The pods whose series named a pool in the last `seconds`."""
    name = json.dumps(pool)
    naming = [dialect.series(names.saturation, f"inference_pool={name}") for names in GENERATIONS]
    naming += [dialect.series(names.ready_endpoints, f"name={name}") for names in GENERATIONS]
    return " or ".join(dialect.by("group", f"count_over_time({series}[{seconds}s])") for series in naming)


def any_epp_series(dialect: Dialect) -> str:
    return f"topk({_MOST_SAMPLE_SERIES},{_any_of(dialect, WITNESSES)})"


# Shapes that several signals share. Each reads the first of its metrics that a pod exports.


def _any_of(dialect: Dialect, names: Iterable[str]) -> str:
    return " or ".join(dialect.series(metric) for metric in names)


def _gauge(*names: str, by: tuple[str, ...] = ()) -> Expression:
    def gauge(dialect: Dialect) -> str:
        return dialect.first(*(dialect.by("max", dialect.newest(metric), *by) for metric in names))

    return gauge


def _constant(metric: str) -> Expression:
    def constant(dialect: Dialect) -> str:
        return dialect.by("max", dialect.series(metric))

    return constant


def _total(*names: str, by: tuple[str, ...] = ()) -> Expression:
    def total(dialect: Dialect) -> str:
        return dialect.first(*(dialect.total(dialect.series(metric), *by) for metric in names))

    return total


def _band_means(dialect: Dialect, histogram: str, *only: str) -> str:
    seconds, requests = (
        dialect.by("sum", dialect.rate(f"{histogram}_{part}", *only), "priority") for part in ("sum", "count")
    )
    return f"{seconds}/{requests}"


def _mean_by_priority(*histograms: str, only: tuple[str, ...] = ()) -> Expression:
    def mean(dialect: Dialect) -> str:
        means = (_band_means(dialect, histogram, *only) for histogram in histograms)
        return dialect.peak(dialect.first(*means), _MEAN_PEAK_SECONDS)

    return mean


def _queue_by_priority(new: str, old: str) -> Expression:
    def queue(dialect: Dialect) -> str:
        if dialect.step == GRID_SECONDS:
            gauges = [dialect.latest(new, NEW.saturation), dialect.latest(old, OLD.saturation)]
            return dialect.first(*(dialect.total(gauge, "priority") for gauge in gauges))
        # Whatever is inside a subquery is worked out at every look, so only the sum is.
        peaks = (dialect.peak(_band_sums(dialect, metric)) for metric in (new, old))
        return dialect.first(*(dialect.by("max", peak, "priority") for peak in peaks))

    return queue


def _band_sums(dialect: Dialect, metric: str) -> str:
    return dialect.per_scrape("sum", dialect.series(metric), "priority")


def _of_each_engine(function: str, names: Iterable[str]) -> Expression:
    """One figure for each engine of a pod, over the models that it serves."""

    def per_engine(dialect: Dialect) -> str:
        engine = Signal.PORT_RUNNING.labels
        # One that is split over several GPUs, or scraped twice, has several series with the same figure.
        per_model = dialect.by("max", _any_of(dialect, names), *engine, "model_name")
        return dialect.by(function, per_model, *engine)

    return per_engine


def _rate(*names: str, only: tuple[str, ...] = (), by: tuple[str, ...] = ()) -> Expression:
    def rate(dialect: Dialect) -> str:
        return dialect.first(*(dialect.total(dialect.rate(metric, *only), *by) for metric in names))

    return rate


def _mean_of_each_engine(names: Iterable[str], *, only: str = "") -> Expression:
    """Each engine's mean over the last minutes. One that is split over several GPUs reports the same on each."""

    def per_engine(dialect: Dialect) -> str:
        means = [
            f'label_replace({dialect.mean(metric)}{only},"engine_type","{metrics.engine_type(metric)}","","")'
            for metric in names
        ]
        return dialect.by("max", " or ".join(means), *Signal.SERVER_RUNNING.labels)

    return per_engine


def _rate_of_an_endpoint(*names: str, only: tuple[str, ...] = ()) -> Expression:
    """Of a pod's busiest port."""

    def rate(dialect: Dialect) -> str:
        return dialect.total(" or ".join(dialect.rate(name, *only) for name in metrics.with_rewritten_colons(*names)))

    return rate


# Signals with a shape of their own.


def _saturation(dialect: Dialect) -> str:
    return _by_stage(dialect, [dialect.series(names.saturation) for names in GENERATIONS])


def _saturation_in_a_step(function: str) -> Expression:
    def saturation(dialect: Dialect) -> str:
        spans = [f"{function}({dialect.series(names.saturation)}[{dialect.step}s])" for names in GENERATIONS]
        return _by_stage(dialect, spans)

    return saturation


def _saturation_looks(dialect: Dialect) -> str:
    """The sample at the end of the step is the first look, and has a signal of its own."""
    choices = []
    for names in GENERATIONS:
        looks = []
        for look in range(1, _LOOKS_PER_STEP):
            offset_seconds = math.ceil(look * dialect.step / _LOOKS_PER_STEP)
            span = f"{dialect.series(names.saturation)}[{LONGEST_SCRAPE_SECONDS}s] offset {offset_seconds}s"
            looks.append(f'label_replace(last_over_time({span}),"look","{look}","","")')
        choices.append(dialect.by("max", " or ".join(looks), "stage", "look"))
    return dialect.first(*choices)


def _queue_low(dialect: Dialect) -> str:
    between_looks = max(GRID_SECONDS, dialect.step // dialect.looks(_QUEUE_LOOKS_PER_STEP))
    sums = (_band_sums(dialect, names.queue_size) for names in GENERATIONS)
    lows = (f"min_over_time(({each})[{dialect.step}s:{between_looks}s])" for each in sums)
    return dialect.first(*(dialect.by("min", low, "priority") for low in lows))


def _queue_mean(dialect: Dialect) -> str:
    """Tenants' series come and go, so the scrapes are counted by the saturation, which stays."""
    means = []
    for names in GENERATIONS:
        sizes = f"sum_over_time({dialect.series(names.queue_size)}[{dialect.step}s])"
        scrapes = f"count_over_time({dialect.series(names.saturation)}[{dialect.step}s])"
        summed = dialect.by("sum", sizes, "priority")
        counted = dialect.by("sum", dialect.per_scrape("max", scrapes))
        means.append(f"{summed}/on({dialect.target})group_left(){counted}")
    return dialect.first(*means)


def _by_stage(dialect: Dialect, saturations: list[str]) -> str:
    return dialect.first(*(dialect.by("max", each, "stage", "inference_pool") for each in saturations))


def _scheduled(dialect: Dialect) -> str:
    requests = _total(NEW.requests, OLD.requests, by=("priority",))(dialect)
    has_flow_control = _any_of(dialect, [NEW.saturation, OLD.saturation])
    return f"({requests}) unless on({dialect.target}) ({has_flow_control})"


def _in_flight(dialect: Dialect) -> str:
    return dialect.first(*(dialect.total(dialect.newest(names.in_flight)) for names in GENERATIONS))


def _known_endpoints(dialect: Dialect) -> str:
    counts = []
    for names in GENERATIONS:
        queues = dialect.latest(names.endpoint_queue, names.ready_endpoints)
        counts.append(dialect.by("count", dialect.by("group", queues, *_ENDPOINT_LABELS)))
    return dialect.first(*counts)


def _endpoint_queue(dialect: Dialect) -> str:
    if dialect.step == GRID_SECONDS:
        return _gauge(NEW.endpoint_queue, OLD.endpoint_queue, by=_ENDPOINT_LABELS)(dialect)
    peaks = (f"max_over_time({dialect.series(names.endpoint_queue)}[{dialect.step}s])" for names in GENERATIONS)
    return dialect.first(*(dialect.by("max", peak, *_ENDPOINT_LABELS) for peak in peaks))


def _endpoint_backlog(dialect: Dialect) -> str:
    means = [dialect.by("max", dialect.mean(names.endpoint_queue), *_ENDPOINT_LABELS) for names in GENERATIONS]
    return f"({dialect.first(*means)})>0"


def _router_0_10(dialect: Dialect) -> str:
    return dialect.by("group", _any_of(dialect, [metrics.QUEUE_DEVIATION, metrics.OUTCOMES]))


def _listed_bands(dialect: Dialect) -> str:
    return dialect.by("group", dialect.series(metrics.BAND_UTILIZATION), "priority")


def _recent_priorities(dialect: Dialect) -> str:
    choices = []
    for names in GENERATIONS:
        count = dialect.series(f"{names.queue_wait}_count")
        has_moved = f"{count}>0 unless {count}=={count} offset {_BAND_LIFETIME[names]}"
        choices.append(dialect.by("group", has_moved, "priority"))
    return dialect.first(*choices)


def _first_token_mean(dialect: Dialect) -> str:
    return dialect.peak(streamed_if_any(partial(_band_means, dialect, metrics.TIME_TO_FIRST_TOKEN)), _MEAN_PEAK_SECONDS)


def _top_tenant(dialect: Dialect) -> str:
    shares = []
    for names in GENERATIONS:
        by_tenant = dialect.total(dialect.newest(names.queue_size), "fairness_id")
        whole_queue = f"{dialect.by('sum', by_tenant)}>={_LEAST_QUEUE_FOR_TOP_TENANT}"
        shares.append(f"{by_tenant}/on({dialect.target})group_left()({whole_queue})>{_TOP_TENANT_SHARE}")
    return dialect.first(*shares)


def _tenant_requests(dialect: Dialect, function: str, span: str, *by: str) -> str:
    counters = (f"{NEW.queue_wait}_count", NEW.requests, f"{OLD.queue_wait}_count")
    return dialect.first(*(dialect.total(f"{function}({dialect.series(each)}{span})", *by) for each in counters))


def _request_rate(dialect: Dialect, *by: str) -> str:
    return _tenant_requests(dialect, "rate", f"[{rate_seconds(dialect.step)}s]", *by)


def _busiest_tenants_rates(dialect: Dialect) -> str:
    """The tenants are chosen once for the whole range, so that the chart's lines do not come and go."""
    rates = _request_rate(dialect, "fairness_id")
    over_the_range = _tenant_requests(dialect, "increase", f"[{dialect.range_seconds}s] @ end()", "fairness_id")
    return f"({rates}) and topk by({dialect.target})({TOP_TENANTS},{over_the_range})"


def _up(dialect: Dialect) -> str:
    return dialect.series("up")


OF_SIGNAL: Mapping[Signal, Expression] = {
    Signal.SATURATION: _saturation,
    Signal.SATURATION_PEAK: _saturation_in_a_step("max_over_time"),
    Signal.SATURATION_LOW: _saturation_in_a_step("min_over_time"),
    Signal.SATURATION_MEAN: _saturation_in_a_step("avg_over_time"),
    Signal.SATURATION_LOOK: _saturation_looks,
    Signal.QUEUED_LOW: _queue_low,
    Signal.QUEUED_MEAN: _queue_mean,
    Signal.QUEUED: _queue_by_priority(NEW.queue_size, OLD.queue_size),
    Signal.OUTCOMES: _total(
        metrics.OUTCOMES, f"{NEW.queue_wait}_count", f"{OLD.queue_wait}_count", by=("priority", "outcome")
    ),
    Signal.ERRORS: _total(NEW.request_errors, OLD.request_errors, by=("priority", "error_code")),
    Signal.SCHEDULED: _scheduled,
    Signal.REVOKED: _total(metrics.REVOCATIONS),
    Signal.READY: _gauge(NEW.ready_endpoints, OLD.ready_endpoints, by=("name",)),
    Signal.KNOWN: _known_endpoints,
    Signal.STALE: _gauge(metrics.STALE_ENDPOINTS),
    Signal.LEADER: _gauge(metrics.LEADER),
    Signal.IN_FLIGHT: _in_flight,
    Signal.ENGINE_WAITING: _gauge(NEW.mean_waiting, OLD.mean_waiting),
    Signal.ENGINE_RUNNING: _gauge(NEW.mean_running, OLD.mean_running),
    Signal.ENGINE_KV: _gauge(NEW.mean_kv_cache, OLD.mean_kv_cache),
    Signal.NEW_NAMES: _constant(NEW.info),
    Signal.OLD_NAMES: _constant(OLD.info),
    Signal.ROUTER_0_10: _router_0_10,
    Signal.BANDS: _listed_bands,
    Signal.RECENT: _recent_priorities,
    Signal.WAIT_MEAN: _mean_by_priority(NEW.queue_wait, OLD.queue_wait, only=(DISPATCHED,)),
    Signal.LATENCY_MEAN: _mean_by_priority(NEW.request_duration, OLD.request_duration),
    Signal.TTFT_MEAN: _first_token_mean,
    **latency_expressions.OF_SIGNAL,
    Signal.QUEUED_BYTES: _queue_by_priority(NEW.queue_bytes, OLD.queue_bytes),
    Signal.TOP_TENANT: _top_tenant,
    Signal.FAILING: _up,
    Signal.TENANT_RATE: _busiest_tenants_rates,
    Signal.TENANT_TOTAL: _request_rate,
    **tenant_expressions.OF_SIGNAL,
    Signal.ENDPOINT_QUEUE: _endpoint_queue,
    Signal.CYCLE_MEAN: _mean_by_priority(NEW.dispatch_cycle, OLD.dispatch_cycle),
    Signal.PORT_WAITING: _of_each_engine("sum", metrics.ENGINE_WAITING),
    Signal.PORT_RUNNING: _of_each_engine("sum", metrics.ENGINE_RUNNING),
    Signal.PORT_KV: _of_each_engine("max", metrics.ENGINE_KV_CACHE),
    Signal.PICKS: _rate(NEW.picks, OLD.picks, only=(one_of("status", "success"),), by=Signal.PICKS.labels),
    Signal.FAILED_PICKS: _rate(NEW.picks, OLD.picks, only=(one_of("status", "failure"),)),
    Signal.ENDPOINT_BACKLOG: _endpoint_backlog,
    Signal.POLL_ERRORS: _rate(NEW.poll_errors, OLD.poll_errors),
    Signal.EXTRACT_ERRORS: _rate(NEW.extract_errors, OLD.extract_errors),
    Signal.WORK_FINISHED: _rate_of_an_endpoint(*metrics.WORK_FINISHED),
    Signal.WORK_PROMPT: _rate_of_an_endpoint(*metrics.WORK_PROMPT),
    Signal.WORK_OUTPUT: _rate_of_an_endpoint(*metrics.WORK_OUTPUT),
    Signal.WORK_LATENCY: _rate_of_an_endpoint(*metrics.WORK_LATENCY),
    Signal.WORK_PREFILL: _rate_of_an_endpoint(metrics.WORK_PREFILL),
    Signal.WORK_DECODE: _rate_of_an_endpoint(metrics.WORK_DECODE),
    Signal.WORK_FIRST_TOKEN: _rate_of_an_endpoint(f"{metrics.WORK_FIRST_TOKEN}_sum", only=(STREAMED_BY_SGLANG,)),
    Signal.WORK_FIRST_TOKENS: _rate_of_an_endpoint(f"{metrics.WORK_FIRST_TOKEN}_count", only=(STREAMED_BY_SGLANG,)),
    Signal.WORK_QUEUE: _rate_of_an_endpoint(f"{metrics.WORK_QUEUE}_sum"),
    Signal.WORK_DEQUEUED: _rate_of_an_endpoint(f"{metrics.WORK_QUEUE}_count"),
    Signal.SERVER_RUNNING: _mean_of_each_engine(metrics.ENGINE_RUNNING),
    Signal.SERVER_WAITING: _mean_of_each_engine(metrics.ENGINE_WAITING, only=">0"),
    **demand.OF_SIGNAL,
    **review_expressions.OF_SIGNAL,
}
