"""Runs the rules, then folds consequences under their causes."""

from collections.abc import Callable
from dataclasses import replace

from flowcontrol.findings.case import Case
from flowcontrol.findings.model import SEVERITIES, Finding
from flowcontrol.findings.rules import config, endpoints, load, losses, metrics, objectives, picker, queues, routing

_GATE_SHUT = ("no-endpoints", "stale-endpoints", "overloaded")
_WAITING = (*_GATE_SHUT, "dispatch-stalled", "band-starved")
_NO_PICKER = ("picker-missing", "picker-mismatch", "picker-down")

RULES: dict[str, tuple[Callable[[Case], Finding | None], tuple[str, ...]]] = {
    "config-invalid": (config.config_invalid, ()),
    "picker-missing": (picker.picker_missing, ()),
    "picker-mismatch": (picker.picker_mismatch, ()),
    "picker-down": (picker.picker_down, ("config-invalid",)),
    "no-endpoints": (endpoints.no_endpoints, ()),
    "stale-endpoints": (endpoints.stale_endpoints, ()),
    "overloaded": (load.overloaded, ()),
    "saturation-suspect": (load.saturation_suspect, ()),
    "flow-control-off": (config.flow_control_off, ()),
    "backlog-in-engine": (load.backlog_in_engine, ("saturation-suspect", "flow-control-off")),
    "dispatch-stalled": (queues.dispatch_stalled, _GATE_SHUT),
    "band-starved": (queues.band_starved, (*_GATE_SHUT, "dispatch-stalled")),
    "queue-full": (losses.queue_full, _WAITING),
    "ttl-expired": (losses.ttl_expired, _WAITING),
    "callers-gave-up": (losses.callers_gave_up, _WAITING),
    "requests-failed": (losses.requests_failed, (*_GATE_SHUT, "flow-control-off")),
    "pool-not-accepted": (routing.pool_not_accepted, _NO_PICKER),
    "no-route": (routing.no_route, ()),
    "config-drift": (config.config_drift, ("config-invalid",)),
    "policy-not-referenced": (config.policy_not_referenced, ("flow-control-off",)),
    "policy-unknown": (config.policy_unknown, _NO_PICKER),
    "objective-ignored": (objectives.objective_ignored, ()),
    "metrics-ambiguous": (metrics.metrics_ambiguous, ()),
    "metrics-missing": (metrics.metrics_missing, _NO_PICKER),
    "metrics-stale": (metrics.metrics_stale, _NO_PICKER),
    "holdback-active": (load.holdback_active, ()),
    "all-traffic-default-priority": (objectives.all_traffic_default_priority, ("objective-ignored",)),
}
"""By code: the rule, and the findings that would explain it, likeliest first. Causes stand before consequences."""

_ABOUT_DEMAND = {"overloaded", "holdback-active", "band-starved", "queue-full", "ttl-expired", "callers-gave-up"}


def diagnose(case: Case) -> tuple[Finding, ...]:
    found: dict[str, Finding] = {}
    for code, (rule, causes) in RULES.items():
        if finding := rule(case):
            cause = next((found[each] for each in causes if each in found and found[each].explains_harm), None)
            root = found[cause.caused_by] if cause and cause.caused_by else cause
            if root:
                found[root.code] = replace(root, severity=min(root.severity, finding.severity, key=SEVERITIES.index))
            found[code] = replace(_with_audience(finding, case), caused_by=root.code if root else None)
    roots = sorted((each for each in found.values() if not each.caused_by), key=_rank)
    return tuple(
        finding
        for root in roots
        for finding in (root, *sorted((each for each in found.values() if each.caused_by == root.code), key=_rank))
    )


def _rank(finding: Finding) -> int:
    return SEVERITIES.index(finding.severity)


def _with_audience(finding: Finding, case: Case) -> Finding:
    names = (name for band in case.setup.bands if band.priority in finding.bands for name in band.objectives)
    tenants = case.readings.table("backlog").row("top_tenant") if finding.code in _ABOUT_DEMAND else {}
    tenant = next((name for (name,) in tenants if name not in ("", "default-flow", "other")), None)
    return replace(finding, objectives=finding.objectives or tuple(names), tenant=tenant)
