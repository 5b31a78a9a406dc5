"""What each build of the EPP does. Other code asks a Build for a trait, and never compares versions."""

from flowcontrol.epp.builds.lookup import (
    OFFERED,
    PLUGIN_TYPES,
    before,
    by_exact_image,
    by_image,
    is_listed,
    since,
    support,
)
from flowcontrol.epp.builds.table import ALL, DEFAULT
from flowcontrol.epp.builds.traits import Build, Series

__all__ = [
    "ALL",
    "DEFAULT",
    "OFFERED",
    "PLUGIN_TYPES",
    "Build",
    "Series",
    "before",
    "by_exact_image",
    "by_image",
    "is_listed",
    "since",
    "support",
]
