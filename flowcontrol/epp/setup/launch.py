"""What a replica's command line asks for, set against its image and its pool."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from difflib import get_close_matches
from typing import NamedTuple

from flowcontrol.epp import builds
from flowcontrol.epp.builds import Build
from flowcontrol.epp.builds.flags import MOVED_TO_CONFIG, RENAMED
from flowcontrol.epp.config import detector_choice, units
from flowcontrol.epp.config.detectors import Detector
from pools import flags
from pools.facts import POOL_GROUP, PoolFacts, Replica

_OLD_NAMES = {new: old for old, new in RENAMED.items()}
# A slip of one or two letters scores above this, and a sibling flag below.
_LEAST_SIMILARITY = 0.9

FLOW_CONTROL_SWITCH = "ENABLE_EXPERIMENTAL_FLOW_CONTROL_LAYER"
_THRESHOLDS: dict[str, tuple[str, Callable[[str], float]]] = {
    "SD_QUEUE_DEPTH_THRESHOLD": ("queueDepthThreshold", int),
    "SD_KV_CACHE_UTIL_THRESHOLD": ("kvCacheUtilThreshold", float),
    "SD_METRICS_STALENESS_THRESHOLD": ("metricsStalenessThreshold", units.duration),
}


class WrongFlag(NamedTuple):
    """A flag that a build refuses."""

    written: str
    instead: str
    """What that build calls it; empty if it has no such flag."""
    config_place: str
    """Where the config holds this setting now, if it does."""


class PoolNamed(NamedTuple):
    """The pool that an EPP's flags name. A part that cannot be told is that of the pool that leads to it."""

    namespace: str
    name: str
    group: str


def wrong_flags(replica: Replica, build: Build) -> list[WrongFlag]:
    """The replica's flags that the build refuses. Empty for a build whose flags are not known."""
    if build.flags is None:
        return []
    wrong = []
    for written in replica.flag_names:
        name = written.lstrip("-")
        lacks_a_dash = build.needs_two_dashes and not written.startswith("--")
        # One dash starts a short flag, and -v4 is -v with its value.
        if lacks_a_dash and name.rstrip("0123456789") == "v":
            continue
        if lacks_a_dash or name not in build.flags:
            place = MOVED_TO_CONFIG.get(RENAMED.get(name, name), "") if _came_later(build, name) else ""
            wrong.append(WrongFlag(written, _spelling_in(build.flags, name), place))
    return wrong


def _came_later(build: Build, name: str) -> bool:
    """Whether a build that takes the flag, by either of its names, precedes this one."""
    earlier = builds.before(build)
    return any(each.flags and RENAMED.get(name, name) in each.flags for each in earlier)


def _spelling_in(known: frozenset[str], name: str) -> str:
    for spelling in (name, RENAMED.get(name), _OLD_NAMES.get(name)):
        if spelling in known:
            return f"--{spelling}"
    close = get_close_matches(name, sorted(known), 1, _LEAST_SIMILARITY)
    return f"--{close[0]}" if close else ""


def pool_named(replica: Replica, facts: PoolFacts, group: str) -> PoolNamed:
    """The pool that a replica's flags name. `group` is the pool's own."""
    namespace = replica.flags.get("pool-namespace") or replica.env.get("NAMESPACE")
    group_flag = replica.flags.get("pool-group")
    if group_flag is None and _has_a_default_group(replica):
        group_flag = POOL_GROUP
    return PoolNamed(
        namespace=_given_or(namespace, facts.namespace),
        name=_given_or(replica.flags.get("pool-name"), facts.name),
        group=_given_or(group_flag, group),
    )


def _has_a_default_group(replica: Replica) -> bool:
    """Whether --pool-group has a default. Builds before gie-1.0 lack it, and spell --pool-name otherwise."""
    if tagged := builds.by_image(replica.image):
        return POOL_GROUP in tagged.pool_groups
    # An untagged build that is Ready has found its pool.
    return "--pool-name" in replica.flag_names and not replica.ready


def _given_or(given: str | None, default: str) -> str:
    return given if given and not flags.is_unresolved(given) else default


def detector_in_force(configured: Detector, replica: Replica | None, build: Build) -> Detector:
    if replica is None or configured.utilization is None or not build.obeys_threshold_variables:
        return configured
    thresholds = {}
    for variable, (key, convert) in _THRESHOLDS.items():
        with contextlib.suppress(KeyError, ValueError):
            thresholds[key] = convert(replica.env[variable])
    return replace(configured, parts=(detector_choice.with_thresholds(configured.utilization, thresholds),))
