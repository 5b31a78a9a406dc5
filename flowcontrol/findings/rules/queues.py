"""Diagnoses about work that waits and does not leave."""

from flowcontrol import words
from flowcontrol.findings import timing
from flowcontrol.findings.case import Case
from flowcontrol.findings.model import Finding, Since
from flowcontrol.readings.counters import DISPATCHED
from flowcontrol.status import BandStatus

STALL_SECONDS = 30
STARVE_SECONDS = 120
_TRICKLE = 0.05
_JITTER_SECONDS = 1


def dispatch_stalled(case: Case) -> Finding | None:
    if not case.had_queue or not case.status.last_minute.seconds:
        return None
    queue = case.queue()
    first = timing.run_start([(time, size > 0) for time, size in queue])
    if first is None:
        return None
    times, queued = [time for time, _ in queue], queue[-1][1]

    def stalled_at(time: float) -> bool:
        if time - times[first] < STALL_SECONDS - _JITTER_SECONDS:
            return False
        traffic = case.readings.traffic(STALL_SECONDS, time)
        return traffic.seconds >= STALL_SECONDS - 6 and not traffic.dispatched

    # A lone release does not end a stall, or the finding would flap.
    trickling = case.status.last_minute.dispatched <= _TRICKLE * queued
    if not stalled_at(times[-1]) and not (trickling and any(stalled_at(t) for t in times if t > case.at - 60)):
        return None
    began = len(times) - 1
    while (
        began > first and case.readings.traffic(times[-1] - times[began - 1], times[-1]).dispatched <= _TRICKLE * queued
    ):
        began -= 1
    top_is_shut = bool(case.status.bands) and case.status.bands[0].gate.state == "gated"
    waiting = tuple(band.priority for band in case.waiting_bands)
    return Finding(
        "dispatch-stalled",
        "critical" if top_is_shut else case.harm_to(waiting),
        f"Dispatch has stopped, with {words.count(queued, 'request')} queued.",
        "Find what holds saturation up: the pod table shows whether the model servers are really busy.",
        timing.since(times, began, case.at),
        bands=waiting,
        evidence=tuple(f"Band {band.priority} has {band.queued} queued." for band in case.waiting_bands),
        signals=("queued", "outcomes"),
        command=case.list_pods,
    )


def band_starved(case: Case) -> Finding | None:
    if not case.had_queue:
        return None
    starved = [(band, since) for band in case.status.bands if (since := _starving_since(case, band))]
    if not starved:
        return None
    priorities = tuple(band.priority for band, _ in starved)
    ceiling = starved[0][0].gate.ceiling
    advice = f"Band {priorities[0]} moves only below saturation {ceiling:.2f}. " if ceiling is not None else ""
    return Finding(
        "band-starved",
        case.harm_to(priorities),
        words.sentence(f"{words.bands(priorities)} had work waiting and next to no dispatches for two minutes"),
        f"{advice}Add endpoints, cut the traffic above it, or try a higher ceiling in the what-if panel.",
        starved[0][1],
        bands=priorities,
        evidence=tuple(
            f"Band {band.priority} has {band.queued} queued and is released at {words.rate(band.dispatch_rate or 0)}."
            for band, _ in starved
        ),
        signals=("queued", "outcomes"),
    )


def _starving_since(case: Case, band: BandStatus) -> Since | None:
    queue = case.queue(band.priority)
    start = case.readings.table("queue").index_at(queue[-1][0] - STARVE_SECONDS + _JITTER_SECONDS) if queue else -1
    if start < 0 or not any(size for _, size in queue[-2:]):
        return None
    traffic = case.readings.traffic(STARVE_SECONDS)
    demand = traffic.ended(band.priority) + queue[-1][1]
    released = traffic.of(band.priority, [DISPATCHED])
    if (
        traffic.seconds < STARVE_SECONDS * 0.7
        or released > _TRICKLE * demand
        or released > max(2, _TRICKLE * traffic.dispatched)
    ):
        return None
    # A short TTL can empty the queue for a moment, so losses count as work too.
    busy = sum(size > 0 for _, size in queue[start:]) / len(queue[start:])
    if busy < (0.5 if traffic.lost(band.priority) else 0.95):
        return None
    while (
        start and queue[start - 1][1] and not case.readings.traffic(1, queue[start][0]).of(band.priority, [DISPATCHED])
    ):
        start -= 1
    return timing.since([time for time, _ in queue], start, case.at)
