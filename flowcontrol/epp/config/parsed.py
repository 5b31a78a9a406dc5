"""What reading a YAML or JSON text gives: a document that knows its lines, or an error that names the cause."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

Path = tuple[str | int, ...]
"""The keys and list indexes that lead from a document's root to a value."""


class UnreadableText(ValueError):
    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(f"line {line}: {message}" if line else message)
        self.message = message
        self.line = line


class LimitExceeded(UnreadableText):
    """The text may be valid, but is too large or too deep to read safely. The limit is not the EPP's."""


class Span(NamedTuple):
    first_line: int
    last_line: int


class Fault(NamedTuple):
    """Something that the EPP's decoder refuses, but Helm and kubectl let pass."""

    path: Path
    message: str
    line: int


@dataclass
class Document:
    """One document as plain dicts, lists and scalars, with where each was written. Lines count from 1."""

    value: Any = None
    is_json: bool = False
    lines: dict[Path, int] = field(default_factory=dict)
    """Where each key or list item starts."""
    spans: dict[Path, Span] = field(default_factory=dict)
    """The lines that each mapping and scalar covers."""
    faults: list[Fault] = field(default_factory=list)

    def line(self, path: Path) -> int | None:
        """The line of a value, or else of the nearest value that holds it."""
        while path:
            if path in self.lines:
                return self.lines[path]
            path = path[:-1]
        return None
