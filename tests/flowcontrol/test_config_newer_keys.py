"""The keys that routers after 0.10 added or removed."""

import pytest

from flowcontrol.epp import builds
from flowcontrol.epp.config import loader


@pytest.mark.parametrize(("label", "is_known"), [("router-0.10", False), ("router-0.11", True), ("router-1.0", True)])
def test_priority_is_propagated_by_the_builds_that_have_the_key(label, is_known):
    config = loader.load("requestHandler: {propagatePriority: true}", builds.OFFERED[label])
    assert config.propagates_priority is is_known
    assert [each.mismatch for each in config.problems] == ([] if is_known else ["not yet"])


def test_priority_is_not_propagated_by_default():
    assert not loader.load("requestHandler: {parsers: []}").propagates_priority


V1 = "apiVersion: llm-d.ai/v1\n"
ALPHA = "apiVersion: llm-d.ai/v1alpha1\n"
SYNCER = "plugins: [{type: redis-syncer}]\n"


def plugin(type_name, parameters):
    return f"plugins: [{{type: {type_name}, parameters: {{{parameters}}}}}]\n"


def stages(written):
    return plugin("max-saturation-detector", f"detectors: [utilization-detector], stages: {{{written}}}")


@pytest.mark.parametrize(
    ("text", "on_0_10", "on_0_11", "on_1_0"),
    [
        ("dataLayer: {peerDiscovery: {pluginRef: a}}", "error", "error", "error"),
        (
            "plugins: [{type: queue-scorer}]\ndataLayer: {discovery: {peers: {pluginRef: queue-scorer}}}",
            "error",
            "",
            "",
        ),
        ("dataLayer: {discovery: {peers: {pluginRef: a}}}", "error", "error", "error"),
        ("dataLayer: {discovery: {endpoints: {pluginRef: a}}}", "error", "error", "error"),
        (V1 + SYNCER + "dataLayer: {crossReplica: {syncerPluginRef: redis-syncer}}", "error", "error", "note"),
        (V1 + "dataLayer: {crossReplica: {syncInterval: 1s, publishTimeout: 1s}}", "error", "error", ""),
        (V1 + "dataLayer: {crossReplica: {syncInterval: 1}}", "error", "error", "error"),
        (V1 + "dataLayer: {crossReplica: {syncerPluginRef: a}}", "error", "error", "error"),
        (ALPHA + "dataLayer: {crossReplica: {syncInterval: 1s}}", "error", "error", "error"),
        (ALPHA + "dataLayer: {crossReplicaPublishTimeout: 1s}", "error", "note", "note"),
        (V1 + "dataLayer: {crossReplicaPublishTimeout: 1s}", "error", "error", "error"),
        (plugin("program-aware-fairness", "lasDecayFactor: 0.9"), "", "error", "error"),
        (plugin("program-aware-fairness", "strategy: turn-priority"), "error", "", ""),
        (plugin("program-aware-fairness", "turnPriorityTimeWeight: 0.1"), "error", "", ""),
        (stages("utilization-detector: [decode]"), "error", "", ""),
        (stages("utilization-detector: [encode]"), "error", "error", "error"),
        (stages("utilization-detector: []"), "error", "error", "error"),
        (stages("other: [decode]"), "error", "error", "error"),
        (plugin("utilization-detector", "inFlightLoadProducerName: a"), "error", "note", "note"),
        (plugin("core-metrics-extractor", "defaultEngine: triton"), "", "", ""),
        (plugin("core-metrics-extractor", "defaultEngine: atom"), "error", "", ""),
        (plugin("core-metrics-extractor", "defaultEngine: ours"), "error", "note", "note"),
        (plugin("core-metrics-extractor", "defaultEngine: ours, engineConfigs: [{name: ours}]"), "", "", ""),
        (plugin("disagg-profile-handler", "decodeProfile: default"), "", "error", "error"),
        (plugin("by-label-selector", ""), "", "error", "error"),
    ],
)
def test_each_build_judges_the_words_that_came_and_went(text, on_0_10, on_0_11, on_1_0):
    found = [loader.load(text, builds.OFFERED[label]) for label in ("router-0.10", "router-0.11", "router-1.0")]
    assert [each.problems[0].severity if each.problems else "" for each in found] == [on_0_10, on_0_11, on_1_0]
