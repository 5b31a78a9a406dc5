"""The what-if's cards on a pool's page: how many pods to add, and what the last change of config did."""

from functools import partial

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from dashboard.access.middleware import Request
from dashboard.access.reader import Reader
from dashboard.display import errors
from dashboard.forms import asked_moment
from dashboard.whatif import links, matching
from dashboard.whatif.matching import Match
from dashboard.whatif.panel import Panel
from dashboard.whatif.presenters import effects
from dashboard.whatif.runner import forecasts_of
from flowcontrol.spans import Span
from flowcontrol.whatif import effect, growth
from flowcontrol.whatif.effect import Figures
from flowcontrol.whatif.sizing import Sizing
from flowcontrol.whatif.worker import ForecastComparison
from pools.errors import BadInput, Unavailable
from pools.facts import PoolKey

Bands = dict[int, Figures]

_KEEP_SIZE_SECONDS = 120
"""A sizing takes seconds of a core, and rests on a quarter of an hour, so it moves slowly."""


@require_safe
def effect_card(request: Request, namespace: str, name: str) -> HttpResponse:
    reader = request.reader
    key = reader.key(namespace, name)
    span = reader.span(key, request.GET)
    end = asked_moment(request.GET) or span.end
    visible = reader.timeline(key, Span(min(span.start, end - effect.LOOK_BACK_SECONDS), end))
    change = effect.last_change(visible.timeline, end)
    if change is None:
        return HttpResponse()
    if change.is_too_recent:
        return render(request, "whatif/effect.html", {"change": change})
    try:
        before, after = _observed(reader, key, change.before), _observed(reader, key, change.after)
    except Unavailable as error:
        return render(request, "whatif/effect.html", {"change": change, "problem": str(error)})

    match = matching.scenario_for(request.viewer.within(key.cluster), key, change)
    forecast = _forecast(request, match, visible.redacted) if match else {}
    context = effects.context(change, before, after, forecast if isinstance(forecast, dict) else str(forecast))
    response = render(request, "whatif/effect.html", context | {"match": match})
    return errors.retried_if_busy(response, forecast)


def _observed(reader: Reader, key: PoolKey, period: Span) -> Bands:
    if period.seconds < effect.LEAST_SECONDS:
        return {}
    return effect.observed(reader.history(key, period))


def _forecast(request: Request, match: Match, is_redacted: bool) -> Bands | str | Exception:
    """What the scenario forecast, or why that is not known. It rests on the past alone, so it is kept for long."""
    try:
        asked, result = forecasts_of(request).shared(
            ("forecast", match.url, is_redacted),
            lambda: Panel(request.viewer, match.fields).request("forecast"),
            partial(forecasts_of(request).run, user=request.viewer.user),
            keep_seconds=effect.LOOK_BACK_SECONDS,
        )
    except (BadInput, Unavailable) as error:
        return error
    if isinstance(result, ForecastComparison):
        return effect.forecast_figures(result.candidate, asked.estimate.seconds)
    return str(result)


@require_safe
def size_card(request: Request, namespace: str, name: str) -> HttpResponse:
    fields = {"pool": str(request.reader.key(namespace, name)), "at": request.GET.get("at", "")}
    try:
        panel = Panel(request.viewer, fields)
    except Unavailable:
        return HttpResponse()  # The headline says what cannot be read.
    if panel.pool is None or not growth.is_called_for(panel.pool):
        return HttpResponse()

    key = ("size", *fields.values(), panel.baseline.text, panel.annotated.goals)
    run = partial(forecasts_of(request).run, user=request.viewer.user)
    try:
        asked, result = forecasts_of(request).shared(key, partial(panel.request, "size"), run, _KEEP_SIZE_SECONDS)
    except Unavailable as error:
        return errors.retried_if_busy(render(request, "whatif/growth.html", {"problem": str(error)}), error)
    if not isinstance(result, Sizing) or asked.estimate.span is None:
        return render(request, "whatif/growth.html", {"problem": str(result)})
    start, end = asked.estimate.span
    step = growth.step(panel.pool, result)
    tried = {"from": str(start), "to": str(end), "endpoints": str(result.endpoints or "") if step.is_sized else ""}
    context = {
        "sizing": result,
        "step": step,
        "estimate": asked.estimate,
        # On the same traffic, the panel gives the same number.
        "panel_url": links.url(fields | tried),
    }
    return render(request, "whatif/growth.html", context)
