"""A cluster as a set of pools: read once, or kept current by background loops."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from pools import kinds
from pools.assemble import Namespace
from pools.client import Client
from pools.configmaps import ConfigMapReader
from pools.facts import PoolFacts, PoolImport, PoolKey
from pools.store import Store
from pools.watch import Watch

Loop = Callable[[threading.Event], None]
"""Runs until the event is set."""


class Cluster:
    """Watches the given namespaces, or with none the whole cluster, and assembles their pools."""

    def __init__(
        self,
        client: Client,
        namespaces: Sequence[str],
        supplied_configs: Mapping[PoolKey, str],
        name: str = "",
        kubectl_context: str = "",
    ) -> None:
        self.name = name
        self._kubectl_context = kubectl_context
        self.client = client
        distinct = tuple(dict.fromkeys(namespaces))
        self.store = Store(scopes=distinct or (None,))
        self._supplied = supplied_configs
        self._config_maps = ConfigMapReader(client, self.store)
        self._watches = {
            f"watch {kind} {scope or '*'}": Watch(client, self.store, kind, scope) for kind, scope in self.store.access
        }
        self._waiting: dict[str, set[str]] = {}
        """The ConfigMaps that must be read before a namespace's pools are given out, by namespace."""
        self._pool_counts: dict[str, int] = {}

    def loops(self) -> dict[str, Loop]:
        """The loops that keep the store current, by name. Each needs a thread of its own."""
        loops: dict[str, Loop] = {name: watch.run for name, watch in self._watches.items()}
        loops["configmaps"] = self._config_maps.run
        return loops

    @property
    def listed(self) -> bool:
        """Whether every kind has answered or failed once."""
        return all(access.state != "pending" for access in self.store.access.values())

    def take_changes(self) -> dict[str, dict[PoolKey, PoolFacts]]:
        """All pools of each namespace that changed. One that waits for a ConfigMap comes when that is read."""
        changes = {}
        for name in self.store.take_touched():
            with self.store.lock:
                # Each ConfigMap that arrives touches its namespace, which is assembled again only for the last.
                if not self._has_read(name, self._waiting.get(name, ())):
                    continue
                namespace = Namespace(self.store, name, self._supplied)
                pools = namespace.pools()
                self._pool_counts[name] = len(pools)
                self._config_maps.want(name, namespace.config_maps_used)
                if self._has_read(name, namespace.config_maps_used):
                    self._waiting.pop(name, None)
                    changes[name] = {facts.key: facts for facts in map(self._named, pools.values())}
                else:
                    self._waiting[name] = namespace.config_maps_used
        return changes

    @property
    def pool_count(self) -> int:
        """The pools that `take_changes` has met, with those that still wait for a ConfigMap."""
        return sum(self._pool_counts.values())

    def _has_read(self, namespace: str, config_maps: Iterable[str]) -> bool:
        return all((namespace, name) in self.store.config_maps for name in config_maps)

    def _named(self, facts: PoolFacts) -> PoolFacts:
        return replace(facts, cluster=self.name, kubectl_context=self._kubectl_context)

    def imports(self) -> tuple[PoolImport, ...]:
        with self.store.lock:
            namespaces = sorted(self.store.namespaces(kinds.POOL_IMPORTS))
            by_name = [self.store.records(kinds.POOL_IMPORTS, namespace) for namespace in namespaces]
        return tuple(records[name] for records in by_name for name in sorted(records))

    @property
    def complete(self) -> bool:
        """Whether every kind is listed and no namespace waits for a ConfigMap."""
        return self.listed and not self._waiting

    def likely_prometheus_services(self) -> tuple[tuple[str, str], ...]:
        """The namespace and NAME:PORT of each Service that may answer PromQL. Hold the store's lock."""
        found = []
        for namespace in self.store.namespaces(kinds.SERVICES):
            for name, service in self.store.records(kinds.SERVICES, namespace).items():
                if service.query_port:
                    found.append((namespace, f"{name}:{service.query_port}"))
        return tuple(sorted(found))

    def read_once(self) -> dict[PoolKey, PoolFacts]:
        """Every pool as it is now, without the loops. Failures are left in `store.access`."""
        with ThreadPoolExecutor(len(kinds.ALL)) as threads:
            list(threads.map(Watch.list_once, self._watches.values()))
        # The first assembly finds out which ConfigMaps are mounted, and the second uses them.
        changes = self.take_changes()
        self._config_maps.read_due()
        changes |= self.take_changes()
        pools: dict[PoolKey, PoolFacts] = {}
        for of_namespace in changes.values():
            pools |= of_namespace
        return pools
