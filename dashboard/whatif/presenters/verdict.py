"""The panel's one answer: which goals are met, and what each band gains and loses."""

from collections.abc import Sequence
from dataclasses import dataclass

from dashboard.whatif.panel import Panel
from dashboard.whatif.presenters import Context
from flowcontrol import words
from flowcontrol.diagnosis.goals import LOST, MEASURES
from flowcontrol.forecast.outcomes import BandForecast, Forecast
from flowcontrol.whatif import judging, trust, verdicts
from flowcontrol.whatif.estimate import Estimate
from flowcontrol.whatif.judging import BandVerdict, Direction, GoalVerdict, Verdict
from flowcontrol.whatif.worker import ForecastComparison

_USUAL_MEASURES = (LOST, "wait_p99", "wait_mean", "latency_mean")
_KINDS_OF_MOVE = {"Better": {"better"}, "Worse": {"worse"}, "Partly better and partly worse": {"better", "worse"}}
_BATCHING_MEASURE = "ttft_p95"
"""Fixed slots have no time to a first token other than the wait."""


@dataclass(frozen=True, slots=True)
class Cell:
    """One measure of one band."""

    label: str
    before: str
    """Empty if it reads the same as `after`, or if the current pool has no forecast for the band."""
    after: str
    direction: Direction = "same"
    goal: GoalVerdict | None = None


@dataclass(frozen=True, slots=True)
class VerdictRow:
    priority: int
    name: str
    cells: list[Cell]


def context(result: ForecastComparison, panel: Panel, estimate: Estimate) -> Context:
    verdict = result.verdict
    comparison = panel.comparison
    measures = _measures(result)
    names = panel.band_names()
    doubt = _doubt(result, panel, estimate)
    return {
        "summary": words.sentence(_basis(estimate, doubt) + _summary(result, comparison.has_changes)),
        "doubt": doubt,
        "missed": verdict.missed,
        "regressions": verdict.regressions,
        "doubts": _doubts(result),
        "warnings": verdict.warnings,
        "hazards": verdicts.hazards(comparison),
        "moves": _moves(verdict, measures),
        "hides_fairness": trust.hides_fairness(comparison, result.candidate),
        "has_changes": comparison.has_changes,
        "current": comparison.current,
        "candidate": comparison.candidate,
        "columns": ["served", *(MEASURES[measure].label for measure in measures)],
        "bands": [
            VerdictRow(band.priority, names.get(band.priority, ""), _cells(band, result, measures))
            for band in verdict.bands
        ],
    }


def _doubt(result: ForecastComparison, panel: Panel, estimate: Estimate) -> str:
    """Why the verdict may not hold for this pool. Empty if nothing speaks against it."""
    if faults := panel.annotated.faults:
        return f"The goals of {faults[0].objective.name} cannot be read, and are left out: {faults[0].reason}."
    checks = trust.check_forecast(result.check, estimate.observed) if result.check else []
    if off := [check.priority for check in checks if not check.matches]:
        return (
            f"The real pool fared otherwise than its forecast in {words.bands(off)}. "
            "Trust the direction of a change there, not its size."
        )
    return ""


def _doubts(result: ForecastComparison) -> list[str]:
    """What the ranges leave open, also where the current pool does no better."""
    unsure = [judging.describe_doubt(each.candidate) for each in result.verdict.unsure if not each.goal.is_implied]
    found = list(dict.fromkeys([*unsure, *result.verdict.doubts]))
    return [*found, result.how_to_settle] if found else []


def _basis(estimate: Estimate, doubt: str) -> str:
    if not estimate.observed:
        return "on example traffic, "
    return "in a rough forecast, " if doubt else ""


def _summary(result: ForecastComparison, has_changes: bool) -> str:
    # Nobody wrote an implied goal, so it is counted only where it stands in the way.
    counted = [each for each in result.verdict.goals if each.candidate.state == "missed" or not each.goal.is_implied]
    tested = [each for each in counted if each.candidate.state != "untested"]
    if not tested:
        return "no goal could be tested: the bands that have one send too few requests"
    noun = "default goal" if result.has_default_goals else "goal"
    met = _out_of(sum(each.candidate.state == "met" for each in tested), len(tested), noun)
    if unsure := sum(each.candidate.state == "cannot tell" for each in tested):
        met += f" for sure, and of {unsure} the forecast cannot tell"
    if not has_changes:
        return f"the pool as it is meets {met}"
    if isinstance(result.current, str):
        return f"the candidate meets {met}"
    met_now = sum(each.base is not None and each.base.state == "met" for each in tested)
    return f"the candidate meets {met}; the current pool meets {met_now or 'none'}"


def _out_of(met: int, total: int, noun: str) -> str:
    whole = words.count(total, noun)
    if met == total:
        return f"its {noun}" if total == 1 else f"all {whole}"
    return f"{met} of {whole}"


def _moves(verdict: Verdict, measures: Sequence[str]) -> str:
    """Which bands have a clear change in a measure that the table shows, each named once."""
    moved = {
        band.priority: {shift.direction for shift in band.shifts if shift.measure in measures} - {"same"}
        for band in verdict.bands
    }
    sentences = []
    for title, directions in _KINDS_OF_MOVE.items():
        if priorities := [priority for priority in moved if moved[priority] == directions]:
            sentences.append(f"{title} for {words.bands(priorities)}.")
    return " ".join(sentences)


def _measures(result: ForecastComparison) -> list[str]:
    """The usual ones, and any that has a goal."""
    measures = list(_USUAL_MEASURES)
    if result.candidate.caveats.engine == "continuous-batching":
        measures.insert(1, _BATCHING_MEASURE)
    return list(dict.fromkeys([*measures, *(each.goal.measure for each in result.verdict.goals)]))


def _cells(band: BandVerdict, result: ForecastComparison, measures: Sequence[str]) -> list[Cell]:
    before = result.current.band(band.priority) if isinstance(result.current, Forecast) else None
    after = result.candidate.band(band.priority)
    directions = {shift.measure: shift.direction for shift in band.shifts}
    goals = {each.goal.measure: each for each in band.goals}
    cells = [_cell("served", _served(before), _served(after))]
    for measure in measures:
        texts = _text(before, measure), _text(after, measure)
        cells.append(_cell(MEASURES[measure].label, *texts, directions.get(measure, "same"), goals.get(measure)))
    return cells


def _cell(label: str, before: str, after: str, direction: Direction = "same", goal: GoalVerdict | None = None) -> Cell:
    return Cell(label, "" if before == after else before, after or words.UNKNOWN, direction, goal)


def _served(band: BandForecast | None) -> str:
    return words.rate(band.mean("served_per_second") or 0) if band else ""


def _text(band: BandForecast | None, measure: str) -> str:
    if band is None:
        return ""
    value = judging.measured(band, measure)
    return "none served" if value is None else MEASURES[measure].format(value)
