"""The document's keys and their types. Which build knows which key is in flowcontrol.epp.builds."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from flowcontrol.epp import builds
from flowcontrol.epp.builds import terms
from flowcontrol.epp.config import units
from flowcontrol.epp.config.documents import Path
from flowcontrol.epp.config.problems import Report

Shape = Callable[[Any], Any] | Mapping[str, "Shape"] | list["Shape"]
"""A converter, a mapping, or a list whose items have the one shape given."""

_LARGEST_GO_INTEGER = 2**63 - 1


def _typed(description: str, *types: type) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        overflows = type(value) is int and abs(value) > _LARGEST_GO_INTEGER
        if type(value) not in types or overflows:
            raise ValueError(f"{_brief(value)} is not {description}")
        return value

    return check


def _brief(value: Any) -> str:
    """A value as a problem names it. Text may be a misplaced secret, and is not quoted to those who see problems."""
    names: dict[type, str] = {dict: "a mapping", list: "a list", str: "quoted or plain text"}
    return names.get(type(value)) or repr(value)[:80]


def _anything(value: Any) -> Any:
    return value


_text = _typed("text", str)
_integer = _typed("a whole number", int)
_number = _typed("a number", int, float)
_boolean = _typed("true or false", bool)
_any_list = _typed("a list", list)
_any_mapping = _typed("a mapping", dict)

_REFERENCE: Mapping[str, Shape] = {"pluginRef": _text}
_BAND: Mapping[str, Shape] = {
    "priority": _integer,
    "maxBytes": units.quantity,
    "maxRequests": units.quantity,
    "fairnessPolicyRef": _text,
    "orderingPolicyRef": _text,
    "defaultRequestTTL": units.duration,
}
_FLOW_CONTROL: Mapping[str, Shape] = {
    "maxBytes": units.quantity,
    "maxRequests": units.quantity,
    "defaultRequestTTL": units.duration,
    "noEndpointRequestTTL": units.duration,
    "priorityBands": [_BAND],
    "defaultPriorityBand": _BAND,
    "defaultNegativePriorityBand": _BAND,
    "usageLimitPolicyPluginRef": _text,
    "saturationDetector": _REFERENCE,
    "enableEviction": _boolean,
    "bandSelectionPolicyPluginRef": _text,
}
_TOP_LEVEL_DETECTOR: Mapping[str, Shape] = {
    "pluginRef": _text,
    "queueDepthThreshold": _integer,
    "kvCacheUtilThreshold": _number,
    "metricsStalenessThreshold": units.duration,
}
_DATA_LAYER: Mapping[str, Shape] = {
    "sources": [{"pluginRef": _text, "extractors": [_REFERENCE]}],
    "injectDefaults": _boolean,
    "discovery": {"pluginRef": _text, "endpoints": _REFERENCE, "peers": _REFERENCE},
    "peerDiscovery": _REFERENCE,
    "crossReplicaSyncerPluginRef": _text,
    "crossReplicaSyncInterval": units.duration,
    "crossReplicaPublishTimeout": units.duration,
    "crossReplica": {"syncerPluginRef": _text, "syncInterval": units.duration, "publishTimeout": units.duration},
}
DOCUMENT: Mapping[str, Shape] = {
    "apiVersion": _text,
    "kind": _text,
    "featureGates": [_text],
    "plugins": [{"type": _text, "name": _text, "parameters": _anything}],
    "schedulingProfiles": [{"name": _text, "plugins": [{"pluginRef": _text, "weight": _number}]}],
    "flowControl": _FLOW_CONTROL,
    "saturationDetector": _TOP_LEVEL_DETECTOR,
    "data": _anything,
    "dataLayer": _DATA_LAYER,
    "parser": _REFERENCE,
    "requestHandler": {"parsers": [_REFERENCE], "propagatePriority": _boolean},
}


def convert(value: Any, shape: Shape, report: Report, path: Path = ()) -> Any:
    """The value with units converted, less what is null, unknown or wrong. None if it is all wrong."""
    try:
        if isinstance(shape, list):
            return _convert_list(_any_list(value), shape[0], report, path)
        if isinstance(shape, Mapping):
            return _convert_mapping(_any_mapping(value), shape, report, path)
        return shape(value)
    except ValueError as error:
        report.error(path, str(error))
        return None


def _convert_list(written: list[Any], item_shape: Shape, report: Report, path: Path) -> list[Any]:
    """The converted items. A null one is empty, as in Go. So is a wrong one, so that the others keep their index."""
    empty: Any = {} if isinstance(item_shape, Mapping) else ""
    items = []
    for index, item in enumerate(written):
        converted = convert(empty if item is None else item, item_shape, report, (*path, index))
        items.append(empty if converted is None else converted)
    return items


def _convert_mapping(written: dict[str, Any], keys: Mapping[str, Shape], report: Report, path: Path) -> dict[str, Any]:
    known = {}
    for name, value in written.items():
        here = (*path, name)
        if name not in keys:
            report.maybe_misspelt(here, "this key", name, keys)
            continue
        if not _is_accepted(here, report) or value is None:
            continue
        converted = convert(value, keys[name], report, here)
        if converted is not None:
            known[name] = converted
            _note_if_obsolete(here, report)
    return known


def _term(path: Path) -> terms.Term:
    return terms.key(".".join(step for step in path if isinstance(step, str)))


def _is_accepted(path: Path, report: Report) -> bool:
    term = _term(path)
    version = str(report.document.value.get("apiVersion"))
    if report.build and term in report.build.refused_by_api_version.get(version, ()):
        report.error(path, f"{report.build.label} does not take this key under apiVersion {version}")
        return False
    return report.check(term, path, "this key")


def _note_if_obsolete(path: Path, report: Report) -> None:
    """Notes a key that only builds too old to be offered accept, if there is no build to judge for."""
    if report.build is None and (last := _last_build_if_obsolete(_term(path))):
        report.note(path, f"only builds up to {last} accept this key")


@functools.cache
def _last_build_if_obsolete(term: terms.Term) -> str:
    accepting = [build for build in builds.ALL if builds.support(build, term) in ("yes", "unsure")]
    if any(build.is_offered for build in accepting) or accepting[-1] is builds.ALL[-1]:
        return ""
    return accepting[-1].label
