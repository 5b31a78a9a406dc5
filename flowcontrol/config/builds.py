"""Generations of the EPP, oldest first."""

from enum import IntEnum


class Build(IntEnum):
    GIE_0_5 = 5
    GIE_1_0 = 10
    GIE_1_1 = 11
    GIE_1_2 = 12
    GIE_1_3 = 13
    GIE_1_4 = 14
    GIE_1_5 = 15
    ROUTER_0_9 = 109
    ROUTER_0_10 = 110
    AFTER_0_10 = 111
    """The first builds with saturation stages and band gauges."""
    LATEST = 200
    """Builds that have dropped the old metric names."""

    @property
    def has_flow_control(self) -> bool:
        return self >= Build.GIE_1_1

    @property
    def label(self) -> str:
        if self > Build.ROUTER_0_10:
            return "a router newer than 0.10"
        return "{}-{}.{}".format(*self.name.lower().split("_"))


RELEASED = {build.label: build for build in (Build.GIE_1_5, Build.ROUTER_0_9, Build.ROUTER_0_10)}
"""The builds that a config can be checked against."""
