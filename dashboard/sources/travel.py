"""Time travel to a moment that has no data. The lack is then a fact about the moment, and no fault of a scrape."""

from dataclasses import replace

from dashboard import times
from dashboard.snapshot import Snapshot, Sources
from dashboard.sources import notices
from dashboard.sources.base import Source
from dashboard.sources.recording import Recording
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.diagnosis.findings import Effect, Finding
from flowcontrol.diagnosis.rules import metrics
from flowcontrol.history.timeline import Timeline
from flowcontrol.spans import Span
from pools.errors import BadInput
from pools.facts import PoolFacts, PoolKey

_PRESENT_SECONDS = 10
"""Two clocks may differ by this much. It is too short for a current sample to look old."""


def snapshot_at(source: Source, at: float, key: PoolKey | None, present: Sources) -> Snapshot:
    """The fleet, or one pool, at a time that a user asked for. Raises BadInput for the future.

    `present` supplies what does not depend on the time: Prometheus's address, and the state of the database.
    """
    now = source.now()
    # A recording knows which moments it holds, and the demo's present lags behind its end.
    if at > now + _PRESENT_SECONDS and not isinstance(source, Recording):
        raise BadInput(f"{times.iso(at)} is in the future, so nothing is known of it; it is now {times.iso(now)}")
    snapshot = source.snapshot_at(at, key)
    if at < now - _PRESENT_SECONDS:
        snapshot = _with_blanks_explained(source, snapshot, at, key)
    return notices.added(snapshot, present.prometheus.address, present.database)


def _with_blanks_explained(source: Source, snapshot: Snapshot, at: float, key: PoolKey | None) -> Snapshot:
    blank = [pool for pool in snapshot.pools.values() if any(map(metrics.finds_no_trace, pool.findings))]
    if not blank:
        return snapshot
    timelines = source.timelines(Span.instant(at), key)
    pools = dict(snapshot.pools)
    for pool in blank:
        if not _was_missed_at_the_time(timelines.get(pool.facts.key), at):
            pools[pool.facts.key] = _without_data(pool, at)
    return replace(snapshot, pools=pools)


def _was_missed_at_the_time(timeline: Timeline | None, at: float) -> bool:
    """Whether the record shows that the samples were already missing then, and have not just expired since."""
    return timeline is not None and any(each.code == metrics.metrics_missing.code for each in timeline.open_at(at))


def _without_data(pool: Assessment, at: float) -> Assessment:
    no_data = Finding(
        code="no-data",
        runbook="no-data",
        severity="info",
        summary=f"There is no data from this time: {_why(pool.facts, at)}.",
        step="Choose a later time, or go back to now.",
        evidence=("Band states and losses are unknown, not fine.",),
        effects=frozenset([Effect.NO_METRICS]),
    )
    others = [finding for finding in pool.findings if not metrics.finds_no_trace(finding)]
    troubles = [finding for finding in others if finding.severity != "info" or finding.caused_by]
    notes = [finding for finding in others if finding not in troubles]
    return replace(pool, findings=(*troubles, no_data, *notes))


def _why(facts: PoolFacts, at: float) -> str:
    if facts.created and facts.created > at:
        return f"the pool was created later, at {times.iso(facts.created)}"
    first_start = min((replica.started for replica in facts.replicas if replica.started), default=None)
    if first_start and first_start > at:
        return f"the EPP started later, at {times.iso(first_start)}, and Prometheus holds nothing of an earlier one"
    return "it is before Prometheus's oldest sample of this EPP, or in a gap between its samples"
