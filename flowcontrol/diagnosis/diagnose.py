"""Runs the rules, then folds consequences under their causes."""

import importlib
import logging
import pkgutil
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from flowcontrol import tenant_ids
from flowcontrol.diagnosis import kubectl, ownership, remedies, rules
from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.diagnosis.findings import (
    NOT_DEMAND,
    PAST_THE_GATE,
    SEVERITIES,
    Action,
    Diagnosis,
    Effect,
    Finding,
    worst,
)
from flowcontrol.diagnosis.rule import Rule, Topic
from flowcontrol.prometheus.names import Signal

logger = logging.getLogger(__name__)


def _declared_rules() -> Iterator[Rule]:
    for module in pkgutil.iter_modules(rules.__path__, f"{rules.__name__}."):
        members = vars(importlib.import_module(module.name)).values()
        yield from (member for member in members if isinstance(member, Rule))


RULES = {rule.code: rule for rule in sorted(_declared_rules(), key=lambda rule: rule.topic)}
"""Every rule by its code, in the order in which they run: by topic, then by module, then as written."""

_logged_failures: set[tuple[str, type[Exception]]] = set()


class Diagnoses(NamedTuple):
    findings: tuple[Finding, ...]
    """Each cause, worst first, followed by its consequences."""
    failed_rules: tuple[str, ...]


def diagnose(pool: RuleContext) -> Diagnoses:
    """Runs every rule on a pool. One that raises costs only its own finding."""
    found: dict[str, Finding] = {}
    failed = []
    for rule in RULES.values():
        try:
            diagnosis = rule.examine(pool) if _applies(rule, found) else None
            if diagnosis is not None:
                _add(found, rule, _as_finding(rule, diagnosis, pool), pool)
        except Exception as error:
            _log_once(rule, error, pool)
            failed.append(rule.code)
    return Diagnoses(in_reading_order(list(found.values())), tuple(failed))


def _applies(rule: Rule, found: dict[str, Finding]) -> bool:
    if not found:
        return not rule.only_if_struggling
    if first_having(found.values(), rule.unless):
        return False
    return not rule.only_if_struggling or any(map(_shows_struggle, found.values()))


def _shows_struggle(finding: Finding) -> bool:
    """Whether requests suffer for want of room, be it in the EPP's queue or inside the model servers."""
    return finding.severity != "info" and (finding.advises_capacity or RULES[finding.code].topic is Topic.BACKLOG)


def _log_once(rule: Rule, error: Exception, pool: RuleContext) -> None:
    """Logs a rule's first failure of a kind. It will fail again at every sample, and perhaps on every pool."""
    if (rule.code, type(error)) not in _logged_failures:
        _logged_failures.add((rule.code, type(error)))
        logger.error("The rule %s failed on pool %s", rule.code, pool.facts.key, exc_info=error)


def _as_finding(rule: Rule, diagnosis: Diagnosis, pool: RuleContext) -> Finding:
    bands = [band for band in pool.setup.bands if band.priority in diagnosis.bands]
    objectives = diagnosis.objectives or tuple(name for band in bands for name in band.objectives)
    tenant = _top_tenant(pool) if rule.names_tenant else None
    completed = replace(diagnosis, objectives=objectives, runbook=diagnosis.runbook or rule.code)
    return Finding(**vars(completed), code=rule.code, effects=rule.effects, tenant=tenant)


def _top_tenant(pool: RuleContext) -> str | None:
    names = (name for (name,) in pool.readings.row(Signal.TOP_TENANT))
    return next((name for name in names if tenant_ids.is_one_tenant(name)), None)


def first_having(findings: Iterable[Finding], effects: frozenset[Effect]) -> Finding | None:
    """The first finding that has one of the effects, and is not too slight to be a cause."""
    return next((each for each in findings if each.explains_harm and each.effects & effects), None)


def _add(found: dict[str, Finding], rule: Rule, finding: Finding, pool: RuleContext) -> None:
    """Adds a finding. A consequence folds under the root of its cause, which takes on its severity if that is worse."""
    cause = first_having(found.values(), rule.caused_by)
    root = found[cause.caused_by or cause.code] if cause else None
    finding = _with_safe_step(_with_severity_of_harm(finding, pool), root, pool)
    finding = _ready_to_follow(finding, pool)
    if root is None:
        found[finding.code] = finding
        return
    found[root.code] = replace(root, severity=worst(root.severity, finding.severity))
    found[finding.code] = replace(finding, caused_by=root.code)


def _ready_to_follow(finding: Finding, pool: RuleContext) -> Finding:
    """Each change goes where it lasts, can be undone, and reaches the pool's own cluster."""

    def in_cluster(action: Action) -> Action:
        return replace(action, command=kubectl.in_cluster_of(pool.facts, action.command))

    first = ownership.redirected(finding, pool).action
    undo = finding.undo or kubectl.undoing(first.command)
    later = ownership.redirected(finding.advising(finding.later), pool).action if finding.later else None
    return finding.advising(in_cluster(first), undo and in_cluster(undo), later and in_cluster(later))


def _with_severity_of_harm(finding: Finding, pool: RuleContext) -> Finding:
    """The finding, made critical if it shuts the gate while the top band waits long behind it."""
    if finding.explains_harm and Effect.GATE_SHUT in finding.effects and pool.top_band_waits_long:
        return replace(finding, severity="critical")
    return finding


def _with_safe_step(finding: Finding, root: Finding | None, pool: RuleContext) -> Finding:
    """Withdraws a call for more capacity, or longer queues, where a better step is known."""
    if root and finding.step_yields and root.effects & PAST_THE_GATE:
        return finding.advising(root.action, root.undo, root.later)
    if root and root.effects & NOT_DEMAND:
        return with_step_after(root, finding)
    if not finding.advises_capacity:
        return finding
    remedy = None if finding.severity == "info" else remedies.for_largest_cause(pool)
    if remedy is None and RULES[finding.code].topic is Topic.LOSSES and pool.has_recovered:
        remedy = remedies.FOR_RECOVERED_POOL
    if pool.is_idle:
        remedy = remedies.FOR_IDLE_POOL
    if remedy is None:
        return finding
    return finding.advising(remedy.action, remedy.undo, remedy.later)


def with_step_after(cause: Finding, finding: Finding) -> Finding:
    """The finding, less its call for capacity if its cause is not demand."""
    if not finding.advises_capacity or not cause.effects & NOT_DEMAND:
        return finding
    step = f"This follows from {cause.code}, so mend that first. Demand is not the cause."
    return finding.advising(Action(step))


def in_reading_order(findings: list[Finding]) -> tuple[Finding, ...]:
    worst_first = sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity))
    ordered = []
    for root in worst_first:
        if root.caused_by is None:
            ordered.append(root)
            ordered += [each for each in worst_first if each.caused_by == root.code]
    return tuple(ordered)
