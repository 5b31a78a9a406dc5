"""Diagnoses about requests that should reach the pool's EPP, and do not."""

from flowcontrol import words
from flowcontrol.diagnosis import kubectl
from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.diagnosis.evidence import engines
from flowcontrol.diagnosis.findings import Diagnosis, Effect
from flowcontrol.diagnosis.rule import Topic, rule
from flowcontrol.measures import outcomes, targets
from flowcontrol.measures.outcomes import Outcomes
from flowcontrol.prometheus.names import Signal
from flowcontrol.prometheus.promql import RATE_SECONDS
from pools.facts import PoolFacts, Rival, Route

# In a shorter time, or with fewer requests, a count of none can be chance or a counter that is not yet scraped.
_LEAST_SECONDS = RATE_SECONDS - 1
_LEAST_BYPASSING_REQUESTS = 2
_LEAST_EXPECTED_REQUESTS = 20
# Stages, and several answers to one prompt, make the engines count a request a few times, but not this often.
_PARTIAL_BYPASS_FACTOR = 6
_LEAST_PARTIAL_BYPASS_REQUESTS = 12
# A pool that gets less than this part of its due gets next to none.
_STARVED_SHARE = 0.05
_ONLY_FAILS_SHARE = 0.9


@rule(
    "picker-bypassed",
    Topic.ADMISSION,
    past="Traffic bypassed the EPP.",
    effects=[Effect.GATE_STUCK_OPEN],
    caused_by=[Effect.NO_PICKER],
    unless=[Effect.POD_DOES_NO_WORK],
)
def picker_bypassed(pool: RuleContext) -> Diagnosis | None:
    load = _load_in_engines(pool)
    if load is None or load < _LEAST_BYPASSING_REQUESTS or not _every_picker_is_heard(pool):
        return None
    in_flight = engines.recent_mean(pool.readings.samples_of(Signal.IN_FLIGHT), pool.at)
    if _counted_nothing(pool) and not in_flight:
        counted = "the EPP counts none"
    elif in_flight is not None and _is_far_above(load, in_flight) and len(pool.readings.serving) == 1:
        counted = f"the EPP has only {in_flight:.0f} in flight"
    else:
        return None
    gateways = words.listing(f"Gateway {gateway.name}" for gateway in pool.facts.gateways) or "the gateway"
    service = f"Service {pool.facts.picker.service}" if pool.facts.picker else "this EPP"
    return Diagnosis(
        severity="warning",
        summary=f"Traffic bypasses the EPP: the model servers hold {words.count(load, 'request')} while {counted}, "
        "so no priority or ceiling applies to it.",
        step=f"Check that {gateways} calls {service} for this pool: under FailOpen, a gateway that cannot reach it "
        "routes without it. Then look for routes or clients that go straight to the pods.",
        bands=pool.all_bands,
        evidence=(*pool.engine_evidence, "A scrape that drops the EPP's request counters would look the same."),
        signals=(Signal.ENGINE_RUNNING, Signal.IN_FLIGHT, Signal.OUTCOMES),
        command=pool.kubectl("get", "httproutes,services", "-o", "wide"),
    )


def _load_in_engines(pool: RuleContext) -> float | None:
    """The requests in the model servers, as a mean over minutes. None unless they are still busy."""
    if pool.is_idle:
        return None
    if pool.engines:
        return sum(engine.load for engine in pool.engines)
    return engines.recent_mean(engines.polled_load(pool), pool.at)


def _every_picker_is_heard(pool: RuleContext) -> bool:
    """Whether no request can come through a replica that is not scraped, or through another pool with the same pods."""
    heard = {epp.name for epp in pool.readings.targets.epps if epp.is_scraped(pool.at)}
    ready = [replica for replica in pool.facts.replicas if replica.ready]
    return pool.readings.scraped and len(heard) >= len(ready) and not pool.facts.shares_pods_with


def _counted_nothing(pool: RuleContext) -> bool:
    traffic = pool.readings.traffic(RATE_SECONDS + 60)
    return traffic.seconds >= _LEAST_SECONDS and not traffic.counts and not pool.had_queue


def _is_far_above(load: float, in_flight: float) -> bool:
    return load >= max(_LEAST_PARTIAL_BYPASS_REQUESTS, _PARTIAL_BYPASS_FACTOR * in_flight)


@rule(
    "route-share-missing",
    Topic.ROUTING,
    past="The pool did not get its share of a route.",
    caused_by=[Effect.NO_PICKER],
)
def route_share_missing(pool: RuleContext) -> Diagnosis | None:
    splits = [(route, rival) for route in pool.facts.routes or () for rival in route.rivals]
    is_old_enough = (pool.facts.created or 0) <= pool.at - RATE_SECONDS
    if not splits or not is_old_enough or pool.had_queue:
        return None
    own = pool.readings.traffic(RATE_SECONDS)
    if own.seconds < _LEAST_SECONDS:
        return None
    for route, rival in splits:
        theirs = _requests_of(pool, rival)
        expected = theirs.ended * rival.own_share / rival.share if rival.share else 0
        if (
            expected >= _LEAST_EXPECTED_REQUESTS
            and own.left_queue <= _STARVED_SHARE * expected
            and not _only_fails(theirs)
        ):
            return _share_missing(pool, route, rival, own.left_queue, theirs.left_queue)
    return None


@rule("sibling-fails", Topic.ROUTING, past="Another pool on the same route failed its requests.")
def sibling_fails(pool: RuleContext) -> Diagnosis | None:
    splits = ((route, rival) for route in pool.facts.routes or () for rival in route.rivals if rival.share)
    for route, rival in splits:
        theirs = _requests_of(pool, rival)
        if _only_fails(theirs) and rival.own_share:
            return _sibling_fails(pool, route, rival, theirs)
    return None


def _only_fails(requests: Outcomes) -> bool:
    return requests.lost >= max(_LEAST_EXPECTED_REQUESTS, _ONLY_FAILS_SHARE * requests.ended)


def _requests_of(pool: RuleContext, rival: Rival) -> Outcomes:
    sibling = PoolFacts(pool.facts.namespace, rival.name)
    return outcomes.recent((epp.outcomes for epp in targets.epps_of(sibling, pool.window)), pool.at, RATE_SECONDS)


def _sibling_fails(pool: RuleContext, route: Route, rival: Rival, theirs: Outcomes) -> Diagnosis:
    own = pool.readings.traffic(RATE_SECONDS)
    gets_none = own.seconds >= _LEAST_SECONDS and own.ended <= _STARVED_SHARE * theirs.ended
    summary = (
        f"HTTPRoute {route.name} gives {words.share(rival.share)} of a rule's weight to pool {rival.name}, "
        f"which lost {words.share(theirs.lost_share or 0)} of its {words.count(theirs.ended, 'request')} "
        "in two minutes."
    )
    if gets_none:
        summary += f" This pool should get {words.share(rival.own_share)}, and gets next to none."
    return Diagnosis(
        severity="critical" if gets_none and not rival.has_other_rules else "warning",
        summary=summary,
        step=f"Take {rival.name} out of that rule until it serves. Some gateways ask one pool's EPP about all of a "
        "rule's requests, even at weight 0.",
        bands=pool.all_bands,
        signals=(Signal.OUTCOMES, Signal.ERRORS),
        command=kubectl.in_namespace(route.namespace, "edit", "httproute", route.name),
    )


def _share_missing(pool: RuleContext, route: Route, rival: Rival, own: float, theirs: float) -> Diagnosis:
    gateways = words.listing(dict.fromkeys(f"Gateway {parent.name}" for parent in route.parents)) or "the gateway"
    doubt = f"Pool {rival.name} has other rules too, which may bring all of its requests."
    return Diagnosis(
        severity="info" if rival.has_other_rules else "warning",
        summary=f"HTTPRoute {route.name} gives this pool {words.share(rival.own_share)} of a rule's weight, but in two "
        f"minutes its EPP counted {words.count(own, 'request')} and that of pool {rival.name} {theirs:,.0f}.",
        step=f"Check that {gateways} can split one rule between InferencePools by weight, and calls each pool's own "
        "EPP. If it cannot, give each pool a rule of its own.",
        bands=pool.all_bands,
        evidence=(doubt,) if rival.has_other_rules else (),
        signals=(Signal.OUTCOMES,),
        command=kubectl.in_namespace(route.namespace, "describe", "httproute", route.name),
    )
