"""A finished job as HTML."""

from django.template.loader import render_to_string

from dashboard.whatif.panel import Panel
from dashboard.whatif.presenters import Context, forecasts, tunings, verdict
from flowcontrol.forecast.outcomes import Forecast
from flowcontrol.whatif import growth, trust, verdicts
from flowcontrol.whatif.sizing import Sizing
from flowcontrol.whatif.tune.search import Tuning
from flowcontrol.whatif.undecided import CannotTell
from flowcontrol.whatif.worker import ForecastComparison, ForecastRequest, Result


def html(result: Result, request: ForecastRequest, panel: Panel) -> str:
    shared = {"estimate": request.estimate, "scale": request.scale}
    if isinstance(result, ForecastComparison):
        context = verdict.context(result, panel, request.estimate) | forecasts.context(result, request.estimate)
        context |= shared | _caveats(result.candidate, request, panel)
        return render_to_string("whatif/verdict.html", context | {"tone": _tone(context, request)})
    if isinstance(result, Sizing):
        context = _sizes(result, request, panel)
        return render_to_string("whatif/size.html", context | shared | _caveats(result.forecast, request, panel))
    if isinstance(result, Tuning):
        context = tunings.context(result, panel, is_real=bool(request.estimate.observed))
        return render_to_string("whatif/tuning.html", context | shared)
    if isinstance(result, CannotTell):
        context = {"why": str(result), "hazards": verdicts.hazards(panel.comparison)}
        return render_to_string("whatif/cannot_tell.html", context)
    return failure_html(result)


def _tone(context: Context, request: ForecastRequest) -> str:
    """A verdict is green only on real traffic, and with no warning below it."""
    if context["hazards"] or context["regressions"]:
        return "critical"
    if any(context[name] for name in ("missed", "doubts", "warnings", "doubt", "is_doubtful")):
        return "warning"
    return "ok" if request.estimate.observed else ""


def _sizes(sizing: Sizing, request: ForecastRequest, panel: Panel) -> Context:
    baseline = panel.baseline
    per_pod = baseline.endpoints_per_pod
    return {
        "sizing": sizing,
        "warning": growth.warning(panel.pool, request.estimate.usage, sizing, panel.now()) if panel.pool else "",
        "prefill_endpoints": sizing.enough.prefill_endpoints if sizing.enough else 0,
        "endpoints_now": baseline.endpoints,
        "endpoints_per_pod": per_pod,
        "pods": sizing.pods(per_pod),
        "with_one_lost": sizing.with_one_lost(per_pod),
    }


def _caveats(forecast: Forecast | None, request: ForecastRequest, panel: Panel) -> Context:
    if forecast is None:
        return {}
    overstates_gain = trust.overstates_gain(panel.comparison, forecast, request.changes, request.estimate.slots)
    return {
        "caveats": forecast.caveats,
        "overstates_gain": overstates_gain,
        "is_doubtful": overstates_gain or bool(forecast.caveats.beyond_measured),
    }


def failure_html(reason: str) -> str:
    return render_to_string("parts/problem.html", {"message": f"There is no forecast: {reason}."})
