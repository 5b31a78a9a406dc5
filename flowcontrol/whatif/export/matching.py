"""Which item of an edited list is which of the original."""

import json
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any

_NAMING_KEYS = ("priority", "name", "type", "pluginRef")
"""What tells apart the items of a config's lists: bands, profiles, plugins and references."""


def identity(item: Any) -> str:
    """What an item of a list is known by. It stays the same when the item's settings change."""
    if isinstance(item, str):
        return item.partition("=")[0]  # A feature gate may have a value.
    if not isinstance(item, dict):
        return json.dumps(item)
    names = [item[key] for key in _NAMING_KEYS if item.get(key)]
    return str(names[0]) if names else "0"  # A band that gives no priority has priority 0.


def pairs(old: Sequence[Any], new: Sequence[Any]) -> dict[int, int]:
    """For each item that stays, its index in the new list by its index in the old one."""
    matcher = SequenceMatcher(None, list(map(identity, old)), list(map(identity, new)), autojunk=False)
    staying = {}
    for change, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        for old_index, new_index in zip(range(old_start, old_end), range(new_start, new_end), strict=False):
            # A plugin with no name is known by its type, yet stays the same entry when that is switched.
            if change == "equal" or (_is_plugin(old[old_index]) and _is_plugin(new[new_index])):
                staying[old_index] = new_index
    return staying


def _is_plugin(item: Any) -> bool:
    return isinstance(item, dict) and "type" in item
