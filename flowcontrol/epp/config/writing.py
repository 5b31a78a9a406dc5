"""Writes values as YAML or JSON in a given style, so that Go's libraries read them back the same."""

import json
import re
import sys
import textwrap
from dataclasses import dataclass
from typing import Any

import yaml

from flowcontrol.epp.config import documents, scalars
from flowcontrol.epp.config.parsed import UnreadableText

_NEEDS_NO_QUOTES = re.compile(r"[A-Za-z0-9_/][A-Za-z0-9_./-]*")
_INDENT = 2


@dataclass(frozen=True, slots=True)
class Style:
    """A text's habits, for what is added to it."""

    key_indent: int = _INDENT
    """How far a mapping's keys stand in from the key that holds it."""
    dash_indent: int = 0
    """How far a list's dashes are indented under their key."""
    is_json: bool = False
    json_indent: str = " " * _INDENT
    is_compact: bool = False
    """JSON with no space after a comma or a colon."""

    @property
    def comma(self) -> str:
        return "," if self.is_compact else ", "

    @property
    def colon(self) -> str:
        return ":" if self.is_compact else ": "

    def inline(self, value: Any, quote: str = "") -> str:
        """A value on one line. A text gets `quote` around it, if that is a quotation mark."""
        if self.is_json:
            return json.dumps(value, ensure_ascii=False, separators=(self.comma, self.colon))
        if isinstance(value, dict):
            return "{" + ", ".join(f"{_text(key)}: {self.inline(item)}" for key, item in value.items()) + "}"
        if isinstance(value, list):
            return "[" + ", ".join(map(self.inline, value)) + "]"
        return _text(value, quote) if isinstance(value, str) else json.dumps(value)

    def spread(self, value: Any, margin: str) -> str:
        """A value inside brackets that give each entry its own line. `margin` is the indent of its first line."""
        if not self.is_json:
            return self.inline(value)
        text = json.dumps(value, ensure_ascii=False, indent=self.json_indent, separators=(",", self.colon))
        return text.replace("\n", f"\n{margin}")

    def block(self, value: Any, column: int = 0) -> str:
        """A mapping or a list as whole lines of YAML."""
        if isinstance(value, dict):
            return "".join(self.block_entry(key, item, column) for key, item in value.items())
        return "".join(self.block_entry(None, item, column) for item in value)

    def block_entry(self, key: str | None, value: Any, column: int) -> str:
        """The lines of a key with its value or, with no key, of a list's item."""
        head = " " * column + ("-" if key is None else f"{_text(key)}:")
        if not has_entries(value):
            return f"{head} {self.inline(value)}\n"
        if key is None:
            return f"{head} {self.block(value, column + len('- ')).lstrip()}"
        return f"{head}\n{self.block_under(value, column)}"

    def block_under(self, value: Any, key_column: int) -> str:
        indent = self.key_indent if isinstance(value, dict) else self.dash_indent
        return self.block(value, key_column + indent)


def has_entries(value: Any) -> bool:
    return isinstance(value, dict | list) and bool(value)


def embedded(text: str, key_column: int) -> str:
    """What follows a key's colon to give it exactly this text: a | block where one can hold it, or else quotes."""
    block = _literal_block(text, key_column)
    try:
        if next(documents.read(f"{' ' * key_column}key: {block}")).value == {"key": text}:
            return block
    except UnreadableText:
        pass
    return _quoted_lines(text, key_column + _INDENT)


def _literal_block(text: str, key_column: int) -> str:
    # YAML takes a block's indent from its first line, unless the indent is stated.
    header = f"|{_INDENT}" if text[:1].isspace() else "|"
    if text.endswith("\n\n"):
        header += "+"
    elif not text.endswith("\n"):
        header += "-"
        text += "\n"
    return f"{header}\n" + textwrap.indent(text, " " * (key_column + _INDENT), lambda line: line != "\n")


def _quoted_lines(text: str, column: int) -> str:
    """The text in quotes, which can hold carriage returns and a byte order mark. A backslash continues a line."""
    margin = " " * column
    lines = []
    for line in text.splitlines(keepends=True):
        escaped = _quoted(line, '"')[1:-1]
        lines.append(f"\\{escaped}" if escaped.startswith(" ") else escaped)
    return '"' + "".join(f"\\\n{margin}{line}" for line in lines) + '"\n'


def _text(text: str, quote: str = "") -> str:
    if quote == '"' or not text.isprintable():
        return _quoted(text, '"')
    if quote != "'" and _NEEDS_NO_QUOTES.fullmatch(text) and scalars.resolve(text) == text:
        return text
    return _quoted(text, "'")


def _quoted(text: str, quote: str) -> str:
    return yaml.safe_dump(text, default_style=quote, allow_unicode=True, width=sys.maxsize).removesuffix("\n")
