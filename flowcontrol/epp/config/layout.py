"""Where each key, item and value of a YAML or JSON document stands in its text. Positions count characters."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import yaml

from flowcontrol.epp.config import scalars

MERGE_KEY = "<<"

_BLANKS_AND_COMMENTS = r"(?:\s|#[^\r\n]*+)*+"
_COLON = re.compile(rf"{_BLANKS_AND_COMMENTS}:")
_COMMA = re.compile(rf"{_BLANKS_AND_COMMENTS},")
_DASH = re.compile(rf"(?:{_BLANKS_AND_COMMENTS}[&!]\S*+)*+{_BLANKS_AND_COMMENTS}-")
"""A list's anchor and tag come before its first dash."""


class UnusualLayout(ValueError):
    """The text is written in a way that this module cannot follow."""


@dataclass(slots=True)
class Node:
    kind: Literal["scalar", "alias", "mapping", "list"]
    start: int
    end: int
    anchor: str | None = None
    """The anchor that it defines or, for an alias, refers to."""
    style: str = ""
    """A scalar's quote, | or >."""
    is_flow: bool = False
    """A mapping or list that is written in brackets."""
    entries: list["Entry"] = field(default_factory=list)

    @property
    def is_block(self) -> bool:
        return bool(self.entries) and not self.is_flow

    def walk(self) -> Iterator["Node"]:
        yield self
        for entry in self.entries:
            yield from entry.value.walk()


@dataclass(frozen=True, slots=True)
class Entry:
    """A key with its value, or an item of a list with its dash."""

    key: str | None
    start: int
    after_marker: int
    """Just past the colon or the dash."""
    value: Node
    comma: int | None
    """Where the comma that follows it is, inside brackets."""

    @property
    def end(self) -> int:
        return self.value.end


def read(text: str, *, is_json: bool) -> Node | None:
    """The first document's root, or None if there is no document. The text must have passed `documents.read`."""
    # JSON may have tabs where YAML may not.
    reader = _Reader(text.replace("\t", " ") if is_json else text)
    try:
        return reader.root()
    except yaml.YAMLError as error:
        raise UnusualLayout(str(error)) from error


class _Reader:
    def __init__(self, text: str) -> None:
        self._text = text
        self._events: Iterator[Any] = yaml.parse(text, yaml.CSafeLoader)

    def root(self) -> Node | None:
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                return self._node(next(self._events))
        return None

    def _node(self, event: Any) -> Node:
        start = event.start_mark.index
        end = event.end_mark.index
        if isinstance(event, yaml.AliasEvent):
            return Node("alias", start, end, event.anchor)
        if isinstance(event, yaml.ScalarEvent):
            # The parser counts the line breaks after a | or > block as part of it.
            written = self._text[start:end].rstrip()
            return Node("scalar", start, start + len(written), event.anchor, event.style or "")
        is_mapping = isinstance(event, yaml.MappingStartEvent)
        node = Node("mapping" if is_mapping else "list", start, start, event.anchor, is_flow=bool(event.flow_style))
        self._read_entries(node)
        return node

    def _read_entries(self, node: Node) -> None:
        for event in self._events:
            end = event.end_mark.index
            if isinstance(event, yaml.CollectionEndEvent):
                if node.is_flow:
                    node.end = end
                return
            entry = self._pair(event, node) if node.kind == "mapping" else self._item(event, node)
            node.entries.append(entry)
            node.end = entry.end

    def _pair(self, event: Any, parent: Node) -> Entry:
        if not isinstance(event, yaml.ScalarEvent):
            raise UnusualLayout("a key is an alias")
        key = self._node(event)
        after_colon = self._past(_COLON, key.end)
        value = self._node(next(self._events))
        return Entry(_key_text(event), key.start, after_colon, value, self._comma(value, parent))

    def _item(self, event: Any, parent: Node) -> Entry:
        value = self._node(event)
        if parent.is_flow:
            return Entry(None, value.start, value.start, value, self._comma(value, parent))
        after_dash = self._past(_DASH, parent.end)
        return Entry(None, after_dash - 1, after_dash, value, None)

    def _comma(self, value: Node, parent: Node) -> int | None:
        found = _COMMA.match(self._text, value.end) if parent.is_flow else None
        return found.end() - 1 if found else None

    def _past(self, marker: re.Pattern[str], position: int) -> int:
        found = marker.match(self._text, position)
        if found is None:
            raise UnusualLayout("a colon or a dash is not where it is expected")
        return found.end()


def _key_text(event: Any) -> str:
    """A key as the document's values have it, where all keys are text."""
    key = event.value if event.style else scalars.resolve(event.value)
    return key if isinstance(key, str) else json.dumps(key)
