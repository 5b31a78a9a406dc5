"""The changes from one config to another that a forecast does not see."""

from collections.abc import Iterator
from typing import Any

from flowcontrol.epp.config import detectors, plugins
from flowcontrol.epp.config.model import Config
from flowcontrol.forecast import queues
from flowcontrol.forecast.workload import Workload
from flowcontrol.whatif.export import matching

_Path = tuple[str, ...]

_SIMULATED_SETTINGS = {
    "priority",
    "maxRequests",
    "defaultRequestTTL",
    "usageLimitPolicyPluginRef",
    "saturationDetector",
}
_BANDS = {"priorityBands", "defaultPriorityBand", "defaultNegativePriorityBand"}
_SIMULATED_PARAMETERS = {
    detectors.UTILIZATION: {"queueDepthThreshold", "kvCacheUtilThreshold"},
    detectors.CONCURRENCY: {"maxConcurrency", "concurrencyMode", "maxTokenConcurrency"},
    detectors.MAX_OF: {"detectors"},
}
_ABSENT = object()


def changes(before: Any, after: Any, configs: tuple[Config, Config], workload: Workload) -> list[str]:
    """The unseen changes between two documents, such as "plugins[prefix-cache-scorer] is removed"."""
    forecast = _Forecast(configs, workload)
    return [f"{_spelt(path)} is {how}" for path, how in _differences(before, after, (), forecast)]


class _Forecast:
    """Which parts of a config decide the forecasts of one workload."""

    def __init__(self, configs: tuple[Config, Config], workload: Workload) -> None:
        self._plugins = [plugin for config in configs for plugin in config.plugins.values()]
        self._settings = set(_SIMULATED_SETTINGS)
        if workload.request_bytes or any(stream.request_bytes for stream in workload.traffic):
            self._settings.add("maxBytes")
        self._has_tenants = len(workload.tenants) > 1

    def follows(self, path: _Path, values: tuple[Any, Any]) -> bool:
        """Whether it takes in all of what lies at a path."""
        match path:
            case ("apiVersion" | "kind" | "metadata" | "saturationDetector", *_) | ("featureGates", "[flowControl]"):
                return True
            case ("flowControl", *_, "fairnessPolicyRef"):
                return all(self._follows_plugin(name) for name in values if isinstance(name, str))
            case ("flowControl", *_, setting):
                return setting in self._settings
            case ("plugins", name, "parameters", parameter):
                return any(parameter in _SIMULATED_PARAMETERS.get(each.type, ()) for each in self._named(name))
            case ("plugins", name):
                return self._follows_plugin(name)
            case ("plugins", name, "name" | "type"):
                return self.follows_in_part(("plugins", name))
        return False

    def follows_in_part(self, path: _Path) -> bool:
        """Whether what is added or removed at a path must be looked at piece by piece."""
        match path:
            case ("featureGates" | "plugins" | "flowControl",) | ("flowControl", "priorityBands", _):
                return True
            case ("flowControl", place):
                return place in _BANDS
            case ("plugins", name) | ("plugins", name, "parameters"):
                return all(plugin.role == "saturation detector" for plugin in self._named(name))
        return False

    def _follows_plugin(self, name: str) -> bool:
        fairness = (plugins.DEFAULT_FAIRNESS, queues.ROUND_ROBIN) if self._has_tenants else ()
        return all(plugin.role == "usage-limit policy" or plugin.type in fairness for plugin in self._named(name))

    def _named(self, name: str) -> list[plugins.Plugin]:
        return [plugin for plugin in self._plugins if plugin.name == name.strip("[]")]


def _differences(before: Any, after: Any, path: _Path, forecast: _Forecast) -> Iterator[tuple[_Path, str]]:
    if before == after or forecast.follows(path, (before, after)):
        return
    old, new = _parts(before), _parts(after)
    if not (old and new) and not ((old or new) and forecast.follows_in_part(path)):
        yield path, "added" if before is _ABSENT else "removed" if after is _ABSENT else "changed"
        return
    for name in old | new:
        yield from _differences(old.get(name, _ABSENT), new.get(name, _ABSENT), (*path, name), forecast)
    # A profile runs its filters in order.
    is_profile = path[:1] == ("schedulingProfiles",) and path[-1] == "plugins"
    if is_profile and [name for name in old if name in new] != [name for name in new if name in old]:
        yield path, "reordered"


def _parts(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return {str(key): part for key, part in value.items()}
    return {f"[{matching.identity(item)}]": item for item in value} if isinstance(value, list) else {}


def _spelt(path: _Path) -> str:
    return ".".join(path).replace(".[", "[") or "the whole config"
