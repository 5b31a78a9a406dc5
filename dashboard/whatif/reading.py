"""The saturation that the panel works at, and what kind of figure it is."""

from dataclasses import dataclass
from typing import Literal

from dashboard.forms import cleaned
from dashboard.whatif.forms import SaturationForm
from dashboard.whatif.panel import Panel
from flowcontrol import words

Kind = Literal["typed", "current", "old", "unknown", "example"]

_EXAMPLE_SATURATION = 0.7
"""Shown where there is no live reading: high enough that a typical policy holds a band back."""
_MARKS: dict[Kind, str] = {"old": "last known", "example": "example"}


@dataclass(frozen=True, slots=True)
class Reading:
    """A saturation with its kind, so that no part of the page can show one kind as another."""

    kind: Kind
    value: float | None = None
    sampled_at: float | None = None

    @property
    def text(self) -> str:
        return "" if self.value is None else words.level(self.value)

    @property
    def mark(self) -> str:
        """What stands beside a value that is neither current nor typed."""
        return _MARKS.get(self.kind, "")

    @property
    def field(self) -> str:
        """What the saturation field holds while it follows the pool."""
        return self.text if self.kind == "current" else ""

    @property
    def placeholder(self) -> str:
        if self.value is None:
            return "unknown"
        return f"{self.text} {self.mark}".strip()


def shown(panel: Panel) -> Reading:
    """The typed saturation, or else the pool's. Raises BadInput if it is mistyped."""
    typed = cleaned(SaturationForm(panel.given))["saturation"]
    return of_pool(panel) if typed is None else Reading("typed", typed)


def of_pool(panel: Panel) -> Reading:
    """The pool's saturation. An example stands in only where no pool is chosen."""
    if panel.pool is None:
        return Reading("example", _EXAMPLE_SATURATION)
    status = panel.pool.status
    if status.saturation is None:
        return Reading("unknown")
    is_current = status.fresh and panel.sources.prometheus.state != "down"
    return Reading("current" if is_current else "old", status.saturation, status.sampled_at)
