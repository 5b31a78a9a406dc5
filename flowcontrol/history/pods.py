"""The load of each model server, and which of them stand out from their peers."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Protocol

from flowcontrol.history import ports
from flowcontrol.history.ports import KV, RUNNING, WAITING, Figures, PortLoad
from flowcontrol.measures import targets
from flowcontrol.measures.servers import pod_and_rank
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.window import EMPTY, Table, Target, Window
from pools.facts import ModelPod, PoolFacts

# A figure stands out if it is this many times, or this small a part of, the median of its peers.
_OUTLIER_FACTOR = 2
# Of two that differ, neither is the odd one.
_LEAST_PEERS = 3

# A model server may be scraped only once a minute.
_FRESH_SECONDS = 90
# To stand out, a figure must differ from its peers' by this much, as 1 request against 3 is chance.
_LEAST_DIFFERENCE = {RUNNING: 4, WAITING: 4, KV: 0.3}
_IN_EARLIER_CAPTURES = {RUNNING: Signal.POD_RUNNING, WAITING: Signal.POD_WAITING, KV: Signal.POD_KV}


class Compared(Protocol):
    @property
    def figures(self) -> Mapping[str, float]: ...

    @property
    def outliers(self) -> dict[str, str]: ...


def mark_outliers(rows: Sequence[Compared], least_differences: Mapping[str, float]) -> None:
    """Notes "high" or "low" for each figure that stands out, and by at least its least difference."""
    for name, least_difference in least_differences.items():
        peers = [row for row in rows if name in row.figures]
        if len(peers) < _LEAST_PEERS:
            continue
        usual = median(row.figures[name] for row in peers)
        for row in peers:
            value = row.figures[name]
            is_far = abs(value - usual) >= least_difference
            is_a_multiple = max(value, usual) >= _OUTLIER_FACTOR * min(value, usual)
            if is_far and is_a_multiple:
                row.outliers[name] = "high" if value > usual else "low"


@dataclass(frozen=True, slots=True)
class PodLoad:
    """One model server's load."""

    pod: ModelPod
    figures: Figures
    from_engine: bool
    """False if the pod is not scraped, so that all there is to go by is the queue that the EPP saw."""
    parts: list[PortLoad]
    """Its ports and engines, if it has several."""
    outliers: dict[str, str] = field(default_factory=dict)
    """Which of the figures stand out, each as "high" or "low"."""

    @property
    def stands_out(self) -> bool:
        return bool(self.outliers) or any(part.outliers for part in self.parts)


def loads(facts: PoolFacts, window: Window, at: float) -> list[PodLoad]:
    """The load of each of a pool's pods. Outliers and pods that are not Ready come first."""
    scraped = window.namespaces.get(facts.namespace, {})
    seen_by_epp = _queues_seen_by_epp(facts, window, at)
    rows = []
    for pod in facts.pods or ():
        table = _engine_table(scraped.get(pod.name, {}), at)
        rows.append(_load(pod, facts.target_ports, table, seen_by_epp.get(pod.name, {})))
    # Prefill and decode pods carry different loads, so each is compared with its own kind.
    for role in {row.pod.role for row in rows}:
        peers = [row for row in rows if row.pod.role == role and row.pod.ready]
        mark_outliers(peers, _LEAST_DIFFERENCE)
        mark_outliers([part for row in peers for part in row.parts if part.active], _LEAST_DIFFERENCE)
    return sorted(rows, key=lambda row: (row.pod.ready, not row.stands_out, row.pod.role, row.pod.name))


def _load(pod: ModelPod, target_ports: Sequence[int], table: Table, queues: dict[int, float]) -> PodLoad:
    """One pod's load. `queues` are by rank, which is a port's place among the pool's target ports."""
    if whole := _as_captured_earlier(table):
        return PodLoad(pod, whole, from_engine=True, parts=[])
    by_port = {port: queues[rank] for rank, port in enumerate(target_ports) if rank in queues}
    parts = ports.loads(pod, target_ports, table, by_port)
    figures = ports.over_the_pod(parts)
    if queues and not (parts and all(part.scraped for part in parts)):
        # The engines that are scraped may stand behind ports that are not, and would count twice.
        figures = {WAITING: sum(queues.values())}
    is_worth_parting = len(parts) > 1 and any(part.figures for part in parts)
    return PodLoad(pod, figures, any(part.scraped for part in parts), parts if is_worth_parting else [])


def _engine_table(target: Target, at: float) -> Table:
    table = target.get(TableName.ENGINE, EMPTY)
    return table if table.times and at - table.times[-1] <= _FRESH_SECONDS else EMPTY


def _as_captured_earlier(table: Table) -> Figures:
    values = {name: table.value(signal) for name, signal in _IN_EARLIER_CAPTURES.items()}
    return {name: value for name, value in values.items() if value is not None}


def _queues_seen_by_epp(facts: PoolFacts, window: Window, at: float) -> dict[str, dict[int, float]]:
    """Requests that wait inside each endpoint, by the name of its pod and then by its rank."""
    serving = targets.match(facts, window, at, standing_in=True).serving
    if not serving:
        return {}
    epp = serving[0]
    pool = epp.current(TableName.POOL, at)
    if pool.value(Signal.READY) != pool.value(Signal.KNOWN):
        # The EPP goes on reporting the last queue of a pod that it cannot reach.
        return {}
    queues: dict[str, dict[int, float]] = defaultdict(dict)
    for labels, waiting in epp.current(TableName.ENDPOINTS, at).row(Signal.ENDPOINT_QUEUE).items():
        pod, rank = pod_and_rank("".join(labels))
        queues[pod][rank] = waiting
    return queues
