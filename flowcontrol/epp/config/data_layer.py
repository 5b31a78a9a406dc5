"""The `dataLayer` section: sources with their extractors, discovery, and the syncer."""

from collections.abc import Mapping, Sequence
from typing import Any

from flowcontrol.epp.builds import Build, terms
from flowcontrol.epp.config import plugins
from flowcontrol.epp.config.documents import Path
from flowcontrol.epp.config.plugins import Plugin
from flowcontrol.epp.config.problems import Report
from flowcontrol.epp.config.routing_parameters import MetricsExtractor
from pools.facts import ENGINE_TYPES

_SOURCE = "metrics-data-source"
EXTRACTOR = "core-metrics-extractor"

_OF_METRICS = {EXTRACTOR, "dcgm-extractor", "multicluster-metrics-extractor"}
_OF_ENDPOINTS = {
    plugins.LOAD_PRODUCER,
    "mm-embeddings-cache-producer",
    "precise-prefix-cache-producer",
    "precise-prefix-cache-scorer",
}
_POLLED = {
    _SOURCE: _OF_METRICS,
    "dcgm-data-source": _OF_METRICS,
    "multicluster-metrics-data-source": _OF_METRICS,
    "models-data-source": {"models-data-extractor", "model-server-protocol-models"},
}
_EXTRACTORS = {**_POLLED, "endpoint-notification-source": _OF_ENDPOINTS}
"""For each type of source, the types that can read what it gives."""

_BRING_A_SOURCE = {
    plugins.LOAD_PRODUCER,
    "active-request-scorer",
    "concurrency-detector",
    "disaggregatedset-rollout-screener",
    "latency-scorer",
    "latency-slo-admitter",
    "predicted-latency-producer",
    "prefix-cache-affinity-filter",
    "slo-headroom-tier-filter",
    "topology-extractor",
    "utilization-filter",
}
"""The plugin types that register a source of their own, or may make the EPP add a producer that does."""

Section = Mapping[str, Any]


def added_by_the_epp(section: Section | None, report: Report) -> dict[str, Plugin]:
    if section is not None:
        has_the_source = any(source.get("pluginRef") == _SOURCE for source in section.get("sources", ()))
        may_add = any(map(_adds_to_a_section, report.candidates))
        if has_the_source or not may_add or not section.get("injectDefaults", True):
            return {}
    return plugins.by_default([_SOURCE, EXTRACTOR])


def _adds_to_a_section(build: Build) -> bool:
    return terms.key("dataLayer.injectDefaults") in build.terms


def check(section: Section | None, available: Mapping[str, Plugin], report: Report) -> None:
    for plugin in available.values():
        _check_default_engine(plugin, report)
    if added_by_the_epp(section, report):
        # The default source and its extractor are looked up by name, which another plugin may have taken.
        source = plugins.resolve(available, _SOURCE, "data source", report, ("dataLayer",))
        if source:
            _check_extractors(source, [{"pluginRef": EXTRACTOR}], available, report, ("dataLayer",))
    if section is None:
        return
    _check_sources(section.get("sources", ()), available, report)
    _check_discovery(section, available, report)
    if not section.get("sources") and not added_by_the_epp(section, report):
        has_one = any(each.role is None or each.type in _BRING_A_SOURCE for each in available.values())
        strict = report.where(lambda build: build.is_fully_known and not (has_one and _adds_to_a_section(build)))
        strict.error(("dataLayer",), "there is no data source; list one under sources")
    if name := section.get("crossReplicaSyncerPluginRef"):
        plugins.resolve(available, name, "cross-replica syncer", report, ("dataLayer", "crossReplicaSyncerPluginRef"))
    if name := section.get("crossReplica", {}).get("syncerPluginRef"):
        path = ("dataLayer", "crossReplica", "syncerPluginRef")
        plugins.resolve(available, name, "cross-replica syncer", report, path)


def _check_sources(sources: Sequence[Section], available: Mapping[str, Plugin], report: Report) -> None:
    seen = set()
    for index, entry in enumerate(sources):
        path = ("dataLayer", "sources", index)
        source = plugins.resolve(available, entry.get("pluginRef", ""), "data source", report, (*path, "pluginRef"))
        if source is None:
            continue
        if source.name in seen and source.type in _POLLED:
            report.where(_adds_to_a_section).error(path, f"the source {source.name} is listed twice")
        seen.add(source.name)
        _check_extractors(source, entry.get("extractors", ()), available, report, (*path, "extractors"))


def _check_extractors(
    source: Plugin, entries: Sequence[Section], available: Mapping[str, Plugin], report: Report, path: Path
) -> None:
    seen = set()
    for index, entry in enumerate(entries):
        here = (*path, index, "pluginRef")
        extractor = plugins.find(available, entry.get("pluginRef", ""), report, here)
        if extractor is None:
            continue
        if extractor.type in seen:
            report.where(_adds_to_a_section).error(here, f"{source.name} has two extractors of type {extractor.type}")
        seen.add(extractor.type)
        if extractor.role and source.role == "data source" and extractor.type not in _EXTRACTORS.get(source.type, ()):
            message = f"{extractor.name} is of type {extractor.type}, which is no extractor for {source.type}"
            # A newer build may have taught a plugin to follow notifications.
            report.where(lambda build: build.is_fully_known or source.type in _POLLED).error(here, message)


def _check_discovery(section: Section, available: Mapping[str, Plugin], report: Report) -> None:
    if "discovery" not in section:
        return
    discovery = section["discovery"]
    path = ("dataLayer", "discovery")
    if name := discovery.get("pluginRef"):
        plugins.resolve(available, name, "discovery plugin", report, (*path, "pluginRef"))
    elif not discovery.keys() - {"pluginRef"}:
        plugins.find(available, "", report.where(lambda build: build.is_fully_known), path)
    if name := discovery.get("endpoints", {}).get("pluginRef"):
        plugins.resolve(available, name, "discovery plugin", report, (*path, "endpoints", "pluginRef"))
    if name := discovery.get("peers", {}).get("pluginRef"):
        plugins.find(available, name, report, (*path, "peers", "pluginRef"))


def _check_default_engine(plugin: Plugin, report: Report) -> None:
    if not isinstance(plugin.parsed, MetricsExtractor):
        return
    engine = plugin.parsed.default_engine
    if not engine or any(each.name == engine for each in plugin.parsed.engine_configs):
        return
    path = (*plugin.path, "parameters", "defaultEngine")
    subject = f"the engine {engine}, which engineConfigs does not define,"
    if engine in ENGINE_TYPES:
        report.check(terms.engine(engine), path, subject)
    else:
        report.maybe_misspelt(path, subject, engine, ENGINE_TYPES)
