"""Reads the record back. Without a working database there is simply no record, and today's objects stand in."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import cast

from django.db import Error as DatabaseError
from django.db.models import Max, Min, Q, QuerySet
from pydantic import TypeAdapter, ValidationError

from dashboard.models import FindingEpisode, Revision
from dashboard.record import database, faults, long_ranges, revisions
from dashboard.record.long_ranges import Read
from dashboard.record.provenance import Provenance
from dashboard.record.revisions import GRACE_SECONDS, Head
from flowcontrol.diagnosis.episodes import Course, Episode, StoredFinding
from flowcontrol.diagnosis.findings import SEVERITIES, Severity, Since
from flowcontrol.diagnosis.memory import Memory, OpenFinding
from flowcontrol.history.timeline import Entry, Timeline
from flowcontrol.review import harm
from flowcontrol.review.incidents import Outline
from flowcontrol.spans import Span
from pools.facts import PoolFacts, PoolKey

LONGEST_ABSENCE_SECONDS = 3600
"""A finding that is still there after Poolwatch was away for no longer than this is the same incident."""

COURSE = TypeAdapter(Course)

logger = logging.getLogger(__name__)


def latest_facts(provenance: Provenance) -> list[PoolFacts]:
    """The facts of every pool as they were last recorded, under any address."""
    if not database.exists():
        return []
    try:
        rows = Revision.objects.filter(provenance.not_a_neighbours(), is_open=True)
        return [provenance.own(entry.facts) for _, entry in revisions.last_entries(rows)]
    except DatabaseError:
        return []


def open_findings(provenance: Provenance, recorded: Sequence[PoolFacts], now: float) -> dict[str, Memory]:
    """The findings that were open when the recorded pools were last watched, by the UID of their pool."""
    facts_by_uid = {facts.uid: facts for facts in recorded}
    lately = Q(is_open=True, end__range=(now - LONGEST_ABSENCE_SECONDS, now + GRACE_SECONDS))
    found: dict[str, dict[str, OpenFinding]] = defaultdict(dict)
    for row in filter(is_whole, FindingEpisode.objects.filter(provenance.rows(recorded) & lately)):
        course = course_of(row)
        if finding := course.latest.as_finding(row.code):
            last_at = course.unseen_since or row.end
            found[row.uid][row.code] = OpenFinding(finding, row.start, last_at, facts_by_uid.get(row.uid))
    return dict(found)


def is_whole(row: FindingEpisode) -> bool:
    """Whether a finding's own columns can be used. SQLite keeps a value of any type in any column."""
    times = (row.start, row.end, row.since or 0.0)
    texts = (row.code, row.summary, row.uid, row.namespace, row.name)
    has_times = all(isinstance(each, float) and math.isfinite(each) for each in times)
    if has_times and all(isinstance(each, str) for each in texts) and row.severity in SEVERITIES:
        return True
    faults.note_damage("finding", row.pk)
    return False


def course_of(row: FindingEpisode) -> Course:
    """An earlier release recorded only how the finding stood when it was raised. That also stands in for damage."""
    if course := _parsed_course(row.pk, row.course):
        return course
    since = Since(row.since or row.start, earlier=row.since is None)
    return Course(StoredFinding(cast(Severity, row.severity), row.summary, since))


def _parsed_course(row_id: int, text: str) -> Course | None:
    try:
        return COURSE.validate_json(text) if text else None
    except ValidationError:
        faults.note_damage("finding", row_id)
        return None


def timelines(
    provenance: Provenance, current: Sequence[PoolFacts], span: Span, key: PoolKey | None
) -> dict[PoolKey, Timeline]:
    """The timelines of the current pools, and of those that existed in the span and are gone. A key picks one pool."""
    ours = provenance.rows(current)
    if key:
        ours &= Q(namespace=key.namespace, name=key.name)
    recorded: dict[PoolKey, Read] = defaultdict(lambda: Read([]))
    episodes: dict[PoolKey, list[Episode]] = defaultdict(list)
    try:
        if database.exists():
            recorded.update(_read_during(provenance, ours, span))
            if key and (own := recorded[key].entries) and own[0].start > span.start:
                own[:0] = _last_before(ours, span, own[0].facts.uid)
            uncovered = [facts for facts in current if not _reaches(recorded[facts.key], span.end)]
            later = _first_after(ours, span, uncovered)
            if key and not current and not recorded[key].entries:
                later = _of_a_deleted_pool(ours, span)
            for head, entry in later:
                recorded[provenance.key_of(head)].entries.append(entry)
            rows = FindingEpisode.objects.filter(ours & during(span)).order_by("start")
            for row in filter(is_whole, rows):
                episodes[provenance.key_of(row)].append(episode_of(row))
    except DatabaseError as error:
        warn_unreadable("today's objects stand in", error)
    latest = {pool: provenance.own(read.entries[-1].facts) for pool, read in recorded.items() if read.entries}
    latest |= {facts.key: facts for facts in current}
    found = {}
    for pool, facts in latest.items():
        entries = tuple(Entry(each.start, each.end, provenance.own(each.facts)) for each in recorded[pool].entries)
        found[pool] = Timeline(facts, entries, tuple(episodes[pool]), recorded[pool].detailed_from)
    return found


def during(span: Span) -> Q:
    # The outer bound on the end is what an index can serve.
    not_over = Q(end__gte=span.start - GRACE_SECONDS) & (Q(end__gte=span.start) | Q(is_open=True))
    return Q(start__lte=span.end) & not_over


def _read_during(provenance: Provenance, ours: Q, span: Span) -> Iterator[tuple[PoolKey, Read]]:
    by_pool: dict[tuple[str, str], list[Head]] = defaultdict(list)
    for head in revisions.heads(Revision.objects.filter(ours & during(span))):
        by_pool[head.namespace, head.name].append(head)
    # Most pools of a fleet have one revision, and those share their queries.
    for stored in revisions.read([heads[0] for heads in by_pool.values() if len(heads) == 1]):
        yield provenance.key_of(stored.head), Read(list(stored.entries(span.start, span.end, {})))
    for heads in by_pool.values():
        if len(heads) > 1:
            yield provenance.key_of(heads[0]), long_ranges.read(heads, span)


def _last_before(ours: Q, span: Span, uid: str) -> list[Entry]:
    """For a span that starts in a break of the record: what changed meanwhile shows only against this."""
    lately = Q(uid=uid, end__range=(span.start - LONGEST_ABSENCE_SECONDS, span.start), is_open=False)
    return [entry for _, entry in revisions.last_entries(Revision.objects.filter(ours & lately).order_by("-end")[:1])]


def _reaches(read: Read, time: float) -> bool:
    return bool(read.entries) and read.entries[-1].end >= time


def _first_after(ours: Q, span: Span, pools: Sequence[PoolFacts]) -> list[tuple[Head, Entry]]:
    """Where nothing was recorded, the next revision stands in better than today's objects do."""
    later = Revision.objects.filter(ours & _after(span), uid__in=[facts.uid for facts in pools])
    return _first_entries(Revision.objects.filter(pk__in=later.values("uid").annotate(first=Min("pk")).values("first")))


def _of_a_deleted_pool(ours: Q, span: Span) -> list[tuple[Head, Entry]]:
    """Its first revision after the span, if it existed by then. Prometheus may know more of it than the record does."""
    first = _first_entries(Revision.objects.filter(ours & _after(span)).order_by("start")[:1])
    return [(head, entry) for head, entry in first if (entry.facts.created or head.start) <= span.end]


def _after(span: Span) -> Q:
    return Q(start__gt=span.end, end__gt=span.end)


def _first_entries(rows: QuerySet[Revision]) -> list[tuple[Head, Entry]]:
    return [
        (stored.head, entry)
        for stored in revisions.read(revisions.heads(rows))
        for entry in stored.entries(stored.head.start, stored.head.start, {})
    ]


def episode_of(row: FindingEpisode) -> Episode:
    return Episode(
        code=row.code,
        severity=cast(Severity, row.severity),
        summary=row.summary,
        raised=row.start,
        cleared=None if row.is_open else row.end,
        since=row.since,
        course=_parsed_course(row.pk, row.course),
    )


def warn_unreadable(consequence: str, error: Exception) -> None:
    step = "After an upgrade, start `serve` or run `poolwatch migrate` first"
    logger.warning("The record cannot be read, so %s: %s. %s", consequence, error, step)


def outlines(provenance: Provenance, current: Sequence[PoolFacts], span: Span, key: PoolKey | None) -> list[Outline]:
    """The current pools, and those that existed in the span and are gone. With no working database, no record."""
    ours = provenance.rows(current) & during(span)
    if key:
        ours &= Q(namespace=key.namespace, name=key.name)
    told: dict[PoolKey, list[Episode]] = {}
    gone: dict[PoolKey, tuple[PoolFacts, float]] = {}
    try:
        if database.exists():
            told, gone = _harms(provenance, ours), _gone(provenance, ours, {facts.key for facts in current})
    except DatabaseError as error:
        warn_unreadable("incidents come from Prometheus alone", error)
    pools = [*((facts, None) for facts in current), *gone.values()]
    return [Outline(facts, tuple(told.get(facts.key, ())), deleted) for facts, deleted in pools]


def _harms(provenance: Provenance, ours: Q) -> dict[PoolKey, list[Episode]]:
    rows = FindingEpisode.objects.filter(ours).order_by("start")
    found = defaultdict(list)
    for row in filter(is_whole, rows):
        episode = episode_of(row)
        if harmful := harm.on_record(episode, known_until=row.end + revisions.GRACE_SECONDS):
            found[provenance.key_of(row)].append(harmful)
    return found


def _gone(provenance: Provenance, ours: Q, existing: set[PoolKey]) -> dict[PoolKey, tuple[PoolFacts, float]]:
    """The last facts of each pool that no longer exists, and when they last held."""
    lasts = Revision.objects.filter(ours).values_list("namespace", "name").annotate(last=Max("pk"))
    row_ids = [last for namespace, name, last in lasts if PoolKey(namespace, name, provenance.cluster) not in existing]
    found = revisions.last_entries(Revision.objects.filter(pk__in=row_ids))
    return {provenance.key_of(head): (provenance.own(entry.facts), head.end) for head, entry in found}
