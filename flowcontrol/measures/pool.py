"""A pool's figures at one time, combined over its EPP replicas. None always means not known."""

import copy
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from math import isnan

from flowcontrol.measures import counters, outcomes, servers
from flowcontrol.measures.cadence import SAMPLE_LIFE_INTERVALS
from flowcontrol.measures.epp import GATING_STAGES, Epp, Samples
from flowcontrol.measures.histograms import Histogram
from flowcontrol.measures.outcomes import Outcomes
from flowcontrol.measures.targets import PoolTargets
from flowcontrol.measures.witnesses import NO_VERDICT, Verdict
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.signals import LIVE, SLOWEST_SECONDS
from flowcontrol.prometheus.window import BUCKETS_LIFE_SECONDS, CALM_SECONDS, EMPTY, Labels, Table, Values

_ASKED_LESS_OFTEN = {query.name for query in LIVE if query.latest_only}


class Readings:
    """What the series say about one pool at one time."""

    def __init__(
        self, targets: PoolTargets, at: float, configured: bool, problem: str, *, is_large: bool = False
    ) -> None:
        self.configured = configured
        """False if there is no Prometheus to ask."""
        self.problem = problem
        """Why Prometheus could not be read."""
        self.slowest_seconds = CALM_SECONDS if is_large else SLOWEST_SECONDS
        """The longest time between two reads of a table that is not read at every scrape."""
        self.targets = targets
        self.at = at
        self.serving = targets.serving
        self._traffic: dict[tuple[float, float], Outcomes] = {}
        self._left_out: Collection[Signal] = ()

        lead = _lead(self.serving, at)
        self.lead = lead
        """The replica whose saturation is shown. The figures below are its own."""
        self.saturation = lead.last_saturation if lead else None
        self.sampled_at = lead.saturation.times[-1] if lead and lead.saturation.times else None
        """The time of the last saturation."""
        self.scraped_at = lead.last_scrape if lead else None
        """The time of the last series of any kind."""
        self.heard_at = self.sampled_at or self.scraped_at
        """The time of the last saturation, or with none, of the last series."""
        self.interval = lead.interval if lead else None
        self.fresh = lead is not None and lead.is_current(lead.saturation, at)
        """Whether the saturation is current."""
        self.scraped = lead is not None and lead.is_scraped(at)
        """Whether any series is current."""

    def without(self, gauges: Collection[Signal]) -> "Readings":
        """A copy in which `value` and `samples_of` ignore some gauges, whose figures mean nothing."""
        readings = copy.copy(self)
        readings._left_out = gauges
        return readings

    def table(self, name: TableName) -> Table:
        """The lead replica's table; an empty one unless it is current."""
        return self.lead.current(name, self.at) if self.lead else EMPTY

    def value(self, signal: Signal) -> float | None:
        """The lead replica's current value; the highest, if the signal has several series."""
        return None if signal in self._left_out else self.table(signal.table).value(signal)

    def row(self, signal: Signal) -> dict[Labels, float]:
        """The lead replica's current value of each series."""
        return self.table(signal.table).row(signal)

    def series(self, signal: Signal) -> Iterator[tuple[Labels, Values]]:
        """The lead replica's series, with a value for each of the times of the signal's table."""
        return self.table(signal.table).series(signal)

    def samples_of(self, signal: Signal) -> Samples:
        """The lead replica's samples of a signal that has one series. NaN where a scrape lacks it."""
        table = EMPTY if signal in self._left_out else self.table(signal.table)
        for _, values in table.series(signal):
            return list(zip(table.times, values, strict=True))
        return []

    def per_priority(
        self, signal: Signal, combine: Callable[[list[float]], float] = sum
    ) -> dict[int | None, float] | None:
        """The values of a signal whose one label is the priority."""
        found = self.by_label(signal, combine)
        return None if found is None else {counters.priority_of(label): value for label, value in found.items()}

    def by_label(self, signal: Signal, combine: Callable[[list[float]], float]) -> dict[str, float] | None:
        """The last value of each series of a signal that has one label, combined over the serving replicas.

        If all scrapes have stopped, their last values stand. If they go on without this table, it is not known.
        """
        as_of = self.scraped_at or self.at
        if signal.table in _ASKED_LESS_OFTEN:
            as_of -= self.slowest_seconds
        tables = [epp.current(signal.table, as_of) for epp in self.serving]
        if len(tables) == 1 and tables[0].times:
            return {label: value for (label,), value in tables[0].row(signal).items()}
        if not any(table.times for table in tables):
            return None
        found = defaultdict(list)
        for table in tables:
            for (label,), value in table.row(signal).items():
                found[label].append(value)
        return {label: combine(values) for label, values in found.items()}

    def histograms(self, signal: Signal) -> dict[str, Histogram]:
        """Of a signal that has one label beside `le`, by that label, over the serving replicas."""
        found = defaultdict(list)
        for epp in self.serving:
            table = epp.table(signal.table)
            if not table.times or (self.scraped_at or self.at) - table.times[-1] > BUCKETS_LIFE_SECONDS:
                continue
            by_label = defaultdict(list)
            for (label, bound), rate in table.row(signal).items():
                by_label[label].append((bound, rate))
            for label, series in by_label.items():
                found[label].append(Histogram.from_labels(series))
        return {label: Histogram.merged(parts) for label, parts in found.items()}

    @cached_property
    def samples(self) -> Samples:
        """The saturation that drove the gate, over the window."""
        return highest_samples(self.targets.epps)

    def interval_at(self, time: float) -> float | None:
        """Seconds between scrapes at an earlier time in the window."""
        return longest_interval(self.targets.epps, time)

    @property
    def unheard(self) -> list[Epp]:
        """Active replicas whose saturation is old or not a number, while another's is shown."""
        if not self.fresh:
            return []
        others = [epp for epp in self.serving if epp is not self.lead and epp.saturation.times]
        return [epp for epp in others if not epp.is_current(epp.saturation, self.at) or epp.last_saturation is None]

    @cached_property
    def stages(self) -> dict[str, float]:
        """The saturation of each stage that does not itself drive the gate, such as prefill."""
        if self.lead is None:
            return {}
        row = self.lead.saturation.row(Signal.SATURATION)
        return {stage: value for (stage, _pool, _origin), value in row.items() if stage not in GATING_STAGES}

    @cached_property
    def queued(self) -> dict[int | None, float] | None:
        """Requests in the queue, by priority."""
        queued = self.per_priority(Signal.QUEUED)
        if queued is None:
            return None
        # A race in the EPP can leave a gauge negative.
        return {priority: max(0.0, size) for priority, size in queued.items()}

    def queue_samples(self, priority: int | None = None) -> Samples:
        """One band's queue, or the sum of all, at each of the lead replica's scrapes."""
        times = self.table(TableName.QUEUE).times
        totals = [0.0] * len(times)
        for epp in self.serving:
            table = epp.table(TableName.QUEUE)
            rows = range(len(times)) if epp is self.lead else [table.index_at(time) for time in times]
            for (label,), sizes in table.series(Signal.QUEUED):
                if priority is not None and label != str(priority):
                    continue
                for index, row in enumerate(rows):
                    if row >= 0 and sizes[row] > 0:
                        totals[index] += sizes[row]
        return list(zip(times, totals, strict=True))

    def traffic(self, seconds: float = 60, end: float | None = None) -> Outcomes:
        """What became of requests in the `seconds` up to `end`, or up to now. Former replicas count too."""
        if end is None:
            end = self.at
        if (end, seconds) not in self._traffic:
            self._traffic[end, seconds] = self._count_traffic(end, seconds)
        return self._traffic[end, seconds]

    def _count_traffic(self, end: float, seconds: float) -> Outcomes:
        if not self.table(TableName.TRAFFIC).times:
            return Outcomes()
        return outcomes.recent([epp.outcomes for epp in self.targets.epps], end, seconds)

    @cached_property
    def verdict(self) -> Verdict:
        """What the witnesses say of the last two minutes."""
        if self.lead is None or not servers.if_current(self.lead.table(TableName.ROUTING), self.at).times:
            return NO_VERDICT
        return self.lead.verdict_at(self.at)

    @cached_property
    def endpoints(self) -> int | None:
        """How many endpoints the EPP counts, reachable or not."""
        count = self.value(Signal.KNOWN) or self.value(Signal.READY)
        return None if count is None else int(count)


def _lead(serving: Sequence[Epp], at: float) -> Epp | None:
    """The most saturated replica. A current sample counts for more than an old one, and a number for more than NaN."""

    def rank(epp: Epp) -> tuple[bool, bool, float]:
        saturation = epp.last_saturation
        return epp.is_current(epp.saturation, at), saturation is not None, saturation or 0

    measured = [epp for epp in serving if epp.saturation.times]
    return max(measured or serving, key=rank, default=None)


def longest_interval(epps: Iterable[Epp], time: float) -> float | None:
    """Of the replicas that were being scraped at a time."""
    intervals = [epp.interval_at(time) for epp in epps]
    return max(filter(None, intervals), default=None)


def highest_samples(epps: Iterable[Epp], signal: Signal = Signal.SATURATION, look: str | None = None) -> Samples:
    """At each sample, the highest saturation among the replicas that were serving then."""
    gating: list[tuple[Epp, Samples]] = []
    for epp in epps:
        if samples := epp.gating(signal, look):
            gating.append((epp, [sample for sample in samples if not isnan(sample[1])]))
    if len(gating) == 1:
        _, only = gating[0]
        return only

    in_order = []
    for replica, (epp, numbers) in enumerate(gating):
        for time, value in numbers:
            life_seconds = SAMPLE_LIFE_INTERVALS * (epp.interval_at(time) or 0)
            in_order.append((time, value, replica, time + life_seconds))
    in_order.sort()

    merged = []
    latest: dict[int, tuple[float, float]] = {}
    for time, value, replica, expires in in_order:
        latest[replica] = value, expires
        merged.append((time, max(held for held, until in latest.values() if until >= time)))
    return merged
