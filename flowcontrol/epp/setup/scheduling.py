"""What a config says about scheduling: its profiles, their filters, and the stages that these call for."""

from typing import NamedTuple

from flowcontrol.epp.config.model import Config
from flowcontrol.epp.config.profiles import SINGLE_HANDLER

STAGES = ("decode", "prefill", "encode")
"""The one that every request needs comes first."""


class Profiles(NamedTuple):
    names: frozenset[str]
    filtered_stages: frozenset[str]
    """The stages whose role filter some profile uses."""
    filters: tuple[str, ...]
    """The names of the filter plugins that some profile uses."""
    lacks_handler: bool
    """There are several profiles, and a handler that takes only one."""


def profiles_of(config: Config) -> Profiles:
    plugins = config.plugins
    profiles = [profile for profile in config.scheduling_profiles if profile]
    references = {entry.get("pluginRef") for profile in profiles for entry in profile.get("plugins") or () if entry}
    types = {plugin.type for name, plugin in plugins.items() if name in references}
    handlers = {plugin.type for plugin in plugins.values() if plugin.type.endswith("profile-handler")}
    return Profiles(
        names=frozenset(profile.get("name") or "" for profile in profiles),
        filtered_stages=frozenset(stage for stage in STAGES if f"{stage}-filter" in types),
        filters=tuple(name for name, plugin in plugins.items() if name in references and _is_filter(plugin.type)),
        lacks_handler=len(profiles) > 1 and handlers == {SINGLE_HANDLER},
    )


def _is_filter(plugin_type: str) -> bool:
    return "filter" in plugin_type or plugin_type.startswith("by-label")
