"""Diagnoses about the way from a Gateway to the pool."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from flowcontrol import words
from flowcontrol.diagnosis import kubectl
from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.diagnosis.findings import Diagnosis, Effect, Severity, Since
from flowcontrol.diagnosis.rule import Topic, rule
from pools.facts import Condition, Gateway, Parent, Route

# Conditions of a route that name a fault or a policy, so that False is no refusal.
_HARMLESS_IF_FALSE = ("Invalid", "Conflicted", "Degraded", "Affected", "Error", "Failed", "Warning", "Progressing")
# A cloud's load balancer can take minutes to come up.
_PENDING_SECONDS = 600


class _Refusal(NamedTuple):
    """A Gateway's "no" to a pool or a route, or to its own spec."""

    parent: Parent
    condition: Condition

    def __str__(self) -> str:
        who = f"{self.parent.kind} {self.parent.namespace}/{self.parent.name}"
        detail = f": {self.condition.message}" if self.condition.message else ""
        return f"{who} reports {self.condition.type}={self.condition.status} ({self.condition.reason}){detail}"


class _Way(NamedTuple):
    """One route to the pool, through one of its parents."""

    route: Route
    gateway_fault: _Refusal | None
    route_refusal: _Refusal | None


def _judges_pool(condition: Condition) -> bool:
    """Whether False in a condition refuses the pool. An export that nobody asked for is no refusal."""
    return condition.type in ("Accepted", "ResolvedRefs")


def _judges_route(condition: Condition) -> bool:
    return not condition.type.endswith(_HARMLESS_IF_FALSE)


def _refusals(pool: RuleContext, parents: Iterable[Parent], judges: Callable[[Condition], bool]) -> list[_Refusal]:
    """The parents' refusals, at most one for each. Unknown is no refusal."""
    found = []
    for parent in parents:
        for condition in parent.conditions:
            if condition.status == "False" and judges(condition) and pool.happened(condition.since):
                found.append(_Refusal(parent, condition))
                break
    return found


@rule(
    "gateway-broken",
    Topic.ROUTING,
    past="A Gateway did not pass requests on.",
    effects=[Effect.NO_WAY_IN],
    caused_by=[Effect.NO_PICKER],
)
def gateway_broken(pool: RuleContext) -> Diagnosis | None:
    ways = _ways(pool)
    faults = [way.gateway_fault for way in ways if way.gateway_fault]
    refused = [(way.route, way.route_refusal) for way in ways if way.route_refusal]
    is_cut_off = all(way.gateway_fault or way.route_refusal for way in ways)
    if faults:
        parent, condition = faults[0]
        names = words.listing(dict.fromkeys(fault.parent.name for fault in faults))
        fault = f"Gateway {names} is not {condition.type.lower()}"
        command = kubectl.in_namespace(parent.namespace, "describe", "gateways.gateway.networking.k8s.io", parent.name)
    elif refused and not is_cut_off:
        route, (parent, condition) = refused[0]
        fault = f"{parent.kind} {parent.name} refuses HTTPRoute {route.name}"
        command = kubectl.in_namespace(route.namespace, "describe", "httproutes", route.name)
    else:
        return None  # If every route is refused, no-route says so.
    consequence = "so callers that come that way do not reach the pool"
    if is_cut_off:
        consequence = "though requests still arrive" if pool.is_serving else "and no other Gateway leads to the pool"
    evidence = [*map(str, faults), *(f"HTTPRoute {route.name}: {refusal}" for route, refusal in refused)]
    return Diagnosis(
        severity=_severity_of_broken_way(pool, condition, is_cut_off),
        summary=f"{fault} ({condition.reason or condition.type}), {consequence}.",
        step=f"Mend what its {condition.type} condition names. The controller of {parent.name} logs more.",
        since=Since(condition.since),
        evidence=tuple(dict.fromkeys(evidence))[:4],
        command=command,
        explains_harm=is_cut_off,
    )


def _severity_of_broken_way(pool: RuleContext, condition: Condition, is_cut_off: bool) -> Severity:
    if is_cut_off and _serves_nobody(pool):
        return "critical"
    # With no load balancer a Gateway gets no address, yet works from inside the cluster.
    if is_cut_off and pool.is_serving and condition.reason == "AddressNotAssigned":
        return "info"
    return "warning"


def _serves_nobody(pool: RuleContext) -> bool:
    """Whether no request can reach a pool whose local routes are all broken."""
    has_proxy = any(replica.has_proxy for replica in pool.facts.replicas)
    return not (pool.is_serving or has_proxy or _is_exported(pool))


def _ways(pool: RuleContext) -> list[_Way]:
    gateways = {(gateway.namespace, gateway.name): gateway for gateway in pool.facts.gateways}
    weighted = [route for route in pool.facts.routes or () if route.share]
    ways = []
    for route in weighted:
        for parent in route.parents:
            gateway = gateways.get((parent.namespace, parent.name)) if parent.kind == "Gateway" else None
            fault = _fault_of(pool, gateway, parent) if gateway else None
            refusal = next(iter(_refusals(pool, [parent], _judges_route)), None)
            ways.append(_Way(route, fault, refusal))
    return ways


def _fault_of(pool: RuleContext, gateway: Gateway, parent: Parent) -> _Refusal | None:
    # A controller that has judged the route has seen the Gateway too.
    is_ignored = not parent.conditions and pool.at - (gateway.created or pool.at) >= _PENDING_SECONDS
    for condition in gateway.conditions:
        is_bad = condition.status == "False" or (condition.status == "Unknown" and is_ignored)
        if is_bad and condition.type in ("Accepted", "Programmed") and pool.happened(condition.since):
            return _Refusal(parent, condition)
    return None


def _is_exported(pool: RuleContext) -> bool:
    """Whether Gateways of other clusters may send to it. A controller's verdict outweighs the annotation."""
    conditions = [condition for parent in pool.facts.parents for condition in parent.conditions]
    verdicts = {condition.status for condition in conditions if condition.type == "Exported"}
    return "True" in verdicts or (pool.facts.asks_for_export and "False" not in verdicts)


@rule(
    "pool-not-accepted",
    Topic.ROUTING,
    past="A Gateway had not accepted the pool.",
    caused_by=[Effect.NO_PICKER, Effect.NO_WAY_IN],
)
def pool_not_accepted(pool: RuleContext) -> Diagnosis | None:
    refused = _refusals(pool, pool.facts.parents, _judges_pool)
    if not refused:
        return None
    parent, condition = refused[0]
    by_all = len(refused) == len(pool.facts.parents)
    return Diagnosis(
        severity="critical" if by_all and not pool.is_serving else "warning",
        summary=f"{parent.kind} {parent.name} does not accept the pool ({condition.reason or condition.type}).",
        step=f"Mend what the condition names. The controller of {parent.name} logs more.",
        since=Since(condition.since),
        evidence=tuple(map(str, refused[:4])),
        command=pool.kubectl("describe", f"inferencepools.{pool.facts.group}", pool.facts.name),
    )


@rule("no-route", Topic.ROUTING, caused_by=[Effect.NO_WAY_IN])
def no_route(pool: RuleContext) -> Diagnosis | None:
    facts = pool.facts
    routes = facts.routes
    # A standalone EPP brings its own proxy, and needs no route.
    if routes is None or any(replica.has_proxy for replica in facts.replicas):
        return None
    if not all(_why_not_in_effect(pool, route) for route in routes):
        return None
    if _is_exported(pool) and not any(route.share for route in routes):
        return None
    refused = _refusals(pool, (parent for route in routes if route.share for parent in route.parents), _judges_route)
    severity: Severity = "warning"
    if refused:
        parent, condition = refused[0]
        summary = (
            f"No HTTPRoute to the pool is in effect: {parent.kind} {parent.name} refuses it "
            f"({condition.reason or condition.type})."
        )
        step = f"Mend HTTPRoute {next(route.name for route in routes if parent in route.parents)}."
        severity = "critical" if _serves_nobody(pool) else "warning"
    elif routes:
        summary = f"No HTTPRoute to the pool is in effect: {_why_not_in_effect(pool, routes[0])}."
        step = f"Mend HTTPRoute {routes[0].name}."
    else:
        summary = "No HTTPRoute that Poolwatch can see leads to the pool."
        step = f"Add a backendRef with group {facts.group}, kind InferencePool and name {facts.name}."
        severity = "info" if pool.is_serving else "warning"
    evidence = [f"HTTPRoute {each.namespace}/{each.name}: {_why_not_in_effect(pool, each)}" for each in routes[:4]]
    if pool.is_serving:
        evidence.append("Requests do arrive, so they come some other way.")
    return Diagnosis(
        severity=severity,
        summary=summary,
        step=step,
        since=Since(refused[-1].condition.since if refused else None),
        evidence=tuple(evidence),
        command=pool.kubectl("describe", "httproutes"),
    )


def _why_not_in_effect(pool: RuleContext, route: Route) -> str:
    """Why a route brings the pool no requests. Empty for one that is in effect."""
    refused = _refusals(pool, route.parents, _judges_route)
    if route.share and len(refused) < len(route.parents):
        return ""
    if refused:
        return str(refused[0])
    return "it names no Gateway" if route.share else "the pool has weight 0"
