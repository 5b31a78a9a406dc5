"""Reads the little of the record that a review needs. Whole timelines of a fleet over days would be far too much."""

from collections import defaultdict
from collections.abc import Sequence

from django.db import Error as DatabaseError
from django.db.models import Max, Q

from dashboard.models import FindingEpisode, Revision
from dashboard.storage import archive, database, revisions
from dashboard.storage.provenance import Provenance
from flowcontrol.history.episodes import Episode
from flowcontrol.review import harm
from flowcontrol.review.incidents import Outline
from flowcontrol.spans import Span
from pools.facts import PoolFacts, PoolKey


def during(provenance: Provenance, current: Sequence[PoolFacts], span: Span, key: PoolKey | None) -> list[Outline]:
    """The current pools, and those that existed in the span and are gone. With no working database, no record."""
    ours = provenance.rows(current) & archive.during(span)
    if key:
        ours &= Q(namespace=key.namespace, name=key.name)
    told: dict[PoolKey, list[Episode]] = {}
    gone: dict[PoolKey, tuple[PoolFacts, float]] = {}
    try:
        if database.exists():
            told, gone = _harms(provenance, ours), _gone(provenance, ours, {facts.key for facts in current})
    except DatabaseError as error:
        archive.warn_unreadable("incidents come from Prometheus alone", error)
    pools = [*((facts, None) for facts in current), *gone.values()]
    return [Outline(facts, tuple(told.get(facts.key, ())), deleted) for facts, deleted in pools]


def _harms(provenance: Provenance, ours: Q) -> dict[PoolKey, list[Episode]]:
    rows = FindingEpisode.objects.filter(ours).order_by("start")
    found = defaultdict(list)
    for row in filter(archive.is_whole, rows):
        episode = archive.episode_of(row)
        if harmful := harm.on_record(episode, known_until=row.end + revisions.GRACE_SECONDS):
            found[provenance.key_of(row)].append(harmful)
    return found


def _gone(provenance: Provenance, ours: Q, existing: set[PoolKey]) -> dict[PoolKey, tuple[PoolFacts, float]]:
    """The last facts of each pool that no longer exists, and when they last held."""
    lasts = Revision.objects.filter(ours).values_list("namespace", "name").annotate(last=Max("pk"))
    row_ids = [last for namespace, name, last in lasts if PoolKey(namespace, name, provenance.cluster) not in existing]
    found = revisions.last_entries(Revision.objects.filter(pk__in=row_ids))
    return {provenance.key_of(head): (provenance.own(entry.facts), head.end) for head, entry in found}
