"""Joins a namespace's objects into one PoolFacts per pool."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from pools import chain, endpoints, kinds, replicas, standalone
from pools.facts import Break, PickerPort, PickerRef, PoolFacts, PoolKey
from pools.objectives import Objectives
from pools.objects.config_map import ConfigMap
from pools.objects.pod import Pod
from pools.objects.pool import Pool
from pools.owners import Owners
from pools.pod_index import PodIndex
from pools.routes import Routes
from pools.store import Store

NOT_READ_YET = "has not been read yet"


class Namespace:
    """One namespace of the store, for one assembly. Hold the store's lock while it is in use."""

    def __init__(self, store: Store, name: str, supplied_configs: Mapping[PoolKey, str]) -> None:
        self._store = store
        self._name = name
        self._supplied = supplied_configs
        self._pods = PodIndex(store.records(kinds.PODS, name).values()) if self._readable(kinds.PODS) else None
        self._services = store.records(kinds.SERVICES, name) if self._readable(kinds.SERVICES) else None
        self._owners = Owners(store, name, self._pods.pods if self._pods else ())
        self.config_maps_used: set[str] = set()
        """After `pools`, the ConfigMaps that the EPPs mount, whether or not they have been read."""

    def pools(self) -> dict[PoolKey, PoolFacts]:
        """The facts of every pool here, an EPP that runs without a pool included."""
        # Later entries win: a readable pool hides a malformed twin, and any pool hides a standalone EPP.
        found = (*self._standalone(), *self._malformed(), *self._declared())
        return {facts.key: facts for facts in found}

    def _readable(self, kind: kinds.Kind[object]) -> bool:
        return self._store.state(kind, self._name) == "ok"

    def _declared(self) -> Iterator[PoolFacts]:
        pools = self._pool_objects()
        if not pools:
            return
        objectives = Objectives(self._store, self._name, pools)
        routes = Routes(self._store, self._name) if self._readable(kinds.ROUTES) else None
        sharers = self._sharers(pools)
        for pool in pools:
            picker = chain.follow(pool.facts.picker, self._services, self._pods)
            facts = replace(
                self._with_pods(pool.facts, picker.pods),
                chain_break=picker.chain_break,
                picker_ports=self._picker_ports(pool.facts.picker, picker.pods),
                shares_pods_with=tuple(sorted(sharers[pool.facts.name] - {pool.facts.name})),
            )
            facts = objectives.add_to(facts)
            yield self._owners.add_to(routes.add_to(facts) if routes else facts, pool.manager)

    def _sharers(self, pools: list[Pool]) -> dict[str, set[str]]:
        """For each pool, all the pools that select any of its pods."""
        holders: dict[str, list[str]] = defaultdict(list)
        for pool in pools:
            for pod in self._pods.select(pool.facts.selector) if self._pods else ():
                holders[pod.name].append(pool.facts.name)
        sharers: dict[str, set[str]] = defaultdict(set)
        for names in set(map(tuple, holders.values())):
            for name in names:
                sharers[name].update(names)
        return sharers

    def _picker_ports(self, reference: PickerRef | None, pods: list[Pod]) -> tuple[PickerPort, ...]:
        if reference is None or reference.kind != "Service" or self._services is None:
            return ()
        service = self._services.get(reference.service)
        return chain.picker_ports(service, pods) if service else ()

    def _pool_objects(self) -> list[Pool]:
        """The pools in order, one for each name, though a name may be in use in both API groups."""
        new = self._store.records(kinds.POOLS, self._name)
        old = self._store.records(kinds.OLD_POOLS, self._name)
        by_name = old | new
        for name in new.keys() & old.keys():
            by_name[name] = self._pick_twin(new[name], old[name])
        return [by_name[name] for name in sorted(by_name)]

    def _pick_twin(self, new: Pool, old: Pool) -> Pool:
        """The twin that the EPP serves: that of the new group, unless --pool-group names the old one."""
        picker = chain.follow(old.facts.picker, self._services, self._pods)
        groups_named = {pod.epp.flags.get("pool-group") for pod in picker.pods if pod.epp}
        if old.facts.group in groups_named:
            return _with_twin(old, new)
        return _with_twin(new, old)

    def _malformed(self) -> Iterator[PoolFacts]:
        for kind in (kinds.OLD_POOLS, kinds.POOLS):
            for name, problem in self._store.malformed(kind, self._name).items():
                yield PoolFacts(
                    namespace=self._name,
                    name=name,
                    uid=f"{self._name}/{name}",
                    group=kind.group,
                    chain_break=Break("unreadable", f"The pool cannot be read. {problem}."),
                    objectives=None,
                )

    def _standalone(self) -> Iterator[PoolFacts]:
        if self._pods is None:
            return
        for epp in standalone.find(self._name, self._pods.pods):
            facts = self._owners.add_to(self._with_pods(epp.facts, epp.pods), None)
            # If its flags cannot be read, neither can which pods it selects.
            yield replace(facts, pods=None) if epp.facts.problems else facts

    def _with_pods(self, facts: PoolFacts, picker_pods: list[Pod]) -> PoolFacts:
        """Adds the model servers, the EPP replicas and their configs."""
        facts = replace(facts, supplied_config=self._supplied.get(facts.key))
        if self._pods is None:
            return facts
        selected = self._pods.select(facts.selector)
        return replace(
            facts,
            pods=endpoints.model_pods(selected, facts.target_ports, self._pods),
            models=endpoints.served_models(selected),
            near_misses=() if selected else self._pods.near_misses(facts.selector),
            replicas=tuple(replicas.from_pod(pod, self._config_map) for pod in picker_pods),
        )

    def _config_map(self, name: str) -> ConfigMap | str:
        self.config_maps_used.add(name)
        return self._store.config_maps.get((self._name, name), NOT_READ_YET)


def _with_twin(shown: Pool, hidden: Pool) -> Pool:
    return replace(shown, facts=replace(shown.facts, twin_group=hidden.facts.group))
