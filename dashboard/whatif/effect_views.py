"""The card on a pool's page that compares each band before and after the last change of config."""

from dataclasses import dataclass, replace
from functools import partial

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from dashboard import times
from dashboard.access.middleware import Request
from dashboard.access.reader import Reader
from dashboard.display import errors
from dashboard.whatif import matching
from dashboard.whatif.matching import Match
from dashboard.whatif.panel import Panel
from dashboard.whatif.presenters import effects
from flowcontrol.spans import Span
from flowcontrol.whatif import effect
from flowcontrol.whatif.effect import ConfigChange, Figures
from flowcontrol.whatif.worker import ForecastComparison
from pools.errors import BadInput, Unavailable
from pools.facts import PoolKey

Bands = dict[int, Figures]


@dataclass(frozen=True, slots=True)
class _Found:
    change: ConfigChange
    before: Bands
    after: Bands
    problem: str = ""
    match: Match | None = None
    is_redacted: bool = False


@require_safe
def card(request: Request, namespace: str, name: str) -> HttpResponse:
    found = _find(request, request.reader.key(namespace, name))
    if found is None:
        return HttpResponse()
    forecast = _forecast(request, found.match, found.is_redacted) if found.match else {}
    context = effects.context(
        found.change, found.before, found.after, forecast if isinstance(forecast, dict) else str(forecast)
    )
    response = render(request, "whatif/effect.html", context | {"problem": found.problem, "match": found.match})
    return errors.retried_if_busy(response, forecast)


def _find(request: Request, key: PoolKey) -> _Found | None:
    reader = request.reader
    span = times.parse_range(request.GET, reader.now())
    end = times.parse_at(request.GET) or span.end
    visible = reader.timeline(key, Span(min(span.start, end - effect.LOOK_BACK_SECONDS), end))
    change = effect.last_change(visible.timeline, end)
    if change is None:
        return None
    found = _Found(change, before={}, after={}, is_redacted=visible.redacted)
    if change.is_too_recent:
        return found
    try:
        before, after = _observed(reader, key, change.before), _observed(reader, key, change.after)
    except Unavailable as error:
        return replace(found, problem=str(error))
    return replace(
        found, before=before, after=after, match=matching.scenario_for(request.viewer.within(key.cluster), key, change)
    )


def _observed(reader: Reader, key: PoolKey, stretch: Span) -> Bands:
    if stretch.seconds < effect.LEAST_SECONDS:
        return {}
    return effect.observed(reader.history(key, stretch))


def _forecast(request: Request, match: Match, is_redacted: bool) -> Bands | str | Exception:
    """What the scenario forecast, or why that is not known. It rests on the past alone, so it is kept for long."""
    try:
        asked, result = request.forecasts.shared(
            ("forecast", match.url, is_redacted),
            lambda: Panel(request.viewer, match.fields).request("forecast"),
            partial(request.forecasts.run, user=request.viewer.user),
            keep_seconds=effect.LOOK_BACK_SECONDS,
        )
    except (BadInput, Unavailable) as error:
        return error
    if isinstance(result, ForecastComparison):
        return effect.forecast_figures(result.candidate, asked.estimate.seconds)
    return str(result)
