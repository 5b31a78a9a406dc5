"""HTTPRoutes that lead to an InferencePool, and their Gateways."""

import re
from dataclasses import dataclass

from pools import fields
from pools.facts import Gateway, Manager, Parent, PoolKey
from pools.fields import Raw
from pools.objects.manager import read_manager

_DEFAULT_WEIGHT = 1
_DURATION_PART = re.compile(r"([0-9]{1,5})(ms|h|m|s)")
_SECONDS_OF_UNIT = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}


@dataclass(frozen=True, slots=True)
class Backend:
    """An InferencePool as a route names it. The group may be one that the pool is not in."""

    group: str
    pool: PoolKey


@dataclass(frozen=True, slots=True)
class HttpRoute:
    namespace: str
    name: str
    hostnames: tuple[str, ...]
    parents: tuple[Parent, ...]
    rules: tuple[dict[Backend, float], ...]
    """The pools' shares in each rule."""
    manager: Manager | None
    timeouts: tuple[float | None, ...]
    """Of each rule."""

    @property
    def pools(self) -> set[PoolKey]:
        return {backend.pool for rule in self.rules for backend in rule}


def read_route(raw: Raw) -> HttpRoute | None:
    """A route's record. None for a route that leads to no InferencePool."""
    namespace = raw["metadata"]["namespace"]
    spec = raw["spec"]
    rules = [_rule_shares(rule, namespace) for rule in spec.get("rules") or ()]
    if not any(rules):
        return None
    return HttpRoute(
        namespace=namespace,
        name=raw["metadata"]["name"],
        hostnames=tuple(spec.get("hostnames") or ()),
        parents=_parents(spec, raw.get("status") or {}, namespace),
        rules=tuple(rules),
        manager=read_manager(raw["metadata"]),
        timeouts=tuple(_timeout(rule) for rule in spec.get("rules") or ()),
    )


def _timeout(rule: Raw) -> float | None:
    """The shorter of a rule's two. One of 0 s is none."""
    written = (fields.section(rule, "timeouts").get(key, "") for key in ("request", "backendRequest"))
    seconds = (
        sum(int(amount) * _SECONDS_OF_UNIT[unit] for amount, unit in _DURATION_PART.findall(text)) for text in written
    )
    return min(filter(None, seconds), default=None)


def _rule_shares(rule: Raw, namespace: str) -> dict[Backend, float]:
    references = rule.get("backendRefs") or ()
    # If every weight is 0, so is every share.
    total = sum(each.get("weight", _DEFAULT_WEIGHT) for each in references) or 1
    shares: dict[Backend, float] = {}
    for reference in references:
        if reference.get("kind") != "InferencePool":
            continue
        pool = PoolKey(reference.get("namespace") or namespace, reference["name"])
        backend = Backend(reference.get("group", ""), pool)
        shares[backend] = shares.get(backend, 0) + reference.get("weight", _DEFAULT_WEIGHT) / total
    return shares


def _parents(spec: Raw, status: Raw, namespace: str) -> tuple[Parent, ...]:
    """The parents that the route asks for, each with its verdicts if it has given any."""
    judged = [
        fields.parent(entry["parentRef"], namespace, entry.get("conditions")) for entry in status.get("parents") or ()
    ]
    parents: list[Parent] = []
    for reference in spec.get("parentRefs") or ():
        asked = fields.parent(reference, namespace)
        verdicts = [each for each in judged if each.namespace == asked.namespace and each.name == asked.name]
        parents += verdicts or [asked]
    # A route may name one Gateway once for each of its listeners.
    return tuple(dict.fromkeys(parents))


def read_gateway(raw: Raw) -> Gateway:
    status = raw.get("status") or {}
    return Gateway(
        namespace=raw["metadata"]["namespace"],
        name=raw["metadata"]["name"],
        class_name=raw["spec"].get("gatewayClassName", ""),
        addresses=tuple(address["value"] for address in status.get("addresses") or ()),
        conditions=fields.conditions(status.get("conditions")),
        created=fields.seconds(raw["metadata"].get("creationTimestamp")),
    )
