"""The PromQL for a review of many pools over days. It does without timestamp(), which is very slow on long ranges."""

from collections.abc import Mapping

from flowcontrol.prometheus import ending_expressions, metrics
from flowcontrol.prometheus.label_values import DISPATCHED, NOT_CALLERS_FAULT, none_of, one_of
from flowcontrol.prometheus.metrics import GENERATIONS, NEW, OLD, Generation
from flowcontrol.prometheus.names import Signal
from flowcontrol.prometheus.promql import RATE_SECONDS, Expression, QueryBuilder
from flowcontrol.prometheus.window import LONGEST_SCRAPE_SECONDS

OLD_NAMES = "old"
"""The generation of an EPP that has only GIE's names."""

_WAITS = tuple(f"{names.queue_wait}_count" for names in GENERATIONS)
_LOOK_SECONDS = 30
# Twice what the rule on starved bands goes by.
_TRICKLE_SHARE = 0.1
# Well under what the rule on slow pods goes by, since its two minutes need not be those of a step.
_LEAST_UNEVEN_PACE = 1.6


def step_time(builder: QueryBuilder) -> str:
    """Stands in for the time of the scrape on a long range: the end of each step in which an EPP was scraped."""
    counts = (builder.by("group", _scrapes_in_step(builder, metric)) for metric in _exported_by_all(builder))
    return f"({' or '.join(counts)})*time()"


def point_time(builder: QueryBuilder) -> str:
    """Stands in for the time of the scrape where counters are read: each point at which an EPP has series."""
    present = (builder.by("group", builder.series(metric)) for metric in _exported_by_all(builder))
    return f"({' or '.join(present)})*time()"


def reach_seconds(step: int) -> int:
    """The span of each sign. Steps overlap by a scrape, so that nothing falls between two of them."""
    return step + LONGEST_SCRAPE_SECONDS


def _generations(builder: QueryBuilder) -> tuple[Generation, ...]:
    return GENERATIONS if builder.old_names else (NEW,)


def _exported_by_all(builder: QueryBuilder) -> list[str]:
    return [metric for names in _generations(builder) for metric in (names.info, names.saturation)]


def _scrapes_in_step(builder: QueryBuilder, metric: str) -> str:
    return f"count_over_time({builder.series(metric)}[{max(builder.step, LONGEST_SCRAPE_SECONDS)}s])"


def _presence(builder: QueryBuilder) -> str:
    def under(names: Generation, generation: str) -> str:
        by_endpoints = builder.by("group", _scrapes_in_step(builder, names.ready_endpoints), "name")
        by_saturation = builder.by("group", _scrapes_in_step(builder, names.saturation), "inference_pool")
        named = builder.either(by_endpoints, f'label_replace({by_saturation},"name","$1","inference_pool","(.*)")')
        return f'label_replace({named},"generation","{generation}","","")'

    return builder.either(under(NEW, "new"), under(OLD, OLD_NAMES))


# The signs may find too much, but never too little, so a pod that is scraped twice may count twice.


def _over_reach(builder: QueryBuilder, function: str, metric: str) -> str:
    return f"{function}({builder.series(metric)}[{reach_seconds(builder.step)}s])"


def _by_band(builder: QueryBuilder, function: str, *names: str) -> str:
    return builder.first(*(builder.by("sum", _over_reach(builder, function, name), "priority") for name in names))


def _served(builder: QueryBuilder) -> str:
    return f"round({_by_band(builder, 'increase', NEW.requests, OLD.requests)})"


def _queued(builder: QueryBuilder) -> str:
    return f"({_by_band(builder, 'avg_over_time', NEW.queue_size, OLD.queue_size)})>0"


def _shut_out(builder: QueryBuilder) -> str:
    """Present if a band had a queue at some look, and next to nothing was dispatched in the minutes before it."""
    choices = []
    for names in _generations(builder):
        queued = builder.by("sum", f"{builder.series(names.queue_size)}>0", "priority")
        released = builder.by("sum", builder.rate(f"{names.queue_wait}_count", DISPATCHED), "priority")
        choices.append(f"({queued} unless {released}*{RATE_SECONDS}>{_TRICKLE_SHARE}*{queued})")
    return builder.within_step("max_over_time", " or ".join(choices), _LOOK_SECONDS)


def _engine_waiting(builder: QueryBuilder) -> str:
    means = (builder.by("max", _over_reach(builder, "avg_over_time", names.mean_waiting)) for names in GENERATIONS)
    return f"({builder.first(*means)})>0"


def _lost(names: tuple[str, ...], matcher: str) -> Expression:
    def lost(builder: QueryBuilder) -> str:
        grown = (_any_growth(builder.series(metric, matcher), reach_seconds(builder.step)) for metric in names)
        return f"({builder.first(*(builder.by('sum', each, 'priority') for each in grown))})>0"

    return lost


def _any_growth(series: str, seconds: int) -> str:
    """increase() alone misses the events that create a counter, and those in a gap at the start of its span."""
    highest, before = f"max_over_time({series}[{seconds}s])", f"{series} offset {seconds}s"
    return f"({highest}-{before}>1) or ({highest} unless {before}) or increase({series}[{seconds}s])"


def _uneven_pace(builder: QueryBuilder) -> str:
    """An engine with no tokens has no number for a pace, which max and min pass over."""
    pod = builder.pod_label

    def of(name: str) -> str:
        # The names of a workload's pods differ only in their last word.
        seconds, gaps = (builder.rate(f"{name}_{part}") for part in ("sum", "count"))
        pace = f'label_replace({seconds}/{gaps},"workload","$1","{pod}","(.*)-[^-]*")'
        slowest, fastest = (f"{each} by({builder.namespace_label},workload)({pace})" for each in ("max", "min"))
        return f"{slowest}/{fastest}>{_LEAST_UNEVEN_PACE}"

    return f'label_replace({" or ".join(map(of, metrics.ENGINE_TOKEN_GAPS))},"{pod}","$1","workload","(.*)")'


def _engine_wait_seconds(builder: QueryBuilder) -> str:
    """By pool, since every replica sees the same."""
    by_pool = f"max by({builder.namespace_label},name)"
    waiting = [
        f"{by_pool}({builder.series(names.mean_waiting)})*{by_pool}({builder.series(names.ready_endpoints)})"
        for names in _generations(builder)
    ]
    return f"sum_over_time(({' or '.join(waiting)})[{builder.step}s:{_LOOK_SECONDS}s])*{_LOOK_SECONDS}"


OF_SIGNAL: Mapping[Signal, Expression] = {
    Signal.PRESENT: _presence,
    Signal.SERVED_LATELY: _served,
    Signal.REFUSED_LATELY: _lost(_WAITS, none_of("outcome", "Dispatched", "EvictedContextCancelled")),
    Signal.GAVE_UP_LATELY: _lost(_WAITS, one_of("outcome", "EvictedContextCancelled")),
    Signal.FAILED_LATELY: _lost((NEW.request_errors, OLD.request_errors), NOT_CALLERS_FAULT),
    Signal.UNFINISHED_SO_FAR: ending_expressions.level(ending_expressions.unfinished, "priority"),
    Signal.TOKENLESS_SO_FAR: ending_expressions.level(ending_expressions.tokenless, "priority"),
    Signal.QUEUED_LATELY: _queued,
    Signal.SHUT_OUT_LATELY: _shut_out,
    Signal.ENGINE_WAITING_LATELY: _engine_waiting,
    Signal.UNEVEN_PACE: _uneven_pace,
    Signal.ENGINE_WAIT_SECONDS: _engine_wait_seconds,
}
