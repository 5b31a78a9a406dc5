"""A coarse look at every EPP, which finds the few stretches that are worth reading closely."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise

from flowcontrol import spans
from flowcontrol.prometheus import review_expressions as asks
from flowcontrol.prometheus.fetch import Prometheus
from flowcontrol.prometheus.promql import SIGNAL_LABEL, Dialect
from flowcontrol.prometheus.window import LONGEST_SCRAPE_SECONDS, TargetKey
from flowcontrol.readings import counters
from flowcontrol.spans import Span
from pools.facts import PoolFacts

CELL_SECONDS = 600
# On a short timeline, a whole cell that is drawn as seen for the sake of one scrape would mislead.
_FINE_SIGHT_SECONDS = 60
_LONGEST_FINE_SIGHT_SECONDS = 6 * spans.HOUR
# A minute of harm is diluted tenfold in a cell, so these are far below what the findings go by.
_LEAST_LOSSES = 2
_LEAST_BACKGROUND_SHARE = 0.01
_LEAST_MEAN_QUEUE = 0.15
_LEAST_TOP_BAND_WAIT_SECONDS = 0.1
# Lower bands are meant to wait, and many do all week.
_LEAST_LOWER_BAND_WAIT_SECONDS = 60

_Answer = list[tuple[dict[str, str], dict[float, float]]]
_Cells = Mapping[float, float]
"""Values by the end of their cell."""
_Parts = Mapping[str, Mapping[int | None, _Cells]]
"""One pod's series, by the part of the answer and by priority."""


@dataclass(frozen=True, slots=True)
class Sighting:
    """One EPP pod over a stretch of time."""

    pools: frozenset[str]
    """The names that its series give for its pool."""
    seen: tuple[Span, ...] = ()
    suspect: tuple[Span, ...] = ()


@dataclass(frozen=True, slots=True)
class Sweep:
    namespaces: Mapping[str, Mapping[str, Sighting]] = field(default_factory=dict)
    """By namespace, and then by pod."""
    problem: str = ""

    def of_pool(self, facts: PoolFacts) -> dict[str, Sighting]:
        """By pod."""
        nearby = self.namespaces.get(facts.namespace, {})
        return {pod: each for pod, each in nearby.items() if serves(facts, pod, each.pools)}


def serves(facts: PoolFacts, pod: str, named: frozenset[str]) -> bool:
    """Whether a pod of the pool's namespace, whose series give these names, is one of its EPPs."""
    is_listed = any(replica.name == pod for replica in facts.replicas)
    # An EPP that runs without an InferencePool has no name that its series would have to carry.
    return facts.name in named or (is_listed and (facts.group is None or not named))


def pools_named(label_sets: Iterable[Mapping[str, str]], dialect: Dialect) -> dict[TargetKey, frozenset[str]]:
    """From an answer to `presence`."""
    names: dict[TargetKey, set[str]] = defaultdict(set)
    for labels in label_sets:
        names[dialect.target_of(labels)].update(filter(None, [labels.get("name"), labels.get("inference_pool")]))
    return {target: frozenset(own) for target, own in names.items()}


def read(prometheus: Prometheus, dialect: Dialect, span: Span) -> Sweep:
    """Raises PrometheusError."""
    warnings: set[str] = set()

    def ask(expression: Callable[..., str], of: Dialect, seconds: int, step: int) -> _Answer:
        query = of.fitted(partial(expression, seconds=seconds))
        end = math.ceil(span.end)
        answer = prometheus.points(query, end - (math.ceil(span.seconds / step) - 1) * step, end, step)
        warnings.update(prometheus.client.take_warnings())
        return answer

    step = _even_step(span, CELL_SECONDS)
    seen_step = _even_step(span, _FINE_SIGHT_SECONDS) if span.seconds <= _LONGEST_FINE_SIGHT_SECONDS else step
    present = ask(asks.presence, dialect, max(seen_step, LONGEST_SCRAPE_SECONDS), seen_step)
    seen: dict[TargetKey, list[Span]] = defaultdict(list)
    for labels, cells in present:
        seen[dialect.target_of(labels)] += _stretches(cells, seen_step)

    # Cells overlap by a scrape, so that nothing falls between two of them.
    reach = step + LONGEST_SCRAPE_SECONDS
    dialect = replace(dialect, old_names=any(labels.get(SIGNAL_LABEL) == asks.OLD_NAMES for labels, _ in present))
    signs = [*ask(asks.queues, dialect, reach, step), *ask(asks.losses, dialect, reach, step)] if present else []
    # What was served only puts the other signs in proportion, so a pod without any is spared that query.
    with_signs = {dialect.target_of(labels)[1] for labels, _ in signs}
    served = ask(asks.served, dialect.of_pods(with_signs), reach, step) if with_signs else []
    parts = _by_pod([*signs, *served], dialect)

    namespaces: dict[str, dict[str, Sighting]] = defaultdict(dict)
    for (namespace, pod), names in pools_named((labels for labels, _ in present), dialect).items():
        suspect = _stretches(_suspect_cells(parts[namespace, pod], reach), reach)
        namespaces[namespace][pod] = Sighting(names, tuple(spans.joined(seen[namespace, pod])), tuple(suspect))
    return Sweep(dict(namespaces), "; ".join(sorted(warnings)))


def _even_step(span: Span, longest: int) -> int:
    return math.ceil(span.seconds / math.ceil(span.seconds / longest))


def _stretches(cell_ends: Iterable[float], seconds: int) -> list[Span]:
    """The runs of cells that touch."""
    ends = sorted(cell_ends)
    breaks = [index for index in range(1, len(ends)) if ends[index] - ends[index - 1] > seconds]
    runs = pairwise([0, *breaks, len(ends)]) if ends else ()
    return [Span(ends[first] - seconds, ends[after - 1]) for first, after in runs]


def _by_pod(answer: Iterable[tuple[Mapping[str, str], _Cells]], dialect: Dialect) -> Mapping[TargetKey, _Parts]:
    """A pod or a part that is not in the answer is there all the same, and empty."""
    parts: dict[TargetKey, dict[str, dict[int | None, _Cells]]] = defaultdict(lambda: defaultdict(dict))
    for labels, cells in answer:
        priority = counters.priority_of(labels.get("priority", ""))
        parts[dialect.target_of(labels)][labels.get(SIGNAL_LABEL, "")][priority] = cells
    return parts


def _suspect_cells(parts: _Parts, seconds: float) -> Iterator[float]:
    """The ends of the cells in which requests may have been harmed."""
    served = parts[asks.SERVED]

    def served_in(priority: int | None, time: float) -> float:
        if priority is None:
            return sum(cells.get(time, 0) for cells in served.values())
        # Some builds count the requests of all bands together.
        return served.get(priority, served.get(None, {})).get(time, 0)

    for cells in parts[asks.REFUSED].values():
        yield from (time for time, lost in cells.items() if lost >= _LEAST_LOSSES)
    for priority, cells in (*parts[asks.GAVE_UP].items(), *parts[asks.FAILED].items()):
        for time, lost in cells.items():
            if lost >= max(_LEAST_LOSSES, _LEAST_BACKGROUND_SHARE * served_in(priority, time)):
                yield time

    top = max((priority for priority in (*served, *parts[asks.QUEUED]) if priority is not None), default=None)
    for priority, cells in parts[asks.QUEUED].items():
        least_wait = _LEAST_TOP_BAND_WAIT_SECONDS if priority == top else _LEAST_LOWER_BAND_WAIT_SECONDS
        for time, queued in cells.items():
            if queued >= _LEAST_MEAN_QUEUE and queued * seconds >= least_wait * served_in(priority, time):
                yield time
    for cells in parts[asks.ENGINE_WAITING].values():
        yield from (time for time, waiting in cells.items() if waiting >= _LEAST_MEAN_QUEUE)
