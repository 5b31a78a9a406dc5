"""The card on a pool's page that says how many pods to add. It is the panel's Size, with nothing edited."""

from functools import partial

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from dashboard.access.middleware import Request
from dashboard.display import errors
from dashboard.whatif import links
from dashboard.whatif.panel import Panel
from flowcontrol.whatif import growth
from flowcontrol.whatif.sizing import Sizing
from pools.errors import Unavailable

_KEEP_SECONDS = 120
"""A sizing takes seconds of a core, and rests on a quarter of an hour, so it moves slowly."""


@require_safe
def card(request: Request, namespace: str, name: str) -> HttpResponse:
    fields = {"pool": str(request.reader.key(namespace, name)), "at": request.GET.get("at", "")}
    try:
        panel = Panel(request.viewer, fields)
    except Unavailable:
        return HttpResponse()  # The headline says what cannot be read.
    if panel.pool is None or not growth.is_called_for(panel.pool):
        return HttpResponse()

    key = ("size", *fields.values(), panel.baseline.text, panel.annotated.goals)
    run = partial(request.forecasts.run, user=request.viewer.user)
    try:
        asked, result = request.forecasts.shared(key, partial(panel.request, "size"), run, _KEEP_SECONDS)
    except Unavailable as error:
        return errors.retried_if_busy(render(request, "whatif/growth.html", {"problem": str(error)}), error)
    if not isinstance(result, Sizing) or asked.estimate.span is None:
        return render(request, "whatif/growth.html", {"problem": str(result)})
    start, end = asked.estimate.span
    context = {
        "sizing": result,
        "step": growth.step(panel.pool, result),
        "estimate": asked.estimate,
        # On the same traffic, the panel gives the same number.
        "panel_url": links.url(fields | {"from": str(start), "to": str(end)}),
    }
    return render(request, "whatif/growth.html", context)
