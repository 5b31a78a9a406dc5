"""The PromQL of where a request's time goes. It returns rates, so that pods can be added up before dividing."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import groupby

from flowcontrol.prometheus import metrics
from flowcontrol.prometheus.label_values import DISPATCHED, STREAMED, STREAMED_BY_SGLANG, one_of
from flowcontrol.prometheus.metrics import GENERATIONS, NEW, OLD
from flowcontrol.prometheus.names import Signal
from flowcontrol.prometheus.promql import Expression, QueryBuilder, rate_seconds

_WAITS = (NEW.queue_wait, OLD.queue_wait)
_DURATIONS = (NEW.request_duration, OLD.request_duration)
_FIRST_TOKENS = (metrics.TIME_TO_FIRST_TOKEN,)
# TensorRT-LLM counts no gaps, so its tokens stand in.
_GAPS = (
    *(f"{name}_count" for name in metrics.ENGINE_TOKEN_GAPS),
    *metrics.of_engine("trtllm-serve", metrics.ENGINE_OUTPUT_TOKENS),
)
_UNSTREAMED = one_of("streaming", "false")
# Buckets are most of an answer and of a capture. This still tells one request in an hour from none, many times over.
_BUCKET_PRECISION = "0.000001"


def _of_bands(histograms: Sequence[str], suffix: str, *only: str, by: tuple[str, ...] = ()) -> Expression:
    def of_bands(builder: QueryBuilder) -> str:
        rates = [builder.step_rate(histogram + suffix, *only) for histogram in histograms]
        return builder.first(*(builder.total(rate, "priority", *by) for rate in rates))

    return of_bands


def _of_all_bands(metric: str) -> Expression:
    return lambda builder: builder.total(builder.step_rate(metric))


def _of_plugins(suffix: str) -> Expression:
    def of_plugins(builder: QueryBuilder) -> str:
        rates = (builder.step_rate(names.plugin_duration + suffix) for names in GENERATIONS)
        return builder.first(*(builder.total(rate, "plugin_name") for rate in rates))

    return of_plugins


def decisions(builder: QueryBuilder) -> str:
    rates = (builder.either(*map(builder.step_rate, names.stage_decisions)) for names in GENERATIONS)
    return builder.first(*(builder.total(each, "decision_type") for each in rates))


def _by_any_name(builder: QueryBuilder, names: Sequence[str], figure: Callable[[str], str]) -> str:
    """By the first of its engine's names that a pod exports, since a release may have a metric under two."""
    return " or ".join(f"({builder.either(*map(figure, own))})" for _, own in groupby(names, metrics.engine_type))


def of_a_server(names: Sequence[str], suffix: str = "", by: tuple[str, ...] = ()) -> Expression:
    def rate(builder: QueryBuilder, name: str) -> str:
        return builder.step_rate(name + suffix, *_only_true_timings(name)) + metrics.to_base_unit(name + suffix)

    return lambda builder: builder.over_engines(_by_any_name(builder, names, partial(rate, builder)), *by)


def mean_of_a_server(names: Sequence[str], function: str) -> Expression:
    def mean(builder: QueryBuilder, name: str) -> str:
        # SGLang has a gauge for each priority beside their total.
        gauge = builder.series(name, 'priority=""')
        return f"avg_over_time({gauge}[{rate_seconds(builder.step)}s])"

    return lambda builder: builder.over_engines(_by_any_name(builder, names, partial(mean, builder)), function=function)


def _only_true_timings(metric: str) -> list[str]:
    is_late_unless_streamed = metric in metrics.ENGINE_FIRST_TOKEN and metrics.engine_type(metric) == "sglang"
    return [STREAMED_BY_SGLANG] if is_late_unless_streamed else []


def _rounded(expression: Expression) -> Expression:
    def rounded(builder: QueryBuilder) -> str:
        return f"round({expression(builder)},{_BUCKET_PRECISION})"

    return rounded


def _buckets_of_bands(histograms: Sequence[str], *only: str) -> Expression:
    return _rounded(_of_bands(histograms, "_bucket", *only, by=("le",)))


def _first_token_buckets(builder: QueryBuilder) -> str:
    return builder.total(builder.step_rate(f"{metrics.TIME_TO_FIRST_TOKEN}_bucket"), "streaming", "le")


def _buckets_of_a_server(histograms: Sequence[str]) -> Expression:
    return _rounded(of_a_server(histograms, "_bucket", by=("le",)))


OF_SIGNAL: Mapping[Signal, Expression] = {
    Signal.WAIT_SUM: _of_bands(_WAITS, "_sum", DISPATCHED),
    Signal.WAIT_COUNT: _of_bands(_WAITS, "_count", DISPATCHED),
    Signal.WAIT_BUCKET: _buckets_of_bands(_WAITS, DISPATCHED),
    Signal.STREAMED_SUM: _of_bands(_FIRST_TOKENS, "_sum", STREAMED),
    Signal.STREAMED_COUNT: _of_bands(_FIRST_TOKENS, "_count", STREAMED),
    Signal.STREAMED_BUCKET: _buckets_of_bands(_FIRST_TOKENS, STREAMED),
    Signal.TTFT_BUCKET: _rounded(_first_token_buckets),
    Signal.UNSTREAMED_COUNT: _of_bands(_FIRST_TOKENS, "_count", _UNSTREAMED),
    Signal.DURATION_SUM: _of_bands(_DURATIONS, "_sum"),
    Signal.DURATION_COUNT: _of_bands(_DURATIONS, "_count"),
    Signal.DURATION_BUCKET: _buckets_of_bands(_DURATIONS),
    Signal.CHUNK_GAP_SUM: _of_bands([metrics.CHUNK_GAPS], "_sum"),
    Signal.CHUNK_GAP_COUNT: _of_bands([metrics.CHUNK_GAPS], "_count"),
    Signal.CHUNK_GAP_BUCKET: _buckets_of_bands([metrics.CHUNK_GAPS]),
    Signal.REPORTED_INPUT: _of_all_bands(f"{NEW.input_tokens}_sum"),
    Signal.REPORTED_CACHED: _of_all_bands(f"{metrics.CACHED_TOKENS}_sum"),
    Signal.REPORTED_OUTPUT: _of_all_bands(f"{NEW.output_tokens}_sum"),
    Signal.PLUGIN_SUM: _of_plugins("_sum"),
    Signal.PLUGIN_COUNT: _of_plugins("_count"),
    Signal.DECIDED: decisions,
    Signal.ENGINE_QUEUE_SUM: of_a_server(metrics.ENGINE_QUEUE, "_sum"),
    Signal.ENGINE_QUEUE_COUNT: of_a_server(metrics.ENGINE_QUEUE, "_count"),
    Signal.PREFILL_SUM: of_a_server(metrics.ENGINE_PREFILL, "_sum"),
    Signal.PREFILL_COUNT: of_a_server(metrics.ENGINE_PREFILL, "_count"),
    Signal.FIRST_TOKEN_SUM: of_a_server(metrics.ENGINE_FIRST_TOKEN, "_sum"),
    Signal.FIRST_TOKEN_COUNT: of_a_server(metrics.ENGINE_FIRST_TOKEN, "_count"),
    Signal.FIRST_TOKEN_BUCKET: _buckets_of_a_server(metrics.ENGINE_FIRST_TOKEN),
    Signal.TOKEN_GAP_SUM: of_a_server(metrics.ENGINE_DECODE_SECONDS),
    Signal.TOKEN_GAP_COUNT: of_a_server(_GAPS),
    Signal.TOKEN_GAP_BUCKET: _buckets_of_a_server((*metrics.ENGINE_TOKEN_GAPS, metrics.TRTLLM_TOKEN_GAPS)),
    Signal.PROMPT_TOKENS: of_a_server(metrics.ENGINE_PROMPT_TOKENS),
    Signal.OUTPUT_TOKENS: of_a_server(metrics.ENGINE_OUTPUT_TOKENS),
    Signal.TRANSFER_SUM: of_a_server(metrics.ENGINE_TRANSFERS, "_sum"),
    Signal.TRANSFER_COUNT: of_a_server(metrics.ENGINE_TRANSFERS, "_count"),
    Signal.FAILED_TRANSFERS: of_a_server(metrics.ENGINE_FAILED_TRANSFERS),
    Signal.CACHE_QUERIES: of_a_server(metrics.ENGINE_CACHE_QUERIES),
    Signal.CACHE_HITS: of_a_server(metrics.ENGINE_CACHE_HITS),
    Signal.MEAN_RUNNING: mean_of_a_server(metrics.ENGINE_RUNNING, "sum"),
    Signal.MEAN_WAITING: mean_of_a_server(metrics.ENGINE_WAITING, "sum"),
    Signal.MEAN_KV: mean_of_a_server(metrics.ENGINE_KV_CACHE, "max"),
    Signal.PREEMPTIONS: of_a_server(metrics.ENGINE_PREEMPTIONS),
}
