"""The values that the form starts with."""

from collections.abc import Mapping
from dataclasses import dataclass

from dashboard import times
from dashboard.whatif import links, reading
from dashboard.whatif.panel import Panel
from dashboard.whatif.parameters import ParametersForm, plugin_types
from dashboard.whatif.presenters import Context
from flowcontrol.forecast.workload import MAX_ENDPOINTS

_HIDDEN_FIELDS = ("pool", "at", "config", "origin", "from", "to")
"""The fields that come with the link, and have no control on the page."""


@dataclass(frozen=True, slots=True)
class Role:
    """The choice of a policy, or of a detector."""

    name: str
    chosen_type: str
    unoffered_type: str | None
    """The config's own type, if the panel has no form for it."""
    forms: list[ParametersForm]


def context(panel: Panel) -> Context:
    given = panel.given
    base = panel.unedited.base
    policy_type = base.policy_plugin.type if base.policy_plugin else ""
    priorities = ", ".join(map(str, panel.unedited.candidate.priorities))
    return {
        "version": links.VERSION,
        "given": given,
        "pool": panel.pool,
        "moment": panel.at,
        "origin": panel.unedited.scenario.origin,
        "is_gate_off": not base.gate,
        "hidden_fields": {name: value for name, value in given.items() if name in _HIDDEN_FIELDS},
        "workload_fields": {
            name: value for name, value in given.items() if links.is_workload_field(name) and name != "engine"
        },
        "roles": [_role(panel, "policy", policy_type), _role(panel, "detector", base.detector.type)],
        "priorities": given.get("priorities", priorities),
        "endpoints_now": panel.baseline.endpoints,
        "most_endpoints": MAX_ENDPOINTS,
        "typed_saturation": given.get("saturation", ""),
        "reading": reading.of_pool(panel),
        **_ranges(given),
    }


def _ranges(given: Mapping[str, str]) -> Context:
    """A link may hold any length of time. Left out of the choices, it would give way to the first of them."""
    if given.get("from"):
        return {"presets": times.PRESETS, "chosen_preset": None}
    chosen = given.get("range") or "15m"
    return {"presets": list(dict.fromkeys([*times.PRESETS, chosen])), "chosen_preset": chosen}


def _role(panel: Panel, name: str, configured_type: str) -> Role:
    types = plugin_types(name)
    forms = [panel.candidate_form.parameters_form(name, type_name) for type_name in types]
    asked_type = panel.given.get(name, "")
    if configured_type in types:
        return Role(name, asked_type or configured_type, unoffered_type=None, forms=forms)
    return Role(name, asked_type, unoffered_type=configured_type or "none", forms=forms)
