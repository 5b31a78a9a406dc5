"""Which scrape targets are a pool's EPPs, and which of those decide its gate."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import isnan
from statistics import median_high
from typing import Literal

from flowcontrol.prometheus.window import EMPTY, Table, Target, Window
from pools import flags
from pools.facts import PoolFacts, Replica

Role = Literal["leader", "standby", "active", "former"]

GATING_STAGES = ("", "effective")
_DEFAULT_INTERVAL_SECONDS = 15.0


class Epp:
    """One EPP pod's series."""

    def __init__(self, name: str, target: Target, replica: Replica | None) -> None:
        self.name = name
        self.replica = replica
        self.role: Role = "active"
        self._target = target
        self.saturation = self.table("saturation")
        timed = self.saturation if self.saturation.times else self.table("pool")
        gaps = [later - earlier for earlier, later in pairwise(timed.times[-8:])]
        self.interval = median_high(gaps) if gaps else None
        self.last_scrape = max(
            (table.times[-1] for name, table in target.items() if name != "failing" and table.times), default=None
        )

    def table(self, name: str) -> Table:
        return self._target.get(name, EMPTY)

    @property
    def stale_after(self) -> float:
        """With one sample the interval is unknown, and may be as long as a minute."""
        return max(30.0, 3 * self.interval) if self.interval else 65.0

    def is_current(self, table: Table, at: float) -> bool:
        return bool(table.times) and at - table.times[-1] <= self.stale_after

    def current(self, name: str, at: float) -> Table:
        table = self.table(name)
        return table if self.is_current(table, at) else EMPTY

    def has_ended(self, at: float) -> bool:
        return self.last_scrape is None or at - self.last_scrape > 2.5 * (self.interval or _DEFAULT_INTERVAL_SECONDS)

    def pools_named(self) -> set[str]:
        named = {key[2] for key in self.saturation.columns if key[0] == "saturation"}
        return (named | {key[1] for key in self.table("pool").columns if key[0] == "ready"}) - {""}

    def origins(self, since: float) -> set[str]:
        first = self.saturation.index_at(since) + 1
        columns = self.saturation.series("saturation")
        return {f"{key[1]} {key[2]}" for key, values in columns if not all(map(isnan, values[first:]))}

    def gating(self, signal: str = "saturation") -> list[tuple[float, float]]:
        """Time and value of the stage that drives the gate, while this pod was no standby. NaN stays in."""
        columns = [values for key, values in self.saturation.series(signal) if key[0] in GATING_STAGES]
        if len(columns) == 1:
            samples = list(zip(self.saturation.times, columns[0], strict=True))
        else:
            rows = zip(self.saturation.times, *columns, strict=True)
            samples = [(row[0], next((value for value in row[1:] if not isnan(value)), float("nan"))) for row in rows]
        pool = self.table("pool")
        leading = pool.columns.get(("leader",))
        if leading is None:
            # Until it knows the pool, as a standby or at start, an EPP reports saturation 1.
            knowing = (
                row for _, values in pool.series("ready") for row, count in enumerate(values) if not isnan(count)
            )
            first = next(knowing, 0)
            since = pool.times[first] if first else 0
            return [] if self.role == "standby" else samples[bisect_left(samples, (since,)) :]
        return [sample for sample in samples if leading[max(0, pool.index_at(sample[0]))] != 0]


@dataclass(frozen=True, slots=True)
class Tied:
    epps: Sequence[Epp] = ()
    ambiguity: str = ""
    note: str = ""
    failing: tuple[str, ...] = ()
    """EPP pods whose latest scrape failed."""

    @property
    def serving(self) -> list[Epp]:
        return [epp for epp in self.epps if epp.role in ("leader", "active")]


def tie(facts: PoolFacts, window: Window, at: float, *, standing_in: bool = False) -> Tied:
    replicas = {replica.name: replica for replica in facts.replicas}
    local, unplaced = window.namespaces.get(facts.namespace, {}), window.namespaces.get("", {})
    known = [Epp(name, local[name], replica) for name, replica in replicas.items() if name in local]
    failing = tuple(epp.name for epp in known if _is_failing(epp, at))
    own = [epp for epp in known if epp.last_scrape and (facts.group is None or epp.pools_named() <= {facts.name})]
    strangers = [
        Epp(name, target, None)
        for name, target in local.items()
        if name not in replicas and names_pool(target, facts.name)
    ]
    reporting = [epp for epp in strangers if not epp.has_ended(at)]
    note = ""
    if reporting and any(not epp.has_ended(at) for epp in own):
        strangers = [epp for epp in strangers if epp not in reporting]
        stranger = reporting[0].name or "a target"
        note = f"Series of {stranger} name this pool, but that is none of its EPP pods; they are left out."
    elif reporting and replicas and not standing_in:
        note = (
            "The series are matched by namespace and pool name, as their pod label names none of the pool's EPP pods."
        )
    epps = [*own, *strangers]
    if not epps and any(name in replicas or names_pool(target, facts.name) for name, target in unplaced.items()):
        return Tied(ambiguity="carry no namespace label", failing=failing)
    # A restart can change an origin; two EPPs behind one label set go on reporting side by side.
    origins = [epp.origins(at - 1.5 * (epp.interval or 60)) for epp in epps if not epp.has_ended(at)]
    if len({origin for each in origins for origin in each}) > 1:
        return Tied(ambiguity="come from several clusters or EPPs under the same labels", failing=failing)
    _assign_roles(epps, at, standing_in)
    return Tied(epps, note=note, failing=failing)


def names_pool(target: Target, pool: str) -> bool:
    saturation = target.get("saturation", EMPTY).columns
    return ("ready", pool) in target.get("pool", EMPTY).columns or any(key[2:3] == (pool,) for key in saturation)


def _is_failing(epp: Epp, at: float) -> bool:
    failures = epp.table("failing").times
    return bool(failures) and at - failures[-1] < 150 and failures[-1] > (epp.last_scrape or 0) + (epp.interval or 0)


def _assign_roles(epps: Sequence[Epp], at: float, standing_in: bool) -> None:
    any_ready = any(epp.replica and epp.replica.ready for epp in epps)
    any_tracks_pool = any(epp.table("pool").row("ready") for epp in epps)
    for epp in epps:
        leading, replica = epp.current("pool", epp.last_scrape or at).value("leader"), epp.replica
        if leading is not None:
            epp.role = "leader" if leading else "standby"
        elif replica and flags.is_true(replica.flags.get("ha-enable-leader-election")) and (any_ready or len(epps) > 1):
            epp.role = "leader" if replica.ready else "standby"
        elif replica and not standing_in and any_ready and not replica.ready:
            epp.role = "standby"
        elif replica is None and any_tracks_pool and not epp.table("pool").row("ready"):
            # Such a pod knows no endpoints, and so reports saturation 1 for ever.
            epp.role = "standby"
    serving = [epp for epp in epps if epp.role != "standby"]
    newest = max(serving, key=lambda epp: epp.last_scrape or 0, default=None)
    for epp in serving:
        # A Ready pod still gates, even if its scrape fails.
        gone = epp.has_ended(at) and (standing_in or not (epp.replica and epp.replica.ready))
        if newest and epp is not newest and (gone or epp.role == newest.role == "leader"):
            epp.role = "former"
