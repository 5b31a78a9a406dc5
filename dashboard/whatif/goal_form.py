"""The fields for the goals, named `goal.PRIORITY.MEASURE`."""

from collections.abc import Iterable, Mapping
from functools import partial

from django import forms

from dashboard.whatif import links
from dashboard.whatif.fields import ParsedField, cleaned, quoted
from flowcontrol import goals
from flowcontrol.goals import MEASURES, Goal
from pools.errors import BadInput

NONE = "none"
"""Sets an objective's goal aside. An empty field keeps it."""


def field_name(priority: int | str, measure: str) -> str:
    return f"goal.{priority}.{measure}"


class GoalsForm(forms.Form):
    def __init__(self, given: Mapping[str, str]) -> None:
        super().__init__(given)
        self.places: dict[str, tuple[int, str]] = {}
        """The priority and the measure of each field that is filled in."""
        for name, text in given.items():
            match = links.GOAL_FIELD.fullmatch(name)
            if match and text:
                self.places[name] = int(match["priority"]), match["measure"]
                self.fields[name] = ParsedField(partial(_parse, *self.places[name]))

    def goals(self, annotated: Iterable[Goal]) -> tuple[Goal, ...]:
        """The objectives' goals, with the form's in their place."""
        typed = cleaned(self).values()
        kept = [goal for goal in annotated if (goal.priority, goal.measure) not in self.places.values()]
        return goals.overridden(kept, filter(None, typed))


def _parse(priority: int, measure: str, text: str) -> Goal | None:
    if measure not in MEASURES:
        raise BadInput(f"{quoted(measure)} in this link is not a measure; use one of {', '.join(MEASURES)}")
    if text.lower() == NONE:
        return None
    try:
        return Goal(priority, measure, goals.parse_limit(measure, text))
    except BadInput as error:
        raise BadInput(f"the goal of band {priority} cannot be read: {error}") from None
