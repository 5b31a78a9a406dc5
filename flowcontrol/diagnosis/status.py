"""A pool's state at one time, before any diagnosis. It holds plain values only, so it can outlive its window."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from flowcontrol import words
from flowcontrol.epp import gate
from flowcontrol.epp.config.model import QueueLimits
from flowcontrol.epp.gate import Gate
from flowcontrol.epp.setup.bands import Band
from flowcontrol.epp.setup.resolve import Setup
from flowcontrol.measures import counters
from flowcontrol.measures.counters import MINUTE
from flowcontrol.measures.epp import Epp, Role
from flowcontrol.measures.histograms import Bucket, Histogram
from flowcontrol.measures.outcomes import FAILED, MISTAKEN, Outcomes
from flowcontrol.measures.pool import Readings
from flowcontrol.measures.witnesses import NO_VERDICT, UNMISTAKABLE_SHARE, Verdict
from flowcontrol.policies import PolicyError
from flowcontrol.prometheus.metrics import FIRST_TOKEN_BUCKETS, WAIT_BUCKETS
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.promql import RATE_SECONDS
from flowcontrol.prometheus.window import LIVE_SECONDS
from pools.facts import PoolFacts

SPARK_POINTS = 30
"""Slots in the small picture of the live window's saturation."""
# Added before rounding, this rounds up all but the jitter on a whole number.
_ROUND_UP = 0.49
# Beyond this, an error in the share would multiply the mean of the rest.
_MOST_FAILURES_LEFT_OUT = 0.95
_WORTH_A_NOTE = 0.03
_NEARLY_ALL = 0.85


@dataclass(frozen=True, slots=True)
class BandStatus:
    """One priority band's gate, queue and traffic. None means not known."""

    band: Band
    gate: Gate
    limits: QueueLimits | None
    queued: int | None
    queued_bytes: int | None
    last_minute: Outcomes
    wait_mean: float | None
    wait_p99: Bucket | None
    """The histogram bucket that holds it; the last has no upper bound."""
    latency_mean: float | None
    ttft_mean: float | None
    itl_mean: float | None = None

    @property
    def priority(self) -> int:
        return self.band.priority

    @property
    def dispatch_rate(self) -> float | None:
        """Requests a second, over the last minute."""
        return self.last_minute.dispatched / MINUTE if self.last_minute.seconds else None

    @property
    def movement(self) -> Literal["metered", "starved"] | None:
        """Whether a gated band with a backlog is still released as slots free up. None for any other band."""
        if self.gate.state != "gated" or not self.queued or self.dispatch_rate is None:
            return None
        return "metered" if self.dispatch_rate else "starved"

    @property
    def is_gated_idly(self) -> bool:
        """Whether it is gated with nobody to hold back."""
        return self.gate.state == "gated" and self.queued == 0 and not self.lost

    @property
    def lost(self) -> float | None:
        return self.last_minute.lost if self.last_minute.seconds else None


@dataclass(frozen=True, slots=True)
class ReplicaStatus:
    """What one EPP pod last reported."""

    name: str
    role: Role
    saturation: float | None
    queued: int | None
    stale_since: float | None
    began: float | None = None
    """When its counters stood at 0, if it is new."""


@dataclass(frozen=True, slots=True)
class EngineLoad:
    """Means per endpoint, except `in_flight`, which is the pool's."""

    in_flight: float | None = None
    waiting: float | None = None
    running: float | None = None
    kv_cache: float | None = None

    @property
    def held(self) -> float:
        """Requests that run or wait in an endpoint, as far as those are known."""
        return (self.running or 0) + (self.waiting or 0)


@dataclass(frozen=True, slots=True)
class Status:
    """All that is measured or computed about a pool at one time. None means not known."""

    facts: PoolFacts
    standing_in: bool
    """The facts are today's, for want of a record of that time."""
    setup: Setup
    endpoints: int | None
    saturation: float | None
    sampled_at: float | None
    fresh: bool
    """Whether the saturation is current."""
    stale_at: float | None
    """When the last scrape will count as old."""
    scrape_seconds: float | None
    """The time between scrapes."""
    stages: dict[str, float]
    """The saturation of stages that do not themselves drive the gate."""
    bands: tuple[BandStatus, ...]
    last_minute: Outcomes
    latency_mean: float | None
    """For all bands together, on builds that do not export it per band."""
    engine: EngineLoad
    replicas: tuple[ReplicaStatus, ...]
    spark: tuple[float | None, ...]
    policy_failure: str
    """Why the policy gave no ceilings, if it failed."""
    notes: tuple[str, ...]
    first_token_p95: Bucket | None = None
    """The histogram bucket that holds it, for all bands together."""
    verdict: Verdict = NO_VERDICT
    """What the witnesses say of the answers that have no token count."""

    @property
    def queued(self) -> int | None:
        """Requests in all queues now; None unless that is known of every band."""
        sizes = [band.queued for band in self.bands]
        if not self.fresh or not sizes or None in sizes:
            return None
        return sum(size or 0 for size in sizes)

    @property
    def idle_priorities(self) -> set[int]:
        return {band.priority for band in self.bands if band.is_gated_idly}

    @property
    def lost_last_minute(self) -> float | None:
        return self.last_minute.lost if self.last_minute.seconds else None

    @property
    def request_rate(self) -> float | None:
        """Requests a second that were dispatched or lost, over the last minute."""
        return self.last_minute.left_queue / MINUTE if self.last_minute.seconds else None

    @property
    def ceilings_certain(self) -> bool:
        """Whether the ceilings are surely those that the EPP applies."""
        return self.setup.policy is not None and not self.setup.doubts and not self.policy_failure


def measure(facts: PoolFacts, setup: Setup, readings: Readings, standing_in: bool) -> Status:
    """Puts a pool's set-up and its readings together."""
    policy_failure = ""
    try:
        gates = gate.gates(setup.policy, setup.priorities, readings.saturation if readings.fresh else None)
    except PolicyError as error:
        gates = gate.gates(None, setup.priorities, None)
        policy_failure = str(error)
    last_minute = readings.traffic(MINUTE).per_minute()
    timings = _timings(readings, last_minute)
    return Status(
        facts=facts,
        standing_in=standing_in,
        setup=setup,
        endpoints=_endpoints(facts, setup, readings, standing_in),
        saturation=readings.saturation,
        sampled_at=readings.sampled_at,
        fresh=readings.fresh,
        stale_at=_stale_at(readings),
        scrape_seconds=round(readings.interval) if readings.interval else None,
        stages=readings.stages,
        bands=_bands(setup, gates, readings, last_minute, timings),
        last_minute=last_minute,
        latency_mean=timings.latency_mean.get(None),
        engine=_engine(readings),
        replicas=tuple(_replica(epp, readings.at) for epp in readings.targets.epps),
        spark=_spark(readings),
        policy_failure=policy_failure,
        notes=tuple(note for note in (readings.targets.note, *facts.problems, *_notes_on_answers(readings)) if note),
        verdict=readings.verdict,
        first_token_p95=_first_token_p95(readings) if last_minute.dispatched else None,
    )


def _wait_p99(readings: Readings) -> dict[str, Bucket | None]:
    by_priority = readings.histograms(Signal.WAIT_BUCKET)
    found = {label: histogram.percentile(0.99) for label, histogram in by_priority.items()}
    return _as_captured_earlier(readings, Signal.WAIT_P99, WAIT_BUCKETS) or found


def _first_token_p95(readings: Readings) -> Bucket | None:
    """The p95 time to first token. It is of streamed answers, if any: another's first token comes with its last."""
    by_streaming = readings.histograms(Signal.TTFT_BUCKET)
    quick = _quick_failures(readings, None)
    found = {label: histogram.percentile(quick + 0.95 * (1 - quick)) for label, histogram in by_streaming.items()}
    found = found or _as_captured_earlier(readings, Signal.TTFT_P95, FIRST_TOKEN_BUCKETS)
    return found.get("true") or next(filter(None, found.values()), None)


def _bad_answers(readings: Readings, priority: int | None) -> float:
    """The share of the timed answers that were errors."""
    if not readings.verdict.has_bad_answers:
        return 0
    lately = readings.traffic(RATE_SECONDS)
    own = lately.band_or_all(priority)
    bad = own.count((FAILED, MISTAKEN))
    return bad / (own.served + bad) if bad else 0


def _quick_failures(readings: Readings, priority: int | None) -> float:
    """The share of the timed answers that were errors, and took no time beyond their wait."""
    return _bad_answers(readings, priority) * readings.verdict.quick_share


def _of_served(mean: float, wait: float, quick_failures: float) -> float | None:
    if quick_failures > _MOST_FAILURES_LEFT_OUT:
        return None
    return max(mean, (mean - quick_failures * wait) / (1 - quick_failures))


def _notes_on_answers(readings: Readings) -> Iterator[str]:
    verdict = readings.verdict
    # A larger share puts the pool's state in doubt, and is told with that.
    if (
        verdict.unexplained_share < UNMISTAKABLE_SHARE
        and max(verdict.unexplained_share, verdict.unwitnessed_share) >= _WORTH_A_NOTE
    ):
        yield unconfirmed_answers(verdict)
    if (bad := _bad_answers(readings, None)) >= _WORTH_A_NOTE:
        are_left_out = verdict.quick_share >= _NEARLY_ALL
        where = "The percentiles and charts of latency include them" if are_left_out else "Every latency includes them"
        yield f"The EPP times errors like answers, and {words.share(bad)} of those that it timed were errors. {where}."


def unconfirmed_answers(verdict: Verdict) -> str:
    """Says what cannot be known, and what would tell."""
    share = words.share(max(verdict.unexplained_share, verdict.unwitnessed_share))
    what = "the model servers' HTTP statuses" if verdict.ports else "the model servers"
    return (
        f"Whether {share} of the answers were errors is not known, as they have no token count. "
        f"Have Prometheus scrape {what}, or have streams ask for usage (stream_options.include_usage)."
    )


def _as_captured_earlier(readings: Readings, percentile: Signal, bounds: Sequence[float]) -> dict[str, Bucket | None]:
    """A percentile's buckets in an earlier capture, which holds no bounds, so those of upstream's EPP stand in."""
    histogram = Histogram(dict.fromkeys(bounds, 0))
    return {
        label: histogram.bucket_of(seconds) for label, seconds in (readings.by_label(percentile, max) or {}).items()
    }


def _stale_at(readings: Readings) -> float | None:
    if readings.lead is None or not readings.scraped_at:
        return None
    return readings.scraped_at + readings.lead.stale_after


def _endpoints(facts: PoolFacts, setup: Setup, readings: Readings, standing_in: bool) -> int | None:
    """Kubernetes's count where it applies, and otherwise the EPP's."""
    if facts.pods is None or (setup.config and setup.config.discovers_endpoints):
        return readings.endpoints
    if not standing_in or readings.endpoints is None:
        return facts.ready_endpoints
    if readings.endpoints:
        return readings.endpoints
    # The EPP counts none while it cannot reach them, so go by the pods that have not changed since.
    return sum(pod.endpoints for pod in facts.pods if (pod.ready_changed or 0) <= readings.at)


class _Timings(NamedTuple):
    """Seconds, by priority."""

    wait_mean: dict[int | None, float]
    wait_p99: dict[int | None, Bucket | None]
    latency_mean: dict[int | None, float]
    ttft_mean: dict[int | None, float]
    itl_mean: dict[int | None, float]


def _timings(readings: Readings, last_minute: Outcomes) -> _Timings:
    # Of several active replicas, the slowest one's means are shown.
    timings = _Timings(
        wait_mean=readings.per_priority(Signal.WAIT_MEAN, max) or {},
        wait_p99={counters.priority_of(label): bucket for label, bucket in _wait_p99(readings).items()},
        latency_mean=readings.per_priority(Signal.LATENCY_MEAN, max) or {},
        ttft_mean=readings.per_priority(Signal.TTFT_MEAN, max) or {},
        itl_mean=readings.per_priority(Signal.ITL_MEAN, max) or {},
    )
    for means in (timings.latency_mean, timings.ttft_mean) if readings.verdict.has_bad_answers else ():
        for priority, mean in list(means.items()):
            served = _of_served(mean, timings.wait_mean.get(priority, 0), _quick_failures(readings, priority))
            if served is None:
                del means[priority]
            else:
                means[priority] = served
    for priority, queued in (readings.queued or {}).items():
        has_stopped = queued and last_minute.seconds and not last_minute.band(priority).dispatched
        if has_stopped:
            # These are of requests released before the band stopped, and would look reassuring.
            for figures in timings:
                figures.pop(priority, None)
    return timings


def _bands(
    setup: Setup, gates: list[Gate], readings: Readings, last_minute: Outcomes, timings: _Timings
) -> tuple[BandStatus, ...]:
    queued = readings.queued
    queued_bytes = readings.per_priority(Signal.QUEUED_BYTES)
    config = setup.valid_config
    bands = []
    for band, band_gate in zip(setup.bands, gates, strict=True):
        priority = band.priority
        bands.append(
            BandStatus(
                band=band,
                gate=band_gate,
                limits=config.band_limits(priority, setup.build) if config else None,
                queued=None if queued is None else int(queued.get(priority, 0)),
                queued_bytes=None if queued_bytes is None else max(0, int(queued_bytes.get(priority, 0))),
                last_minute=last_minute.band(priority),
                wait_mean=timings.wait_mean.get(priority),
                wait_p99=timings.wait_p99.get(priority),
                latency_mean=timings.latency_mean.get(priority),
                ttft_mean=timings.ttft_mean.get(priority),
                itl_mean=timings.itl_mean.get(priority),
            )
        )
    return tuple(bands)


def _engine(readings: Readings) -> EngineLoad:
    reported = [epp.current(TableName.LOAD, readings.at).value(Signal.IN_FLIGHT) for epp in readings.serving]
    known = [count for count in reported if count is not None]
    in_flight = sum(known) if known else None
    if not readings.value(Signal.READY):
        # The averages keep their last value while no endpoint answers.
        return EngineLoad(in_flight)
    return EngineLoad(
        in_flight=in_flight,
        waiting=readings.value(Signal.ENGINE_WAITING),
        running=readings.value(Signal.ENGINE_RUNNING),
        kv_cache=readings.value(Signal.ENGINE_KV),
    )


def _replica(epp: Epp, at: float) -> ReplicaStatus:
    queue = epp.table(TableName.QUEUE)
    queued = max(0, int(sum(queue.row(Signal.QUEUED).values()))) if queue.times else None
    return ReplicaStatus(
        name=epp.name,
        role=epp.role,
        saturation=epp.last_saturation,
        queued=queued,
        stale_since=None if epp.is_scraped(at) else epp.last_scrape,
        began=epp.began,
    )


def _spark(readings: Readings) -> tuple[float | None, ...]:
    """The peak saturation in each slot. It ends at the last sample, so a steady pool's picture does not change."""
    if not readings.samples:
        return ()
    end, _ = readings.samples[-1]
    slot_seconds = LIVE_SECONDS / SPARK_POINTS
    slots: list[float | None] = [None] * SPARK_POINTS
    for time, value in readings.samples:
        slot = SPARK_POINTS - 1 - int((end - time + counters.JITTER_SECONDS) / slot_seconds)
        if slot < 0:
            continue
        held = slots[slot]
        if held is None or value > held:
            slots[slot] = value
        if slot == 0 or slots[slot - 1] is not None:
            continue
        # Where scrapes are further apart than slots, a sample also fills those since the last one.
        interval = readings.interval_at(time - counters.JITTER_SECONDS) or readings.interval or 0
        slots_per_scrape = round(interval / slot_seconds + _ROUND_UP)
        for earlier in range(max(0, slot - slots_per_scrape + 1), slot):
            if slots[earlier] is None:
                slots[earlier] = value
    return tuple(slots)
