"""Decides which config is in force, whether flow control is on, and which bands there are."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from flowcontrol.config import loader, units
from flowcontrol.config.builds import Build
from flowcontrol.config.detectors import Detector
from flowcontrol.config.model import Config
from flowcontrol.policies import UsageLimitPolicy
from flowcontrol.readings.pool import Readings
from flowcontrol.setup import bands, capabilities
from flowcontrol.setup.bands import Band, Binding
from flowcontrol.setup.capabilities import Capabilities
from pools import flags
from pools.facts import ConfigSource, PoolFacts, Replica

FlowControl = Literal["on", "off", "unknown"]

_OLD_SWITCH = "ENABLE_EXPERIMENTAL_FLOW_CONTROL_LAYER"
_OLD_THRESHOLDS: dict[str, tuple[str, Callable[[str], float]]] = {
    "SD_QUEUE_DEPTH_THRESHOLD": ("queueDepthThreshold", int),
    "SD_KV_CACHE_UTIL_THRESHOLD": ("kvCacheUtilThreshold", float),
    "SD_METRICS_STALENESS_THRESHOLD": ("metricsStalenessThreshold", units.duration),
}


@dataclass(frozen=True, slots=True)
class Setup:
    replica: Replica | None
    """The replica whose config is shown."""
    source: ConfigSource
    text: str | None
    """The config in force, or the best guess at it if `edited_since_start`."""
    pending_text: str | None
    """What a restart would load, if that is known to differ."""
    edited_since_start: bool
    """The config changed after the EPP started, and what it loaded is not known."""
    config: Config | None
    capabilities: Capabilities
    flow_control: FlowControl
    detector: Detector | None
    binding: Binding
    bands: tuple[Band, ...]
    policy: UsageLimitPolicy | None
    unknown_because: str
    """Why there is no policy to compute ceilings with."""
    doubts: tuple[str, ...]
    """Why the ceilings may not be the EPP's."""

    @property
    def build(self) -> Build:
        return self.capabilities.build

    @property
    def priorities(self) -> list[int]:
        return [band.priority for band in self.bands]

    @property
    def gate_flag(self) -> str:
        return self.replica.flags.get("feature-gates", "") if self.replica else ""

    @property
    def valid_config(self) -> Config | None:
        return self.config if self.config and not self.config.errors else None


def serves_instead(replica: Replica, facts: PoolFacts) -> str | None:
    """The other pool that a replica's flags name, if they do."""
    given = (
        replica.flags.get("pool-namespace") or replica.env.get("NAMESPACE"),
        replica.flags.get("pool-name"),
        replica.flags.get("pool-group"),
    )
    wanted = facts.namespace, facts.name, facts.group
    namespace, name, group = named = [
        w if not g or flags.is_unresolved(g) else g for g, w in zip(given, wanted, strict=True)
    ]
    if facts.group is None or tuple(named) == wanted:
        return None
    return f"{namespace}/{name}" + ("" if group == facts.group else f" in group {group}")


def resolve(facts: PoolFacts, readings: Readings) -> Setup:
    replica = _representative(facts, readings)
    source = _source(facts, replica)
    loaded = replica.loaded_text if replica and source.kind != "supplied" else None
    text = source.text if loaded is None else loaded
    gate_flag = replica.flags.get("feature-gates", "") if replica else ""
    config = None if text is None else loader.load(text, None, gate_flag)
    able = capabilities.detect(readings.lead, replica, config)
    if config and text and config.policy is None and able.build == Build.GIE_1_5 and not able.assumed:
        # This build drops parameters that it does not know, so its ceilings are known after all.
        strict = loader.load(text, able.build, gate_flag)
        config = config if strict.errors else strict
    edited = bool(replica and replica.started and loaded is None and source.kind == "configmap")
    flow_control = _flow_control(config, replica, able, readings, edited)
    seen = bands.observe(readings)
    valid = config if config and not config.errors else None
    listed = valid.listed_priorities if valid else []
    objectives = () if valid and valid.discovers_endpoints else facts.objectives or ()
    binding = bands.bind(facts, objectives, able.build, listed, seen)
    band_set = () if flow_control == "off" else bands.band_set(able.build, listed, binding.bound, seen)
    unknown_because = _unknown_because(facts, source, config, flow_control)
    policy = valid.policy if valid and flow_control == "on" and not unknown_because else None
    doubts = bands.doubts(band_set, able.build, seen) if policy else []
    if policy and edited:
        doubts.insert(0, "The config was edited after the EPP started, so Poolwatch cannot be sure which one it runs.")
    elif policy and replica and (replica.started or 0) > readings.at + 60:
        doubts.insert(0, "The EPP that ran at this time is not on record, so its successor's config is assumed.")
    return Setup(
        replica=replica,
        source=source,
        text=text,
        pending_text=source.text if loaded is not None and source.text != loaded else None,
        edited_since_start=edited,
        config=config,
        capabilities=able,
        flow_control=flow_control,
        detector=_detector(valid, replica, able.build) if valid else None,
        binding=binding,
        bands=band_set,
        policy=policy,
        unknown_because=unknown_because,
        doubts=tuple(doubts),
    )


def _representative(facts: PoolFacts, readings: Readings) -> Replica | None:
    lead = readings.lead.name if readings.lead and readings.scraped else None
    own = (replica for replica in facts.replicas if not serves_instead(replica, facts))
    return max(own, key=lambda r: (r.name == lead, r.ready, not r.terminating, r.started or 0), default=None)


def _source(facts: PoolFacts, replica: Replica | None) -> ConfigSource:
    if replica and replica.config.text is not None:
        return replica.config
    if facts.supplied_config is not None:
        return ConfigSource("supplied", facts.supplied_config)
    if replica:
        return replica.config
    problem = facts.chain_break.detail.removesuffix(".") if facts.chain_break else "its EPP serves another pool"
    return ConfigSource("unreadable", problem=problem)


def _flow_control(
    config: Config | None, replica: Replica | None, able: Capabilities, readings: Readings, edited: bool
) -> FlowControl:
    if readings.fresh:
        return "on"  # Only flow control exports a saturation.
    if edited and readings.scraped and able.build >= Build.ROUTER_0_9:
        return "off"
    if config is None or config.errors:
        return "unknown"
    if not able.build.has_flow_control:
        return "off"
    switch = replica.env.get(_OLD_SWITCH) if replica else None
    if switch is not None and able.build <= Build.GIE_1_3:
        return "on" if flags.is_true(switch) else "off"
    if able.guessed and flags.is_true(switch) and not config.gate:
        return "unknown"
    return "on" if config.gate else "off"


def _unknown_because(facts: PoolFacts, source: ConfigSource, config: Config | None, flow_control: FlowControl) -> str:
    if config is None:
        return f"the config cannot be read: {source.problem}"
    if config.errors:
        return f"the config is invalid: {config.errors[0]}"
    if flow_control == "off":
        return ""
    if flow_control == "unknown":
        return f"{_OLD_SWITCH} is set, and only builds up to gie-1.3 obey it"
    plugin = config.policy_plugin
    if plugin is None:
        return "the config names no valid policy"
    if config.policy is None:
        known = plugin.role is not None and plugin.written
        return (
            f"the parameters of {plugin.type} are not understood"
            if known
            else f"the policy type {plugin.type} is not registered"
        )
    if facts.objectives is None and plugin.type != "static-usage-limit-policy":
        return "the objectives cannot be listed, so the band set is not known"
    return ""


def _detector(config: Config, replica: Replica | None, build: Build) -> Detector:
    """Up to GIE 1.4, environment variables beat the file."""
    utilization = config.detector.utilization
    if replica is None or utilization is None or build > Build.GIE_1_4:
        return config.detector
    overrides = {}
    for variable, (key, convert) in _OLD_THRESHOLDS.items():
        with contextlib.suppress(KeyError, ValueError):
            overrides[key] = convert(replica.env[variable])
    return replace(config.detector, parts=(loader.inline_thresholds(utilization, overrides),))
