"""A finished search: the best policy, and every one that was tried."""

from dataclasses import dataclass

from dashboard.whatif import links, parameters
from dashboard.whatif.panel import Panel
from dashboard.whatif.presenters import Context, plots
from flowcontrol.diagnosis import goals
from flowcontrol.whatif.recommend import Recommendation, Trial


@dataclass(frozen=True, slots=True)
class TrialRow:
    trial: Trial
    url: str
    """Opens the panel with this trial as the candidate."""


def context(result: Recommendation, panel: Panel) -> Context:
    lead = result.trials[0].lead if result.trials else None
    return {
        "result": result,
        "goals": goals.describe(goals.completed(result.aims.goals)),
        "endpoints_given": panel.comparison.candidate.endpoints,
        "lead": lead.goal if lead else None,
        "lead_label": goals.MEASURES[lead.goal.measure].label if lead else "",
        "best": _row(result.best, panel) if result.best else None,
        "rows": [_row(trial, panel) for trial in _in_table_order(result.trials)],
        "curve": plots.trade_off(_points(result.trials), lead.goal.limit) if lead else None,
    }


def _points(trials: list[Trial]) -> list[plots.Point]:
    return [
        plots.Point(trial.lead.value, trial.favoured_throughput, trial.meets)
        for trial in trials
        if trial.lead and trial.lead.value is not None
    ]


def _in_table_order(trials: list[Trial]) -> list[Trial]:
    """The trials by the number of goals missed, and then by what the favoured band gets."""

    def rank(trial: Trial) -> tuple[int, float]:
        return sum(each.state == "missed" for each in trial.judgements), -trial.favoured_throughput

    return sorted(trials, key=rank)


def _row(trial: Trial, panel: Panel) -> TrialRow:
    fields = panel.given | {"endpoints": str(trial.endpoints)}
    for role, choice in (("policy", trial.policy), ("detector", trial.detector)):
        if choice:
            fields = {name: text for name, text in fields.items() if not name.startswith(f"{choice.type}.")}
            fields |= parameters.fields_for(role, choice, panel.unedited.base)
    return TrialRow(trial, links.url(fields))
