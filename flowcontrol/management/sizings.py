"""A sizing as `size` prints it."""

from rich.console import Console

from flowcontrol.management import forecasts, reviews
from flowcontrol.whatif import growth
from flowcontrol.whatif.sizing import Sizing
from flowcontrol.whatif.traffic import Traffic
from pools.management.base import plain

NO_SIZE: dict[str, object] = {
    **dict.fromkeys(("endpoints", "roles", "with_one_pod_lost", "forecast")),
    "goals": [],
    "notes": [],
}


def _with_one_lost(result: Sizing, load: Traffic) -> int | None:
    return result.with_one_lost(load.pool.endpoints_per_pod if load.pool else 1)


def _notes(result: Sizing, load: Traffic) -> list[str]:
    warning = growth.warning(load.assessment, load.usage, result, load.read_at) if load.assessment else ""
    return [note for note in (warning, *result.remarks, *load.notes) if note]


def as_json(result: Sizing, load: Traffic) -> dict[str, object]:
    return {
        "endpoints": result.endpoints,
        "roles": result.enough.roles if result.enough else None,
        "with_one_pod_lost": _with_one_lost(result, load),
        "summary": result.summary,
        "goals": [reviews.judgement_as_json(each) for each in result.judgements],
        "notes": _notes(result, load),
        "forecast": forecasts.as_json(result.forecast) if result.forecast else None,
    }


def show(result: Sizing, load: Traffic, out: Console) -> None:
    if result.endpoints:
        out.print(f"endpoints: {result.endpoints}")
    out.print(result.summary)
    if spare := _with_one_lost(result, load):
        out.print(f"Run {spare:,} to meet them with one {'pod' if load.pool else 'endpoint'} lost.")
    for sentence in _notes(result, load):
        out.print(plain(sentence))
    if trial := result.enough or result.too_few:
        out.print(plain(f"\nThe forecast for {load.origin}, with endpoints: {trial.endpoints}\n"))
        forecasts.show(trial.forecast, out)
