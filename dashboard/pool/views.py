"""The pool page. Its fragments are the ones that its socket pushes."""

from csp.decorators import csp_update
from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from dashboard import times
from dashboard.access.middleware import Request
from dashboard.access.reader import pool_of
from dashboard.pool import moment, tabs
from dashboard.pool.presenters import PoolView
from dashboard.push import feed
from dashboard.snapshot import Fleet


# Plotly styles its charts inline.
@csp_update({"style-src": ["'unsafe-inline'"]})  # type: ignore[arg-type]
@require_safe
def page(request: Request, namespace: str, name: str, tab: str = tabs.OVERVIEW) -> HttpResponse:
    reader = request.reader
    key = reader.key(namespace, name)
    tabs.check(tab)
    snapshot = moment.snapshot(reader, key, request.GET)
    # While the cluster is unread, the page waits for its pool rather than denying that it exists.
    waits = snapshot.is_unread(namespace) and reader.reads_namespace(namespace)
    assessment = snapshot.pools.get(key) if waits else pool_of(snapshot, key)
    context = {
        "key": key,
        "namespace": namespace,
        "name": name,
        "fragments": PoolView.for_reader(reader, key, assessment).render(Fleet.of([snapshot])),
        "tabs": tabs.of_pool(key),
        "current": tab,
        "at": snapshot.at,
        "now": snapshot.at or reader.now(),
        "span": times.parse_range(request.GET, reader.now()),
        "has_links": bool(settings.LINKS),
        "presets": times.PRESETS,
        "socket": f"{settings.PATH_PREFIX}/ws/pools/{namespace}/{name}/"
        + (f"?cluster={key.cluster}" if key.cluster else ""),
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
    fragments = PoolView.for_reader(reader, key, pool).render(Fleet.of([snapshot]))
    del fragments["sources"]
    return HttpResponse(feed.swaps(fragments))
