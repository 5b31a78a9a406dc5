"""Diagnoses about endpoints that the EPP does not know, does not have or cannot read."""

from collections import Counter

from flowcontrol import words
from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.diagnosis.evidence import timing, unread
from flowcontrol.diagnosis.findings import Diagnosis, Effect, Severity, Since
from flowcontrol.diagnosis.rule import Topic, rule
from flowcontrol.epp.config.detectors import Utilization
from flowcontrol.measures.epp import Samples
from flowcontrol.prometheus.names import Signal

# The EPP hears of a Ready pod at once, but its gauges and their scrape lag.
_LEARNING_SECONDS = 30


@rule(
    "endpoints-unknown",
    Topic.ENDPOINTS,
    past="The EPP did not know of Ready pods.",
    effects=[Effect.GATE_SHUT, Effect.SATURATION_MISLEADS, Effect.CAPACITY_UNUSED, Effect.UNKNOWN_ENDPOINTS],
)
def endpoints_unknown(pool: RuleContext) -> Diagnosis | None:
    config = pool.setup.config
    if not pool.reach or (config and config.discovers_endpoints) or not pool.happened(pool.facts.created):
        return None
    known = _known_by_scrape(pool)
    ready_now = pool.facts.ready_endpoints or 0
    if not any(count < ready_now for _, count in timing.recent(known)):
        return None
    marks = [(time, count < _ready_since_before(pool, time)) for time, count in known]
    since = timing.held_or_just_begun(marks, pool.at, harm_is_seen=pool.top_band_suffers)
    _, count = known[-1]
    ready = _ready_since_before(pool, pool.at)
    if since is None or count >= ready:
        return None
    if count:
        summary = (
            f"The EPP knows only {count:.0f} of the pool's {ready} Ready endpoints, so the others get no requests."
        )
    else:
        summary = f"The EPP knows no endpoint, though the cluster has {ready} Ready, so it cannot dispatch."
    return Diagnosis(
        severity="warning" if count else "critical",
        summary=summary,
        step="Restart the EPP, which makes it list the pods again. "
        "If that does not help, look in its log for errors in watching pods; if it recurs, upgrade the EPP.",
        since=since,
        bands=pool.all_bands,
        evidence=("An EPP with no endpoint reports saturation 1, whatever the load.",) if not count else (),
        signals=(Signal.KNOWN, Signal.READY),
        command=pool.kubectl.restart_epp(),
        caution=pool.restart_caution,
    )


def _known_by_scrape(pool: RuleContext) -> Samples:
    """How many endpoints the EPP lists. Empty if no series tells."""
    if any(pool.readings.series(Signal.KNOWN)):
        return [(row.time, row.total) for row in pool.reach]
    # With no series for any endpoint, it either has none or those series are dropped. Failed polls tell which.
    polls_some = any(pool.routing(Signal.POLL_ERRORS).values()) or any(pool.routing(Signal.EXTRACT_ERRORS).values())
    if polls_some or pool.readings.value(Signal.STALE) or pool.readings.value(Signal.READY) != 0 or pool.is_serving:
        return []
    return [(time, 0) for time, fresh in pool.readings.samples_of(Signal.READY) if fresh == 0]


def _ready_since_before(pool: RuleContext, time: float) -> int:
    """The endpoints of pods that had been Ready for long enough, at that time, for the EPP to know them."""
    return sum(pod.endpoints for pod in pool.facts.pods or () if (pod.ready_changed or 0) <= time - _LEARNING_SECONDS)


@rule("no-endpoints", Topic.ENDPOINTS, past="No pod was Ready.", effects=[Effect.GATE_SHUT, Effect.SATURATION_MISLEADS])
def no_endpoints(pool: RuleContext) -> Diagnosis | None:
    facts = pool.facts
    if pool.status.endpoints != 0 or facts.pods is None:
        return None
    may_be_on = any(pod.ready and not pod.terminating and pod.off_by_old_annotation for pod in facts.pods)
    if may_be_on and pool.setup.capabilities.may_ignore_old_spellings and pool.readings.endpoints is None:
        return None
    troubles = Counter(pod.trouble for pod in facts.pods if pod.trouble).most_common(3)
    if not facts.pods:
        summary = f"No pod matches the selector {facts.selector}, so the pool cannot serve."
        step = "Scale the model servers up from zero, or correct the pool's selector."
        command = pool.kubectl("get", "pods", "--show-labels")
        if facts.near_misses:
            nearest = facts.near_misses[0]
            summary += f" Nearest: {words.count(nearest.pods, 'pod')} with {nearest.found}."
            step = f"Make the pods' labels ({nearest.found}) and the selector ({nearest.wanted}) agree."
    elif any(pod.ready and not pod.terminating for pod in facts.pods):
        summary = "The Ready pods' active-ports annotations name none of the pool's target ports, so it cannot serve."
        step = f"List {words.listing(facts.target_ports)} in the annotation, or remove it."
        command = pool.kubectl.list_pods()
    else:
        reason = f" ({troubles[0][0]})" if troubles else ""
        summary = f"No pod is Ready{reason}, of {len(facts.pods)} selected, so the pool cannot serve."
        step = f"Find why the pods of {pool.workload() or facts.selector} are not Ready, starting with their events."
        command = pool.kubectl("describe", "pod", facts.pods[0].name)

    evidence = [
        f"{words.count(miss.pods, 'pod')} with {miss.found} would match but for {miss.wanted}."
        for miss in facts.near_misses
    ]
    evidence += [f"{words.count(number, 'pod')}: {trouble}" for trouble, number in troubles]
    return Diagnosis(
        severity="critical",
        summary=summary,
        step=step,
        since=Since(max((pod.ready_changed for pod in facts.pods if pod.ready_changed), default=None)),
        bands=pool.all_bands,
        evidence=(*evidence, "An empty pool reports saturation 1, whatever the load."),
        signals=(Signal.READY,),
        command=command,
    )


@rule(
    "stale-endpoints",
    Topic.ENDPOINTS,
    past="The EPP could not read its model servers' metrics.",
    effects=[Effect.GATE_SHUT, Effect.SATURATION_MISLEADS, Effect.UNREAD_ENDPOINTS],
    unless=[Effect.UNKNOWN_ENDPOINTS],
)
def stale_endpoints(pool: RuleContext) -> Diagnosis | None:
    if not pool.status.endpoints:
        return None
    if pool.slow_refresh and pool.utilization:
        return _stale_between_polls(pool, pool.slow_refresh, pool.utilization)
    marks = [(row.time, row.unread > 0) for row in pool.reach]
    since = timing.held_or_just_begun(marks, pool.at, harm_is_seen=pool.top_band_suffers)
    if since is None:
        return None

    last = next(row for row in reversed(pool.reach) if row.unread)
    is_all = last.unread >= last.total
    which = "any" if is_all else f"{last.unread:.0f}"
    effect = "they score as full whatever their load" if pool.unread_score_full else "their load is not seen"
    cause = unread.find_cause(pool, last.unread)
    # With a cause in view, the fetch itself may well work.
    fails_to = "read" if cause else "scrape"
    summary = f"{_the_epp(pool)} cannot {fails_to} {which} of its {words.count(last.total, 'endpoint')}, so {effect}."
    ports = words.listing(pool.facts.target_ports)
    check_the_network = (
        f"Check that the EPP can reach /metrics on port {ports} of the pods: network policy, scheme and path flags. "
        f"{unread.where_metrics_are(pool)}Its log names the pods."
    )
    return Diagnosis(
        severity=_severity_of_unread(pool, is_all, has_cause=cause is not None),
        summary=f"{summary} {cause.because}" if cause else summary,
        step=cause.step if cause else check_the_network,
        since=since,
        bands=pool.all_bands,
        evidence=(
            f"{last.unread:.0f} of {last.total:.0f} Ready endpoints have no fresh metrics. No series names them.",
        ),
        signals=(Signal.STALE, Signal.READY, Signal.KNOWN),
        command=cause.command if cause else pool.kubectl.epp_log(),
        explains_harm=pool.unread_score_full,
    )


def _the_epp(pool: RuleContext) -> str:
    lead = pool.readings.lead
    active = len(pool.readings.serving)
    return f"EPP {lead.name}, one of {active} active replicas," if lead and active > 1 else "The EPP"


def _severity_of_unread(pool: RuleContext, is_all: bool, *, has_cause: bool) -> Severity:
    is_the_only_gate = pool.setup.flow_control == "on" and len(pool.readings.serving) == 1
    if is_all and pool.unread_score_full and is_the_only_gate:
        return "critical"
    # A detector that only counts requests does not depend on these readings, but it does send requests to such pods.
    return "warning" if has_cause or pool.utilization or pool.unread_score_full else "info"


def _stale_between_polls(pool: RuleContext, refresh_seconds: float, detector: Utilization) -> Diagnosis:
    refresh = words.duration(refresh_seconds)
    threshold = words.duration(detector.metrics_staleness_threshold)
    return Diagnosis(
        severity="warning",
        summary=f"The EPP's metrics refresh every {refresh} but go stale after {threshold}, "
        "so pods score as full between polls.",
        step=f"Set --refresh-metrics-interval below {threshold} (the default is 50 ms), "
        f"or raise metricsStalenessThreshold above {refresh}.",
        since=pool.since_epp_start,
        bands=pool.all_bands,
        evidence=("Requests leave in a burst after each poll, and saturation says little about load.",),
        signals=(Signal.STALE, Signal.SATURATION),
        command=pool.kubectl.edit_epp(),
        caution=pool.restart_caution,
    )
