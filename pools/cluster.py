"""A cluster as a set of pools: read once, or kept current by background loops."""

import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from pools import kinds
from pools.assemble import Namespace
from pools.client import Client
from pools.configmaps import ConfigMapReader
from pools.facts import PoolFacts, PoolKey
from pools.store import Store
from pools.watch import Watch

Loop = Callable[[threading.Event], None]


class Cluster:
    def __init__(
        self,
        client: Client,
        namespaces: Sequence[str],
        supplied_configs: Mapping[PoolKey, str],
    ) -> None:
        self.client = client
        self.store = Store(tuple(dict.fromkeys(namespaces)) or (None,))
        self._supplied = supplied_configs
        self._config_maps = ConfigMapReader(client, self.store)
        self._watches = {
            f"watch {kind} {scope or '*'}": Watch(client, self.store, kind, scope) for kind, scope in self.store.access
        }
        self._unread: set[str] = set()

    def loops(self) -> dict[str, Loop]:
        """Each wants a thread of its own, and returns when the event is set."""
        return {name: watch.run for name, watch in self._watches.items()} | {"configmaps": self._config_maps.run}

    @property
    def listed(self) -> bool:
        """Whether every kind has answered or failed once."""
        return all(access.state != "pending" for access in self.store.access.values())

    def take_changes(self) -> dict[str, dict[PoolKey, PoolFacts]]:
        """All pools of each namespace that changed. One that waits for a ConfigMap comes when that is read."""
        changes = {}
        for name in self.store.take_touched():
            with self.store.lock:
                namespace = Namespace(self.store, name, self._supplied)
                pools = namespace.pools()
                self._config_maps.want(name, namespace.config_maps_used)
                if all((name, used) in self.store.config_maps for used in namespace.config_maps_used):
                    self._unread.discard(name)
                    changes[name] = pools
                else:
                    self._unread.add(name)
        return changes

    @property
    def complete(self) -> bool:
        return self.listed and not self._unread

    def likely_prometheus_services(self) -> tuple[tuple[str, str], ...]:
        """Namespace and NAME:PORT. Call it with the store's lock held."""
        found = (
            (namespace, f"{name}:{service.query_port}")
            for namespace in self.store.namespaces(kinds.SERVICES)
            for name, service in self.store.records(kinds.SERVICES, namespace).items()
            if service.query_port
        )
        return tuple(sorted(found))

    def read_once(self) -> dict[PoolKey, PoolFacts]:
        with ThreadPoolExecutor(len(kinds.ALL)) as threads:
            list(threads.map(Watch.list_once, self._watches.values()))
        changes = self.take_changes()
        self._config_maps.read_due()
        changes |= self.take_changes()
        return {key: facts for pools in changes.values() for key, facts in pools.items()}
