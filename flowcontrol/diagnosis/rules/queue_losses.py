"""Diagnoses about requests that a queue refused, or that left it unserved."""

from dataclasses import replace
from typing import NamedTuple

from flowcontrol import words
from flowcontrol.diagnosis import gateway_limits
from flowcontrol.diagnosis.context import LOSS_MEMORY_SECONDS, RuleContext
from flowcontrol.diagnosis.evidence import losses
from flowcontrol.diagnosis.findings import Action, Diagnosis, Effect, Trial
from flowcontrol.diagnosis.remedies import Remedy
from flowcontrol.diagnosis.rule import Topic, rule
from flowcontrol.diagnosis.status import BandStatus
from flowcontrol.epp.config.model import Bound
from flowcontrol.measures.outcomes import EXPIRED, GAVE_UP, QUEUE_FULL
from flowcontrol.prometheus.names import Signal

_WAITING = (Effect.GATE_SHUT, Effect.LONG_WAITS)
# A full queue is seldom sampled at exactly its limit.
_NEARLY_FULL = 0.8
_BELOW_WHAT_IS_SERVED = 0.8
# As far back as a loss stays reported, and one point of the grid.
_PEAK_SECONDS = LOSS_MEMORY_SECONDS + 5


class _Limit(NamedTuple):
    """One limit that applies to a band, and how full it is."""

    is_global: bool
    key: str
    bound: Bound
    fill: float

    def __str__(self) -> str:
        hedge = "" if self.fill >= _NEARLY_FULL else "probably "
        scope = "global" if self.is_global else "band"
        return f"{hedge}the {scope} {self.key} of {self.bound.value:,.0f} ({_origin(self.bound)})"


def _origin(bound: Bound) -> str:
    return "set in the config" if bound.explicit else "a hidden default"


@rule("queue-full", Topic.LOSSES, past="A queue was full.", caused_by=_WAITING, names_tenant=True)
def queue_full(pool: RuleContext) -> Diagnosis | None:
    def limit_in_words(priority: int | None) -> str:
        return str(_fullest_limit(pool, priority) or "a limit that Poolwatch cannot read")

    def detail(priority: int | None) -> str:
        return f"{limit_in_words(priority)}; callers see 429"

    loss = losses.find(pool, [QUEUE_FULL], losses.QUEUE_LOSS_SHARE, detail)
    if loss is None:
        return None
    limit = _fullest_limit(pool, loss.priorities[0])
    hog = max(pool.waiting_bands, key=lambda band: band.queued or 0, default=None)
    if limit and limit.is_global and hog and any(priority > hog.priority for priority in loss.bands):
        summary = loss.headline(f"got 429 because band {hog.priority} fills the global queue")
        remedy = _for_hog(pool, hog)
    else:
        summary = loss.headline("got 429 from a full queue")
        remedy = Remedy(
            f"The queue is at {limit_in_words(loss.priorities[0])}. "
            "Add endpoints, or raise the limit if callers would rather wait.",
            pool.kubectl.edit_config(),
            pool.edit_caution,
        )
    return Diagnosis(
        severity=pool.harm_to(loss.priorities),
        summary=summary,
        step=remedy.step,
        since=loss.since,
        bands=loss.bands,
        evidence=loss.evidence,
        signals=(Signal.OUTCOMES, Signal.QUEUED),
        command=remedy.command,
        caution=remedy.caution,
        undo=remedy.undo,
        later=remedy.later,
        advises_capacity=True,
    )


def _for_hog(pool: RuleContext, hog: BandStatus) -> Remedy:
    """A band that sends less than it is served leaves the queue. A cap keeps it out for good, but takes a restart."""
    most = _room_of(pool, hog)
    cap = int(max(1, most // 2)) if most else None
    below = f"below {most:,.0f} (say maxRequests: {cap})" if most else "below the global limit"
    capping = Action(
        f"Cap band {hog.priority} {below} under priorityBands, so that higher bands always find room.",
        pool.kubectl.edit_config(),
        pool.restart_caution,
        Trial(band=hog.priority, max_requests=cap) if cap else None,
    )
    if len(hog.band.objectives) != 1 or (hog.dispatch_rate or 0) * _BELOW_WHAT_IS_SERVED < 1:
        return Remedy(f"Ask the callers of band {hog.priority} to pause or slow down.", later=capping)
    (objective,) = hog.band.objectives
    allowed = int((hog.dispatch_rate or 0) * _BELOW_WHAT_IS_SERVED)
    limit = gateway_limits.limit(pool.facts, objective, gateway_limits.OBJECTIVE_HEADERS, objective, allowed)
    return Remedy.by_limit(limit, capping)


def _room_of(pool: RuleContext, hog: BandStatus) -> float | None:
    """How many requests the band can queue now, if the global limit is one of requests."""
    config = pool.setup.valid_config
    shared = config.global_limits(pool.setup.build).requests.value if config else None
    own = hog.limits.requests.value if hog.limits else None
    return min(shared, own or shared) if shared else None


def _fullest_limit(pool: RuleContext, priority: int | None) -> _Limit | None:
    """The limit that likely refused a band's requests, as no label says which did.

    A band's own is checked first, so it wins if it is nearly full.
    """
    band = pool.band(priority)
    config = pool.setup.valid_config
    if band is None or band.limits is None or config is None:
        return None
    shared = config.global_limits(pool.setup.build)
    all_bytes = sum(each.queued_bytes or 0 for each in pool.status.bands)
    usages = [
        (False, "maxRequests", band.limits.requests, _peak_queue(pool, priority)),
        (False, "maxBytes", band.limits.bytes, band.queued_bytes or 0),
        (True, "maxRequests", shared.requests, _peak_queue(pool, None)),
        (True, "maxBytes", shared.bytes, all_bytes),
    ]
    # Each replica has queues and limits of its own.
    replicas = len(pool.readings.serving) or 1
    limits = [
        _Limit(is_global, key, bound, used / replicas / bound.value)
        for is_global, key, bound, used in usages
        if bound.value
    ]
    full_of_the_band = [limit for limit in limits if not limit.is_global and limit.fill >= _NEARLY_FULL]
    return max(full_of_the_band or limits, key=lambda limit: (limit.fill, limit.bound.explicit))


def _peak_queue(pool: RuleContext, priority: int | None) -> float:
    return max((size for time, size in pool.queue(priority) if time > pool.at - _PEAK_SECONDS), default=0)


@rule("ttl-expired", Topic.LOSSES, past="Requests expired in the queue.", caused_by=_WAITING, names_tenant=True)
def ttl_expired(pool: RuleContext) -> Diagnosis | None:
    status = pool.setup.build.expired_status

    def detail(priority: int | None) -> str:
        return f"{_ttl_in_words(pool, priority)}; callers see {status}"

    loss = losses.find(pool, [EXPIRED], losses.QUEUE_LOSS_SHARE, detail)
    if loss is None:
        return None
    ttl = _ttl_in_words(pool, loss.priorities[0])
    diagnosis = Diagnosis(
        severity=pool.harm_to(loss.priorities),
        summary=loss.headline(f"expired in the queue and got {status}"),
        step=words.sentence(f"{ttl}. Add endpoints, or raise defaultRequestTTL if callers can wait longer"),
        since=loss.since,
        bands=loss.bands,
        evidence=loss.evidence,
        signals=(Signal.OUTCOMES, Signal.WAIT_MEAN),
        command=pool.kubectl.edit_config(),
        caution=pool.edit_caution,
        advises_capacity=True,
    )
    if not pool.why.causes:
        return diagnosis
    # The load has changed, and no TTL outlasts a queue that keeps growing.
    step = "Add endpoints, or cut demand. A longer defaultRequestTTL would only make callers wait longer."
    return replace(diagnosis, step=f"{words.sentence(ttl)} {step}", command="", caution="")


def _ttl_in_words(pool: RuleContext, priority: int | None) -> str:
    band = pool.band(priority)
    if band is None or band.limits is None or not band.limits.ttl.value:
        return "the TTL is not known"
    return f"the TTL is {words.duration(band.limits.ttl.value)} ({_origin(band.limits.ttl)})"


@rule("callers-gave-up", Topic.LOSSES, past="Callers gave up while they waited.", caused_by=_WAITING, names_tenant=True)
def callers_gave_up(pool: RuleContext) -> Diagnosis | None:
    def detail(priority: int | None) -> str:
        band = pool.band(priority)
        waited = f"those served waited {words.duration(band.wait_mean)}; " if band and band.wait_mean else ""
        return f"{waited}callers see their own timeout, logged as 503"

    loss = losses.find(pool, [GAVE_UP], losses.BACKGROUND_LOSS_SHARE, detail)
    if loss is None:
        return None
    return Diagnosis(
        severity=pool.harm_to(loss.priorities),
        summary=loss.headline("left the queue because the caller or the gateway gave up"),
        step="Shorten the wait with more endpoints, or raise the timeouts of the client and the HTTPRoute.",
        since=loss.since,
        bands=loss.bands,
        evidence=loss.evidence,
        signals=(Signal.OUTCOMES, Signal.WAIT_MEAN),
        advises_capacity=True,
    )
