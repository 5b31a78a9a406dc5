"""A pool's figures at one time, combined over its EPP replicas. None always means not known."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from math import isnan

from flowcontrol.prometheus.signals import LIVE, SLOWEST_SECONDS
from flowcontrol.prometheus.window import EMPTY, Table
from flowcontrol.readings import counters
from flowcontrol.readings.counters import Traffic
from flowcontrol.readings.targets import GATING_STAGES, Epp, Tied

_ASKED_LESS_OFTEN = {query.name for query in LIVE if query.latest_only}

Samples = Sequence[tuple[float, float]]


def highest_samples(epps: Iterable[Epp], signal: str = "saturation") -> Samples:
    """At each sample, the highest saturation among the replicas that were serving then."""
    each = [(epp, samples) for epp in epps if (samples := epp.gating(signal))]
    if len(each) == 1:
        return [sample for sample in each[0][1] if not isnan(sample[1])]
    merged, valid = [], {}
    for time, value, index in sorted(
        (t, v, n) for n, (_, samples) in enumerate(each) for t, v in samples if not isnan(v)
    ):
        valid[index] = value, time + 1.5 * (each[index][0].interval or 0)
        merged.append((time, max(held for held, until in valid.values() if until >= time)))
    return merged


def last_saturation(epp: Epp) -> float | None:
    row = epp.saturation.row("saturation")
    return next((value for key, value in row.items() if key[0] in GATING_STAGES), None)


class Readings:
    def __init__(self, tied: Tied, at: float, configured: bool, problem: str) -> None:
        self.configured = configured
        self.problem = problem
        """Why Prometheus could not be read."""
        self.tied = tied
        self.at = at
        self.serving = tied.serving
        measured = [epp for epp in self.serving if epp.saturation.times]
        self.lead = max(
            measured or self.serving,
            key=lambda epp: (
                epp.is_current(epp.saturation, at),
                (value := last_saturation(epp)) is not None,
                value or 0,
            ),
            default=None,
        )
        """The replica whose saturation is shown."""
        lead = self.lead
        self.saturation = last_saturation(lead) if lead else None
        self.sampled_at = lead.saturation.times[-1] if lead and lead.saturation.times else None
        self.scraped_at = lead.last_scrape if lead else None
        self.interval = lead.interval if lead else None
        self.scraped = bool(lead and self.scraped_at and at - self.scraped_at <= lead.stale_after)
        self.fresh = bool(lead and lead.is_current(lead.saturation, at))
        self._traffic: dict[tuple[float, float], Traffic] = {}

    def table(self, name: str) -> Table:
        """The lead replica's table, if it is current."""
        return self.lead.current(name, self.at) if self.lead else EMPTY

    @cached_property
    def samples(self) -> Samples:
        return highest_samples(self.tied.epps)

    @property
    def unheard(self) -> list[Epp]:
        """Active replicas whose saturation is old or not a number, while another's is shown."""
        others = (epp for epp in self.serving if self.fresh and epp is not self.lead and epp.saturation.times)
        return [epp for epp in others if not epp.is_current(epp.saturation, self.at) or last_saturation(epp) is None]

    @cached_property
    def stages(self) -> dict[str, float]:
        row = self.lead.saturation.row("saturation") if self.lead else {}
        return {key[0]: value for key, value in row.items() if key[0] not in GATING_STAGES}

    def by_priority(
        self, table: str, signal: str, combine: Callable[[list[float]], float] = sum
    ) -> dict[int | None, float] | None:
        """The last figures. They outlive the scrapes, except where those go on without this table."""
        lag = SLOWEST_SECONDS if table in _ASKED_LESS_OFTEN else 0
        tables = [epp.current(table, (self.scraped_at or self.at) - lag) for epp in self.serving]
        if not any(each.times for each in tables):
            return None
        found = defaultdict(list)
        for each in tables:
            for (label,), value in each.row(signal).items():
                found[counters.priority_of(label)].append(value)
        return {priority: combine(values) for priority, values in found.items()}

    @cached_property
    def queued(self) -> dict[int | None, float] | None:
        """A race in the EPP can leave a gauge negative."""
        queued = self.by_priority("queue", "queued")
        return None if queued is None else {priority: max(0.0, size) for priority, size in queued.items()}

    def queue_samples(self, priority: int | None = None) -> Samples:
        """One band's queue, or the sum of all, at each of the lead replica's scrapes."""
        times = self.table("queue").times
        totals = [0.0] * len(times)
        for epp in self.serving:
            table = epp.table("queue")
            rows = range(len(times)) if epp is self.lead else [table.index_at(time) for time in times]
            for (label,), values in table.series("queued"):
                if priority is None or label == str(priority):
                    totals = [
                        sum_ + values[row] if row >= 0 and values[row] > 0 else sum_
                        for sum_, row in zip(totals, rows, strict=True)
                    ]
        return list(zip(times, totals, strict=True))

    def traffic(self, seconds: float = 60, end: float | None = None) -> Traffic:
        span = self.at if end is None else end, seconds
        if span not in self._traffic:
            known = self.table("traffic").times
            tables = (epp.table("traffic") for epp in self.tied.epps if known)
            self._traffic[span] = counters.traffic(tables, *span)
        return self._traffic[span]

    def gauge(self, table: str, signal: str) -> Samples:
        """NaN where a scrape lacks the series."""
        rows = self.table(table)
        values = next((values for _, values in rows.series(signal)), ())
        return list(zip(rows.times, values, strict=False))

    @cached_property
    def endpoints(self) -> int | None:
        """As the EPP counts them, reachable or not."""
        pool = self.table("pool")
        count = pool.value("known") or pool.value("ready")
        return None if count is None else int(count)
