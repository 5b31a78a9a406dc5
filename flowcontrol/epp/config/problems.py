"""What is wrong with a config, and how much that matters for the build in question."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Literal

from flowcontrol.epp import builds
from flowcontrol.epp.builds import Build
from flowcontrol.epp.builds.table import ALL, SUCCESSORS
from flowcontrol.epp.builds.terms import Term
from flowcontrol.epp.config.documents import Document, Path

Severity = Literal["error", "note"]
Mismatch = Literal["removed", "not yet", "unsure", "never seen"]

# Looking for a likely spelling is slow, and of little use in a file that is this wrong.
_MOST_PROBLEMS_WITH_HINTS = 20
_LONGEST_WORD_WITH_HINT = 80
_LEAST_LIKENESS = 0.8


@dataclass(frozen=True, slots=True)
class Problem:
    severity: Severity
    message: str
    line: int | None = None
    mismatch: Mismatch | None = None
    """Set if the fault is a word that the build does not know or may not, so that another build might accept it."""
    is_misspelt: bool = False
    """The word is unknown, and very like one that is known."""
    plugin_type: str = ""
    """Set if that word is the type of a plugin."""

    @property
    def may_be_own_plugin(self) -> bool:
        """Whether a site's own build, with a plugin that upstream does not have, would be free of this fault."""
        return bool(self.plugin_type) and self.mismatch == "never seen" and not self.is_misspelt

    def __str__(self) -> str:
        return f"line {self.line}: {self.message}" if self.line else self.message


@dataclass
class Report:
    """Collects the problems of one document, as judged for one build."""

    document: Document
    build: Build | None
    """None judges for any build, newer ones included."""
    problems: list[Problem] = field(default_factory=list)
    candidates: Sequence[Build] = ALL
    """The builds that the document may be meant for."""

    def where(self, applies: Callable[[Build], bool]) -> "Report":
        """The report for a check that only some builds make. It drops problems unless all those in question do."""
        return self if all(map(applies, self.candidates)) else replace(self, problems=[])

    @contextlib.contextmanager
    def about_type(self, plugin_type: str, path: Path) -> Iterator[None]:
        """Marks the problems inside as a type's. They name no place in the list, so moving the entry changes none."""
        first = len(self.problems)
        yield
        line = self.document.line(path)
        self.problems[first:] = [replace(each, line=line, plugin_type=plugin_type) for each in self.problems[first:]]

    def error(self, path: Path, message: str) -> None:
        self._add("error", path, message)

    def note(self, path: Path, message: str) -> None:
        self._add("note", path, message)

    def never_seen(self, path: Path, subject: str) -> None:
        """Reports a word that Poolwatch does not know. Only a build whose whole schema is known surely refuses it."""
        if self.build is None:
            self.note(path, f"{subject} is unknown to Poolwatch; only a newer or custom EPP would accept it")
        elif self.build.is_fully_known:
            self._add("error", path, f"{subject} is unknown to {self.build.description}", "never seen")
        else:
            message = f"{subject} is unknown to Poolwatch, so {self.build.description} may refuse it"
            self._add("note", path, message, "never seen")

    def maybe_misspelt(self, path: Path, subject: str, word: str, known: Iterable[str]) -> None:
        """Reports an unknown word, with the known one that was probably meant."""
        close = []
        if len(self.problems) < _MOST_PROBLEMS_WITH_HINTS:
            by_lower_case = {each.lower(): each for each in known}
            alike = get_close_matches(word[:_LONGEST_WORD_WITH_HINT].lower(), by_lower_case, 1, _LEAST_LIKENESS)
            close = [by_lower_case[each] for each in alike]
        self.never_seen(path, f"{subject} (did you mean {close[0]}?)" if close else subject)
        self.problems[-1] = replace(self.problems[-1], is_misspelt=bool(close))

    def check(self, term: Term, path: Path, subject: str) -> bool:
        """Reports a term that the build does not know, or may not. Returns False if the build refuses it."""
        if self.build is None:
            return True
        label = self.build.description
        support = builds.support(self.build, term)
        if support == "yes":
            return True
        if support == "unsure":
            doubt = "is not in every image of" if self.build.is_fully_known else "arrived at about the time of"
            self._add("note", path, f"{subject} {doubt} {label}, which may refuse it", support)
            return True
        message = f"{subject} is unknown to {label}"
        if support == "removed":
            message += ", which no longer has it"
            message += f"; use {SUCCESSORS[term]}" if term in SUCCESSORS else ""
        self._add("error", path, message, support)
        return False

    def _add(self, severity: Severity, path: Path, message: str, mismatch: Mismatch | None = None) -> None:
        if path:
            message = f"{_spell(path)}: {message}"
        self.problems.append(Problem(severity, message, self.document.line(path), mismatch))


def _spell(path: Path) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return "".join(steps).lstrip(".")
