"""The kinds that Poolwatch watches. The chart's RBAC rules and `doctor` follow this table."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from pools.facts import EXPERIMENTAL_GROUP, POOL_GROUP, ROUTER_GROUP
from pools.fields import Raw
from pools.objects import autoscaler, config_map, manager, objective, pod, pool, route, service

Record = TypeVar("Record", covariant=True)


@dataclass(frozen=True, eq=False)
class Kind(Generic[Record]):
    """One kind of object: where the API serves it, and how it is trimmed to a record."""

    name: str
    group: str
    plural: str
    versions: tuple[str, ...]
    """Tried in order; only the first that is served is watched."""
    read: Callable[[Raw], Record | None]
    """Returns None for an object of no interest."""
    metadata_only: bool = False

    def path(self, version: str, namespace: str | None) -> str:
        """The path that lists it in one namespace, or with None in all."""
        root = f"/apis/{self.group}/{version}" if self.group else f"/api/{version}"
        return f"{root}/namespaces/{namespace}/{self.plural}" if namespace else f"{root}/{self.plural}"

    def __str__(self) -> str:
        return f"{self.plural}.{self.group}" if self.group else self.plural


_GATEWAY_GROUP = "gateway.networking.k8s.io"

POOLS = Kind("InferencePool", POOL_GROUP, "inferencepools", ("v1",), pool.read_pool)
OLD_POOLS = Kind("InferencePool", EXPERIMENTAL_GROUP, "inferencepools", ("v1alpha2",), pool.read_pool)
# v1alpha2 first: read through v1, an objective written with poolRef shows no target.
OBJECTIVES = Kind(
    "InferenceObjective", ROUTER_GROUP, "inferenceobjectives", ("v1alpha2", "v1"), objective.read_objective
)
OLD_OBJECTIVES = Kind(
    "InferenceObjective", EXPERIMENTAL_GROUP, "inferenceobjectives", ("v1alpha2",), objective.read_objective
)
MODELS = Kind("InferenceModel", EXPERIMENTAL_GROUP, "inferencemodels", ("v1alpha2",), objective.read_objective)
PODS = Kind("Pod", "", "pods", ("v1",), pod.read_pod)
SERVICES = Kind("Service", "", "services", ("v1",), service.read_service)
CONFIG_MAPS = Kind("ConfigMap", "", "configmaps", ("v1",), config_map.read_version, metadata_only=True)
ROUTES = Kind("HTTPRoute", _GATEWAY_GROUP, "httproutes", ("v1", "v1beta1"), route.read_route)
GATEWAYS = Kind("Gateway", _GATEWAY_GROUP, "gateways", ("v1", "v1beta1"), route.read_gateway)
DEPLOYMENTS = Kind("Deployment", "apps", "deployments", ("v1",), manager.read_workload, metadata_only=True)
STATEFUL_SETS = Kind("StatefulSet", "apps", "statefulsets", ("v1",), manager.read_workload, metadata_only=True)
LEADER_WORKER_SETS = Kind(
    "LeaderWorkerSet",
    "leaderworkerset.x-k8s.io",
    "leaderworkersets",
    ("v1",),
    manager.read_workload,
    metadata_only=True,
)
HPAS = Kind("HorizontalPodAutoscaler", "autoscaling", "horizontalpodautoscalers", ("v2",), autoscaler.read_hpa)
SCALED_OBJECTS = Kind("ScaledObject", "keda.sh", "scaledobjects", ("v1alpha1",), autoscaler.read_scaled_object)
POOL_IMPORTS = Kind(
    "InferencePoolImport", EXPERIMENTAL_GROUP, "inferencepoolimports", ("v1alpha1",), pool.read_pool_import
)

WORKLOADS = (DEPLOYMENTS, STATEFUL_SETS, LEADER_WORKER_SETS)
AUTOSCALERS = (HPAS, SCALED_OBJECTS)
OPTIONAL: tuple[Kind[object], ...] = (*WORKLOADS, *AUTOSCALERS, POOL_IMPORTS)
"""No pool's state rests on them, so it is no fault if they cannot be read."""
ALL: tuple[Kind[object], ...] = (
    POOLS,
    OLD_POOLS,
    OBJECTIVES,
    OLD_OBJECTIVES,
    MODELS,
    PODS,
    SERVICES,
    CONFIG_MAPS,
    ROUTES,
    GATEWAYS,
    *OPTIONAL,
)
LEGACY: tuple[Kind[object], ...] = (OLD_POOLS, OLD_OBJECTIVES, MODELS)
"""Clusters that never had these seldom grant rights to them, so being refused them is no fault."""
