"""Query results to tables, timed by the scrapes that they come from."""

import functools
from collections import defaultdict
from math import isfinite, isnan
from typing import Any

from flowcontrol.prometheus import label_values
from flowcontrol.prometheus.client import Result
from flowcontrol.prometheus.names import BY_NAME, Signal, TableName
from flowcontrol.prometheus.promql import SIGNAL_LABEL, QueryBuilder
from flowcontrol.prometheus.signals import SCRAPED, Query
from flowcontrol.prometheus.window import Column, Table, TargetKey

Tables = dict[TargetKey, Table]
_Series = dict[str, Any]

# What sites commonly call the cluster that a series comes from.
_CLUSTER_LABELS = ("cluster", "cluster_id", "cluster_name", "k8s_cluster", "k8s_cluster_name")


def signals(result: Result, query: Query, builder: QueryBuilder, skew: float) -> Tables:
    """The answer to a query, with one row for each scrape, however many points of the grid saw it."""
    tables: Tables = {}
    row_of_point: dict[TargetKey, dict[float, int]] = {}
    for target, first_point in _first_points(result, query, builder, skew).items():
        times = sorted(first_point)
        tables[target] = Table(times)
        row_of_point[target] = {first_point[time]: row for row, time in enumerate(times)}

    for series in result:
        labels = series["metric"]
        signal = BY_NAME.get(labels.get(SIGNAL_LABEL))
        target = builder.target_of(series["metric"])
        if signal is None or target not in tables or signal not in query.signals:
            continue
        column = _column(signal, *[labels.get(name, "") for name in signal.labels])
        table = tables[target]
        rows = row_of_point[target]
        for point, text in _points(series):
            if point in rows and isfinite(value := float(text)):
                table.column(column)[rows[point]] = value
    return tables


def _first_points(
    result: Result, query: Query, builder: QueryBuilder, skew: float
) -> dict[TargetKey, dict[float, float]]:
    """For the time of each row of each target, the point of the grid that its values are taken from."""
    found: dict[TargetKey, dict[float, float]] = defaultdict(dict)
    for series in result:
        if query.scrape_time is None:
            found[builder.target_of(series["metric"])] |= {point - skew: point for point, _ in _points(series)}
        elif series["metric"].get(SIGNAL_LABEL) == SCRAPED:
            # Several points see the same scrape; the first is the closest to it.
            seen = {float(scraped) - skew: point for point, scraped in reversed(_points(series))}
            found[builder.target_of(series["metric"])] = seen
    return found


def by_table(mixed: Tables, query: Query) -> dict[TableName, Tables]:
    """An answer, with each signal in its own table."""
    if not query.is_bundle:
        return {query.name: mixed}
    parted = {name: {key: Table(table.times) for key, table in mixed.items()} for name in query.tables}
    for key, table in mixed.items():
        for column, values in table.columns.items():
            parted[BY_NAME[column[0]].table][key].columns[column] = values
    return parted


def raw_saturation(result: Result, builder: QueryBuilder, skew: float) -> Tables:
    """The answer to a query for raw samples, whose times are those of the scrapes."""
    by_target = defaultdict(list)
    for series in result:
        by_target[builder.target_of(series["metric"])].append(series)
    return {target: _saturation_table(target, members, skew) for target, members in by_target.items()}


def _saturation_table(target: TargetKey, members: list[_Series], skew: float) -> Table:
    times = sorted({time for series in members for time, _ in _points(series)})
    rows = {time: row for row, time in enumerate(times)}
    table = Table(time - skew for time in times)
    for series in members:
        labels = series["metric"]
        stage = labels.get("stage", "")
        pool = labels.get("inference_pool", "")
        values = table.column(_column(Signal.SATURATION, stage, pool, _origin(target, labels)))
        for time, text in _points(series):
            if isfinite(value := float(text)):
                row = rows[time]
                # Series that differ in a label that is not known share a column, which holds the highest.
                values[row] = value if isnan(values[row]) else max(values[row], value)
    return table


def _origin(target: TargetKey, labels: dict[str, str]) -> str:
    """What tells apart two EPPs that the target's labels would merge."""
    parts = [labels[name] for name in _CLUSTER_LABELS if name in labels]
    if not all(target):
        parts.append(labels.get("instance", ""))
    return " ".join(parts)


@functools.lru_cache(maxsize=4096)
def _column(signal: Signal, *labels: str) -> Column:
    """Every pool has the same few columns; one copy of each key is enough."""
    return signal.value, *map(label_values.normalised, signal.labels, labels)


def _points(series: _Series) -> list[Any]:
    """Pairs of time and text: many from a range query, one from an instant query."""
    return series.get("values") or [series["value"]]
