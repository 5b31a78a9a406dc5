"""The JSON of the API and of `status --json`. Keys may be added, never renamed; null means not known."""

from collections.abc import Mapping
from typing import Any

from dashboard.api import sources
from dashboard.display import endings, headline, imports, names, queries
from dashboard.display.imports import Imported
from dashboard.snapshot import Fleet
from flowcontrol.diagnosis import actions
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.diagnosis.findings import Finding
from flowcontrol.diagnosis.status import BandStatus, Status
from flowcontrol.epp import band_json
from flowcontrol.epp.setup.resolve import Setup
from flowcontrol.prometheus.promql import QueryBuilder
from pools.facts import Condition, Objective, Parent, PickerRef, Replica, Route

Json = dict[str, Any]


def fleet(shown: Fleet, known: Fleet, now: float, builders: Mapping[str, QueryBuilder]) -> Json:
    """Every pool of the clusters that are shown, and the health of the sources that they were read from."""
    at = shown.at or now
    return {
        "at": at,
        "ready": shown.ready,
        "pools": [pool(shown.pools[key], at, builders[key.cluster]) for key in sorted(shown.pools)],
        "imports": None if shown.at else [_import(each) for each in imports.imported_pools(shown, known)],
        "sources": sources.of_fleet(shown),
    }


def _import(imported: Imported) -> Json:
    return {
        "cluster": imported.key.cluster or None,
        "namespace": imported.key.namespace,
        "name": imported.key.name,
        "exporters": [
            {"cluster": name, "state": pool.state if pool else None} for name, pool in imported.exporters.items()
        ],
        "conditions": [_condition(condition) for condition in imported.found.conditions],
    }


def pool(assessment: Assessment, at: float, builder: QueryBuilder) -> Json:
    """One pool. Ages are counted up to `at`."""
    facts = assessment.facts
    status = assessment.status
    setup = status.setup
    return {
        "cluster": facts.cluster or None,
        "namespace": facts.namespace,
        "name": facts.name,
        "group": facts.group,
        "state": assessment.state,
        "state_last_known_at": assessment.state_known_at,
        "unknowns": assessment.unknowns,
        "impact": headline.impact_of(assessment) or None,
        "summary": headline.sentence(assessment),
        "target_ports": list(facts.target_ports),
        "app_protocol": facts.app_protocol,
        "selector": str(facts.selector),
        "picker": _picker(facts.picker),
        "endpoints": {"ready": status.endpoints, "pods": None if facts.pods is None else len(facts.pods)},
        "flow_control": setup.flow_control,
        "policy": setup.valid_config.policy_document if setup.valid_config else None,
        "detector": _detector(setup),
        "saturation": status.saturation,
        "saturation_age_seconds": _age_seconds(status.sampled_at, at),
        "saturation_by_stage": status.stages,
        "bands": [_band(band) for band in status.bands],
        "ceilings_certain": status.ceilings_certain,
        **endings.counts(status.last_minute),
        "open_requests": status.engine.in_flight,
        "requests_per_second": status.request_rate,
        "ttft_p95_bucket_seconds": status.first_token_p95,
        "owner": names.owner_of(facts) or None,
        "findings": [_finding(finding, assessment, at, builder) for finding in assessment.findings],
        "why": [headline.cause_document(cause) for cause in assessment.why.causes],
        "why_unknown": assessment.why.doubt or None,
        "notes": _notes(status),
        "objects_assumed": status.standing_in,
        "epp": _epp(setup),
        "config_source": _config_source(status),
        "objectives": [_objective(objective, setup) for objective in facts.objectives or ()],
        "replicas": [_replica(replica, status) for replica in facts.replicas],
        "routes": None if facts.routes is None else [_route(route) for route in facts.routes],
        "parents": [_parent(parent) for parent in facts.parents],
    }


def _age_seconds(then: float | None, now: float) -> float | None:
    if then is None:
        return None
    return round(max(0, now - then), 3)


def _picker(picker: PickerRef | None) -> Json | None:
    if picker is None:
        return None
    return {"service": picker.service, "port": picker.port, "failure_mode": picker.failure_mode}


def _detector(setup: Setup) -> Json | None:
    if setup.detector is None:
        return None
    return {"type": setup.detector.type, "description": setup.detector.describe()}


def _epp(setup: Setup) -> Json | None:
    if setup.replica is None:
        return None
    return {"build": setup.build.label, "assumed": setup.capabilities.assumed}


def _notes(status: Status) -> list[str]:
    notes = [*status.setup.doubts, *status.notes]
    if config := status.setup.config:
        notes += [str(problem) for problem in config.problems]
    return notes


def _config_source(status: Status) -> Json:
    source = status.setup.source
    chain_break = status.facts.chain_break
    return {
        "kind": source.kind,
        "configmap": source.configmap or None,
        "key": source.key or None,
        "problem": source.problem or None,
        "broken_link": chain_break.link if chain_break else None,
    }


def _band(band: BandStatus) -> Json:
    return band_json.gate(band.gate) | {
        "queued": band.queued,
        "queued_bytes": band.queued_bytes,
        "reasons": list(band.band.reasons),
        "objectives": list(band.band.objectives),
        "dispatch_per_second": band.dispatch_rate,
        **endings.counts(band.last_minute),
        "wait_mean_seconds": band.wait_mean,
        "wait_p99_bucket_seconds": band.wait_p99,
        "latency_mean_seconds": band.latency_mean,
        "ttft_mean_seconds": band.ttft_mean,
        "itl_mean_seconds": band.itl_mean,
        "limits": band_json.limits(band.limits) if band.limits else None,
    }


def _finding(finding: Finding, assessment: Assessment, at: float, builder: QueryBuilder) -> Json:
    known_at = assessment.last_known.get(finding.code)
    return {
        "code": finding.code,
        "severity": finding.severity,
        "summary": finding.summary,
        "caused_by": finding.caused_by,
        "since": finding.since.time,
        "began_earlier": finding.since.earlier,
        "last_known_at": known_at,
        "last_known_age_seconds": _age_seconds(known_at, at),
        "bands": list(finding.bands),
        "objectives": list(finding.objectives),
        "tenant": finding.tenant,
        "evidence": list(finding.evidence),
        "promql": queries.of_finding(finding, assessment, builder),
        "next_step": finding.step,
        "command": finding.command or None,
        "caution": finding.caution or None,
        "actions": [
            {
                "when": heading.lower(),
                "text": each.text,
                "command": each.command or None,
                "caution": each.caution or None,
            }
            for heading, each in actions.of(assessment, finding)
        ],
    }


def _objective(objective: Objective, setup: Setup) -> Json:
    return {
        "name": objective.name,
        "group": objective.group,
        "priority": objective.priority,
        "criticality": objective.criticality,
        "bound": objective in setup.binding.bound,
    }


def _replica(replica: Replica, status: Status) -> Json:
    measured = {each.name: each for each in status.replicas}.get(replica.name)
    return {
        "name": replica.name,
        "ready": replica.ready,
        "role": measured.role if measured else None,
        "saturation": measured.saturation if measured else None,
    }


def _route(route: Route) -> Json:
    return {"namespace": route.namespace, "name": route.name, "parents": [_parent(parent) for parent in route.parents]}


def _parent(parent: Parent) -> Json:
    return {
        "kind": parent.kind,
        "namespace": parent.namespace,
        "name": parent.name,
        "conditions": [_condition(condition) for condition in parent.conditions],
    }


def _condition(condition: Condition) -> Json:
    return {
        "type": condition.type,
        "status": condition.status,
        "reason": condition.reason,
        "message": condition.message,
    }
