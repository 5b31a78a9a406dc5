"""Which objectives lead to which pool. Whether a given EPP build reads them is decided in flowcontrol."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from pools.facts import Objective
from pools.objects import ObjectiveSpec, Pool

Link = Literal["poolRef", "poolRefs", "poolSelector"]


def bind(specs: Iterable[ObjectiveSpec], pools: Sequence[Pool]) -> dict[str, tuple[Objective, ...]]:
    """By pool name. An objective that leads to no pool is listed under every pool of the namespace."""
    by_name = {pool.facts.name: pool for pool in pools}
    bound: dict[str, list[Objective]] = defaultdict(list)
    strays = []
    for spec in sorted(specs, key=lambda each: (each.name, each.group)):
        links = dict(_links(spec, by_name))
        for name, link in links.items():
            bound[name].append(_objective(spec, link))
        if not links and spec.criticality is None:
            strays.append(_objective(spec, None))
    return {name: (*bound[name], *strays) for name in by_name}


def _links(spec: ObjectiveSpec, pools: dict[str, Pool]) -> Iterator[tuple[str, Link]]:
    if selector := spec.pool_selector:
        yield from ((name, "poolSelector") for name, pool in pools.items() if selector.matches(pool.labels))
    for ref in spec.pool_refs:
        if ref.name in pools and (ref.group, ref.kind) == (pools[ref.name].facts.group, "InferencePool"):
            yield ref.name, "poolRefs"
    # The EPP does not compare poolRef's kind, nor an InferenceModel's group.
    single = spec.pool_ref
    if single and single.name in pools and (spec.criticality or single.group == pools[single.name].facts.group):
        yield single.name, "poolRef"


def _objective(spec: ObjectiveSpec, link: Link | None) -> Objective:
    targets = [f"{ref.kind} {ref.name} in group {ref.group}" for ref in (spec.pool_ref, *spec.pool_refs) if ref]
    if spec.pool_selector:
        targets.append(f"pools labelled {spec.pool_selector}")
    return Objective(
        name=spec.name,
        group=spec.group,
        priority=spec.priority,
        link=link,
        target="" if link else " and ".join(targets) or "no pool",
        created=spec.created,
        criticality=spec.criticality,
    )
