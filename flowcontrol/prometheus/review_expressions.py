"""The PromQL for a review of many pools over days. It does without timestamp(), which is very slow on long ranges."""

from collections.abc import Mapping

from flowcontrol.prometheus import metrics
from flowcontrol.prometheus.label_values import NOT_CALLERS_FAULT, none_of, one_of
from flowcontrol.prometheus.metrics import GENERATIONS, NEW, OLD, Generation
from flowcontrol.prometheus.names import Signal
from flowcontrol.prometheus.promql import Dialect, Expression
from flowcontrol.prometheus.window import LONGEST_SCRAPE_SECONDS

OLD_NAMES = "old"
"""The generation of an EPP that has only GIE's names."""

_WAITS = tuple(f"{names.queue_wait}_count" for names in GENERATIONS)
_ENGINE_LOOK_SECONDS = 30
# Well under what the rule on slow pods goes by, since its two minutes need not be those of a step.
_LEAST_UNEVEN_PACE = 1.6


def step_time(dialect: Dialect) -> str:
    """Stands in for the time of the scrape on a long range: the end of each step in which an EPP was scraped."""
    counts = (dialect.by("group", _scrapes_in_step(dialect, metric)) for metric in _exported_by_all(dialect))
    return f"({' or '.join(counts)})*time()"


def point_time(dialect: Dialect) -> str:
    """Stands in for the time of the scrape where counters are read: each point at which an EPP has series."""
    present = (dialect.by("group", dialect.series(metric)) for metric in _exported_by_all(dialect))
    return f"({' or '.join(present)})*time()"


def reach_seconds(step: int) -> int:
    """The span of each sign. Steps overlap by a scrape, so that nothing falls between two of them."""
    return step + LONGEST_SCRAPE_SECONDS


def _generations(dialect: Dialect) -> tuple[Generation, ...]:
    return GENERATIONS if dialect.old_names else (NEW,)


def _exported_by_all(dialect: Dialect) -> list[str]:
    return [metric for names in _generations(dialect) for metric in (names.info, names.saturation)]


def _scrapes_in_step(dialect: Dialect, metric: str) -> str:
    return f"count_over_time({dialect.series(metric)}[{max(dialect.step, LONGEST_SCRAPE_SECONDS)}s])"


def _presence(dialect: Dialect) -> str:
    def under(names: Generation, generation: str) -> str:
        by_endpoints = dialect.by("group", _scrapes_in_step(dialect, names.ready_endpoints), "name")
        by_saturation = dialect.by("group", _scrapes_in_step(dialect, names.saturation), "inference_pool")
        named = dialect.either(by_endpoints, f'label_replace({by_saturation},"name","$1","inference_pool","(.*)")')
        return f'label_replace({named},"generation","{generation}","","")'

    return dialect.either(under(NEW, "new"), under(OLD, OLD_NAMES))


# The signs may find too much, but never too little, so a pod that is scraped twice may count twice.


def _over_reach(dialect: Dialect, function: str, metric: str) -> str:
    return f"{function}({dialect.series(metric)}[{reach_seconds(dialect.step)}s])"


def _by_band(dialect: Dialect, function: str, *names: str) -> str:
    return dialect.first(*(dialect.by("sum", _over_reach(dialect, function, name), "priority") for name in names))


def _served(dialect: Dialect) -> str:
    return f"round({_by_band(dialect, 'increase', NEW.requests, OLD.requests)})"


def _queued(dialect: Dialect) -> str:
    return f"({_by_band(dialect, 'avg_over_time', NEW.queue_size, OLD.queue_size)})>0"


def _engine_waiting(dialect: Dialect) -> str:
    means = (dialect.by("max", _over_reach(dialect, "avg_over_time", names.mean_waiting)) for names in GENERATIONS)
    return f"({dialect.first(*means)})>0"


def _lost(names: tuple[str, ...], matcher: str) -> Expression:
    def lost(dialect: Dialect) -> str:
        grown = (_any_growth(dialect.series(metric, matcher), reach_seconds(dialect.step)) for metric in names)
        return f"({dialect.first(*(dialect.by('sum', each, 'priority') for each in grown))})>0"

    return lost


def _any_growth(series: str, seconds: int) -> str:
    """increase() alone misses the events that create a counter, and those in a gap at the start of its span."""
    highest, before = f"max_over_time({series}[{seconds}s])", f"{series} offset {seconds}s"
    return f"({highest}-{before}>1) or ({highest} unless {before}) or increase({series}[{seconds}s])"


def _uneven_pace(dialect: Dialect) -> str:
    seconds, gaps = (
        dialect.by("sum", " or ".join(dialect.rate(f"{name}_{part}") for name in metrics.ENGINE_TOKEN_GAPS))
        for part in ("sum", "count")
    )
    pod = dialect.pod_label
    # The names of a workload's pods differ only in their last word.
    of_each = f'label_replace({seconds}/({gaps}>0),"whole_name","$1","{pod}","(.*)")'
    pace = f'label_replace({of_each},"{pod}","$1","{pod}","(.*)-[^-]*")'
    return f"{dialect.by('max', pace)}/{dialect.by('min', pace)}>{_LEAST_UNEVEN_PACE}"


def _engine_wait_seconds(dialect: Dialect) -> str:
    """By pool, since every replica sees the same."""
    by_pool = f"max by({dialect.namespace_label},name)"
    waiting = [
        f"{by_pool}({dialect.series(names.mean_waiting)})*{by_pool}({dialect.series(names.ready_endpoints)})"
        for names in _generations(dialect)
    ]
    return f"sum_over_time(({' or '.join(waiting)})[{dialect.step}s:{_ENGINE_LOOK_SECONDS}s])*{_ENGINE_LOOK_SECONDS}"


OF_SIGNAL: Mapping[Signal, Expression] = {
    Signal.PRESENT: _presence,
    Signal.SERVED_LATELY: _served,
    Signal.REFUSED_LATELY: _lost(_WAITS, none_of("outcome", "Dispatched", "EvictedContextCancelled")),
    Signal.GAVE_UP_LATELY: _lost(_WAITS, one_of("outcome", "EvictedContextCancelled")),
    Signal.FAILED_LATELY: _lost((NEW.request_errors, OLD.request_errors), NOT_CALLERS_FAULT),
    Signal.QUEUED_LATELY: _queued,
    Signal.ENGINE_WAITING_LATELY: _engine_waiting,
    Signal.UNEVEN_PACE: _uneven_pace,
    Signal.ENGINE_WAIT_SECONDS: _engine_wait_seconds,
}
