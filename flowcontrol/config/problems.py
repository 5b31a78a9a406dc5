"""What is wrong with a config, and how much that matters for the build in question."""

from dataclasses import dataclass, field
from typing import Literal

from flowcontrol.config.builds import Build
from flowcontrol.config.documents import Document, Path


@dataclass(frozen=True, slots=True)
class Problem:
    severity: Literal["error", "note"]
    message: str
    line: int | None = None

    def __str__(self) -> str:
        return f"line {self.line}: {self.message}" if self.line else self.message


@dataclass
class Report:
    document: Document
    build: Build | None
    """None judges for any build, newer ones included."""
    problems: list[Problem] = field(default_factory=list)

    def error(self, path: Path, message: str) -> None:
        self._add("error", path, message)

    def note(self, path: Path, message: str) -> None:
        self._add("note", path, message)

    def unknown(self, path: Path, message: str) -> None:
        """Fatal for a given build; otherwise it may just be newer than Poolwatch."""
        if self.build:
            self.error(path, f"{message} to {self.build.label}")
        else:
            self.note(path, f"{message} to Poolwatch; only a newer or custom EPP would accept it")

    def lacks(self, since: Build, until: Build = Build.LATEST) -> bool:
        return self.build is not None and not since <= self.build <= until

    def _add(self, severity: Literal["error", "note"], path: Path, message: str) -> None:
        where = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).lstrip(".")
        self.problems.append(Problem(severity, f"{where}: {message}" if where else message, self.document.line(path)))
