"""One EPP pod's series, and how current they are."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from math import inf, isnan, nan
from typing import Literal

from flowcontrol.measures import cadence
from flowcontrol.measures.outcomes import OutcomeSeries
from flowcontrol.measures.witnesses import NO_VERDICT, Verdict
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.window import EMPTY, LONGEST_SCRAPE_SECONDS, Table, Target
from pools.facts import Replica

Role = Literal["leader", "standby", "active", "former"]
Samples = Sequence[tuple[float, float]]
"""Times and values, oldest first."""

GATING_STAGES = ("", "effective")
"""The values of the `stage` label on the saturation that drives the gate. Older builds have no such label."""

# One or two missed scrapes are no outage.
_STALE_INTERVALS = 3
# Short intervals would otherwise make a sample stale while it is still on its way to us.
_SOONEST_STALE_SECONDS = 30.0
# Two scrapes have been missed, with half an interval to spare.
_ENDED_INTERVALS = 2.5
# A common interval, assumed until a second scrape shows the real one.
_USUAL_INTERVAL_SECONDS = 15.0
# Two failed scrapes a minute apart, with time to spare. After that the target is gone rather than failing.
_FAILURE_LIFE_SECONDS = 150
# The last two may be timed by the grid, and a rate outlives its series.
_NO_SIGN_OF_LIFE = (TableName.FAILING, TableName.ROUTING, TableName.SLOWING)


class Epp:
    """One EPP pod's series. `replica` is None if Kubernetes does not list the pod among the pool's EPPs."""

    def __init__(self, name: str, target: Target, replica: Replica | None) -> None:
        self.name = name
        self.replica = replica
        self.role: Role = "active"
        self.began: float | None = None
        """When its counters stood at 0, if that was just before its first scrape in the window."""
        self.verdict_at: Callable[[float], Verdict] = lambda _: NO_VERDICT
        """What the witnesses of its pool say of a time."""
        self._target = target
        self.saturation = self.table(TableName.SATURATION)
        self._scrapes = self.saturation.times or self.table(TableName.POOL).times
        self.interval = cadence.interval(self._scrapes)
        """Seconds between scrapes; None until there are two."""
        self.last_scrape = _last_scrape(target)
        """The time of the last scrape that succeeded."""
        self.stale_after = _stale_after(self.interval, len(self._scrapes))
        """The age in seconds beyond which a sample is no longer current."""

    def table(self, name: TableName) -> Table:
        return self._target.get(name, EMPTY)

    @cached_property
    def first_scrape(self) -> float:
        return min(
            (table.times[0] for name, table in self._target.items() if name not in _NO_SIGN_OF_LIFE and table.times),
            default=inf,
        )

    @cached_property
    def outcomes(self) -> OutcomeSeries:
        series = OutcomeSeries(self.table(TableName.TRAFFIC), self.began, self.verdict_at)
        series.open_at = partial(_open_at, self.table(TableName.LOAD))
        return series

    @property
    def restarts(self) -> list[float]:
        """The first scrape of each new process."""
        times = self.table(TableName.TRAFFIC).times
        return [*(times[:1] if self.began else ()), *self.outcomes.restarts]

    def interval_at(self, time: float) -> float | None:
        """Seconds between scrapes at an earlier time; None outside the times of its scrapes."""
        if not self._scrapes or not self._scrapes[0] <= time <= self._scrapes[-1]:
            return None
        return cadence.interval_around(self._scrapes, time)

    def current(self, name: TableName, at: float) -> Table:
        """The table; an empty one unless it is current."""
        table = self.table(name)
        return table if self.is_current(table, at) else EMPTY

    def has(self, signal: Signal) -> bool:
        """Whether the window holds any series of the signal, however old."""
        return any(self.table(signal.table).series(signal))

    def is_current(self, table: Table, at: float) -> bool:
        return bool(table.times) and at - table.times[-1] <= self.stale_after

    def is_scraped(self, at: float) -> bool:
        """Whether any of its series is current."""
        return self.last_scrape is not None and at - self.last_scrape <= self.stale_after

    def has_ended(self, at: float) -> bool:
        """Whether its scrapes have stopped."""
        if self.last_scrape is None:
            return True
        return at - self.last_scrape > _ENDED_INTERVALS * (self.interval or _USUAL_INTERVAL_SECONDS)

    def is_failing(self, at: float) -> bool:
        """Whether Prometheus lately tried to scrape it, and failed."""
        failures = self.table(TableName.FAILING).times
        if not failures or at - failures[-1] >= _FAILURE_LIFE_SECONDS:
            return False
        next_scrape_due = (self.last_scrape or 0) + (self.interval or 0)
        return failures[-1] > next_scrape_due

    @property
    def is_ready(self) -> bool:
        """Whether Kubernetes lists the pod as Ready."""
        return self.replica is not None and self.replica.ready

    @property
    def tracks_pool(self) -> bool:
        """Whether its last scrape counted the pool's endpoints, as a standby's does not."""
        return bool(self.table(TableName.POOL).row(Signal.READY))

    @property
    def has_stages(self) -> bool:
        """Whether its saturation carries the `stage` label."""
        series = [*self.saturation.series(Signal.SATURATION), *self.saturation.series(Signal.SATURATION_PEAK)]
        return any(stage for (stage, *_), _values in series)

    @cached_property
    def last_saturation(self) -> float | None:
        """Of the stage that drives the gate; None if the last scrape had no number for it."""
        for (stage, _pool, _origin), value in self.saturation.row(Signal.SATURATION).items():
            if stage in GATING_STAGES:
                return value
        return None

    def origins(self, since: float) -> set[tuple[str, str]]:
        """The pool and the origin of each saturation series that has a sample after a time."""
        first = self.saturation.index_at(since) + 1
        found = set()
        for (_stage, pool, origin), values in self.saturation.series(Signal.SATURATION):
            if not all(map(isnan, values[first:])):
                found.add((pool, origin))
        return found

    def gating(self, signal: Signal = Signal.SATURATION, look: str | None = None) -> Samples:
        """The samples of the stage that drives the gate, while this pod was no standby. NaN stays in.

        `look` picks one of the series of SATURATION_LOOK.
        """
        samples = self._gating_stage(signal, look)
        pool = self.table(TableName.POOL)
        leading = pool.columns.get((Signal.LEADER,))
        if leading is not None:
            return [(time, value) for time, value in samples if leading[max(0, pool.index_at(time))] != 0]
        if self.role == "standby" and self.tracks_pool:
            return []
        if self.role == "standby":
            # It may have led earlier, and then counted the endpoints.
            counts = [values for _, values in pool.series(Signal.READY)]
            return [each for each in samples if any(not isnan(own[max(0, pool.index_at(each[0]))]) for own in counts)]
        # Until it knows the pool, as a standby or at start, an EPP reports saturation 1.
        first = bisect_left(self.saturation.times, self._tracks_pool_since())
        return samples[first:]

    def _gating_stage(self, signal: Signal, look: str | None) -> Samples:
        times = self.saturation.times
        columns = []
        for (stage, *others), values in self.saturation.series(signal):
            if stage in GATING_STAGES and (look is None or look in others):
                columns.append(values)
        if len(columns) == 1:
            return list(zip(times, columns[0], strict=True))
        # A restart can change the labels, and one series then takes over from another.
        return [(time, _first_number(values)) for time, *values in zip(times, *columns, strict=True)]

    def _tracks_pool_since(self) -> float:
        """When it began to count the pool's endpoints; 0 unless the window shows it beginning."""
        pool = self.table(TableName.POOL)
        for _, counts in pool.series(Signal.READY):
            for row, count in enumerate(counts):
                if not isnan(count):
                    return pool.times[row] if row > 0 else 0
        return 0


def _open_at(load: Table, time: float) -> float | None:
    row = load.index_at(time)
    is_of_that_scrape = row >= 0 and load.times[row] == time
    return load.value(Signal.IN_FLIGHT, row) if is_of_that_scrape else None


def _last_scrape(target: Target) -> float | None:
    return max(
        (table.times[-1] for name, table in target.items() if name not in _NO_SIGN_OF_LIFE and table.times),
        default=None,
    )


def _stale_after(interval: float | None, scrapes: int) -> float:
    # The first few scrapes may be one by each Prometheus replica, with the next round a minute away.
    may_be_first_round = scrapes <= cadence.MOST_REPLICAS
    soonest = float(LONGEST_SCRAPE_SECONDS) if may_be_first_round else _SOONEST_STALE_SECONDS
    return max(soonest, _STALE_INTERVALS * (interval or 0))


def _first_number(values: Sequence[float]) -> float:
    return next((value for value in values if not isnan(value)), nan)
