"""The form for one plugin type's parameters. It is built from the type's model, so custom policies get one too."""

from collections.abc import Collection, Mapping
from typing import Any, Literal, get_args, get_origin

from django import forms
from pydantic.fields import FieldInfo

from dashboard.forms import YamlField, as_text, cleaned
from flowcontrol import policies
from flowcontrol.epp.config import detectors
from flowcontrol.epp.config.model import Config
from flowcontrol.policies import builtin
from flowcontrol.policies.base import Parameters
from flowcontrol.whatif.edits import Choice

_DETECTORS: Mapping[str, type[Parameters]] = {
    detectors.UTILIZATION: detectors.Utilization,
    detectors.CONCURRENCY: detectors.Concurrency,
}
_OFFERED = {
    builtin.HOLDBACK: ("domain", "minCeiling", "maxCeiling", "ceilings"),
    detectors.UTILIZATION: ("queueDepthThreshold", "kvCacheUtilThreshold"),
    detectors.CONCURRENCY: ("maxConcurrency", "concurrencyMode", "maxTokenConcurrency", "headroom"),
}
"""Those that change the panel's answers, or that a tuning sets. A type that is not listed offers all of its own."""
_STARTING_VALUES: Mapping[str, Mapping[str, Any]] = {builtin.HOLDBACK: {"minCeiling": 0.5}}
"""For required parameters, so that choosing a type that the config lacks gives a valid candidate."""
_PLACEHOLDERS = {"ceilings": "100: 1, 0: 0.7", "maxCeiling": "1"}
"""For parameters whose model has no default to show."""


def plugin_types(role: str) -> Mapping[str, type[Parameters]]:
    """The types that the panel offers as a "policy" or as a "detector"."""
    return policies.registered() if role == "policy" else _DETECTORS


class ParametersForm(forms.Form):
    """A parameter that was not sent keeps its value from the config. One that was sent empty is removed."""

    def __init__(self, given: Mapping[str, str], type_name: str, model: type[Parameters], base: Config) -> None:
        self.type_name = type_name
        self._written = _written_parameters(type_name, base)
        named = [name.removeprefix(f"{type_name}.") for name in given if name.startswith(f"{type_name}.")]
        offered = _offered_parameters(type_name, model, named)

        # The EPP reads a parameter's name in any letter case.
        written = {name.lower(): value for name, value in self._written.items()}
        texts = {}
        for name in offered:
            field_name = self.add_prefix(name)
            texts[field_name] = given.get(field_name, as_text(written.get(name.lower())))

        super().__init__(texts, auto_id=False)
        for name, parameter in offered.items():
            widget = _widget(name, parameter, texts[self.add_prefix(name)])
            self.fields[name] = YamlField(label=name, required=False, widget=widget)

    def add_prefix(self, field_name: str) -> str:
        return f"{self.type_name}.{field_name}"

    def choice(self) -> Choice:
        """The type with its parameters. Those that have no field here stay as the config has them."""
        has_field = {name.lower() for name in self.fields}
        parameters = {name: value for name, value in self._written.items() if name.lower() not in has_field}
        for name, value in cleaned(self).items():
            if self[name].data:
                parameters[name] = value
        for name in self._unused_parameters():
            parameters.pop(name, None)
        return Choice(self.type_name, parameters)

    def _unused_parameters(self) -> tuple[str, ...]:
        """The page sends the holdback fields of every domain, and the EPP refuses those of another."""
        if self.type_name != builtin.HOLDBACK:
            return ()
        if self["domain"].data == "explicit":
            return ("minCeiling", "maxCeiling", "shape")
        return ("ceilings",)


def fields_for(role: str, choice: Choice, base: Config) -> dict[str, str]:
    """The fields that give exactly this choice. They empty each parameter that `base` has and the choice lacks."""
    model = plugin_types(role)[choice.type]
    chosen = {name.lower(): value for name, value in choice.parameters.items()}
    named = [*chosen, *_written_parameters(choice.type, base)]
    fields = {role: choice.type}
    for name in _offered_parameters(choice.type, model, named):
        fields[f"{choice.type}.{name}"] = as_text(chosen.get(name.lower()))
    return fields


def _offered_parameters(type_name: str, model: type[Parameters], named: Collection[str]) -> dict[str, FieldInfo]:
    """The usual ones, and any other that is `named`."""
    parameters = {str(field.alias): field for field in model.model_fields.values()}
    folded = {name.lower() for name in named}
    names = [*_OFFERED.get(type_name, parameters), *(name for name in parameters if name.lower() in folded)]
    return {name: parameters[name] for name in names}


def _widget(name: str, parameter: FieldInfo, text: str) -> forms.Widget:
    default = "" if parameter.is_required() else as_text(parameter.default)
    if get_origin(parameter.annotation) is not Literal:
        return forms.TextInput({"placeholder": _PLACEHOLDERS.get(name, default)})
    options = []
    for option in get_args(parameter.annotation):
        # The default is sent as nothing, so that the export does not add a line that says nothing new.
        is_implied = option == default and option != text
        options.append(("" if is_implied else option, option))
    return forms.Select(choices=options)


def _written_parameters(type_name: str, base: Config) -> Mapping[str, Any]:
    """What the config gives this type. A plugin in use wins over one that is only declared."""
    detector_plugin = base.plugins.get(base.detector.name)
    if type_name == detectors.UTILIZATION and base.inline_thresholds:
        return base.inline_thresholds
    for plugin in (base.policy_plugin, detector_plugin, *base.plugins.values()):
        if plugin and plugin.type == type_name:
            return plugin.written
    return _STARTING_VALUES.get(type_name, {})
