"""The fields for each band's goals. An empty one shows the goal on the band's objective."""

from dataclasses import dataclass

from dashboard.whatif import forms
from dashboard.whatif.forms import GoalsForm
from dashboard.whatif.panel import Panel
from dashboard.whatif.presenters import Context
from flowcontrol.diagnosis.goals import LOST, MEASURES

_USUAL_MEASURES = ("ttft_p95", "wait_p99", LOST)
"""The others get a column where an annotation or a link uses them."""


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    label: str
    typed: str
    annotated: str


@dataclass(frozen=True, slots=True)
class GoalRow:
    priority: int
    is_removed: bool
    fields: list[Field]


def context(panel: Panel) -> Context:
    annotated = {(goal.priority, goal.measure): goal.limit_text for goal in panel.annotated.goals}
    # A band may be gone only while the priorities are being retyped, and its goals must not go with it.
    in_use = [*annotated, *GoalsForm(panel.given).places.values()]
    bands = panel.latest_valid.priorities
    priorities = sorted({*bands, *(priority for priority, _ in in_use)}, reverse=True)
    wanted = {*_USUAL_MEASURES, *(measure for _, measure in in_use)}
    measures = [measure for measure in MEASURES if measure in wanted]

    def field(priority: int, measure: str) -> Field:
        name = f"goal.{priority}.{measure}"
        label = f"Goal for {MEASURES[measure].label} of band {priority}"
        return Field(name, label, panel.given.get(name, ""), annotated.get((priority, measure), ""))

    favoured = panel.given.get("goal_favour", "")
    return {
        "columns": [MEASURES[measure].label for measure in measures],
        "rows": [
            GoalRow(each, each not in bands, [field(each, measure) for measure in measures]) for each in priorities
        ],
        "is_annotated": bool(annotated),
        "faults": panel.annotated.faults,
        "none": forms.NO_GOAL,
        "favoured": favoured,
        "favourable": [each for each in dict.fromkeys([*map(str, bands), favoured]) if each],
    }
