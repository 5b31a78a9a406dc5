"""The probes, and /metrics."""

from django.http import HttpResponse, JsonResponse
from django.views.decorators.http import require_safe
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from dashboard.access.middleware import Request, public
from dashboard.monitoring import budgets, exposition
from dashboard.monitoring.exposition import Vitals


@public
@require_safe
def healthz(request: Request) -> JsonResponse:
    """The liveness probe. An outage of a source is no reason to restart Poolwatch, so only its own loops count."""
    vitals = _vitals(request)
    down = sorted({_without_namespace(name) for name in vitals.loops_down})
    body = {"status": "restarting" if down else "ok", "down": down, "restarts": vitals.restarts}
    return JsonResponse(body, status=503 if down else 200)


@public
@require_safe
def readyz(request: Request) -> JsonResponse:
    ready = _vitals(request).ready
    return JsonResponse({"ready": ready}, status=200 if ready else 503)


@require_safe
def metrics(request: Request) -> HttpResponse:
    viewer = request.viewer.within(request.GET.get("cluster", ""))
    fleet = viewer.fleet()
    attainments = budgets.lately(viewer, fleet)
    text = exposition.text(fleet, _vitals(request), request.scope["diagnoses"], attainments)
    return HttpResponse(text, CONTENT_TYPE_PLAIN_0_0_4)


def _vitals(request: Request) -> Vitals:
    vitals: Vitals = request.scope["vitals"]()
    return vitals


def _without_namespace(loop: str) -> str:
    """A loop's name for anonymous callers: of "watch KIND NAMESPACE of CLUSTER", the first two words."""
    return " ".join(loop.partition(" of ")[0].split()[:2])
