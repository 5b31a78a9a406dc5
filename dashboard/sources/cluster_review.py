"""A review's reads of a cluster's Prometheus and of the record."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence

from dashboard.sources.base import ReviewSource
from dashboard.storage import outlines
from dashboard.storage.provenance import Provenance
from flowcontrol.history.timeline import Timeline
from flowcontrol.prometheus.client import PrometheusError
from flowcontrol.prometheus.fetch import Prometheus
from flowcontrol.prometheus.window import Window
from flowcontrol.review import reads, sweep, totals
from flowcontrol.review.incidents import Outline
from flowcontrol.review.sweep import Sweep
from flowcontrol.review.totals import Reading
from flowcontrol.spans import Span
from pools.errors import TooMuch, Unavailable
from pools.facts import PoolFacts, PoolKey


class ClusterReview(ReviewSource):
    def __init__(self, prometheus: Prometheus | None, identity: Provenance, current: Sequence[PoolFacts]) -> None:
        self._prometheus = prometheus
        self._identity = identity
        self._current = current

    def outlines(self, span: Span, key: PoolKey | None) -> list[Outline]:
        current = [facts for facts in self._current if key in (None, facts.key)]
        return outlines.during(self._identity, current, span, key)

    def sweep(self, namespaces: frozenset[str], span: Span) -> Sweep:
        with self._asking() as prometheus:
            return sweep.read(prometheus, prometheus.dialect.within(namespaces), span)

    def harm(self, facts: PoolFacts, pods: Iterable[str], span: Span) -> Window:
        with self._asking() as prometheus:
            return reads.harm(prometheus, facts, pods, span)

    def totals(self, pools: Sequence[PoolFacts], span: Span) -> Reading:
        with self._asking() as prometheus:
            return totals.read(prometheus, pools, span)

    def usage(self, timeline: Timeline, span: Span) -> Window:
        pods = {replica.name for facts in timeline.all_facts for replica in facts.replicas}
        with self._asking() as prometheus:
            return reads.usage(prometheus, timeline.latest, pods, span)

    @contextlib.contextmanager
    def _asking(self) -> Iterator[Prometheus]:
        if self._prometheus is None:
            raise Unavailable("no Prometheus is set")
        try:
            yield self._prometheus
        except PrometheusError as error:
            try:
                self._prometheus.raise_if_down()
            except PrometheusError:
                raise Unavailable(str(error)) from error
            raise TooMuch(str(error)) from error
