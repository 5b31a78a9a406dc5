"""The poller's reads, of the whole fleet or of a few EPPs, and what it hands to the collector."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from flowcontrol.prometheus import decode, overlap, signals
from flowcontrol.prometheus.client import PrometheusError
from flowcontrol.prometheus.cursor import LATE_SECONDS
from flowcontrol.prometheus.decode import Tables
from flowcontrol.prometheus.expressions import together
from flowcontrol.prometheus.fetch import Prometheus
from flowcontrol.prometheus.metrics import GENERATIONS
from flowcontrol.prometheus.promql import SIGNAL_LABEL, QueryBuilder, fits_a_url
from flowcontrol.prometheus.schedule import CORE, Targets
from flowcontrol.prometheus.signals import Query
from flowcontrol.prometheus.window import Table
from flowcontrol.spans import Span

# Past this many lists of pods, one query about the whole fleet is quicker than one for each list.
_MOST_LISTS = 12
# One change may make up for another, so that the counts of the series show neither.
_LONGEST_SURVEY_SECONDS = 120


@dataclass(frozen=True, slots=True)
class Answer:
    """What one query returned, by scrape target."""

    query: Query
    tables: Tables


@dataclass(frozen=True, slots=True)
class Delivery:
    """New samples. One with no answers says only that the poller's health, or its round, may have changed."""

    answers: list[Answer]
    skew: int
    """How far Prometheus's clock was ahead. The samples' times are already corrected for it."""
    ends_grid_poll: bool = False
    """True once every query of the grid has been answered or has failed."""
    is_narrowed: bool = False
    """It is about a few EPPs, which should not wait for the next round."""


@dataclass(frozen=True, slots=True)
class Round:
    """One read of all that a large fleet is asked at each scrape."""

    at: float
    pace_seconds: int
    next_by: float
    """After this time the next round is overdue."""


Poll = Callable[[QueryBuilder], list[Answer]]


def saturations(prometheus: Prometheus, seconds: float, builder: QueryBuilder) -> list[Answer]:
    """The raw samples of the last `seconds`."""
    return [Answer(signals.SATURATION, prometheus.saturation(seconds, builder=builder))]


def queues(prometheus: Prometheus, builder: QueryBuilder) -> list[Answer]:
    """The queues as they are now, which is later than any point of the grid."""
    return [Answer(signals.QUEUE, prometheus.now(signals.QUEUE, builder))]


def table(prometheus: Prometheus, query: Query, span: Span, builder: QueryBuilder) -> list[Answer]:
    return [Answer(query, prometheus.grid(query, *span, builder))]


def bundle(prometheus: Prometheus, queries: Sequence[Query], span: Span, builder: QueryBuilder) -> list[Answer]:
    """Several tables in one query, or in more if one would be too long."""
    bundled = signals.bundled(*queries)
    if len(queries) > 1 and not fits_a_url(bundled.text(builder)):
        half = len(queries) // 2
        return bundle(prometheus, queries[:half], span, builder) + bundle(prometheus, queries[half:], span, builder)
    by_table = decode.by_table(prometheus.grid(bundled, *span, builder), bundled)
    return [Answer(query, by_table[query.name]) for query in queries]


def whole_round(prometheus: Prometheus, span: Span, pace: int, builder: QueryBuilder) -> list[Answer]:
    """Saturation and the tables of a round up to one moment, or a new saturation would be judged with old queues."""
    raw = overlap.start(partial(prometheus.saturation, span.seconds + pace + LATE_SECONDS, span.end, builder))
    core = bundle(prometheus, CORE, span, replace(builder, step=pace))
    # An empty queue has neither bytes nor a top tenant, and is not asked.
    queued = with_queue(core)
    empty = {key: Table(each.times[-1:]) for key, each in core[0].tables.items() if key not in queued}
    backlogs = narrowed(partial(bundle, prometheus, [signals.BACKLOG], Span(span.end, span.end)), queued, builder)
    return [*core, Answer(signals.SATURATION, raw.result()), Answer(signals.BACKLOG, empty), *backlogs]


def with_queue(answers: Sequence[Answer]) -> Targets:
    """The EPPs that have anything queued, by the answers of a round."""
    return frozenset(key for key, each in answers[0].tables.items() if each.columns)


def narrowed(poll: Poll, targets: Targets, builder: QueryBuilder) -> list[Answer]:
    """A poll of some EPPs. A pod's name may recur in other namespaces, so the answers are cut to the targets."""
    batches = builder.of_pods_in_batches({pod for _, pod in targets})
    builders = batches if len(batches) <= _MOST_LISTS else [builder]
    outcomes = [overlap.start(partial(poll, each)) for each in builders]
    return [
        Answer(answer.query, {key: each for key, each in answer.tables.items() if key in targets})
        for outcome in outcomes
        for answer in outcome.result()
    ]


class Survey:
    """Keeps the live polls' queries fitted to the series. A cheap count tells when they must be surveyed again."""

    def __init__(self, prometheus: Prometheus) -> None:
        self.builder = prometheus.builder
        self.failure = ""
        self._prometheus = prometheus
        self._counts: dict[str | None, float] = {}
        self._surveyed_at: float | None = None

    def update(self, now: float) -> bool:
        """Returns whether what has been read is wrong. Raises PrometheusError until a survey has been answered."""
        counts = self._count(now)
        is_recent = self._surveyed_at is not None and 0 <= now - self._surveyed_at < _LONGEST_SURVEY_SECONDS
        if counts and counts == self._counts and is_recent and not self.failure:
            return False
        try:
            builder = self._prometheus.surveyed(self._prometheus.builder)
        except PrometheusError as error:
            if self._surveyed_at is None:
                # No other query can be written without it.
                raise
            self.failure = str(error)
            return False
        is_corrected = builder.corrects(self.builder)
        self.builder, self.failure, self._counts, self._surveyed_at = builder, "", counts, now
        return is_corrected

    def _count(self, now: float) -> dict[str | None, float]:
        """A new EPP changes the counts, and so does a second scrape of one, or a move to other metric names."""
        query = together({names.info: f"count({self.builder.series(names.info)})" for names in GENERATIONS})
        try:
            return {labels.get(SIGNAL_LABEL): count for labels, count in self._prometheus.values(query, now)}
        except PrometheusError:
            return {}
