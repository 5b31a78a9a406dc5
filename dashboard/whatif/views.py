"""The what-if page, and the fragments that follow its form."""

from collections.abc import Callable, Mapping
from typing import Any

from django.http import HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.views.decorators.http import require_POST, require_safe

from dashboard.access.middleware import Request
from dashboard.whatif import links, saved, uploads
from dashboard.whatif.panel import Panel
from dashboard.whatif.paste import PasteForm
from dashboard.whatif.presenters import Context, controls, exports, goal_fields, ladders, queues
from dashboard.whatif.presenters.history import replay_context, workload_context
from flowcontrol import words
from pools.errors import BadInput, Unavailable

_PREVIEW_ID = "preview"
"""The element that refreshes the answer between edits. Its replies leave the fields alone."""
_BANNER_ID = "sources"
"""The element that keeps the sources' banner current."""


@require_safe
def page(request: Request) -> HttpResponse:
    if request.headers.get("HX-Trigger") == _BANNER_ID:
        return render(request, "parts/sources.html", {"fleet": request.viewer.fleet()})
    return _page(request, request.GET)


@require_POST
def load(request: Request) -> HttpResponse:
    """Makes a pasted or uploaded config the candidate. If it cannot, the page comes back with the text kept."""
    subject = {name: request.POST.get(name, "") for name in ("pool", "at")}
    paste = PasteForm(request.POST, request.FILES, Panel(request.viewer, subject).baseline)
    # The query holds the scenario that was being edited.
    scenario = request.GET.dict() | subject
    if paste.is_valid():
        kept = links.apart_from_the_config(links.read(request.GET))
        loaded = links.read(subject) | paste.cleaned_data | kept
        return HttpResponseRedirect(links.url(loaded | _bands_to_keep(request, scenario, loaded)))
    return _page(request, scenario, paste, status=200 if paste.choices else 400)


@require_POST
def load_test(request: Request) -> HttpResponse:
    """Makes uploaded load tests the engine of the scenario that the query holds."""
    scenario = {"pool": request.POST.get("pool", "")} | request.GET.dict()
    try:
        packed = uploads.pack(request.FILES.getlist("file"))
    except BadInput as error:
        return _page(request, scenario, status=400, upload_problem=str(error))
    return HttpResponseRedirect(links.url(links.read(scenario) | {"engine": packed}))


def _bands_to_keep(request: Request, before: Mapping[str, Any], loaded: Mapping[str, str]) -> dict[str, str]:
    """Typed traffic and goals would no longer count without their band."""
    had, has = (set(Panel(request.viewer, fields).latest_valid.priorities) for fields in (before, loaded))
    wanted = has | (had & links.typed_priorities(loaded))
    return {} if wanted == has else {"priorities": ", ".join(map(str, sorted(wanted, reverse=True)))}


@require_safe
def answer(request: Request) -> HttpResponse:
    panel = Panel(request.viewer, request.GET)
    context = _or_problem(ladders.context, panel)
    if request.headers.get("HX-Trigger") == _PREVIEW_ID:
        return render(request, "whatif/answer.html", context)
    return render(request, "whatif/answer_update.html", context | _band_fields(panel))


@require_safe
def history(request: Request) -> HttpResponse:
    """The parts that read the pool's history: the replay, and the forecast's workload."""
    panel = Panel(request.viewer, request.GET)
    context = {
        "pool": panel.pool,
        "replay": _or_problem(replay_context, panel),
        "workload": _or_problem(workload_context, panel),
    }
    return render(request, "whatif/history.html", context)


@require_safe
def export(request: Request) -> HttpResponse:
    panel = Panel(request.viewer, request.GET)
    return render(request, "whatif/export.html", _or_problem(exports.context, panel))


def _page(
    request: Request,
    query: Mapping[str, Any],
    paste: PasteForm | None = None,
    status: int = 200,
    upload_problem: str = "",
) -> HttpResponse:
    panel = Panel(request.viewer, query)
    fleet = request.viewer.fleet()
    context = {
        **controls.context(panel),
        **_or_problem(ladders.context, panel),
        **_band_fields(panel),
        "pools": sorted(map(str, fleet.pools)),
        "fleet": fleet,
        "now": panel.at or request.viewer.now(),
        "opened": int(request.viewer.now()),
        "saved": saved.visible(request.viewer, fleet),
        "paste": paste,
        "upload_problem": words.sentence(upload_problem) if upload_problem else "",
        "paste_text": paste.shown_text if paste else panel.unedited.base_text,
    }
    return render(request, "whatif/page.html", context, status=status)


def _band_fields(panel: Panel) -> Context:
    return {"queues": queues.context(panel), "goals": goal_fields.context(panel)}


def _or_problem(present: Callable[[Panel], Context], panel: Panel) -> Context:
    """A part's context, or why it has none. A half-typed value is no reason to lose the page."""
    try:
        return present(panel)
    except (BadInput, Unavailable) as error:
        return {"problem": str(error)}
