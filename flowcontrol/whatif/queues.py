"""Changes to the queues: their limits, their TTLs and their fairness, for the whole pool or for one band."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from flowcontrol.epp import builds
from flowcontrol.epp.builds import Build, terms
from flowcontrol.epp.config import plugins, units
from flowcontrol.epp.config.model import Config, QueueLimits
from flowcontrol.whatif import entries
from flowcontrol.whatif.entries import Document

UNSET = ""
"""Takes a setting out of the config, so that the EPP's default applies."""

_KEYS = {"requests": "maxRequests", "bytes": "maxBytes", "ttl": "defaultRequestTTL", "fairness": "fairnessPolicyRef"}
_TEMPLATE = "defaultPriorityBand"
_NEGATIVE_TEMPLATE = "defaultNegativePriorityBand"


@dataclass(frozen=True, slots=True)
class QueueEdit:
    """Settings as a person types them. None keeps one, and UNSET removes it. The loader judges the result."""

    requests: str | None = None
    """A quantity, such as 500 or 1k."""
    bytes: str | None = None
    ttl: str | None = None
    """A duration, such as 30s. 0s is none."""
    fairness: str | None = None
    """A plugin type. The EPP has no such setting for the whole pool, so there it stands for every band's."""


def settable(build: Build, *, per_band: bool) -> list[str]:
    """The fields of a QueueEdit that a build takes."""
    if not _knows(build, "flowControl"):
        return []
    place = "flowControl.priorityBands" if per_band else "flowControl"
    return [name for name, key in _KEYS.items() if _knows(build, f"{place}.{key}")]


def fairness_types(build: Build) -> list[str]:
    return [name for name in plugins.types_of("fairness policy") if builds.support(build, terms.plugin(name)) == "yes"]


def _knows(build: Build, path: str) -> bool:
    return builds.support(build, terms.key(path)) == "yes"


def edit_pool(document: Document, config: Config, edit: QueueEdit, build: Build) -> None:
    """Edits the pool's queue. `config` is what the document says now; a setting in force is left as it is written."""
    section = _mapping(document.get("flowControl"))
    if changes := _limit_changes(section, config.global_limits(build), edit):
        _write(entries.mapping_at(document, "flowControl"), changes)
    if edit.fairness is None:
        return
    if edit.fairness not in (UNSET, plugins.DEFAULT_FAIRNESS):
        # Bands that are not listed take their settings from the template.
        entries.mapping_at(entries.mapping_at(document, "flowControl"), _TEMPLATE)
    section = _mapping(document.get("flowControl"))
    for band in [*_listed(section), section.get(_TEMPLATE), section.get(_NEGATIVE_TEMPLATE)]:
        if isinstance(band, dict):
            _write(band, _fairness_change(document, config, band, edit.fairness))


def edit_band(document: Document, config: Config, priority: int, edit: QueueEdit, build: Build) -> None:
    """Edits one band's queue. A band that the config does not list gets an entry."""
    section = _mapping(document.get("flowControl"))
    listed = next((band for band in _listed(section) if (band.get("priority") or 0) == priority), None)
    band = _from_template(section, priority) if listed is None else listed
    changes = _limit_changes(band, config.band_limits(priority, build), edit)
    if edit.fairness is not None:
        changes |= _fairness_change(document, config, band, edit.fairness)
    _write(band, changes)
    if changes and listed is None:
        bands = entries.list_at(entries.mapping_at(document, "flowControl"), "priorityBands")
        bands.insert(_place_for(priority, config.listed_priorities), band)


def _from_template(section: Document, priority: int) -> Document:
    """A listed band inherits nothing, so a new entry repeats what the template gave it."""
    template = section.get(_NEGATIVE_TEMPLATE) if priority < 0 else None
    if template is None:
        template = section.get(_TEMPLATE)
    settings = {key: value for key, value in _mapping(template).items() if key != "priority"}
    return {"priority": priority, **settings}


def _place_for(priority: int, listed: list[int]) -> int:
    """Where bands are listed highest first, a new one goes in its turn."""
    if listed != sorted(listed, reverse=True):
        return len(listed)
    return sum(each > priority for each in listed)


def _limit_changes(written: Document, in_force: QueueLimits, edit: QueueEdit) -> Document:
    """The keys to write, with None for those to remove."""
    changes: Document = {}
    for name in ("requests", "bytes", "ttl"):
        typed: str | None = getattr(edit, name)
        key = _KEYS[name]
        if typed == UNSET and key in written:
            changes[key] = None
        elif typed and not _is_in_force(name, typed, written.get(key), in_force):
            changes[key] = typed if name == "ttl" else _spelled_like(written.get(key), typed)
    return changes


def _is_in_force(name: str, typed: str, written: Any, in_force: QueueLimits) -> bool:
    parse = units.duration if name == "ttl" else units.quantity
    try:
        wanted = parse(typed)
        if written is not None:
            return wanted == parse(written)
    except ValueError:
        return False
    return bool((wanted or None) == getattr(in_force, name).value)


def _spelled_like(written: Any, typed: str) -> str | int:
    """A quantity is written as a whole number, which every build takes, unless the config has text there."""
    if isinstance(written, str):
        return typed
    try:
        return units.quantity(typed)
    except ValueError:
        return typed


def _fairness_change(document: Document, config: Config, band: Document, type_name: str) -> Document:
    key = _KEYS["fairness"]
    if type_name == UNSET:
        return {key: None} if key in band else {}
    in_force = config.plugins.get(str(band.get(key) or plugins.DEFAULT_FAIRNESS))
    if in_force and in_force.type == type_name:
        return {}
    for plugin in config.plugins.values():
        if plugin.type == type_name:
            return {key: plugin.name}
    declared = entries.list_at(document, "plugins")
    if {"type": type_name} not in declared:
        declared.append({"type": type_name})
    return {key: type_name}


def _write(settings: Document, changes: Mapping[str, Any]) -> None:
    for key, value in changes.items():
        if value is None:
            del settings[key]
        else:
            settings[key] = value


def _listed(section: Document) -> list[Document]:
    bands = section.get("priorityBands")
    return [band for band in bands if isinstance(band, dict)] if isinstance(bands, list) else []


def _mapping(value: Any) -> Document:
    return value if isinstance(value, dict) else {}
