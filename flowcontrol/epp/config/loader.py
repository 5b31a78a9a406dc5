"""From a config's text to a Config, with every reason why an EPP would refuse it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from flowcontrol.epp import builds
from flowcontrol.epp.builds import Build, terms
from flowcontrol.epp.config import (
    cache,
    data_layer,
    dependencies,
    detector_choice,
    detectors,
    documents,
    parsers,
    plugins,
    profiles,
    schema,
)
from flowcontrol.epp.config.documents import Document, LimitExceeded, Path, UnreadableText
from flowcontrol.epp.config.model import Config
from flowcontrol.epp.config.plugins import Plugin
from flowcontrol.epp.config.problems import Problem, Report
from flowcontrol.policies import builtin

KIND = "EndpointPickerConfig"
GATE = "flowControl"

_LEGACY_METRICS_GATE = "enableLegacyMetrics"
_API_GROUPS = ("llm-d.ai/", "inference.networking.x-k8s.io/")
_GATE_VALUES = {"1": True, "t": True, "true": True, "0": False, "f": False, "false": False}
_NOT_NEGATIVE = ("maxBytes", "maxRequests", "defaultRequestTTL", "noEndpointRequestTTL")


@cache.by_text
def load(text: str, build: Build | None = None, gate_flag: str = "") -> Config:
    """Reads a config as `build` would, or as any build might. `gate_flag` is the value of --feature-gates.

    It is cached, so register policies before the first call.
    """
    try:
        return from_document(first_document(text), build, gate_flag)
    except LimitExceeded as error:
        problem = Problem("error", f"Poolwatch cannot read it: {error.message}", error.line)
        return Config((problem,), readable=False, past_limit=str(error))
    except UnreadableText as error:
        problem = Problem("error", error.message, error.line)
        return Config((problem,), readable=False)


def first_document(text: str) -> Document:
    return next(documents.read(text), Document())


def from_document(document: Document, build: Build | None = None, gate_flag: str = "") -> Config:
    if faults := _why_it_is_no_config(document):
        return Config(tuple(faults), readable=False)
    report = Report(document, build, candidates=[build] if build else _builds_that_may_read(document.value or {}))
    fields = schema.convert(document.value or {}, schema.DOCUMENT, report)
    _check_api_version(fields.get("apiVersion", ""), report)
    flagged_gates = [entry for entry in gate_flag.split(",") if entry]
    gate = _is_gate_on([*fields.get("featureGates", ()), *flagged_gates], report)
    declared = plugins.read(fields.get("plugins", ()), report)
    detector = detector_choice.read(fields, declared, report)
    _check_routing(fields, declared, detector.name, report)

    section = fields.get("flowControl", {})
    section_report = Report(document, build)
    _check_bands(section, declared, section_report)
    policy = _selected_policy(section, declared, section_report)
    # With the gate off the EPP never builds the section, so its faults stop nothing yet.
    section_problems = section_report.problems if gate else map(_deferred, section_report.problems)

    data = fields.get("dataLayer", {})
    discovery = data.get("discovery", {})
    problems = sorted([*report.problems, *section_problems], key=lambda each: (each.severity, each.line or 0))
    return Config(
        problems=tuple(problems),
        api_version=fields.get("apiVersion", ""),
        gate=gate,
        section=section,
        plugins=declared,
        policy_plugin=policy,
        scheduling_profiles=fields.get("schedulingProfiles", ()),
        detector=detector,
        inline_thresholds=document.value["saturationDetector"] if detector.name == detector_choice.INLINE else {},
        discovers_endpoints=bool(discovery.get("pluginRef") or discovery.get("endpoints")),
        syncs_replicas=bool(data.get("crossReplicaSyncerPluginRef") or data.get("crossReplica")),
        propagates_priority=fields.get("requestHandler", {}).get("propagatePriority", False),
    )


def _builds_that_may_read(written: Mapping[str, Any]) -> Sequence[Build]:
    """Those that know the document's version and sections."""
    used = [terms.api_version(str(written.get("apiVersion"))), *map(terms.key, written.keys() & schema.DOCUMENT.keys())]
    knowing = [each for each in builds.ALL if all(builds.support(each, term) in ("yes", "unsure") for term in used)]
    return knowing or builds.ALL


def _check_routing(fields: Mapping[str, Any], declared: Mapping[str, Plugin], detector: str, report: Report) -> None:
    """Everything outside flow control. The EPP adds its default plugins before it follows the references."""
    dependencies.check(declared, report)
    written_profiles = fields.get("schedulingProfiles", ())
    available = {
        **parsers.read(fields, declared, report),
        **data_layer.added_by_the_epp(fields.get("dataLayer"), report),
        **declared,
        **profiles.added_by_the_epp(written_profiles, declared),
    }
    if detector != detectors.UTILIZATION and not available[detectors.UTILIZATION].declared:
        del available[detectors.UTILIZATION]
    profiles.check(written_profiles, available, report)
    is_bypassed = _LEGACY_METRICS_GATE in fields.get("featureGates", ())
    data_layer.check(None if is_bypassed else fields.get("dataLayer"), available, report)


def _deferred(problem: Problem) -> Problem:
    return Problem("note", f"once flow control is on: {problem.message}", problem.line)


def _why_it_is_no_config(document: Document) -> list[Problem]:
    if document.faults:
        return [Problem("error", message, line) for _, message, line in document.faults]
    written = document.value
    if written is None or written == {}:
        return []
    if not isinstance(written, dict) or written.keys().isdisjoint(schema.DOCUMENT):
        return [Problem("error", f"this is not an {KIND}: it has none of its keys")]
    if written.get("kind") not in (None, "", KIND):
        return [Problem("error", f"the kind is {written['kind']}, not {KIND}", document.line(("kind",)))]
    return []


def _check_api_version(version: str, report: Report) -> None:
    if not version:
        return
    path = ("apiVersion",)
    if not version.startswith(_API_GROUPS):
        report.error(path, f"no EPP knows the API group of {version}; use llm-d.ai/v1alpha1")
    elif builds.is_listed(terms.api_version(version)):
        report.check(terms.api_version(version), path, version)
    else:
        report.never_seen(path, version)


def _is_gate_on(entries: Sequence[str], report: Report) -> bool:
    """Checks every entry. Of those for flow control, the last one wins."""
    is_on = False
    for index, entry in enumerate(entries):
        name, *values = entry.split("=")
        value = _GATE_VALUES.get(values[0].strip().lower()) if values else True
        path = ("featureGates", index)
        if _is_gate_known(entry, report, path) and value is None:
            report.error(path, f"{values[0]!r} is not a gate's value; write true or false")
        if name == GATE:
            is_on = bool(value)
    return is_on


def _is_gate_known(entry: str, report: Report, path: Path) -> bool:
    name, has_value, _ = entry.partition("=")
    if not builds.is_listed(terms.gate(name)):
        report.maybe_misspelt(path, f"the gate {name!r}", name, [GATE])
        return False
    if not report.check(terms.gate(name), path, f"the gate {name!r}"):
        return False
    return not has_value or report.check(terms.GATE_WITH_VALUE, path, f"the form {entry}")


def _check_bands(section: Mapping[str, Any], declared: Mapping[str, Plugin], report: Report) -> None:
    listed = section.get("priorityBands", ())
    bands: dict[Path, Mapping[str, Any]] = {}
    for index, band in enumerate(listed):
        bands["flowControl", "priorityBands", index] = band
    for template in ("defaultPriorityBand", "defaultNegativePriorityBand"):
        if template in section:
            bands["flowControl", template] = section[template]

    _check_limits(section, report, ("flowControl",))
    # The default policies are looked up even if no band is written, and a plugin may have taken their name.
    _check_queue_policies({}, declared, report, ("flowControl",))
    for path, band in bands.items():
        _check_limits(band, report, path)
        _check_queue_policies(band, declared, report, path)
    for priority, count in Counter(band.get("priority", 0) for band in listed).items():
        if count > 1:
            report.error(("flowControl", "priorityBands"), f"{count} bands have priority {priority}")


def _check_limits(limits: Mapping[str, Any], report: Report, path: Path) -> None:
    for key in _NOT_NEGATIVE:
        if limits.get(key, 0) < 0:
            report.error((*path, key), "must not be negative")


def _check_queue_policies(band: Mapping[str, Any], declared: Mapping[str, Plugin], report: Report, path: Path) -> None:
    fairness = band.get("fairnessPolicyRef") or plugins.DEFAULT_FAIRNESS
    plugins.resolve(declared, fairness, "fairness policy", report, (*path, "fairnessPolicyRef"))
    ordering = band.get("orderingPolicyRef") or plugins.DEFAULT_ORDERING
    plugins.resolve(declared, ordering, "ordering policy", report, (*path, "orderingPolicyRef"))


def _selected_policy(section: Mapping[str, Any], declared: Mapping[str, Plugin], report: Report) -> Plugin | None:
    name = section.get("usageLimitPolicyPluginRef") or builtin.STATIC
    return plugins.resolve(declared, name, "usage-limit policy", report, ("flowControl", "usageLimitPolicyPluginRef"))
