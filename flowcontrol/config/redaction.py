"""A config cut down to what the pages show anyway, for viewers who may not read its text."""

import functools

import yaml

from flowcontrol.config import loader, plugins

HEADER = "# Only the flow-control settings are shown.\n"
_KEPT = ("apiVersion", "kind", "featureGates", "flowControl", "saturationDetector")


@functools.lru_cache(maxsize=256)
def flow_control_only(text: str) -> str:
    config = loader.load(text)
    if not config.readable or config.errors:
        return f"{HEADER}kind: an invalid config\n"
    written = loader.first_document(text).value or {}
    kept = {key: written[key] for key in _KEPT if key in written}
    kept["plugins"] = [
        {"type": plugin.type}
        | ({"name": plugin.name} if plugin.name != plugin.type else {})
        | ({"parameters": plugin.written} if plugin.written and _is_shown(plugin, config.policy_plugin) else {})
        for plugin in config.plugins.values()
        if plugin.declared
    ]
    return HEADER + yaml.safe_dump(kept, sort_keys=False, allow_unicode=True)


def _is_shown(plugin: plugins.Plugin, policy: plugins.Plugin | None) -> bool:
    return plugin is policy or plugin.role in ("usage-limit policy", "saturation detector")
