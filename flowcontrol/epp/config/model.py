"""What a config says about flow control."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from flowcontrol.epp.builds import Build
from flowcontrol.epp.config.detectors import Detector
from flowcontrol.epp.config.plugins import DEFAULT_FAIRNESS, DEFAULT_ORDERING, Plugin
from flowcontrol.epp.config.problems import Problem
from flowcontrol.policies import UsageLimitPolicy

_DEFAULT_BAND_BYTES = 1_000_000_000


@dataclass(frozen=True, slots=True)
class Bound:
    """One limit of a queue."""

    value: float | None
    """None is no limit."""
    explicit: bool
    """False if it is the build's default, which the config does not show."""


@dataclass(frozen=True, slots=True)
class QueueLimits:
    requests: Bound
    bytes: Bound
    ttl: Bound
    fairness: str = DEFAULT_FAIRNESS
    ordering: str = DEFAULT_ORDERING


@dataclass(frozen=True)
class Config:
    """An EndpointPickerConfig, as far as it concerns flow control."""

    problems: tuple[Problem, ...] = ()
    readable: bool = True
    """False if the text is no config at all, so that only `problems` means anything."""
    past_limit: str = ""
    """Which of Poolwatch's own limits made it unreadable. Its error then says nothing of what an EPP would do."""
    api_version: str = ""
    gate: bool = False
    """The file's feature gate, overridden by the flag."""
    section: Mapping[str, Any] = field(default_factory=dict)
    """`flowControl`, with units converted."""
    plugins: Mapping[str, Plugin] = field(default_factory=dict)
    policy_plugin: Plugin | None = None
    scheduling_profiles: Sequence[Mapping[str, Any]] = ()
    detector: Detector = field(default_factory=lambda: Detector("unknown", "unknown"))
    inline_thresholds: Mapping[str, Any] = field(default_factory=dict)
    """Old builds have no detector plugin, and take these under `saturationDetector`. They are as written."""
    discovers_endpoints: bool = False
    """Endpoints come from a plugin, and the EPP ignores pool and objectives."""
    syncs_replicas: bool = False
    """Active replicas share their counts of requests in flight."""
    propagates_priority: bool = False
    """The EPP writes each request's priority into its body, for the engine's own scheduler."""

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.severity == "error"]

    @property
    def policy(self) -> UsageLimitPolicy | None:
        parsed = self.policy_plugin.parsed if self.policy_plugin else None
        return parsed if isinstance(parsed, UsageLimitPolicy) else None

    @property
    def policy_document(self) -> dict[str, Any] | None:
        plugin = self.policy_plugin
        if plugin is None:
            return None
        parameters = plugin.written if plugin.declared else {"threshold": 1.0}
        return {"type": plugin.type, "parameters": parameters}

    @property
    def listed_priorities(self) -> list[int]:
        return [band.get("priority", 0) for band in self.section.get("priorityBands", ())]

    def band_priorities(self, objectives: Iterable[int]) -> list[int]:
        """The bands that a router starts with, highest first, given its objectives' priorities."""
        return sorted({0, *self.listed_priorities, *objectives}, reverse=True)

    @property
    def declared_policies(self) -> list[Plugin]:
        return [each for each in self.plugins.values() if each.declared and each.role == "usage-limit policy"]

    @property
    def idle_policies(self) -> list[Plugin]:
        """Declared policies that neither apply nor are the delegate of the one that does."""
        active = self.policy_plugin
        used = (active.name, active.written.get("delegate")) if active else ()
        return [plugin for plugin in self.declared_policies if plugin.name not in used]

    @property
    def routes_by_queue(self) -> bool:
        """Whether the scheduler goes by the engines' queues, and not by its own count of requests in flight."""
        types = {plugin.type for plugin in self.plugins.values()}
        return "queue-scorer" in types and "active-request-scorer" not in types

    def alpha_plugins(self, build: Build) -> list[Plugin]:
        """The plugins, used or not, for which the build needs --allow-experimental-plugins."""
        return [plugin for plugin in self.plugins.values() if plugin.type in build.alpha_plugins]

    def possibly_alpha_plugins(self, build: Build) -> list[Plugin]:
        """Those for which it needs that flag or may need it."""
        types = build.alpha_plugins | build.possibly_alpha_plugins
        return [plugin for plugin in self.plugins.values() if plugin.type in types]

    def global_limits(self, build: Build) -> QueueLimits:
        return QueueLimits(
            requests=_cap(self.section, "maxRequests", None),
            bytes=_cap(self.section, "maxBytes", None),
            ttl=self._ttl({}, build),
        )

    def band_limits(self, priority: int, build: Build) -> QueueLimits:
        band = self._band_settings(priority)
        return QueueLimits(
            requests=_cap(band, "maxRequests", build.default_band_requests),
            bytes=_cap(band, "maxBytes", _DEFAULT_BAND_BYTES),
            ttl=self._ttl(band, build),
            fairness=band.get("fairnessPolicyRef") or DEFAULT_FAIRNESS,
            ordering=band.get("orderingPolicyRef") or DEFAULT_ORDERING,
        )

    def _band_settings(self, priority: int) -> Any:
        """What the config sets for a band. A listed band stands alone: it does not inherit from the templates."""
        for band in self.section.get("priorityBands", ()):
            if band.get("priority", 0) == priority:
                return band
        if priority < 0 and "defaultNegativePriorityBand" in self.section:
            return self.section["defaultNegativePriorityBand"]
        return self.section.get("defaultPriorityBand", {})

    def _ttl(self, band: Mapping[str, Any], build: Build) -> Bound:
        """A band's TTL. Unlike a cap, a TTL of 0 means none."""
        written = band.get("defaultRequestTTL", self.section.get("defaultRequestTTL"))
        if written is None:
            return Bound(build.default_ttl_seconds, explicit=False)
        return Bound(written or None, explicit=True)


def _cap(section: Mapping[str, Any], key: str, default: int | None) -> Bound:
    """A limit on requests or bytes. A cap of 0 means the default."""
    if section.get(key):
        return Bound(section[key], explicit=True)
    return Bound(default, explicit=False)
