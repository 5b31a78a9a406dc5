"""The lines around a position in a YAML text, and the comments that belong to an entry."""

import bisect
import re

from flowcontrol.epp.config.layout import Entry

_LINE_BREAK = re.compile(r"\r\n|\r|\n")
_NOTHING_MORE = re.compile(r"[ \t]*,?[ \t]*(#.*)?")
_COMMENTED_OUT_ITEM = re.compile(r"#\s*- \w+:")


def line_break(text: str) -> str:
    """How the text ends its lines."""
    first = _LINE_BREAK.search(text)
    return first[0] if first else "\n"


class Lines:
    """A text whose last line ends with a line break."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._starts = [0, *(each.end() for each in _LINE_BREAK.finditer(text))]

    def start(self, position: int) -> int:
        return self._starts[self._number(position)]

    def next_start(self, position: int) -> int:
        return self._starts[self._number(position) + 1]

    def before(self, position: int) -> str:
        """What precedes a position on its line."""
        return self._text[self.start(position) : position]

    def column(self, position: int) -> int:
        return position - self.start(position)

    def has_own_lines(self, entry: Entry) -> bool:
        rest = self._text[entry.end : self.next_start(entry.end)].rstrip()
        return not self.before(entry.start).strip() and bool(_NOTHING_MORE.fullmatch(rest))

    def top(self, entry: Entry) -> int:
        """Where an entry's lines begin, with the comment that stands directly above it."""
        column = self.column(entry.start)
        first = self._number(entry.start)
        top = first
        while top > 0 and self._is_comment(top - 1) and self._indent(top - 1) <= column:
            top -= 1
            if _COMMENTED_OUT_ITEM.match(self._line(top).lstrip()):
                return self._starts[first]  # That is a neighbour, and no remark on this entry.
        return self._starts[top]

    def bottom(self, entry: Entry) -> int:
        """Where an entry's lines end, with the comments that are indented beneath it."""
        column = self.column(entry.start)
        below = self._number(entry.end) + 1
        while self._is_comment(below) and self._indent(below) > column:
            below += 1
        return self._starts[below]

    def _number(self, position: int) -> int:
        return bisect.bisect_right(self._starts, position) - 1

    def _line(self, number: int) -> str:
        if number + 1 >= len(self._starts):
            return ""
        return self._text[self._starts[number] : self._starts[number + 1]]

    def _is_comment(self, number: int) -> bool:
        return self._line(number).lstrip().startswith("#")

    def _indent(self, number: int) -> int:
        line = self._line(number)
        return len(line) - len(line.lstrip())
