"""The PromQL of the live window and the charts. The table at the end gives that of every signal."""

import json
import math
from collections.abc import Iterable, Mapping
from functools import partial

from flowcontrol.prometheus import (
    demand_expressions,
    ending_expressions,
    latency_expressions,
    metrics,
    review_expressions,
    server_expressions,
    suspicion_expressions,
    tenant_expressions,
)
from flowcontrol.prometheus.label_values import DISPATCHED, STREAMED_BY_SGLANG, one_of, streamed_if_any
from flowcontrol.prometheus.metrics import GENERATIONS, NEW, OLD
from flowcontrol.prometheus.names import Signal
from flowcontrol.prometheus.promql import (
    RATE_SECONDS,
    SIGNAL_LABEL,
    Expression,
    QueryBuilder,
    piece_seconds,
    rate_seconds,
    tagged,
)
from flowcontrol.prometheus.window import GRID_SECONDS, LONGEST_SCRAPE_SECONDS

CLOCK = "time()"
TOP_TENANTS = 8
"""As many as one chart can show."""

# The busiest of a long range are among these in each piece of it, or else have under 3% of its requests.
_TOP_TENANTS_OF_A_PIECE = 4 * TOP_TENANTS
# Enough to tell how a site labels its series, without listing a whole fleet.
_MOST_SAMPLE_SERIES = 500
# A near-empty queue would name a new top tenant at each scrape.
_LEAST_QUEUE_FOR_TOP_TENANT = 10
# Clearly more than half, so that two equal tenants do not take turns.
_TOP_TENANT_SHARE = 0.6
# A mean is over two minutes, so looks that far apart miss no request. A shorter step affords twice as many.
_MEAN_LOOKS_PER_STEP = 10
# One sample a step can fall in time with a pool that swings, and see only its peaks. Each look lengthens the URL.
_LOOKS_PER_STEP = 6
_LONG_PLUGIN_SECONDS = 0.25
# An idle band is collected after this long on a router, and surely no sooner than this on GIE.
_BAND_LIFETIME = {NEW: "25m", OLD: "15m"}

_ENDPOINT_LABELS = Signal.ENDPOINT_QUEUE.labels
EPP_MARKERS = (NEW.info, OLD.info, NEW.saturation, OLD.saturation)
"""Every EPP exports at least one of these."""


def together(parts: Mapping[str, str]) -> str:
    """One query that returns several expressions, each labelled with its name."""
    return " or ".join(tagged(part, SIGNAL_LABEL, name) for name, part in parts.items())


# When targets were scraped.


def epp_scrape_time(builder: QueryBuilder) -> str:
    if builder.old_names:
        return builder.scrape_time(*EPP_MARKERS)
    return builder.scrape_time(NEW.info, NEW.saturation)


def engine_scrape_time(builder: QueryBuilder) -> str:
    return builder.scrape_time(*metrics.ENGINE_WAITING)


def failed_scrape_time(builder: QueryBuilder) -> str:
    up = _up(builder)
    if builder.is_timestamp_slow:
        # Nothing is counted between failures, so the time of the point is near enough.
        return f"{builder.by('max', f'{up}==0')}+time()"
    return builder.by("max", f"timestamp({up}) and {up}==0")


# Questions that are not signals.


def raw_saturation(builder: QueryBuilder, seconds: int) -> list[str]:
    """Queries for every sample of the last `seconds`, one for each generation of names, the newer first."""
    generations = GENERATIONS if builder.old_names else (NEW,)
    return [f"{builder.series(names.saturation)}[{seconds}s]" for names in generations]


def pods_serving(builder: QueryBuilder, pool: str, seconds: int) -> str:
    """The pods whose series named a pool in the last `seconds`."""
    name = json.dumps(pool)
    naming = [builder.series(names.saturation, f"inference_pool={name}") for names in GENERATIONS]
    naming += [builder.series(names.ready_endpoints, f"name={name}") for names in GENERATIONS]
    return " or ".join(builder.by("group", f"count_over_time({series}[{seconds}s])") for series in naming)


def any_epp_series(builder: QueryBuilder) -> str:
    return f"topk({_MOST_SAMPLE_SERIES},{_any_of(builder, EPP_MARKERS)})"


# Shapes that several signals share. Each reads the first of its metrics that a pod exports.


def _any_of(builder: QueryBuilder, names: Iterable[str]) -> str:
    return " or ".join(builder.series(metric) for metric in names)


def _gauge(*names: str, by: tuple[str, ...] = ()) -> Expression:
    def gauge(builder: QueryBuilder) -> str:
        return builder.first(*(builder.by("max", builder.newest(metric), *by) for metric in names))

    return gauge


def _constant(metric: str) -> Expression:
    def constant(builder: QueryBuilder) -> str:
        return builder.by("max", builder.series(metric))

    return constant


def _total(*names: str, by: tuple[str, ...] = ()) -> Expression:
    def total(builder: QueryBuilder) -> str:
        return builder.first(*(builder.total(builder.series(metric), *by) for metric in names))

    return total


def _band_means(builder: QueryBuilder, histogram: str, *only: str) -> str:
    seconds, requests = (
        builder.by("sum", builder.rate(f"{histogram}_{part}", *only), "priority") for part in ("sum", "count")
    )
    return f"{seconds}/{requests}"


def _highest_mean(builder: QueryBuilder, mean: str) -> str:
    if builder.step == GRID_SECONDS:
        return mean
    look_seconds = min(RATE_SECONDS, max(RATE_SECONDS // 2, builder.step // _MEAN_LOOKS_PER_STEP))
    return builder.within_step("max_over_time", mean, look_seconds)


def _mean_by_priority(*histograms: str, only: tuple[str, ...] = ()) -> Expression:
    def mean(builder: QueryBuilder) -> str:
        means = (_band_means(builder, histogram, *only) for histogram in histograms)
        return _highest_mean(builder, builder.first(*means))

    return mean


def _queue_by_priority(new: str, old: str) -> Expression:
    def queue(builder: QueryBuilder) -> str:
        if builder.step == GRID_SECONDS:
            gauges = [builder.latest(new, NEW.saturation), builder.latest(old, OLD.saturation)]
            return builder.first(*(builder.total(gauge, "priority") for gauge in gauges))
        # Whatever is inside a subquery is worked out at every look, so only the sum is.
        peaks = (builder.within_step("max_over_time", _band_sums(builder, metric)) for metric in (new, old))
        return builder.first(*(builder.by("max", peak, "priority") for peak in peaks))

    return queue


def _band_sums(builder: QueryBuilder, metric: str) -> str:
    return builder.per_scrape("sum", builder.series(metric), "priority")


def _of_each_engine(function: str, names: Iterable[str]) -> Expression:
    """One figure for each engine of a pod, over the models that it serves."""

    def per_engine(builder: QueryBuilder) -> str:
        engine = Signal.PORT_RUNNING.labels
        # One that is split over several GPUs, or scraped twice, has several series with the same figure.
        per_model = builder.by("max", _any_of(builder, names), *engine, "model_name")
        return builder.by(function, per_model, *engine)

    return per_engine


def _rate(*names: str, only: tuple[str, ...] = (), by: tuple[str, ...] = ()) -> Expression:
    def rate(builder: QueryBuilder) -> str:
        return builder.first(*(builder.total(builder.step_rate(metric, *only), *by) for metric in names))

    return rate


def _mean_of_each_engine(names: Iterable[str], *, only: str = "") -> Expression:
    """Each engine's mean over the last minutes. One that is split over several GPUs reports the same on each."""

    def per_engine(builder: QueryBuilder) -> str:
        means = [
            f'label_replace({builder.mean(metric)}{only},"engine_type","{metrics.engine_type(metric)}","","")'
            for metric in names
        ]
        return builder.by("max", " or ".join(means), *Signal.SERVER_RUNNING.labels)

    return per_engine


def _rate_of_an_endpoint(*names: str, only: tuple[str, ...] = ()) -> Expression:
    """Of a pod's busiest port."""
    spellings = dict.fromkeys(metrics.with_rewritten_colons(*names))

    def rate(builder: QueryBuilder) -> str:
        return builder.total(" or ".join(builder.rate(name, *only) for name in spellings))

    return rate


def _gauge_of_an_endpoint(name: str, *labels: str) -> Expression:
    """The highest, since each rank of one engine may report it."""
    return lambda builder: builder.by(
        "max", " or ".join(map(builder.series, metrics.with_rewritten_colons(name))), *labels
    )


def _unevenness(builder: QueryBuilder) -> str:
    def of(name: str) -> str:
        return f"stdvar_over_time({builder.series(name)}[{RATE_SECONDS}s])/({builder.mean(name)}>0)^2"

    return builder.by("avg", " or ".join(map(of, metrics.ENGINE_RUNNING)))


# Signals with a shape of their own.


def _saturation(builder: QueryBuilder) -> str:
    return _by_stage(builder, [builder.series(names.saturation) for names in GENERATIONS])


def _saturation_in_a_step(function: str) -> Expression:
    def saturation(builder: QueryBuilder) -> str:
        spans = [f"{function}({builder.series(names.saturation)}[{builder.step}s])" for names in GENERATIONS]
        return _by_stage(builder, spans)

    return saturation


def _saturation_looks(builder: QueryBuilder) -> str:
    """The sample at the end of the step is the first look, and has a signal of its own."""
    choices = []
    for names in GENERATIONS:
        looks = []
        for look in range(1, _LOOKS_PER_STEP):
            offset_seconds = math.ceil(look * builder.step / _LOOKS_PER_STEP)
            span = f"{builder.series(names.saturation)}[{LONGEST_SCRAPE_SECONDS}s] offset {offset_seconds}s"
            looks.append(f'label_replace(last_over_time({span}),"look","{look}","","")')
        choices.append(builder.by("max", " or ".join(looks), "stage", "look"))
    return builder.first(*choices)


def _queue_low(builder: QueryBuilder) -> str:
    lows = (builder.within_step("min_over_time", _band_sums(builder, names.queue_size)) for names in GENERATIONS)
    return builder.first(*(builder.by("min", low, "priority") for low in lows))


def _queue_mean(builder: QueryBuilder) -> str:
    """Tenants' series come and go, so the scrapes are counted by the saturation, which stays."""
    means = []
    for names in GENERATIONS:
        sizes = f"sum_over_time({builder.series(names.queue_size)}[{builder.step}s])"
        scrapes = f"count_over_time({builder.series(names.saturation)}[{builder.step}s])"
        summed = builder.by("sum", sizes, "priority")
        counted = builder.by("sum", builder.per_scrape("max", scrapes))
        means.append(f"{summed}/on({builder.target})group_left(){counted}")
    return builder.first(*means)


def _by_stage(builder: QueryBuilder, saturations: list[str]) -> str:
    return builder.first(*(builder.by("max", each, "stage", "inference_pool") for each in saturations))


def _scheduled(builder: QueryBuilder) -> str:
    requests = _total(NEW.requests, OLD.requests, by=("priority",))(builder)
    has_flow_control = _any_of(builder, [NEW.saturation, OLD.saturation])
    return f"({requests}) unless on({builder.target}) ({has_flow_control})"


def _in_flight(builder: QueryBuilder) -> str:
    return builder.first(*(builder.total(builder.newest(names.in_flight)) for names in GENERATIONS))


def _known_endpoints(builder: QueryBuilder) -> str:
    counts = []
    for names in GENERATIONS:
        queues = builder.latest(names.endpoint_queue, names.ready_endpoints)
        counts.append(builder.by("count", builder.by("group", queues, *_ENDPOINT_LABELS)))
    return builder.first(*counts)


def _endpoint_queue(builder: QueryBuilder) -> str:
    if builder.step == GRID_SECONDS:
        return _gauge(NEW.endpoint_queue, OLD.endpoint_queue, by=_ENDPOINT_LABELS)(builder)
    peaks = (f"max_over_time({builder.series(names.endpoint_queue)}[{builder.step}s])" for names in GENERATIONS)
    return builder.first(*(builder.by("max", peak, *_ENDPOINT_LABELS) for peak in peaks))


def _endpoint_backlog(builder: QueryBuilder) -> str:
    means = [builder.by("max", builder.mean(names.endpoint_queue), *_ENDPOINT_LABELS) for names in GENERATIONS]
    return f"({builder.first(*means)})>0"


def _router_0_10(builder: QueryBuilder) -> str:
    return builder.by("group", _any_of(builder, [metrics.QUEUE_DEVIATION, metrics.OUTCOMES]))


def _listed_bands(builder: QueryBuilder) -> str:
    return builder.by("group", builder.series(metrics.BAND_UTILIZATION), "priority")


def _recent_priorities(builder: QueryBuilder) -> str:
    choices = []
    for names in GENERATIONS:
        count = builder.series(f"{names.queue_wait}_count")
        has_moved = f"{count}>0 unless {count}=={count} offset {_BAND_LIFETIME[names]}"
        choices.append(builder.by("group", has_moved, "priority"))
    return builder.first(*choices)


def _first_token_mean(builder: QueryBuilder) -> str:
    return _highest_mean(builder, streamed_if_any(partial(_band_means, builder, metrics.TIME_TO_FIRST_TOKEN)))


def _long_plugin_calls(builder: QueryBuilder) -> str:
    means = (
        f"{builder.step_rate(f'{names.plugin_duration}_sum')}/{builder.step_rate(f'{names.plugin_duration}_count')}"
        for names in GENERATIONS
    )
    return builder.first(*(builder.by("max", f"{mean}>{_LONG_PLUGIN_SECONDS}", "plugin_name") for mean in means))


def _top_tenant(builder: QueryBuilder) -> str:
    shares = []
    for names in GENERATIONS:
        by_tenant = builder.total(builder.newest(names.queue_size), "fairness_id")
        whole_queue = f"{builder.by('sum', by_tenant)}>={_LEAST_QUEUE_FOR_TOP_TENANT}"
        shares.append(f"{by_tenant}/on({builder.target})group_left()({whole_queue})>{_TOP_TENANT_SHARE}")
    return builder.first(*shares)


def _tenant_requests(builder: QueryBuilder, function: str, span: str, *by: str) -> str:
    counters = (f"{NEW.queue_wait}_count", NEW.requests, f"{OLD.queue_wait}_count")
    return builder.first(*(builder.total(f"{function}({builder.series(each)}{span})", *by) for each in counters))


def _request_rate(builder: QueryBuilder, *by: str) -> str:
    return _tenant_requests(builder, "rate", f"[{rate_seconds(builder.step)}s]", *by)


def _busiest_tenants_rates(builder: QueryBuilder) -> str:
    """The tenants are chosen once for each query, so that the chart's lines do not come and go."""
    rates = _request_rate(builder, "fairness_id")
    seconds = min(builder.range_seconds, piece_seconds(builder.step))
    over_the_range = _tenant_requests(builder, "increase", f"[{seconds}s] @ end()", "fairness_id")
    most = TOP_TENANTS if builder.step == GRID_SECONDS else _TOP_TENANTS_OF_A_PIECE
    return f"({rates}) and topk by({builder.target})({most},{over_the_range})"


def _up(builder: QueryBuilder) -> str:
    return builder.series("up")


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
    Signal.ITL_MEAN: _mean_by_priority(metrics.CHUNK_GAPS),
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
    Signal.PLUGIN_SECONDS: _long_plugin_calls,
    Signal.DECISIONS: latency_expressions.decisions,
    Signal.WORK_FINISHED: _rate_of_an_endpoint(*metrics.WORK_FINISHED),
    Signal.WORK_PROMPT: _rate_of_an_endpoint(*metrics.WORK_PROMPT),
    Signal.WORK_OUTPUT: _rate_of_an_endpoint(*metrics.WORK_OUTPUT),
    Signal.WORK_LATENCY: _rate_of_an_endpoint(*metrics.WORK_LATENCY),
    Signal.WORK_PREFILL: _rate_of_an_endpoint(*metrics.WORK_PREFILL),
    Signal.WORK_DECODE: _rate_of_an_endpoint(*metrics.WORK_DECODE),
    Signal.WORK_FIRST_TOKEN: _rate_of_an_endpoint(f"{metrics.WORK_FIRST_TOKEN}_sum", only=(STREAMED_BY_SGLANG,)),
    Signal.WORK_FIRST_TOKENS: _rate_of_an_endpoint(f"{metrics.WORK_FIRST_TOKEN}_count", only=(STREAMED_BY_SGLANG,)),
    Signal.WORK_QUEUE: _rate_of_an_endpoint(f"{metrics.WORK_QUEUE}_sum"),
    Signal.WORK_DEQUEUED: _rate_of_an_endpoint(f"{metrics.WORK_QUEUE}_count"),
    Signal.WORK_CACHED: _rate_of_an_endpoint(*metrics.ENGINE_CACHE_HITS),
    Signal.WORK_LOOKED_UP: _rate_of_an_endpoint(*metrics.ENGINE_CACHE_QUERIES),
    Signal.WORK_UNEVENNESS: _unevenness,
    Signal.WORK_KV_CACHES: _gauge_of_an_endpoint(metrics.WORK_KV_CONFIG, *Signal.WORK_KV_CACHES.labels),
    Signal.WORK_KV_TOKENS: _gauge_of_an_endpoint(metrics.WORK_KV_TOKENS),
    Signal.SERVER_RUNNING: _mean_of_each_engine(metrics.ENGINE_RUNNING),
    Signal.SERVER_WAITING: _mean_of_each_engine(metrics.ENGINE_WAITING, only=">0"),
    **demand_expressions.OF_SIGNAL,
    **review_expressions.OF_SIGNAL,
    **ending_expressions.OF_SIGNAL,
    **server_expressions.OF_SIGNAL,
    **suspicion_expressions.OF_SIGNAL,
}
