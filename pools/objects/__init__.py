"""Cluster objects trimmed to small records, one module for each kind. Upstream's spellings stop here.

These records live only in memory, so they may change freely. To add a fact about a pool, read it into a record
here, give it a field with a default in facts.py, and copy it across where that fact's record is built.
"""

from pools.objects.autoscaler import Scaler, read_hpa, read_scaled_object
from pools.objects.config_map import ConfigMap, read_config_map, read_version
from pools.objects.epp import EppContainer
from pools.objects.malformed import Malformed
from pools.objects.manager import Workload, read_workload
from pools.objects.objective import ObjectiveSpec, read_objective
from pools.objects.pod import Pod, read_pod
from pools.objects.pool import Pool, read_pool, read_pool_import
from pools.objects.route import Backend, HttpRoute, read_gateway, read_route
from pools.objects.service import Service, read_service

__all__ = [
    "Backend",
    "ConfigMap",
    "EppContainer",
    "HttpRoute",
    "Malformed",
    "ObjectiveSpec",
    "Pod",
    "Pool",
    "Scaler",
    "Service",
    "Workload",
    "read_config_map",
    "read_gateway",
    "read_hpa",
    "read_objective",
    "read_pod",
    "read_pool",
    "read_pool_import",
    "read_route",
    "read_scaled_object",
    "read_service",
    "read_version",
    "read_workload",
]
