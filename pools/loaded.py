"""What each EPP container was seen to load. It reads its config once, so that stays true until it restarts."""

from dataclasses import replace

from cachetools import LRUCache

from pools.facts import PoolFacts, Replica

_MOST_CONTAINERS = 10_000
"""Bounds the memory. The container that was seen longest ago is forgotten first."""


class LoadedConfigs:
    """Remembers the config that each EPP container loaded, even after its ConfigMap has changed."""

    def __init__(self) -> None:
        self._texts: LRUCache[tuple[str, float], str] = LRUCache(_MOST_CONTAINERS)

    def apply(self, facts: PoolFacts) -> PoolFacts:
        """Learns from these facts, and fills in what was learnt before."""
        replicas = tuple(map(self._apply, facts.replicas))
        return facts if replicas == facts.replicas else replace(facts, replicas=replicas)

    def _apply(self, replica: Replica) -> Replica:
        if replica.started is None:
            return replica
        container = (replica.uid, replica.started)
        text = self._texts.get(container, replica.loaded_text)
        if text is not None:
            self._texts[container] = text
        return replace(replica, loaded_text=text)
