"""Which objectives lead to which pool. Whether a given EPP build reads them is decided in flowcontrol."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Literal

from pools import kinds
from pools.facts import Objective, PoolFacts
from pools.objects.objective import ObjectiveSpec
from pools.objects.pool import Pool
from pools.store import Store

Link = Literal["poolRef", "poolRefs", "poolSelector"]

_OBJECTIVE_KINDS = (kinds.OBJECTIVES, kinds.OLD_OBJECTIVES)


class Objectives:
    """One namespace's objectives, bound to its pools."""

    def __init__(self, store: Store, namespace: str, pools: Sequence[Pool]) -> None:
        specs: list[ObjectiveSpec] = []
        self._problems: list[str] = []
        for kind in (*_OBJECTIVE_KINDS, kinds.MODELS):
            specs += store.records(kind, namespace).values()
            self._problems += store.malformed(kind, namespace).values()
        self._by_pool = _bind(specs, pools) if _are_known(store, namespace) else {}
        self._groups = tuple(kind.group for kind in _OBJECTIVE_KINDS if store.state(kind, namespace) == "ok")

    def add_to(self, facts: PoolFacts) -> PoolFacts:
        """The facts with their objectives, the API groups that can be read, and the faults of malformed ones."""
        objectives = self._by_pool.get(facts.name)
        return replace(facts, objectives=objectives, objective_groups=self._groups, problems=tuple(self._problems))


def _are_known(store: Store, namespace: str) -> bool:
    """Whether Poolwatch may see them. If not, an empty list would prove nothing."""
    # RBAC is checked before existence, so a forbidden old group is no loss while the new one is readable.
    if store.state(kinds.OBJECTIVES, namespace) == "ok":
        return True
    if store.records(kinds.OLD_OBJECTIVES, namespace):
        return True
    return all(store.state(kind, namespace) in ("ok", "absent") for kind in _OBJECTIVE_KINDS)


def _bind(specs: Iterable[ObjectiveSpec], pools: Sequence[Pool]) -> dict[str, tuple[Objective, ...]]:
    """Each pool's objectives, by its name. One that leads to no pool is listed under every pool."""
    by_name = {pool.facts.name: pool for pool in pools}
    bound: dict[str, list[Objective]] = defaultdict(list)
    strays = []
    for spec in sorted(specs, key=lambda each: (each.facts.name, each.facts.group)):
        links = _links(spec, by_name)
        for name, link in links.items():
            bound[name].append(replace(spec.facts, link=link))
        is_model = spec.facts.criticality is not None
        if not links and not is_model:
            strays.append(replace(spec.facts, target=_describe_target(spec)))
    return {name: (*bound[name], *strays) for name in by_name}


def _links(spec: ObjectiveSpec, pools: Mapping[str, Pool]) -> dict[str, Link]:
    """The pools that an objective leads to, each with the most specific field that does so."""
    links: dict[str, Link] = {}
    if spec.pool_selector:
        for name, pool in pools.items():
            if spec.pool_selector.matches(pool.facts.labels):
                links[name] = "poolSelector"
    for ref in spec.pool_refs:
        if ref.name in pools and ref.group == pools[ref.name].facts.group and ref.kind == "InferencePool":
            links[ref.name] = "poolRefs"
    single = spec.pool_ref
    if single is None or single.name not in pools:
        return links
    # The EPP does not compare poolRef's kind, nor an InferenceModel's group.
    if spec.facts.criticality or single.group == pools[single.name].facts.group:
        links[single.name] = "poolRef"
    return links


def _describe_target(spec: ObjectiveSpec) -> str:
    targets = [f"{ref.kind} {ref.name} in group {ref.group}" for ref in (spec.pool_ref, *spec.pool_refs) if ref]
    if spec.pool_selector:
        targets.append(f"pools labelled {spec.pool_selector}")
    return " and ".join(targets) or "no pool"
