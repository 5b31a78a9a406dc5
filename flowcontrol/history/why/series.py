"""One pool's past, as figures over any span of it."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from itertools import accumulate, pairwise
from math import isnan
from typing import NamedTuple, Self

from flowcontrol import spans
from flowcontrol.measures import counters, outcomes, targets
from flowcontrol.measures.epp import GATING_STAGES, Epp
from flowcontrol.measures.outcomes import BandOutcome, Outcomes, OutcomeSeries
from flowcontrol.measures.servers import Members
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.window import Table, Window
from flowcontrol.spans import Span
from pools.facts import PoolFacts

# A prompt's token is prefilled with many others in one step, and so costs a small part of an answer's token.
PROMPT_TOKEN_COST = 0.05
# Fewer gaps between tokens may all be of one request.
_LEAST_GAPS = 200

# An EPP forgets the first two of an idle tenant, and keeps the others.
_RELEASES = (Signal.RELEASED, Signal.RELEASED_WAIT)
_ANSWERS = (
    *(Signal.ANSWERED, Signal.ANSWERED_SECONDS, Signal.METERED, Signal.METERED_INPUT, Signal.METERED_OUTPUT),
    *(Signal.METERED_CACHED, Signal.BEGUN, Signal.BEGUN_SECONDS, Signal.CHUNKS, Signal.CHUNK_SECONDS),
)
_HANDLING = (Signal.HANDLED, Signal.HANDLED_SECONDS)
_POOL_GAUGES = (Signal.KNOWN, Signal.READY, Signal.ENGINE_RUNNING, Signal.ENGINE_WAITING, Signal.IN_FLIGHT)
_SERVER_COUNTERS = tuple(signal for signal in Signal if signal.table is TableName.PACE)


class Track:
    """A running total that grows evenly between its samples, and not at all outside them."""

    def __init__(self, times: Sequence[float], totals: Sequence[float]) -> None:
        self._times = times
        self._totals = totals

    @classmethod
    def of_gauge(cls, times: Sequence[float], values: Sequence[float]) -> Self:
        """A gauge's track, whose total is in value-seconds."""
        samples = [(time, value) for time, value in zip(times, values, strict=True) if not isnan(value)]
        steps = ((first + second) / 2 * (end - start) for (start, first), (end, second) in pairwise(samples))
        return cls([time for time, _ in samples], [0.0, *accumulate(steps)])

    @classmethod
    def of_level(cls, times: Sequence[float], values: Sequence[float]) -> Self:
        """A track whose total is the gauge itself, so that it gives the gauge's growth."""
        return cls(times, [0.0 if isnan(value) else value for value in values])

    def within(self, period: Span) -> float:
        return self._until(period.end) - self._until(period.start)

    def seconds_within(self, period: Span) -> float:
        """How much of a stretch lies between its first sample and its last."""
        if not self._times:
            return 0.0
        return max(0.0, min(period.end, self._times[-1]) - max(period.start, self._times[0]))

    def _until(self, time: float) -> float:
        after = bisect_right(self._times, time)
        if after == 0:
            return self._totals[0]
        if after == len(self._times):
            return self._totals[-1]
        start, end = self._times[after - 1], self._times[after]
        grown = self._totals[after] - self._totals[after - 1]
        return self._totals[after - 1] + grown * (time - start) / (end - start)


def total(tracks: Iterable[Track], period: Span) -> float:
    return sum(track.within(period) for track in tracks)


class Flow(NamedTuple):
    """One tenant's requests in one band. With no tenant, the whole band's."""

    band: str
    """The priority as the series spell it; empty where they carry none."""
    tenant: str = ""


@dataclass(frozen=True, slots=True)
class Requests:
    """What some requests came to over a stretch. After the first, the fields are in the order of the signals above."""

    arrived: float = 0
    released: float = 0
    released_wait: float = 0
    answered: float = 0
    answered_seconds: float = 0
    metered: float = 0
    input_tokens: float = 0
    output_tokens: float = 0
    cached_tokens: float = 0
    begun: float = 0
    begun_seconds: float = 0
    chunks: float = 0
    chunk_seconds: float = 0

    def __sub__(self, other: "Requests") -> "Requests":
        return Requests(*(max(0, mine - theirs) for mine, theirs in zip(astuple(self), astuple(other), strict=True)))

    @property
    def wait(self) -> float:
        return self.released_wait / self.released if self.released else 0

    @property
    def work(self) -> float:
        """The work of all the metered requests, in tokens of an answer."""
        return self.output_tokens + PROMPT_TOKEN_COST * self.input_tokens


class PoolSeries:
    """The series of one pool's EPPs and model servers, former ones included."""

    def __init__(self, window: Window, facts: PoolFacts, at: float, unmeasured: frozenset[Signal]) -> None:
        self._gauges = [signal for signal in _POOL_GAUGES if signal not in unmeasured]
        own = targets.match(facts, window, at, standing_in=True)
        self.epps = [epp for epp in own.epps if epp.table(TableName.DEMAND).times]
        scrapes = [epp.table(TableName.DEMAND).times for epp in self.epps]
        self.times = sorted({time for times in scrapes for time in times})
        self._spans = spans.joined(
            Span(epp.began or times[0], times[-1]) for epp, times in zip(self.epps, scrapes, strict=True)
        )
        self._outcomes: dict[Flow, list[tuple[BandOutcome, Track]]] = defaultdict(list)
        self._queues: dict[Flow, list[Track]] = defaultdict(list)
        self._of_flow: dict[Flow, dict[str, list[Track]]] = defaultdict(lambda: defaultdict(list))
        self._of_pool: dict[Signal, list[Track]] = defaultdict(list)
        self._of_epps: dict[str, list[Track]] = defaultdict(list)
        self._of_server: dict[str, dict[str, Track]] = defaultdict(dict)
        # A standby has no requests, and its gauges say nothing about the pool.
        for epp in self.epps:
            if epp.outcomes.totals or any(epp.table(TableName.DEMAND).series(Signal.STILL_QUEUED)):
                self._add_outcomes(epp)
                self._add_flows(counters.from_start(epp.table(TableName.DEMAND), epp.began))
                self._add_gauges(epp)
        local = window.namespaces.get(facts.namespace, {})
        members = Members(facts.pods or ())
        scraped = (name for name, target in local.items() if TableName.PACE in target)
        self.roles = {name: role for name in scraped if (role := members.role_of(name)) is not None}
        """Of each model server that has series."""
        for name in self.roles:
            table = local[name][TableName.PACE]
            for (signal,), totals in counters.running_totals(table, _SERVER_COUNTERS).items():
                self._of_server[signal][name] = Track(table.times, totals)

    def _add_outcomes(self, epp: Epp) -> None:
        of_tenants = counters.by_tenant(epp.table(TableName.TENANT_COUNTS))
        by_tenant = {tenant: OutcomeSeries(own, epp.began, epp.verdict_at) for tenant, own in of_tenants.items()}
        for tenant, series in (by_tenant | {"": epp.outcomes}).items():
            for key, totals in series.totals.items():
                band = "" if key.priority is None else str(key.priority)
                self._outcomes[Flow(band, tenant)].append((key, Track(series.times, totals)))

    def _add_flows(self, table: Table) -> None:
        for (signal,), handled in counters.running_totals(table, _HANDLING).items():
            self._of_epps[signal].append(Track(table.times, handled))
        by_flow: dict[Flow, Table] = defaultdict(lambda: Table(table.times))
        for (signal, *labels), values in table.columns.items():
            if labels:
                by_flow[Flow(*labels)].columns[(signal,)] = values
        for flow, own in by_flow.items():
            totals = counters.running_totals(own, _RELEASES) | counters.running_totals(own, _ANSWERS)
            for (signal,), each in totals.items():
                self._of_flow[flow][signal].append(Track(own.times, each))
            for _, sizes in own.series(Signal.STILL_QUEUED):
                self._of_flow[flow][Signal.STILL_QUEUED].append(Track.of_gauge(own.times, sizes))
                self._queues[flow].append(Track.of_level(own.times, sizes))

    def _add_gauges(self, epp: Epp) -> None:
        for signal in self._gauges:
            table = epp.table(signal.table)
            self._of_pool[signal] += [Track.of_gauge(table.times, values) for _, values in table.series(signal)]
        table = epp.saturation
        for (stage, _pool, _origin), values in table.series(Signal.SATURATION):
            if stage in GATING_STAGES:
                self._of_pool[Signal.SATURATION].append(Track.of_gauge(table.times, values))

    @property
    def bands(self) -> list[Flow]:
        return sorted(flow for flow in {*self._of_flow, *self._outcomes} if not flow.tenant)

    @property
    def tenants(self) -> list[Flow]:
        """The flows of tenants. Only the busiest are known."""
        return sorted(flow for flow in {*self._of_flow, *self._outcomes} if flow.tenant)

    def seconds_seen(self, period: Span) -> float:
        """How much of a stretch some EPP was being scraped for."""
        return spans.seconds(spans.within(self._spans, period))

    def count(self, signal: Signal, flows: Iterable[Flow], period: Span) -> float:
        return sum(total(self._of_flow[flow].get(signal, ()), period) for flow in flows)

    def outcomes(self, flows: Iterable[Flow], period: Span) -> Outcomes:
        parts = (Outcomes({key: track.within(period)}) for flow in flows for key, track in self._outcomes.get(flow, ()))
        return outcomes.added(parts, period.seconds)

    def arrived(self, flows: list[Flow], period: Span) -> float:
        """All that left the queue or were refused, plus its growth."""
        growth = sum(total(self._queues.get(flow, ()), period) for flow in flows)
        return max(0.0, self.outcomes(flows, period).left_queue + growth)

    def requests(self, flows: list[Flow], period: Span) -> Requests:
        counts = (self.count(signal, flows, period) for signal in (*_RELEASES, *_ANSWERS))
        return Requests(self.arrived(flows, period), *counts)

    def mean(self, signal: Signal, period: Span) -> float | None:
        """The mean of a gauge that each EPP reports for the whole pool. None if none did in the stretch."""
        tracks = self._of_pool[signal]
        seconds = sum(track.seconds_within(period) for track in tracks)
        return total(tracks, period) / seconds if seconds else None

    def endpoints(self, period: Span) -> float | None:
        return self.mean(Signal.KNOWN, period) or self.mean(Signal.READY, period)

    def on_epps(self, signal: Signal, period: Span) -> float:
        return total(self._of_epps[signal], period)

    def on_servers(self, signal: Signal, period: Span, pod: str | None = None) -> float:
        """A counter of one model server, or of all."""
        by_pod = self._of_server[signal]
        if pod is not None:
            return by_pod[pod].within(period) if pod in by_pod else 0
        return total(by_pod.values(), period)

    def token_seconds(self, period: Span, pod: str | None = None) -> float | None:
        """The engines' own mean time between tokens."""
        gaps = self.on_servers(Signal.GAPS, period, pod)
        return self.on_servers(Signal.GAP_SECONDS, period, pod) / gaps if gaps >= _LEAST_GAPS else None
