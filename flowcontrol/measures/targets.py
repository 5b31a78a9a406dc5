"""Which scrape targets are a pool's EPPs, and which of those decide its gate."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from flowcontrol.measures import gateways
from flowcontrol.measures.cadence import SAMPLE_LIFE_INTERVALS
from flowcontrol.measures.epp import Epp, Role
from flowcontrol.measures.witnesses import Witnesses
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.window import EMPTY, Target, Window
from pools import flags
from pools.facts import PoolFacts, Replica

# Prometheus's default, assumed for a target that has been scraped only once.
_DEFAULT_INTERVAL_SECONDS = 60

# Every pool asks `names_pool` of every target in its namespace, so what it needs is looked up once.
_READY = Signal.READY
_SATURATION = Signal.SATURATION
_POOL_TABLE = TableName.POOL
_SATURATION_TABLE = TableName.SATURATION
_POOL_IN_LABELS = {Signal.READY: 0, Signal.SATURATION: 1, Signal.TENANT_POOL: 0, Signal.PRESENT: 0}
_POOL_IN_COLUMN = 1 + _POOL_IN_LABELS[Signal.SATURATION]
_OTHER_TABLES = frozenset({TableName.TENANT_PAST, TableName.PRESENCE})
# Prometheus finds a new pod, and scrapes it, within this time.
_FIRST_SCRAPE_SECONDS = 120


@dataclass(frozen=True, slots=True)
class PoolTargets:
    """The scrape targets that belong to one pool."""

    epps: Sequence[Epp] = ()
    ambiguity: str = ""
    """Why no series can be trusted to be this pool's. It completes "the series ..."."""
    note: str = ""
    failing: tuple[str, ...] = ()
    """EPP pods whose latest scrape failed."""

    @property
    def serving(self) -> list[Epp]:
        """The replicas that take requests."""
        return [epp for epp in self.epps if epp.role in ("leader", "active")]


def epps_of(facts: PoolFacts, window: Window) -> list[Epp]:
    """The pool's EPPs in a window, former ones included: by their pods' names, or by the pool that they name."""
    epps = _with_beginnings([epp for epp in candidates(facts, window) if epp.last_scrape], window.step)
    return _with_witnesses(epps, facts, window)


def candidates(facts: PoolFacts, window: Window) -> list[Epp]:
    replicas = {replica.name: replica for replica in facts.replicas}
    local = window.namespaces.get(facts.namespace, {})
    listed = [Epp(name, local[name], replica) for name, replica in replicas.items() if name in local]
    others = (name for name in local if name not in replicas and names_pool(local[name], facts.name))
    own = (epp for epp in listed if not _serves_another_pool(local[epp.name], facts))
    return [*own, *(Epp(name, local[name], None) for name in others)]


def _with_beginnings(epps: list[Epp], step: int) -> list[Epp]:
    """Only a new process's first scrape is counted. That of an old one holds all that it has ever counted."""
    soon = _FIRST_SCRAPE_SECONDS + step
    scrapes = {epp: times for epp in epps if (times := _counted_times(epp))}
    last_scrapes = sorted((times[-1], times[0]) for times in scrapes.values())
    for epp, times in scrapes.items():
        first = times[0]
        started = epp.replica.started if epp.replica else None
        if started is not None and started <= first:
            epp.began = min(started, first - 1) if first - started <= soon else None
        elif len(epps) > 1:
            # With no record of its start, it is new if an older one ended at about that time.
            nearby = last_scrapes[
                bisect_left(last_scrapes, (first - soon,)) : bisect_left(last_scrapes, (first + soon,))
            ]
            if any(their_first < first - soon for _, their_first in nearby):
                epp.began = first - (epp.interval or step)
    return epps


def _counted_times(epp: Epp) -> Sequence[float]:
    return epp.table(TableName.TRAFFIC).times or epp.table(TableName.POOL).times


def _with_witnesses(epps: list[Epp], facts: PoolFacts, window: Window) -> list[Epp]:
    """Their outcomes then take in what the model servers and the gateway say."""
    witnesses = Witnesses(facts, window, (epp.name for epp in epps))
    for epp in epps:
        epp.verdict_at = witnesses.at
    refused_until = gateways.overflows(facts, window)
    # Under FailOpen, the gateway passes such requests on without the EPP.
    if refused_until and facts.picker and facts.picker.failure_mode != "FailOpen":
        counted_until = 0.0
        for epp in sorted((epp for epp in epps if epp.outcomes.times), key=lambda epp: epp.outcomes.times[0]):
            epp.outcomes.add_turned_away(refused_until, counted_until)
            counted_until = max(counted_until, epp.outcomes.times[-1])
    return epps


def match(facts: PoolFacts, window: Window, at: float, *, standing_in: bool = False) -> PoolTargets:
    """The pool's EPPs as of a time, each with its role. A pod that names the pool beside its own ones is left out."""
    replicas = {replica.name: replica for replica in facts.replicas}
    found = candidates(facts, window)
    failing = tuple(epp.name for epp in found if epp.replica and epp.is_failing(at))
    found = _with_beginnings([epp for epp in found if epp.last_scrape], window.step)
    own = [epp for epp in found if epp.replica]

    # Pods that have been replaced, mostly; or the pool's own, under a pod label that is not their name.
    unlisted = [epp for epp in found if not epp.replica]
    replaced = [epp for epp in unlisted if own and all(each.first_scrape > (epp.last_scrape or 0) for each in own)]
    reporting = [epp for epp in unlisted if not epp.has_ended(at) and epp not in replaced]
    note = ""
    if reporting and any(not epp.has_ended(at) for epp in own):
        unlisted = [epp for epp in unlisted if epp not in reporting]
        stranger = reporting[0].name or "a target"
        note = f"Series of {stranger} name this pool, but that is none of its EPP pods; they are left out."
    elif reporting and replicas and not standing_in:
        note = (
            "The series are matched by namespace and pool name, as their pod label names none of the pool's EPP pods."
        )

    epps = [*own, *unlisted]
    if not epps and _seen_without_namespace(window, replicas, facts.name):
        return PoolTargets(ambiguity="carry no namespace label", failing=failing)
    if _have_several_origins([epp for epp in epps if epp not in replaced], at):
        return PoolTargets(ambiguity="come from several clusters or EPPs under the same labels", failing=failing)
    for epp in epps:
        epp.role = "former" if epp in replaced and not epp.has_ended(at) else _role(epp, epps, at, standing_in)
    _mark_former(epps, at, standing_in)
    return PoolTargets(_with_witnesses(epps, facts, window), note=note, failing=failing)


def names_pool(target: Target, pool: str) -> bool:
    """Whether any of a target's series carries the pool's name."""
    if (_READY, pool) in target.get(_POOL_TABLE, EMPTY).columns:
        return True
    saturation = target.get(_SATURATION_TABLE, EMPTY).columns
    if any(column[0] == _SATURATION and column[_POOL_IN_COLUMN] == pool for column in saturation):
        return True
    return not _OTHER_TABLES.isdisjoint(target) and pool in _pools_named(target)


def _pools_named(target: Target) -> set[str]:
    return {
        labels[position]
        for signal, position in _POOL_IN_LABELS.items()
        for labels, _ in target.get(signal.table, EMPTY).series(signal)
    }


def _serves_another_pool(target: Target, facts: PoolFacts) -> bool:
    # With no InferencePool, there is no name that the series would have to carry.
    return facts.group is not None and not _pools_named(target) <= {facts.name, ""}


def _seen_without_namespace(window: Window, replicas: Mapping[str, Replica], pool: str) -> bool:
    unplaced = window.namespaces.get("", {})
    return any(name in replicas or names_pool(target, pool) for name, target in unplaced.items())


def _have_several_origins(epps: Sequence[Epp], at: float) -> bool:
    """Only the last scrape counts: a restart can change an origin, but two EPPs go on reporting side by side."""
    origins: set[tuple[str, str]] = set()
    for epp in epps:
        if not epp.has_ended(at):
            interval = epp.interval or _DEFAULT_INTERVAL_SECONDS
            origins |= epp.origins(since=at - SAMPLE_LIFE_INTERVALS * interval)
    return len(origins) > 1


def _role(epp: Epp, epps: Sequence[Epp], at: float, standing_in: bool) -> Role:
    """From the best evidence that there is: the leader gauge, then readiness, then whether it counts endpoints."""
    leading = epp.current(TableName.POOL, epp.last_scrape or at).value(Signal.LEADER)
    if leading is not None:
        return "leader" if leading else "standby"
    if epp.replica is None:
        # Such a pod knows no endpoints, and so reports saturation 1 for ever.
        is_idle = not epp.tracks_pool and any(other.tracks_pool for other in epps)
        return "standby" if is_idle else "active"
    any_ready = any(other.is_ready for other in epps)
    elects = flags.is_true(epp.replica.flags.get("ha-enable-leader-election"))
    if elects and (any_ready or len(epps) > 1):
        # Under leader election only the leader is Ready.
        return "leader" if epp.is_ready else "standby"
    if any_ready and not epp.is_ready and not standing_in:
        return "standby"
    return "active"


def _mark_former(epps: Sequence[Epp], at: float, standing_in: bool) -> None:
    """Marks the replicas that have been replaced. The one that was scraped last never is."""
    serving = [epp for epp in epps if epp.role in ("leader", "active")]
    if not serving:
        return
    newest = max(serving, key=lambda epp: epp.last_scrape or 0)
    for epp in serving:
        if epp is newest:
            continue
        # A Ready pod still gates, even if its scrape fails. Today's readiness says nothing of the past.
        still_gates = epp.is_ready and not standing_in
        is_gone = epp.has_ended(at) and not still_gates
        lost_the_lease = epp.role == "leader" and newest.role == "leader"
        if is_gone or lost_the_lease:
            epp.role = "former"
