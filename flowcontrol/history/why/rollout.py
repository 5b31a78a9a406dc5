"""Whether the trouble began with a new EPP, which is the only way in which a new config takes effect."""

from collections.abc import Callable
from math import isnan

from flowcontrol import words
from flowcontrol.diagnosis.causes import Cause
from flowcontrol.diagnosis.status import Status
from flowcontrol.history import changes
from flowcontrol.history.why.comparison import Comparison
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.spans import Span
from pools.facts import PoolFacts

# A worse config shows its harm once the old pod has drained and the queues have filled.
_LONGEST_DELAY_SECONDS = 600
# A new pod is first scraped up to this long after its start, when the record already has it.
_RECORD_MARGIN_SECONDS = 70
# The limit is worked out from two gauges, which are read a moment apart.
_LEAST_LIMIT_FACTOR = 1.2
# Below this, a few requests more or less change the estimate of the limit too much.
_LEAST_SATURATION = 0.05

Record = Callable[[float], PoolFacts | None]
"""The pool's objects at a time, if those are on record."""


def time_of(pair: Comparison) -> float | None:
    """When EPP processes that ran before had all given way to new ones, if that was near the onset of the harm."""
    lives = _lives(pair)
    running = [life for life in lives if life.end >= pair.recent.start + pair.recent.seconds / 2]
    if not running:
        return None
    first_of_new = min(life.start for life in running)
    has_predecessor = any(life.start < first_of_new for life in lives)
    is_near = abs(pair.onset - first_of_new) <= _LONGEST_DELAY_SECONDS and first_of_new < pair.recent.end
    return first_of_new if has_predecessor and is_near else None


def _lives(pair: Comparison) -> list[Span]:
    """When each EPP process was scraped. A container that restarts keeps its pod's name, but not its start time."""
    lives: list[Span] = []
    for epp in pair.series.epps:
        table = epp.table(TableName.DEMAND)
        starts = next((values for _, values in table.series(Signal.PROCESS_START)), [0.0] * len(table.times))
        by_start: dict[int, Span] = {}
        for time, start in zip(table.times, starts, strict=True):
            if not isnan(start):
                # The figure can wobble by a fraction of a second.
                process = next((known for known in by_start if abs(known - start) < 2), round(start))
                by_start[process] = Span(by_start[process].start if process in by_start else time, time)
        lives += by_start.values()
    return lives


def limits(pair: Comparison, status: Status, began: float | None) -> tuple[float | None, float | None]:
    """An endpoint's limit before the rollout that began at a time, and now."""
    earlier = Span(pair.calm.start, min(pair.calm.end, began or pair.calm.end))
    return limit(pair, earlier, status), limit(pair, pair.recent, status)


def config_changed(pair: Comparison, status: Status, record: Record, *, has_other_cause: bool) -> Cause | None:
    """The EPP's rollout as a cause. Beside another cause, it is named only if it is known to have changed something."""
    began = time_of(pair)
    if began is None:
        return None
    recorded = record(began - _RECORD_MARGIN_SECONDS)
    old_text = _loaded_text(recorded) if recorded else None
    diff = changes.diff(old_text, status.setup.text) if old_text and status.setup.text else ""
    if recorded and old_text and not diff and _launches(recorded) == _launches(status.facts):
        return None

    summary = "It began with the EPP's rollout"
    factor = 1.0
    before, now = limits(pair, status, began)
    if before and now and before >= _LEAST_LIMIT_FACTOR * now:
        summary += f", which cut the requests that an endpoint may hold from about {before:.0f} to {now:.0f}"
        factor = before / now
    elif diff:
        summary += ", which changed its config"
    elif has_other_cause:
        return None
    # The diff is shown to whoever may read today's config, which says nothing of one that was kept elsewhere.
    is_same_source = recorded is not None and _config_maps(recorded) == _config_maps(status.facts)
    return Cause("config-changed", None, words.sentence(summary), factor, began, diff=diff if is_same_source else "")


def _config_maps(facts: PoolFacts) -> set[str]:
    return {replica.config.configmap for replica in facts.replicas}


def limit(pair: Comparison, period: Span, status: Status) -> float | None:
    """What an endpoint holds at saturation 1. The series tell it for a concurrency detector, with no record."""
    series = pair.series
    saturation = series.mean(Signal.SATURATION, period)
    in_flight = series.mean(Signal.IN_FLIGHT, period)
    endpoints = series.endpoints(period)
    counts_requests = status.setup.detector is not None and status.setup.detector.slots(1) is not None
    if not counts_requests or not in_flight or not endpoints or (saturation or 0) < _LEAST_SATURATION:
        return None
    return in_flight / endpoints / (saturation or 1)


def _loaded_text(facts: PoolFacts) -> str | None:
    serving = [replica for replica in facts.replicas if replica.loaded_text is not None]
    oldest = min(serving, key=lambda replica: replica.started or 0, default=None)
    return oldest.loaded_text if oldest else None


def _launches(facts: PoolFacts) -> set[str]:
    """What else a rollout can change."""
    return {repr((each.image, sorted(each.flags.items()), sorted(each.env.items()))) for each in facts.replicas}
