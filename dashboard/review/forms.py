"""What a review is asked for: some pools, and a range."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from django import forms

from dashboard import times
from dashboard.access.reader import Reader
from dashboard.forms import RangeForm, cleaned
from dashboard.snapshot import Snapshot
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.spans import Span
from pools.errors import BadInput, Unavailable
from pools.facts import PoolKey

USUAL_RANGE = "7d"
PRESETS = ("1h", "6h", "24h", "7d", "30d")

_LONGEST_NAME = 253


@dataclass(frozen=True, slots=True)
class Choice:
    """The pools that a review is of. What is empty is not narrowed."""

    namespace: str = ""
    name: str = ""

    def key_in(self, cluster: str) -> PoolKey | None:
        return PoolKey(self.namespace, self.name, cluster) if self.namespace and self.name else None

    def covers(self, key: PoolKey) -> bool:
        return self.namespace in ("", key.namespace) and self.name in ("", key.name)

    def present(self, reader: Reader) -> Snapshot:
        """The viewer's cluster now. Raises Unavailable while there is no telling which pools exist."""
        present = reader.snapshot()
        if not present.pools and present.is_unread(self.namespace):
            unread = present.cluster or "Kubernetes"
            raise Unavailable(f"which pools exist is not known, because {unread} has not been read")
        return present

    def pools(self, reader: Reader) -> list[Assessment]:
        """Those that exist now."""
        return [pool for key, pool in sorted(self.present(reader).pools.items()) if self.covers(key)]


@dataclass(frozen=True, slots=True)
class Question:
    """It holds the range as it was typed, so that "the last 7 days" stays the same question as time passes."""

    choice: Choice
    length: str = USUAL_RANGE
    start: str = ""
    end: str = ""
    cluster: str = ""

    def span(self, now: float, earliest: float = 0, rounded_to: float = times.SHARED_SECONDS) -> Span:
        """One that ends now is moved back to a round time, so that what is read for it serves again."""
        present = now - now % rounded_to
        asked = RangeForm({"range": self.length, "from": self.start, "to": self.end or str(present)}).span(
            now, earliest if self.length == USUAL_RANGE else 0
        )
        if asked.start >= now:
            raise BadInput(f"The range starts in the future; it is now {times.iso(now)}")
        if min(asked.end, now) - asked.start < times.SHORTEST_REVIEW_SECONDS:
            raise BadInput("A review needs a range of two minutes at least")
        return Span(asked.start, min(asked.end, now))

    def span_in(self, reader: Reader) -> Span:
        return self.span(reader.now(), reader.earliest)

    def query(self) -> dict[str, str]:
        """The parameters that ask it again."""
        length = "" if self.start or self.length == USUAL_RANGE else self.length
        every = {"cluster": self.cluster, "namespace": self.choice.namespace, "name": self.choice.name, "range": length}
        return {name: value for name, value in (every | {"from": self.start, "to": self.end}).items() if value}


def _text_field(name: str) -> forms.CharField:
    too_long = f"The {name} may have {_LONGEST_NAME} characters at most"
    return forms.CharField(required=False, max_length=_LONGEST_NAME, error_messages={"max_length": too_long})


class ReviewForm(forms.Form):
    """A review's query. `since` and `until` are the command's names for `range` and `to`."""

    def __init__(self, query: Mapping[str, Any]) -> None:
        super().__init__(query)
        for name in ("cluster", "namespace", "name", "range", "since", "from", "to", "until", "at"):
            self.fields[name] = _text_field(name)

    def question(self, now: float) -> Question:
        """Raises BadInput."""
        given = cleaned(self)
        length = given["range"] or given["since"] or USUAL_RANGE
        end = given["to"] or given["until"] or given["at"]
        asked = Question(Choice(given["namespace"], given["name"]), length, given["from"], end, given["cluster"])
        asked.span(now)
        return asked
