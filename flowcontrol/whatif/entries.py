"""Reaches into a config's plain values to edit them."""

from typing import Any

from flowcontrol.epp.config import loader

Document = dict[str, Any]


def read(text: str) -> Document:
    """A readable config as plain values that are safe to edit."""
    values: Document = unshared(loader.first_document(text).value or {})
    return values


def mapping_at(parent: Document, key: str) -> Document:
    """The mapping under a key, which is made if there is none."""
    if not isinstance(parent.get(key), dict):
        parent[key] = {}
    mapping: Document = parent[key]
    return mapping


def list_at(parent: Document, key: str) -> list[Any]:
    """The list under a key, which is made if there is none."""
    if not isinstance(parent.get(key), list):
        parent[key] = []
    items: list[Any] = parent[key]
    return items


def unshared(value: Any) -> Any:
    """A copy in which an edit of one alias does not reach its twins, as it would after deepcopy."""
    if isinstance(value, dict):
        return {key: unshared(item) for key, item in value.items()}
    if isinstance(value, list):
        return [unshared(item) for item in value]
    return value
