"""Diagnoses about the way from a Gateway to the pool."""

from flowcontrol.findings.case import Case
from flowcontrol.findings.model import Finding, Since
from pools.facts import Condition, Parent


def _refusal(case: Case, parent: Parent) -> Condition | None:
    """Unknown is no refusal, and neither is an export that nobody asked for."""
    refusals = (
        each for each in parent.conditions if each.status == "False" and each.type in ("Accepted", "ResolvedRefs")
    )
    return next((each for each in refusals if case.happened(each.since)), None)


def _describe(parent: Parent, condition: Condition) -> str:
    detail = f": {condition.message}" if condition.message else ""
    return f"{parent.kind} {parent.namespace}/{parent.name} reports {condition.type}=False ({condition.reason}){detail}"


def pool_not_accepted(case: Case) -> Finding | None:
    refusals = [(parent, found) for parent in case.facts.parents if (found := _refusal(case, parent))]
    if not refusals:
        return None
    parent, condition = refusals[0]
    return Finding(
        "pool-not-accepted",
        "critical" if len(refusals) == len(case.facts.parents) and not case.is_serving else "warning",
        f"{parent.kind} {parent.name} does not accept the pool ({condition.reason or condition.type}).",
        f"Mend what the condition names; the controller of {parent.kind} {parent.name} logs more.",
        Since(condition.since),
        evidence=tuple(_describe(*refusal) for refusal in refusals[:4]),
        command=case.kubectl("describe", f"inferencepools.{case.facts.group}", case.facts.name),
    )


def no_route(case: Case) -> Finding | None:
    routes = case.facts.routes
    # A standalone EPP brings its own proxy, and needs no route.
    if routes is None or any(replica.has_proxy for replica in case.facts.replicas):
        return None
    evidence, since = [], None
    for route in routes:
        refusals = [(parent, found) for parent in route.parents if (found := _refusal(case, parent))]
        if route.share and len(refusals) < len(route.parents):
            return None
        since = refusals[0][1].since if refusals else since
        why = _describe(*refusals[0]) if refusals else "it names no Gateway" if route.share else "the pool has weight 0"
        evidence.append(f"HTTPRoute {route.namespace}/{route.name}: {why}")
    if routes:
        summary, step = "No HTTPRoute to the pool is in effect.", f"Mend HTTPRoute {routes[0].name}."
    else:
        summary = "No HTTPRoute that Poolwatch can see leads to the pool."
        step = f"Add a backendRef with group {case.facts.group}, kind InferencePool and name {case.facts.name}."
    return Finding(
        "no-route",
        "info" if case.is_serving and not routes else "warning",
        summary,
        step,
        Since(since),
        evidence=(*evidence[:4], *(["Requests do arrive, so they come some other way."] if case.is_serving else [])),
        command=case.kubectl("describe", "httproutes"),
    )
