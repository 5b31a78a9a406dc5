"""A policy written as a plain function, to copy from. It is not an upstream type, so it is not registered."""

from collections.abc import Sequence


def linear_spacing(saturation: float, priorities: Sequence[int], step: float = 0.2) -> list[float]:
    """Each band stops one step below the band above it."""
    return [1 - step * rank for rank in range(len(priorities))]
