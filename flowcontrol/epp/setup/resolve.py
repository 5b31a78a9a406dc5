"""Decides which config is in force, whether flow control is on, and which bands there are."""

from dataclasses import dataclass
from typing import Literal

from flowcontrol.epp import gate
from flowcontrol.epp.builds import Build, Series
from flowcontrol.epp.config import loader
from flowcontrol.epp.config.detectors import Detector
from flowcontrol.epp.config.model import Config
from flowcontrol.epp.gate import Gate
from flowcontrol.epp.setup import bands, binding, capabilities, extractor, launch, observed
from flowcontrol.epp.setup.bands import Band
from flowcontrol.epp.setup.binding import Binding
from flowcontrol.epp.setup.capabilities import Capabilities
from flowcontrol.epp.setup.extractor import Extractor
from flowcontrol.measures.pool import Readings
from flowcontrol.policies import PolicyError, UsageLimitPolicy, builtin
from pools import flags
from pools.facts import ConfigSource, PoolFacts, Replica

FlowControl = Literal["on", "off", "unknown"]

# A node's clock may differ a little from Prometheus's.
_CLOCK_SLACK_SECONDS = 60


@dataclass(frozen=True, slots=True)
class Setup:
    """How a pool's EPP is set up at one time."""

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
    extractor: Extractor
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
        return _gate_flag(self.replica)

    @property
    def valid_config(self) -> Config | None:
        return _if_valid(self.config)


def serves_instead(replica: Replica, facts: PoolFacts) -> str | None:
    """The other pool that a replica's flags name, if they do."""
    if facts.group is None:
        return None
    named = launch.pool_named(replica, facts, facts.group)
    if named.group != facts.group:
        return f"{named.namespace}/{named.name} in group {named.group}"
    if (named.namespace, named.name) != (facts.namespace, facts.name):
        return f"{named.namespace}/{named.name}"
    return None


def resolve(facts: PoolFacts, readings: Readings) -> Setup:
    replica = _representative(facts, readings)
    source = _source(facts, replica)
    loaded = replica.loaded_text if replica and source.kind != "supplied" else None
    text = source.text if loaded is None else loaded
    edited_since_start = bool(replica and replica.started and loaded is None and source.kind == "configmap")

    config = None if text is None else loader.load(text, None, _gate_flag(replica))
    known = capabilities.detect(readings.lead, replica, config)
    if config and text and config.policy is None:
        config = _without_dropped_parameters(text, known, replica) or config
    valid = _if_valid(config)
    flow_control = _flow_control(valid, replica, known, readings, edited_since_start)

    seen = observed.observe(readings)
    listed = valid.listed_priorities if valid else []
    ignores_objectives = valid is not None and valid.discovers_endpoints
    objectives = () if ignores_objectives else facts.objectives or ()
    bound = binding.bind(facts, objectives, known.build, listed, seen)
    band_set = () if flow_control == "off" else bands.band_set(known.build, listed, bound.bound, seen)

    unknown_because = _unknown_because(facts, source, config, flow_control)
    policy = valid.policy if valid and flow_control == "on" and not unknown_because else None
    doubts = [*_config_doubts(replica, edited_since_start, readings.at), *bands.doubts(band_set, known.build, seen)]
    if any(objective.priority not in listed for objective in bound.unconfirmed):
        doubts.append("If the EPP does not read its objectives, it lacks their bands.")
    return Setup(
        replica=replica,
        source=source,
        text=text,
        pending_text=source.text if loaded is not None and source.text != loaded else None,
        edited_since_start=edited_since_start,
        config=config,
        capabilities=known,
        flow_control=flow_control,
        detector=launch.detector_in_force(valid.detector, replica, known.build) if valid else None,
        extractor=extractor.configured(config, known),
        binding=bound,
        bands=band_set,
        policy=policy,
        unknown_because=unknown_because,
        doubts=tuple(doubts) if policy else (),
    )


def _gate_flag(replica: Replica | None) -> str:
    return replica.flags.get("feature-gates", "") if replica else ""


def _if_valid(config: Config | None) -> Config | None:
    return config if config and not config.errors else None


def _without_dropped_parameters(text: str, known: Capabilities, replica: Replica | None) -> Config | None:
    """The config as read by a build that drops unknown parameters, and so has known ceilings in spite of them."""
    if known.assumed or not known.build.drops_unknown_parameters:
        return None
    return _if_valid(loader.load(text, known.build, _gate_flag(replica)))


def _representative(facts: PoolFacts, readings: Readings) -> Replica | None:
    """The replica whose saturation is shown, or else the one most likely to be serving."""
    lead = readings.lead.name if readings.lead and readings.scraped else None
    own = [replica for replica in facts.replicas if not serves_instead(replica, facts)]
    return max(
        own, key=lambda each: (each.name == lead, each.ready, not each.terminating, each.started or 0), default=None
    )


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
    config: Config | None, replica: Replica | None, known: Capabilities, readings: Readings, edited_since_start: bool
) -> FlowControl:
    if readings.fresh:
        return "on"  # Only flow control exports a saturation.
    if edited_since_start and readings.scraped and Series.SATURATION_FROM_START in known.build.series:
        return "off"  # Whatever the edited file says, a gate that was on would show.
    if config is None:
        return "unknown"
    if not known.build.has_flow_control:
        return "off"
    switch = replica.env.get(launch.FLOW_CONTROL_SWITCH) if replica else None
    if switch is not None and known.build.obeys_flow_control_variable:
        return "on" if flags.is_true(switch) else "off"
    if known.guessed and flags.is_true(switch) and not config.gate:
        return "unknown"
    return "on" if config.gate else "off"


def _unknown_because(facts: PoolFacts, source: ConfigSource, config: Config | None, flow_control: FlowControl) -> str:
    if config is None:
        return f"the config cannot be read: {source.problem}"
    if config.past_limit:
        return f"Poolwatch cannot read the config: {config.past_limit}"
    if config.errors:
        return f"the config is invalid: {config.errors[0]}"
    if flow_control == "off":
        return ""
    if flow_control == "unknown":
        return f"{launch.FLOW_CONTROL_SWITCH} is set, and only builds up to gie-1.3 obey it"
    plugin = config.policy_plugin
    if plugin is None:
        return "the config names no valid policy"
    if config.policy is None and plugin.role is not None and plugin.written:
        return f"the parameters of {plugin.type} are not understood"
    if config.policy is None:
        return f"the policy type {plugin.type} is not registered"
    if facts.objectives is None and plugin.type != builtin.STATIC:
        return "the objectives cannot be listed, so the band set is not known"
    return ""


def _config_doubts(replica: Replica | None, edited_since_start: bool, at: float) -> list[str]:
    if edited_since_start:
        return ["The config was edited after the EPP started, so Poolwatch cannot be sure which one it runs."]
    if replica and (replica.started or 0) > at + _CLOCK_SLACK_SECONDS:
        return ["The EPP that ran at this time is not on record, so its successor's config is assumed."]
    return []


@dataclass(frozen=True, slots=True)
class PendingConfig:
    config: Config
    gates: list[Gate]
    """Empty if the EPP would not start, or would have no ceilings."""


def after_restart(setup: Setup) -> PendingConfig | None:
    """The config and gates that a restart would bring. None if no edit is known to be waiting."""
    if setup.pending_text is None:
        return None
    config = loader.load(setup.pending_text, None, setup.gate_flag)
    if config.errors or not config.gate:
        return PendingConfig(config, [])
    priorities = config.band_priorities(objective.priority or 0 for objective in setup.binding.bound)
    try:
        return PendingConfig(config, gate.gates(config.policy, priorities, None))
    except PolicyError:
        return PendingConfig(config, [])
