"""Which pods' tenant tables are a pool's."""

from collections.abc import Sequence

from flowcontrol.assess import Assessment
from flowcontrol.prometheus.names import TableName
from flowcontrol.prometheus.request import Scope
from flowcontrol.prometheus.window import Table, Window
from flowcontrol.readings import targets


def counted(pool: Assessment) -> set[str]:
    """The pods that the pool's own figures come from."""
    return {replica.name for replica in pool.status.replicas}


def scope(pools: Sequence[Assessment]) -> Scope:
    namespaces = frozenset(pool.facts.namespace for pool in pools)
    if len(pools) > 1:
        return Scope(namespaces)
    return Scope(namespaces, frozenset(counted(pools[0])), pools[0].facts.name)


def tables(window: Window, name: TableName, pool: Assessment) -> dict[str, Table]:
    """One table of the pool's pods, by pod. For the past, also of the pods that they replaced."""
    local = window.namespaces.get(pool.facts.namespace, {})
    everyones = {pod: target[name] for pod, target in local.items() if name in target}
    end = max((table.times[-1] for table in everyones.values()), default=0)
    former = {epp.name for epp in targets.tie(pool.facts, window, end, standing_in=True).epps if not epp.replica}
    own = counted(pool) | former
    return {pod: table for pod, table in everyones.items() if pod in own}
