"""The `plugins` list: names, roles and parameters. Scheduling plugins are not judged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, Literal

from pydantic import Field, ValidationError

from flowcontrol import policies
from flowcontrol.config import detectors
from flowcontrol.config.builds import Build
from flowcontrol.config.documents import Path
from flowcontrol.config.problems import Report
from flowcontrol.policies import builtin
from flowcontrol.policies.base import Parameters

Role = Literal["usage-limit policy", "saturation detector", "fairness policy", "ordering policy", "other"]

DEFAULT_FAIRNESS = "global-strict-fairness-policy"
DEFAULT_ORDERING = "fcfs-ordering-policy"
LOAD_PRODUCER = "inflight-load-producer"


class _ProgramAware(Parameters):
    strategy: Literal["las"] = "las"
    eviction_ttl_seconds: float = Field(3600, ge=0)
    eviction_sweep_seconds: float = Field(300, gt=0)
    las_weight_service: float = Field(0.8, ge=0)
    las_weight_head_wait: float = Field(0.2, ge=0)
    las_half_life_seconds: float = Field(60, ge=0)
    las_decay_factor: float = Field(1, gt=0, le=1)


@dataclass(frozen=True)
class PluginType:
    role: Role
    since: Build = Build.GIE_1_4
    parameters: type[Parameters] | None = None
    """None if the plugin ignores its parameters, or Poolwatch cannot read them."""
    alpha_until: Build | None = None
    later_keys: Mapping[str, Build] = field(default_factory=dict)
    later_values: Mapping[tuple[str, str], Build] = field(default_factory=dict)


_UPSTREAM = {
    builtin.STATIC: PluginType("usage-limit policy", Build.GIE_1_5, builtin.StaticThreshold),
    builtin.HOLDBACK: PluginType(
        "usage-limit policy",
        Build.ROUTER_0_10,
        builtin.PriorityHoldback,
        Build.AFTER_0_10,
        {"ceilings": Build.LATEST},
        {("domain", "explicit"): Build.LATEST},
    ),
    builtin.SOFT_REFLECTIVE: PluginType("usage-limit policy", Build.ROUTER_0_10, builtin.SoftReflective, Build.LATEST),
    "peer-demand-holdback-policy": PluginType("usage-limit policy", Build.LATEST, alpha_until=Build.LATEST),
    detectors.UTILIZATION: PluginType(
        "saturation detector", Build.GIE_1_5, detectors.Utilization, later_keys={"stalenessPolicy": Build.LATEST}
    ),
    detectors.CONCURRENCY: PluginType(
        "saturation detector",
        Build.GIE_1_5,
        detectors.Concurrency,
        later_keys={"inFlightLoadProducerName": Build.ROUTER_0_9, "failOpen": Build.LATEST},
        later_values={("concurrencyMode", "hybrid"): Build.ROUTER_0_10},
    ),
    detectors.MAX_OF: PluginType("saturation detector", Build.LATEST, detectors.MaxOf),
    DEFAULT_FAIRNESS: PluginType("fairness policy"),
    "round-robin-fairness-policy": PluginType("fairness policy"),
    "program-aware-fairness": PluginType("fairness policy", Build.ROUTER_0_9, _ProgramAware),
    DEFAULT_ORDERING: PluginType("ordering policy"),
    "edf-ordering-policy": PluginType("ordering policy"),
    "slo-deadline-ordering-policy": PluginType("ordering policy", Build.GIE_1_5),
    "sheddable-eviction-filter": PluginType("other", Build.ROUTER_0_10, alpha_until=Build.LATEST),
    "priority-then-time-eviction-order-policy": PluginType("other", Build.ROUTER_0_10, alpha_until=Build.LATEST),
    "strict-band-selection-policy": PluginType("other", Build.LATEST),
}
_IMPLICIT = (builtin.STATIC, detectors.UTILIZATION, DEFAULT_FAIRNESS, DEFAULT_ORDERING)
_SCHEDULING_SUFFIXES = ("-scorer", "-picker", "-filter", "-handler", "-producer", "-parser")
_FLOW_CONTROL_WORDS = ("usage-limit", "holdback", "ceiling", "-detector", "fairness", "ordering")


@dataclass(frozen=True, slots=True)
class Plugin:
    name: str
    type: str
    role: Role | None
    """None for a type that Poolwatch does not know."""
    written: dict[str, Any] = field(default_factory=dict)
    parsed: Parameters | None = None
    alpha_until: Build | None = None
    declared: bool = True


def read(entries: Sequence[dict[str, Any]], report: Report) -> dict[str, Plugin]:
    """By name, with the plugins that the EPP adds when no entry has their name."""
    plugins: dict[str, Plugin] = {}
    for index, entry in enumerate(entries):
        path = ("plugins", index)
        name = entry.get("name") or entry.get("type")
        if not entry.get("type") or not name:
            report.error(path, "a plugin needs a type")
        elif name in plugins:
            report.error(path, f"two plugins are named {name}; an entry with no name is named after its type")
        else:
            plugins[name] = _plugin(name, entry, report, path)
    if sum(plugin.type == "program-aware-fairness" for plugin in plugins.values()) > 1:
        report.error(("plugins",), "a second program-aware-fairness entry crashes the EPP at start")
    for name in _IMPLICIT:
        model = _UPSTREAM[name].parameters
        plugins.setdefault(name, Plugin(name, name, _UPSTREAM[name].role, {}, model() if model else None, None, False))
    return plugins


def _plugin(name: str, entry: dict[str, Any], report: Report, path: Path) -> Plugin:
    type_name, written = entry["type"], entry.get("parameters", {})
    kind = _UPSTREAM.get(type_name)
    if custom := policies.registered().get(type_name):
        kind = kind if kind and kind.parameters else PluginType("usage-limit policy", Build.LATEST, custom)
    kept = written if isinstance(written, dict) else {}
    if kind is None:
        scheduling = type_name.endswith(_SCHEDULING_SUFFIXES)
        if not scheduling and any(word in type_name for word in _FLOW_CONTROL_WORDS):
            close = get_close_matches(type_name[:80], _UPSTREAM, 1, 0.8) if len(report.problems) < 20 else []
            hint = f"(did you mean {close[0]}?) " if close else ""
            report.unknown((*path, "type"), f"the type {type_name} {hint}is unknown")
        return Plugin(name, type_name, "other" if scheduling else None, kept)
    if report.lacks(kind.since):
        report.unknown((*path, "type"), f"the type {type_name} is unknown")
    parsed = _parameters(kind, kind.parameters, written, report, (*path, "parameters")) if kind.parameters else None
    return Plugin(name, type_name, kind.role, kept, parsed, kind.alpha_until)


def _parameters(
    kind: PluginType, model: type[Parameters], written: Any, report: Report, path: Path
) -> Parameters | None:
    if not isinstance(written, dict):
        report.error(path, "parameters must be a mapping")
        return None
    aliases = {str(each.alias).lower(): str(each.alias) for each in model.model_fields.values()}
    usable, understood = {}, True
    for key, value in written.items():
        alias = aliases.get(key.lower())
        known = alias is not None or model.model_config.get("extra") == "allow"
        if known and not report.lacks(kind.later_keys.get(alias or "", Build.GIE_0_5)):
            usable[key] = value
            if isinstance(value, str) and report.lacks(kind.later_values.get((alias or "", value), Build.GIE_0_5)):
                report.unknown((*path, key), f"the value {value} is unknown")
        elif report.lacks(Build.ROUTER_0_9):
            report.note((*path, key), "this build drops the unknown parameter silently")
        else:
            report.unknown((*path, key), "this parameter is unknown")
            understood = False
    try:
        parsed = model.model_validate(usable)
    except ValidationError as failure:
        for error in failure.errors():
            here, given = (*path, *error["loc"]), repr(error["input"])[:80]
            if error["type"] == "literal_error" and isinstance(error["input"], str):
                report.unknown(here, f"the value {given} ({error['msg'].lower()}) is unknown")
            elif error["type"] in ("value_error", "missing"):
                report.error(here, error["msg"].removeprefix("Value error, "))
            else:
                report.error(here, f"{error['msg'].removeprefix('Input ')}, not {given}")
        return None
    # An unknown parameter may change what a policy computes, so its ceilings are unknown too.
    return parsed if understood or kind.role != "usage-limit policy" else None


def resolve(plugins: Mapping[str, Plugin], name: str, role: Role, report: Report, path: Path) -> Plugin | None:
    plugin = plugins.get(name)
    if plugin is None:
        named = [each.name for each in plugins.values() if each.type == name]
        hint = f"; the plugin of that type is named {named[0]}" if named else ""
        report.error(path, f"no plugin is named {name}{hint}")
    elif plugin.role is None:
        report.unknown(path, f"{name} has the type {plugin.type}, which is unknown")
    elif plugin.role != role:
        report.error(path, f"{name} is of type {plugin.type}, which is no {role}")
    return plugin
