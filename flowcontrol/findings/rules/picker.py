"""Diagnoses about the endpoint picker itself."""

from flowcontrol import words
from flowcontrol.findings.case import Case
from flowcontrol.findings.model import Finding, Since
from flowcontrol.setup.resolve import serves_instead


def _consequence(case: Case) -> str:
    picker = case.facts.picker
    if picker and picker.failure_mode == "FailOpen":
        return "FailOpen asks the gateway to route without it, so priorities and queues are gone"
    return "FailClose asks the gateway to refuse every request" if picker else "nothing routes its requests"


def _worked_then(case: Case) -> bool:
    """Series from that time outweigh objects that stand in for it."""
    lead = case.readings.lead
    return case.status.standing_in and lead is not None and not lead.has_ended(case.at)


def picker_missing(case: Case) -> Finding | None:
    chain_break, picker = case.facts.chain_break, case.facts.picker
    if picker is None or chain_break is None or chain_break.link != "service":
        return None
    return Finding(
        "picker-missing",
        "critical",
        f"The picker's Service {picker.service} does not exist; {_consequence(case)}.",
        f"Create Service {picker.service}, or correct the name in the pool's picker reference.",
        bands=tuple(case.setup.priorities),
        evidence=(f"The pool names Service {picker.service}, port {picker.port}.",),
        command=case.kubectl("get", "services"),
    )


def picker_down(case: Case) -> Finding | None:
    replicas, chain_break = case.facts.replicas, case.facts.chain_break
    if any(replica.ready and not replica.terminating for replica in replicas):
        return None
    if not replicas and (chain_break is None or chain_break.link != "pods"):
        return None
    since = max((replica.ready_changed for replica in replicas if replica.ready_changed), default=None)
    if _worked_then(case) and (since is None or since > case.at):
        return None
    worst = max(replicas, key=lambda replica: bool(replica.trouble), default=None)
    if worst is None:
        why, step = " (its Service selects no pod)", "Scale the EPP up, or correct the Service's selector."
        command = case.kubectl("get", "deployments,pods", "--show-labels")
    else:
        why = f" ({worst.trouble})" if worst.trouble else ""
        crashed = bool(worst.restarts and worst.container)
        step = f"Read the {'last log' if crashed else 'events'} of {worst.name}."
        command = case.kubectl(
            *(["logs", worst.name, "-c", worst.container, "--previous"] if crashed else ["describe", "pod", worst.name])
        )
    return Finding(
        "picker-down",
        "critical",
        f"No EPP pod is Ready{why}; {_consequence(case)}.",
        step,
        Since(since),
        bands=tuple(case.setup.priorities),
        evidence=(
            *(f"{r.name}: {r.trouble or 'not Ready'}, {words.count(r.restarts, 'restart')}." for r in replicas[:4]),
            "Requests that never reach the EPP are counted nowhere, so losses are unknown.",
        ),
        command=command,
    )


def picker_mismatch(case: Case) -> Finding | None:
    wrong = [(replica, other) for replica in case.facts.replicas if (other := serves_instead(replica, case.facts))]
    if not wrong or case.facts.picker is None:
        return None
    replica, other = wrong[0]
    return Finding(
        "picker-mismatch",
        "critical" if len(wrong) == len(case.facts.replicas) else "warning",
        f"Service {case.facts.picker.service} leads to an EPP that serves {other}, so it picks the wrong pods.",
        f"Point the pool at its own EPP's Service, or start the EPP with --pool-name {case.facts.name}.",
        Since(replica.started),
        bands=tuple(case.setup.priorities),
        evidence=tuple(f"{each.name} serves {pool}." for each, pool in wrong[:4]),
        command=case.kubectl("get", "pod", replica.name, "-o", "jsonpath={.spec.containers[*].args}"),
    )
