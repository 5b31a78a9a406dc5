"""One viewer's window on the fleet: a Reader for each cluster that they have been let into."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from dataclasses import replace
from functools import cached_property, partial
from typing import TypeVar

from django.http import Http404

from dashboard.access.reader import Reader, missing
from dashboard.access.rights import Visibility
from dashboard.access.visibility_check import VisibilityCheck
from dashboard.record import database
from dashboard.snapshot import Fleet
from flowcontrol import words
from flowcontrol.spans import Span
from pools.errors import BadInput, Unavailable
from pools.facts import PoolKey
from pools.reviews import User

Value = TypeVar("Value")

GRACE_SECONDS = 2
"""How long a cluster that is known to be ailing is waited for, once the others have answered."""


class OtherCluster(Http404):
    """The cluster exists, but the viewer's token is for another."""

    def __init__(self, cluster: str) -> None:
        super().__init__(f"You are not signed in to cluster {cluster}.")
        self.cluster = cluster


class SeveralPools(BadInput):
    """More than one cluster has, or may have, a pool of the name that was given."""

    def __init__(self, found: Sequence[PoolKey], unknown: Sequence[PoolKey]) -> None:
        where = _clusters_of(found) + (f", and may exist in {_clusters_of(unknown)}" if unknown else "")
        super().__init__(f"pool {replace(found[0], cluster='')} exists in {where}; say which cluster is meant")
        self.keys = [*found, *unknown]
        self.unknown = unknown


class Viewer:
    """Who sent one request, with their readers. These methods may block.

    `visibility_checks` is empty if nobody's rights are asked.
    """

    def __init__(
        self,
        user: User | None,
        readers: Sequence[Reader],
        all_clusters: Sequence[str],
        visibility_checks: Mapping[str, VisibilityCheck],
    ) -> None:
        self.user = user
        self.readers = {reader.cluster: reader for reader in readers}
        self._all_clusters = all_clusters
        self._visibility_checks = visibility_checks
        self._is_narrowed = False

    @property
    def has_several(self) -> bool:
        return len(self.readers) > 1

    @property
    def other_clusters(self) -> list[str]:
        return [name for name in self._all_clusters if name not in self.readers]

    @property
    def must_choose(self) -> bool:
        """Whether a pool's name alone leaves its cluster open. Being signed in to one does not say that it is meant."""
        return len(self._all_clusters) > 1 and not self._is_narrowed

    def now(self) -> float:
        return next(iter(self.readers.values())).now()

    @property
    def earliest(self) -> float:
        return min(reader.earliest for reader in self.readers.values())

    def within(self, cluster: str) -> "Viewer":
        """The viewer, narrowed to a cluster if one is given. An alert's link may name one that has no name here."""
        if not cluster or "" in self.readers:
            return self
        if cluster in self.readers:
            narrowed = Viewer(self.user, [self.readers[cluster]], self._all_clusters, self._visibility_checks)
            narrowed._is_narrowed = True
            return narrowed
        if cluster in self._all_clusters:
            raise OtherCluster(cluster)
        raise Http404(f"There is no such cluster. Poolwatch watches {words.listing(self._all_clusters, most=10)}.")

    @cached_property
    def visibilities(self) -> Mapping[str, Visibility]:
        """What they may see now, by cluster. Only with a single one does it raise Unavailable."""
        if not self.has_several or not self._visibility_checks:
            return {name: reader.live_visibility() for name, reader in self.readers.items()}
        answers = {name: self._visibility_checks[name].ask(reader) for name, reader in self.readers.items()}
        visibilities = {name: answer() for name, answer in answers.items()}
        for name, visibility in visibilities.items():
            self.readers[name].rely_on(visibility)
        return visibilities

    def fleet(self, at: float | None = None) -> Fleet:
        """The pools that they may see, now or at a time."""
        if at is None:
            return Fleet.from_snapshots(
                reader.present(self.visibilities[name]) for name, reader in self.readers.items()
            )
        found, failures = self.each(lambda reader: reader.snapshot(at))
        for name, why in failures.items():
            present = self.readers[name].present(self.visibilities[name])
            found[name] = replace(present, pools={}, imports=(), sources=replace(present.sources, withheld=why), at=at)
        return Fleet.from_snapshots(found[name] for name in self.readers)

    def each(self, read: Callable[[Reader], Value]) -> tuple[dict[str, Value], dict[str, str]]:
        """Reads all clusters side by side. Returns the answers, and why the others gave none.

        With a single cluster, it raises what the read raises.
        """
        if not self.has_several:
            return {name: read(reader) for name, reader in self.readers.items()}, {}
        failures = {name: each.unchecked for name, each in self.visibilities.items() if each.unchecked}
        reads = {
            name: database.start_thread(partial(read, reader))
            for name, reader in self.readers.items()
            if name not in failures
        }
        wait(reads.values(), return_when=FIRST_COMPLETED)
        wait([outcome for name, outcome in reads.items() if not self.readers[name].is_ailing])
        wait(reads.values(), GRACE_SECONDS)
        answers = {}
        for name, outcome in reads.items():
            try:
                answers[name] = outcome.result(timeout=0)
            except TimeoutError:
                failures[name] = "it is slow to answer; try again in a moment"
            except Unavailable as error:
                failures[name] = str(error)
        return answers, failures

    def reader_of(self, asked: PoolKey, when: Span | None = None) -> Reader:
        """The reader of a pool's cluster, which a link need not name if only one can have it, now or else `when`.

        Raises SeveralPools, or as `pool_of` does.
        """
        viewer = self.within(asked.cluster)
        if not viewer.must_choose:
            return next(iter(viewer.readers.values()))
        fleet = self.fleet()
        keys = [replace(asked, cluster=name) for name in self.readers]
        holders = [key for key in keys if key in fleet.pools]
        if not holders and when:
            on_record, _ = self.each(lambda reader: _has_record(reader, asked, when))
            holders = [key for key in keys if on_record.get(key.cluster)]
        unread = [key for key in keys if key not in holders and fleet.clusters[key.cluster].is_unread(key.namespace)]
        if not holders and unread:
            raise missing(fleet.clusters[unread[0].cluster], unread[0])
        if not holders:
            raise missing(fleet.snapshots[0], asked)
        unknown = [*unread, *(replace(asked, cluster=name) for name in self.other_clusters)]
        if len(holders) > 1 or unknown:
            raise SeveralPools(holders, unknown)
        return self.readers[holders[0].cluster]


def _clusters_of(keys: Sequence[PoolKey]) -> str:
    return words.listing((key.cluster for key in keys), most=len(keys))


def _has_record(reader: Reader, asked: PoolKey, when: Span) -> bool:
    try:
        reader.timeline(reader.key(asked.namespace, asked.name), when)
    except Http404:
        return False
    return True
