"""The scheduling profiles, and the handler that chooses among them."""

from collections.abc import Mapping, Sequence
from typing import Any

from flowcontrol import words
from flowcontrol.epp.config import plugins
from flowcontrol.epp.config.documents import Path
from flowcontrol.epp.config.plugins import Plugin
from flowcontrol.epp.config.problems import Report
from flowcontrol.epp.config.routing_types import Role

SINGLE_HANDLER = "single-profile-handler"
_DEFAULT_PICKER = "max-score-picker"
_PATH = ("schedulingProfiles",)
_NOT_A_HANDLER = ("-scorer", "-picker", "-filter", "-producer", "-parser", "-policy", "-detector")
"""How the types of a site's own plugins end, where that tells their job."""

_STAGE_HANDLERS = ("disagg-profile-handler", "pd-profile-handler")
_DECODE_PROFILE = (("profiles", "decode"), ("decodeProfile",))
_PROFILE_PARAMETERS = (
    *_DECODE_PROFILE,
    ("profiles", "prefill"),
    ("profiles", "encode"),
    ("prefillProfile",),
    ("prefillProfileName",),
    ("encodeProfile",),
    ("defaultProfile",),
    ("profileName",),
)

Profile = Mapping[str, Any]


def added_by_the_epp(profiles: Sequence[Profile], declared: Mapping[str, Plugin]) -> dict[str, Plugin]:
    roles = {plugin.role for plugin in declared.values()}
    types = [] if "picker" in roles else [_DEFAULT_PICKER]
    if "profile handler" not in roles and len(profiles) <= 1:
        types.append(SINGLE_HANDLER)
    return plugins.by_default(types)


def check(profiles: Sequence[Profile], available: Mapping[str, Plugin], report: Report) -> None:
    """Checks the profiles. `available` includes the plugins that the EPP adds, since a profile may refer to them."""
    names: list[str] = []
    for index, profile in enumerate(profiles):
        path = (*_PATH, index)
        name = profile.get("name", "")
        if not name:
            report.error(path, "a profile needs a name")
        elif name in names:
            report.error(path, f"two profiles are named {name}")
        names.append(name)
        _check_members(profile.get("plugins", ()), available, report, (*path, "plugins"))
    if not profiles and len(pickers := _named(available, "picker")) > 1:
        message = f"{words.listing(pickers)} are all pickers; with no schedulingProfiles, there may be only one"
        report.error(("plugins",), message)
    _check_handler(len(profiles), available, report)
    for plugin in available.values():
        _note_missing_profiles(plugin, names or ["default"], report)


def _named(available: Mapping[str, Plugin], role: Role) -> list[str]:
    return [plugin.name for plugin in available.values() if plugin.role == role]


def _check_members(
    members: Sequence[Mapping[str, Any]], available: Mapping[str, Plugin], report: Report, path: Path
) -> None:
    picker = None
    for index, member in enumerate(members):
        here = (*path, index, "pluginRef")
        plugin = plugins.find(available, member.get("pluginRef", ""), report, here)
        if plugin is None or plugin.role != "picker":
            continue
        if picker:
            report.error(here, f"a profile takes one picker, and this one has {picker.name} already")
        picker = picker or plugin


def _check_handler(profile_count: int, available: Mapping[str, Plugin], report: Report) -> None:
    handlers = _named(available, "profile handler")
    if len(handlers) > 1:
        report.error(("plugins",), f"{words.listing(handlers)} are all profile handlers; there may be only one")
    elif not handlers and not any(map(_may_be_a_handler, available.values())):
        report.error(_PATH, f"{profile_count} profiles need a profile handler in plugins, to choose among them")
    elif profile_count > 1 and handlers and available[handlers[0]].type == SINGLE_HANDLER:
        strict = report.where(lambda build: build.counts_profiles_at_start)
        strict.error(_PATH, f"there are {profile_count} profiles, but {SINGLE_HANDLER} takes only one")


def _may_be_a_handler(plugin: Plugin) -> bool:
    return plugin.role is None and not plugin.type.endswith(_NOT_A_HANDLER)


def _note_missing_profiles(plugin: Plugin, names: Sequence[str], report: Report) -> None:
    """Notes the missing profiles that a plugin names. The EPP looks one up only when a request needs it."""
    if plugin.role is None:
        return
    wanted: dict[Path, str] = {keys: name for keys in _PROFILE_PARAMETERS if (name := plugin.text_at(*keys))}
    if plugin.type in _STAGE_HANDLERS and wanted.keys().isdisjoint(_DECODE_PROFILE):
        wanted[()] = "decode"
    for keys, name in wanted.items():
        if name not in names:
            message = f"no profile is named {name}; the EPP starts, but {plugin.name} will not find it"
            report.note((*plugin.path, "parameters", *keys), message)
