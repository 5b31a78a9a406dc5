"""What a review is asked for: some pools, and a range."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from dashboard import times
from dashboard.review.choice import Choice
from flowcontrol.spans import Span
from pools.errors import BadInput

USUAL_RANGE = "7d"
PRESETS = ("1h", "6h", "24h", "7d", "30d")

_SHORTEST_RANGE_SECONDS = 120
_LONGEST_NAME = 253


@dataclass(frozen=True, slots=True)
class Question:
    """It holds the range as it was typed, so that "the last 7 days" stays the same question as time passes."""

    choice: Choice
    length: str = USUAL_RANGE
    start: str = ""
    end: str = ""
    cluster: str = ""

    @classmethod
    def of(cls, query: Mapping[str, object], now: float) -> Self:
        """`since` and `until` are the command's names for `range` and `to`. Raises BadInput."""

        def first(*names: str) -> str:
            return next((str(query[name]).strip() for name in names if query.get(name)), "")

        choice = Choice(first("namespace")[:_LONGEST_NAME], first("name")[:_LONGEST_NAME])
        length = first("range", "since") or USUAL_RANGE
        asked = cls(choice, length, first("from"), first("to", "until", "at"), first("cluster"))
        asked.span(now)
        return asked

    def span(self, now: float, rounded_to: float = times.SHARED_SECONDS) -> Span:
        """One that ends now is moved back to a round time, so that what is read for it serves again."""
        present = now - now % rounded_to
        asked = times.parse_range({"range": self.length, "from": self.start, "to": self.end or present}, now)
        if asked.start >= now:
            raise BadInput(f"The range starts in the future; it is now {times.iso(now)}")
        if min(asked.end, now) - asked.start < _SHORTEST_RANGE_SECONDS:
            raise BadInput("A review needs a range of two minutes at least")
        return Span(asked.start, min(asked.end, now))

    def query(self) -> dict[str, str]:
        """The parameters that ask it again."""
        length = "" if self.start or self.length == USUAL_RANGE else self.length
        every = {"cluster": self.cluster, "namespace": self.choice.namespace, "name": self.choice.name, "range": length}
        return {name: value for name, value in (every | {"from": self.start, "to": self.end}).items() if value}
