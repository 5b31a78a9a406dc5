"""The JSON API. openapi.yaml describes it."""

from django.conf import settings
from django.http import HttpResponse, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST, require_safe

from dashboard.access import timings
from dashboard.access.middleware import Request
from dashboard.api import document, engines
from dashboard.forms import asked_moment
from flowcontrol.prometheus import signals
from flowcontrol.whatif import check


@require_safe
def pools(request: Request) -> JsonResponse:
    at = asked_moment(request.GET)
    viewer = request.viewer.within(request.GET.get("cluster", ""))
    fleet = viewer.fleet(at)
    has_imports = any(snapshot.imports for snapshot in fleet.snapshots)
    known = request.viewer.fleet() if has_imports else fleet
    builders = {name: reader.builder for name, reader in viewer.readers.items()}
    return JsonResponse(document.fleet(fleet, known, viewer.now(), builders))


@require_safe
def pool(request: Request, namespace: str, name: str) -> JsonResponse:
    reader = request.reader
    at = asked_moment(request.GET)
    found = reader.pool(reader.key(namespace, name), at)
    setup = found.status.setup
    readable = reader.reads_config(found.facts)
    texts = {
        "config_text": setup.text if readable else None,
        "pending_config_text": setup.pending_text if readable else None,
    }
    return JsonResponse(document.pool(found, at or reader.now(), reader.builder) | texts)


@require_safe
def engines_of_pool(request: Request, namespace: str, name: str) -> JsonResponse:
    queries = (*signals.ENGINE_TIMINGS, signals.EPP_MEANS)
    return JsonResponse(engines.document(*timings.of_moment(request, request.reader.key(namespace, name), queries)))


# It changes nothing, and the guard refuses a foreign Origin.
@csrf_exempt
@require_POST
def what_if(request: Request) -> JsonResponse:
    asked = check.Check.from_json(request.body)
    if asked.pool_key is None:
        return JsonResponse(check.run(asked, None, None))
    reader = request.viewer.within(request.GET.get("cluster", "")).reader_of(asked.pool_key)
    found = reader.pool(reader.key(asked.pool_key.namespace, asked.pool_key.name))
    return JsonResponse(check.run(asked, found, reader.config_text(found)))


@require_safe
def description(request: Request) -> HttpResponse:
    return HttpResponse(settings.API_DESCRIPTION.read_bytes(), "application/yaml")
