"""What the model servers say of themselves, to hold against what the EPP says."""

from dataclasses import dataclass

from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.signals import SLOWEST_SECONDS
from flowcontrol.prometheus.window import EMPTY, LONGEST_SCRAPE_SECONDS, Table, Window
from pools.facts import ModelPod, PoolFacts

# These tables are read at the slowest pace, and what they are read from may be scraped only once a minute.
_CURRENT_SECONDS = SLOWEST_SECONDS + LONGEST_SCRAPE_SECONDS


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


def token_seconds(facts: PoolFacts, pod: ModelPod, window: Window, at: float) -> float | None:
    """A pod's mean time between tokens, if it is known."""
    target = window.namespaces.get(facts.namespace, {}).get(pod.name, {})
    return if_current(target.get(TableName.SERVERS, EMPTY), at).value(Signal.SERVER_TOKEN_SECONDS)


def if_current(table: Table, at: float) -> Table:
    """A table that is read at the slowest pace; an empty one if even so it is old."""
    return table if table.times and at - table.times[-1] <= _CURRENT_SECONDS else EMPTY


def _port(instance: str) -> int | None:
    _, colon, port = instance.rpartition(":")
    return int(port) if colon and port.isdecimal() else None
