"""Fills windows from Prometheus, on this machine's clock."""

import contextlib
import json
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from flowcontrol.prometheus import decode, signals
from flowcontrol.prometheus.client import Client, PrometheusError, QueryRefused
from flowcontrol.prometheus.decode import Tables
from flowcontrol.prometheus.promql import Dialect
from flowcontrol.prometheus.signals import Query
from flowcontrol.prometheus.window import GRID_SECONDS, LIVE_SECONDS, Window

MAX_POINTS = 3000
FINE_SECONDS = 4 * 3600
"""The longest range that is read scrape by scrape."""
_LONGEST_SCRAPE_SECONDS = 65


def step_for(seconds: float) -> int:
    return GRID_SECONDS if seconds <= FINE_SECONDS + 2 * LIVE_SECONDS else math.ceil(seconds / MAX_POINTS / 30) * 30


@contextlib.contextmanager
def _well_formed() -> Iterator[None]:
    try:
        yield
    except (AttributeError, IndexError, KeyError, TypeError, ValueError):
        raise PrometheusError("the answer from Prometheus has an unexpected shape") from None


class Prometheus:
    def __init__(self, client: Client, dialect: Dialect) -> None:
        self.client = client
        self.dialect = dialect
        self.skew = 0
        """Seconds that Prometheus's clock is ahead of ours, in whole steps of the grid."""

    def measure_skew(self) -> None:
        before = time.time()
        answer = self.client.instant("time()")
        after = time.time()
        with _well_formed():
            theirs = float(answer[1])
        # It was read some time between the two, so a slow answer is no evidence of skew.
        if not before - GRID_SECONDS < theirs - self.skew < after + GRID_SECONDS:
            self.skew = round((theirs - after) / GRID_SECONDS) * GRID_SECONDS

    def saturation(self, seconds: float, end: float | None = None, dialect: Dialect | None = None) -> Tables:
        """Raw samples up to `end`, or to Prometheus's own now."""
        dialect, tables = dialect or self.dialect, Tables()
        for metric in signals.SATURATION_METRICS[: 2 if dialect.old_names else 1]:
            query = f"{dialect.series(metric)}[{math.ceil(seconds)}s]"
            result = self.client.instant(query, None if end is None else end + self.skew)
            with _well_formed():
                # A pod that has the new name is not read again under the old one.
                labels = dialect.namespace_label, dialect.pod_label
                unseen = [each for each in result if tuple(each["metric"].get(n, "") for n in labels) not in tables]
                tables |= decode.raw_saturation(unseen, dialect, self.skew)
        return tables

    def for_todays_epps(self) -> Dialect:
        return replace(
            self.dialect, old_names=bool(self.client.instant(signals.epps_with_only_old_names(self.dialect)))
        )

    def now(self, query: Query, dialect: Dialect) -> Tables:
        result = self.client.instant(query.text(dialect))
        with _well_formed():
            return decode.signals(result, query, self.dialect, self.skew)

    def grid(self, query: Query, start: float, end: float, dialect: Dialect | None = None) -> Tables:
        """The end is rounded up, as a scrape just before it shows only at the next point."""
        dialect = dialect or self.dialect
        step = dialect.step
        first, last = math.floor(start / step) * step, math.ceil(end / step) * step
        result = self.client.range(query.text(dialect), first + self.skew, last + self.skew, step)
        with _well_formed():
            return decode.signals(result, query, dialect, self.skew)

    def moment(self, at: float, dialect: Dialect | None = None) -> Window:
        """What the live window would have held at a time."""
        return self.window(at - LIVE_SECONDS, at, signals.LIVE, dialect, whole=False)

    def window(
        self, start: float, end: float, queries: Sequence[Query], dialect: Dialect | None = None, *, whole: bool = True
    ) -> Window:
        window = Window(step_for(end - start))
        dialect = replace(dialect or self.dialect, step=window.step, range_seconds=math.ceil(max(end - start, 120)))

        def keep(query: Query, tables: Tables) -> None:
            for key, table in tables.items():
                window.table(key, query.name).merge(table, overwrite=True)

        self.client.take_warnings()
        if window.step != GRID_SECONDS:
            keep(signals.SATURATION, self.grid(signals.SATURATION, start, end, dialect))
        elif queries != (signals.ENGINE,):
            keep(signals.SATURATION, self.saturation(end - start, end, dialect))
        for query in queries:
            since = end - _LONGEST_SCRAPE_SECONDS if query.latest_only and not whole else start
            try:
                keep(query, self.grid(query, since, end, dialect))
            except QueryRefused as error:
                window.problem = str(error)
        window.problem = window.problem or "; ".join(self.client.take_warnings())
        return window.cut(start, end)

    def pods_serving(self, namespace: str, pool: str, start: float, end: float, known: Iterable[str]) -> Dialect:
        """A dialect narrowed to the EPP pods that the pool had in a range, former ones included."""
        dialect = self.dialect.within([namespace])
        label, span = f"inference_pool={json.dumps(pool)}", f"[{math.ceil(end - start) + 1}s]"
        samples = " or ".join(f"count_over_time({dialect.series(m, label)}{span})" for m in signals.SATURATION_METRICS)
        result = self.client.instant(dialect.by("group", samples), end + self.skew)
        with _well_formed():
            pods = {*known, *(series["metric"].get(dialect.pod_label, "") for series in result)}
        return dialect.of_pods(pods) if pods else dialect

    def epp_labels(self) -> list[dict[str, str]]:
        """The label sets of some EPP series, whatever namespace and pod they are under."""
        result = self.client.instant(signals.any_epp_series(replace(self.dialect, narrowing=())))
        with _well_formed():
            return [dict(series["metric"]) for series in result]
