"""The diagnosis about an EPP whose list of endpoints lacks pods that are Ready."""

from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.diagnosis.evidence import timing
from flowcontrol.diagnosis.findings import Diagnosis, Effect
from flowcontrol.diagnosis.rule import Topic, rule
from flowcontrol.measures.epp import Samples
from flowcontrol.prometheus.names import Signal

# The EPP hears of a Ready pod at once, but its gauges and their scrape lag.
_LEARNING_SECONDS = 30


@rule(
    "endpoints-unknown",
    Topic.ENDPOINTS,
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
