"""Replaces, adds and removes the entries of a YAML or JSON text, and leaves every other character alone."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from flowcontrol.epp.config import lines, writing
from flowcontrol.epp.config.layout import Entry, Node, UnusualLayout
from flowcontrol.epp.config.writing import Style

_SPACES = re.compile(r"[ \t]*")


class Addition(NamedTuple):
    key: str | None
    """None in a list."""
    value: Any
    before: Entry | None = None
    """The entry that it precedes, which must be one that stays. None puts it last."""


class _Splice(NamedTuple):
    start: int
    end: int
    text: str


class Splicer:
    """Collects changes by their positions in the original text. Those at one position are made in the order given."""

    def __init__(self, text: str, style: Style) -> None:
        self._text = text
        self._style = style
        self._lines = lines.Lines(text)
        self._splices: list[_Splice] = []

    def result(self) -> str:
        line_break = lines.line_break(self._text)
        parts = []
        done = 0
        for start, end, text in sorted(self._splices, key=lambda each: (each.start, each.end)):
            parts += [self._text[done:start], text.replace("\n", line_break)]
            done = max(done, end)
        return "".join(parts) + self._text[done:]

    def replace_root(self, root: Node | None, value: Any) -> None:
        """Writes a document that had no entries."""
        if root and root.is_flow:
            self._replace(root.start, root.end, self._style.spread(value, ""))
        else:
            self._insert(len(self._text), self._style.block(value))

    def replace_value(self, parent: Node, entry: Entry, value: Any) -> None:
        old = entry.value
        if parent.is_flow:
            self._replace(old.start, old.end, self._in_brackets(value, like=entry, quote=old.style))
        elif writing.has_entries(value):
            self._replace(entry.after_marker, old.end, "")
            column = self._lines.column(entry.start)
            below_dash = self._style.block(value, column + len("- "))
            block = below_dash if entry.key is None else self._style.block_under(value, column)
            self._insert(self._lines.next_start(old.end), block)
        elif old.is_block:
            self._insert(entry.after_marker, f" {self._style.inline(value)}")
            for each in old.entries:
                self._remove_lines(each)
        else:
            space = " " if old.start == entry.after_marker else ""
            self._replace(old.start, old.end, space + self._style.inline(value, old.style))

    def change_entries(self, node: Node, kept: Sequence[Entry], additions: Sequence[Addition]) -> None:
        """Removes all but the kept entries, and makes the additions. Inside brackets, at least one must be kept."""
        kept_starts = {entry.start for entry in kept}
        removed = [entry for entry in node.entries if entry.start not in kept_starts]
        if node.is_flow:
            self._change_in_brackets(node, kept[-1], removed, additions)
            return
        column = self._lines.column(node.entries[0].start)
        for key, value, before in additions:
            position = self._lines.top(before) if before else self._lines.bottom(node.entries[-1])
            self._insert(position, self._style.block_entry(key, value, column))
        for entry in removed:
            self._remove_lines(entry)

    def _remove_lines(self, entry: Entry) -> None:
        before = self._lines.before(entry.start)
        if not before.strip():
            self._replace(self._lines.top(entry), self._lines.bottom(entry), "")
        elif before.rstrip().endswith("-"):
            # The dash is the whole item's, so it stays.
            after_dash = self._lines.start(entry.start) + len(before.rstrip())
            self._replace(after_dash, self._lines.bottom(entry), "\n")
        else:
            raise UnusualLayout("an entry shares its line")

    def _change_in_brackets(
        self, node: Node, last_kept: Entry, removed: Sequence[Entry], additions: Sequence[Addition]
    ) -> None:
        for entry in removed:
            if self._lines.has_own_lines(entry):
                self._remove_lines(entry)
            else:
                self._replace(entry.start, entry.end if entry.comma is None else self._past_comma(entry.comma), "")
        for addition in additions:
            if addition.before:
                self._add_before(addition.before, addition)
        appended = [self._bracketed_entry(each, like=last_kept) for each in additions if each.before is None]
        self._end_brackets(last_kept, appended, with_comma=node.entries[-1].comma is not None)

    def _add_before(self, entry: Entry, addition: Addition) -> None:
        text = self._bracketed_entry(addition, like=entry)
        if self._lines.has_own_lines(entry):
            self._insert(self._lines.top(entry), f"{self._lines.before(entry.start)}{text},\n")
        else:
            self._insert(entry.start, text + self._style.comma)

    def _end_brackets(self, last: Entry, appended: Sequence[str], *, with_comma: bool) -> None:
        """Puts entries after the last one that stays. A comma follows the very last only if one did before."""
        has_own_lines = self._lines.has_own_lines(last)
        if has_own_lines and appended:
            if last.comma is None:
                self._insert(last.end, ",")
            margin = self._lines.before(last.start)
            added = ",\n".join(margin + text for text in appended)
            self._insert(self._lines.next_start(last.end), added + (",\n" if with_comma else "\n"))
            return
        self._insert(last.end, "".join(self._style.comma + text for text in appended))
        if last.comma is not None and not with_comma:
            self._replace(last.comma, last.comma + 1 if has_own_lines else self._past_comma(last.comma), "")

    def _bracketed_entry(self, addition: Addition, like: Entry) -> str:
        value = self._in_brackets(addition.value, like)
        return value if addition.key is None else self._style.inline(addition.key) + self._style.colon + value

    def _in_brackets(self, value: Any, like: Entry, quote: str = "") -> str:
        if writing.has_entries(value) and self._lines.has_own_lines(like) and not self._is_one_line_mapping(like):
            return self._style.spread(value, self._lines.before(like.start))
        return self._style.inline(value, quote)

    def _is_one_line_mapping(self, entry: Entry) -> bool:
        return bool(entry.value.entries) and self._lines.start(entry.start) == self._lines.start(entry.end)

    def _past_comma(self, comma: int) -> int:
        spaces = _SPACES.match(self._text, comma + 1)
        return spaces.end() if spaces else comma + 1

    def _insert(self, position: int, text: str) -> None:
        self._replace(position, position, text)

    def _replace(self, start: int, end: int, text: str) -> None:
        self._splices.append(_Splice(start, end, text))
