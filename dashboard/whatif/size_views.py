"""The card on a pool's page that says how many pods to add. It is the panel's Size, with nothing edited."""

from asgiref.sync import sync_to_async
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from dashboard.access.middleware import Request
from dashboard.quota import OverQuota
from dashboard.whatif import links, shared_jobs
from dashboard.whatif.panel import Panel
from flowcontrol.whatif import growth
from flowcontrol.whatif.sizing import Sizing
from pools.errors import Unavailable

_KEEP_SECONDS = 120
"""A sizing takes seconds of a core, and rests on a quarter of an hour, so it moves slowly."""


@require_safe
async def card(request: Request, namespace: str, name: str) -> HttpResponse:
    fields = {"pool": str(request.reader.key(namespace, name)), "at": request.GET.get("at", "")}
    try:
        panel = await sync_to_async(Panel)(request.viewer, fields)
    except Unavailable:
        return HttpResponse()  # The headline says what cannot be read.
    if panel.pool is None or not growth.is_called_for(panel.pool):
        return HttpResponse()

    identity = f"size {fields} {panel.baseline.text} {panel.annotated.goals}"
    try:
        job, result = await shared_jobs.result(request, identity, _KEEP_SECONDS, lambda: panel.job("size"))
    except (OverQuota, Unavailable) as error:
        return render(request, "whatif/growth.html", {"problem": str(error)})
    if not isinstance(result, Sizing) or job.estimate.span is None:
        return render(request, "whatif/growth.html", {"problem": str(result)})
    start, end = job.estimate.span
    context = {
        "sizing": result,
        "step": growth.step(panel.pool, result),
        "estimate": job.estimate,
        "end": end,
        # On the same traffic, the panel gives the same number.
        "panel_url": links.url(fields | {"from": str(start), "to": str(end)}),
    }
    return render(request, "whatif/growth.html", context)
