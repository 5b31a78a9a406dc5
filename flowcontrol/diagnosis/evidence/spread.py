"""How the load is spread over a pool's endpoints, from the best series that there are."""

from collections import defaultdict
from typing import Literal, NamedTuple

from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.diagnosis.evidence import engines
from flowcontrol.measures.servers import pod_and_rank
from flowcontrol.prometheus.names import Signal
from flowcontrol.prometheus.promql import RATE_SECONDS
from pools.facts import ModelPod

Basis = Literal["engines", "queues", "picks"]

# A pod that became Ready within the span of the means has a low one for that reason alone.
_SETTLING_SECONDS = RATE_SECONDS + 30
# Shorter queues than this come and go on a pool that is evenly loaded.
_TELLING_QUEUE = 4


class Endpoint(NamedTuple):
    pod: str
    port: int


class Load(NamedTuple):
    requests: float
    """Those that run or wait there; with the basis "queues", only those that wait."""
    waiting: float


class Spread(NamedTuple):
    basis: Basis
    loads: dict[Endpoint, Load]


def groups(pool: RuleContext) -> list[list[ModelPod]]:
    """The pods that should be loaded alike: those of one role that have been Ready for a while."""
    by_role = defaultdict(list)
    for pod in pool.facts.pods or ():
        if pod.endpoints and (pod.ready_changed or 0) <= pool.at - _SETTLING_SECONDS:
            by_role[pod.role or "decode"].append(pod)
    return list(by_role.values())


def measure(pool: RuleContext, pods: list[ModelPod]) -> Spread | None:
    endpoints = [Endpoint(pod.name, port) for pod in pods for port in pod.ports]
    by_engines = _by_engines(pool)
    if all(endpoint in by_engines for endpoint in endpoints):
        return Spread("engines", {endpoint: by_engines[endpoint] for endpoint in endpoints})
    waiting = queues(pool)
    if any(waiting.get(endpoint, 0) >= _TELLING_QUEUE for endpoint in endpoints):
        return Spread("queues", {each: Load(waiting.get(each, 0), waiting.get(each, 0)) for each in endpoints})
    return _by_picks(pool, endpoints)


def picks(pool: RuleContext) -> dict[Endpoint, float]:
    """Requests a second for which the EPP chose each endpoint. With stages, only decode pods are counted."""
    found: dict[Endpoint, float] = defaultdict(float)
    for (endpoint_name, pod_name, port), rate in pool.routing(Signal.PICKS).items():
        if port.isdecimal():
            found[Endpoint(pod_and_rank(endpoint_name or pod_name)[0], int(port))] += rate
    return dict(found)


def _by_engines(pool: RuleContext) -> dict[Endpoint, Load]:
    found: dict[Endpoint, Load] = {}
    for engine in pool.engines:
        # A pod with one port may serve its metrics on another, as it does behind a sidecar.
        port = engine.pod.ports[0] if len(engine.pod.ports) == 1 else engine.port
        if port is not None:
            endpoint = Endpoint(engine.pod.name, port)
            so_far = found.get(endpoint, Load(0, 0))
            found[endpoint] = Load(so_far.requests + engine.load, so_far.waiting + engine.waiting)
    return found


def queues(pool: RuleContext) -> dict[Endpoint, float]:
    """The queue inside each endpoint, as the EPP polls it. Every replica reports the same queues."""
    ports = pool.facts.target_ports
    found = {}
    for labels, waiting in pool.routing(Signal.ENDPOINT_BACKLOG).items():
        name = "".join(labels)
        pod = pod_and_rank(name)[0]
        rank = name.removeprefix(f"{pod}-rank-")
        position = int(rank) if rank.isdecimal() else 0
        if position < len(ports):
            found[Endpoint(pod, ports[position])] = waiting / len(pool.readings.serving)
    return found


def _by_picks(pool: RuleContext, endpoints: list[Endpoint]) -> Spread | None:
    """Shares out the requests in flight as the EPP's choices were shared out."""
    rates = picks(pool)
    in_flight = engines.recent_mean(pool.readings.samples_of(Signal.IN_FLIGHT), pool.at)
    if not in_flight or not any(rates.get(endpoint) for endpoint in endpoints):
        return None
    total = sum(rates.values())
    return Spread("picks", {each: Load(in_flight * rates.get(each, 0) / total, 0) for each in endpoints})
