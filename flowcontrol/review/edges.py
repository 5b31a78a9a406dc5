"""Takes what histograms counted in a span from its two edges. Prometheus's rate() would decode every sample between."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from flowcontrol.measures import counters
from flowcontrol.measures.epp import Epp
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.request import Read, Request, Scope
from flowcontrol.prometheus.signals import Query
from flowcontrol.prometheus.window import Column, Table, TargetKey, Window
from flowcontrol.review.counts import COARSE_STEP_SECONDS
from flowcontrol.spans import Span

# Two counters of the same requests are read a moment apart.
_SKEW_SHARE = 0.001
_FEW_REQUESTS = 5


def mean_rates(
    read: Read, queries: Sequence[Query], epps: Mapping[TargetKey, Epp], scope: Scope, span: Span
) -> Window | None:
    """One row of rates over the span, for EPPs that were counted coarsely and did not restart. Raises Unavailable.

    None if the edges do not tell all, as the EPP drops the series of a tenant that has been idle.
    """
    pods_at: dict[float, set[str]] = defaultdict(set)
    edges = {key: own for key, epp in epps.items() if (own := _edges(epp, span))}
    for (namespace, pod), own in edges.items():
        is_new = epps[namespace, pod].table(TableName.TRAFFIC).times[0] > span.start
        for time in [own.end] if is_new else own:
            pods_at[time].add(pod)
    held = tuple(replace(query, holds_last=True) for query in queries)
    at_edges = Window()
    for time, pods in pods_at.items():
        at_edges.absorb(
            read(Request(held, Span(time, time), replace(scope, epps=frozenset(pods)), COARSE_STEP_SECONDS)).whole()
        )

    rates = Window(round(span.seconds), problem=at_edges.problem)
    has_waits = any(Signal.WAIT_COUNT in query.signals for query in queries)
    for (namespace, pod), own in edges.items():
        key = namespace, pod
        by_table = {
            name: _growth(table, own) for name, table in at_edges.namespaces.get(namespace, {}).get(pod, {}).items()
        }
        every = {column: amount for grown in by_table.values() for column, amount in grown.items()}
        if any(amount < 0 for amount in every.values()) or (has_waits and _lacks_waits(every, epps[key], span)):
            return None
        for name, grown in by_table.items():
            row = Table([span.end])
            for column, amount in grown.items():
                row.column(column)[0] = amount / span.seconds
            rates.table(key, name).merge(row, overwrite=True)
    return rates


def _edges(epp: Epp, span: Span) -> Span | None:
    """Up to its last point. None if it had ended before the span."""
    times = epp.table(TableName.TRAFFIC).times
    return Span(span.start, times[-1]) if times and times[-1] > span.start else None


def _growth(table: Table, edges: Span) -> dict[Column, float]:
    """A series that is absent at an edge stands at 0 there."""

    def at(time: float) -> dict[Column, float]:
        return {column: values[0] for column, values in table.cut(time, time).columns.items()}

    before, after = at(edges.start), at(edges.end)
    return {column: after.get(column, 0) - before.get(column, 0) for column in before | after}


def _lacks_waits(grown: Mapping[Column, float], epp: Epp, span: Span) -> bool:
    """The EPP's own count of outcomes outlasts the series of its tenants."""
    if not epp.has(Signal.OUTCOMES):
        return False
    counted = epp.outcomes.within(span)
    timed = {
        counters.priority_of(column[1]): amount for column, amount in grown.items() if column[0] == Signal.WAIT_COUNT
    }
    return any(
        timed.get(priority, 0) < (1 - _SKEW_SHARE) * counted.band(priority).dispatched - _FEW_REQUESTS
        for priority in counted.priorities
    )
