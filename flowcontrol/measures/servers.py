"""What the model servers say of themselves, to hold against what the EPP says."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.signals import SLOWEST_SECONDS
from flowcontrol.prometheus.window import EMPTY, LONGEST_SCRAPE_SECONDS, Table, Window
from pools.facts import ModelPod, PoolFacts

# These tables are read at the slowest pace, and what they are read from may be scraped only once a minute.
CURRENT_SECONDS = SLOWEST_SECONDS + LONGEST_SCRAPE_SECONDS
HELPER_ROLES = frozenset({"prefill", "encode", "encode-prefill"})
"""Such a pod hands each request on to another, which answers it."""

# What a Deployment adds to its name for a pod: the hash of its template, and five random characters.
# Neither has vowels, which tells them from the words of a longer name.
_OF_A_DEPLOYMENT = re.compile(r"(.+)-[^-aeiou]{5,10}-[^-aeiou]{5}")
# Pods of one template have the same labels, whatever made them and whether or not their owner is known.
_OF_A_TEMPLATE = re.compile(r"(.+-[^-aeiou]{8,10})-[^-]{5}")


class Members:
    """Some pods, and any others of their Deployments: those that were replaced while no record was kept."""

    def __init__(self, pods: Iterable[ModelPod]) -> None:
        self._known = {pod.name: pod for pod in pods}
        self._by_workload = {pod.workload: pod for pod in self._known.values()}
        self._by_template = {name.rpartition("-")[0]: pod for name, pod in self._known.items()}

    @property
    def name_starts(self) -> set[str]:
        """Each of their names starts with one of these."""
        return {_name_start(pod) for pod in self._known.values()}

    def role_of(self, name: str) -> str | None:
        """None if the pod is not one of them."""
        pod = self._known.get(name)
        if pod is None and (named := _OF_A_DEPLOYMENT.fullmatch(name)):
            pod = self._by_workload.get(f"deployment/{named[1]}")
        if pod is None and (named := _OF_A_TEMPLATE.fullmatch(name)):
            pod = self._by_template.get(named[1])
        return pod.role if pod else None


def _name_start(pod: ModelPod) -> str:
    workload = pod.workload.partition("/")[2]
    return workload if workload and pod.name.startswith(workload) else pod.name


def pod_and_rank(endpoint: str) -> tuple[str, int]:
    """An endpoint is named <pod>-rank-<the position of its port in targetPorts>, or on the oldest builds as its pod."""
    pod, _, rank = endpoint.rpartition("-rank-")
    return (pod, int(rank)) if pod and rank.isdecimal() else (endpoint, 0)


@dataclass(frozen=True, slots=True)
class Engine:
    """One inference engine. A pod may run several, on ports of their own or behind one."""

    pod: ModelPod
    port: int | None
    """Where Prometheus scrapes it, if its instance label says."""
    type: str
    model: str
    # Means over two minutes.
    running: float
    waiting: float

    @property
    def load(self) -> float:
        return self.running + self.waiting


def engines(facts: PoolFacts, window: Window, at: float) -> list[Engine]:
    """The engines of the pool's Ready pods that Prometheus has current series of."""
    targets = window.namespaces.get(facts.namespace, {})
    found = []
    for pod in facts.pods or ():
        table = if_current(targets.get(pod.name, {}).get(TableName.SERVERS, EMPTY), at)
        if not pod.endpoints or not table.times:
            continue
        waiting = table.row(Signal.SERVER_WAITING)
        for labels, running in table.row(Signal.SERVER_RUNNING).items():
            engine_type, instance, _engine, _rank, model = labels
            found.append(Engine(pod, _port(instance), engine_type, model, running, waiting.get(labels, 0.0)))
    return found


def figures(facts: PoolFacts, window: Window, at: float, signal: Signal) -> dict[ModelPod, float]:
    """A signal that has one series for a pod, of the Ready pods that have it now."""
    targets = window.namespaces.get(facts.namespace, {})
    tables = {pod: targets.get(pod.name, {}).get(signal.table, EMPTY) for pod in facts.pods or () if pod.endpoints}
    return {pod: value for pod, table in tables.items() if (value := if_current(table, at).value(signal))}


def if_current(table: Table, at: float) -> Table:
    """A table that is read at the slowest pace; an empty one if even so it is old."""
    return table if table.times and at - table.times[-1] <= CURRENT_SECONDS else EMPTY


def _port(instance: str) -> int | None:
    _, colon, port = instance.rpartition(":")
    return int(port) if colon and port.isdecimal() else None
