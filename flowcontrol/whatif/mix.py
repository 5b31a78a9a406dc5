"""Who sends a pool's requests, and how long each one's prompts and answers are."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from flowcontrol.forecast.limits import MAX_TENANT_LENGTH, MAX_TOKENS
from flowcontrol.forecast.shapes import Lengths
from flowcontrol.history import requests
from flowcontrol.history.timeline import Timeline
from flowcontrol.history.why import lookback
from flowcontrol.history.why.series import Flow, PoolSeries, Requests
from flowcontrol.measures import counters
from flowcontrol.prometheus import signals
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.promql import RATE_SECONDS
from flowcontrol.prometheus.request import Read, Request, Tenants
from flowcontrol.prometheus.signals import Query
from flowcontrol.prometheus.window import Window
from flowcontrol.spans import Span
from pools.facts import PoolFacts

_STEP_SECONDS = 30
_MOST_TENANTS = 12
# A tenant with less of its band's requests, and of their work, is counted with the rest.
_LEAST_SHARE = 0.03
# Streamed answers need not report their tokens, and a few that do may be unlike the others.
_LEAST_METERED_SHARE = 0.5
_LEAST_METERED = 5

_OF_FLOWS = (
    *(Signal.ANSWERED, Signal.STILL_QUEUED),
    *(Signal.METERED, Signal.METERED_INPUT, Signal.METERED_OUTPUT, Signal.METERED_CACHED),
)
_OF_BANDS = (
    Query(TableName.DEMAND, only=(*_OF_FLOWS, Signal.PROCESS_START)),
    signals.bundled(signals.TRAFFIC, signals.POOL),
)
_OF_TENANTS = (Query(TableName.DEMAND, only=_OF_FLOWS, by_tenant=True), signals.TENANT_TRAFFIC)
QUERIES = (*_OF_BANDS, *_OF_TENANTS)


@dataclass(frozen=True, slots=True)
class Sender:
    """One tenant of a band. With no name, all the others."""

    tenant: str
    shares: Sequence[float]
    """Its share of the band's requests, in each segment."""
    lengths: Lengths | None = None
    """None if the EPP did not count its tokens."""


def read(source: Read, pool: PoolFacts, span: Span) -> Window:
    """The series of the bands, and of the few tenants that were most often among the busiest."""
    scope = requests.scope(Timeline(pool))
    busy = source(Request((lookback.BUSY_TENANTS,), span, scope, RATE_SECONDS).unsurveyed())
    tables = [target[TableName.FOUND_TENANTS] for _, target in busy.targets() if TableName.FOUND_TENANTS in target]
    weights: Counter[str] = Counter()
    for table in tables:
        for (tenant,), values in table.series(Signal.BUSY_TENANT):
            weights[tenant] += round(100 * sum(value for value in values if value > 0))
    tenants = sorted(tenant for tenant, _ in weights.most_common(_MOST_TENANTS) if tenant)
    queries = QUERIES if tenants else _OF_BANDS
    return source(Request(queries, span, scope, _STEP_SECONDS, Tenants(tuple(tenants))))


def senders(window: Window, pool: PoolFacts, edges: Sequence[float]) -> dict[int, list[Sender]]:
    """By priority. `edges` are the times between the segments, with the start and the end."""
    if window.unread:
        return {}
    whole = Span(edges[0], edges[-1])
    series = PoolSeries(window, pool, whole.end, frozenset())
    found = {}
    for band in series.bands:
        priority = counters.priority_of(band.band)
        if priority is not None and series.arrived([band], whole):
            found[priority] = _of_band(series, band, edges)
    return found


def _of_band(series: PoolSeries, band: Flow, edges: Sequence[float]) -> list[Sender]:
    whole = Span(edges[0], edges[-1])
    segments = [Span(*pair) for pair in pairwise(edges)]
    rest = in_all = series.requests([band], whole)
    totals = [series.arrived([band], segment) for segment in segments]
    left = [1.0] * len(segments)
    found = []
    for flow in series.tenants:
        own = series.requests([flow], whole)
        if flow.band != band.band or len(flow.tenant) > MAX_TENANT_LENGTH or not _is_notable(own, in_all):
            continue
        shares = [
            min(room, series.arrived([flow], segment) / total if total else own.arrived / in_all.arrived)
            for segment, total, room in zip(segments, totals, left, strict=True)
        ]
        left = [room - share for room, share in zip(left, shares, strict=True)]
        rest -= own
        found.append(Sender(flow.tenant, shares, _lengths(own) or _lengths(in_all)))
    if _is_notable(rest, in_all) or not found:
        return [*found, Sender("", left, _lengths(rest) or _lengths(in_all))]
    # What is left over is rounding, or too little to tell of.
    largest = max(found, key=lambda sender: sum(sender.shares))
    shares = [share + room for share, room in zip(largest.shares, left, strict=True)]
    return [replace(each, shares=shares) if each is largest else each for each in found]


def _is_notable(own: Requests, in_all: Requests) -> bool:
    return own.arrived >= _LEAST_SHARE * in_all.arrived or own.work > _LEAST_SHARE * in_all.work


def _lengths(counted: Requests) -> Lengths | None:
    if counted.metered < max(_LEAST_METERED, _LEAST_METERED_SHARE * counted.answered):
        return None
    prompt, output = (
        min(max(1.0, tokens / counted.metered), MAX_TOKENS) for tokens in (counted.input_tokens, counted.output_tokens)
    )
    return Lengths(prompt, output, min(prompt, counted.cached_tokens / counted.metered))
