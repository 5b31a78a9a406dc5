"""Fills in an incident: its cause by the rules, the tenants that lost requests, and the change before it."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from flowcontrol import tenant_ids
from flowcontrol.diagnosis import impact
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.diagnosis.findings import Effect, worst
from flowcontrol.history import changes, requests
from flowcontrol.history.timeline import Change, Timeline
from flowcontrol.measures import counters
from flowcontrol.measures.counters import JITTER_SECONDS
from flowcontrol.measures.outcomes import OutcomeSeries
from flowcontrol.measures.witnesses import Witnesses
from flowcontrol.prometheus import signals
from flowcontrol.prometheus.names import TableName
from flowcontrol.prometheus.request import Read, Request, Scope
from flowcontrol.prometheus.window import GRID_SECONDS, LONGEST_SCRAPE_SECONDS
from flowcontrol.review.counts import read_witnesses
from flowcontrol.review.harm import is_harm
from flowcontrol.review.incidents import Incident, Reason
from flowcontrol.spans import Span
from pools.facts import PoolFacts, PoolKey

CHANGE_SECONDS = 3600
"""A change that is older than this when an incident begins is not offered as the one before it."""
# A change is recorded a moment after it is made, and the start of an incident is known to within a scrape.
_SAME_TIME_SECONDS = 30
# Each point has a series for every tenant.
_MOST_TENANT_POINTS = 120
_TENANTS_TOLERANCE = 0.15


def with_cause(incident: Incident, pool: Assessment) -> Incident:
    """By what the rules say of its worst moment."""
    harms = [each for each in pool.findings if is_harm(each.code, each.severity)]
    # A diff may hold more of a config than a viewer is allowed to read.
    why = replace(pool.why, causes=tuple(replace(cause, diff="") for cause in pool.why.causes))
    roots = {each.caused_by or each.code for each in harms}
    root = next((each for each in pool.findings if each.code in roots), None)
    if root is None:
        return replace(incident, why=why)
    # Only the comparison with the past can date a slow pod.
    began = root.since.time if Effect.SLOW_POD in root.effects else None
    then = impact.of(pool, is_past=True)
    return replace(
        incident,
        start=min(incident.start, began or math.inf),
        severity=worst(incident.severity, *(each.severity for each in harms)),
        cause=Reason(root.code, root.summary, f"{root.step} {root.caution}".strip(), then.sentence if then else ""),
        why=why,
        findings=tuple(dict.fromkeys([root.code, *(each.code for each in harms), *incident.findings])),
    )


def change_before(timeline: Timeline, start: float) -> Change | None:
    """The last one. Of several that came together, one to the config says more than the restart that follows it."""
    earliest = max(start - CHANGE_SECONDS, (timeline.latest.created or 0) + changes.INSTALLING_SECONDS)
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


def tenant_request(key: PoolKey, pods: Iterable[str], span: Span) -> Request:
    step = math.ceil(max(1, span.seconds) / _MOST_TENANT_POINTS / GRID_SECONDS) * GRID_SECONDS
    # The first losses are counted against a scrape from before them.
    whole = Span(span.start - JITTER_SECONDS, span.end)
    return Request((signals.TENANT_TRAFFIC,), whole, Scope.of_epps([key.namespace], pods), step)


def lost_by_tenant(read: Read, facts: PoolFacts, request: Request) -> dict[str, float] | None:
    """Most first. None if the series do not tell tenants apart, or do not reach back to the start.

    Raises Unavailable.
    """
    window = read(request).whole()
    scope = replace(request.scope, servers=requests.scope(Timeline(facts)).servers)
    witnesses = Witnesses(facts, read_witnesses(read, window, request.span, scope), scope.epps)
    name = TableName.TENANT_COUNTS
    tables = [target[name] for (_, pod), target in window.targets() if pod in request.scope.epps and name in target]
    start = request.span.start + request.step + LONGEST_SCRAPE_SECONDS
    if min((table.times[0] for table in tables), default=math.inf) > start:
        return None
    lost: dict[str, float] = defaultdict(float)
    for table in tables:
        # A pod that comes later is new, and has counted from zero.
        began = table.times[0] - 1 if table.times[0] > start else None
        for label, own in counters.by_tenant(table).items():
            lost[tenant_ids.identity(label)] += OutcomeSeries(own, began, witnesses.at).within(request.span).lost
    most_first = sorted(lost.items(), key=lambda pair: (-pair[1], pair[0]))
    return {tenant: amount for tenant, amount in most_first if round(amount)} or None
