"""Fills in an incident: its cause by the rules, the tenants that lost requests, and the change before it."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from flowcontrol import tenant_ids
from flowcontrol.assess import Assessment
from flowcontrol.findings.model import Effect, Finding, worst
from flowcontrol.history import changes
from flowcontrol.history.change import Change
from flowcontrol.history.timeline import Timeline
from flowcontrol.prometheus.tenant_reads import TenantRead
from flowcontrol.prometheus.window import LONGEST_SCRAPE_SECONDS, Window
from flowcontrol.readings import counters
from flowcontrol.review import counting, reads
from flowcontrol.review.incidents import Incident, Reason, is_harm
from flowcontrol.spans import Span
from flowcontrol.tenants import minute
from pools.facts import PoolKey

CHANGE_SECONDS = 3600
"""A change that is older than this when an incident begins is not offered as the one before it."""
# A change is recorded a moment after it is made, and the start of an incident is known to within a scrape.
_SAME_TIME_SECONDS = 30
# What is written this soon after the pool itself is its installation, and no change to it.
_INSTALLING_SECONDS = 60
# Each point has a series for every tenant.
_MOST_TENANT_POINTS = 120
_TENANT_STEP_UNIT_SECONDS = 15
_TENANTS_TOLERANCE = 0.15


def with_cause(incident: Incident, pool: Assessment) -> Incident | None:
    """By what the rules say of its worst moment. None if only waits spoke for it, and the rules see no harm."""
    harms = [each for each in pool.findings if is_harm(each.code, each.severity)]
    # A diff may hold more of a config than a viewer is allowed to read.
    why = replace(pool.why, causes=tuple(replace(cause, diff="") for cause in pool.why.causes))
    root = _root(pool, harms)
    if root is None:
        return replace(incident, why=why) if incident.is_certain else None
    severities = [each.severity for each in harms]
    # The marks go by the same thresholds as the rules, but those know better which band is the top one.
    severity = worst("warning", *severities, *([incident.severity] if incident.findings else []))
    return replace(
        incident,
        is_certain=True,
        severity=severity,
        cause=Reason(root.code, root.summary, f"{root.step} {root.caution}".strip()),
        why=why,
        findings=tuple(dict.fromkeys([root.code, *(each.code for each in harms), *incident.findings])),
    )


def _root(pool: Assessment, harms: list[Finding]) -> Finding | None:
    roots = {each.caused_by or each.code for each in harms}
    if not roots:
        # With waits but no finding of harm, whatever shuts the gate is the cause.
        roots = {each.code for each in pool.findings if Effect.GATE_SHUT in each.effects and each.severity != "info"}
    return next((each for each in pool.findings if each.code in roots), None)


def change_before(timeline: Timeline, start: float) -> Change | None:
    """The last one. Of several that came together, one to the config says more than the restart that follows it."""
    earliest = max(start - CHANGE_SECONDS, (timeline.latest.created or 0) + _INSTALLING_SECONDS)
    latest = start + _SAME_TIME_SECONDS
    nearby = [change for change in changes.of_objects(timeline) if earliest <= change.time <= latest]
    if not nearby:
        return None
    last = max(change.time for change in nearby)
    together = [change for change in nearby if change.time >= last - _SAME_TIME_SECONDS]
    return replace(max(together, key=lambda change: (change.kind in ("config", "policy"), change.time)), diff="")


def with_tenants(incident: Incident, lost: dict[str, float] | None) -> Incident:
    """Counters for each tenant come and go. Where they do not add up to the pool's, they would blame the wrong one."""
    adds_up = math.isclose(sum((lost or {}).values()), incident.lost or 0, rel_tol=_TENANTS_TOLERANCE, abs_tol=2)
    return replace(incident, lost_by_tenant=lost if adds_up else None)


def tenant_read(key: PoolKey, pods: Iterable[str], span: Span) -> TenantRead:
    step = math.ceil(span.seconds / _MOST_TENANT_POINTS / _TENANT_STEP_UNIT_SECONDS) * _TENANT_STEP_UNIT_SECONDS
    # The first losses are counted against a scrape from before them.
    start = span.start - _TENANT_STEP_UNIT_SECONDS
    return TenantRead(reads.TENANT_LOSSES, (key,), tuple(sorted(pods)), start, span.end, step)


def lost_by_tenant(window: Window, asked: TenantRead) -> dict[str, float] | None:
    """Most first. None if the series do not tell tenants apart, or do not reach back to the start."""
    (key,) = asked.pools
    nearby = window.namespaces.get(key.namespace, {})
    tables = [nearby[pod][asked.query.name] for pod in asked.pods if asked.query.name in nearby.get(pod, {})]
    first_scrape = min((table.times[0] for table in tables if table.times), default=math.inf)
    if window.unread or first_scrape > asked.start + asked.step + LONGEST_SCRAPE_SECONDS:
        return None
    lost: dict[str, float] = defaultdict(float)
    for table in tables:
        for label, own in minute.by_tenant(table).items():
            traffic = counters.Traffic(counting.within(own, Span(asked.start, asked.end)))
            lost[tenant_ids.identity(label)] += sum(map(traffic.lost, traffic.counts))
    most_first = sorted(lost.items(), key=lambda pair: (-pair[1], pair[0]))
    return {tenant: amount for tenant, amount in most_first if round(amount)} or None
