"""Who else writes a pool's objects: the manager of each, and the autoscalers of its workloads."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TypeVar

from pools import kinds
from pools.endpoints import WORKER_LABEL
from pools.facts import Autoscaler, Manager, PoolFacts
from pools.objects.autoscaler import Scaler
from pools.objects.config_map import ConfigMap
from pools.objects.pod import Pod
from pools.store import Store

Record = TypeVar("Record")

_WHOLE_STACK_TOOLS = ("argocd", "flux-kustomization", "flux-helmrelease", "controller")
"""Whoever deploys a pool with one of these is likely to deploy its model servers so too."""


class Owners:
    """One namespace's workloads and autoscalers, for one assembly. Hold the store's lock while it is in use."""

    def __init__(self, store: Store, namespace: str, pods: Iterable[Pod]) -> None:
        self._store = store
        self._namespace = namespace
        self._pods: dict[str, list[Pod]] = defaultdict(list)
        for pod in pods:
            self._pods[pod.workload].append(pod)
        self._workloads = {
            f"{kind.name.lower()}/{name}": workload
            for kind in kinds.WORKLOADS
            for name, workload in self._readable(kind).items()
        }
        # A ScaledObject comes later than the HPA that stands in for it, and so replaces it.
        scalers = {each.facts.reference: each for kind in kinds.AUTOSCALERS for each in self._readable(kind).values()}
        self._scalers = [scalers[reference] for reference in sorted(scalers)]

    def add_to(self, facts: PoolFacts, of_pool: Manager | None) -> PoolFacts:
        """The facts with their managers and autoscalers. `of_pool` is the manager of the InferencePool itself."""
        pool = f"inferencepool/{facts.name}"
        managers = _known([*self._of_picker(facts), (pool, of_pool)])
        beside_epp = dict(managers)
        beside_servers = {pool: of_pool} if of_pool and of_pool.tool in _WHOLE_STACK_TOOLS else {}
        epps = {replica.workload for replica in facts.replicas} - {""}
        servers = {pod.workload for pod in facts.pods or ()} - {""}
        scalers = [each for each in self._scalers if self._scales(each, facts, epps | servers)]
        managers |= _known((name, self._of_workload(name, beside_servers)) for name in sorted(servers))
        managers |= _known((name, self._of_workload(name, beside_epp)) for name in sorted(epps))
        managers |= _known((each.facts.reference, each.manager) for each in scalers)
        managers |= _known([*self._of_routes(facts), *self._of_objectives(facts)])
        return replace(facts, managers=managers, autoscalers=tuple(self._autoscaler(each, facts) for each in scalers))

    def _readable(self, kind: kinds.Kind[Record]) -> dict[str, Record]:
        """A kind's records while they may be read. Those from before a right was withdrawn are no longer current."""
        return self._store.records(kind, self._namespace) if self._store.state(kind, self._namespace) == "ok" else {}

    def _of_picker(self, facts: PoolFacts) -> Iterator[tuple[str, Manager | None]]:
        for replica in facts.replicas:
            config_map = self._store.config_maps.get((self._namespace, replica.config.configmap))
            if isinstance(config_map, ConfigMap):
                yield f"configmap/{replica.config.configmap}", config_map.manager
        if facts.picker and (service := self._store.record(kinds.SERVICES, (self._namespace, facts.picker.service))):
            yield f"service/{facts.picker.service}", service.manager

    def _of_routes(self, facts: PoolFacts) -> Iterator[tuple[str, Manager | None]]:
        for route in facts.routes or ():
            if record := self._store.record(kinds.ROUTES, (route.namespace, route.name)):
                yield f"httproute/{route.name}", record.manager

    def _of_objectives(self, facts: PoolFacts) -> Iterator[tuple[str, Manager | None]]:
        for objective in facts.objectives or ():
            kind = kinds.OBJECTIVES if objective.group == kinds.OBJECTIVES.group else kinds.OLD_OBJECTIVES
            if record := self._store.record(kind, (self._namespace, objective.name)):
                yield f"inferenceobjective/{objective.name}", record.manager

    def _of_workload(self, workload: str, neighbours: dict[str, Manager]) -> Manager | None:
        """A workload's manager. If the workload cannot be read, its pods and the objects beside it are a hint."""
        if workload in self._workloads:
            return self._workloads[workload].manager
        hints = [("its pods", pod.manager) for pod in self._pods[workload] if pod.manager]
        hints += neighbours.items()
        # A chart's labels do not say what applies it, which a neighbour may.
        hints.sort(key=lambda hint: hint[1].tool == "chart")
        return next((replace(manager, presumed_from=source) for source, manager in hints), None)

    def _scales(self, scaler: Scaler, facts: PoolFacts, workloads: set[str]) -> bool:
        """Whether an autoscaler is the pool's. A workload at zero has no pod to tell, but metrics may name a pool."""
        if scaler.facts.workload in workloads:
            return True
        has_no_pod = facts.pods is not None and not self._pods[scaler.facts.workload]
        return has_no_pod and any(metric.pool == facts.name for metric in scaler.metrics)

    def _autoscaler(self, scaler: Scaler, facts: PoolFacts) -> Autoscaler:
        metrics = [metric for metric in scaler.metrics if metric.pool in ("", facts.name)]
        replicas = sum(_is_a_replica(pod) for pod in self._pods[scaler.facts.workload])
        targets = [metric.saturation for metric in metrics if metric.saturation]
        # The metric that asks for the most replicas wins.
        lowest = min(targets, key=lambda target: target.level(replicas), default=None)
        return replace(
            scaler.facts,
            replicas=replicas,
            saturation=lowest,
            follows_queue=any(metric.is_queue for metric in metrics),
            other_metrics=len(scaler.metrics) - len(targets),
            old_metrics=tuple(sorted({name for metric in metrics for name in metric.old_names})),
        )


def _is_a_replica(pod: Pod) -> bool:
    """Whether a pod counts as one. A LeaderWorkerSet's replica is a group of pods, which its leader stands for."""
    return not pod.terminating and not pod.finished and pod.labels.get(WORKER_LABEL, "0") == "0"


def _known(managers: Iterable[tuple[str, Manager | None]]) -> dict[str, Manager]:
    return {reference: manager for reference, manager in managers if manager}
