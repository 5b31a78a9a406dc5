"""One look at the fleet, for a command that does not keep watching."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from dashboard.access.reader import Reader, Shared
from dashboard.access.rights import AllRights
from dashboard.access.viewer import Viewer
from dashboard.record import database
from dashboard.snapshot import Fleet, Snapshot, Sources
from dashboard.sources import notices, travel
from dashboard.sources.connect import Opened
from dashboard.sources.recording import Recording
from pools.health import Health

Item = TypeVar("Item")
Value = TypeVar("Value")


def side_by_side(work: Callable[[Item], Value], clusters: Sequence[Item]) -> list[Value]:
    """Does the work for all clusters at once, so that the timeouts of dead ones do not add up."""
    if len(clusters) == 1:
        return [work(clusters[0])]
    outcomes = [database.start_thread(partial(work, cluster)) for cluster in clusters]
    return [outcome.result() for outcome in outcomes]


def read(clusters: Sequence[Opened], at: float | None) -> Fleet:
    """The fleet at a time. With none, a cluster is read as it is now, and a recording at its end."""
    return Fleet.from_snapshots(side_by_side(partial(_read, at), clusters))


def _read(at: float | None, opened: Opened) -> Snapshot:
    source = opened.source
    if isinstance(source, Recording):
        return travel.snapshot_at(source, at or source.capture.end, None, Sources())
    source.read_once()
    if at:
        return travel.snapshot_at(source, at, None, Sources(prometheus=Health(address=opened.prometheus_address)))
    return notices.added(source.snapshot_now(), opened.prometheus_address, database=None)


def viewer(clusters: Sequence[Opened], fleet: Fleet) -> Viewer:
    """One who sees everything, and whose present is that fleet."""
    shared = [Shared(source, partial(fleet.clusters.__getitem__, source.name), time) for source, _ in clusters]
    return Viewer(
        None, [Reader(each, None, AllRights()) for each in shared], list(fleet.clusters), visibility_checks={}
    )
