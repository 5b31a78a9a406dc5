"""Adds to a snapshot what only the process knows of its sources: where Prometheus is, and how each of them does."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from dashboard.snapshot import Fleet, Snapshot
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.diagnosis.rules import metrics
from flowcontrol.prometheus import doctor
from pools.facts import PoolKey
from pools.health import Health

_OBJECTS_UNREAD = "Kubernetes cannot be read, so the pool's pods, routes and config may have changed."


def added(snapshot: Snapshot, prometheus_address: str, database: Health | None) -> Snapshot:
    prometheus = _prometheus(snapshot, prometheus_address)
    sources = replace(snapshot.sources, prometheus=prometheus, database=database)
    return replace(snapshot, pools=_doubted_if_unread(snapshot), sources=sources)


def _doubted_if_unread(snapshot: Snapshot) -> Mapping[PoolKey, Assessment]:
    """A pool whose objects are no longer followed may have lost its pods, its route or its config, and is not ok."""
    sources = snapshot.sources
    is_all_unread = sources.kubernetes.state in ("down", "unconfigured") or sources.pool_api == "forbidden"
    if snapshot.at is not None or not (is_all_unread or sources.refused_namespaces):
        return snapshot.pools
    pools = dict(snapshot.pools)
    for key, pool in snapshot.pools.items():
        if is_all_unread or key.namespace in sources.refused_namespaces:
            doubt = f"{_OBJECTS_UNREAD} {pool.coverage.doubt}".strip()
            pools[key] = replace(pool, coverage=replace(pool.coverage, doubt=doubt))
    return pools


def _prometheus(snapshot: Snapshot, address: str) -> Health:
    health = replace(snapshot.sources.prometheus, address=address)
    if health.state == "down":
        return replace(health, step=doctor.how_to_reach(address))
    if health.state == "partial":
        return replace(health, step=doctor.WHEN_PARTIAL)
    # The past is read one namespace at a time, which says nothing of Prometheus as a whole.
    if health.state == "ok" and snapshot.at is None and _has_no_epp_series(snapshot):
        detail = "it has no series from any EPP that Poolwatch watches, so it is likely the wrong one"
        return replace(health, detail=detail, step=metrics.WRONG_PROMETHEUS_STEP)
    return health


def _has_no_epp_series(snapshot: Snapshot) -> bool:
    entries = {finding.runbook for pool in snapshot.pools.values() for finding in pool.findings}
    # One pool that is known there clears Prometheus of the suspicion.
    return metrics.EMPTY_PROMETHEUS in entries and metrics.NO_SCRAPE not in entries


@dataclass(frozen=True, slots=True)
class _Noticed:
    published: Snapshot
    database: Health | None
    shown: Snapshot


class SourceNotices:
    """A cluster's snapshot with its notices. It stays one object until either changes, which renders rely on."""

    def __init__(
        self,
        published: Callable[[], Snapshot],
        prometheus_address: str,
        shares_series_with: tuple[str, ...],
        database: Callable[[], Health | None],
    ) -> None:
        self._published = published
        self._prometheus_address = prometheus_address
        self._shares_series_with = shares_series_with
        self._database = database
        self._last: _Noticed | None = None

    def latest(self) -> Snapshot:
        """Any thread may ask."""
        published = self._published()
        database = self._database()
        last = self._last
        if last is None or last.published is not published or last.database != database:
            shown = added(published, self._prometheus_address, database)
            shown = replace(shown, sources=replace(shown.sources, shares_series_with=self._shares_series_with))
            last = _Noticed(published, database, shown)
            self._last = last
        return last.shown


class LatestFleet:
    """The latest snapshots of all clusters. It too stays one object until one of them changes."""

    def __init__(self, clusters: Sequence[Callable[[], Snapshot]]) -> None:
        self._clusters = clusters
        self._last = Fleet({})

    def latest(self) -> Fleet:
        """Any thread may ask."""
        snapshots = [latest() for latest in self._clusters]
        fleet = self._last
        if any(fleet.clusters.get(snapshot.cluster) is not snapshot for snapshot in snapshots):
            fleet = self._last = Fleet.from_snapshots(snapshots)
        return fleet
