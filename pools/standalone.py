"""EPPs that run with --endpoint-selector and no InferencePool. Each is shown as a pool named after its workload."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from pools import selectors
from pools.facts import PoolFacts
from pools.objects.pod import Pod


@dataclass(frozen=True, slots=True)
class StandaloneEpp:
    facts: PoolFacts
    """Only what the flags of its first pod say."""
    pods: list[Pod]


def find(namespace: str, pods: Iterable[Pod]) -> list[StandaloneEpp]:
    by_name: dict[str, StandaloneEpp] = {}
    for pod in pods:
        if pod.finished or not pod.epp or not pod.epp.flags.get("endpoint-selector"):
            continue
        name = _workload_name(pod)
        if name not in by_name:
            by_name[name] = StandaloneEpp(_facts(namespace, name, pod.epp.flags), pods=[])
        by_name[name].pods.append(pod)
    return list(by_name.values())


def _workload_name(pod: Pod) -> str:
    if name := pod.workload.partition("/")[2]:
        return name
    # A Deployment's pods are named NAME-HASH-SUFFIX.
    return pod.name.rsplit("-", 2)[0]


def _facts(namespace: str, name: str, flags: Mapping[str, str]) -> PoolFacts:
    facts = PoolFacts(namespace, name, uid=f"{namespace}/{name}", group=None)
    listed_ports = flags.get("endpoint-target-ports", "").split(",")
    try:
        ports = tuple(int(port) for port in listed_ports if port)
        selector = selectors.from_text(flags["endpoint-selector"])
    except ValueError as error:
        return replace(facts, problems=(f"The EPP's endpoint flags cannot be read: {error}",))
    return replace(facts, selector=selector, target_ports=ports)
