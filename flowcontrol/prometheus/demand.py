"""The PromQL for comparing a pool's demand and pace with their past."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from flowcontrol.prometheus import metrics
from flowcontrol.prometheus.label_values import DISPATCHED, NOT_CALLERS_FAULT, none_of
from flowcontrol.prometheus.metrics import GENERATIONS, NEW, OLD
from flowcontrol.prometheus.names import Signal
from flowcontrol.prometheus.promql import RATE_SECONDS, Dialect, Expression

# Whoever brought most of a rise is among the few that now send most, or that hold most requests open.
_BUSIEST_TENANTS = 8
_HEAVIEST_TENANTS = 4

_FLOW = Signal.ARRIVED.labels
_NOT_DISPATCHED = none_of("outcome", "Dispatched")


def top_tenants(dialect: Dialect) -> str:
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


def _flow_total_of_both(dialect: Dialect, pair: tuple[str, str]) -> str:
    """A flow may lack either metric, so `+` would lose it. `or` keeps both, as only one has an outcome or a code."""
    labels = _flow_labels(dialect)
    # Each is summed first, since `or` between thousands of series is slow.
    sums = (
        dialect.per_scrape("sum", dialect.series(metric, dialect.tenant_matcher), *labels, "outcome", "error_code")
        for metric in pair
    )
    return dialect.total(" or ".join(sums), *labels)


def _by_flow(new: str, old: str, *matchers: str) -> Expression:
    def total(dialect: Dialect) -> str:
        return dialect.first(*(_flow_total(dialect, name, *matchers) for name in (new, old)))

    return total


def _arrived(dialect: Dialect) -> str:
    """A request that has arrived has either ended or is still queued. With no queue, it is routed or fails."""
    with_queue = [(f"{names.queue_wait}_count", names.queue_size) for names in GENERATIONS]
    without_queue = [(names.requests, names.request_errors) for names in GENERATIONS]
    return dialect.first(*(_flow_total_of_both(dialect, pair) for pair in (*with_queue, *without_queue)))


def _unserved(dialect: Dialect) -> str:
    in_queue = _by_flow(f"{NEW.queue_wait}_count", f"{OLD.queue_wait}_count", _NOT_DISPATCHED)(dialect)
    errors = _by_flow(NEW.request_errors, OLD.request_errors, NOT_CALLERS_FAULT)(dialect)
    counters = (dialect.series(f"{names.queue_wait}_count", dialect.tenant_matcher) for names in GENERATIONS)
    has_queue = " or ".join(dialect.by("group", each) for each in counters)
    return f"{in_queue} or (({errors}) unless on({dialect.target}) ({has_queue}))"


def _band_arrived(dialect: Dialect) -> str:
    outcomes = dialect.series(metrics.OUTCOMES)
    arrived = _flow_total_of_both(replace(dialect, tenant_matcher=""), (metrics.OUTCOMES, NEW.queue_size))
    return f"{arrived} and on({dialect.target}) {outcomes}"


def _band_unserved(dialect: Dialect) -> str:
    return dialect.total(dialect.series(metrics.OUTCOMES, _NOT_DISPATCHED), "priority")


def _process_start(dialect: Dialect) -> str:
    return dialect.by("max", dialect.series(metrics.PROCESS_START))


def _of_a_server(names: Iterable[str], suffix: str = "") -> Expression:
    def counter(dialect: Dialect) -> str:
        return dialect.by("sum", " or ".join(dialect.series(f"{name}{suffix}") for name in names))

    return counter


def _of_engine(engine: str, names: Iterable[str], suffix: str = "") -> list[str]:
    return [name + suffix for name in names if metrics.engine_type(name) == engine]


def _token_gaps(dialect: Dialect) -> str:
    """vLLM counts a gap for each step, which under speculative decoding makes several tokens. So tokens are counted."""
    generated = _of_a_server(_of_engine("vllm", metrics.ENGINE_OUTPUT_TOKENS))(dialect)
    first = _of_a_server(_of_engine("vllm", metrics.ENGINE_FIRST_TOKEN, "_count"))(dialect)
    of_sglang = _of_a_server(_of_engine("sglang", metrics.ENGINE_TOKEN_GAPS, "_count"))(dialect)
    return f"({generated}-{first}) or {generated} or {of_sglang}"


def _token_seconds(dialect: Dialect) -> str:
    """As `_token_gaps`, but with the first tokens left in, since every poll would pay for their series."""
    seconds = [f"{name}_sum" for name in metrics.ENGINE_TOKEN_GAPS]
    tokens = _of_engine("vllm", metrics.ENGINE_OUTPUT_TOKENS) + _of_engine(
        "sglang", metrics.ENGINE_TOKEN_GAPS, "_count"
    )
    return "/".join(dialect.by("sum", " or ".join(map(dialect.rate, names))) for names in (seconds, tokens))


def _endpoint_in_flight(dialect: Dialect) -> str:
    """A tenant's series may be younger than the span, so the sum is divided by all of the EPP's scrapes."""
    span = f"[{RATE_SECONDS}s]"
    held = dialect.total(f"sum_over_time({dialect.series(metrics.ENDPOINT_IN_FLIGHT)}{span})", "endpoint_name")
    scrapes = dialect.by("max", f"count_over_time({dialect.series(NEW.info)}{span})")
    return f"{held}/on({dialect.target})group_left(){scrapes}>0"


OF_SIGNAL: Mapping[Signal, Expression] = {
    Signal.ARRIVED: _arrived,
    Signal.UNSERVED: _unserved,
    Signal.RELEASED: _by_flow(f"{NEW.queue_wait}_count", f"{OLD.queue_wait}_count", DISPATCHED),
    Signal.RELEASED_WAIT: _by_flow(f"{NEW.queue_wait}_sum", f"{OLD.queue_wait}_sum", DISPATCHED),
    Signal.ANSWERED: _by_flow(f"{NEW.request_duration}_count", f"{OLD.request_duration}_count"),
    Signal.ANSWERED_SECONDS: _by_flow(f"{NEW.request_duration}_sum", f"{OLD.request_duration}_sum"),
    Signal.METERED: _by_flow(f"{NEW.input_tokens}_count", f"{OLD.input_tokens}_count"),
    Signal.METERED_INPUT: _by_flow(f"{NEW.input_tokens}_sum", f"{OLD.input_tokens}_sum"),
    Signal.METERED_OUTPUT: _by_flow(f"{NEW.output_tokens}_sum", f"{OLD.output_tokens}_sum"),
    Signal.STILL_QUEUED: _by_flow(NEW.queue_size, OLD.queue_size),
    Signal.BAND_ARRIVED: _band_arrived,
    Signal.BAND_UNSERVED: _band_unserved,
    Signal.PROCESS_START: _process_start,
    Signal.GAPS: _token_gaps,
    Signal.GAP_SECONDS: _of_a_server(metrics.ENGINE_TOKEN_GAPS, "_sum"),
    Signal.FINISHED: _of_a_server(metrics.ENGINE_DURATION, "_count"),
    Signal.FINISHED_INPUT: _of_a_server(metrics.ENGINE_PROMPT_TOKENS),
    Signal.FINISHED_OUTPUT: _of_a_server(metrics.ENGINE_OUTPUT_TOKENS),
    Signal.SERVER_TOKEN_SECONDS: _token_seconds,
    Signal.ENDPOINT_IN_FLIGHT: _endpoint_in_flight,
}
