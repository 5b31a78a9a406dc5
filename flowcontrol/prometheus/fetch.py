"""Fetches tables from Prometheus, on this machine's clock."""

import contextlib
import math
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from flowcontrol import spans
from flowcontrol.prometheus import decode, expressions, survey
from flowcontrol.prometheus.buckets import Buckets
from flowcontrol.prometheus.client import Client, PrometheusError, Result
from flowcontrol.prometheus.decode import Tables
from flowcontrol.prometheus.promql import QueryBuilder, piece_seconds
from flowcontrol.prometheus.signals import Query
from flowcontrol.prometheus.window import GRID_SECONDS, LIVE_SECONDS
from flowcontrol.spans import Span

_VICTORIA_MARGIN_SECONDS = 45


class Prometheus:
    """Reads signals from one Prometheus. Every time that goes in or comes out is on our clock."""

    def __init__(self, client: Client, builder: QueryBuilder) -> None:
        self.client = client
        self.builder = builder
        self.buckets = Buckets()
        self.skew = 0
        """Seconds that Prometheus's clock is ahead of ours, in whole steps of the grid."""

    def measure_skew(self) -> None:
        before = time.time()
        theirs = self._their_time()
        after = time.time()
        # It was read some time between the two, so a slow answer is no evidence of skew.
        if not before - GRID_SECONDS < theirs - self.skew < after + GRID_SECONDS:
            self.skew = round((theirs - after) / GRID_SECONDS) * GRID_SECONDS

    def _their_time(self) -> float:
        answer = self.client.instant(expressions.CLOCK)
        with _well_formed():
            if not isinstance(answer[0], dict):
                return float(answer[1])
            # Only VictoriaMetrics gives a vector for a scalar. Its first answer came from its cache.
            if not self.builder.is_victoria:
                self.client.bypass_cache()
                self.builder = replace(self.builder, is_victoria=True)
                answer = self.client.instant(expressions.CLOCK)
            return float(answer[0]["value"][1])

    def _spoken(self, builder: QueryBuilder) -> QueryBuilder:
        """A caller's builder may date from before the back end was known."""
        return replace(builder, is_victoria=self.builder.is_victoria)

    def saturation(self, seconds: float, end: float | None = None, builder: QueryBuilder | None = None) -> Tables:
        """Raw samples up to `end`, or to Prometheus's own now."""
        builder = builder or self.builder
        tables: Tables = {}
        for query in expressions.raw_saturation(builder, math.ceil(seconds)):
            result = self.client.instant(query, None if end is None else end + self.skew)
            with _well_formed():
                # A pod that has the new name is not read again under the old one.
                unseen = [series for series in result if builder.target_of(series["metric"]) not in tables]
                tables |= decode.raw_saturation(unseen, builder, self.skew)
        return tables

    def now(self, query: Query, builder: QueryBuilder) -> Tables:
        """The last scrape of each target."""
        result = self.client.instant(self._spoken(builder).fitted(query.text))
        with _well_formed():
            return decode.signals(result, query, self.builder, self.skew)

    def grid(self, query: Query, start: float, end: float, builder: QueryBuilder | None = None) -> Tables:
        """The scrapes that the points of the grid see between two times. A single point may be at any second."""
        builder = builder or self.builder
        step = builder.step
        result: Result = []
        for text in query.texts(self._spoken(builder)):
            if start == end:
                result += self._point(text, math.ceil(end), step)
            else:
                # The end is rounded up, as a scrape just before it shows only at the next point.
                result += self._in_pieces(text, *spans.rounded_out(Span(start, end), step), step)
        with _well_formed():
            return decode.signals(result, query, builder, self.skew)

    def _point(self, query: str, at: int, step: int) -> Result:
        # A query front end may move a point back to a multiple of the step.
        # VictoriaMetrics does not, and is asked for further points, which a short step would multiply.
        return self._range(query, at, at, step if self.builder.is_victoria or at % step == 0 else 1)

    def _in_pieces(self, query: str, start: float, end: float, step: int) -> Result:
        """Prometheus pays for each series of a query at every point, also before it began and after it ended."""
        length = piece_seconds(step)
        first, last = int(start), int(end)
        if last - first <= length:
            return self._range(query, first, last, step)
        joined: dict[frozenset[object], dict[str, Any]] = {}
        for since in range(first, last + 1, length):
            piece = self._range(query, since, min(since + length - step, last), step)
            with _well_formed():
                for series in piece:
                    whole = joined.setdefault(frozenset(series["metric"].items()), series | {"values": []})
                    whole["values"] += series["values"]
        return list(joined.values())

    def _range(self, query: str, start: int, end: int, step: int) -> Result:
        """The times of the answer are on Prometheus's clock."""
        now = math.ceil(time.time())
        if not self.builder.is_victoria or end < now - _VICTORIA_MARGIN_SECONDS:
            return self.client.range(query, start + self.skew, end + self.skew, step)
        # It overwrites the points of the last 30 s with an earlier one, unless the range reaches into the future.
        later = max(end, now) + 2 * step + _VICTORIA_MARGIN_SECONDS
        result = self.client.range(query, start + self.skew, later + self.skew, step)
        with _well_formed():
            for series in result:
                series["values"] = [point for point in series["values"] if point[0] <= end + self.skew]
            return [series for series in result if series["values"]]

    def is_down(self) -> bool:
        """If Prometheus cannot even tell the time, no other query is worth waiting for."""
        try:
            self.client.instant(expressions.CLOCK)
        except PrometheusError:
            return True
        return False

    def surveyed(
        self, builder: QueryBuilder, seconds: float = 0, end: float | None = None, *, with_pace: bool = False
    ) -> QueryBuilder:
        """The builder that suits the EPPs of some seconds up to a time, or else those of the live window."""
        query = self._spoken(builder).fitted(
            partial(survey.query, seconds=math.ceil(seconds) + LIVE_SECONDS, with_pace=with_pace)
        )
        result = self.client.instant(query, None if end is None else end + self.skew)
        with _well_formed():
            return survey.applied(result, self._spoken(builder))

    def pods_serving(self, pool: str, span: Span, builder: QueryBuilder) -> set[str]:
        """The EPP pods whose series named a pool in a span."""
        query = builder.fitted(
            partial(expressions.pods_serving, pool=pool, seconds=math.ceil(span.seconds) + LIVE_SECONDS)
        )
        return {builder.target_of(labels)[1] for labels in self.label_sets(query, span.end)}

    def epp_labels(self) -> list[dict[str, str]]:
        """The label sets of some EPP series, whatever namespace and pod they are under."""
        everywhere = replace(self.builder, narrowing=())
        return self.label_sets(expressions.any_epp_series(everywhere))

    def label_sets(self, query: str, at: float | None = None) -> list[dict[str, str]]:
        """The labels of each series that a query returns, at a time or at Prometheus's own now."""
        result = self.client.instant(query, None if at is None else at + self.skew)
        with _well_formed():
            return [dict(series["metric"]) for series in result]

    def values(self, query: str, at: float) -> list[tuple[dict[str, str], float]]:
        """The labels and the value of each series that a query returns at a time, if that is a number."""
        result = self.client.instant(query, at + self.skew)
        with _well_formed():
            found = [(dict(series["metric"]), float(series["value"][1])) for series in result]
        return [(labels, value) for labels, value in found if math.isfinite(value)]


@contextlib.contextmanager
def _well_formed() -> Iterator[None]:
    """Turns a failure to decode an answer into an error that says so."""
    try:
        yield
    except (AttributeError, IndexError, KeyError, TypeError, ValueError):
        raise PrometheusError("the answer from Prometheus has an unexpected shape") from None
