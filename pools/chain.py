"""Follows a pool's reference through its Service to the EPP pods, and says where that chain breaks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pools.facts import Break, PickerPort, PickerRef, PortUse
from pools.objects.pod import Pod
from pools.objects.service import Service
from pools.pod_index import PodIndex


@dataclass(frozen=True, slots=True)
class Picker:
    """The pods at the end of the chain. If it breaks at the last link, they are pods that show no EPP."""

    pods: list[Pod]
    chain_break: Break | None = None


def follow(reference: PickerRef | None, services: Mapping[str, Service] | None, pods: PodIndex | None) -> Picker:
    """The EPP pods that a pool's reference leads to. `services` and `pods` are None where they cannot be listed."""
    if reference is None:
        return Picker([], Break("reference", "The pool names no endpoint picker; its gateway may bundle one."))
    name = reference.service
    if reference.kind != "Service":
        return Picker([], Break("reference", f"The picker {name} is a {reference.kind}, not a Service."))
    if services is None:
        return Picker([], Break("unreadable", "Poolwatch cannot list Services here."))
    if pods is None:
        return Picker([], Break("unreadable", "Poolwatch cannot list pods here."))
    if name not in services:
        return Picker([], Break("service", f"Service {name} does not exist."))
    selector = services[name].selector
    if not selector.requirements:
        return Picker([], Break("reference", f"Service {name} has no selector, so its pods cannot be found."))
    selected = [pod for pod in pods.select(selector) if not pod.finished]
    if not selected:
        return Picker([], Break("pods", f"Service {name} selects no pod ({selector})."))
    epp_pods = [pod for pod in selected if pod.epp]
    if not epp_pods:
        return Picker(selected, Break("container", f"No container behind Service {name} shows the EPP's flags."))
    return Picker(epp_pods)


def picker_ports(service: Service, pods: Sequence[Pod]) -> tuple[PickerPort, ...]:
    serving = [pod for pod in pods if pod.ready] or pods
    ports = []
    for number, target in service.targets.items():
        uses = {_use(target, pod) for pod in serving}
        # In a rollout the pods may differ.
        use: PortUse = uses.pop() if len(uses) == 1 else "unknown"
        ports.append(PickerPort(number, str(target), use))
    return tuple(ports)


def _use(target: int | str, pod: Pod) -> PortUse:
    if pod.epp is None:
        return "unknown"
    return pod.epp.ports.use_of(target)
