"""What a workload must keep to: the bounds of one forecast, and the types of its fields."""

from collections.abc import Set
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

MAX_REQUESTS = 1_000_000
MAX_SECONDS = 86_400
MAX_TOKENS = 10_000_000
"""In one prompt or one answer: the longest context that any model offers."""
MAX_BANDS = 100
"""Every simulated event looks at each band."""
MAX_TENANTS = 1000
MAX_TENANT_LENGTH = 256
MAX_DOUBT = 0.6

Seconds = Annotated[float, Field(ge=0, le=MAX_SECONDS)]
Tokens = Annotated[float, Field(ge=1, le=MAX_TOKENS)]
"""Of one request. It may be a mean, and so need not be whole."""
Tenant = Annotated[str, Field(max_length=MAX_TENANT_LENGTH, coerce_numbers_to_str=True)]
"""A fairness ID. Requests that carry none share the empty one."""
Share = Annotated[float, Field(ge=0, le=1)]
Doubt = Annotated[float, Field(ge=0, le=MAX_DOUBT)]
"""The share by which a figure may be off, either way."""
Variation = Annotated[float, Field(ge=0, le=10)]
"""A standard deviation, as a share of the mean."""


class WorkloadError(ValueError):
    """A workload or a file that it names cannot be used. The message says why, and is fit to show."""


def check_variety(priorities: Set[int], tenants: Set[str]) -> None:
    if len(priorities) > MAX_BANDS:
        raise WorkloadError(f"this has more than the limit of {MAX_BANDS} priorities")
    if len(tenants) > MAX_TENANTS:
        raise WorkloadError(f"this has more than the limit of {MAX_TENANTS:,} tenants")


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
