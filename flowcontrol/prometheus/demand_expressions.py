"""The PromQL for comparing a pool's demand and pace with their past."""

from collections.abc import Callable, Iterable, Mapping

from flowcontrol.prometheus import metrics
from flowcontrol.prometheus.label_values import DISPATCHED, STREAMED, STREAMED_BY_SGLANG
from flowcontrol.prometheus.metrics import NEW, OLD
from flowcontrol.prometheus.names import Signal
from flowcontrol.prometheus.promql import RATE_SECONDS, Expression, QueryBuilder

# Whoever brought most of a rise is among the few that now send most, or that hold most requests open.
_BUSIEST_TENANTS = 8
_HEAVIEST_TENANTS = 4

_FLOW = Signal.RELEASED.labels


def _top_tenants(builder: QueryBuilder) -> str:
    """A series for each tenant whose past is worth reading, so that a pool with thousands costs as little as any."""
    lately = f"[{RATE_SECONDS + builder.step}s]"
    counters = (f"{NEW.queue_wait}_count", NEW.requests, f"{OLD.queue_wait}_count")
    sent = " or ".join(builder.by("sum", f"rate({builder.series(each)}{lately})", "fairness_id") for each in counters)
    held = builder.by("sum", f"avg_over_time({builder.series(NEW.in_flight)}{lately})", "fairness_id")
    of_pod = f"by({builder.target})"
    return f"topk {of_pod}({_BUSIEST_TENANTS},{sent}) or topk {of_pod}({_HEAVIEST_TENANTS},{held})"


def _flow_labels(builder: QueryBuilder) -> tuple[str, ...]:
    """Of each tenant if the builder names some, and otherwise of whole bands."""
    return _FLOW if builder.tenant_matcher else ("priority",)


def _flow_total(builder: QueryBuilder, metric: str, *matchers: str) -> str:
    return builder.total(builder.series(metric, builder.tenant_matcher, *matchers), *_flow_labels(builder))


def _by_flow(*names: str, only: str = "") -> Expression:
    def total(builder: QueryBuilder) -> str:
        return builder.first(*(_flow_total(builder, name, only) for name in names))

    return total


def _of_the_epp(metric: str) -> Expression:
    return lambda builder: builder.total(builder.series(metric))


def _process_start(builder: QueryBuilder) -> str:
    return builder.by("max", builder.series(metrics.PROCESS_START))


def _of_a_server(names: Iterable[str], suffix: str = "") -> Expression:
    def counter(builder: QueryBuilder, name: str) -> str:
        is_late_unless_streamed = name in metrics.of_engine("sglang", metrics.ENGINE_FIRST_TOKEN)
        only = STREAMED_BY_SGLANG if is_late_unless_streamed else ""
        return builder.series(name + suffix, only) + metrics.to_base_unit(name + suffix)

    return lambda builder: builder.by("sum", " or ".join(counter(builder, name) for name in names))


def _token_gaps(builder: QueryBuilder, figure: Callable[[str], str]) -> str:
    """vLLM counts a gap for each step, which under speculative decoding makes several tokens. So tokens are counted."""
    counters = metrics.of_engine("sglang", metrics.ENGINE_TOKEN_GAPS, "_count")
    firsts = []
    for engine in ("vllm", "trtllm-serve"):
        counters += metrics.of_engine(engine, metrics.ENGINE_OUTPUT_TOKENS)
        firsts += metrics.of_engine(engine, metrics.ENGINE_FIRST_TOKEN, "_count")
    first = " or ".join(map(figure, firsts))
    return builder.by("sum", " or ".join([*map(figure, counters), f'label_replace(-({first}),"token","first","","")']))


def _token_seconds(builder: QueryBuilder) -> str:
    seconds = " or ".join(map(builder.rate, metrics.ENGINE_DECODE_SECONDS))
    return f"{builder.by('sum', seconds)}/{_token_gaps(builder, builder.rate)}"


def _endpoint_in_flight(builder: QueryBuilder) -> str:
    """A tenant's series may be younger than the span, so the sum is divided by all of the EPP's scrapes."""
    span = f"[{RATE_SECONDS}s]"
    held = builder.total(f"sum_over_time({builder.series(metrics.ENDPOINT_IN_FLIGHT)}{span})", "endpoint_name")
    scrapes = builder.by("max", f"count_over_time({builder.series(NEW.info)}{span})")
    return f"{held}/on({builder.target})group_left(){scrapes}>0"


OF_SIGNAL: Mapping[Signal, Expression] = {
    Signal.RELEASED: _by_flow(f"{NEW.queue_wait}_count", f"{OLD.queue_wait}_count", only=DISPATCHED),
    Signal.RELEASED_WAIT: _by_flow(f"{NEW.queue_wait}_sum", f"{OLD.queue_wait}_sum", only=DISPATCHED),
    Signal.ANSWERED: _by_flow(f"{NEW.request_duration}_count", f"{OLD.request_duration}_count"),
    Signal.ANSWERED_SECONDS: _by_flow(f"{NEW.request_duration}_sum", f"{OLD.request_duration}_sum"),
    Signal.METERED: _by_flow(f"{NEW.input_tokens}_count", f"{OLD.input_tokens}_count"),
    Signal.METERED_INPUT: _by_flow(f"{NEW.input_tokens}_sum", f"{OLD.input_tokens}_sum"),
    Signal.METERED_OUTPUT: _by_flow(f"{NEW.output_tokens}_sum", f"{OLD.output_tokens}_sum"),
    Signal.METERED_CACHED: _by_flow(f"{metrics.CACHED_TOKENS}_sum"),
    Signal.BEGUN: _by_flow(f"{metrics.TIME_TO_FIRST_TOKEN}_count", only=STREAMED),
    Signal.BEGUN_SECONDS: _by_flow(f"{metrics.TIME_TO_FIRST_TOKEN}_sum", only=STREAMED),
    Signal.CHUNKS: _by_flow(f"{metrics.CHUNK_GAPS}_count"),
    Signal.CHUNK_SECONDS: _by_flow(f"{metrics.CHUNK_GAPS}_sum"),
    Signal.HANDLED: _of_the_epp(f"{metrics.PROCESSING}_count"),
    Signal.HANDLED_SECONDS: _of_the_epp(f"{metrics.PROCESSING}_sum"),
    Signal.STILL_QUEUED: _by_flow(NEW.queue_size, OLD.queue_size),
    Signal.PROCESS_START: _process_start,
    Signal.BUSY_TENANT: _top_tenants,
    Signal.GAPS: lambda builder: _token_gaps(builder, builder.series),
    Signal.GAP_SECONDS: _of_a_server(metrics.ENGINE_DECODE_SECONDS),
    Signal.FINISHED: _of_a_server(metrics.ENGINE_DURATION, "_count"),
    Signal.FINISHED_INPUT: _of_a_server(metrics.ENGINE_PROMPT_TOKENS),
    Signal.FINISHED_OUTPUT: _of_a_server(metrics.ENGINE_OUTPUT_TOKENS),
    Signal.LOOKED_UP: _of_a_server(metrics.ENGINE_CACHE_QUERIES),
    Signal.FOUND_CACHED: _of_a_server(metrics.ENGINE_CACHE_HITS),
    Signal.STARTED: _of_a_server(metrics.ENGINE_FIRST_TOKEN, "_count"),
    Signal.STARTED_SECONDS: _of_a_server(metrics.ENGINE_FIRST_TOKEN, "_sum"),
    Signal.QUEUE_SECONDS: _of_a_server(metrics.ENGINE_QUEUE, "_sum"),
    Signal.TRANSFER_SECONDS: _of_a_server(metrics.ENGINE_TRANSFERS, "_sum"),
    Signal.SERVER_TOKEN_SECONDS: _token_seconds,
    Signal.ENDPOINT_IN_FLIGHT: _endpoint_in_flight,
}
