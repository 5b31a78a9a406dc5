"""The document's keys and types, with the builds that know each."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from flowcontrol.config import units
from flowcontrol.config.builds import Build
from flowcontrol.config.documents import Path
from flowcontrol.config.problems import Report


@dataclass(frozen=True)
class Key:
    shape: "Shape"
    since: Build = Build.GIE_0_5
    until: Build = Build.LATEST


Shape = Callable[[Any], Any] | Mapping[str, Key] | list["Shape"]
"""A converter, a mapping, or a list whose items have the one shape given."""


def _typed(description: str, *types: type) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        if type(value) not in types or (type(value) is int and abs(value) >= 2**63):
            raise ValueError(f"{_brief(value)} is not {description}")
        return value

    return check


def _brief(value: Any) -> str:
    """Text is not quoted: it may be a misplaced secret, and problems reach people who may not read the config."""
    names: dict[type, str] = {dict: "a mapping", list: "a list", str: "quoted or plain text"}
    return names.get(type(value)) or repr(value)[:80]


def _anything(value: Any) -> Any:
    return value


_text = _typed("text", str)
_integer = _typed("a whole number", int)
_number = _typed("a number", int, float)
_boolean = _typed("true or false", bool)
_REF = {"pluginRef": Key(_text)}

_BAND = {
    "priority": Key(_integer),
    "maxBytes": Key(units.quantity),
    "maxRequests": Key(units.quantity, Build.GIE_1_5),
    "fairnessPolicyRef": Key(_text),
    "orderingPolicyRef": Key(_text),
    "defaultRequestTTL": Key(units.duration, Build.LATEST),
}
_FLOW_CONTROL = {
    "maxBytes": Key(units.quantity),
    "maxRequests": Key(units.quantity, Build.GIE_1_5),
    "defaultRequestTTL": Key(units.duration),
    "noEndpointRequestTTL": Key(units.duration, Build.AFTER_0_10),
    "priorityBands": Key([_BAND]),
    "defaultPriorityBand": Key(_BAND),
    "defaultNegativePriorityBand": Key(_BAND, Build.ROUTER_0_9),
    "usageLimitPolicyPluginRef": Key(_text, Build.GIE_1_5),
    "saturationDetector": Key(_REF, Build.ROUTER_0_9),
    "enableEviction": Key(_boolean, Build.ROUTER_0_10),
    "bandSelectionPolicyPluginRef": Key(_text, Build.LATEST),
}
_TOP_LEVEL_DETECTOR = {
    "pluginRef": Key(_text, Build.GIE_1_5),
    "queueDepthThreshold": Key(_integer, until=Build.GIE_1_4),
    "kvCacheUtilThreshold": Key(_number, until=Build.GIE_1_4),
    "metricsStalenessThreshold": Key(units.duration, until=Build.GIE_1_4),
}
_DATA_LAYER = {
    "sources": Key([{**_REF, "extractors": Key([_REF])}]),
    "injectDefaults": Key(_boolean, Build.ROUTER_0_9),
    "discovery": Key(_typed("a mapping", dict), Build.ROUTER_0_9),
    "peerDiscovery": Key(_REF, Build.AFTER_0_10),
    "crossReplicaSyncerPluginRef": Key(_text, Build.ROUTER_0_10),
    "crossReplicaSyncInterval": Key(units.duration, Build.ROUTER_0_10),
    "crossReplica": Key(_anything, Build.LATEST),
}
DOCUMENT = {
    "apiVersion": Key(_text),
    "kind": Key(_text),
    "featureGates": Key([_text], Build.GIE_1_2),
    "plugins": Key([{"type": Key(_text), "name": Key(_text), "parameters": Key(_anything)}]),
    "schedulingProfiles": Key([{"name": Key(_text), "plugins": Key([{**_REF, "weight": Key(_number)}])}]),
    "flowControl": Key(_FLOW_CONTROL, Build.GIE_1_4),
    "saturationDetector": Key(_TOP_LEVEL_DETECTOR, Build.GIE_1_2, Build.AFTER_0_10),
    "data": Key(_anything, Build.GIE_1_3, Build.GIE_1_4),
    "dataLayer": Key(_DATA_LAYER, Build.GIE_1_5),
    "parser": Key(_REF, Build.GIE_1_5, Build.AFTER_0_10),
    "requestHandler": Key({"parsers": Key([_REF])}, Build.ROUTER_0_9),
}


def convert(value: Any, shape: Shape, report: Report, path: Path = ()) -> Any:
    """The value with units converted, less what is null, unknown or wrong. None if it is all wrong."""
    try:
        if isinstance(shape, list):
            empty: Any = {} if isinstance(shape[0], Mapping) else ""
            items = enumerate(_typed("a list", list)(value))
            converted = (convert(empty if item is None else item, shape[0], report, (*path, n)) for n, item in items)
            return [empty if item is None else item for item in converted]
        if isinstance(shape, Mapping):
            return _mapping(_typed("a mapping", dict)(value), shape, report, path)
        return shape(value)
    except ValueError as error:
        report.error(path, str(error))
        return None


def _mapping(written: dict[str, Any], keys: Mapping[str, Key], report: Report, path: Path) -> dict[str, Any]:
    known = {}
    for name, value in written.items():
        key, here = keys.get(name), (*path, name)
        if key is None or report.lacks(key.since, key.until):
            close = [] if key or len(report.problems) > 20 else get_close_matches(name[:60], keys, 1, 0.8)
            report.unknown(here, f"this key {f'(did you mean {close[0]}?) ' if close else ''}is unknown")
        elif value is not None and (converted := convert(value, key.shape, report, here)) is not None:
            known[name] = converted
            if report.build is None and key.until < Build.GIE_1_5:
                report.note(here, f"only builds up to {key.until.label} accept this key")
    return known
