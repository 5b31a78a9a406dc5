"""The PromQL that keeps each tenant or model apart. Its answers grow with them, so it is asked only on demand."""

from collections.abc import Mapping

from flowcontrol.prometheus import metrics
from flowcontrol.prometheus.ending_expressions import level, tokenless, uncounted, unfinished
from flowcontrol.prometheus.label_values import DISPATCHED, one_of, streamed_if_any
from flowcontrol.prometheus.metrics import GENERATIONS, NEW, OLD
from flowcontrol.prometheus.names import Signal
from flowcontrol.prometheus.promql import Expression, QueryBuilder
from flowcontrol.prometheus.window import LIVE_SECONDS

TENANT_LABEL = "fairness_id"
_MODEL_LABEL = "model_name"
MOST_FOUND_PER_POD = 50
"""A search that finds more than this is better made longer."""

_WAITS = tuple(names.queue_wait for names in GENERATIONS)
_SHED = one_of("error_code", ".*ResourceExhausted")


def _matching(builder: QueryBuilder) -> str:
    """A series for each tenant that an EPP has lately counted, the busiest first if there are too many."""
    # Only the queue's gauge knows a tenant that has never been served, and only the counter one without flow control.
    markers = (NEW.requests, NEW.queue_size, OLD.queue_size)
    lately = [f"last_over_time({_series(builder, metric)}[{LIVE_SECONDS}s])" for metric in markers]
    tenants = " or ".join(builder.by("sum", each, TENANT_LABEL) for each in lately)
    return f"topk by({builder.target})({MOST_FOUND_PER_POD},{tenants})"


def _series(builder: QueryBuilder, metric: str, *matchers: str) -> str:
    return builder.series(metric, builder.tenant_matcher, *matchers)


def _total(*names: str, by: tuple[str, ...] = (), of: str = TENANT_LABEL) -> Expression:
    def total(builder: QueryBuilder) -> str:
        return builder.first(*(builder.total(_series(builder, metric), of, *by) for metric in names))

    return total


def _scheduled(builder: QueryBuilder) -> str:
    requests = _total(NEW.requests, by=("priority",))(builder)
    return f"({requests}) unless on({builder.target}) {builder.series(NEW.saturation)}"


def _scheduled_by_model(builder: QueryBuilder) -> str:
    requests = _total(NEW.requests, OLD.requests, by=("priority",), of=_MODEL_LABEL)(builder)
    has_queue = " or ".join(builder.series(f"{histogram}_count") for histogram in _WAITS)
    return f"({requests}) unless on({builder.target}) ({has_queue})"


def _queued(builder: QueryBuilder) -> str:
    """An empty queue has no series, which spares one for most tenants."""
    return f"({_total(NEW.queue_size, OLD.queue_size, by=('priority',))(builder)})>0"


def _ended(builder: QueryBuilder) -> str:
    without_queue = f"{_series(builder, NEW.requests)} or {_series(builder, NEW.request_errors, _SHED)}"
    new, old = (_series(builder, f"{histogram}_count") for histogram in _WAITS)
    return builder.first(*(builder.total(each, TENANT_LABEL) for each in (new, without_queue, old)))


def _pool(builder: QueryBuilder) -> str:
    return builder.first(*(builder.by("group", builder.series(each.ready_endpoints), "name") for each in GENERATIONS))


def _quantile(share: float, *histograms: str, only: tuple[str, ...] = ()) -> Expression:
    def quantile(builder: QueryBuilder) -> str:
        rates = [builder.rate(f"{histogram}_bucket", builder.tenant_matcher, *only) for histogram in histograms]
        buckets = builder.first(*(builder.total(rate, TENANT_LABEL, "le") for rate in rates))
        return f"histogram_quantile({share},{buckets})"

    return quantile


def _first_token(share: float) -> Expression:
    def quantile(builder: QueryBuilder) -> str:
        return streamed_if_any(lambda only: _quantile(share, metrics.TIME_TO_FIRST_TOKEN, only=(only,))(builder))

    return quantile


def _bounds(*histograms: str, only: tuple[str, ...] = ()) -> Expression:
    def bounds(builder: QueryBuilder) -> str:
        buckets = [_series(builder, f"{histogram}_bucket", *only) for histogram in histograms]
        return builder.first(*(builder.by("group", each, "le") for each in buckets))

    return bounds


OF_SIGNAL: Mapping[Signal, Expression] = {
    Signal.TENANT_OUTCOMES: _total(*(f"{histogram}_count" for histogram in _WAITS), by=("priority", "outcome")),
    Signal.TENANT_ERRORS: _total(NEW.request_errors, by=("priority", "error_code")),
    Signal.TENANT_SCHEDULED: _scheduled,
    Signal.TENANT_UNFINISHED: level(unfinished, TENANT_LABEL, "priority"),
    Signal.TENANT_TOKENLESS: level(tokenless, TENANT_LABEL, "priority"),
    Signal.TENANT_UNCOUNTED: level(uncounted, TENANT_LABEL, "priority"),
    Signal.TENANT_QUEUED: _queued,
    Signal.TENANT_OPEN: lambda builder: f"({_total(NEW.in_flight)(builder)})>0",
    Signal.TENANT_PROMPTS: _total(f"{NEW.input_tokens}_count"),
    Signal.TENANT_PROMPT_TOKENS: _total(f"{NEW.input_tokens}_sum"),
    Signal.TENANT_ANSWERS: _total(f"{NEW.output_tokens}_count"),
    Signal.TENANT_ANSWER_TOKENS: _total(f"{NEW.output_tokens}_sum"),
    Signal.TENANT_CACHED_TOKENS: _total(f"{metrics.CACHED_TOKENS}_sum"),
    Signal.TENANT_ROUTED: _total(NEW.requests),
    Signal.MODEL_OUTCOMES: _total(*(f"{each}_count" for each in _WAITS), by=("priority", "outcome"), of=_MODEL_LABEL),
    Signal.MODEL_ERRORS: _total(NEW.request_errors, OLD.request_errors, by=("priority", "error_code"), of=_MODEL_LABEL),
    Signal.MODEL_SCHEDULED: _scheduled_by_model,
    Signal.MODEL_UNFINISHED: level(unfinished, _MODEL_LABEL, "priority"),
    Signal.MODEL_TOKENLESS: level(tokenless, _MODEL_LABEL, "priority"),
    Signal.MODEL_UNCOUNTED: level(uncounted, _MODEL_LABEL, "priority"),
    Signal.MODEL_OPEN: lambda builder: f"({_total(NEW.in_flight, OLD.in_flight, of=_MODEL_LABEL)(builder)})>0",
    Signal.TENANT_WAIT_P50: _quantile(0.5, *_WAITS, only=(DISPATCHED,)),
    Signal.TENANT_WAIT_P95: _quantile(0.95, *_WAITS, only=(DISPATCHED,)),
    Signal.TENANT_WAIT_BOUNDS: _bounds(*_WAITS, only=(DISPATCHED,)),
    Signal.TENANT_TTFT_P50: _first_token(0.5),
    Signal.TENANT_TTFT_P95: _first_token(0.95),
    Signal.TENANT_TTFT_BOUNDS: _bounds(metrics.TIME_TO_FIRST_TOKEN),
    Signal.TENANT_ENDED: _ended,
    Signal.TENANT_POOL: _pool,
    Signal.MATCHING_TENANT: _matching,
}
