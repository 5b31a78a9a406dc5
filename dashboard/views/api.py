"""The JSON API. static/openapi.yaml describes it."""

from django.http import JsonResponse
from django.views.decorators.http import require_safe

from dashboard import times
from dashboard.access.middleware import Request
from dashboard.present import document


@require_safe
def pools(request: Request) -> JsonResponse:
    snapshot = request.reader.snapshot(times.parse_at(request.GET))
    return JsonResponse(document.fleet(snapshot, request.reader.now(), request.runtime.source.dialect))


@require_safe
def pool(request: Request, namespace: str, name: str) -> JsonResponse:
    reader, at = request.reader, times.parse_at(request.GET)
    found = reader.pool((namespace, name), at)
    setup, readable = found.status.setup, reader.reads_config(found.facts)
    texts = {
        "config_text": setup.text if readable else None,
        "pending_config_text": setup.pending_text if readable else None,
    }
    return JsonResponse(document.pool(found, at or reader.now(), request.runtime.source.dialect) | texts)
