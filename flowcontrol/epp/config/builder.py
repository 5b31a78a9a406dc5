"""Builds documents from a YAML parser's events. PyYAML's own loader keeps no lines and has no limits."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from flowcontrol.epp.config import scalars
from flowcontrol.epp.config.parsed import Document, Fault, LimitExceeded, Path, Span, UnreadableText

# Far beyond any real config, and low enough that hostile text cannot exhaust the stack or the memory.
MAX_DEPTH = 64
MAX_NODES = 100_000
"""Counted with aliases expanded."""
_CHARACTERS_PER_NODE = 100
"""Long text counts for more, so that aliases of it cannot multiply without bound."""

TOO_DEEP = f"this is nested deeper than the limit of {MAX_DEPTH} levels"
UNRENDERED = "this is an unrendered template ({{ … }}); render it first, for instance with helm template"

_TYPED_TAGS = (":int", ":float", ":bool", ":null")


def build(text: str) -> Iterator[Document]:
    """The text's documents, one at a time. PyYAML's errors pass through."""
    return _Builder(text).documents()


def is_template(line: str) -> bool:
    before_comment = line.partition("#")[0]
    return "{{" in before_comment


@dataclass(frozen=True, slots=True)
class _Anchored:
    """A value with an &anchor, and what each alias of it counts against the limits."""

    value: Any
    nodes: int
    depth: int


class _Builder:
    def __init__(self, text: str) -> None:
        self._text = text
        self._events: Iterator[Any] = yaml.parse(text, yaml.CSafeLoader)
        self._document = Document()
        self._anchors: dict[str, _Anchored] = {}
        self._nodes = 0
        self._deepest = 0  # The greatest depth reached inside the node that is being built.
        self._last_line = 1  # Where the latest scalar or alias ended.

    def documents(self) -> Iterator[Document]:
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                self._document = Document()
                self._anchors = {}
                self._document.value = self._node(next(self._events), ())
                yield self._document

    def _node(self, event: Any, path: Path) -> Any:
        """Builds the value that starts with this event."""
        line = _line(event)
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor), path, line)

        nodes_before = self._nodes
        deepest_before = self._deepest
        self._deepest = 0
        self._count(1, len(path), line)
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event, path, line)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._sequence(path)
        else:
            value = self._mapping(path)
            self._document.spans[path] = Span(line, self._last_line)
        if event.anchor:
            self._anchors[event.anchor] = _Anchored(value, self._nodes - nodes_before, self._deepest - len(path))
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _alias(self, anchor: str, path: Path, line: int) -> Any:
        if anchor not in self._anchors:
            raise UnreadableText("this alias has no anchor before it; a value that starts with * needs quotes", line)
        anchored = self._anchors[anchor]
        self._count(anchored.nodes, len(path) + anchored.depth, line)
        self._last_line = line
        return anchored.value

    def _count(self, nodes: int, depth: int, line: int) -> None:
        self._nodes += nodes
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise LimitExceeded(TOO_DEEP, line)
        if self._nodes > MAX_NODES:
            raise LimitExceeded(f"with aliases expanded, this passes the limit of {MAX_NODES:,} values", line)

    def _scalar(self, event: Any, path: Path, line: int) -> object:
        span = _scalar_span(event)
        self._document.spans[path] = span
        self._last_line = span.last_line
        self._count(len(event.value) // _CHARACTERS_PER_NODE, len(path), line)
        if _is_plain_text(event):
            return event.value
        value = scalars.resolve(event.value)
        if isinstance(value, float) and math.isnan(value):
            self._document.faults.append(Fault(path, f"{event.value} is not a finite number", line))
            return event.value
        return value

    def _events_until(self, end: type) -> Iterator[Any]:
        for event in self._events:
            if isinstance(event, end):
                return
            yield event

    def _sequence(self, path: Path) -> list[Any]:
        items = []
        for index, event in enumerate(self._events_until(yaml.SequenceEndEvent)):
            item_path = (*path, index)
            self._document.lines[item_path] = _line(event)
            items.append(self._node(event, item_path))
        return items

    def _mapping(self, path: Path) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for event in self._events_until(yaml.MappingEndEvent):
            line = _line(event)
            key = self._key(event, path, line)
            self._document.lines[*path, key] = line
            value = self._node(next(self._events), (*path, key))
            is_quoted = getattr(event, "style", None)
            if key == "<<" and not is_quoted:
                self._merge(mapping, value, path, line)
                continue
            if key in mapping:
                self._note_repeated(key, path, line)
            mapping[key] = value
        return mapping

    def _key(self, event: Any, path: Path, line: int) -> str:
        key = self._node(event, (*path, ""))
        if isinstance(key, str):
            return key
        if not isinstance(key, dict | list):
            return json.dumps(key)  # The EPP converts YAML to JSON, whose keys are text.
        # To YAML, {{ name }} is a mapping whose key is a mapping.
        written = self._text.split("\n")[line - 1 : line]
        if any(map(is_template, written)):
            raise UnreadableText(UNRENDERED, line)
        raise UnreadableText("a key must be plain text", line)

    def _merge(self, mapping: dict[str, Any], merged: Any, path: Path, line: int) -> None:
        """Applies a `<<` key, which adds to the mapping but replaces nothing in it."""
        sources = merged if isinstance(merged, list) else [merged]
        for source in sources:
            if not isinstance(source, dict):
                raise UnreadableText("<< can only merge mappings", line)
            for key, value in source.items():
                if key in mapping:
                    self._note_repeated(key, path, line)
                else:
                    mapping[key] = value

    def _note_repeated(self, key: str, path: Path, line: int) -> None:
        message = f"the key {key} is given twice (a key merged with << counts as given)"
        self._document.faults.append(Fault((*path, key), message, line))


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _scalar_span(event: Any) -> Span:
    first = _line(event)
    last = event.end_mark.line + 1
    if event.style not in ("|", ">"):
        return Span(first, last)
    # A block's text starts below its | or >, and the parser may end it at the start of the next line.
    if event.end_mark.column == 0:
        last -= 1
    return Span(first + 1, last)


def _is_plain_text(event: Any) -> bool:
    """Whether a scalar stays text even if it looks like a number, a boolean or null."""
    if event.tag is not None:
        return not event.tag.endswith(_TYPED_TAGS)
    return bool(event.style)
