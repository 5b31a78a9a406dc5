"""Usage-limit policies. This package is Poolwatch's public Python API; docs/reference/policies.md describes it."""

from flowcontrol.policies.base import Limit, PolicyError, UsageLimitPolicy
from flowcontrol.policies.builtin import PriorityHoldback, SoftReflective, StaticThreshold
from flowcontrol.policies.registry import create, register, register_reference, registered

__all__ = [
    "Limit",
    "PolicyError",
    "PriorityHoldback",
    "SoftReflective",
    "StaticThreshold",
    "UsageLimitPolicy",
    "create",
    "register",
    "register_reference",
    "registered",
]
