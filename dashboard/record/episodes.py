"""Keeps one open episode for each finding, through restarts and through outages of its sources."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from django.db.models.functions import Greatest

from dashboard.models import FindingEpisode
from dashboard.record import archive
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.diagnosis.episodes import Course, Episode, StoredFinding
from flowcontrol.diagnosis.findings import Effect, Finding

Write = Callable[[], None]

# A Prometheus that has just come back may take this long to scrape each EPP again.
_FIRST_SCRAPE_SECONDS = 75


class _Key(NamedTuple):
    pool_uid: str
    code: str


@dataclass(frozen=True, slots=True)
class _Open:
    row_id: int
    course: Course
    """As it is stored."""
    left_at: float | None = None
    """When an earlier recorder last confirmed it; None once this one has seen it."""

    @property
    def known(self) -> Course:
        return self.course if self.left_at is None else self.course.lost_sight(self.left_at)


class OpenEpisodes:
    """The open episodes of one cluster. It plans their writes, and the writer makes them in its transaction."""

    def __init__(self, source: str, now: float) -> None:
        self._source = source
        rows = FindingEpisode.objects.filter(source=source, is_open=True)
        rows.filter(end__lt=now - archive.LONGEST_ABSENCE_SECONDS).update(is_open=False)
        whole = filter(archive.is_whole, rows)
        self._open = {_Key(row.uid, row.code): _Open(row.pk, archive.course_of(row), row.end) for row in whole}
        self._watched: set[str] = set()
        self._outage_at = 0.0

    def writes(self, pools: Mapping[str, Assessment], now: float, *, is_outage: bool, refresh: bool) -> list[Write]:
        """What brings the rows into step with the pools, which come by UID.

        `is_outage` says that Prometheus is down. A summary changes with every sample, so it waits for a `refresh`.
        """
        if is_outage:
            self._outage_at = now
        findings = {_Key(uid, finding.code): finding for uid, pool in pools.items() for finding in pool.findings}
        writes: list[Write] = []
        for key, episode in self._open.items():
            # This replica may know nothing of what another one left open.
            is_unchecked = is_outage and episode.left_at is not None and key.pool_uid in pools
            if key not in findings and not is_unchecked:
                writes.append(partial(self._close, key, now))
            elif key not in findings and episode.known != episode.course:
                writes.append(partial(self._store, key, replace(episode, course=episode.known)))
        for key, finding in findings.items():
            writes += self._follow(key, finding, pools[key.pool_uid], now, refresh=refresh)
        self._watched = set(pools)
        return writes

    def _follow(self, key: _Key, finding: Finding, pool: Assessment, now: float, *, refresh: bool) -> list[Write]:
        episode = self._open.get(key)
        if episode is None:
            # That is the outage's doing, and no news about the pool.
            if Effect.NO_METRICS in finding.effects and now - self._outage_at < _FIRST_SCRAPE_SECONDS:
                return []
            return [partial(self._raise, finding, pool, now, was_watched=key.pool_uid in self._watched)]
        if _began_anew(finding, episode):
            close = partial(self._close, key, finding.since.time or now)
            return [close, partial(self._raise, finding, pool, now, was_watched=False)]
        course = episode.known.followed(finding, pool.last_known.get(key.code), now)
        stored = episode.course
        is_urgent = episode.left_at is not None or course.gaps != stored.gaps or _grade(course) != _grade(stored)
        if is_urgent or (refresh and course != stored):
            return [partial(self._store, key, _Open(episode.row_id, course))]
        return []

    def _raise(self, finding: Finding, pool: Assessment, now: float, *, was_watched: bool) -> None:
        facts = pool.facts
        course = Course(StoredFinding.from_finding(finding))
        row = FindingEpisode.objects.create(
            source=self._source,
            uid=facts.uid,
            namespace=facts.namespace,
            name=facts.name,
            start=now,
            end=now,
            code=finding.code,
            severity=finding.severity,
            # PostgreSQL stores no NUL, and a summary may quote the cluster.
            summary=finding.summary.replace("\0", ""),
            since=Episode.beginning(finding, now, was_watched=was_watched).since,
            course=_as_text(course),
        )
        self._open[_Key(facts.uid, finding.code)] = _Open(row.pk, course)

    def _store(self, key: _Key, episode: _Open) -> None:
        FindingEpisode.objects.filter(pk=episode.row_id).update(course=_as_text(episode.course))
        self._open[key] = episode

    def _close(self, key: _Key, end: float) -> None:
        episode = self._open.pop(key)
        course = _as_text(episode.known.regained_sight(end))
        # The clock may have been set back since it was raised.
        FindingEpisode.objects.filter(pk=episode.row_id).update(
            end=Greatest("start", end), is_open=False, course=course
        )


def _grade(course: Course) -> tuple[str, str | None]:
    """What an alert goes by."""
    return course.latest.severity, course.latest.caused_by


def _began_anew(finding: Finding, episode: _Open) -> bool:
    """Whether the finding dates from the time when no recorder ran."""
    since = finding.since
    return episode.left_at is not None and not since.earlier and (since.time or 0) > episode.left_at


def _as_text(course: Course) -> str:
    return archive.COURSE.dump_json(course).decode()
