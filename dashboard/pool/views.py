"""The pool page with its tabs, and its websocket, which pushes the same fragments."""

from dataclasses import dataclass

from csp.decorators import csp_update
from django.conf import settings
from django.http import Http404, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from dashboard import times
from dashboard.access import scopes
from dashboard.access.middleware import Request
from dashboard.access.reader import pool_of
from dashboard.access.viewer import Viewer
from dashboard.display import addresses
from dashboard.live import feed
from dashboard.live.consumers import LiveConsumer
from dashboard.pool import moment
from dashboard.pool.presenters import PoolView
from dashboard.snapshot import Fleet
from pools.facts import PoolKey

OVERVIEW = "overview"
_LABELS = {
    OVERVIEW: "Overview",
    "tenants": "Tenants",
    "endpoints": "Endpoints",
    "latency": "Latency",
    "config": "Config",
    "routing": "Routing",
}


@dataclass(frozen=True, slots=True)
class Tab:
    name: str
    label: str
    url: str

    @property
    def template(self) -> str:
        return f"pool/tabs/{self.name}.html"


def _url(key: PoolKey, name: str) -> str:
    return addresses.of_pool(key) if name == OVERVIEW else addresses.of_pool(key, "pool-tab", name)


# Plotly styles its charts inline.
@csp_update({"style-src": ["'unsafe-inline'"]})  # type: ignore[arg-type]
@require_safe
def page(request: Request, namespace: str, name: str, tab: str = OVERVIEW) -> HttpResponse:
    reader = request.reader
    key = reader.key(namespace, name)
    if tab not in _LABELS:
        raise Http404(f"A pool has no such tab. It has {', '.join(_LABELS)}.")
    snapshot = moment.snapshot(reader, key, request.GET)
    # While the cluster is unread, the page waits for its pool rather than denying that it exists.
    waits = snapshot.is_unread(namespace) and reader.reads_namespace(namespace)
    assessment = snapshot.pools.get(key) if waits else pool_of(snapshot, key)
    context = {
        "key": key,
        "namespace": namespace,
        "name": name,
        "fragments": PoolView.for_reader(reader, key, assessment).render(Fleet.from_snapshots([snapshot])),
        "tabs": [Tab(each, label, _url(key, each)) for each, label in _LABELS.items()],
        "current": tab,
        "at": snapshot.at,
        "now": snapshot.at or reader.now(),
        "span": reader.span(key, request.GET),
        "has_links": bool(settings.LINKS),
        "presets": times.PRESETS,
        "socket": addresses.with_query(f"{settings.PATH_PREFIX}/ws/pools/{namespace}/{name}/", cluster=key.cluster),
    }
    return render(request, "pool/page.html", context)


@require_safe
def at_one_moment(request: Request, namespace: str, name: str) -> HttpResponse:
    """The fragments that the socket pushes, for a page that has been paused."""
    reader = request.reader
    key = reader.key(namespace, name)
    snapshot = moment.snapshot(reader, key, request.GET)
    pool = pool_of(snapshot, key)
    if snapshot.sources.prometheus.state == "down":
        # The page has the last known figures, which are better than none.
        return HttpResponse()
    fragments = PoolView.for_reader(reader, key, pool).render(Fleet.from_snapshots([snapshot]))
    del fragments["sources"]
    return HttpResponse(feed.swaps(fragments))


class PoolConsumer(LiveConsumer):
    def view(self, viewer: Viewer) -> PoolView | None:
        route = self.scope["url_route"]["kwargs"]
        asked = PoolKey(route["namespace"], route["name"], scopes.query(self.scope).get("cluster", ""))
        reader = viewer.reader_of(asked)
        key = reader.key(asked.namespace, asked.name)
        pool = reader.snapshot(key=key).pools.get(key)
        # An open page outlasts its pool, which may be created again.
        if pool is None and not reader.may_wait_for(key):
            return None
        return PoolView.for_reader(reader, key, pool)
