"""An InferencePoolImport, and the pools that it leads to."""

from collections.abc import Iterator
from dataclasses import dataclass

from dashboard.snapshot import Fleet
from flowcontrol.diagnosis.assess import Assessment
from pools.facts import PoolImport, PoolKey


@dataclass(frozen=True, slots=True)
class Imported:
    key: PoolKey
    found: PoolImport
    exporters: dict[str, Assessment | None]
    """By cluster. None unless the cluster is watched under that name, and the viewer sees the pool there."""


def imported_pools(shown: Fleet, known: Fleet) -> Iterator[Imported]:
    """The imports of the clusters that are shown. Their exporters are looked for among those that are known."""
    for cluster, snapshot in shown.clusters.items():
        for each in snapshot.imports:
            exporters = {name: known.pools.get(PoolKey(each.namespace, each.name, name)) for name in each.exporters}
            yield Imported(PoolKey(each.namespace, each.name, cluster), each, exporters)
