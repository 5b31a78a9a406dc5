"""A tuning as `tune` prints it."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict

from rich.console import Console

from flowcontrol import words
from flowcontrol.management import forecasts, reviews, terminal
from flowcontrol.whatif.traffic import Traffic
from flowcontrol.whatif.tune.advice import Advice
from flowcontrol.whatif.tune.curve import Point
from flowcontrol.whatif.tune.search import Outcome
from pools.management.base import plain

NO_TUNING: dict[str, object] = {
    "verdict": "cannot tell",
    **dict.fromkeys(("limit", "limit_today", "detector", "config", "diff", "manifests", "header")),
    "reasons": {},
    **{name: [] for name in ("curve", "bands", "loads", "loads_today", "shortfalls", "needs", "watch", "notes")},
}


def as_json(advice: Advice, load: Traffic) -> dict[str, object]:
    tuning, setup = advice.tuning, advice.tuning.setup
    return {
        "verdict": advice.verdict,
        "summary": advice.summary,
        "shortfalls": advice.shortfalls,
        "limit": setup.limit,
        "limit_today": tuning.limit_today,
        "detector": {"mode": setup.mode, "max_tokens": setup.max_tokens, "headroom": setup.headroom},
        "bands": [asdict(band) for band in advice.bands],
        "reasons": advice.reasons,
        "curve": [asdict(point) for point in tuning.curve],
        "loads": _loads_as_json(tuning.outcomes),
        "loads_today": _loads_as_json(tuning.outcomes_today),
        "config": advice.config_text,
        "diff": advice.diff,
        "manifests": advice.manifests,
        "header": advice.header,
        "needs": advice.needs,
        "watch": advice.watch,
        "notes": _notes(advice, load),
    }


def show(advice: Advice, load: Traffic, out: Console) -> None:
    for sentence in filter(None, (advice.summary, *advice.shortfalls, advice.about_today)):
        out.print(plain(sentence))
    out.print("\nA full pool at each limit, with times from dispatch:\n")
    columns = ["Limit", "Throughput", "First token", "Inter-token", ""]
    out.print(terminal.table(columns, (_curve_row(point, advice) for point in advice.tuning.curve)))
    out.print()
    rows = [
        [
            band.priority,
            terminal.level(band.ceiling),
            f"{band.ttl_seconds} s",
            band.max_requests,
            ", ".join(band.objectives),
        ]
        for band in advice.bands
    ]
    out.print(terminal.table(["Priority", "Ceiling", "TTL", "Queue cap", f"Callers send {advice.header}"], rows))
    _section(out, "Why", (f"{name.capitalize()}: {why}" for name, why in advice.reasons.items()))
    for title, text in (("The change to the EPP's config", advice.diff), ("For kubectl apply", advice.manifests)):
        if text:
            out.print(f"\n{title}:\n")
            # It is copied from here, so no line may be folded.
            out.out(plain(text).rstrip())
    _section(out, "It also needs", advice.needs)
    _section(out, "Afterwards", advice.watch)
    _section(out, "Notes", _notes(advice, load))


def _loads_as_json(outcomes: Sequence[Outcome]) -> list[dict[str, object]]:
    return [
        {
            "load": each.load,
            "goals": [reviews.judgement_as_json(judgement) for judgement in each.judgements],
            "forecast": forecasts.as_json(each.forecast),
        }
        for each in outcomes
    ]


def _notes(advice: Advice, load: Traffic) -> list[str]:
    caveats = advice.tuning.outcomes[0].forecast.caveats
    basis = f"Simulated on {load.origin}. {caveats.engine_summary}"
    return [advice.basis, basis, *caveats.beyond_measured, *caveats.assumptions, *load.notes]


def _curve_row(point: Point, advice: Advice) -> list[object]:
    between = words.duration(point.itl_mean) if point.itl_mean else None
    marks = ", ".join(advice.marks(point))
    return [point.limit, words.rate(point.throughput), words.duration(point.ttft_mean), between, marks]


def _section(out: Console, title: str, sentences: Iterable[str]) -> None:
    if items := list(sentences):
        out.print(f"\n{title}:")
        for sentence in items:
            out.print(plain(f"- {sentence}"))
