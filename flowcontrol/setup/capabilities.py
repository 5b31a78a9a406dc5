"""Which generation an EPP is: from its series first, then its flags and config, last its image tag."""

import re
from dataclasses import dataclass

from flowcontrol.config.builds import Build
from flowcontrol.config.model import Config
from flowcontrol.readings.targets import Epp
from pools import flags
from pools.facts import Replica

_TAG = re.compile(r":v?(\d{1,3})\.(\d{1,3})[^/:@]*(@|$)")
# Routers before 0.9 embed GIE's EPP.
_EARLY_ROUTERS = {
    3: Build.GIE_1_0,
    4: Build.GIE_1_2,
    5: Build.GIE_1_3,
    6: Build.GIE_1_3,
    7: Build.GIE_1_4,
    8: Build.GIE_1_5,
}


@dataclass(frozen=True, slots=True)
class Capabilities:
    build: Build
    basis: str
    assumed: bool = False
    guessed: bool = False
    """Nothing at all tells the build."""


def detect(epp: Epp | None, replica: Replica | None, config: Config | None) -> Capabilities:
    oldest, newest = _from_series(epp) if epp else (Build.GIE_0_5, Build.LATEST)
    if oldest == newest:
        return Capabilities(oldest, "its metrics")
    oldest = min(max(oldest, _from_settings(replica, config)), newest)
    if oldest == newest:
        return Capabilities(oldest, "its flags and config")
    tagged = _from_tag(replica.image) if replica else None
    if tagged and oldest <= tagged <= newest:
        return Capabilities(tagged, "its image tag", assumed=True)
    nothing = (oldest, newest) == (Build.GIE_0_5, Build.LATEST)
    return Capabilities(min(newest, Build.AFTER_0_10), "the newest build that fits", assumed=True, guessed=nothing)


def _from_series(epp: Epp) -> tuple[Build, Build]:
    seen = {key[0] for key in epp.table("build").columns}
    staged = any(key[1] for key in epp.saturation.columns)
    if "new_names" in seen and "old_names" not in seen:
        return Build.LATEST, Build.LATEST
    if staged or "bands" in seen:
        return Build.AFTER_0_10, Build.AFTER_0_10 if "old_names" in seen else Build.LATEST
    if "router_0_10" in seen:
        return Build.ROUTER_0_10, Build.ROUTER_0_10 if epp.saturation.times else Build.AFTER_0_10
    if "new_names" in seen:
        # 0.10 exports deviations as soon as it exports averages.
        averaged = ("engine_waiting",) in epp.table("load").columns
        return Build.ROUTER_0_9, Build.ROUTER_0_9 if averaged else Build.ROUTER_0_10
    oldest = Build.GIE_1_5 if epp.saturation.times else Build.GIE_0_5
    return oldest, Build.GIE_1_5 if "old_names" in seen else Build.LATEST


def _from_settings(replica: Replica | None, config: Config | None) -> Build:
    """The oldest build that would start. A pod that is not running has proved nothing."""
    if replica is None or (replica.started is None and not replica.ready):
        return Build.GIE_0_5
    version = config.api_version if config and replica.loaded_text is not None else ""
    if "feature-gates" in replica.flags or version == "llm-d.ai/v1":
        return Build.LATEST
    if flags.ALPHA in replica.flags:
        return Build.ROUTER_0_10
    return Build.ROUTER_0_9 if version.startswith("llm-d.ai/") else Build.GIE_0_5


def _from_tag(image: str) -> Build | None:
    tag = _TAG.search(image)
    if tag is None:
        return None
    version = int(tag[1]), int(tag[2])
    if "llm-d" in image:
        if version >= (0, 9):
            return {(0, 9): Build.ROUTER_0_9, (0, 10): Build.ROUTER_0_10}.get(version, Build.LATEST)
        return _EARLY_ROUTERS.get(version[1], Build.GIE_0_5)
    if "inference-extension" in image:
        return Build.GIE_0_5 if version < (1, 0) else Build(Build.GIE_1_0 + min(version[1], 5))
    return None
