"""Tells one cluster's rows from those of others in the same database."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from django.db.models import Q

from dashboard.models import Piece, PoolRecord
from dashboard.record.revisions import Head
from pools.facts import PoolFacts, PoolKey


@dataclass(frozen=True, slots=True)
class Provenance:
    """A cluster keeps its record when it gains a name, is renamed, or is reached under another address."""

    address: str
    """The API server's, and any namespaces that are watched."""
    cluster: str = ""
    neighbours: tuple[str, ...] = ()
    """The other clusters that are watched. One may have the same address, or pools with the same UIDs."""

    @property
    def source(self) -> str:
        """What its new rows hold in that column."""
        return f"{self.cluster}={self.address}" if self.cluster else self.address

    def rows(self, pools: Sequence[PoolFacts] = ()) -> Q:
        """Those from its address under any name, and those of these pools."""
        # A pool with no UID goes by namespace/name, which another cluster may have too.
        real_uids = [facts.uid for facts in pools if "/" not in facts.uid]
        from_here = Q(source=self.address) | Q(source__endswith=f"={self.address}")
        return (from_here | Q(uid__in=real_uids)) & self.not_a_neighbours()

    def not_a_neighbours(self) -> Q:
        return Q(*(~Q(source__startswith=f"{name}=") for name in self.neighbours))

    def key_of(self, row: PoolRecord | Piece | Head) -> PoolKey:
        return PoolKey(row.namespace, row.name, self.cluster)

    def own(self, facts: PoolFacts) -> PoolFacts:
        """Recorded facts, under the name that their cluster has now."""
        return facts if facts.cluster == self.cluster else replace(facts, cluster=self.cluster)
