"""A config cut down to what the pages show anyway, for viewers who may not read its text."""

from collections.abc import Iterator
from typing import Any

import yaml

from flowcontrol.epp.config import cache, loader, plugins

HEADER = "# Only the flow-control settings are shown.\n"
_SHOWN_KEYS = ("apiVersion", "kind", "featureGates", "flowControl", "saturationDetector")
_ROLES_WITH_PARAMETERS = ("usage-limit policy", "saturation detector")


@cache.by_text
def flow_control_only(text: str) -> str:
    """The config without comments, other gates, sections or plugins, or parameters that may hold secrets."""
    config = loader.load(text)
    if not config.readable or config.errors:
        return f"{HEADER}kind: an invalid config\n"
    written = loader.first_document(text).value or {}
    kept = {key: written[key] for key in _SHOWN_KEYS if key in written}
    if gates := kept.get("featureGates"):
        kept["featureGates"] = [gate for gate in gates if str(gate).partition("=")[0] == loader.GATE]

    declared = [plugin for plugin in config.plugins.values() if plugin.declared]
    entries = {plugin.name: _entry(plugin, config.policy_plugin) for plugin in declared}
    parameters = [entry.get("parameters") for entry in entries.values()]
    # A plugin of any type is needed if a shown setting refers to it, or if it takes the name of a default.
    settings = [kept.get("flowControl"), kept.get("saturationDetector"), parameters]
    needed = {*_texts_in(settings), *plugins.ADDED_BY_THE_EPP}
    kept["plugins"] = [entries[each.name] for each in declared if each.is_for_flow_control or each.name in needed]
    return HEADER + yaml.safe_dump(kept, sort_keys=False, allow_unicode=True)


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _texts_in(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from _texts_in(item)


def _entry(plugin: plugins.Plugin, policy: plugins.Plugin | None) -> dict[str, Any]:
    entry: dict[str, Any] = {"type": plugin.type}
    if plugin.name != plugin.type:
        entry["name"] = plugin.name
    shows_parameters = plugin is policy or plugin.role in _ROLES_WITH_PARAMETERS
    if plugin.written and shows_parameters:
        entry["parameters"] = plugin.written
    return entry
