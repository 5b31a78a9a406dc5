"""The charts of where a request's time goes, for the pool and for each of its pods."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import TypeVar

from flowcontrol import words
from flowcontrol.history import cells, charts
from flowcontrol.history.cells import Cells
from flowcontrol.history.charts import Chart, Charts, Line, Unit
from flowcontrol.history.latency import figures, timers
from flowcontrol.history.latency.figures import BandTimes, EngineTimes, RoleLoad
from flowcontrol.history.latency.series import TOKEN_GAP_NEEDS, Instant, Series
from flowcontrol.history.latency.timers import Timer, Timing
from flowcontrol.measures.histograms import Bucket
from flowcontrol.measures.outcomes import highest_first
from flowcontrol.prometheus.names import Signal, TableName

_Bands = Sequence[Mapping[int | None, BandTimes]]
Pod = TypeVar("Pod")
_PERCENTILES: Mapping[str, Callable[[Timing], Bucket | None]] = {
    name: attrgetter(name) for name in ("p50", "p95", "p99")
}
_CACHE_HITS = "Prompt tokens found in the prefix cache"
_NO_BUCKETS = "No buckets for percentiles."
_UNREAD_BUCKETS = "Its percentiles cannot be read."
_DERIVED_PREFILL = "SGLang's prefill is derived, from streamed answers."
_NO_FIRST_TOKEN = "SGLang pods that mark no answer as streamed are left out: they may time the 50th token."
_MULTI_TOKEN_STEPS = "A step makes several tokens, so its time is shared among them and gives no percentiles."


def of_pool(series: Series, start: float, end: float, step: int) -> Charts:
    times = _times(start, end, step)
    instants = [series.at_point(time) for time in times]
    bands = [figures.of_bands(instant) for instant in instants]
    engines = [figures.of_pool(instant) for instant in instants]
    tokens = [
        Line("output", [each.output_tokens for each in engines]),
        Line("prompt", [each.prompt_tokens for each in engines]),
    ]
    preemptions = Line("all pods", [each.preemptions for each in engines])
    drawn = [
        _stage_chart(instants, engines),
        *_band_charts(series, "Wait in the EPP's queue", timers.WAIT, bands, lambda each: each.wait),
        *_band_charts(series, "Time to first token, streamed", timers.STREAMED, bands, lambda each: each.first_token),
        *_band_charts(series, "End-to-end latency", timers.DURATION, bands, lambda each: each.duration),
        _first_token_chart(series, engines),
        _token_gap_chart(series, engines),
        *_band_charts(series, "Time between chunks", timers.CHUNK_GAP, bands, lambda each: each.chunk_gap),
        Chart(_CACHE_HITS, "share", [Line("all pods", [e.cache_hit_share for e in engines])], (TableName.THROUGHPUT,)),
        Chart("Tokens", "per second", tokens, (TableName.THROUGHPUT,)),
        Chart("Preemptions", "per second", [preemptions], (TableName.THROUGHPUT,)),
        _plugin_chart(instants),
    ]
    return _finished(series, drawn, times, step)


def of_pods(series: Series, start: float, end: float, step: int) -> Charts:
    times = _times(start, end, step)
    instants = [series.at_point(time) for time in times]
    pods = [{server.name: figures.of_server(server) for server in instant.servers} for instant in instants]
    prefill = _pod_chart("Prefill, mean", "seconds", TableName.STAGES, pods, lambda each: each.prefill)
    gaps = _pod_chart("Inter-token latency, mean", "seconds", TableName.TOKEN_GAPS, pods, lambda e: e.token_gap.mean)
    drawn = [
        *_role_charts(instants),
        _load_chart("KV cache in use", "share", Signal.MEAN_KV, instants),
        _load_chart("Running", "", Signal.MEAN_RUNNING, instants),
        replace(gaps, tables=TOKEN_GAP_NEEDS),
        _pod_chart("Wait in the engine's queue, mean", "seconds", TableName.STAGES, pods, lambda each: each.queue),
        _with_prefill_notes(prefill, [each for instant in pods for each in instant.values()]),
        _pod_chart("Output tokens", "per second", TableName.THROUGHPUT, pods, lambda each: each.output_tokens),
        _pod_chart("Prompt tokens", "per second", TableName.THROUGHPUT, pods, lambda each: each.prompt_tokens),
        _pod_chart("Preemptions", "per second", TableName.THROUGHPUT, pods, lambda each: each.preemptions),
        _pod_chart(_CACHE_HITS, "share", TableName.THROUGHPUT, pods, lambda each: each.cache_hit_share),
        _pod_chart("KV transfer, mean", "seconds", TableName.STAGES, pods, lambda each: each.transfer),
        _pod_chart("Failed KV transfers", "per second", TableName.THROUGHPUT, pods, lambda e: e.failed_transfers),
    ]
    return _finished(series, drawn, times, step)


def _load_chart(title: str, unit: Unit, signal: Signal, instants: Sequence[Instant]) -> Chart:
    scrapes = [{server.name: server.scrape for server in instant.servers} for instant in instants]
    return _pod_chart(title, unit, signal.table, scrapes, lambda scrape: timers.value(signal, scrape))


def _plugin_chart(instants: Sequence[Instant]) -> Chart:
    names = {name for each in instants for epp in each.epps for (name,) in epp.get(Signal.PLUGIN_COUNT, {})}
    means = {name: [timers.mean(timers.PLUGIN, each.epps, (name,)) for each in instants] for name in names}
    lines, note = charts.highest_lines(means, "plugins", str)
    return Chart("The EPP's plugins, mean of a call", "seconds", lines, (TableName.PLUGINS,), note=note)


def _role_charts(instants: Sequence[Instant]) -> list[Chart]:
    """None for a pool whose pods all have one role."""
    roles = [figures.of_roles(instant) for instant in instants]
    names = sorted({role for instant in roles for role in instant}, reverse=True)

    def chart(title: str, unit: Unit, pick: Callable[[RoleLoad], float | None]) -> Chart:
        lines = [Line(name, [pick(instant[name]) if name in instant else None for instant in roles]) for name in names]
        return Chart(f"{title}, mean of each role", unit, lines, (TableName.ENGINE_LOAD,))

    split = Line("split", [figures.split_share(instant) for instant in instants])
    drawn = [
        chart("KV cache", "share", lambda each: each.kv_cache),
        chart("Running", "", lambda each: each.running),
        chart("Waiting", "", lambda each: each.waiting),
        Chart("Requests sent through a prefill pod", "share", [split], (TableName.TIMINGS,)),
    ]
    return drawn if names else []


def _times(start: float, end: float, step: int) -> list[float]:
    return [float(time) for time in range(math.ceil(start / step) * step, math.floor(end) + 1, step)]


def _finished(series: Series, drawn: Iterable[Chart], times: list[float], step: int) -> Charts:
    kept = []
    unread = []
    for chart in drawn:
        if any(table in series.window.unread for table in chart.tables):
            unread.append(chart.title)
        elif (tidy := charts.tidied(chart)).lines:
            kept.append(replace(tidy, topic="latency"))
    priorities = {line.priority for chart in kept for line in chart.lines if line.priority is not None}
    return Charts(times, step, sorted(priorities, reverse=True), kept, tenants=[], unread=unread)


def _stage_chart(instants: Sequence[Instant], engines: Sequence[EngineTimes]) -> Chart:
    stages = {
        "EPP's queue": [figures.mean_wait(instant) for instant in instants],
        "engine's queue": [each.queue for each in engines],
        "prefill": [each.prefill for each in engines],
    }
    missing = [name for name, seconds in stages.items() if not cells.known(seconds)]
    note = f"Not measured: {words.listing(missing)}." if missing else ""
    # The EPP's queue alone has charts of its own.
    lines = [] if "engine's queue" in missing else [Line(name, seconds) for name, seconds in stages.items()]
    tables = (TableName.TIMINGS, TableName.STAGES)
    chart = Chart("Time to first token by stage, mean", "seconds", lines, tables, stacked=True, note=note)
    return _with_prefill_notes(chart, engines)


def _with_prefill_notes(chart: Chart, engines: Sequence[EngineTimes]) -> Chart:
    notes = [chart.note]
    if any(each.prefill_is_derived for each in engines):
        notes.append(_DERIVED_PREFILL)
    if any(each.lacks_first_token for each in engines):
        notes.append(_NO_FIRST_TOKEN)
    return replace(chart, note=" ".join(notes).strip())


def _first_token_chart(series: Series, engines: Sequence[EngineTimes]) -> Chart:
    chart = _engine_chart(
        series, "Time to first token in the engine", timers.FIRST_TOKEN, [e.first_token for e in engines]
    )
    if any(each.lacks_first_token for each in engines):
        return replace(chart, note=f"{chart.note} {_NO_FIRST_TOKEN}".strip())
    return chart


def _token_gap_chart(series: Series, engines: Sequence[EngineTimes]) -> Chart:
    chart = _engine_chart(series, "Inter-token latency", timers.TOKEN_GAP, [each.token_gap for each in engines])
    note = _MULTI_TOKEN_STEPS if any(each.has_multi_token_steps for each in engines) else chart.note
    return replace(chart, tables=(*chart.tables, *TOKEN_GAP_NEEDS), note=note)


def _band_charts(
    series: Series, title: str, timer: Timer, bands: _Bands, pick: Callable[[BandTimes], Timing]
) -> list[Chart]:
    """One chart for each percentile, and one of the means if there are requests that the percentiles miss."""
    by_band = {
        priority: [pick(instant[priority]) if priority in instant else Timing() for instant in bands]
        for priority in highest_first({each for instant in bands for each in instant})
    }
    drawn = []
    for name, percentile in _PERCENTILES.items():
        lines = [
            replace(_bucket_line(charts.band_name(priority), list(map(percentile, timings))), priority=priority)
            for priority, timings in by_band.items()
        ]
        drawn.append(Chart(f"{title}, {name}", "seconds", lines, timer.tables[1:], bucketed=True))
    means = [Line(charts.band_name(band), [each.mean for each in timings], band) for band, timings in by_band.items()]
    has_unbucketed = any(each.mean is not None and each.p95 is None for own in by_band.values() for each in own)
    if has_unbucketed:
        drawn.append(_mean_chart(series, title, timer, means))
    return drawn


def _engine_chart(series: Series, title: str, timer: Timer, timings: Sequence[Timing]) -> Chart:
    mean = Line("mean", [each.mean for each in timings], dashed=True)
    if not any(each.p95 for each in timings):
        return _mean_chart(series, title, timer, [replace(mean, name="all pods", dashed=False)])
    lines = [_bucket_line(name, list(map(percentile, timings))) for name, percentile in _PERCENTILES.items()]
    return Chart(title, "seconds", [*lines, mean], timer.tables[1:], bucketed=True)


def _mean_chart(series: Series, title: str, timer: Timer, lines: list[Line]) -> Chart:
    is_unread = any(table in series.window.unread for table in timer.tables)
    return Chart(
        f"{title}, mean", "seconds", lines, timer.tables[:1], note=_UNREAD_BUCKETS if is_unread else _NO_BUCKETS
    )


def _bucket_line(name: str, buckets: Sequence[Bucket | None]) -> Line:
    """A line along the top of each bucket, and along the bottom of the last one, which has no top."""
    low: Cells = [bucket[0] if bucket else None for bucket in buckets]
    high: Cells = [bucket[1] if bucket else None for bucket in buckets]
    return Line(name, cells.first_known(high, low), low=low, high=high)


def _pod_chart(
    title: str, unit: Unit, table: TableName, pods: Sequence[Mapping[str, Pod]], pick: Callable[[Pod], float | None]
) -> Chart:
    names = sorted({name for instant in pods for name in instant})
    by_pod = {name: [pick(instant[name]) if name in instant else None for instant in pods] for name in names}
    lines, note = charts.highest_lines(by_pod, "pods", lambda name: charts.shortened(name, names))
    return Chart(title, unit, lines, (table,), note=note)
