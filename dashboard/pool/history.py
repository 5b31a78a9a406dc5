"""The parts of the pool page that are read on demand: charts, changes and pods."""

import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from dashboard import times
from dashboard.access.middleware import Request
from dashboard.access.reader import Reader, VisibleTimeline
from dashboard.display import addresses
from dashboard.forms import RangeForm, asked_moment
from dashboard.pool import graphs
from flowcontrol.diagnosis.evidence import whereabouts
from flowcontrol.diagnosis.findings import Effect
from flowcontrol.history import changes, requests
from flowcontrol.history import charts as chart_data
from flowcontrol.history import pods as pod_loads
from flowcontrol.history.pool import PoolHistory
from flowcontrol.history.timeline import Change
from flowcontrol.prometheus.window import Window
from flowcontrol.spans import Span
from pools.errors import BadInput
from pools.facts import PoolKey

# More than this can be neither read as a list nor told apart on a chart.
_MOST_CHANGES = 200
# A gap in the record as short as a restart of Poolwatch is not worth a notice.
_SHORTEST_GAP_SECONDS = 30
# Long enough to hold two scrapes of each pod, even at one a minute.
_POD_SECONDS = 120
# The list of changes refreshes with the charts, and should not fall further behind.
_LONGEST_REFRESH_SECONDS = 300
_PATIENCE_SECONDS = 1
_TOPICS: dict[str, tuple[chart_data.Topic | None, chart_data.Topic | None]] = {
    "": ("gate", "traffic"),
    "overview": ("gate", "traffic"),
    "changes": (None, None),
    "tenants": (None, "tenants"),
    "endpoints": (None, "endpoints"),
    "latency": (None, "latency"),
}
"""For each value of `show`: the charts that are joined into one, and those that stand alone."""


@dataclass(frozen=True, slots=True)
class ChangeRow:
    change: Change
    id: str
    """A key that no update changes, so that a selection stays on its row."""
    url: str

    @property
    def folded(self) -> str:
        """What a finding said at the time. It is folded away, since the headline may be saying it now."""
        code, _, summary = self.change.text.partition(": ")
        return summary if code == self.change.code else ""


@dataclass(frozen=True, slots=True)
class Drawn:
    """What is worked out once for all viewers of a range. It leaves the samples behind."""

    charts: chart_data.Charts
    frame: graphs.Frame
    changes: list[Change]
    window: Window
    """Only its step, and how well it could be read."""
    context: dict[str, object]


@require_safe
def charts(request: Request, namespace: str, name: str) -> HttpResponse:
    reader = request.reader
    key = reader.key(namespace, name)
    show = request.GET.get("show", "")
    if show not in _TOPICS:
        raise BadInput(f"show must be one of {', '.join(filter(None, _TOPICS))}")
    span = reader.span(key, request.GET)
    topic = {"": "overview", "changes": "frame"}.get(show, show)
    drawn = drawn_for(reader, reader.timeline(key, span), span, topic, patience(request))
    main, more = ([chart for chart in drawn.charts.charts if chart.topic == topic] for topic in _TOPICS[show])
    context = {
        **drawn.context,
        "show": show,
        "span": span,
        "window": drawn.window,
        "refresh_seconds": refresh_seconds(request, drawn.window),
        "drawn": drawn.charts,
        "main": graphs.data(drawn.frame, drawn.charts, main),
        "more": graphs.data(drawn.frame, drawn.charts, more),
        "nothing_lost": _is_without_losses(main, drawn.charts)
        and not (drawn.window.loading_before or drawn.window.has_holes),
        "unread": [chart.title for chart in (*main, *more) if chart.title in drawn.charts.unread],
        **_grouped([_change_row(request, key, span, change) for change in drawn.changes]),
        "missing_changes": missing_changes(reader, drawn.window, span),
    }
    return rendered(request, "pool/history.html", context, drawn.window)


def patience(request: Request) -> float:
    """How long a long range is read before it is drawn. Only a page asks again for the rest."""
    return _PATIENCE_SECONDS if request.headers.get("HX-Request") else math.inf


def rendered(request: Request, template: str, context: Mapping[str, object], *windows: Window) -> HttpResponse:
    loading_before = max(window.loading_before for window in windows)
    response = render(request, template, {**context, "loading_before": loading_before})
    if loading_before:
        response["Retry-After"] = "0"
    elif any(window.is_down for window in windows):
        # A range in the past is otherwise never read again.
        response["Retry-After"] = str(times.SHARED_SECONDS)
    return response


def _grouped(rows: list[ChangeRow]) -> dict[str, list[ChangeRow]]:
    """What someone did stays in sight. Findings and the pool's installation are folded away."""
    groups: dict[str, list[ChangeRow]] = {"changes": [], "finding_changes": [], "creations": []}
    for row in rows:
        if row.change.kind in ("raised", "cleared", "ongoing"):
            groups["finding_changes"].append(row)
        else:
            groups["creations" if row.change.is_creation else "changes"].append(row)
    return groups


def missing_changes(reader: Reader, window: Window, span: Span) -> list[str]:
    """A sentence for each source whose changes in the range may be missing from the list."""
    sources = reader.snapshot().sources
    sentences = []
    if sources.kubernetes.state == "down" and span.end >= (sources.kubernetes.since or 0) - times.SHARED_SECONDS:
        sentences.append("Changes to the pool's objects may be missing: Kubernetes cannot be read.")
    if sources.database and sources.database.state in ("down", "partial"):
        sentences.append(f"Recorded changes may be missing: {sources.database.detail}.")
    if window.problem:
        sentences.append(f"Findings may be missing: {window.problem}.")
    return sentences


def refresh_seconds(request: Request, window: Window) -> int | None:
    """How often to read again, or None for the usual pace. A long range is costly, and gains one point a step."""
    if RangeForm(request.GET).end or window.problem or window.step <= times.SHARED_SECONDS:
        return None
    return min(window.step, _LONGEST_REFRESH_SECONDS)


def _is_without_losses(shown: list[chart_data.Chart], drawn: chart_data.Charts) -> bool:
    """Whether the chart of losses is missing because requests were counted and none of them was lost."""
    losses = next((chart for chart in shown if chart.stacked), None)
    if losses is None or losses.lines or losses.title in drawn.unread:
        return False
    return any(chart.lines for chart in drawn.charts if chart.tables == losses.tables)


def drawn_for(reader: Reader, visible: VisibleTimeline, span: Span, topic: str, patience: float) -> Drawn:
    past = reader.with_series(visible, span, topic, patience)
    window = past.window
    read = ("" if past.is_fine else topic), window.loading_before, window.problem
    return reader.shared(("charts", visible.timeline.latest.key, span, visible.redacted, *read), lambda: _draw(past))


def _draw(past: PoolHistory) -> Drawn:
    changed = changes.between(past)
    listed = changed[:_MOST_CHANGES]
    assumed = [period for period in past.periods if period.assumed]
    context = {
        "rate_seconds": max(chart_data.SMOOTHING_SECONDS, past.window.step),
        "has_samples": bool(past.epps),
        "more_changes": len(changed) - len(listed),
        "detailed_from": past.timeline.detailed_from,
        "assumed": [period for period in assumed if period.end - period.start > _SHORTEST_GAP_SECONDS],
    }
    window = replace(past.window, namespaces={})
    return Drawn(chart_data.draw(past), graphs.Frame.from_history(past, listed), listed, window, context)


def _change_row(request: Request, key: PoolKey, span: Span, change: Change) -> ChangeRow:
    """A change's row. Its link keeps the range, and leads to a second later, when the change has been made."""
    query = {name: request.GET[name] for name in ("range", "from") if request.GET.get(name)}
    query |= {"to": times.iso(span.end), "at": times.iso(change.time + 1)}
    # What follows a finding's code quotes figures, which may be worked out afresh.
    subject = change.code or change.text
    row_id = f"change:{change.kind}:{change.time:.0f}:{zlib.crc32(subject.encode()):x}"
    return ChangeRow(change, row_id, addresses.of_pool(key, query=query))


@require_safe
def pods(request: Request, namespace: str, name: str) -> HttpResponse:
    reader = request.reader
    asked = asked_moment(request.GET)
    pool = reader.pool(reader.key(namespace, name), asked)
    at = asked or times.shared_now(reader.now())
    window = reader.read(requests.pod_load(pool.facts, Span(at - _POD_SECONDS, at)))
    rows = pod_loads.loads(pool.facts, window, at)
    context = {
        "rows": [(row, whereabouts.mark_of_pod(pool.status.verdict, row.pod.name)) for row in rows],
        "facts": pool.facts,
        "at": at,
        "problem": window.problem,
        "unnamed": any(Effect.UNREAD_ENDPOINTS in finding.effects for finding in pool.findings),
        "no_engine_series": not any(row.from_engine for row in rows),
        "has_parts": any(row.parts for row in rows),
    }
    return render(request, "pool/pods.html", context)
