"""The panel's fields, as one form for each thing that they describe.

The page has a single HTML form. Each answer validates only the part it needs, so that a half-typed goal does not take
the ladders away. The field names are also the query of shared links: see links.py.
"""

from collections.abc import Iterable, Mapping
from functools import partial

from django import forms

from dashboard.forms import NumberField, ParsedField, TimeField, WholeNumberField, cleaned, quoted
from dashboard.whatif import links, uploads
from dashboard.whatif.parameters import ParametersForm, plugin_types
from dashboard.whatif.queue_form import QueuesForm
from flowcontrol.diagnosis import goals
from flowcontrol.diagnosis.goals import MEASURES, Goal
from flowcontrol.epp.config.model import Config
from flowcontrol.epp.config.origin import Origin
from flowcontrol.forecast.workload import MAX_ENDPOINTS, MAX_RETRIES
from flowcontrol.whatif.edits import Choice
from flowcontrol.whatif.estimate import Changes
from flowcontrol.whatif.scenario import Scenario, parse_priorities
from pools.errors import BadInput
from pools.facts import PoolKey

# These bounds lie far beyond any real pool. They catch typing mistakes.
_HIGHEST_SATURATION = 100
_MOST_REQUESTS_PER_SECOND = 100_000
_MOST_SLOTS = 100_000
_SHORTEST_SECONDS = 0.001
_LONGEST_SECONDS = 3600
_LEAST_SCALE = 0.01
_MOST_SCALE = 100
_PRIORITY_BOUND = 2**31

NO_GOAL = "none"
"""Sets an objective's goal aside. An empty field keeps it."""


def _parse_pool(text: str) -> PoolKey | None:
    key = PoolKey.parse(text)
    return key if key.namespace else None


def _parse_config(packed: str) -> str | None:
    return links.unpack(packed) if packed else None


class SubjectForm(forms.Form):
    """What the scenario starts from: a pool, now or at a past moment, and perhaps a pasted config."""

    pool = ParsedField(_parse_pool)
    at = TimeField()
    config = ParsedField(_parse_config)
    origin = ParsedField(links.unpack_origin)


class CandidateForm(forms.Form):
    """The edits that turn the `base` config into the candidate."""

    policy = forms.Field(required=False)
    detector = forms.Field(required=False)
    enable = forms.BooleanField(required=False)
    priorities = ParsedField(parse_priorities)
    endpoints = WholeNumberField("The number of endpoints", 1, MAX_ENDPOINTS)

    def __init__(self, given: Mapping[str, str], base: Config) -> None:
        super().__init__(given)
        self._base = base

    def clean_policy(self) -> str:
        return self._registered_type("policy")

    def clean_detector(self) -> str:
        return self._registered_type("detector")

    def parameters_form(self, role: str, type_name: str) -> ParametersForm:
        return ParametersForm(self.data, type_name, plugin_types(role)[type_name], self._base)

    def scenario(self, config_text: str | None, origin: Origin | None = None) -> Scenario:
        values = cleaned(self)
        queues = QueuesForm(self.data)
        return Scenario(
            config_text=config_text,
            policy=self._choice("policy"),
            detector=self._choice("detector"),
            priorities=values["priorities"],
            endpoints=values["endpoints"],
            origin=origin,
            enable=values["enable"],
            queue=queues.pool_edit(),
            band_queues=queues.band_edits(values["priorities"]),
        )

    def _registered_type(self, role: str) -> str:
        type_name: str = self.cleaned_data[role] or ""
        if type_name and type_name not in plugin_types(role):
            raise forms.ValidationError(f"the {role} type {type_name} is not registered here")
        return type_name

    def _choice(self, role: str) -> Choice | None:
        type_name = self.cleaned_data[role]
        if not type_name:
            return None
        return self.parameters_form(role, type_name).choice()


class SaturationForm(forms.Form):
    """The saturation at which to draw the ceilings. No other answer depends on it."""

    saturation = NumberField("The saturation", 0, _HIGHEST_SATURATION)


class WorkloadForm(forms.Form):
    """The figures typed over the estimated workload. A band's are named `rate.PRIORITY` and `service.PRIORITY`."""

    slots = WholeNumberField("The number of slots", 1, _MOST_SLOTS)
    prefill_endpoints = WholeNumberField("The number of prefill endpoints", 1, MAX_ENDPOINTS)
    timeout = NumberField("The callers' timeout", _SHORTEST_SECONDS, _LONGEST_SECONDS)
    retries = WholeNumberField("The number of retries", 0, MAX_RETRIES)
    engine = ParsedField(uploads.unpack)

    def __init__(self, given: Mapping[str, str]) -> None:
        super().__init__(given)
        for name in given:
            match = links.BAND_FIELD.fullmatch(name)
            if match is None:
                continue
            if match["figure"] == "rate":
                self.fields[name] = NumberField("A request rate", 0, _MOST_REQUESTS_PER_SECOND)
            else:
                self.fields[name] = NumberField("A service time", _SHORTEST_SECONDS, _LONGEST_SECONDS)

    def changes(self) -> Changes:
        typed = cleaned(self)
        return Changes(
            rates=self._by_priority("rate"),
            service_seconds=self._by_priority("service"),
            slots=typed["slots"],
            prefill_endpoints=typed["prefill_endpoints"],
            timeout_seconds=typed["timeout"],
            retries=typed["retries"],
            load_test=typed["engine"] or (),
        )

    def _by_priority(self, figure: str) -> dict[int, float]:
        typed = {}
        for name, value in cleaned(self).items():
            match = links.BAND_FIELD.fullmatch(name)
            if match and match["figure"] == figure and value is not None:
                typed[int(match["priority"])] = value
        return typed


class ScaleForm(forms.Form):
    scale = NumberField("The multiple of the traffic", _LEAST_SCALE, _MOST_SCALE)

    def factor(self) -> float:
        typed: float | None = cleaned(self)["scale"]
        return typed or 1


class SearchForm(forms.Form):
    """The band that a tuning serves as much of as the goals allow."""

    goal_favour = WholeNumberField("A priority", -_PRIORITY_BOUND, _PRIORITY_BOUND)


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
    if text.lower() == NO_GOAL:
        return None
    try:
        return Goal(priority, measure, goals.parse_limit(measure, text))
    except BadInput as error:
        raise BadInput(f"the goal of band {priority} cannot be read: {error}") from None
