"""Which objectives lead to which pool. Whether a given EPP build reads them is decided in flowcontrol."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from pools import kinds
from pools.facts import Objective
from pools.objects.objective import ObjectiveSpec
from pools.objects.pool import Pool
from pools.store import Store

Link = Literal["poolRef", "poolRefs", "poolSelector"]

_OBJECTIVE_KINDS = (kinds.OBJECTIVES, kinds.OLD_OBJECTIVES)


@dataclass(frozen=True, slots=True)
class Bound:
    """One namespace's objectives, bound to its pools."""

    by_pool: dict[str, tuple[Objective, ...]]
    known: bool
    """False if Poolwatch may not see them, so that an empty list would prove nothing."""
    groups: tuple[str, ...]
    """The API groups whose InferenceObjectives can be read."""
    problems: tuple[str, ...]
    """What is wrong with each objective that is malformed."""


def of_namespace(store: Store, namespace: str, pools: Sequence[Pool]) -> Bound:
    specs: list[ObjectiveSpec] = []
    problems: list[str] = []
    for kind in (*_OBJECTIVE_KINDS, kinds.MODELS):
        specs += store.records(kind, namespace).values()
        problems += store.malformed(kind, namespace).values()
    return Bound(
        by_pool=bind(specs, pools),
        known=_are_known(store, namespace),
        groups=tuple(kind.group for kind in _OBJECTIVE_KINDS if store.state(kind, namespace) == "ok"),
        problems=tuple(problems),
    )


def _are_known(store: Store, namespace: str) -> bool:
    # RBAC is checked before existence, so a forbidden old group is no loss while the new one is readable.
    if store.state(kinds.OBJECTIVES, namespace) == "ok":
        return True
    if store.records(kinds.OLD_OBJECTIVES, namespace):
        return True
    return all(store.state(kind, namespace) in ("ok", "absent") for kind in _OBJECTIVE_KINDS)


def bind(specs: Iterable[ObjectiveSpec], pools: Sequence[Pool]) -> dict[str, tuple[Objective, ...]]:
    """Each pool's objectives, by its name. One that leads to no pool is listed under every pool."""
    by_name = {pool.facts.name: pool for pool in pools}
    bound: dict[str, list[Objective]] = defaultdict(list)
    strays = []
    for spec in sorted(specs, key=lambda each: (each.name, each.group)):
        links = _links(spec, by_name)
        for name, link in links.items():
            bound[name].append(_objective(spec, link))
        is_model = spec.criticality is not None
        if not links and not is_model:
            strays.append(_objective(spec, None))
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
    if spec.criticality or single.group == pools[single.name].facts.group:
        links[single.name] = "poolRef"
    return links


def _objective(spec: ObjectiveSpec, link: Link | None) -> Objective:
    return Objective(
        name=spec.name,
        group=spec.group,
        priority=spec.priority,
        link=link,
        target="" if link else _describe_target(spec),
        created=spec.created,
        criticality=spec.criticality,
        goals=spec.goals,
    )


def _describe_target(spec: ObjectiveSpec) -> str:
    targets = [f"{ref.kind} {ref.name} in group {ref.group}" for ref in (spec.pool_ref, *spec.pool_refs) if ref]
    if spec.pool_selector:
        targets.append(f"pools labelled {spec.pool_selector}")
    return " and ".join(targets) or "no pool"
