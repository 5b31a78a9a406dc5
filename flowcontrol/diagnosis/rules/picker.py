"""Diagnoses about the endpoint picker itself."""

from flowcontrol import words
from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.diagnosis.evidence import crashes
from flowcontrol.diagnosis.findings import Diagnosis, Effect, Since
from flowcontrol.diagnosis.rule import Topic, rule
from flowcontrol.epp import builds
from flowcontrol.epp.setup import launch
from flowcontrol.epp.setup.resolve import serves_instead
from pools.facts import POOL_GROUP, PickerPort, Replica

_WRONG_USES = {
    "metrics": "the EPP's metrics port",
    "health": "the EPP's health port",
    "nothing": "where the EPP does not listen",
}


@rule("picker-missing", Topic.PICKER, past="The pool had no EPP.", effects=[Effect.NO_PICKER])
def picker_missing(pool: RuleContext) -> Diagnosis | None:
    picker = pool.facts.picker
    chain_break = pool.facts.chain_break
    if picker is None or chain_break is None or chain_break.link != "service":
        return None
    return Diagnosis(
        severity="critical",
        summary=f"The picker's Service {picker.service} does not exist; {_consequence(pool)}.",
        step=f"Create Service {picker.service}, or correct the name in the pool's picker reference.",
        bands=pool.all_bands,
        evidence=(f"The pool names Service {picker.service}, port {picker.port}.",),
        command=pool.kubectl("get", "services"),
    )


@rule("picker-mismatch", Topic.PICKER, past="The pool's EPP served another pool.", effects=[Effect.NO_PICKER])
def picker_mismatch(pool: RuleContext) -> Diagnosis | None:
    facts = pool.facts
    wrong = [replica for replica in facts.replicas if serves_instead(replica, facts)]
    # No flag helps a build that cannot read the pool at all.
    wrong = [replica for replica in wrong if not crashes.build_blind_to_pool(pool, replica)]
    if not wrong or facts.picker is None or facts.group is None:
        return None
    replica = wrong[0]
    named = launch.pool_named(replica, facts, facts.group)
    right_flags = " ".join(_right_flags(pool, replica, named))
    is_all = len(wrong) == len(facts.replicas)
    stops_the_pool = is_all
    step = f"Point the pool at its own EPP's Service, or start the EPP with {right_flags}."
    summary = f"Service {facts.picker.service} leads to an EPP that serves {serves_instead(replica, facts)}, "
    summary += "so it picks the wrong pods." if replica.ready else "and not this pool."
    if (named.namespace, named.name) == (facts.namespace, facts.name):
        step = f"Start the EPP with {right_flags}."
        summary = f"The EPP's --pool-group is {named.group}, but the pool is in {facts.group}, "
        if _finds_pool_in_any_group(replica):
            summary += "so it ignores the pool's objectives."
            stops_the_pool = False
        else:
            summary += "so it does not find the pool."
    return Diagnosis(
        severity="critical" if stops_the_pool else "warning",
        summary=summary,
        step=step,
        since=Since(replica.started),
        bands=pool.all_bands,
        evidence=tuple(f"{each.name} serves {serves_instead(each, facts)}." for each in wrong[:4]),
        command=pool.kubectl("get", "pod", replica.name, "-o", "jsonpath={.spec.containers[*].args}"),
        caution=pool.restart_caution if replica.ready else "",
        explains_harm=is_all,
    )


def _right_flags(pool: RuleContext, replica: Replica, named: launch.PoolNamed) -> list[str]:
    """Only the flags that are wrong, each with its right value."""
    facts = pool.facts
    has_old_names = any(written.lstrip("-") == "poolName" for written in replica.flag_names)
    right = []
    if named.name != facts.name:
        flag = "--poolName" if has_old_names else "--pool-name"
        right.append(f"{flag} {facts.name}")
    if named.namespace != facts.namespace:
        flag = "--poolNamespace" if has_old_names else "--pool-namespace"
        right.append(f"{flag} {facts.namespace}")
    if named.group != facts.group:
        right.append(f"--pool-group {facts.group}")
    return right


def _finds_pool_in_any_group(replica: Replica) -> bool:
    """Whether its build reads only v1 pools, and so uses --pool-group just to match objectives."""
    tagged = builds.by_image(replica.image)
    return replica.ready and tagged is not None and tagged.pool_groups == {POOL_GROUP}


@rule(
    "picker-down",
    Topic.PICKER,
    past="The EPP was down.",
    effects=[Effect.NO_PICKER],
    caused_by=[Effect.EPP_WILL_NOT_START, Effect.NO_PICKER],
)
def picker_down(pool: RuleContext) -> Diagnosis | None:
    replicas = pool.facts.replicas
    chain_break = pool.facts.chain_break
    if any(replica.ready and not replica.terminating for replica in replicas):
        return None
    if not replicas and (chain_break is None or chain_break.link != "pods"):
        return None
    since = max((replica.ready_changed for replica in replicas if replica.ready_changed), default=None)
    if _worked_then(pool) and (since is None or since > pool.at):
        return None

    if replicas:
        troubled = max(replicas, key=lambda replica: bool(replica.trouble))
        why = troubled.trouble
        step, command = crashes.how_to_look_into(pool, troubled)
    else:
        why = "its Service selects no pod"
        step = "Scale the EPP up, or correct the Service's selector."
        command = pool.kubectl("get", "deployments,pods", "--show-labels")
    aside = f" ({why})" if why else ""
    states = [
        f"{each.name}: {each.trouble or 'not Ready'}, {words.count(each.restarts, 'restart')}." for each in replicas[:4]
    ]
    return Diagnosis(
        severity="critical",
        summary=f"No EPP pod is Ready{aside}; {_consequence(pool)}.",
        step=step,
        since=Since(since),
        bands=pool.all_bands,
        evidence=(*states, "Requests that never reach the EPP are counted nowhere, so losses are unknown."),
        command=command,
    )


@rule("picker-port-wrong", Topic.PICKER, past="The pool named the wrong port of its EPP.", effects=[Effect.NO_PICKER])
def picker_port_wrong(pool: RuleContext) -> Diagnosis | None:
    facts = pool.facts
    picker = facts.picker
    if picker is None or picker.port is None or not facts.picker_ports:
        return None
    # A proxy in the EPP's own pod reaches it without the Service.
    if not facts.routes and any(replica.has_proxy for replica in facts.replicas):
        return None
    if pool.status.standing_in and pool.is_serving:
        return None
    named = next((port for port in facts.picker_ports if port.number == picker.port), None)
    if named is None:
        fault = f"The pool names port {picker.port} of Service {picker.service}, which has no such port"
    elif named.use in _WRONG_USES:
        fault = f"Port {picker.port} of Service {picker.service} leads to {named.target}, {_WRONG_USES[named.use]}"
    else:
        return None
    consequence = "requests still arrive, but may stop at any time" if pool.is_serving else _consequence(pool)
    step, command = _how_to_mend_port(pool, picker.service, named)
    return Diagnosis(
        severity="warning" if pool.is_serving else "critical",
        summary=f"{fault}; {consequence}.",
        step=step,
        bands=pool.all_bands,
        evidence=tuple(f"Port {port.number} leads to {port.target} ({port.use})." for port in facts.picker_ports[:4]),
        command=command,
    )


def _how_to_mend_port(pool: RuleContext, service: str, named: PickerPort | None) -> tuple[str, str]:
    """The step, and its command."""
    facts = pool.facts
    field = "endpointPickerRef.port.number" if facts.group == POOL_GROUP else "extensionRef.portNumber"
    edit_pool = pool.kubectl("edit", f"inferencepools.{facts.group}", facts.name)
    if working := [port.number for port in facts.picker_ports if port.use == "ext-proc"]:
        return f"Set the pool's {field} to {working[0]}, which leads to the EPP's ext-proc port.", edit_pool
    number = pool.setup.replica.ext_proc_port if pool.setup.replica else None
    ext_proc = f"the EPP's ext-proc port, {number or 'which --grpc-port sets'}"
    edit_service = pool.kubectl("edit", "service", service)
    if named is not None:
        return f"Set the targetPort of that port to {ext_proc}.", edit_service
    if possible := [port.number for port in facts.picker_ports if port.use == "unknown"]:
        return f"Set the pool's {field} to the port that leads to ext-proc, of {words.listing(possible)}.", edit_pool
    return f"Add that port to the Service, with a targetPort of {ext_proc}.", edit_service


def _consequence(pool: RuleContext) -> str:
    picker = pool.facts.picker
    if picker is None:
        return "nothing routes its requests"
    if picker.failure_mode == "FailOpen":
        return "FailOpen asks the gateway to route without it, so priorities and queues are gone"
    return "FailClose asks the gateway to refuse every request"


def _worked_then(pool: RuleContext) -> bool:
    """Whether the series of a past time show a working EPP. They outweigh today's objects, which only stand in."""
    lead = pool.readings.lead
    return pool.status.standing_in and lead is not None and not lead.has_ended(pool.at)
