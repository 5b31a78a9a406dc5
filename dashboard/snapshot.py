"""Each cluster at one time, and the fleet that they make. Pages, sockets, the API and commands read nothing else."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Self

from flowcontrol import words
from flowcontrol.diagnosis.assess import Assessment
from pools.facts import PoolImport, PoolKey
from pools.health import Health


@dataclass(frozen=True, slots=True)
class Sources:
    """How well Kubernetes and Prometheus could be read."""

    kubernetes: Health = field(default_factory=Health)
    prometheus: Health = field(default_factory=Health)
    pool_api: Literal["ok", "absent", "forbidden"] = "ok"
    """Whether the InferencePool CRD is installed and may be listed."""
    clock_skew: int = 0
    """Seconds that Prometheus is ahead."""
    suggestions: tuple[tuple[str, str], ...] = ()
    """Namespace and NAME:PORT of Services that look like a Prometheus."""
    database: Health | None = None
    """None for a recording or a command, which record nothing."""
    refused_namespaces: frozenset[str] = frozenset()
    """Watched namespaces whose pools may not be listed."""
    shares_series_with: tuple[str, ...] = ()
    """Other clusters that have the same Prometheus, with no selector to tell them apart."""
    left_out: tuple[str, ...] = ()
    """Other clusters that could not be read when this one's capture was taken."""
    withheld: str = ""
    """Why one viewer gets none of this cluster's pools just now, while other clusters are shown."""

    @property
    def clock_difference(self) -> str:
        """Of Prometheus, such as "5 min ahead"."""
        return f"{words.duration(abs(self.clock_skew))} {'ahead' if self.clock_skew > 0 else 'behind'}"


@dataclass(frozen=True, slots=True)
class Snapshot:
    """The assessment of each pool of one cluster. It is replaced and never changed, so any thread may read it."""

    pools: Mapping[PoolKey, Assessment] = field(default_factory=dict)
    sources: Sources = Sources()
    at: float | None = None
    """The moment that it shows, or None for the present."""
    ready: bool = False
    """Whether the first full read of the sources is over."""
    cluster: str = ""
    imports: tuple[PoolImport, ...] = ()
    """Known only of the present."""
    is_restricted: bool = False
    """Whether a viewer's rights may have hidden some of it."""

    @property
    def cluster_unread(self) -> bool:
        """Whether a pool that is missing here may exist all the same."""
        if not self.ready or self.sources.pool_api == "forbidden" or self.sources.withheld:
            return True
        return self.sources.kubernetes.state in ("starting", "down", "unconfigured")

    def is_unread(self, namespace: str) -> bool:
        """Whether a namespace's pools are not known. One may be refused while others are read."""
        return self.cluster_unread or namespace in self.sources.refused_namespaces


@dataclass(frozen=True)
class Fleet:
    """The snapshot of each cluster, by its name. A cluster with no name is the only one."""

    clusters: Mapping[str, Snapshot]

    @classmethod
    def from_snapshots(cls, snapshots: Iterable[Snapshot]) -> Self:
        return cls({snapshot.cluster: snapshot for snapshot in snapshots})

    @cached_property
    def pools(self) -> Mapping[PoolKey, Assessment]:
        pools: dict[PoolKey, Assessment] = {}
        for snapshot in self.clusters.values():
            pools.update(snapshot.pools)
        return pools

    @property
    def snapshots(self) -> list[Snapshot]:
        return list(self.clusters.values())

    @property
    def names(self) -> list[str]:
        """Empty if the one cluster has none."""
        return [name for name in self.clusters if name]

    @property
    def unread(self) -> list[str]:
        """The named clusters that may have pools which are missing here."""
        return [name for name in self.names if self.clusters[name].cluster_unread]

    @property
    def at(self) -> float | None:
        return self.snapshots[0].at

    @property
    def ready(self) -> bool:
        return all(snapshot.ready for snapshot in self.snapshots)

    @property
    def database(self) -> Health | None:
        return self.snapshots[0].sources.database
