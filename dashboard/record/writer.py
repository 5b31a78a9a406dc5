"""Keeps the record's open rows in step with the fleet: one revision for each pool, one episode for each finding."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from django.db import transaction

from dashboard.models import Change, FindingEpisode, Revision
from dashboard.record import differences, faults, revisions
from dashboard.record.differences import Difference
from dashboard.record.episodes import OpenEpisodes
from dashboard.record.provenance import Provenance
from dashboard.snapshot import Snapshot
from flowcontrol.diagnosis.assess import Assessment
from pools.facts import PoolFacts

_MODELS = (Revision, FindingEpisode)
# A revision takes changes up to this multiple of its copy's size. So copies are at most a third of a busy pool's
# record, and reading any moment costs a few copies' worth.
_CHANGES_PER_COPY = 2
# A revision is deleted whole, so this is how much longer than the retention a change may be kept.
_LONGEST_CHANGING_SECONDS = 86_400


@dataclass(frozen=True, slots=True)
class _OpenRevision:
    row_id: int
    start: float
    facts: PoolFacts
    """As they are after its changes."""
    room: int = 0
    """How many more characters of changes it takes. One that an earlier recorder opened takes none."""
    last: Difference = field(default_factory=Difference)
    known_until: float = math.inf
    """For one that is carried on: if its pool is found changed, it ends no later than this."""

    @property
    def is_damaged(self) -> bool:
        return faults.is_damaged("revision", self.row_id)


class RecordWriter:
    """The open rows of one cluster. It remembers them, so a fleet that has not changed costs no query.

    After a database error its memory may be wrong: make a new one.
    """

    def __init__(self, provenance: Provenance, now: float) -> None:
        """Carries on the open rows, but closes those that nobody has confirmed lately, or that are dated ahead."""
        source = provenance.source
        self._source = source
        self._confirmed_at = 0.0
        for model in _MODELS:
            # The cluster may have been given another name since.
            model.objects.filter(provenance.rows(), is_open=True).exclude(source=source).update(source=source)
            model.objects.filter(source=source, is_open=True, end__gt=now + revisions.GRACE_SECONDS).update(
                is_open=False
            )
        self._revisions = _carried_on(source, now)
        self._episodes = OpenEpisodes(source, now)

    def carries_on(self, source: str, now: float) -> bool:
        """Whether writing now would continue these rows, and not claim a stretch that nobody saw."""
        return source == self._source and abs(now - self._confirmed_at) <= revisions.GRACE_SECONDS

    def write(self, snapshot: Snapshot, now: float) -> None:
        """Writes, in one transaction, how the snapshot differs from the open rows."""
        pools = {pool.facts.uid: pool for pool in snapshot.pools.values()}
        revised = self._revised(pools)
        confirming = now - self._confirmed_at >= revisions.CONFIRM_SECONDS
        is_outage = snapshot.sources.prometheus.state == "down"
        episode_writes = self._episodes.writes(pools, now, is_outage=is_outage, refresh=confirming)
        if not (revised or episode_writes or confirming):
            return
        with transaction.atomic():
            ended = [uid for uid in revised if uid not in pools or not self._add_change(pools[uid].facts, now)]
            self._close_revisions(ended, now)
            for uid in ended:
                if uid in pools:
                    self._open_revision(pools[uid].facts, now)
            for write in episode_writes:
                write()
            if confirming:
                self._confirm(now)

    def _revised(self, pools: Mapping[str, Assessment]) -> list[str]:
        """The UIDs of the pools that are gone, new or changed."""
        revised = [uid for uid in self._revisions if uid not in pools]
        for uid, pool in pools.items():
            revision = self._revisions.get(uid)
            if revision is None or revision.is_damaged or not self._is_current(revision, pool.facts):
                revised.append(uid)
        return revised

    def _is_current(self, revision: _OpenRevision, facts: PoolFacts) -> bool:
        """It takes on facts that equal its own, so that the next look need not compare them again."""
        if revision.facts is facts:
            return True
        if revision.facts != facts:
            return False
        self._revisions[facts.uid] = replace(revision, facts=facts, known_until=math.inf)
        return True

    def _add_change(self, facts: PoolFacts, now: float) -> bool:
        """False if these facts need a new revision instead."""
        revision = self._revisions.get(facts.uid)
        if revision is None or revision.is_damaged or now - revision.start > _LONGEST_CHANGING_SECONDS:
            return False
        if differences.setup_of(revision.facts) != differences.setup_of(facts):
            return False
        difference = differences.between(revision.facts, facts)
        if difference is None:
            return False
        text = revisions.DIFFERENCES.dump_json((difference, revision.last), exclude_defaults=True).decode()
        if len(text) > revision.room:
            return False
        Change.objects.create(revision_id=revision.row_id, time=now, differences=text)
        self._revisions[facts.uid] = replace(revision, facts=facts, room=revision.room - len(text), last=difference)
        return True

    def _close_revisions(self, uids: list[str], now: float) -> None:
        row_ids_by_end = defaultdict(list)
        for uid in uids:
            if revision := self._revisions.pop(uid, None):
                row_ids_by_end[min(now, revision.known_until)].append(revision.row_id)
        for end, row_ids in row_ids_by_end.items():
            Revision.objects.filter(pk__in=row_ids).update(end=end, is_open=False)

    def _open_revision(self, facts: PoolFacts, now: float) -> None:
        row = Revision.objects.create(
            source=self._source,
            uid=facts.uid,
            namespace=facts.namespace,
            name=facts.name,
            start=now,
            end=now,
            facts=differences.FACTS.dump_json(facts).decode(),
        )
        self._revisions[facts.uid] = _OpenRevision(row.pk, now, facts, room=_CHANGES_PER_COPY * len(row.facts))

    def _confirm(self, now: float) -> None:
        self._confirmed_at = now
        for model in _MODELS:
            model.objects.filter(source=self._source, is_open=True).update(end=now)


def _carried_on(source: str, now: float) -> dict[str, _OpenRevision]:
    """By UID, the open revisions that were confirmed lately and can be read to their end. It closes the others."""
    rows = Revision.objects.filter(source=source, is_open=True)
    rows.filter(end__lt=now - revisions.GRACE_SECONDS).update(is_open=False)
    carried = {}
    for head, entry in revisions.last_entries(rows):
        if entry.end >= head.believed_until:
            carried[entry.facts.uid] = _OpenRevision(head.pk, head.start, entry.facts, known_until=entry.end)
    unreadable = set(rows.values_list("pk", flat=True)) - {revision.row_id for revision in carried.values()}
    Revision.objects.filter(pk__in=unreadable).update(is_open=False)
    return carried
