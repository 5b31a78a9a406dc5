"""How one state of a pool's facts differs from the one before, in a form that is small to store."""

from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any, TypeVar

from pydantic import TypeAdapter

from pools.facts import ModelPod, PoolFacts

FACTS = TypeAdapter(PoolFacts)
_POD = TypeAdapter(ModelPod)

Fields = dict[str, Any]
"""New values by the name of their field, as in JSON."""
Value = TypeVar("Value")


@dataclass(frozen=True, slots=True)
class Difference:
    """The database stores these, so no field may be renamed."""

    pods: dict[str, Fields | None] = field(default_factory=dict)
    """By name. A pod that is new has all its fields, and one that is gone has None."""
    pool: Fields = field(default_factory=dict)
    """The pool's other fields."""


class Draft:
    """A pool's facts, to which differences are applied in turn. All its states share the pods that did not change."""

    def __init__(self, facts: PoolFacts) -> None:
        self._rest = replace(facts, pods=None)
        self._pods = {pod.name: pod for pod in facts.pods or ()}
        self._knows_pods = facts.pods is not None
        self._is_in_order = True

    def apply(self, difference: Difference) -> None:
        """Raises ValueError, and changes nothing, if the difference does not fit."""
        pods = {name: self._pod(name, fields) for name, fields in difference.pods.items()}
        if difference.pool:
            self._rest = _edited(FACTS, self._rest, difference.pool)
        for name, pod in pods.items():
            if pod is None:
                self._pods.pop(name, None)
            else:
                self._is_in_order &= name in self._pods
                self._pods[name] = pod

    def _pod(self, name: str, fields: Fields | None) -> ModelPod | None:
        if fields is None:
            return None
        return _edited(_POD, self._pods[name], fields) if name in self._pods else _POD.validate_python(fields)

    def facts(self) -> PoolFacts:
        if not self._is_in_order:
            self._pods = {pod.name: pod for pod in sorted(self._pods.values(), key=attrgetter("name"))}
            self._is_in_order = True
        return replace(self._rest, pods=tuple(self._pods.values()) if self._knows_pods else None)


def between(old: PoolFacts, new: PoolFacts) -> Difference | None:
    """None if no difference would give exactly the new facts, as when the pods can no longer be read."""
    old_pods = {pod.name: pod for pod in old.pods or ()}
    pods: dict[str, Fields | None] = {}
    for pod in new.pods or ():
        before = old_pods.pop(pod.name, None)
        if before != pod:
            pods[pod.name] = _changed_fields(_POD, before, pod)
    pods |= dict.fromkeys(old_pods)
    difference = Difference(pods, _changed_fields(FACTS, replace(old, pods=None), replace(new, pods=None)))
    draft = Draft(old)
    draft.apply(difference)
    return difference if draft.facts() == new else None


def setup_of(facts: PoolFacts) -> object:
    """What decides the pool's bands and ceilings. It is the same all through a revision."""
    epps = [(each.uid, each.started, each.config, each.loaded_text, each.flags) for each in facts.replicas]
    return facts.uid, facts.objectives, facts.supplied_config, epps


def _changed_fields(adapter: TypeAdapter[Value], old: Value | None, new: Value) -> Fields:
    before = {} if old is None else adapter.dump_python(old, mode="json")
    after = adapter.dump_python(new, mode="json")
    return {name: value for name, value in after.items() if name not in before or before[name] != value}


def _edited(adapter: TypeAdapter[Value], old: Value, fields: Fields) -> Value:
    return adapter.validate_python(adapter.dump_python(old) | fields)
