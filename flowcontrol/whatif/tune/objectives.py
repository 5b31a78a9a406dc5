"""The InferenceObjectives that give a set-up's bands their callers and their goals."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.diagnosis.findings import PAST_THE_GATE
from flowcontrol.diagnosis.goals import Goal
from pools.facts import GOALS_ANNOTATION, POOL_GROUP, ROUTER_GROUP, Objective

PLACEHOLDER_POOL = "your-pool"
_VERSION = "v1alpha2"
"""The one that both API groups serve."""
_MOST_NAME_LENGTH = 253


@dataclass(frozen=True, slots=True)
class Target:
    """The pool that a set-up is for. By default, one that is not known."""

    name: str = PLACEHOLDER_POOL
    namespace: str = ""
    pool_group: str | None = POOL_GROUP
    """None for an EPP with no pool, which reads no objectives."""
    group: str = ROUTER_GROUP
    bound: tuple[Objective, ...] = ()
    taken_names: frozenset[str] = frozenset()
    trouble: str = ""
    """The code of a finding that no set-up mends."""

    @classmethod
    def of_pool(cls, pool: Assessment) -> "Target":
        facts, binding = pool.facts, pool.status.setup.binding
        taken = frozenset(each.name for each in facts.objectives or ())
        trouble = next((each.code for each in pool.findings if each.effects & PAST_THE_GATE), "")
        group = binding.group or ROUTER_GROUP
        return cls(facts.name, facts.namespace, facts.group, group, binding.bound, taken, trouble)


@dataclass(frozen=True, slots=True)
class Planned:
    priority: int
    name: str
    goals: str
    """As the annotation has them."""
    is_new: bool
    manifest: dict[str, Any] | None
    """None for one that serves several pools, whose spec a manifest would overwrite."""


def plan(target: Target, priorities: Sequence[int], aims: Sequence[Goal]) -> list[Planned]:
    """Each objective that the pool has, and one for each band that lacks any. Band 0 needs none but for its goals."""
    if target.pool_group is None:
        return []
    found = []
    for priority in priorities:
        written = [goal for goal in aims if goal.priority == priority and not goal.is_implied]
        goals = ", ".join(f"{goal.measure}={goal.limit_text}" for goal in written)
        existing = [each for each in target.bound if (each.priority or 0) == priority]
        for each in existing:
            manifest = _manifest(target, each.name, priority, goals) if each.link == "poolRef" else None
            found.append(Planned(priority, each.name, goals, is_new=False, manifest=manifest))
        if not existing and (priority or goals):
            name = _new_name(target, priority)
            found.append(Planned(priority, name, goals, is_new=True, manifest=_manifest(target, name, priority, goals)))
    return found


def as_yaml(planned: Sequence[Planned]) -> str:
    return yaml.safe_dump_all([each.manifest for each in planned if each.manifest], sort_keys=False, width=1000)


def _new_name(target: Target, priority: int) -> str:
    """It starts with the pool's, so that it replaces no objective of another pool in the namespace."""
    suffix = "-priority-" + re.sub("^-", "minus-", str(priority))
    while (name := target.name[: _MOST_NAME_LENGTH - len(suffix)] + suffix) in target.taken_names:
        suffix += "-2"
    return name


def _manifest(target: Target, name: str, priority: int, goals: str) -> dict[str, Any]:
    metadata = {"name": name, "namespace": target.namespace, "annotations": {GOALS_ANNOTATION: goals} if goals else {}}
    return {
        "apiVersion": f"{target.group}/{_VERSION}",
        "kind": "InferenceObjective",
        "metadata": {key: value for key, value in metadata.items() if value},
        "spec": {
            "priority": priority,
            "poolRef": {"group": target.pool_group, "kind": "InferencePool", "name": target.name},
        },
    }
