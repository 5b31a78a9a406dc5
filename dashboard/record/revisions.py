"""Reads revisions, each a full copy of a pool's facts and the changes that followed. It skips damaged rows."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from django.db.models import QuerySet
from pydantic import TypeAdapter, ValidationError

from dashboard.models import Change, Revision
from dashboard.record import faults
from dashboard.record.differences import FACTS, Difference, Draft
from flowcontrol.history.timeline import Entry
from pools.facts import ModelPod, PoolFacts

CONFIRM_SECONDS = 20
"""How often the recorder confirms that open rows still hold."""
GRACE_SECONDS = 3 * CONFIRM_SECONDS
"""How long an open row is believed after it was last confirmed, which covers a restart."""

DIFFERENCES = TypeAdapter(tuple[Difference, Difference])
"""A change's own difference, and that of the change before it, which makes up for that row if it is damaged."""

# Few queries for a fleet, and little that is read in vain for one large pool.
_BATCH = 20

SharedPods = dict[ModelPod, ModelPod]
"""One object for all equal pods of the copies that are read together."""


class Head(NamedTuple):
    """A revision without its facts."""

    pk: int
    namespace: str
    name: str
    start: float
    end: float
    is_open: bool

    @property
    def believed_until(self) -> float:
        if not self.is_open:
            return self.end
        return max(self.end, min(self.end + GRACE_SECONDS, faults.recorded_until()))


class _ChangeRow(NamedTuple):
    pk: int
    time: float
    text: str


@dataclass(frozen=True, slots=True)
class Stored:
    """A revision as the database holds it."""

    head: Head
    copy: str
    changes: Sequence[_ChangeRow] = ()

    @property
    def size(self) -> int:
        return len(self.copy) + sum(len(row.text) for row in self.changes)

    def first_facts(self, shared: SharedPods) -> PoolFacts | None:
        """None if the copy is damaged."""
        try:
            facts = FACTS.validate_json(self.copy)
        except ValidationError:
            faults.note_damage("revision", self.head.pk)
            return None
        return replace(facts, pods=tuple(map(shared.setdefault, facts.pods, facts.pods))) if facts.pods else facts

    def entries(self, start: float, end: float, shared: SharedPods) -> Iterator[Entry]:
        """The pool's states between two times, oldest first."""
        for since, until, draft in self._states(shared):
            if since > end:
                return
            if until >= start:
                yield Entry(since, until, draft.facts())

    def last_entry(self) -> Entry | None:
        """The last state that can be told. It ends early if damage hides what came after."""
        states = list(self._states({}))
        if not states:
            return None
        since, until, draft = states[-1]
        return Entry(since, until, draft.facts())

    def _states(self, shared: SharedPods) -> Iterator[tuple[float, float, Draft]]:
        """From when and until when each state held. The draft is one object, which moves on with each."""
        facts = self.first_facts(shared)
        if facts is None:
            return
        draft = Draft(facts)
        since = self.head.start
        for index, row in enumerate(self.changes):
            if not isinstance(row.time, float):
                faults.note_damage("change", row.pk)
                yield since, since, draft
                return
            # The clock may have been set back.
            until = max(since, row.time)
            yield since, until, draft
            if not _apply(draft, self.changes[index : index + 2]):
                return
            since = until
        yield since, max(since, self.head.believed_until), draft


def _apply(draft: Draft, row_and_next: Sequence[_ChangeRow]) -> bool:
    """Applies a change from its own row, or else from the next one. False if neither tells it."""
    for place, row in enumerate(row_and_next):
        try:
            draft.apply(DIFFERENCES.validate_json(row.text)[place])
        except ValueError:
            faults.note_damage("change", row.pk)
        else:
            return True
    return False


def heads(rows: QuerySet[Revision]) -> list[Head]:
    """Oldest first."""
    found = []
    for head in map(Head._make, rows.values_list(*Head._fields)):
        if isinstance(head.start, float) and isinstance(head.end, float) and math.isfinite(head.start + head.end):
            found.append(head)
        else:
            faults.note_damage("revision", head.pk)
    return sorted(found, key=lambda head: (head.start, head.pk))


def read(wanted: Sequence[Head], *, with_changes: bool = True) -> Iterator[Stored]:
    """In the given order, less any that have been swept meanwhile. It asks the database as it goes."""
    for first in range(0, len(wanted), _BATCH):
        batch = wanted[first : first + _BATCH]
        row_ids = [head.pk for head in batch]
        # The changes come first, so that a sweep in between cannot leave a copy that seems never to have changed.
        changes = _changes_of(row_ids) if with_changes else {}
        copies = dict(Revision.objects.filter(pk__in=row_ids).values_list("pk", "facts"))
        yield from (Stored(head, copies[head.pk], changes.get(head.pk, ())) for head in batch if head.pk in copies)


def last_entries(rows: QuerySet[Revision]) -> Iterator[tuple[Head, Entry]]:
    """The last state of each revision that can be read."""
    for stored in read(heads(rows)):
        if entry := stored.last_entry():
            yield stored.head, entry


def _changes_of(revision_ids: list[int]) -> dict[int, list[_ChangeRow]]:
    rows = Change.objects.filter(revision__in=revision_ids).order_by("revision", "pk")
    found = defaultdict(list)
    for revision_id, *row in rows.values_list("revision", "pk", "time", "differences"):
        found[revision_id].append(_ChangeRow._make(row))
    return found
