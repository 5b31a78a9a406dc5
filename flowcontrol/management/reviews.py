"""A review as `check` prints it: Markdown for a pull request, or JSON."""

import re
from collections.abc import Iterable, Sequence

from flowcontrol import words
from flowcontrol.diagnosis.goals import LOST
from flowcontrol.whatif.judging import BandVerdict, GoalVerdict, Judgement, Shift, Verdict
from flowcontrol.whatif.review import Review
from flowcontrol.whatif.traffic import Traffic
from pools.management.base import plain

_SHOWN_MEASURES = (LOST, "wait_mean", "wait_p99", "ttft_p95")
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])")
"""An underscore inside a word is no emphasis."""
_MADE_INTO_LINKS = re.compile(r"(?<=[@#])|(?<=:)(?=//)|(?<=www)(?=\.)", re.IGNORECASE)
"""A code host turns @name, #1 and addresses into links, whatever their escapes. A word joiner stops that."""
_WORD_JOINER = "&#8288;"


def as_markdown(review: Review, traffic: Traffic | None) -> str:
    """The review as a comment on a pull request. `traffic` is None if it could not be read."""
    blocks = [f"### Poolwatch: {_headline(review)}"]
    if against := [*(failure.message for failure in review.failures), *review.cannot_tell, *_warnings(review)]:
        blocks.append(_list(against))
    if review.verdict:
        blocks += _tables(review.verdict)
    if review.not_judged:
        blocks += ["**Not judged by the forecast**", _list(review.not_judged)]
    if notes := _notes(review, traffic):
        blocks += ["**Notes**", _list(notes)]
    if review.forecast and traffic:
        endpoints = words.count(traffic.workload.endpoints, "endpoint")
        runs = words.count(review.forecast.seeds, "run")
        basis = f"Simulated: the mean of {runs} of {traffic.origin}, on {endpoints}."
        blocks.append(_escaped(f"{basis} {review.forecast.caveats.engine_summary}"))
    return "\n\n".join(blocks)


def as_json(review: Review, traffic: Traffic | None) -> dict[str, object]:
    return {
        "verdict": review.outcome,
        "passes": review.outcome == "passes",
        "failures": [failure._asdict() for failure in review.failures],
        "cannot_tell": review.cannot_tell,
        "not_judged": review.not_judged,
        "warnings": _warnings(review),
        "notes": _notes(review, traffic),
        "bands": [_band_as_json(band) for band in review.verdict.bands] if review.verdict else [],
        "engine": review.forecast.caveats.engine if review.forecast else None,
    }


def judgement_as_json(judgement: Judgement) -> dict[str, object]:
    goal = judgement.goal
    return {
        "goal": str(goal),
        "implied": goal.is_implied,
        "value": judgement.value,
        "range": [judgement.spread.least, judgement.spread.most] if judgement.spread else None,
        "state": judgement.state,
    }


def _headline(review: Review) -> str:
    if review.failures:
        return "the candidate fails"
    if review.cannot_tell:
        return "cannot tell"
    unjudged = f"; {words.count(len(review.not_judged), 'change')} not judged" if review.not_judged else ""
    return _how_it_passes(review) + unjudged


def _how_it_passes(review: Review) -> str:
    if review.verdict and review.verdict.warnings:
        return "the candidate passes, with warnings"
    missed = len(review.verdict.missed) if review.verdict else 0
    if missed:
        return f"the candidate passes, but misses {words.count(missed, 'goal')}, as the base does"
    return "the candidate passes"


def _warnings(review: Review) -> list[str]:
    return [f"Warning: {sentence}" for sentence in review.verdict.warnings] if review.verdict else []


def _notes(review: Review, traffic: Traffic | None) -> list[str]:
    if review.forecast is None or traffic is None:
        return review.notes
    caveats = review.forecast.caveats
    return [*review.notes, *caveats.beyond_measured, *traffic.notes, *caveats.assumptions]


def _tables(verdict: Verdict) -> list[str]:
    blocks = []
    if verdict.goals:
        blocks.append(_table(["Priority", "Goal", "Base", "Candidate"], map(_goal_row, verdict.goals)))
    shown = {
        band.priority: [shift for shift in band.shifts if shift.measure in _SHOWN_MEASURES]
        for band in verdict.bands
        if band.shifts
    }
    if shown:
        labels = [words.sentence(shift.label).rstrip(".") for shift in next(iter(shown.values()))]
        rows = [[str(priority), *map(_shift_cell, shifts)] for priority, shifts in shown.items()]
        blocks += ["From the base to the candidate:", _table(["Priority", *labels], rows)]
    return blocks


def _goal_row(verdict: GoalVerdict) -> list[str]:
    goal = verdict.goal
    text = f"{goal.text} (implied)" if goal.is_implied else goal.text
    return [str(goal.priority), text, _goal_cell(verdict.base), _goal_cell(verdict.candidate)]


def _goal_cell(judgement: Judgement | None) -> str:
    if judgement is None:
        return "no forecast"
    state = judgement.state if judgement.is_met else f"**{judgement.state}**"
    within = f" ({judgement.range_text})" if judgement.range_text else ""
    return f"{_escaped(judgement.value_text + within)}, {state}"


def _shift_cell(shift: Shift) -> str:
    if shift.before_text == shift.after_text:
        return _escaped(shift.after_text)
    change = _escaped(f"{shift.before_text} to {shift.after_text}")
    return {"worse": f"**{change}, worse**", "better": f"{change}, better", "same": change}[shift.direction]


def _table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (columns, ["---"] * len(columns), *rows))


def _list(sentences: Iterable[str]) -> str:
    return "\n".join(f"- {_escaped(sentence)}" for sentence in sentences)


def _escaped(text: str) -> str:
    """Names from a config or a cluster must stay text in a pull request."""
    one_line = " ".join(plain(text).split())
    return _MADE_INTO_LINKS.sub(_WORD_JOINER, _MARKUP.sub(r"\\\g<0>", one_line))


def _band_as_json(band: BandVerdict) -> dict[str, object]:
    goals = [
        judgement_as_json(each.candidate) | {"base": judgement_as_json(each.base) if each.base else None}
        for each in band.goals
    ]
    measures = {
        shift.measure: {"base": shift.before, "candidate": shift.after, "change": shift.direction}
        for shift in band.shifts
    }
    return {"priority": band.priority, "goals": goals, "measures": measures}
