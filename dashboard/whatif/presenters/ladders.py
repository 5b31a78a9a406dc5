"""The answer at once: the current config's ladder beside the candidate's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from django.utils.safestring import SafeString

from dashboard.display import drawing
from dashboard.whatif import reading
from dashboard.whatif.panel import Panel
from dashboard.whatif.presenters import Context
from dashboard.whatif.reading import Reading
from flowcontrol import words
from flowcontrol.whatif import instant, trust, verdicts
from flowcontrol.whatif.instant import Answer, Ladder, Rung

_MOST_NOTES = 5
"""More would push the verdicts off the screen."""
_SMALLEST_MOVE = 0.0005
"""A ceiling that moves by less would read as "up 0.000"."""


@dataclass(frozen=True, slots=True)
class LadderRow:
    """One band in one ladder. Both ladders have a row for every band, so that they line up."""

    priority: int
    objectives: str
    rung: Rung | None
    drawing: SafeString | None
    move: str


def context(panel: Panel) -> Context:
    comparison = panel.comparison
    candidate = comparison.candidate
    shown = reading.shown(panel)
    answer = instant.answer(comparison, shown.value)
    rungs = [*answer.current.rungs.values(), *answer.candidate.rungs.values()]
    scale = drawing.Scale.fitting(rung.gate for rung in rungs)

    objectives = panel.band_names()
    findings = panel.pool.findings if panel.pool else ()
    notes = [problem for problem in candidate.config.problems if problem.severity == "note"]

    current_side = {"name": "Current", "spec": comparison.current, "absent": "no such band"}
    candidate_side = {"name": "Candidate", "spec": candidate, "absent": "band removed"}
    return {
        "answer": answer,
        "sides": [
            current_side | _drawn(answer.current, answer.priorities, scale, objectives, shown, moves={}),
            candidate_side | _drawn(answer.candidate, answer.priorities, scale, objectives, shown, _moves(answer)),
        ],
        "remarks": instant.remarks_on_config(comparison),
        "notes": notes[:_MOST_NOTES],
        "verdicts": verdicts.by_build(candidate),
        "idle_policies": candidate.config.idle_policies,
        "lacks_load": trust.lacks_load(comparison, answer.estimated),
        "misleading_finding": trust.misleading_finding(findings),
        "shown": shown,
    }


def _drawn(
    ladder: Ladder,
    priorities: Sequence[int],
    scale: drawing.Scale,
    objectives: Mapping[int, str],
    shown: Reading,
    moves: Mapping[int, str],
) -> Context:
    rows = []
    for priority in priorities:
        rung = ladder.rungs.get(priority)
        bar = drawing.sweep(rung.ranges, scale, ladder.saturation) if rung else None
        rows.append(LadderRow(priority, objectives.get(priority, ""), rung, bar, moves.get(priority, "")))
    label = words.level(ladder.saturation or 0)
    if shown.kind == "example":
        label += " (example)"
    ruler = drawing.ruler(scale, ladder.saturation, label, fresh=shown.kind != "old")
    return {"ladder": ladder, "ruler": ruler, "rows": rows}


def _moves(answer: Answer) -> dict[int, str]:
    """How each of the candidate's ceilings differs from the current one, in words."""
    if answer.current.problem:
        return {}
    current = answer.current.rungs
    return {priority: _move(current.get(priority), rung) for priority, rung in answer.candidate.rungs.items()}


def _move(before: Rung | None, after: Rung) -> str:
    if before is None:
        return "new band"
    if before.gate.ceiling is None or after.gate.ceiling is None:
        return ""
    change = after.gate.ceiling - before.gate.ceiling
    if abs(change) < _SMALLEST_MOVE:
        return ""
    direction = "up" if change > 0 else "down"
    return f"{direction} {words.level(abs(change))}"
