"""The PromQL for comparing a pool's demand and pace with their past."""

from collections.abc import Callable, Iterable, Mapping

from flowcontrol.prometheus import metrics
from flowcontrol.prometheus.label_values import DISPATCHED
from flowcontrol.prometheus.metrics import NEW, OLD
from flowcontrol.prometheus.names import Signal
from flowcontrol.prometheus.promql import RATE_SECONDS, Dialect, Expression

# Whoever brought most of a rise is among the few that now send most, or that hold most requests open.
_BUSIEST_TENANTS = 8
_HEAVIEST_TENANTS = 4

_FLOW = Signal.RELEASED.labels


def _top_tenants(dialect: Dialect) -> str:
    """A series for each tenant whose past is worth reading, so that a pool with thousands costs as little as any."""
    lately = f"[{RATE_SECONDS + dialect.step}s]"
    counters = (f"{NEW.queue_wait}_count", NEW.requests, f"{OLD.queue_wait}_count")
    sent = " or ".join(dialect.by("sum", f"rate({dialect.series(each)}{lately})", "fairness_id") for each in counters)
    held = dialect.by("sum", f"avg_over_time({dialect.series(NEW.in_flight)}{lately})", "fairness_id")
    of_pod = f"by({dialect.target})"
    return f"topk {of_pod}({_BUSIEST_TENANTS},{sent}) or topk {of_pod}({_HEAVIEST_TENANTS},{held})"


def _flow_labels(dialect: Dialect) -> tuple[str, ...]:
    """Of each tenant if the dialect names some, and otherwise of whole bands."""
    return _FLOW if dialect.tenant_matcher else ("priority",)


def _flow_total(dialect: Dialect, metric: str, *matchers: str) -> str:
    return dialect.total(dialect.series(metric, dialect.tenant_matcher, *matchers), *_flow_labels(dialect))


def _by_flow(new: str, old: str, *matchers: str) -> Expression:
    def total(dialect: Dialect) -> str:
        return dialect.first(*(_flow_total(dialect, name, *matchers) for name in (new, old)))

    return total


def _process_start(dialect: Dialect) -> str:
    return dialect.by("max", dialect.series(metrics.PROCESS_START))


def _of_a_server(names: Iterable[str], suffix: str = "") -> Expression:
    def counter(dialect: Dialect) -> str:
        return dialect.by("sum", " or ".join(dialect.series(f"{name}{suffix}") for name in names))

    return counter


def _of_engine(engine: str, names: Iterable[str], suffix: str = "") -> list[str]:
    return [name + suffix for name in names if metrics.engine_type(name) == engine]


def _token_gaps(dialect: Dialect, figure: Callable[[str], str]) -> str:
    """vLLM counts a gap for each step, which under speculative decoding makes several tokens. So tokens are counted."""
    counters = _of_engine("vllm", metrics.ENGINE_OUTPUT_TOKENS) + _of_engine(
        "sglang", metrics.ENGINE_TOKEN_GAPS, "_count"
    )
    first = " or ".join(map(figure, _of_engine("vllm", metrics.ENGINE_FIRST_TOKEN, "_count")))
    return dialect.by("sum", " or ".join([*map(figure, counters), f'label_replace(-({first}),"token","first","","")']))


def _token_seconds(dialect: Dialect) -> str:
    seconds = " or ".join(dialect.rate(f"{name}_sum") for name in metrics.ENGINE_TOKEN_GAPS)
    return f"{dialect.by('sum', seconds)}/{_token_gaps(dialect, dialect.rate)}"


def _endpoint_in_flight(dialect: Dialect) -> str:
    """A tenant's series may be younger than the span, so the sum is divided by all of the EPP's scrapes."""
    span = f"[{RATE_SECONDS}s]"
    held = dialect.total(f"sum_over_time({dialect.series(metrics.ENDPOINT_IN_FLIGHT)}{span})", "endpoint_name")
    scrapes = dialect.by("max", f"count_over_time({dialect.series(NEW.info)}{span})")
    return f"{held}/on({dialect.target})group_left(){scrapes}>0"


OF_SIGNAL: Mapping[Signal, Expression] = {
    Signal.RELEASED: _by_flow(f"{NEW.queue_wait}_count", f"{OLD.queue_wait}_count", DISPATCHED),
    Signal.RELEASED_WAIT: _by_flow(f"{NEW.queue_wait}_sum", f"{OLD.queue_wait}_sum", DISPATCHED),
    Signal.ANSWERED: _by_flow(f"{NEW.request_duration}_count", f"{OLD.request_duration}_count"),
    Signal.ANSWERED_SECONDS: _by_flow(f"{NEW.request_duration}_sum", f"{OLD.request_duration}_sum"),
    Signal.METERED: _by_flow(f"{NEW.input_tokens}_count", f"{OLD.input_tokens}_count"),
    Signal.METERED_INPUT: _by_flow(f"{NEW.input_tokens}_sum", f"{OLD.input_tokens}_sum"),
    Signal.METERED_OUTPUT: _by_flow(f"{NEW.output_tokens}_sum", f"{OLD.output_tokens}_sum"),
    Signal.STILL_QUEUED: _by_flow(NEW.queue_size, OLD.queue_size),
    Signal.PROCESS_START: _process_start,
    Signal.BUSY_TENANT: _top_tenants,
    Signal.GAPS: lambda dialect: _token_gaps(dialect, dialect.series),
    Signal.GAP_SECONDS: _of_a_server(metrics.ENGINE_TOKEN_GAPS, "_sum"),
    Signal.FINISHED: _of_a_server(metrics.ENGINE_DURATION, "_count"),
    Signal.FINISHED_INPUT: _of_a_server(metrics.ENGINE_PROMPT_TOKENS),
    Signal.FINISHED_OUTPUT: _of_a_server(metrics.ENGINE_OUTPUT_TOKENS),
    Signal.SERVER_TOKEN_SECONDS: _token_seconds,
    Signal.ENDPOINT_IN_FLIGHT: _endpoint_in_flight,
}
