"""A model server's pod as a fact: the ports of it that count as endpoints, and the models that it serves."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from pools.facts import ModelPod, ServedModel
from pools.objects.pod import Pod
from pools.pod_index import PodIndex

ROLE_LABEL = "llm-d.ai/role"
_GROUP_LABEL = "leaderworkerset.sigs.k8s.io/group-key"
WORKER_LABEL = "leaderworkerset.sigs.k8s.io/worker-index"


def model_pods(selected: Sequence[Pod], target_ports: tuple[int, ...], index: PodIndex) -> tuple[ModelPod, ...]:
    names = {pod.name for pod in selected}
    return tuple(model_pod(pod, target_ports, _workers(pod, names, index)) for pod in selected)


def _workers(pod: Pod, selected: set[str], index: PodIndex) -> list[Pod]:
    """The pods that a LeaderWorkerSet's leader spreads its model over, unless they are in the pool themselves."""
    if _GROUP_LABEL not in pod.labels or pod.labels.get(WORKER_LABEL) != "0":
        return []
    return [each for each in index.labelled(_GROUP_LABEL, pod.labels[_GROUP_LABEL]) if each.name not in selected]


def model_pod(pod: Pod, target_ports: tuple[int, ...], workers: Sequence[Pod] = ()) -> ModelPod:
    has_new_annotation = pod.active_ports is not None
    ports = _active_ports(pod.active_ports if has_new_annotation else pod.old_active_ports, target_ports)
    return ModelPod(
        name=pod.name,
        ready=pod.ready,
        ports=ports,
        terminating=pod.terminating,
        role=pod.labels.get(ROLE_LABEL, ""),
        node=pod.node,
        workload=pod.workload,
        ready_changed=pod.ready_changed,
        trouble=pod.trouble,
        declared_ports=pod.server.declared_ports,
        images=pod.server.images,
        engine_type=pod.server.engine_type,
        model=pod.server.model_label or pod.server.model_argument,
        revision=pod.revision,
        created=pod.created,
        accelerators=_accelerators([pod, *workers]) if workers else pod.server.accelerators,
        engine_labels=pod.server.engine_labels,
        max_running=pod.server.limits.running,
        max_step_tokens=pod.server.limits.step_tokens,
        off_by_old_annotation=() if has_new_annotation else tuple(port for port in target_ports if port not in ports),
        crash=pod.crash,
        lost_workers=tuple(each.name for each in workers if pod.ready and (each.terminating or not each.ready)),
    )


def _accelerators(pods: Sequence[Pod]) -> tuple[tuple[str, int], ...] | None:
    total: Counter[str] = Counter()
    for pod in pods:
        if pod.server.accelerators is None:
            return None
        total.update(dict(pod.server.accelerators))
    return tuple(sorted(total.items()))


def _active_ports(annotation: str | None, target_ports: tuple[int, ...]) -> tuple[int, ...]:
    if annotation is None:
        return target_ports
    listed = {port.strip() for port in annotation.split(",")}
    return tuple(port for port in target_ports if str(port) in listed)


def served_models(selected: Sequence[Pod]) -> tuple[ServedModel, ...]:
    """The models of the Ready pods that name one, in order of name."""
    pods = [pod for pod in selected if pod.ready and not pod.terminating]
    workloads: dict[str, set[str]] = defaultdict(set)
    for pod, model in zip(pods, _comparable_names(pods), strict=True):
        if model:
            workloads[model].add(pod.workload or f"pod/{pod.name}")
    return tuple(ServedModel(model, tuple(sorted(workloads[model]))) for model in sorted(workloads))


def _comparable_names(pods: Sequence[Pod]) -> list[str]:
    """Each pod's model. A label and an argument spell it differently, so the one that more pods have is used."""
    labels = [pod.server.model_label for pod in pods]
    # A mount path, such as /model, is the same whatever is mounted there.
    arguments = ["" if pod.server.model_argument.startswith("/") else pod.server.model_argument for pod in pods]
    # In a tie the argument wins, as it is the name that requests must give.
    return labels if labels.count("") < arguments.count("") else arguments
