"""YAML and JSON text to plain values, with line numbers and within limits."""

import json
import math
import pathlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

import yaml

from flowcontrol.config import scalars

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 64
MAX_NODES = 100_000
"""Counted with aliases expanded."""

_TOO_DEEP = f"this is nested deeper than the limit of {MAX_DEPTH} levels"
_UNRENDERED = "this is an unrendered template ({{ … }}); render it first, for instance with helm template"

Path = tuple[str | int, ...]


class UnreadableText(ValueError):
    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(f"line {line}: {message}" if line else message)
        self.message = message
        self.line = line


class LimitExceeded(UnreadableText):
    pass


@dataclass
class Document:
    value: Any = None
    is_json: bool = False
    lines: dict[Path, int] = field(default_factory=dict)
    """Where each key or list item starts."""
    spans: dict[Path, tuple[int, int]] = field(default_factory=dict)
    """The first and last line of each mapping and text value."""
    faults: list[tuple[Path, str, int]] = field(default_factory=list)
    """What the EPP's decoder refuses but Helm and kubectl let pass."""

    def line(self, path: Path) -> int | None:
        return next((self.lines[path[:end]] for end in range(len(path), 0, -1) if path[:end] in self.lines), None)


def read_file(path: pathlib.Path) -> str:
    with path.open("rb") as file:
        return decode(file.read(MAX_BYTES + 1))


def decode(data: bytes) -> str:
    _check_size(len(data))
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise UnreadableText("this is not UTF-8 text; save it as UTF-8", data[: error.start].count(b"\n") + 1) from None


def read(text: str) -> Iterator[Document]:
    """Lazy, because the EPP never looks past the first document."""
    _check_size(len(text))
    text = text.removeprefix("\ufeff")
    if text.lstrip().startswith("{"):
        yield _json(text)
        return
    try:
        yield from _Builder(text).documents()
    except yaml.MarkedYAMLError as error:
        raise _explain(error, text) from None
    except (yaml.YAMLError, UnicodeError) as error:
        raise UnreadableText(f"this is not text that YAML allows ({str(error).splitlines()[0]})") from None


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise LimitExceeded("this is larger than the limit of 1 MiB")


def _explain(error: yaml.MarkedYAMLError, text: str) -> UnreadableText:
    mark = error.problem_mark or error.context_mark
    if "nesting depth" in str(error.problem):
        return LimitExceeded(_TOO_DEEP, mark.line + 1 if mark else None)
    lines = text.split("\n")
    number = min(mark.line + 1, len(lines)) if mark else 1
    if template := _template_line(lines[:number]):
        return UnreadableText(_UNRENDERED, template)
    if lines[number - 1].startswith("```"):
        return UnreadableText("this is a Markdown fence; keep only what is between the fences", number)
    indent = lines[number - 1].removesuffix(lines[number - 1].lstrip())
    if "\t" in indent:
        return UnreadableText("a tab cannot indent YAML; use spaces", number)
    return UnreadableText(f"invalid YAML: {' '.join(filter(None, [error.problem, error.context]))}", number)


def _template_line(lines: list[str]) -> int | None:
    return next((number for number, line in enumerate(lines, 1) if "{{" in line.partition("#")[0]), None)


def _json(text: str) -> Document:
    if text.lstrip().startswith("{{"):
        raise UnreadableText(_UNRENDERED, _template_line(text.split("\n")))
    try:
        # JSON is also YAML, which gives the lines, the repeated keys and the limits.
        document = next(_Builder(text.replace("\t", " ")).documents())
    except LimitExceeded:
        raise
    except (yaml.YAMLError, UnicodeError, UnreadableText):
        document = Document()
    try:
        document.value = json.loads(text, parse_constant=_refuse_number, parse_float=_finite)
    except json.JSONDecodeError as error:
        raise UnreadableText(f"text that opens with {{ must be JSON: {error.msg}", error.lineno) from None
    except (RecursionError, ValueError) as error:
        raise UnreadableText(f"invalid JSON: {error}") from None
    document.is_json = True
    document.faults = [fault for fault in document.faults if "parameters" not in fault[0][:-1]]
    return document


def _refuse_number(text: str) -> float:
    raise ValueError(f"{text} is not a finite number")


def _finite(text: str) -> float:
    return float(text) if math.isfinite(float(text)) else _refuse_number(text)


class _Builder:
    def __init__(self, text: str) -> None:
        self._text = text
        self._events: Iterator[Any] = yaml.parse(text, yaml.CSafeLoader)
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._nodes = 0
        self._deepest = 0
        self._last_line = 1
        self._document = Document()

    def documents(self) -> Iterator[Document]:
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                self._document, self._anchors = Document(), {}
                self._document.value = self._node(next(self._events), ())
                yield self._document

    def _node(self, event: Any, path: Path) -> Any:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise UnreadableText(
                    "this alias has no anchor before it; a value that starts with * needs quotes", line
                )
            value, nodes, depth = self._anchors[str(event.anchor)]
            self._count(nodes, len(path) + depth, line)
            self._last_line = line
            return value
        nodes_before, deepest_before, self._deepest = self._nodes, self._deepest, 0
        self._count(1, len(path), line)
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event, path, line)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._sequence(path)
        else:
            value = self._mapping(path)
            self._document.spans[path] = line, self._last_line
        if event.anchor:
            self._anchors[event.anchor] = value, self._nodes - nodes_before, self._deepest - len(path)
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _count(self, nodes: int, depth: int, line: int) -> None:
        self._nodes += nodes
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise LimitExceeded(_TOO_DEEP, line)
        if self._nodes > MAX_NODES:
            raise LimitExceeded(f"with aliases expanded, this passes the limit of {MAX_NODES:,} values", line)

    def _scalar(self, event: Any, path: Path, line: int) -> object:
        block = event.style in ("|", ">")
        self._last_line = event.end_mark.line + (0 if block and not event.end_mark.column else 1)
        self._document.spans[path] = line + block, self._last_line
        # Long text counts for more, so that aliases of it cannot multiply without bound.
        self._count(len(event.value) // 100, len(path), line)
        typed = not event.style if event.tag is None else event.tag.endswith((":int", ":float", ":bool", ":null"))
        value = scalars.resolve(event.value) if typed else event.value
        if isinstance(value, float) and math.isnan(value):
            self._document.faults.append((path, f"{event.value} is not a finite number", line))
            return event.value
        return value

    def _until(self, end: type) -> Iterator[Any]:
        return takewhile(lambda event: not isinstance(event, end), self._events)

    def _sequence(self, path: Path) -> list[Any]:
        items: list[Any] = []
        for event in self._until(yaml.SequenceEndEvent):
            self._document.lines[*path, len(items)] = event.start_mark.line + 1
            items.append(self._node(event, (*path, len(items))))
        return items

    def _mapping(self, path: Path) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for event in self._until(yaml.MappingEndEvent):
            line = event.start_mark.line + 1
            key = self._node(event, (*path, ""))
            if isinstance(key, dict | list):
                template = _template_line(self._text.split("\n")[line - 1 : line])
                raise UnreadableText(_UNRENDERED if template else "a key must be plain text", line)
            key = key if isinstance(key, str) else json.dumps(key)
            self._document.lines[*path, key] = line
            value = self._node(next(self._events), (*path, key))
            merging = key == "<<" and not getattr(event, "style", None)
            for source in (value if isinstance(value, list) else [value]) if merging else [{key: value}]:
                if not isinstance(source, dict):
                    raise UnreadableText("<< can only merge mappings", line)
                for name in source.keys() & mapping.keys():
                    fault = f"the key {name} is given twice (a key merged with << counts as given)"
                    self._document.faults.append(((*path, name), fault, line))
                mapping.update({name: item for name, item in source.items() if not merging or name not in mapping})
        return mapping
