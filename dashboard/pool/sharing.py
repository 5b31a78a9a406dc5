"""What a viewer takes away from a pool's page: the text summary and a capture, both of the moment on screen."""

import math

from django.http import HttpResponse
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_safe

from dashboard import times
from dashboard.access.middleware import Request
from dashboard.access.reader import pool_of
from dashboard.display import addresses
from dashboard.pool import history, moment
from dashboard.pool import summary as summary_text
from flowcontrol.captures import capture as capture_file
from flowcontrol.history import changes
from flowcontrol.spans import Span
from pools.errors import Unavailable
from pools.facts import PoolKey

# The summary lists the changes of this long before its moment.
_SUMMARY_SECONDS = 3600


@require_safe
def summary(request: Request, namespace: str, name: str) -> HttpResponse:
    reader = request.reader
    key = reader.key(namespace, name)
    snapshot = moment.snapshot(reader, key, request.GET)
    pool = pool_of(snapshot, key)
    at = snapshot.at or math.floor(reader.now())
    span = Span(at - _SUMMARY_SECONDS, at)
    past = reader.with_series(reader.timeline(key, span), span)
    missing = history.missing_changes(reader, past.window, span)
    text = summary_text.markdown(pool, snapshot.sources, at, changes.between(past), missing, _link(request, key, at))
    return HttpResponse(text, "text/markdown; charset=utf-8")


def _link(request: Request, key: PoolKey, at: float) -> str:
    """The full URL of the pool's page at a moment, with the range that is on screen."""
    query = {"at": times.iso(at)}
    query |= {name: request.GET.get(name, "") for name in ("range", "from", "to") if name in request.GET}
    return addresses.full_url(request, addresses.of_pool(key, query=query))


@require_safe
def capture(request: Request, namespace: str, name: str) -> HttpResponse:
    reader = request.reader
    key = reader.key(namespace, name)
    span = moment.range_to_capture(request.GET, reader.now())
    visible = reader.timeline(key, span)

    def take() -> bytes:
        try:
            return capture_file.encode(reader.capture(visible, span))
        except capture_file.CaptureError as error:
            raise Unavailable(str(error)) from error

    content = reader.shared(("capture", key, span, visible.redacted), take)
    # Some file systems allow no colon in a name.
    stamp = times.iso(span.end).replace(":", "")
    disposition = content_disposition_header(
        as_attachment=True, filename=f"{str(key).replace('/', '-')}-{stamp}.capture"
    )
    return HttpResponse(content, "application/gzip", headers={"Content-Disposition": disposition})
