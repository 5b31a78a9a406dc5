"""What the pages of the review share: their frame, with the range and the progress."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import urlencode

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse

from dashboard import times
from dashboard.access.middleware import Request
from dashboard.access.viewer import Viewer
from dashboard.display import addresses
from dashboard.jobs import State
from dashboard.review import running
from dashboard.review.forms import PRESETS, Question, ReviewForm
from flowcontrol.spans import Span
from pools.facts import PoolKey

_TABS = {"incidents": "Incidents", "goals": "Goals", "capacity": "Capacity", "usage": "Usage"}


def asked(request: Request) -> tuple[Viewer, Question]:
    """The question, and the viewer narrowed to the cluster that it names."""
    question = ReviewForm(request.GET).question(request.viewer.now())
    return request.viewer.within(question.cluster), question


def url(name: str, question: Question, view: Mapping[str, str] | None = None) -> str:
    """`view` has a tab's own choices of how to show the answer."""
    query = question.query() | {key: value for key, value in (view or {}).items() if value}
    return f"{reverse(name)}?{urlencode(query, safe=':')}".removesuffix("?")


def pool_url(key: PoolKey, span: Span) -> str:
    """The pool's page on a range."""
    return addresses.of_pool(key, query={"from": times.iso(span.start), "to": times.iso(span.end)})


def so_far(viewer: Viewer, key: Hashable, work: running.Work[running.Report]) -> State[running.Report]:
    """Done and empty while no cluster can be read, which the frame explains as the fleet's page does."""
    fleet = viewer.fleet()
    if not fleet.pools and all(each.sources.kubernetes.state in ("down", "unconfigured") for each in fleet.snapshots):
        return State(result=None, share=1, is_done=True)
    return running.so_far(viewer, key, work)


def show(
    request: Request,
    tab: str,
    question: Question,
    state: State[Any],
    context: dict[str, object],
    view: Mapping[str, str] | None = None,
) -> HttpResponse:
    """While the work goes on, the page asks for itself again."""
    viewer = request.viewer
    fleet = viewer.within(question.cluster).fleet()
    namespaces = {key.namespace for key in fleet.pools} | {question.choice.namespace}
    presets = {each: url(tab, replace(question, length=each, start="", end=""), view) for each in PRESETS}
    frame = {
        "in_review": True,
        "tab": tab,
        "title": _TABS[tab],
        "tabs": [(name, label, url(name, question)) for name, label in _TABS.items()],
        "question": question,
        "own_url": url(tab, question, view),
        "view": view or {},
        "csv_url": url(f"{tab}-csv", question),
        "every_pool_url": url(tab, replace(question, choice=replace(question.choice, namespace="", name=""))),
        "presets": presets,
        "chosen_preset": "" if question.start or question.end else question.length,
        "namespaces": sorted(filter(None, namespaces)),
        "span": state.result.span if state.result else question.span(viewer.now(), viewer.earliest),
        "state": state,
        "percent": round(state.share * 100),
        "problems": state.result.problems if state.result else (),
        "fleet": fleet,
        "has_no_pools": state.is_done and state.result is None,
        "clusters": list(viewer.readers) if viewer.has_several else [],
        "now": viewer.now(),
        "retention_days": request.scope["retention_days"],
    }
    return render(request, f"review/{tab}.html", frame | context)
