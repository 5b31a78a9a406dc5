"""From a config's text to a Config, with every reason why an EPP would refuse it."""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from flowcontrol.config import detectors, documents, plugins, schema
from flowcontrol.config.builds import Build
from flowcontrol.config.detectors import Concurrency, Detector, MaxOf, Utilization
from flowcontrol.config.documents import Document, Path, UnreadableText
from flowcontrol.config.model import Config
from flowcontrol.config.plugins import Plugin
from flowcontrol.config.problems import Problem, Report
from flowcontrol.policies import builtin

KIND = "EndpointPickerConfig"
GATE = "flowControl"

_API_VERSIONS = {
    "inference.networking.x-k8s.io/v1alpha1": (Build.GIE_0_5, Build.AFTER_0_10),
    "llm-d.ai/v1alpha1": (Build.ROUTER_0_9, Build.LATEST),
    "llm-d.ai/v1": (Build.LATEST, Build.LATEST),
}
_GATES = {
    GATE: (Build.GIE_1_2, Build.LATEST),
    "dataLayer": (Build.GIE_1_2, Build.ROUTER_0_9),
    "prepareDataPlugins": (Build.GIE_1_3, Build.GIE_1_4),
    "enableLegacyMetrics": (Build.GIE_1_5, Build.GIE_1_5),
    "haPopulateNonLeaderDatastore": (Build.ROUTER_0_10, Build.LATEST),
}
_GATE_VALUES = {"1": True, "t": True, "true": True, "0": False, "f": False, "false": False}
_NOT_NEGATIVE = ("maxBytes", "maxRequests", "defaultRequestTTL", "noEndpointRequestTTL")


@functools.lru_cache(maxsize=2048)
def load(text: str, build: Build | None = None, gate_flag: str = "") -> Config:
    """Cached, as a fleet reads the same texts on every sample; so register policies before the first call."""
    try:
        return from_document(first_document(text), build, gate_flag)
    except UnreadableText as error:
        return Config((Problem("error", error.message, error.line),), readable=False)


def first_document(text: str) -> Document:
    return next(documents.read(text), Document())


def from_document(document: Document, build: Build | None = None, gate_flag: str = "") -> Config:
    report = Report(document, build, [Problem("error", message, line) for _, message, line in document.faults])
    if report.problems:
        return Config(tuple(report.problems), readable=False)
    written = {} if document.value is None else document.value
    if not isinstance(written, dict) or (written and not written.keys() & schema.DOCUMENT.keys()):
        return Config((Problem("error", f"this is not an {KIND}: it has none of its keys"),), readable=False)
    if written.get("kind") not in (None, "", KIND):
        problem = Problem("error", f"the kind is {written['kind']}, not {KIND}", document.line(("kind",)))
        return Config((problem,), readable=False)
    fields = schema.convert(written, schema.DOCUMENT, report)
    _check_api_version(fields.get("apiVersion", ""), report)
    gate = _gate([*fields.get("featureGates", ()), *filter(None, gate_flag.split(","))], report)
    declared = plugins.read(fields.get("plugins", ()), report)
    detector = _detector(fields, declared, report)
    # With the gate off the EPP never builds the section, so its faults stop nothing yet.
    section, section_report = fields.get("flowControl", {}), report if gate else Report(document, build)
    policy = _check_section(section, declared, section_report)
    if not gate:
        report.problems += [
            Problem("note", f"once flow control is on: {problem.message}", problem.line)
            for problem in section_report.problems
        ]
    discovery = fields.get("dataLayer", {}).get("discovery", {})
    return Config(
        problems=tuple(sorted(report.problems, key=lambda problem: (problem.severity, problem.line or 0))),
        api_version=fields.get("apiVersion", ""),
        gate=gate,
        section=section,
        plugins=declared,
        policy_plugin=policy,
        detector=detector,
        discovers_endpoints=bool(discovery.get("pluginRef") or discovery.get("endpoints")),
    )


def _check_api_version(version: str, report: Report) -> None:
    if version and not version.startswith(("llm-d.ai/", "inference.networking.x-k8s.io/")):
        report.error(("apiVersion",), f"no EPP knows the API group of {version}; use llm-d.ai/v1alpha1")
    elif version and (version not in _API_VERSIONS or report.lacks(*_API_VERSIONS[version])):
        report.unknown(("apiVersion",), f"{version} is unknown")


def _gate(entries: Sequence[str], report: Report) -> bool:
    on = False
    for index, entry in enumerate(entries):
        path = ("featureGates", index)
        name, *values = entry.split("=")
        value = _GATE_VALUES.get(values[0].strip().lower()) if values else True
        if name not in _GATES or report.lacks(*_GATES[name]):
            report.unknown(path, f"the gate {name!r} is unknown")
        elif values and report.lacks(Build.ROUTER_0_10):
            report.unknown(path, f"the form {entry} is unknown")
        elif value is None:
            report.error(path, f"{values[0]!r} is not a gate's value; write true or false")
        if name == GATE:
            on = bool(value)
    return on


def _detector(fields: Mapping[str, Any], declared: Mapping[str, Plugin], report: Report) -> Detector:
    for plugin in declared.values():
        producer = plugin.parsed.in_flight_load_producer_name if isinstance(plugin.parsed, Concurrency) else ""
        if producer not in ("", plugins.LOAD_PRODUCER) and (
            producer not in declared or declared[producer].type != plugins.LOAD_PRODUCER
        ):
            report.error(("plugins",), f"inFlightLoadProducerName {producer} names no {plugins.LOAD_PRODUCER}")
    nested = fields.get("flowControl", {}).get("saturationDetector")
    block = fields.get("saturationDetector", {}) if nested is None else nested
    path: Path = ("saturationDetector",) if nested is None else ("flowControl", "saturationDetector")
    if block.keys() - {"pluginRef"}:
        return Detector(detectors.UTILIZATION, "inline thresholds", (inline_thresholds(Utilization(), block),))
    name = block.get("pluginRef") or detectors.UTILIZATION
    chosen = plugins.resolve(declared, name, "saturation detector", report, (*path, "pluginRef"))
    if chosen is None:
        return Detector("unknown", name)
    members: list[Plugin | None] = [chosen]
    if isinstance(chosen.parsed, MaxOf):
        members = [plugins.resolve(declared, n, "saturation detector", report, path) for n in chosen.parsed.detectors]
    parts = [each.parsed for each in members if each and isinstance(each.parsed, Utilization | Concurrency)]
    return Detector(chosen.type, name, tuple(parts) if len(parts) == len(members) else ())


def inline_thresholds(base: Utilization, block: Mapping[str, Any]) -> Utilization:
    """Up to GIE 1.4, where a value out of range silently keeps the default."""
    fields = {field.alias: name for name, field in Utilization.model_fields.items()}
    return base.model_copy(
        update={
            fields[key]: value
            for key, value in block.items()
            if key in fields and value > 0 and (key != "kvCacheUtilThreshold" or value < 1)
        }
    )


def _check_section(section: Mapping[str, Any], declared: Mapping[str, Plugin], report: Report) -> Plugin | None:
    """Returns the policy that the section selects."""
    listed = section.get("priorityBands", ())
    bands: dict[Path, Mapping[str, Any]] = {("priorityBands", index): band for index, band in enumerate(listed)}
    bands |= {(key,): section[key] for key in ("defaultPriorityBand", "defaultNegativePriorityBand") if key in section}
    for path, limits in {(): section, **bands}.items():
        for key in _NOT_NEGATIVE:
            if limits.get(key, 0) < 0:
                report.error(("flowControl", *path, key), "must not be negative")
    for path, band in {(): {}, **bands}.items():
        fairness = band.get("fairnessPolicyRef") or plugins.DEFAULT_FAIRNESS
        ordering = band.get("orderingPolicyRef") or plugins.DEFAULT_ORDERING
        plugins.resolve(declared, fairness, "fairness policy", report, ("flowControl", *path, "fairnessPolicyRef"))
        plugins.resolve(declared, ordering, "ordering policy", report, ("flowControl", *path, "orderingPolicyRef"))
    for priority, count in Counter(band.get("priority", 0) for band in listed).items():
        if count > 1:
            report.error(("flowControl", "priorityBands"), f"{count} bands have priority {priority}")
    name = section.get("usageLimitPolicyPluginRef") or builtin.STATIC
    return plugins.resolve(declared, name, "usage-limit policy", report, ("flowControl", "usageLimitPolicyPluginRef"))
