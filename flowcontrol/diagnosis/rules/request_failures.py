"""Diagnoses about requests that were lost in any way but by a queue's limits and waits."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from flowcontrol import words
from flowcontrol.diagnosis.context import LOSS_MEMORY_SECONDS, RuleContext
from flowcontrol.diagnosis.evidence import losses, unscheduled, whereabouts
from flowcontrol.diagnosis.findings import Diagnosis, Effect, Severity
from flowcontrol.diagnosis.rule import Topic, rule
from flowcontrol.diagnosis.slices import Slice
from flowcontrol.measures.outcomes import CUT, EXPIRED, FAILED, GAVE_UP, QUEUE_FULL, REVOKED, SHED, TURNED_AWAY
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
    CUT: _Way("cut or hung after dispatch", "no whole answer"),
    SHED: _Way("shed at saturation 1", "429"),
}
_FAILED_UNDISPATCHED = _Way("failed in the EPP, which dispatched none", "an error")
_WITH_A_FINDING_OF_THEIR_OWN = (QUEUE_FULL, EXPIRED, GAVE_UP, TURNED_AWAY)
# Callers who stop an answer on purpose look the same as a cut.
_CRITICAL_CUT_SHARE = 0.1
_MOST_PLACES_IN_SUMMARY = 2
_SIGNAL_OF = {FAILED: Signal.TOKENLESS, CUT: Signal.UNFINISHED}


@rule(
    "requests-failed",
    Topic.LOSSES,
    past="Requests failed after dispatch.",
    caused_by=[Effect.REQUESTS_FAIL, Effect.GATE_SHUT, Effect.WRONG_MODEL, Effect.NO_FLOW_CONTROL],
)
def requests_failed(pool: RuleContext) -> Diagnosis | None:
    outcomes = pool.recent_losses.difference(_WITH_A_FINDING_OF_THEIR_OWN)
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
    places = whereabouts.of_losses(pool) if outcomes & {FAILED, CUT} else []
    where = [*map(whereabouts.describe, places), *_clues(pool, outcomes, is_placed=bool(places))]
    step, command = _step(pool, outcomes, places)
    return Diagnosis(
        severity=_severity(pool, loss, outcomes),
        summary=" ".join([loss.headline(f"got {way.status}: {way.how}"), *where[:_MOST_PLACES_IN_SUMMARY]]),
        step=step,
        since=loss.since,
        bands=loss.bands,
        evidence=(*loss.evidence, *where[_MOST_PLACES_IN_SUMMARY:]),
        signals=(Signal.OUTCOMES, Signal.ERRORS, *(_SIGNAL_OF[each] for each in _SIGNAL_OF if each in outcomes)),
        command=command,
        advises_capacity=bool(outcomes & {SHED, REVOKED}),
        step_yields=outcomes <= {FAILED, CUT},
    )


def _severity(pool: RuleContext, loss: losses.Loss, outcomes: set[str]) -> Severity:
    lately = pool.readings.traffic(LOSS_MEMORY_SECONDS)
    are_mostly_cuts = lately.count([CUT]) > lately.count(outcomes) / 2
    if are_mostly_cuts and lately.count(outcomes) < _CRITICAL_CUT_SHARE * lately.ended:
        return "warning"
    # Without a priority label, only shedding and eviction are known to spare the top band.
    may_hit_anyone = None in loss.priorities and bool(outcomes & {FAILED, CUT})
    return "critical" if may_hit_anyone else pool.harm_to(loss.priorities)


def _clues(pool: RuleContext, outcomes: set[str], *, is_placed: bool) -> Iterator[str]:
    if CUT in outcomes and (seconds := whereabouts.seconds_until_cut(pool)):
        yield f"Those that are cut had been open for about {words.duration(seconds)}."
    if FAILED not in outcomes or not pool.status.verdict.has_bad_answers:
        return
    if pool.ports and not any(port.failed or port.refused for port in pool.ports):
        if all(port.has_statuses for port in pool.ports if port.served):
            yield "The engines show no error, so it comes from the gateway or a sidecar."
        else:
            yield "The engines export no HTTP statuses, so who gave the errors is not known. Callers may be at fault."
    elif pool.ports and not is_placed:
        yield "The engines answer them with an error, on all pods alike."
    elif not pool.ports and (drawing := whereabouts.drawing_pod(pool)):
        yield f"Pod {drawing[0]} gets {words.share(drawing[1])} of the requests, as one that fails at once would."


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


def _step(pool: RuleContext, outcomes: Collection[str], places: list[Slice]) -> tuple[str, str]:
    """The step, and its command."""
    if step := _step_at_the_gate(pool, outcomes):
        return step, pool.kubectl.epp_log()
    lately = pool.readings.traffic(LOSS_MEMORY_SECONDS)
    suspects = sorted(pool.ports, key=lambda port: (-port.failed, port.answered - port.gets))
    drawing = whereabouts.drawing_pod(pool)
    is_on_some_pods = any(each.kind not in ("tenant", "model") for each in places)
    if lately.count([CUT]) > lately.count([FAILED]) and not is_on_some_pods:
        return (
            "Look for a timeout in the callers, the gateway or a load balancer, and for a proxy "
            "that restarts. Callers who stop an answer on purpose look the same. The gateway's access log tells which.",
            "",
        )
    if suspects and (is_on_some_pods or suspects[0].failed):
        pod = suspects[0].pod
    elif not pool.ports and drawing and pool.status.verdict.has_bad_answers:
        pod = drawing[0]
    elif pool.status.verdict.has_bad_answers:
        return "Read the gateway's access log for the status and who gave it, and then the model servers' logs.", ""
    else:
        return "Read the EPP's log for the errors, and then the logs of the model servers.", pool.kubectl.epp_log()
    return f"Read the log of {pod} for the errors.", pool.kubectl("logs", pod, "--all-containers", "--tail=200")


def _step_at_the_gate(pool: RuleContext, outcomes: Collection[str]) -> str:
    if SHED in outcomes:
        return (
            "With flow control off, negative priorities are refused at saturation 1. "
            "Turn it on to queue them, or add endpoints."
        )
    if REVOKED in outcomes:
        return "enableEviction ends running requests below priority 0 to make room. Add endpoints, or turn it off."
    if FAILED in outcomes and not _was_any_dispatched(pool, None):
        return "Read the EPP's log for the errors. These requests never reached a model server."
    return ""


@rule("scheduling-fails", Topic.DEMAND, past="Scheduling found no endpoint for requests.", caused_by=[Effect.GATE_SHUT])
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
