"""The history charts as plain data."""

import math
import os.path
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Literal

from flowcontrol import tenant_ids, words
from flowcontrol.history import cells, gating
from flowcontrol.history.cells import Cells, Combine
from flowcontrol.history.pool import PoolHistory
from flowcontrol.measures.outcomes import (
    CUT,
    DISPATCHED,
    EXPIRED,
    FAILED,
    GAVE_UP,
    NO_LOSS,
    QUEUE_FULL,
    REVOKED,
    SHED,
    TURNED_AWAY,
)
from flowcontrol.prometheus.expressions import TOP_TENANTS
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.promql import rate_seconds
from flowcontrol.spans import Span

Unit = Literal["", "bytes", "seconds", "per second", "share", "state"]
Topic = Literal["gate", "traffic", "latency", "tenants", "endpoints"]
"""What a chart is about, which decides where the pool's page shows it."""
Summary = Literal["range", "mean", "peak"]
"""What a point shows of the several samples that it stands for. A range comes with its mean."""

MOST_POINTS = 720
"""About one for each pixel of a chart's width."""
MOST_ENDPOINTS = 8
"""More lines than this would share their colours."""
OUTCOME_WORDS = {
    DISPATCHED: "dispatched",
    QUEUE_FULL: "queue full",
    EXPIRED: "expired",
    GAVE_UP: "gave up",
    SHED: "refused",
    FAILED: "failed",
    REVOKED: "evicted",
    CUT: "cut or hung",
    TURNED_AWAY: "refused by the gateway",
    "RejectedNoEndpoints": "refused, no endpoints",
    "EvictedNoEndpoints": "expired, no endpoints",
    "RejectedOther": "refused, other",
    "EvictedOther": "dropped, other",
}
SMOOTHING_SECONDS = 30
"""Rates between single scrapes are too jagged to read."""
# More than a chart can show, and it keeps the page small.
_SIGNIFICANT_DIGITS = 4


@dataclass(frozen=True, slots=True)
class Line:
    """One line of a chart. Lines of the same priority share a colour."""

    name: str
    values: Cells
    priority: int | None = None
    dashed: bool = False
    low: Cells | None = None
    """With `high`, the range around each value."""
    high: Cells | None = None
    shares: tuple[Cells, ...] | None = None
    """On a strip, whose values are the worst states: the share of the time in each of `gating.STATES`."""
    remark: str = ""
    """About the whole range, such as "gated 38%"."""
    is_level: bool = False
    """It is a setting, and no measurement."""
    is_idle: bool = False
    """On a strip: nothing waited in the band all through the range."""


@dataclass(frozen=True, slots=True)
class Chart:
    title: str
    unit: Unit
    lines: list[Line]
    tables: tuple[TableName, ...] = ()
    """It would mislead without any one of these."""
    stacked: bool = False
    """Its lines add up to a whole, and each has a colour of its own."""
    topic: Topic = "traffic"
    summary: Summary = "range"
    bucketed: bool = False
    """Each value is only known to lie from `low` to `high`. Where `high` is missing, it is anything over `low`."""
    note: str = ""


@dataclass(frozen=True, slots=True)
class Tenant:
    """A tenant's part of the requests in a range."""

    name: str
    share: float
    per_second: float


@dataclass(frozen=True, slots=True)
class Charts:
    """All the charts of a range. Every line has one value for each of `times`."""

    times: list[float]
    seconds_per_point: float
    priorities: list[int]
    charts: list[Chart]
    tenants: list[Tenant]
    unread: list[str]
    """The titles of the charts that are left empty because a query failed."""
    is_summarised: bool = False
    """Whether a point stands for several samples."""


def draw(past: PoolHistory) -> Charts:
    cells_per_point = math.ceil(past.axis.count / MOST_POINTS)
    is_summarised = cells_per_point > 1 or not past.is_fine
    # Points stay on the clock as a range moves, or a short peak would change its height.
    short_by = int(past.axis.start // past.axis.step) % cells_per_point
    reduced = partial(cells.reduce, width=cells_per_point, short_by=short_by)
    tenants = _tenants(past)
    charts = []
    unread = []
    for chart in _charts(past, tenants):
        if any(table in past.window.unread for table in chart.tables):
            unread.append(chart.title)
            charts.append(replace(chart, lines=[]))
        else:
            charts.append(tidied(_summarised(chart, reduced) if is_summarised else _as_sampled(chart)))
    priorities = {line.priority for chart in charts for line in chart.lines if line.priority is not None}
    return Charts(
        times=[past.axis.time(max(0, index)) for index in range(-short_by, past.axis.count, cells_per_point)],
        seconds_per_point=cells_per_point * past.axis.step,
        priorities=sorted(priorities, reverse=True),
        charts=charts,
        tenants=tenants,
        unread=unread,
        is_summarised=is_summarised,
    )


def _charts(past: PoolHistory, tenants: list[Tenant]) -> list[Chart]:
    """Every chart in the order of the page, with a value for each cell."""
    bands = gating.of_bands(past)
    ceilings = {priority: band.ceilings for priority, band in bands.items()}
    saturation = Line("saturation", past.saturation_means, low=past.saturation_lows, high=past.saturation_peaks)
    tenant_rates = past.gauges(Signal.TENANT_RATE)
    ceiling_lines = [replace(line, is_level=True) for line in _band_lines(ceilings, "ceiling", dashed=True)]
    tenant_lines = [Line(tenant_ids.name(tenant.name), tenant_rates[(tenant.name,)]) for tenant in tenants]
    top_tenants = Chart("Top tenants", "per second", tenant_lines, (TableName.TENANTS,), summary="mean")
    tenant_span = words.duration(rate_seconds(past.window.step))
    kv_cache = Line("KV cache", past.engine_mean(Signal.ENGINE_KV))
    cycle = Line("cycle", past.gauge(Signal.CYCLE_MEAN))
    losses = _rate_chart(past, "Lost, by outcome", _loss_lines(past), (TableName.TRAFFIC,))
    first_token = _timing_chart(past, "Time to first token, mean", Signal.TTFT_MEAN)
    by_topic: dict[Topic, list[Chart]] = {
        "gate": [
            Chart("Saturation and ceilings", "", [saturation, *ceiling_lines], (TableName.SATURATION,)),
            Chart("When each band was gated", "state", _strip_lines(past, bands), (TableName.SATURATION,)),
            replace(losses, stacked=True, summary="mean"),
        ],
        "traffic": [
            replace(first_token, note="An answer that is not streamed counts with its whole duration."),
            _flow_chart(past),
            _queue_chart(past),
            _size_chart(past, "Queued bytes", "bytes", Signal.QUEUED_BYTES),
        ],
        # These stand in where the timings of flowcontrol/history/latency cannot be had, as in an earlier capture.
        "latency": [
            _timing_chart(past, "Queue wait, mean", Signal.WAIT_MEAN),
            _timing_chart(past, "End-to-end latency, mean", Signal.LATENCY_MEAN),
        ],
        "tenants": [replace(top_tenants, note=f"These rates are means of {tenant_span}, so they lag the table's.")],
        "endpoints": [
            _endpoint_chart(past),
            Chart("KV cache, mean of endpoints", "share", [kv_cache], (TableName.LOAD, TableName.POOL)),
            Chart("EPP dispatch cycle, mean", "seconds", [cycle], (Signal.CYCLE_MEAN.table,), summary="peak"),
        ],
    }
    return [replace(chart, topic=topic) for topic, charts in by_topic.items() for chart in charts]


def _flow_chart(past: PoolHistory) -> Chart:
    """Where a band's two lines part, its requests queue or are lost."""
    lines = [*_band_lines(past.arrivals), *_band_lines(past.dispatched, "dispatched", dashed=True)]
    in_pairs = sorted(lines, key=lambda line: _highest_first(line.priority))
    return _rate_chart(past, "Arrivals and dispatches", in_pairs, (TableName.TRAFFIC, TableName.QUEUE))


def _size_chart(past: PoolHistory, title: str, unit: Unit, signal: Signal) -> Chart:
    return Chart(title, unit, _band_lines(past.queues(signal)), (signal.table,), summary="peak")


def _queue_chart(past: PoolHistory) -> Chart:
    peaks = _size_chart(past, "Queued requests", "", Signal.QUEUED)
    if past.is_fine:
        return replace(peaks, summary="range")
    means = past.queues(Signal.QUEUED_MEAN)
    lows = past.queues(Signal.QUEUED_LOW)
    if not means:
        # Their query failed, or this is a capture of an earlier release.
        return peaks
    lines = [
        replace(line, values=means.get(line.priority, line.values), low=lows.get(line.priority), high=line.values)
        for line in peaks.lines
    ]
    return replace(peaks, lines=lines, summary="range")


def _strip_lines(past: PoolHistory, bands: Mapping[int, gating.BandPast]) -> list[Line]:
    queues = past.queues(Signal.QUEUED)
    are_queues_known = TableName.QUEUE not in past.window.unread
    lost = past.count(Span(past.start, past.end))
    lines = []
    for priority, band in sorted(bands.items(), reverse=True):
        overall = {state: cells.mean(shares) for state, shares in zip(gating.STATES, band.shares, strict=True)}
        held = [f"{state} {words.share(share)}" for state, share in overall.items() if share and state != "open"]
        is_idle = are_queues_known and not any(queues.get(priority, ())) and not lost.band(priority).lost
        line = Line(band_name(priority), band.worst, priority, shares=band.shares, remark=", ".join(held))
        lines.append(replace(line, is_idle=is_idle))
    return lines


def _timing_chart(past: PoolHistory, title: str, signal: Signal) -> Chart:
    return Chart(title, "seconds", _band_lines(past.per_priority(signal, max)), (signal.table,), summary="peak")


def _rate_chart(past: PoolHistory, title: str, lines: list[Line], tables: tuple[TableName, ...]) -> Chart:
    width = max(1, SMOOTHING_SECONDS // past.window.step)
    smoothed = [replace(line, values=cells.smooth(line.values, width)) for line in lines]
    return Chart(title, "per second", smoothed, tables)


def _as_sampled(chart: Chart) -> Chart:
    """A point for each cell. If two scrapes fall in one, it shows the higher."""
    lines = [replace(line, values=line.high or line.values, low=None, high=None, shares=None) for line in chart.lines]
    return replace(chart, lines=lines)


def _summarised(chart: Chart, reduced: Callable[..., Cells]) -> Chart:
    lines = [_summarised_line(line, chart.summary, reduced) for line in chart.lines]
    return replace(
        chart,
        lines=lines,
        note=f"{chart.note} The peak of each point.".strip() if chart.summary == "peak" else chart.note,
    )


def _summarised_line(line: Line, summary: Summary, reduced: Callable[..., Cells]) -> Line:
    peaks = reduced(line.high or line.values, how=max)
    if line.shares:
        return replace(line, values=peaks, shares=tuple(reduced(each, how=fmean) for each in line.shares))
    # The mean of two ceilings would be one that never held.
    if summary == "peak" or line.is_level:
        return replace(line, values=peaks)
    means = reduced(line.values, how=fmean)
    if summary == "mean" or line.dashed:
        return replace(line, values=means)
    return replace(line, values=means, low=reduced(line.low or line.values, how=min), high=peaks)


def tidied(chart: Chart) -> Chart:
    """The chart with its figures rounded, and without the lines that are empty."""
    lines = []
    for line in chart.lines:
        if cells.known(line.values):
            low = _rounded(line.low) if line.low else None
            high = _rounded(line.high) if line.high else None
            shares = tuple(map(_rounded, line.shares)) if line.shares else None
            lines.append(replace(line, values=_rounded(line.values), low=low, high=high, shares=shares))
    return replace(chart, lines=lines)


def _rounded(values: Cells) -> Cells:
    return [None if value is None else float(f"{value:.{_SIGNIFICANT_DIGITS}g}") for value in values]


def band_name(priority: int | None) -> str:
    return "all bands" if priority is None else f"band {priority}"


def _highest_first(priority: int | None) -> int:
    return -(priority or 0)


def _band_lines(
    by_priority: Mapping[int | None, Cells] | Mapping[int, Cells], suffix: str = "", *, dashed: bool = False
) -> list[Line]:
    lines = []
    for priority, values in by_priority.items():
        lines.append(Line(f"{band_name(priority)} {suffix}".strip(), values, priority, dashed))
    return sorted(lines, key=lambda line: _highest_first(line.priority))


def _loss_lines(past: PoolHistory) -> list[Line]:
    losses = [key for key in past.rates if key.outcome not in NO_LOSS]
    lines = []
    for key in sorted(losses, key=lambda key: (_highest_first(key.priority), key.outcome)):
        name = f"{band_name(key.priority)} {OUTCOME_WORDS.get(key.outcome, key.outcome)}"
        lines.append(Line(name, past.rates[key], key.priority))
    return lines


def _endpoint_chart(past: PoolHistory) -> Chart:
    queues = past.gauges(Signal.ENDPOINT_QUEUE, max)
    by_name = {"".join(labels): values for labels, values in queues.items()}
    if all(name.endswith("-rank-0") for name in by_name):
        by_name = {name.removesuffix("-rank-0"): values for name, values in by_name.items()}
    lines = [Line(shortened(name, list(by_name)), values) for name, values in by_name.items()]
    lines.sort(key=lambda line: -(cells.mean(line.values) or 0))
    title = "Waiting inside each endpoint"
    if len(lines) > MOST_ENDPOINTS:
        title += f" (busiest {MOST_ENDPOINTS})"
    busiest = sorted(lines[:MOST_ENDPOINTS], key=lambda line: line.name)
    return Chart(title, "", busiest, (Signal.ENDPOINT_QUEUE.table,), summary="peak")


def highest_lines(
    by_name: Mapping[str, Cells], kind: str, label: Callable[[str], str], height: Combine = max
) -> tuple[list[Line], str]:
    """As many lines as a chart can show, and a note if there are more."""
    heights = {name: height(known) for name, values in by_name.items() if (known := cells.known(values))}
    highest = sorted(heights, key=lambda name: (-heights[name], name))[:MOST_ENDPOINTS]
    note = f"The {MOST_ENDPOINTS} highest of {len(heights)} {kind}." if len(heights) > MOST_ENDPOINTS else ""
    return [Line(label(name), by_name[name]) for name in sorted(highest)], note


def shortened(name: str, names: list[str]) -> str:
    """A pod's name without the words that all the names start with."""
    shared, hyphen, _ = os.path.commonprefix(names).rpartition("-")  # noqa: RUF071 (names, not paths)
    return "…" + name.removeprefix(shared) if hyphen and len(names) > 1 else name


def _tenants(past: PoolHistory) -> list[Tenant]:
    """The tenants with most requests, the busiest first."""
    totals = cells.known(past.gauges(Signal.TENANT_TOTAL).get((), []))
    overall = sum(totals)
    if not overall:
        return []
    tenants = []
    for (name,), rates in past.gauges(Signal.TENANT_RATE).items():
        if amount := sum(cells.known(rates)):
            tenants.append(Tenant(name, share=amount / overall, per_second=amount / len(totals)))
    return sorted(tenants, key=lambda tenant: -tenant.share)[:TOP_TENANTS]
