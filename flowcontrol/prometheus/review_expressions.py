"""The PromQL for a review of many pools over days. It does without timestamp(), which is very slow on long ranges."""

from flowcontrol.prometheus.expressions import together
from flowcontrol.prometheus.label_values import NOT_CALLERS_FAULT, none_of, one_of
from flowcontrol.prometheus.metrics import GENERATIONS, NEW, OLD, Generation
from flowcontrol.prometheus.promql import Dialect
from flowcontrol.prometheus.window import LONGEST_SCRAPE_SECONDS

# The parts of the answers.
NEW_NAMES = "new"
OLD_NAMES = "old"
SERVED = "served"
REFUSED = "refused"
GAVE_UP = "gave_up"
FAILED = "failed"
QUEUED = "queued"
ENGINE_WAITING = "engine_waiting"

_REFUSED = none_of("outcome", "Dispatched", "EvictedContextCancelled")
_GAVE_UP = one_of("outcome", "EvictedContextCancelled")
_ENGINE_LOOK_SECONDS = 30


def presence(dialect: Dialect, seconds: int) -> str:
    """The EPPs that were scraped in the last `seconds`, each with its pool and its generation of names."""

    def under(names: Generation) -> str:
        ready, saturation = (dialect.series(each) for each in (names.ready_endpoints, names.saturation))
        by_endpoints = dialect.by("group", f"count_over_time({ready}[{seconds}s])", "name")
        by_saturation = dialect.by("group", f"count_over_time({saturation}[{seconds}s])", "inference_pool")
        return f"({dialect.either(by_endpoints, by_saturation)})"

    return dialect.either(together({NEW_NAMES: under(NEW)}), together({OLD_NAMES: under(OLD)}))


def step_time(dialect: Dialect) -> str:
    """Stands in for the time of the scrape on a long range: the end of each step in which an EPP was scraped."""
    seconds = max(dialect.step, LONGEST_SCRAPE_SECONDS)
    witnesses = [metric for names in _generations(dialect) for metric in (names.info, names.saturation)]
    counts = [dialect.by("group", f"count_over_time({dialect.series(metric)}[{seconds}s])") for metric in witnesses]
    return f"({' or '.join(counts)})*time()"


def point_time(dialect: Dialect) -> str:
    """Likewise for counters: each point at which an EPP has series. A row that lacked them all would read as zeros."""
    witnesses = [metric for names in _generations(dialect) for metric in (names.info, names.saturation)]
    return f"({' or '.join(dialect.by('group', dialect.series(metric)) for metric in witnesses)})*time()"


def _generations(dialect: Dialect) -> tuple[Generation, ...]:
    return GENERATIONS if dialect.old_names else (NEW,)


# The sweep. It may find too much, but never too little, so a pod that is scraped twice may count twice.


def served(dialect: Dialect, seconds: int) -> str:
    """The requests that each band was served in the last `seconds`."""
    return together({SERVED: f"round({_by_band(dialect, 'increase', seconds, NEW.requests, OLD.requests)})"})


def queues(dialect: Dialect, seconds: int) -> str:
    """The mean queues of the last `seconds`, where there were any."""
    engines = (f"avg_over_time({dialect.series(names.mean_waiting)}[{seconds}s])" for names in GENERATIONS)
    return together(
        {
            QUEUED: f"({_by_band(dialect, 'avg_over_time', seconds, NEW.queue_size, OLD.queue_size)})>0",
            ENGINE_WAITING: f"({dialect.first(*(dialect.by('max', mean) for mean in engines))})>0",
        }
    )


def _by_band(dialect: Dialect, function: str, seconds: int, *names: str) -> str:
    spans = (f"{function}({dialect.series(metric)}[{seconds}s])" for metric in names)
    return dialect.first(*(dialect.by("sum", span, "priority") for span in spans))


def losses(dialect: Dialect, seconds: int) -> str:
    """The requests that each band lost in the last `seconds`, where it lost any."""

    def lost(new: str, old: str, matcher: str) -> str:
        choices = []
        for metric in (new, old):
            choices.append(dialect.by("sum", _growth(dialect.series(metric, matcher), seconds), "priority"))
        return f"({dialect.first(*choices)})>0"

    waits = [f"{names.queue_wait}_count" for names in GENERATIONS]
    return together(
        {
            REFUSED: lost(waits[0], waits[1], _REFUSED),
            GAVE_UP: lost(waits[0], waits[1], _GAVE_UP),
            FAILED: lost(NEW.request_errors, OLD.request_errors, NOT_CALLERS_FAULT),
        }
    )


def _growth(series: str, seconds: int) -> str:
    """increase() alone misses the events that create a counter, and those in a gap at the start of its span."""
    highest, before = f"max_over_time({series}[{seconds}s])", f"{series} offset {seconds}s"
    return f"({highest}-{before}>1) or ({highest} unless {before}) or increase({series}[{seconds}s])"


# Totals.


def engine_wait_seconds(dialect: Dialect) -> str:
    """The time that requests waited inside model servers in the last step, by pool: every replica sees the same."""
    by_pool = f"max by({dialect.namespace_label},name)"
    waiting = [
        f"{by_pool}({dialect.series(names.mean_waiting)})*{by_pool}({dialect.series(names.ready_endpoints)})"
        for names in _generations(dialect)
    ]
    return f"sum_over_time(({' or '.join(waiting)})[{dialect.step}s:{_ENGINE_LOOK_SECONDS}s])*{_ENGINE_LOOK_SECONDS}"
