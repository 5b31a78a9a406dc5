"""The builds of the EPP, oldest first. Each row gives only what differs from the row before it.

A term that no row lists, but that Poolwatch's schema has, is known to every build.
"""

from dataclasses import replace

from flowcontrol.builds import flags
from flowcontrol.builds.terms import (
    GATE_WITH_VALUE,
    Term,
    api_version,
    band_keys,
    flag,
    gate,
    key,
    parameter,
    parameter_value,
    plugin,
)
from flowcontrol.builds.traits import Build, Series
from pools.facts import EXPERIMENTAL_GROUP, POOL_GROUP, ROUTER_GROUP

# Words in an image's name. Routers before 0.9 embed the EPP of the Gateway API Inference Extension (GIE).
_GIE = "inference-extension"
_ROUTER = "llm-d"

_HOLDBACK = "priority-holdback-policy"
_INLINE_THRESHOLDS = {
    key("saturationDetector.queueDepthThreshold"),
    key("saturationDetector.kvCacheUtilThreshold"),
    key("saturationDetector.metricsStalenessThreshold"),
}

GIE_0_5 = Build(
    label="gie-0.5",
    image_tags=((_GIE, "0.5"), (_ROUTER, "0.2")),
    is_offered=False,
    is_fully_known=True,
    terms=frozenset({api_version("inference.networking.x-k8s.io/v1alpha1")}),
    unsure_terms=frozenset(),
    flags=flags.GIE_0_5,
    needs_two_dashes=False,
    pool_groups=frozenset({EXPERIMENTAL_GROUP}),
    refused_by_api_version={},
    drops_unknown_parameters=True,
    alpha_plugins=frozenset(),
    possibly_alpha_plugins=frozenset(),
    obeys_flow_control_variable=False,
    obeys_threshold_variables=True,
    helm_values_path=("inferenceExtension",),
    has_flow_control=False,
    bands_come_from="nowhere",
    default_band_requests=None,
    default_ttl_seconds=None,
    expired_status=503,
    concurrency_detector_can_stick_at_zero=False,
    counts_role_both=True,
    objective_groups=frozenset({EXPERIMENTAL_GROUP}),
    objective_links=frozenset({"poolRef"}),
    objective_header="x-gateway-inference-objective",
    engine_type_label="",
    series=frozenset({Series.OLD_NAMES}),
)

GIE_1_0 = replace(
    GIE_0_5,
    label="gie-1.0",
    image_tags=((_GIE, "1.0"), (_ROUTER, "0.3")),
    flags=flags.GIE_1_0,
    pool_groups=frozenset({EXPERIMENTAL_GROUP, POOL_GROUP}),
)

GIE_1_1 = replace(
    GIE_1_0,
    label="gie-1.1",
    image_tags=((_GIE, "1.1"),),
    flags=flags.GIE_1_1,
    has_flow_control=True,
    obeys_flow_control_variable=True,
)

GIE_1_2 = replace(
    GIE_1_1,
    label="gie-1.2",
    image_tags=((_GIE, "1.2"), (_ROUTER, "0.4")),
    terms=GIE_1_1.terms
    | {
        key("featureGates"),
        key("saturationDetector"),
        *_INLINE_THRESHOLDS,
        gate("flowControl"),
        gate("dataLayer"),
    },
    flags=flags.GIE_1_2,
)

GIE_1_3 = replace(
    GIE_1_2,
    label="gie-1.3",
    image_tags=((_GIE, "1.3"), (_ROUTER, "0.5"), (_ROUTER, "0.6")),
    terms=GIE_1_2.terms | {key("data"), gate("prepareDataPlugins")},
    flags=flags.GIE_1_3,
    needs_two_dashes=True,
    bands_come_from="requests",
)

GIE_1_4 = replace(
    GIE_1_3,
    label="gie-1.4",
    image_tags=((_GIE, "1.4"), (_ROUTER, "0.7")),
    terms=GIE_1_3.terms
    | {
        key("flowControl"),
        plugin("global-strict-fairness-policy"),
        plugin("round-robin-fairness-policy"),
        plugin("fcfs-ordering-policy"),
        plugin("edf-ordering-policy"),
    },
    flags=flags.GIE_1_4,
    obeys_flow_control_variable=False,
)

GIE_1_5 = replace(
    GIE_1_4,
    label="gie-1.5",
    image_tags=((_GIE, "1.5"), (_ROUTER, "0.8")),
    is_offered=True,
    terms=(GIE_1_4.terms - {key("data"), gate("prepareDataPlugins"), *_INLINE_THRESHOLDS})
    | {
        key("dataLayer"),
        key("parser"),
        key("saturationDetector.pluginRef"),
        key("flowControl.maxRequests"),
        key("flowControl.usageLimitPolicyPluginRef"),
        *band_keys("maxRequests"),
        gate("enableLegacyMetrics"),
        plugin("static-usage-limit-policy"),
        plugin("utilization-detector"),
        plugin("concurrency-detector"),
        plugin("slo-deadline-ordering-policy"),
    },
    pool_groups=frozenset({POOL_GROUP}),
    obeys_threshold_variables=False,
    concurrency_detector_can_stick_at_zero=True,
    engine_type_label="inference.networking.k8s.io/engine-type",
    series=GIE_1_4.series | {Series.SATURATION},
)

ROUTER_0_9 = replace(
    GIE_1_5,
    label="router-0.9",
    image_tags=((_ROUTER, "0.9"),),
    terms=(GIE_1_5.terms - {gate("enableLegacyMetrics")})
    | {
        api_version("llm-d.ai/v1alpha1"),
        key("requestHandler"),
        key("dataLayer.injectDefaults"),
        key("dataLayer.discovery"),
        key("flowControl.defaultNegativePriorityBand"),
        key("flowControl.saturationDetector"),
        plugin("program-aware-fairness"),
        parameter("concurrency-detector", "inFlightLoadProducerName"),
    },
    flags=flags.ROUTER_0_9,
    drops_unknown_parameters=False,
    helm_values_path=("router", "epp"),
    bands_come_from="objectives",
    concurrency_detector_can_stick_at_zero=False,
    objective_groups=frozenset({EXPERIMENTAL_GROUP, ROUTER_GROUP}),
    objective_header="x-llm-d-inference-objective",
    engine_type_label="llm-d.ai/engine-type",
    series=GIE_1_5.series | {Series.NEW_NAMES, Series.SATURATION_FROM_START},
)

_ALPHA_IN_0_10 = {
    _HOLDBACK,
    "soft-reflective-ceiling-policy",
    "sheddable-eviction-filter",
    "priority-then-time-eviction-order-policy",
}
ROUTER_0_10 = replace(
    ROUTER_0_9,
    label="router-0.10",
    image_tags=((_ROUTER, "0.10"),),
    terms=(ROUTER_0_9.terms - {gate("dataLayer")})
    | {
        GATE_WITH_VALUE,
        key("dataLayer.crossReplicaSyncerPluginRef"),
        key("dataLayer.crossReplicaSyncInterval"),
        key("flowControl.enableEviction"),
        gate("haPopulateNonLeaderDatastore"),
        *map(plugin, _ALPHA_IN_0_10),
        parameter_value("concurrency-detector", "concurrencyMode", "hybrid"),
        flag("allow-experimental-plugins"),
    },
    flags=flags.ROUTER_0_10,
    alpha_plugins=frozenset(_ALPHA_IN_0_10),
    default_band_requests=5000,
    default_ttl_seconds=60.0,
    expired_status=429,
    series=ROUTER_0_9.series | {Series.DEVIATIONS},
)

# Untagged builds that have stages and still export the old metric names. Holdback left alpha at an unknown point.
AFTER_0_10 = replace(
    ROUTER_0_10,
    label="a router newer than 0.10",
    image_tags=(),
    is_offered=False,
    terms=ROUTER_0_10.terms | {key("dataLayer.peerDiscovery"), key("flowControl.noEndpointRequestTTL")},
    flags=None,
    alpha_plugins=ROUTER_0_10.alpha_plugins - {_HOLDBACK},
    possibly_alpha_plugins=frozenset({_HOLDBACK}),
    objective_links=frozenset({"poolRef", "poolRefs", "poolSelector"}),
    series=ROUTER_0_10.series | {Series.STAGES},
)

# This row and the next were read from upstream's source and pull requests. Neither build has been run.
_IN_1_0_AND_PERHAPS_0_11 = {
    key("flowControl.bandSelectionPolicyPluginRef"),
    plugin("strict-band-selection-policy"),
    plugin("max-saturation-detector"),
    parameter("max-saturation-detector", "stages"),
    parameter(_HOLDBACK, "ceilings"),
    parameter_value(_HOLDBACK, "domain", "explicit"),
    parameter("concurrency-detector", "failOpen"),
}
_PEER_DEMAND = "peer-demand-holdback-policy"
ROUTER_0_11 = replace(
    AFTER_0_10,
    label="router-0.11",
    image_tags=((_ROUTER, "0.11"),),
    is_offered=True,
    is_fully_known=False,
    terms=(AFTER_0_10.terms - {key("saturationDetector"), key("parser")})
    | {
        *band_keys("defaultRequestTTL"),
        key("requestHandler.propagatePriority"),
        parameter("utilization-detector", "stalenessPolicy"),
        flag("feature-gates"),
    },
    unsure_terms=frozenset({*_IN_1_0_AND_PERHAPS_0_11, plugin(_PEER_DEMAND)}),
    alpha_plugins=AFTER_0_10.alpha_plugins | {_PEER_DEMAND},
    counts_role_both=False,
    series=AFTER_0_10.series - {Series.OLD_NAMES},
)

ROUTER_1_0 = replace(
    ROUTER_0_11,
    label="router-1.0",
    image_tags=((_ROUTER, "1.0"),),
    terms=(ROUTER_0_11.terms - {api_version("inference.networking.x-k8s.io/v1alpha1")})
    | {api_version("llm-d.ai/v1"), key("dataLayer.crossReplica"), *_IN_1_0_AND_PERHAPS_0_11},
    unsure_terms=frozenset({plugin(_PEER_DEMAND)}),
    refused_by_api_version={
        "llm-d.ai/v1": frozenset(
            {
                key("dataLayer.crossReplicaSyncerPluginRef"),
                key("dataLayer.crossReplicaSyncInterval"),
                key("dataLayer.discovery.pluginRef"),
            }
        )
    },
    possibly_alpha_plugins=frozenset(),
)

ALL = (
    GIE_0_5,
    GIE_1_0,
    GIE_1_1,
    GIE_1_2,
    GIE_1_3,
    GIE_1_4,
    GIE_1_5,
    ROUTER_0_9,
    ROUTER_0_10,
    AFTER_0_10,
    ROUTER_0_11,
    ROUTER_1_0,
)

DEFAULT = AFTER_0_10
"""Assumed where nothing tells the build. It is the newest that has been run against Poolwatch."""

SUCCESSORS: dict[Term, str] = {
    api_version("inference.networking.x-k8s.io/v1alpha1"): "llm-d.ai/v1alpha1",
    key("saturationDetector"): "flowControl.saturationDetector",
    key("parser"): "requestHandler.parsers",
    key("data"): "dataLayer",
}
"""What to write in place of a term that was removed."""
