"""Diagnoses about work that waits and does not leave."""

from flowcontrol import words
from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.diagnosis.evidence import timing
from flowcontrol.diagnosis.findings import Diagnosis, Effect, Since
from flowcontrol.diagnosis.rule import Topic, rule
from flowcontrol.diagnosis.status import BandStatus
from flowcontrol.measures.counters import JITTER_SECONDS
from flowcontrol.prometheus.names import Signal, TableName

STALL_SECONDS = 30
STARVE_SECONDS = 120
# Dispatches up to this share of the demand are a trickle, which ends neither a stall nor a starvation.
_TRICKLE_SHARE = 0.05
_TRICKLE_REQUESTS = 2
# Counters move in whole scrapes, so a span is judged once they cover this much of it.
_LEAST_STALL_COVER = 0.8
_LEAST_STARVE_COVER = 0.7
# The share of samples in which a starved band has a queue. A short TTL can empty it for a moment.
_BUSY_SHARE = 0.95
_BUSY_SHARE_WHILE_LOSING = 0.5


@rule(
    "dispatch-stalled",
    Topic.QUEUES,
    past="The EPP had stopped dispatching.",
    effects=[Effect.LONG_WAITS],
    caused_by=[Effect.GATE_SHUT],
)
def dispatch_stalled(pool: RuleContext) -> Diagnosis | None:
    since = _stalled_since(pool)
    if since is None:
        return None
    _, queued = pool.queue()[-1]
    top_is_shut = bool(pool.status.bands) and pool.status.bands[0].gate.state == "gated"
    waiting = tuple(band.priority for band in pool.waiting_bands)
    return Diagnosis(
        severity="critical" if top_is_shut else pool.harm_to(waiting),
        summary=f"Dispatch has stopped, with {words.count(queued, 'request')} queued.",
        step="Find what holds saturation up: the pod table shows whether the model servers are really busy.",
        since=since,
        bands=waiting,
        evidence=tuple(f"Band {band.priority} has {band.queued} queued." for band in pool.waiting_bands),
        signals=(Signal.QUEUED, Signal.OUTCOMES),
        command=pool.kubectl.list_pods(),
    )


def _stalled_since(pool: RuleContext) -> Since | None:
    if not pool.had_queue or not pool.status.last_minute.seconds:
        return None
    queue = pool.queue()
    first_queued = timing.run_start([(time, size > 0) for time, size in queue])
    if first_queued is None:
        return None
    times = [time for time, _ in queue]
    now, queued = queue[-1]
    trickle = _TRICKLE_SHARE * queued

    # A lone release does not end a stall of the last minute, or the finding would flap.
    is_trickling = pool.status.last_minute.dispatched <= trickle
    moments = [now, *(time for time in times if time > pool.at - 60)] if is_trickling else [now]
    if not any(_was_stalled(pool, time, times[first_queued]) for time in moments):
        return None
    began = len(times) - 1
    while began > first_queued and pool.readings.traffic(now - times[began - 1], now).dispatched <= trickle:
        began -= 1
    return timing.since(times, began, pool.at)


def _was_stalled(pool: RuleContext, time: float, queued_since: float) -> bool:
    if time - queued_since < STALL_SECONDS - JITTER_SECONDS:
        return False
    traffic = pool.readings.traffic(STALL_SECONDS, time)
    return traffic.seconds >= _LEAST_STALL_COVER * STALL_SECONDS and not traffic.dispatched


@rule(
    "top-band-waits",
    Topic.QUEUES,
    past="The top band waited long in the queue.",
    effects=[Effect.LONG_WAITS],
    unless=[Effect.GATE_SHUT, Effect.LONG_WAITS],
)
def top_band_waits(pool: RuleContext) -> Diagnosis | None:
    """Reports long waits even where no rule knows their cause."""
    if not pool.top_band_waits_long:
        return None
    top = pool.status.bands[0]
    since = timing.held([(time, size > 0) for time, size in pool.queue(top.priority)], pool.at)
    if since is None:
        return None
    wait = f"{words.duration(top.wait_mean)} on average" if top.wait_mean else "long"
    return Diagnosis(
        severity="critical",
        summary=f"Requests of the top band, {top.priority}, wait {wait} in the EPP's queue, "
        "and saturation does not explain it.",
        step="Check whether the EPP is short of CPU, and read its log. "
        "Saturation may also peak between scrapes: the pod table shows whether the model servers are busy.",
        since=since,
        bands=(top.priority,),
        evidence=(f"Band {top.priority} has {top.queued or 0} queued.", *pool.engine_evidence),
        signals=(Signal.WAIT_MEAN, Signal.QUEUED, Signal.SATURATION),
        command=pool.kubectl.epp_log(),
    )


@rule(
    "band-starved",
    Topic.QUEUES,
    past="A band was shut out.",
    effects=[Effect.LONG_WAITS],
    caused_by=[Effect.GATE_SHUT, Effect.LONG_WAITS],
    names_tenant=True,
)
def band_starved(pool: RuleContext) -> Diagnosis | None:
    if not pool.had_queue:
        return None
    starved = [band for band in pool.status.bands if _is_starving(pool, band)]
    if not starved:
        return None
    priorities = tuple(band.priority for band in starved)
    highest = starved[0]
    named = pool.name_bands(priorities)
    step = "Add endpoints, cut the traffic above it, or try a higher ceiling in the what-if panel."
    if highest.gate.ceiling is not None:
        step = f"Band {highest.priority} moves only below saturation {highest.gate.ceiling:.2f}. {step}"
    return Diagnosis(
        severity=pool.harm_to(priorities),
        summary=words.sentence(f"{named} had work waiting and next to no dispatches for two minutes"),
        step=step,
        since=_starving_since(pool, highest),
        bands=priorities,
        evidence=tuple(
            f"Band {band.priority} has {band.queued} queued and is released at {words.rate(band.dispatch_rate or 0)}."
            for band in starved
        ),
        signals=(Signal.QUEUED, Signal.OUTCOMES),
        advises_capacity=True,
    )


def _start_of_starving_span(pool: RuleContext) -> int:
    """The row of the queue's table at which the span begins; -1 if the window is shorter."""
    table = pool.readings.table(TableName.QUEUE)
    return table.index_at(table.times[-1] - STARVE_SECONDS + JITTER_SECONDS) if table.times else -1


def _is_starving(pool: RuleContext, band: BandStatus) -> bool:
    start = _start_of_starving_span(pool)
    sizes = [size for _, size in pool.queue(band.priority)]
    if start < 0 or not any(sizes[-2:]):
        return False
    traffic = pool.readings.traffic(STARVE_SECONDS)
    if traffic.seconds < _LEAST_STARVE_COVER * STARVE_SECONDS:
        return False
    demand = traffic.band(band.priority).left_queue + sizes[-1]
    released = traffic.band(band.priority).dispatched
    # A band that gets a fair part of all dispatches is not starved, however far its demand is above that.
    if released > _TRICKLE_SHARE * demand or released > max(_TRICKLE_REQUESTS, _TRICKLE_SHARE * traffic.dispatched):
        return False
    busy_share = sum(size > 0 for size in sizes[start:]) / len(sizes[start:])
    return busy_share >= (_BUSY_SHARE_WHILE_LOSING if traffic.band(band.priority).lost else _BUSY_SHARE)


def _starving_since(pool: RuleContext, band: BandStatus) -> Since:
    """Since when the band has had a queue and released nothing."""
    queue = pool.queue(band.priority)
    start = _start_of_starving_span(pool)
    while start > 0:
        time, _ = queue[start]
        _, queued_before = queue[start - 1]
        if not queued_before or pool.readings.traffic(1, time).band(band.priority).dispatched:
            break
        start -= 1
    return timing.since([time for time, _ in queue], start, pool.at)
