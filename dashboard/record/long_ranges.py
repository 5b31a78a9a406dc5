"""Reads one pool's revisions at a bounded cost: the newest with every change, and older ones for their set-up."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, pairwise
from typing import NamedTuple

from dashboard.record import revisions
from dashboard.record.differences import setup_of
from dashboard.record.revisions import Head, SharedPods
from flowcontrol.history.timeline import Entry
from flowcontrol.spans import Span
from pools.facts import PoolFacts

# Reading in detail stops after the revision that passes either. An hour of one change a second is within both.
_MOST_ENTRIES = 4000
_MOST_BYTES = 16 * 1024 * 1024
# Of the older revisions, this many are read, and more wherever the set-up differs between two of them.
_SAMPLES = 100


class Read(NamedTuple):
    entries: list[Entry]
    """Oldest first."""
    detailed_from: float = 0
    """The time from which the entries hold every change."""


def read(heads: Sequence[Head], span: Span) -> Read:
    """The heads come oldest first."""
    shared: SharedPods = {}
    newest_first: list[list[Entry]] = []
    count = size = 0
    for stored in revisions.read(heads[::-1]):
        if count >= _MOST_ENTRIES or size >= _MOST_BYTES:
            older = heads[: heads.index(stored.head) + 1]
            entries = [*_outline(older, shared), *chain.from_iterable(reversed(newest_first))]
            return Read(entries, detailed_from=heads[len(older)].start)
        newest_first.append(list(stored.entries(span.start, span.end, shared)))
        count += len(newest_first[-1])
        size += stored.size
    return Read(list(chain.from_iterable(reversed(newest_first))))


def _outline(heads: Sequence[Head], shared: SharedPods) -> list[Entry]:
    """Entries for all the time on record. A revision that was not read has the facts of the last one that was."""
    sampled = _sample(heads, shared)
    entries: list[Entry] = []
    first = 0
    for following in [*sorted(sampled)[1:], len(heads)]:
        if facts := sampled[first]:
            entries += _unbroken_entries(heads[first:following], facts)
        first = following
    return entries


def _unbroken_entries(heads: Sequence[Head], facts: PoolFacts) -> list[Entry]:
    """One entry for each run of revisions without a break."""
    entries = [Entry(heads[0].start, heads[0].believed_until, facts)]
    for before, after in pairwise(heads):
        if after.start > before.believed_until:
            entries[-1] = replace(entries[-1], end=before.believed_until)
            entries.append(Entry(after.start, after.believed_until, facts))
    entries[-1] = replace(entries[-1], end=heads[-1].believed_until)
    return entries


def _sample(heads: Sequence[Head], shared: SharedPods) -> dict[int, PoolFacts | None]:
    """First facts by place in the list, or None for a damaged copy. Halving finds where each new set-up began."""

    def facts_at(place: int) -> PoolFacts | None:
        stored = next(revisions.read([heads[place]], with_changes=False), None)
        return stored.first_facts(shared) if stored else None

    places = sorted({*range(0, len(heads), len(heads) // _SAMPLES + 1), len(heads) - 1})
    sampled = {place: facts_at(place) for place in places}
    pending = list(pairwise(places))
    while pending:
        low, high = pending.pop()
        if high - low > 1 and not _are_set_up_alike(sampled[low], sampled[high]):
            middle = (low + high) // 2
            sampled[middle] = facts_at(middle)
            pending += [(low, middle), (middle, high)]
    return sampled


def _are_set_up_alike(one: PoolFacts | None, other: PoolFacts | None) -> bool:
    return one is not None and other is not None and setup_of(one) == setup_of(other)
