"""InferenceObjectives, and the InferenceModels that came before them."""

from dataclasses import dataclass

from pools import fields, selectors
from pools.facts import GOALS_ANNOTATION, POOL_GROUP, Manager, Objective
from pools.fields import Raw
from pools.objects.manager import read_manager
from pools.selectors import Selector


@dataclass(frozen=True, slots=True)
class PoolRef:
    name: str
    group: str
    kind: str


@dataclass(frozen=True, slots=True)
class ObjectiveSpec:
    """An objective as it was written, before it is bound to any pool."""

    facts: Objective
    """Only what does not depend on the pool."""
    pool_ref: PoolRef | None
    pool_refs: tuple[PoolRef, ...]
    pool_selector: Selector | None
    manager: Manager | None


def read_objective(raw: Raw) -> ObjectiveSpec | None:
    """An objective's record. None for one that is being deleted."""
    meta = raw["metadata"]
    if meta.get("deletionTimestamp"):
        return None
    spec = raw.get("spec") or {}
    selector = selectors.from_object(spec.get("poolSelector") or {})
    priority = spec.get("priority")
    is_model = raw.get("kind") == "InferenceModel"
    facts = Objective(
        name=meta["name"],
        group=fields.api_group(raw),
        priority=None if priority is None else fields.integer(priority, "spec.priority"),
        link=None,
        created=fields.seconds(meta.get("creationTimestamp")),
        criticality=spec.get("criticality", "Standard") if is_model else None,
        goals=str(fields.section(meta, "annotations").get(GOALS_ANNOTATION) or ""),
    )
    return ObjectiveSpec(
        facts=facts,
        pool_ref=_pool_ref(spec["poolRef"]) if spec.get("poolRef") else None,
        pool_refs=tuple(_pool_ref(each) for each in spec.get("poolRefs") or ()),
        pool_selector=selector if selector.requirements else None,
        manager=read_manager(meta),
    )


def _pool_ref(raw: Raw) -> PoolRef:
    return PoolRef(name=str(raw["name"]), group=raw.get("group", POOL_GROUP), kind=raw.get("kind", "InferencePool"))
