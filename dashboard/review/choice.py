"""The pools that a review is of."""

from dataclasses import dataclass

from dashboard.access.reader import Reader
from dashboard.snapshot import Snapshot
from flowcontrol.assess import Assessment
from pools.errors import Unavailable
from pools.facts import PoolKey


@dataclass(frozen=True, slots=True)
class Choice:
    """The pools that a review is of. What is empty is not narrowed."""

    namespace: str = ""
    name: str = ""

    def key_in(self, cluster: str) -> PoolKey | None:
        return PoolKey(self.namespace, self.name, cluster) if self.namespace and self.name else None

    def covers(self, key: PoolKey) -> bool:
        return self.namespace in ("", key.namespace) and self.name in ("", key.name)

    def present(self, reader: Reader) -> Snapshot:
        """The viewer's cluster now. Raises Unavailable while there is no telling which pools exist."""
        present = reader.snapshot()
        if not present.pools and present.is_unread(self.namespace):
            unread = present.cluster or "Kubernetes"
            raise Unavailable(f"which pools exist is not known, because {unread} has not been read")
        return present

    def pools(self, reader: Reader) -> list[Assessment]:
        """Those that exist now."""
        return [pool for key, pool in sorted(self.present(reader).pools.items()) if self.covers(key)]
