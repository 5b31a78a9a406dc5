"""A finished forecast: both sides' figures and charts, and how far to trust them."""

from dashboard.whatif.presenters import Context, plots
from flowcontrol.forecast.outcomes import BandForecast, Forecast
from flowcontrol.forecast.simulator import NOT_MODELLED
from flowcontrol.whatif import trust
from flowcontrol.whatif.estimate import Estimate
from flowcontrol.whatif.worker import ForecastComparison


def context(result: ForecastComparison, estimate: Estimate) -> Context:
    candidate = result.candidate
    if isinstance(result.current, Forecast):
        current = result.current
        why_no_current = ""
    else:
        current = Forecast(bands=[], saturations=[], seeds=0)
        why_no_current = result.current

    priorities = sorted({band.priority for band in (*current.bands, *candidate.bands)}, reverse=True)
    charts = {"Saturation": plots.over_time(current.saturations, candidate.saturations, estimate.seconds)}
    for priority in priorities:
        plot = plots.over_time(_depths(current, priority), _depths(candidate, priority), estimate.seconds)
        charts[f"Queued in band {priority}"] = plot

    checks = trust.check_forecast(result.check, estimate.observed) if result.check else []
    return {
        "rows": {priority: _sides(priority, current, candidate) for priority in priorities},
        "why_no_current": why_no_current,
        "seeds": candidate.seeds,
        "seconds": estimate.seconds,
        "charts": charts,
        "checks": checks,
        "is_close": all(check.matches for check in checks),
        "loss_points": f"{trust.LOSS_TOLERANCE * 100:g}",
        "wait_ratio": trust.WAIT_TOLERANCE_RATIO,
        "wait_seconds": trust.WAIT_TOLERANCE_SECONDS,
        "not_modelled": NOT_MODELLED,
    }


def _sides(priority: int, current: Forecast, candidate: Forecast) -> dict[str, BandForecast]:
    """A band's forecasts, by "current" and "candidate". A side on which it had no requests is left out."""
    sides = {"current": current.band(priority), "candidate": candidate.band(priority)}
    return {name: band for name, band in sides.items() if band}


def _depths(forecast: Forecast, priority: int) -> list[float]:
    band = forecast.band(priority)
    return band.depths if band else []
