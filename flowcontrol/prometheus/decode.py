"""Query results to tables, timed by the scrapes that they come from."""

import functools
from collections import defaultdict
from math import isfinite
from typing import Any

from flowcontrol.prometheus.client import Result
from flowcontrol.prometheus.promql import Dialect
from flowcontrol.prometheus.signals import SCRAPED, Query
from flowcontrol.prometheus.window import Column, Table, TargetKey

Tables = dict[TargetKey, Table]

_CLUSTER_LABELS = ("cluster", "cluster_id", "cluster_name", "k8s_cluster", "k8s_cluster_name")


@functools.lru_cache(maxsize=4096)
def _shared(*column: str) -> Column:
    """Every pool has the same few columns; one copy of each key is enough."""
    return column


def _points(series: dict[str, Any]) -> list[Any]:
    return series.get("values") or [series["value"]]


def _target(labels: dict[str, str], dialect: Dialect) -> TargetKey:
    return labels.get(dialect.namespace_label, ""), labels.get(dialect.pod_label, "")


def signals(result: Result, query: Query, dialect: Dialect, skew: float) -> Tables:
    tables: Tables = {}
    rows: dict[TargetKey, dict[float, int]] = {}
    for series in result:
        if series["metric"].get("signal") == SCRAPED:
            # Several points of the grid see the same scrape; the first is the closest to it.
            first_seen = {float(scraped) - skew: point for point, scraped in reversed(_points(series))}
            target = _target(series["metric"], dialect)
            tables[target] = Table(sorted(first_seen))
            rows[target] = {first_seen[time]: index for index, time in enumerate(tables[target].times)}
    for series in result:
        labels = series["metric"]
        signal, target = query.signals.get(labels.get("signal")), _target(labels, dialect)
        if signal is None or target not in tables:
            continue
        key, table, row = (
            _shared(labels["signal"], *[labels.get(n, "") for n in signal.labels]),
            tables[target],
            rows[target],
        )
        for point, text in _points(series):
            if point in row and isfinite(value := float(text)):
                table.column(key)[row[point]] = value
    return tables


def raw_saturation(result: Result, dialect: Dialect, skew: float) -> Tables:
    by_target = defaultdict(list)
    for series in result:
        by_target[_target(series["metric"], dialect)].append(series)
    tables: Tables = {}
    for target, members in by_target.items():
        times = sorted({time for series in members for time, _ in _points(series)})
        table, row = Table(time - skew for time in times), {time: index for index, time in enumerate(times)}
        for series in members:
            labels = series["metric"]
            # What tells apart two EPPs that the target's labels would merge.
            origin = [labels[name] for name in _CLUSTER_LABELS if name in labels]
            origin += [] if all(target) else [labels.get("instance", "")]
            key = _shared("saturation", labels.get("stage", ""), labels.get("inference_pool", ""), " ".join(origin))
            values = table.column(key)
            for time, text in _points(series):
                if isfinite(value := float(text)):
                    values[row[time]] = value
        tables[target] = table
    return tables
