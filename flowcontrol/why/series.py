"""One pool's past, as figures over any stretch of it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from typing import NamedTuple

from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.window import EMPTY, Target, Window
from flowcontrol.readings import targets
from flowcontrol.readings.epp import GATING_STAGES
from flowcontrol.spans import Span
from flowcontrol.why import tracks
from flowcontrol.why.tracks import Track
from pools.facts import PoolFacts

# A prompt's token is prefilled with many others in one step, and so costs a small part of an answer's token.
_PROMPT_TOKEN_COST = 0.05
# Fewer gaps between tokens may all be of one request.
_LEAST_GAPS = 200

_COUNTERS = (
    Signal.ARRIVED,
    Signal.UNSERVED,
    Signal.RELEASED,
    Signal.RELEASED_WAIT,
    Signal.ANSWERED,
    Signal.ANSWERED_SECONDS,
    Signal.METERED,
    Signal.METERED_INPUT,
    Signal.METERED_OUTPUT,
)
_OF_WHOLE_BAND = {Signal.ARRIVED: Signal.BAND_ARRIVED, Signal.UNSERVED: Signal.BAND_UNSERVED}
_POOL_GAUGES = (Signal.KNOWN, Signal.READY, Signal.ENGINE_RUNNING, Signal.ENGINE_WAITING, Signal.IN_FLIGHT)
_SERVER_COUNTERS = (Signal.GAPS, Signal.GAP_SECONDS, Signal.FINISHED, Signal.FINISHED_INPUT, Signal.FINISHED_OUTPUT)


class Flow(NamedTuple):
    """One tenant's requests in one band. With no tenant, the whole band's."""

    band: str
    """The priority as the series spell it; empty where they carry none."""
    tenant: str = ""


@dataclass(frozen=True, slots=True)
class Requests:
    """What some requests came to over a stretch. The fields are in the order of their signals above."""

    arrived: float = 0
    unserved: float = 0
    released: float = 0
    released_wait: float = 0
    answered: float = 0
    answered_seconds: float = 0
    metered: float = 0
    input_tokens: float = 0
    output_tokens: float = 0

    def __add__(self, other: "Requests") -> "Requests":
        return Requests(*(mine + theirs for mine, theirs in zip(astuple(self), astuple(other), strict=True)))

    def __sub__(self, other: "Requests") -> "Requests":
        return Requests(*(max(0, mine - theirs) for mine, theirs in zip(astuple(self), astuple(other), strict=True)))

    @property
    def lost_share(self) -> float:
        return min(1, self.unserved / self.arrived) if self.arrived else 0

    @property
    def wait(self) -> float:
        return self.released_wait / self.released if self.released else 0

    @property
    def work(self) -> float:
        """Of all the metered requests, in tokens of an answer."""
        return self.output_tokens + _PROMPT_TOKEN_COST * self.input_tokens


class PoolSeries:
    """The series of one pool's EPPs and model servers, former ones included."""

    def __init__(self, window: Window, facts: PoolFacts, unmeasured: frozenset[Signal] = frozenset()) -> None:
        self._gauges = [signal for signal in _POOL_GAUGES if signal not in unmeasured]
        pods = window.namespaces.get(facts.namespace, {})
        replicas = {replica.name for replica in facts.replicas}
        model_pods = {pod.name for pod in facts.pods or ()}
        self.epps = {
            name: target
            for name, target in pods.items()
            if (name in replicas or targets.names_pool(target, facts.name)) and TableName.DEMAND in target
        }
        self.times = sorted({time for target in self.epps.values() for time in target[TableName.DEMAND].times})
        self._spans = _union(target[TableName.DEMAND].times for target in self.epps.values())
        self._of_flow: dict[Flow, dict[Signal, list[Track]]] = defaultdict(lambda: defaultdict(list))
        self._of_pool: dict[Signal, list[Track]] = defaultdict(list)
        self._of_server: dict[Signal, dict[str, Track]] = defaultdict(dict)
        # A standby has no requests, and its gauges say nothing about the pool.
        for target in self.epps.values():
            if any(target[TableName.DEMAND].series(Signal.ARRIVED)):
                self._add_flows(target)
                self._add_gauges(target)
        for name in model_pods & pods.keys():
            self._add_server(name, pods[name])

    def _add_flows(self, target: Target) -> None:
        table = target[TableName.DEMAND]
        for signal in _COUNTERS:
            series = {Flow(*labels): values for labels, values in table.series(signal)}
            if signal in _OF_WHOLE_BAND:
                series |= {Flow(*labels): values for labels, values in table.series(_OF_WHOLE_BAND[signal])}
            for flow, values in series.items():
                self._of_flow[flow][signal].append(Track.of_counter(table.times, values))
        for labels, values in table.series(Signal.STILL_QUEUED):
            self._of_flow[Flow(*labels)][Signal.STILL_QUEUED].append(Track.of_gauge(table.times, values))

    def _add_gauges(self, target: Target) -> None:
        for signal in self._gauges:
            table = target.get(signal.table, EMPTY)
            self._of_pool[signal] += [Track.of_gauge(table.times, values) for _, values in table.series(signal)]
        table = target.get(TableName.SATURATION, EMPTY)
        for (stage, _pool, _origin), values in table.series(Signal.SATURATION):
            if stage in GATING_STAGES:
                self._of_pool[Signal.SATURATION].append(Track.of_gauge(table.times, values))

    def _add_server(self, name: str, target: Target) -> None:
        table = target.get(TableName.PACE, EMPTY)
        for signal in _SERVER_COUNTERS:
            for _, values in table.series(signal):
                self._of_server[signal][name] = Track.of_counter(table.times, values)

    @property
    def bands(self) -> list[Flow]:
        return sorted(flow for flow in self._of_flow if not flow.tenant)

    @property
    def tenants(self) -> list[Flow]:
        """Only the busiest are known."""
        return sorted(flow for flow in self._of_flow if flow.tenant)

    def seconds_seen(self, stretch: Span) -> float:
        """How much of a stretch some EPP was being scraped for."""
        return sum(max(0.0, min(stretch.end, span.end) - max(stretch.start, span.start)) for span in self._spans)

    def count(self, signal: Signal, flows: Iterable[Flow], stretch: Span) -> float:
        return sum(tracks.total(self._of_flow[flow].get(signal, ()), stretch) for flow in flows)

    def requests(self, flows: list[Flow], stretch: Span) -> Requests:
        return Requests(*(self.count(signal, flows, stretch) for signal in _COUNTERS))

    def mean(self, signal: Signal, stretch: Span) -> float | None:
        """Of one of the EPP's gauges for the whole pool."""
        return tracks.mean(self._of_pool[signal], stretch)

    def endpoints(self, stretch: Span) -> float | None:
        return self.mean(Signal.KNOWN, stretch) or self.mean(Signal.READY, stretch)

    def on_servers(self, signal: Signal, stretch: Span, pod: str | None = None) -> float:
        """A counter of one model server, or of all."""
        by_pod = self._of_server[signal]
        return tracks.total((track for name, track in by_pod.items() if pod in (None, name)), stretch)

    def token_seconds(self, stretch: Span, pod: str | None = None) -> float | None:
        """The engines' own mean time between tokens."""
        gaps = self.on_servers(Signal.GAPS, stretch, pod)
        return self.on_servers(Signal.GAP_SECONDS, stretch, pod) / gaps if gaps >= _LEAST_GAPS else None


def _union(scrapes: Iterable[Iterable[float]]) -> list[Span]:
    """The stretches from the first scrape of a target to its last, with those that overlap joined."""
    joined: list[Span] = []
    for span in sorted(Span(times[0], times[-1]) for times in map(list, scrapes) if times):
        if joined and span.start <= joined[-1].end:
            joined[-1] = Span(joined[-1].start, max(joined[-1].end, span.end))
        else:
            joined.append(span)
    return joined
