"""The PromQL of where a request's time goes. It returns rates, so that pods can be added up before dividing."""

from collections.abc import Mapping, Sequence

from flowcontrol.prometheus import metrics
from flowcontrol.prometheus.label_values import DISPATCHED, STREAMED, STREAMED_BY_SGLANG, one_of
from flowcontrol.prometheus.metrics import NEW, OLD
from flowcontrol.prometheus.names import Signal
from flowcontrol.prometheus.promql import RATE_SECONDS, Expression, QueryBuilder, rate_seconds

_WAITS = (NEW.queue_wait, OLD.queue_wait)
_DURATIONS = (NEW.request_duration, OLD.request_duration)
_FIRST_TOKENS = (metrics.TIME_TO_FIRST_TOKEN,)
_UNSTREAMED = one_of("streaming", "false")
# Series of a pod that differ in one of these count different requests. Any other label marks a copy: a second
# scrape, or a further GPU of the same engine.
_OF_DIFFERENT_REQUESTS = ("port", "engine", "dp_rank", "model_name", "is_streaming", "priority")
# Buckets are most of an answer and of a capture. This still tells one request in an hour from none, many times over.
_BUCKET_PRECISION = "0.000001"


def _rate(builder: QueryBuilder, metric: str, *matchers: str) -> str:
    span = f"{builder.series(metric, *matchers)}[{rate_seconds(builder.step)}s]"
    if builder.is_victoria and builder.step > RATE_SECONDS:
        # Its rate() is over the time that a series lived, so a pod and its successor would each count for a whole step.
        return f"(increase({span})/{builder.step})"
    return f"rate({span})"


def _of_bands(histograms: Sequence[str], suffix: str, *only: str, by: tuple[str, ...] = ()) -> Expression:
    def of_bands(builder: QueryBuilder) -> str:
        rates = [_rate(builder, histogram + suffix, *only) for histogram in histograms]
        return builder.first(*(builder.total(rate, "priority", *by) for rate in rates))

    return of_bands


def _of_a_server(names: Sequence[str], suffix: str = "", by: tuple[str, ...] = ()) -> Expression:
    """By the first of the names that a pod exports, since a release may have a metric under two."""

    def of_a_server(builder: QueryBuilder) -> str:
        rates = builder.either(*(_rate(builder, name + suffix, *_only_true_timings(name)) for name in names))
        # Two jobs may scrape one port under different host names.
        with_port = f'label_replace({rates},"port","$1","instance",".*:(.*)")'
        return builder.by("sum", builder.by("max", with_port, *_OF_DIFFERENT_REQUESTS, *by), *by)

    return of_a_server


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
    return builder.total(_rate(builder, f"{metrics.TIME_TO_FIRST_TOKEN}_bucket"), "streaming", "le")


def _buckets_of_a_server(histograms: Sequence[str]) -> Expression:
    return _rounded(_of_a_server(histograms, "_bucket", by=("le",)))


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
    Signal.ENGINE_QUEUE_SUM: _of_a_server(metrics.ENGINE_QUEUE, "_sum"),
    Signal.ENGINE_QUEUE_COUNT: _of_a_server(metrics.ENGINE_QUEUE, "_count"),
    Signal.PREFILL_SUM: _of_a_server(metrics.ENGINE_PREFILL, "_sum"),
    Signal.PREFILL_COUNT: _of_a_server(metrics.ENGINE_PREFILL, "_count"),
    Signal.FIRST_TOKEN_SUM: _of_a_server(metrics.ENGINE_FIRST_TOKEN, "_sum"),
    Signal.FIRST_TOKEN_COUNT: _of_a_server(metrics.ENGINE_FIRST_TOKEN, "_count"),
    Signal.FIRST_TOKEN_BUCKET: _buckets_of_a_server(metrics.ENGINE_FIRST_TOKEN),
    Signal.TOKEN_GAP_SUM: _of_a_server(metrics.ENGINE_TOKEN_GAPS, "_sum"),
    Signal.TOKEN_GAP_COUNT: _of_a_server(metrics.ENGINE_TOKEN_GAPS, "_count"),
    Signal.TOKEN_GAP_BUCKET: _buckets_of_a_server(metrics.ENGINE_TOKEN_GAPS),
    Signal.PROMPT_TOKENS: _of_a_server(metrics.ENGINE_PROMPT_TOKENS),
    Signal.OUTPUT_TOKENS: _of_a_server(metrics.ENGINE_OUTPUT_TOKENS),
    Signal.PREEMPTIONS: _of_a_server(metrics.ENGINE_PREEMPTIONS),
}
