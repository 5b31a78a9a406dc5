"""The search for tenants, a tenant's page, and a pool's table of tenants."""

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_safe

from dashboard.access.middleware import Request
from dashboard.forms import asked_moment
from dashboard.tenant import asking, presenters
from flowcontrol import tenant_ids, words
from flowcontrol.tenants import models, report
from pools.errors import Unavailable

# A tenant tends to call some time after its requests were lost.
_STEPS_BACK = (("5 min", -300), ("15 min", -900), ("1 h", -3600))
_MOST_MODELS = 50


@require_safe
def search(request: Request) -> HttpResponse:
    """The page that searches for tenants. The fleet page shows the same hits under its own search."""
    viewer = request.viewer.within(request.GET.get("cluster", ""))
    fleet = viewer.fleet(asked_moment(request.GET))
    text = asking.search_text(request.GET)
    context: dict[str, object] = {"search": text, "at": fleet.at, "now": fleet.at or viewer.now()}
    try:
        found = asking.search(viewer, fleet, text)
        context |= {"found": found, "unseen": asking.not_covered(found.unseen, found.unseen_clusters)}
    except Unavailable as error:
        context["problem"] = words.sentence(str(error))
    return render(request, "tenant/search.html", context)


@require_safe
def page(request: Request) -> HttpResponse:
    if "id" not in request.GET:
        return redirect(f"{reverse('tenants')}?{request.GET.urlencode()}".removesuffix("?"))
    viewer = request.viewer.within(request.GET.get("cluster", ""))
    tenant = asking.tenant_id(request.GET)
    fleet = viewer.fleet(asked_moment(request.GET))
    context: dict[str, object] = {
        "tenant": tenant,
        "fleet": fleet,
        "steps_back": _STEPS_BACK,
        "note": tenant_ids.note(tenant),
        "at": fleet.at,
        "now": fleet.at or viewer.now(),
    }
    try:
        context |= presenters.tenant_page(asking.tenant(viewer, fleet, tenant), fleet.at)
    except Unavailable as error:
        # The page stays, and asks again.
        context |= {"problems": [words.sentence(str(error))], "is_unread": True}
    return render(request, "tenant/page.html", context)


@require_safe
def pool_table(request: Request, namespace: str, name: str) -> HttpResponse:
    reader = request.reader
    at = asked_moment(request.GET)
    selection = asking.selection(request.GET)
    pool = reader.pool(reader.key(namespace, name), at)
    listed = report.of_pool(reader.read, pool, asking.moment(reader, at), selection)
    return render(request, "tenant/pool_table.html", presenters.pool_table(listed, selection, request.GET, at))


@require_safe
def model_table(request: Request, namespace: str, name: str) -> HttpResponse:
    reader = request.reader
    at = asked_moment(request.GET)
    counted = models.last_minute(reader.read, reader.pool(reader.key(namespace, name), at), asking.moment(reader, at))
    rows = [(model, outcomes, presenters.losses_in_words(outcomes)) for model, outcomes in (counted or {}).items()]
    context = {"rows": None if counted is None else rows[:_MOST_MODELS], "more": len(rows[_MOST_MODELS:])}
    return render(request, "tenant/models.html", context)
