"""The `plugins` list: names, roles and parameters."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any, Literal

from pydantic import Field

from flowcontrol import policies
from flowcontrol.epp import builds
from flowcontrol.epp.builds import terms
from flowcontrol.epp.config import cache, detectors, parameters, routing_types
from flowcontrol.epp.config.documents import Path
from flowcontrol.epp.config.problems import Report
from flowcontrol.epp.config.routing_types import PluginType, Role
from flowcontrol.policies import builtin
from flowcontrol.policies.base import Parameters

DEFAULT_FAIRNESS = "global-strict-fairness-policy"
DEFAULT_ORDERING = "fcfs-ordering-policy"
LOAD_PRODUCER = "inflight-load-producer"
_PROGRAM_AWARE = "program-aware-fairness"
# Two swapped letters in "queue" give 0.8, while "lora" and "load" give 0.75.
_LEAST_LIKENESS_OF_WORDS = 0.75
_LONGEST_SLIP = 80


class _ProgramAware(Parameters):
    strategy: Literal["", "las", "turn-priority"] = "las"
    eviction_ttl_seconds: float = Field(3600, ge=0)
    eviction_sweep_seconds: float = Field(300, gt=0)
    las_weight_service: float = Field(0.8, ge=0)
    las_weight_head_wait: float = Field(0.2, ge=0)
    las_half_life_seconds: float = Field(60, ge=0)
    las_decay_factor: float = Field(1, gt=0, le=1)
    turn_priority_time_weight: float = 0.05
    turn_priority_inactivity_seconds: float = 120


_UPSTREAM = {
    builtin.STATIC: PluginType("usage-limit policy", builtin.StaticThreshold),
    builtin.HOLDBACK: PluginType("usage-limit policy", builtin.PriorityHoldback),
    builtin.SOFT_REFLECTIVE: PluginType("usage-limit policy", builtin.SoftReflective),
    "peer-demand-holdback-policy": PluginType("usage-limit policy"),
    detectors.UTILIZATION: PluginType("saturation detector", detectors.Utilization),
    detectors.CONCURRENCY: PluginType("saturation detector", detectors.Concurrency),
    detectors.MAX_OF: PluginType("saturation detector", detectors.MaxOf),
    DEFAULT_FAIRNESS: PluginType("fairness policy"),
    "round-robin-fairness-policy": PluginType("fairness policy"),
    _PROGRAM_AWARE: PluginType("fairness policy", _ProgramAware),
    DEFAULT_ORDERING: PluginType("ordering policy"),
    "edf-ordering-policy": PluginType("ordering policy"),
    "slo-deadline-ordering-policy": PluginType("ordering policy"),
    "sheddable-eviction-filter": PluginType("other"),
    "priority-then-time-eviction-order-policy": PluginType("other"),
    "strict-band-selection-policy": PluginType("other"),
}
ADDED_BY_THE_EPP = (builtin.STATIC, detectors.UTILIZATION, DEFAULT_FAIRNESS, DEFAULT_ORDERING)


@dataclass(frozen=True, slots=True)
class Plugin:
    name: str
    type: str
    role: Role | None
    """None for a type that Poolwatch does not know."""
    written: dict[str, Any] = field(default_factory=dict)
    """Its parameters as the config spells them."""
    parsed: Parameters | None = None
    declared: bool = True
    """False for a plugin that the EPP adds by itself."""
    path: Path = field(default=("plugins",), compare=False)
    """Where its entry is."""

    @property
    def is_for_flow_control(self) -> bool:
        """Whether its type is one of flow control's. One that Poolwatch does not know is not."""
        return _find_type(self.type) is not None

    def text_at(self, *keys: str) -> str:
        """A parameter's text, or an empty one. Go matches the keys in any letter case."""
        value: Any = self.written
        for key in keys:
            entries = value.items() if isinstance(value, dict) else ()
            value = next((item for name, item in entries if name.lower() == key.lower()), None)
        return value if isinstance(value, str) else ""


def types_of(role: Role) -> list[str]:
    """Upstream's plugin types that have a role."""
    return [name for name, kind in _UPSTREAM.items() if kind.role == role]


def read(entries: Sequence[dict[str, Any]], report: Report) -> dict[str, Plugin]:
    """The plugins by name, with those that the EPP adds when no entry has their name."""
    plugins: dict[str, Plugin] = {}
    for index, entry in enumerate(entries):
        path = ("plugins", index)
        name = entry.get("name") or entry.get("type", "")
        if not entry.get("type"):
            report.error(path, "a plugin needs a type")
        elif name in plugins:
            report.error(path, f"two plugins are named {name}; an entry with no name is named after its type")
        else:
            plugins[name] = _read_entry(name, entry, report, path)
    if sum(plugin.type == _PROGRAM_AWARE for plugin in plugins.values()) > 1:
        report.error(("plugins",), f"a second {_PROGRAM_AWARE} entry crashes the EPP at start")
    for name in ADDED_BY_THE_EPP:
        kind = _UPSTREAM[name]
        defaults = kind.model() if kind.model else None
        plugins.setdefault(name, Plugin(name, name, kind.role, parsed=defaults, declared=False))
    return plugins


def by_default(types: Iterable[str]) -> dict[str, Plugin]:
    """The plugins outside flow control that the EPP adds for these types."""
    kinds = {name: _find_routing_type(name) for name in types}
    return {name: Plugin(name, name, kind.role if kind else None, declared=False) for name, kind in kinds.items()}


def _read_entry(name: str, entry: dict[str, Any], report: Report, path: Path) -> Plugin:
    type_name = entry["type"]
    given = entry.get("parameters", {})
    written = given if isinstance(given, dict) else {}
    kind = _find_type(type_name)
    # A registered policy is known to Poolwatch, though not to upstream's builds.
    if kind is None or report.build:
        check_type(type_name, report, (*path, "type"))
    if kind is None:
        kind = _find_routing_type(type_name)
        # The models are those of the builds that decode strictly. Older ones give some of the keys another meaning.
        report = report.where(lambda build: not build.drops_unknown_parameters)
    if kind is None or kind.model is None:
        return Plugin(name, type_name, kind.role if kind else None, written, path=path)
    parsed = parameters.parse(type_name, kind.model, given, report, (*path, "parameters"))
    return Plugin(name, type_name, kind.role, written, parsed, path=path)


def check_type(type_name: str, report: Report, path: Path) -> None:
    subject = f"the type {type_name}"
    with report.about_type(type_name, path):
        if type_name in builds.PLUGIN_TYPES:
            report.check(terms.plugin(type_name), (), subject)
        else:
            report.maybe_misspelt((), subject, type_name, _could_be_meant(type_name))


def _could_be_meant(type_name: str) -> Iterator[str]:
    """The known types that this one may be a slip for. It is lazy, as a report with many problems gives no hints."""
    yield from _types_alike(type_name)


@cache.by_text
def _types_alike(type_name: str) -> tuple[str, ...]:
    # A site's own type often adds a word to one of upstream's, or swaps one, and that is no slip.
    parts = type_name.lower().split("-")
    alike = []
    for known in builds.PLUGIN_TYPES:
        known_parts = known.split("-")
        added = "".join(part for part in parts if part not in known_parts)
        dropped = "".join(part for part in known_parts if part not in parts)
        if not added or SequenceMatcher(None, added[:_LONGEST_SLIP], dropped).ratio() > _LEAST_LIKENESS_OF_WORDS:
            alike.append(known)
    return tuple(alike)


def _find_routing_type(type_name: str) -> PluginType | None:
    if type_name not in builds.PLUGIN_TYPES:
        return None
    return routing_types.BY_NAME.get(type_name, PluginType("other"))


def _find_type(type_name: str) -> PluginType | None:
    """A type of flow control. A registered policy fills in for any whose parameters Poolwatch does not model."""
    upstream = _UPSTREAM.get(type_name)
    if upstream and upstream.model:
        return upstream
    registered = policies.registered().get(type_name)
    return PluginType("usage-limit policy", registered) if registered else upstream


def find(plugins: Mapping[str, Plugin], name: str, report: Report, path: Path) -> Plugin | None:
    """Follows a reference to a plugin, and reports one that is missing."""
    plugin = plugins.get(name)
    if not name:
        report.error(path, "a pluginRef is needed")
    elif plugin is None:
        named = [each.name for each in plugins.values() if each.type == name]
        hint = f"; the plugin of that type is named {named[0]}" if named else ""
        report.error(path, f"no plugin is named {name}{hint}")
    return plugin


def resolve(plugins: Mapping[str, Plugin], name: str, role: Role, report: Report, path: Path) -> Plugin | None:
    """The plugin of a name, if its role is right. A type that Poolwatch does not know may have any."""
    plugin = find(plugins, name, report, path)
    if plugin and plugin.role not in (role, None):
        report.error(path, f"{name} is of type {plugin.type}, which is no {role}")
    return plugin
