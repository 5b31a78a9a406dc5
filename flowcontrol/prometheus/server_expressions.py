"""The PromQL of how each model server fares. All but its finished requests is empty while it is well."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from flowcontrol.prometheus import metrics
from flowcontrol.prometheus.label_values import one_of
from flowcontrol.prometheus.latency_expressions import mean_of_a_server, of_a_server
from flowcontrol.prometheus.metrics import GENERATIONS
from flowcontrol.prometheus.names import Signal
from flowcontrol.prometheus.promql import Expression, QueryBuilder, rate_seconds, tagged

STILL_SECONDS = 75
"""Longer than any usual time between two scrapes."""
FULL_KV = 0.85
"""A mean over minutes stays below 1 even while an engine preempts."""

_LONG_TRANSFER_SECONDS = 0.25
# Any program may export vLLM's counter of statuses, so only the paths of inference are read.
_INFERENCE_PATHS = '=~".*/(completions|embeddings|responses|messages|generate|rerank|score|classify|pooling|audio/.*)"'


def _above(least: float, expression: Expression) -> Expression:
    return lambda builder: f"{expression(builder)}>{least:g}"


def _errors(builder: QueryBuilder) -> str:
    by_reason = (builder.step_rate(name, one_of("finished_reason", "error")) for name in metrics.ENGINE_ENDINGS)
    rates = " or ".join(f"{each}>0" for each in (*map(builder.step_rate, metrics.ENGINE_ERRORS), *by_reason))
    return builder.over_engines(rates, "port")


def _responses(look: Callable[..., str], statuses: str) -> str:
    """Of each engine's counter of HTTP responses, under the label `status`."""
    found = [look(metrics.VLLM_STATUSES, f"handler{_INFERENCE_PATHS}", f'status=~"{statuses}"')]
    for name in metrics.SGLANG_STATUSES:
        # A scrape's own label `endpoint` may displace the engine's, so its probes are told by their method.
        own = look(name, one_of("method", "POST"), f'status_code=~"{statuses}"')
        found.append(f'label_replace({own},"status","$1","status_code","(.*)")')
    return " or ".join(found)


def _finished(builder: QueryBuilder) -> str:
    finished = of_a_server(metrics.ENGINE_DURATION, "_count", by=("port",))(builder)
    known = builder.by("group", tagged(_responses(builder.series, "2.."), "statuses", "known"), "statuses")
    every = builder.by("group", " or ".join(map(builder.series, metrics.WORK_FINISHED)))
    return f"{finished}*on({builder.target}) group_left(statuses)({builder.either(known, every)})"


def _statuses(builder: QueryBuilder) -> str:
    seconds = rate_seconds(builder.step)

    def of_engines(offset: str = "") -> str:
        gauges = " or ".join(builder.series(name) + offset for name in metrics.ENGINE_WAITING)
        return f"and on({builder.target})({gauges})"

    def if_new(metric: str, *matchers: str) -> str:
        series = builder.series(metric, *matchers)
        return f"({series} unless {series} offset {seconds}s)/{seconds}"

    rates = _responses(builder.step_rate, "[45]..")
    if not builder.is_victoria:
        # A status has no series before its first answer, and rate() would miss what its first scrape counted.
        rates = f"(({_responses(if_new, '[45]..')}) {of_engines(f' offset {seconds}s')}) or {rates}"
    return f"{builder.over_engines(f'({rates})>0', 'port', 'status')} {of_engines()}"


def _still(builder: QueryBuilder) -> str:
    engine = Signal.SERVER_STILL.labels

    def compared(names: Iterable[str], operator: str) -> str:
        return " or ".join(f"{each}{operator}{each} offset {STILL_SECONDS}s" for each in map(builder.series, names))

    running = " or ".join(f"min_over_time({builder.series(name)}[{STILL_SECONDS}s])" for name in metrics.ENGINE_RUNNING)
    # SGLang counts tokens only when a request ends, but the gaps between them as they come.
    gaps = metrics.of_engine("sglang", metrics.ENGINE_TOKEN_GAPS, "_count")
    moving = (metrics.ENGINE_PROMPT_TOKENS, metrics.ENGINE_OUTPUT_TOKENS, gaps)
    on_engine = f"on({','.join((builder.target, *engine))})"
    has_stood = f"and {on_engine}({compared(metrics.ENGINE_OUTPUT_TOKENS, '==')})"
    has_moved = " ".join(f"unless {on_engine}({compared(names, '!=')})" for names in moving)
    return f"{builder.by('max', running, *engine)} {has_stood} {has_moved}"


def _kv_use(builder: QueryBuilder) -> str:
    use = mean_of_a_server(metrics.ENGINE_KV_CACHE, "max")(builder)
    site, namespace = replace(builder, narrowing=()), builder.namespace_label
    as_read = " or ".join(site.series(names.mean_kv_cache) for names in GENERATIONS)
    # Beside an EPP that reads none, any use is of interest.
    return f"{use}>on({namespace}) group_left()({FULL_KV}*(min by({namespace})({as_read})>bool 0))"


def _mean_of_transfers(histograms: Sequence[str]) -> Expression:
    total, count = (of_a_server(histograms, suffix) for suffix in ("_sum", "_count"))
    return lambda builder: f"{total(builder)}/{count(builder)}"


_long_transfers = _above(_LONG_TRANSFER_SECONDS, _mean_of_transfers(metrics.ENGINE_TRANSFERS))


def _transfer_bytes(builder: QueryBuilder) -> str:
    return f"{_mean_of_transfers(metrics.ENGINE_TRANSFER_SIZES)(builder)} and {_long_transfers(builder)}"


OF_SIGNAL: Mapping[Signal, Expression] = {
    Signal.SERVER_FINISHED: _finished,
    Signal.SERVER_ERRORS: _errors,
    Signal.SERVER_STATUSES: _statuses,
    Signal.SERVER_STILL: _still,
    Signal.SERVER_KV: _kv_use,
    Signal.SERVER_PREEMPTIONS: _above(0, of_a_server(metrics.ENGINE_PREEMPTIONS)),
    Signal.SERVER_PAUSED: _above(0, mean_of_a_server(metrics.ENGINE_PAUSED, "sum")),
    Signal.SERVER_TRANSFER_SECONDS: _long_transfers,
    Signal.SERVER_TRANSFER_BYTES: _transfer_bytes,
    Signal.SERVER_FAILED_TRANSFERS: _above(0, of_a_server(metrics.ENGINE_FAILED_TRANSFERS)),
}
