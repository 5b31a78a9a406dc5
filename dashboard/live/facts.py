"""Merges changes in the cluster into the facts of every pool."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from flowcontrol.measures import targets
from flowcontrol.prometheus.window import Target, TargetKey
from pools.facts import PoolFacts, PoolKey
from pools.loaded import LoadedConfigs

Pools = dict[PoolKey, PoolFacts]


class LiveFacts:
    """The current facts of every pool, and which pools each EPP pod serves."""

    def __init__(self) -> None:
        self.pools: Mapping[PoolKey, PoolFacts] = {}
        """Replaced whole, so that other threads may read it."""
        self._loaded = LoadedConfigs()
        self._by_namespace: dict[str, Pools] = {}
        self._by_pod: dict[str, dict[str, list[PoolKey]]] = {}
        """By namespace, and then by pod."""

    def merge(self, namespaces: Mapping[str, Pools], recalled: Iterable[PoolFacts]) -> set[PoolKey]:
        """Takes all pools of each namespace that changed. Returns those that were added, edited or deleted."""
        earlier = list(recalled)
        for facts in earlier:
            self._loaded.apply(facts)
        if earlier:
            # What was learnt may bear on a pool that has not changed.
            namespaces = {**self._by_namespace, **namespaces}
        edited: set[PoolKey] = set()
        for namespace, pools in namespaces.items():
            edited |= self._replace_namespace(namespace, pools)
        if edited:
            every: Pools = {}
            for pools in self._by_namespace.values():
                every.update(pools)
            self.pools = every
        return edited

    def pools_served_by(self, key: TargetKey, target: Target) -> list[PoolKey]:
        """A pod that the cluster does not tie to a pool may still name one in its series."""
        namespace, pod = key
        if served := self._by_pod.get(namespace, {}).get(pod):
            return served
        return [pool for pool in self._by_namespace.get(namespace, ()) if targets.names_pool(target, pool.name)]

    def _replace_namespace(self, namespace: str, pools: Pools) -> set[PoolKey]:
        before = self._by_namespace.pop(namespace, {})
        self._by_pod.pop(namespace, None)
        after: Pools = {}
        edited = before.keys() - pools.keys()
        for key, seen in pools.items():
            facts = self._loaded.apply(seen)
            if facts == before.get(key):
                # Keeping the same object lets later comparisons end at its identity.
                after[key] = before[key]
            else:
                after[key] = facts
                edited.add(key)
        if after:
            self._by_namespace[namespace] = after
            self._by_pod[namespace] = _by_epp_pod(after)
        return edited


def _by_epp_pod(pools: Pools) -> dict[str, list[PoolKey]]:
    by_pod = defaultdict(list)
    for key, facts in pools.items():
        for replica in facts.replicas:
            by_pod[replica.name].append(key)
    return by_pod
