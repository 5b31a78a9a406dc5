"""Diagnoses about requests that were lost in any way but by a queue's limits and waits."""

from collections.abc import Collection
from typing import NamedTuple

from flowcontrol import words
from flowcontrol.diagnosis.context import LOSS_MEMORY_SECONDS, RuleContext
from flowcontrol.diagnosis.evidence import losses, unscheduled
from flowcontrol.diagnosis.findings import Diagnosis, Effect
from flowcontrol.diagnosis.rule import Topic, rule
from flowcontrol.measures.outcomes import EXPIRED, FAILED, GAVE_UP, QUEUE_FULL, REVOKED, SHED
from flowcontrol.prometheus.names import Signal
from flowcontrol.prometheus.window import LIVE_SECONDS


class _Way(NamedTuple):
    """How a request was lost, and what its caller saw."""

    how: str
    status: str


_WAYS = {
    "RejectedNoEndpoints": _Way("refused by an empty pool", "503"),
    "EvictedNoEndpoints": _Way("expired in an empty pool", "503"),
    "RejectedOther": _Way("refused by an EPP error or shutdown", "500 or 503"),
    "EvictedOther": _Way("dropped by an EPP error or shutdown", "500 or 503"),
    REVOKED: _Way("evicted while running", "429 or a cut stream"),
    FAILED: _Way("failed after dispatch", "an error"),
    SHED: _Way("shed at saturation 1", "429"),
}
_FAILED_UNDISPATCHED = _Way("failed in the EPP, which dispatched none", "an error")
_QUEUE_OUTCOMES = (QUEUE_FULL, EXPIRED, GAVE_UP)


@rule("requests-failed", Topic.LOSSES, caused_by=[Effect.GATE_SHUT, Effect.WRONG_MODEL, Effect.NO_FLOW_CONTROL])
def requests_failed(pool: RuleContext) -> Diagnosis | None:
    outcomes = pool.recent_losses.difference(_QUEUE_OUTCOMES)
    if unscheduled.loss(pool):
        outcomes -= unscheduled.OUTCOMES  # They have a finding of their own.

    def detail(priority: int | None) -> str:
        ways = _commonest_ways(pool, priority, outcomes)
        return "; ".join(f"{way.how}, callers see {way.status}" for way in ways) or "now over"

    loss = losses.find(pool, outcomes, losses.BACKGROUND_LOSS_SHARE, detail)
    if loss is None:
        return None
    ways = _commonest_ways(pool, loss.priorities[0], outcomes)
    way = ways[0] if ways else _Way("failed", "an error")
    # Without a priority label, only shedding and eviction are known to spare the top band.
    may_hit_anyone = None in loss.priorities and FAILED in outcomes
    return Diagnosis(
        severity="critical" if may_hit_anyone else pool.harm_to(loss.priorities),
        summary=loss.headline(f"got {way.status}: {way.how}"),
        step=_step(pool, outcomes),
        since=loss.since,
        bands=loss.bands,
        evidence=loss.evidence,
        signals=(Signal.OUTCOMES, Signal.ERRORS),
        command=pool.kubectl.epp_log(),
        advises_capacity=bool(outcomes & {SHED, REVOKED}),
    )


def _commonest_ways(pool: RuleContext, priority: int | None, outcomes: set[str]) -> list[_Way]:
    lately = pool.readings.traffic(LOSS_MEMORY_SECONDS).band(priority)
    return [_way(pool, priority, outcome) for outcome in lately.losses if outcome in outcomes]


def _way(pool: RuleContext, priority: int | None, outcome: str) -> _Way:
    if outcome == FAILED and not _was_any_dispatched(pool, priority):
        return _FAILED_UNDISPATCHED
    return _WAYS.get(outcome, _Way(f"ended as {outcome}", "an error"))


def _was_any_dispatched(pool: RuleContext, priority: int | None) -> bool:
    """Whether any request was dispatched in the whole window, since a long answer can fail minutes later."""
    traffic = pool.readings.traffic(LIVE_SECONDS)
    if priority is None or None in traffic.priorities:
        return traffic.dispatched > 0
    return traffic.band(priority).dispatched > 0


def _step(pool: RuleContext, outcomes: Collection[str]) -> str:
    if SHED in outcomes:
        return (
            "With flow control off, negative priorities are refused at saturation 1. "
            "Turn it on to queue them, or add endpoints."
        )
    if REVOKED in outcomes:
        return "enableEviction ends running requests below priority 0 to make room. Add endpoints, or turn it off."
    if FAILED in outcomes and not _was_any_dispatched(pool, None):
        return "Read the EPP's log for the errors. These requests never reached a model server."
    return "Read the EPP's log for the errors, and then the logs of the model servers."


@rule("scheduling-fails", Topic.DEMAND, caused_by=[Effect.GATE_SHUT])
def scheduling_fails(pool: RuleContext) -> Diagnosis | None:
    loss = unscheduled.loss(pool)
    if loss is None:
        return None
    because, step = _explain(pool)
    return Diagnosis(
        severity="critical" if None in loss.priorities else pool.harm_to(loss.priorities),
        summary=f"{loss.headline('failed in scheduling, which found no endpoint for them')} {because}".strip(),
        step=step,
        since=loss.since,
        bands=loss.bands,
        evidence=(*loss.evidence, *pool.engine_evidence),
        signals=(Signal.ERRORS, Signal.FAILED_PICKS),
        command=pool.kubectl.epp_log(),
    )


def _explain(pool: RuleContext) -> tuple[str, str]:
    """The cause, where the config shows it, and the step."""
    profiles = pool.profiles
    if profiles and profiles.lacks_handler:
        return (
            f"The config has {len(profiles.names)} scheduling profiles, but single-profile-handler takes only one.",
            "Keep one entry in schedulingProfiles, or use a profile handler that chooses among them. "
            "Then restart the EPP.",
        )
    filters = f" ({words.listing(profiles.filters)})" if profiles and profiles.filters else ""
    return "", (
        f"Read the EPP's log for the scheduler's error. The usual cause is a filter{filters} in a scheduling "
        "profile that leaves no pod: check it against the pods' labels."
    )
