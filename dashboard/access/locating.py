"""Finds the cluster of the pool that a route names."""

from collections.abc import Mapping
from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render

from dashboard import times
from dashboard.access.reader import Reader
from dashboard.access.viewer import SeveralPools, Viewer
from dashboard.display import errors
from dashboard.forms import RangeForm, asked_moment
from flowcontrol import words
from flowcontrol.spans import Span
from pools.facts import PoolKey

_PAGES = ("pool", "pool-tab", "incident")
_CONFLICT = 409


def reader_for(request: HttpRequest, viewer: Viewer, route: Mapping[str, Any]) -> Reader:
    asked = PoolKey(route["namespace"], route["name"], request.GET.get("cluster", ""))
    when = None
    if viewer.must_choose and not asked.cluster:
        moment = times.parse_time(str(route["moment"])) if "moment" in route else asked_moment(request.GET)
        when = Span.instant(moment) if moment else RangeForm(request.GET).span(viewer.now())
    return viewer.reader_of(asked, when)


def must_name_cluster(request: HttpRequest, viewer: Viewer) -> bool:
    """Whether a page's URL must gain its cluster, so that its parts and socket keep their pool if a twin appears."""
    is_page = request.resolver_match is not None and request.resolver_match.url_name in _PAGES
    return is_page and viewer.must_choose and not request.GET.get("cluster")


def url_in(request: HttpRequest, cluster: str) -> str:
    query = request.GET.copy()
    query["cluster"] = cluster
    return f"{request.path}?{query.urlencode(safe=':/')}"


def offer_choice(request: HttpRequest, viewer: Viewer, several: SeveralPools) -> HttpResponse:
    if errors.is_for_a_program(request):
        document = {"error": words.sentence(str(several)), "clusters": [key.cluster for key in several.keys]}
        return JsonResponse(document, status=_CONFLICT)
    if not errors.wants_page(request):
        return errors.respond(request, _CONFLICT, str(several))
    pools = viewer.fleet().pools
    choices = [(key, url_in(request, key.cluster), pools.get(key)) for key in several.keys]
    context = {"asked": several.keys[0], "choices": choices, "unknown": several.unknown}
    return render(request, "choose-cluster.html", context)
