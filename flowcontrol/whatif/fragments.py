"""Merges a fragment of a config, such as a guide prints, into a whole one."""

from typing import Any

from flowcontrol.epp.config import loader
from flowcontrol.whatif import entries
from flowcontrol.whatif.entries import Document
from flowcontrol.whatif.export import matching, rewriting
from flowcontrol.whatif.export.rewriting import Rewritten

_MERGED_LISTS = ("featureGates", "plugins", "priorityBands", "schedulingProfiles")
"""Lists whose items have names. Any other list is replaced."""


def is_fragment(text: str) -> bool:
    return loader.load(text).readable and "kind" not in entries.read(text)


def merge(fragment: str, whole: str) -> Rewritten:
    """The whole config's text, with what the fragment sets. Both must be readable."""
    return rewriting.rewrite(whole, _merged_mapping(entries.read(whole), entries.read(fragment)))


def _merged(key: str, old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return _merged_mapping(old, new)
    if isinstance(old, list) and isinstance(new, list) and key in _MERGED_LISTS:
        return _merged_list(old, new)
    return new


def _merged_mapping(old: Document, new: Document) -> Document:
    if _would_refuse_old_parameters(old, new):
        return new
    merged = dict(old)
    for key, value in new.items():
        # A key with nothing under it, such as a bare `flowControl:`, sets nothing.
        if value is not None:
            merged[key] = _merged(key, old.get(key), value)
    return merged


def _would_refuse_old_parameters(old: Document, new: Document) -> bool:
    """Whether a plugin changes its type, or a holdback policy goes to or from explicit ceilings."""
    if "type" in new and new["type"] != old.get("type"):
        return True
    return "domain" in new and (new["domain"] == "explicit") != (old.get("domain") == "explicit")


def _merged_list(old: list[Any], new: list[Any]) -> list[Any]:
    merged = list(old)
    places = {matching.identity(item): index for index, item in enumerate(old)}
    for item in new:
        index = places.get(matching.identity(item))
        if index is None:
            merged.append(item)
        else:
            merged[index] = _merged("", merged[index], item)
    return merged
