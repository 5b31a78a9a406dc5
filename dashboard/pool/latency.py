"""The parts of a pool's page that tell what callers get, and where their time goes. All are read on demand."""

from collections.abc import Callable
from dataclasses import replace

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from dashboard.access import service, timings
from dashboard.access.middleware import Request
from dashboard.display import service as figure_row
from dashboard.forms import asked_moment
from dashboard.pool import graphs, history, latency_tables
from flowcontrol.history import models as model_history
from flowcontrol.history import requests
from flowcontrol.history.charts import Charts
from flowcontrol.history.latency import charts
from flowcontrol.history.latency.series import Series
from flowcontrol.prometheus import signals
from flowcontrol.prometheus.names import TableName
from flowcontrol.prometheus.signals import Query
from pools.facts import PoolKey

_Draw = Callable[[Series, float, float, int], Charts]


@require_safe
def figures(request: Request, namespace: str, name: str) -> HttpResponse:
    reader = request.reader
    at = asked_moment(request.GET)
    pools = [reader.pool(reader.key(namespace, name), at)]
    return render(request, "parts/figures.html", figure_row.context(*service.compared(reader, pools, at), pools))


@require_safe
def model_charts(request: Request, namespace: str, name: str) -> HttpResponse:
    reader = request.reader
    key = reader.key(namespace, name)
    span = reader.span(key, request.GET)
    timeline = reader.timeline(key, span).timeline
    window = reader.read_range(
        "models", timeline.latest, model_history.request(timeline, span), history.patience(request)
    )
    drawn = model_history.draw(timeline, window, span)
    frame = graphs.Frame(*span, band_names={}, marks=[])
    context = {
        "data": graphs.data(frame, drawn, drawn.charts),
        "problem": window.problem,
        "refresh_seconds": history.refresh_seconds(request, window),
    }
    return history.rendered(request, "pool/model_charts.html", context, window)


@require_safe
def band_times(request: Request, namespace: str, name: str) -> HttpResponse:
    pool, series, at = timings.of_moment(request, request.reader.key(namespace, name), requests.ALL_TIMINGS)
    context = latency_tables.of_bands(pool, series.at_moment(at))
    return render(request, "pool/latency/bands.html", {**context, "series": series, "at": at})


@require_safe
def pod_times(request: Request, namespace: str, name: str) -> HttpResponse:
    pool, series, at = timings.of_moment(request, request.reader.key(namespace, name), signals.ENGINE_TIMINGS)
    context = latency_tables.of_pods(pool, series.at_moment(at))
    return render(request, "pool/latency/pods.html", {**context, "series": series, "at": at})


@require_safe
def pool_charts(request: Request, namespace: str, name: str) -> HttpResponse:
    return _charts(
        request, request.reader.key(namespace, name), "timings", requests.OF_THE_POOLS_CHARTS, charts.of_pool
    )


@require_safe
def pod_charts(request: Request, namespace: str, name: str) -> HttpResponse:
    return _charts(
        request, request.reader.key(namespace, name), "pod timings", requests.OF_THE_PODS_CHARTS, charts.of_pods
    )


def _charts(request: Request, key: PoolKey, name: str, queries: tuple[Query, ...], draw: _Draw) -> HttpResponse:
    reader = request.reader
    span = reader.span(key, request.GET)
    visible = reader.timeline(key, span)
    asked = requests.timings(visible.timeline, queries, span)
    patience = history.patience(request)
    window = reader.read_range(name, visible.timeline.latest, asked, patience)
    series = Series(visible.timeline, window, span.end)
    # A capture may hold the range more coarsely than it is asked for.
    step = max(asked.step, series.window.step)
    drawn = reader.shared(
        (name, key, span, window.loading_before, window.problem), lambda: draw(series, span.start, span.end, step)
    )
    needs_means = not drawn.charts and TableName.TIMINGS in window.unread
    # The history gives these charts their marks of changes, and the names and colours of the bands.
    overview = history.drawn_for(reader, visible, span, "latency" if needs_means else "frame", patience)
    if needs_means:
        means = [chart for chart in overview.charts.charts if chart.topic == "latency"]
        drawn = replace(overview.charts, charts=means, unread=[])
    priorities = sorted({*overview.charts.priorities, *drawn.priorities}, reverse=True)
    context = {
        "series": series,
        "span": span,
        "refresh_seconds": None if series.window.unread else history.refresh_seconds(request, overview.window),
        "unread": drawn.unread,
        "data": graphs.data(overview.frame, replace(drawn, priorities=priorities), drawn.charts),
        "has_buckets": any(chart.bucketed for chart in drawn.charts),
    }
    return history.rendered(request, "pool/latency/charts.html", context, window, overview.window)
