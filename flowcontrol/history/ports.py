"""The load on each port of a model server, and on each engine behind a port."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from flowcontrol.history.cells import Combine
from flowcontrol.prometheus.names import Signal
from flowcontrol.prometheus.window import Table
from pools.facts import ModelPod

RUNNING = "running"
WAITING = "waiting"
KV = "kv"
Figures = dict[str, float]
"""Those of running, waiting and kv that are known."""

_SIGNALS = {RUNNING: Signal.PORT_RUNNING, WAITING: Signal.PORT_WAITING, KV: Signal.PORT_KV}
_OVER_A_POD: Mapping[str, Combine] = {RUNNING: sum, WAITING: sum, KV: max}


class _Place(NamedTuple):
    port: str
    engine: str


@dataclass(frozen=True, slots=True)
class PortLoad:
    """The load on one port, or on one of the engines behind it."""

    port: str
    """A number, or a name where Prometheus scrapes by name. Empty if its instance label tells neither."""
    engine: str
    """Empty unless the port has several."""
    figures: Figures
    scraped: bool = True
    """False if all there is to go by is the queue that the EPP saw."""
    active: bool = True
    """False if the pod's annotation turns this target port off, so that it is idle by design."""
    outliers: dict[str, str] = field(default_factory=dict)


def loads(pod: ModelPod, target_ports: Sequence[int], table: Table, queues: Mapping[int, float]) -> list[PortLoad]:
    """Each engine in the pod's last scrape, then each port that Prometheus misses, with the EPP's `queues` for it."""
    engines = _engines(table)
    turned_off = {str(port) for port in target_ports if port not in pod.ports}
    found = []
    for place in sorted(engines, key=_in_number_order):
        has_company = any(other.port == place.port and other != place for other in engines)
        engine = place.engine if has_company else ""
        found.append(PortLoad(place.port, engine, engines[place], active=place.port not in turned_off))
    for port in _unscraped(pod, target_ports, list(engines)):
        figures = {WAITING: queues[port]} if port in queues else {}
        found.append(PortLoad(str(port), "", figures, scraped=False))
    return found


def over_the_pod(parts: Sequence[PortLoad]) -> Figures:
    """A pod's figures, but only those that every part has, as a sum of some would pass for the whole."""
    whole = {}
    for name, combine in _OVER_A_POD.items():
        if parts and all(name in part.figures for part in parts):
            whole[name] = combine([part.figures[name] for part in parts])
    return whole


def _engines(table: Table) -> dict[_Place, Figures]:
    engines: dict[_Place, Figures] = defaultdict(dict)
    for name, signal in _SIGNALS.items():
        for (instance, engine, rank), value in table.row(signal).items():
            place = _Place(_port_of(instance), "/".join(filter(None, (engine, rank))))
            # Two jobs may scrape one port under different host names.
            engines[place][name] = max(value, engines[place].get(name, value))
    return engines


def _port_of(instance: str) -> str:
    _, colon, port = instance.rpartition(":")
    return port if colon else ""


def _in_number_order(place: _Place) -> list[tuple[int, str]]:
    return [(len(text), text) for text in place]


def _unscraped(pod: ModelPod, target_ports: Sequence[int], places: Sequence[_Place]) -> list[int]:
    scraped = {place.port for place in places}
    # Behind a sidecar, engines are scraped on ports of their own, and only their count tells if any is missed.
    is_scraped_elsewhere = scraped.isdisjoint(map(str, target_ports))
    if is_scraped_elsewhere and len(places) >= len(pod.ports):
        return []
    return [port for port in pod.ports if str(port) not in scraped]
