"""The builds of the EPP, oldest first. Each row gives only what differs from the row before it.

A term that no row lists, but that Poolwatch's schema has, is known to every build.
"""

from dataclasses import replace

from flowcontrol.epp.builds import flags, plugin_types
from flowcontrol.epp.builds.terms import (
    GATE_WITH_VALUE,
    Term,
    api_version,
    band_keys,
    engine,
    flag,
    gate,
    key,
    parameter,
    parameter_value,
    parameters,
    plugin,
    plugins,
)
from flowcontrol.epp.builds.traits import Build, Series
from pools.facts import EXPERIMENTAL_GROUP, POOL_GROUP, ROUTER_GROUP

# Words in an image's name. Routers before 0.9 embed the EPP of the Gateway API Inference Extension (GIE).
_GIE = "inference-extension"
_ROUTER = "llm-d"

_HOLDBACK = "priority-holdback-policy"
_PROGRAM_AWARE = "program-aware-fairness"
_SESSION_AFFINITY = ("session-affinity-filter", "session-affinity-scorer", "multicluster-session-affinity-filter")
_SESSION_HEADER = {parameter(name, "headerName") for name in _SESSION_AFFINITY}
_FLAT_DISAGG_PARAMETERS = parameters(
    "disagg-profile-handler",
    "deciderPluginName",
    "decodeProfile",
    "encodeDeciderPluginName",
    "encodeProfile",
    "prefillDeciderPluginName",
    "prefillProfile",
)
_INLINE_THRESHOLDS = {
    key("saturationDetector.queueDepthThreshold"),
    key("saturationDetector.kvCacheUtilThreshold"),
    key("saturationDetector.metricsStalenessThreshold"),
}


def _with_types(previous: Build, its_types: set[str], new_types: set[str]) -> frozenset[Term]:
    """The previous row's terms, with another release's plugin types in place of its own."""
    return (previous.terms - plugins(its_types)) | plugins(new_types)


GIE_0_5 = Build(
    label="gie-0.5",
    image_tags=((_GIE, "0.5"), (_ROUTER, "0.2")),
    is_offered=False,
    is_fully_known=True,
    terms=frozenset({api_version("inference.networking.x-k8s.io/v1alpha1")}) | plugins(plugin_types.GIE_0_5),
    unsure_terms=plugins(plugin_types.ADDED_BY_ROUTER_0_2),
    flags=flags.GIE_0_5,
    needs_two_dashes=False,
    pool_groups=frozenset({EXPERIMENTAL_GROUP}),
    refused_by_api_version={},
    drops_unknown_parameters=True,
    sorts_plugins=False,
    counts_profiles_at_start=False,
    passes_other_paths_through=False,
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
    terms=_with_types(GIE_0_5, plugin_types.GIE_0_5, plugin_types.GIE_1_0),
    unsure_terms=plugins(plugin_types.ADDED_BY_ROUTER_0_3),
    flags=flags.GIE_1_0,
    pool_groups=frozenset({EXPERIMENTAL_GROUP, POOL_GROUP}),
)

GIE_1_1 = replace(
    GIE_1_0,
    label="gie-1.1",
    image_tags=((_GIE, "1.1"),),
    flags=flags.GIE_1_1,
    counts_profiles_at_start=True,
    has_flow_control=True,
    obeys_flow_control_variable=True,
)

GIE_1_2 = replace(
    GIE_1_1,
    label="gie-1.2",
    image_tags=((_GIE, "1.2"), (_ROUTER, "0.4")),
    terms=GIE_1_1.terms
    | plugins(plugin_types.GIE_1_2)
    | {
        key("featureGates"),
        key("saturationDetector"),
        *_INLINE_THRESHOLDS,
        gate("flowControl"),
        gate("dataLayer"),
    },
    unsure_terms=plugins(plugin_types.ADDED_BY_ROUTER_0_4),
    flags=flags.GIE_1_2,
)

GIE_1_3 = replace(
    GIE_1_2,
    label="gie-1.3",
    image_tags=((_GIE, "1.3"), (_ROUTER, "0.5"), (_ROUTER, "0.6")),
    terms=GIE_1_2.terms | plugins(plugin_types.GIE_1_3) | {key("data"), gate("prepareDataPlugins")},
    unsure_terms=plugins(plugin_types.ADDED_BY_ROUTER_0_6),
    flags=flags.GIE_1_3,
    needs_two_dashes=True,
    bands_come_from="requests",
)

GIE_1_4 = replace(
    GIE_1_3,
    label="gie-1.4",
    image_tags=((_GIE, "1.4"), (_ROUTER, "0.7")),
    terms=GIE_1_3.terms
    | plugins(plugin_types.GIE_1_4)
    | {
        key("flowControl"),
        plugin("global-strict-fairness-policy"),
        plugin("round-robin-fairness-policy"),
        plugin("fcfs-ordering-policy"),
        plugin("edf-ordering-policy"),
    },
    unsure_terms=plugins(plugin_types.ADDED_BY_ROUTER_0_7),
    flags=flags.GIE_1_4,
    obeys_flow_control_variable=False,
)

_REMOVED_IN_GIE_1_5 = {key("data"), gate("prepareDataPlugins"), *_INLINE_THRESHOLDS}
GIE_1_5 = replace(
    GIE_1_4,
    label="gie-1.5",
    image_tags=((_GIE, "1.5"), (_ROUTER, "0.8")),
    is_offered=True,
    terms=(_with_types(GIE_1_4, plugin_types.GIE_1_4, plugin_types.GIE_1_5) - _REMOVED_IN_GIE_1_5)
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
    terms=(_with_types(GIE_1_5, plugin_types.GIE_1_5, plugin_types.ROUTER_0_9) - {gate("enableLegacyMetrics")})
    | {
        api_version("llm-d.ai/v1alpha1"),
        key("requestHandler"),
        key("dataLayer.injectDefaults"),
        key("dataLayer.discovery"),
        key("flowControl.defaultNegativePriorityBand"),
        key("flowControl.saturationDetector"),
        plugin(_PROGRAM_AWARE),
        parameter(_PROGRAM_AWARE, "lasDecayFactor"),
        parameter("concurrency-detector", "inFlightLoadProducerName"),
        *_FLAT_DISAGG_PARAMETERS,
        *_SESSION_HEADER,
        engine("triton"),
    },
    unsure_terms=frozenset(),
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
_TLS_AND_INTERVAL = ("caCertPath", "clientCertPath", "clientKeyPath", "interval")
_ROUTING_PARAMETERS_OF_0_10 = {
    *parameters("disagg-profile-handler", "stageOrder"),
    *parameters("inflight-load-producer", "maxEstimatedOutputTokens", "outputRatio", "syncCrossReplicaState"),
    *parameters("metrics-data-source", *_TLS_AND_INTERVAL, "port"),
    *parameters("models-data-source", *_TLS_AND_INTERVAL),
    *parameters("predicted-latency-producer", "encoderCacheMatchInfoProducerName", "useEncoderCacheFeatures"),
    *parameters("predicted-latency-producer", "inFlightLoadProducerName"),
    *parameters("prefix-based-pd-decider", "promptTokens"),
    *parameters("prefix-cache-scorer", "matchLengthScaleTokens", "matchLengthWeight"),
    *parameters("session-affinity-filter", "encodedEndpointHeaderConfig", "sessionIdConfig", "strategy"),
    *parameters("session-affinity-scorer", "encodedEndpointHeaderConfig", "sessionIdConfig", "strategy"),
}
ROUTER_0_10 = replace(
    ROUTER_0_9,
    label="router-0.10",
    image_tags=((_ROUTER, "0.10"),),
    terms=(ROUTER_0_9.terms - {gate("dataLayer"), *_SESSION_HEADER})
    | plugins(plugin_types.ROUTER_0_10)
    | _ROUTING_PARAMETERS_OF_0_10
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
    sorts_plugins=True,
    alpha_plugins=frozenset(_ALPHA_IN_0_10 | plugin_types.ALPHA_IN_0_10),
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
    terms=(ROUTER_0_10.terms - {parameter(_PROGRAM_AWARE, "lasDecayFactor")})
    | plugins(plugin_types.AFTER_0_10)
    | {
        key("dataLayer.peerDiscovery"),
        key("flowControl.noEndpointRequestTTL"),
        parameter("endpoint-attribute-filter", "producer"),
        parameter("endpoint-attribute-scorer", "producer"),
    },
    flags=None,
    passes_other_paths_through=True,
    alpha_plugins=ROUTER_0_10.alpha_plugins - {_HOLDBACK},
    possibly_alpha_plugins=frozenset({_HOLDBACK}),
    objective_links=frozenset({"poolRef", "poolRefs", "poolSelector"}),
    series=ROUTER_0_10.series | {Series.STAGES},
)

# This row and the next were read from upstream's source and pull requests. Neither build has been run.
_IN_1_0_AND_PERHAPS_0_11 = {
    key("flowControl.bandSelectionPolicyPluginRef"),
    plugin("strict-band-selection-policy"),
    parameter(_HOLDBACK, "ceilings"),
    parameter_value(_HOLDBACK, "domain", "explicit"),
    parameter("concurrency-detector", "failOpen"),
}
_PEER_DEMAND = "peer-demand-holdback-policy"
_PERHAPS_IN_0_11_OR_1_0 = {
    key("dataLayer.crossReplicaPublishTimeout"),
    plugin(_PEER_DEMAND),
    plugin("redis-syncer"),
    parameter("utilization-detector", "inFlightLoadProducerName"),
    engine("tokenspeed"),
}
_REMOVED_IN_0_11 = {
    key("saturationDetector"),
    key("parser"),
    key("dataLayer.peerDiscovery"),
    *plugins(plugin_types.REPLACED_IN_0_11),
    *_FLAT_DISAGG_PARAMETERS,
}
ROUTER_0_11 = replace(
    AFTER_0_10,
    label="router-0.11",
    image_tags=((_ROUTER, "0.11"),),
    is_offered=True,
    is_fully_known=False,
    terms=(AFTER_0_10.terms - _REMOVED_IN_0_11)
    | {
        *band_keys("defaultRequestTTL"),
        key("dataLayer.discovery.endpoints"),
        key("dataLayer.discovery.peers"),
        key("requestHandler.propagatePriority"),
        plugin("max-saturation-detector"),
        *parameters(_PROGRAM_AWARE, "turnPriorityInactivitySeconds", "turnPriorityTimeWeight"),
        parameter_value(_PROGRAM_AWARE, "strategy", "turn-priority"),
        engine("atom"),
        parameter("utilization-detector", "stalenessPolicy"),
        flag("feature-gates"),
    },
    unsure_terms=frozenset(_IN_1_0_AND_PERHAPS_0_11 | _PERHAPS_IN_0_11_OR_1_0),
    alpha_plugins=(AFTER_0_10.alpha_plugins - plugin_types.ALPHA_IN_0_10) | {_PEER_DEMAND},
    possibly_alpha_plugins=AFTER_0_10.possibly_alpha_plugins | plugin_types.ALPHA_IN_0_10,
    counts_role_both=False,
    series=AFTER_0_10.series - {Series.OLD_NAMES},
)

ROUTER_1_0 = replace(
    ROUTER_0_11,
    label="router-1.0",
    image_tags=((_ROUTER, "1.0"),),
    terms=(ROUTER_0_11.terms - {api_version("inference.networking.x-k8s.io/v1alpha1")})
    | {api_version("llm-d.ai/v1"), key("dataLayer.crossReplica"), *_IN_1_0_AND_PERHAPS_0_11},
    unsure_terms=frozenset(_PERHAPS_IN_0_11_OR_1_0),
    refused_by_api_version={
        "llm-d.ai/v1": frozenset(
            {
                key("dataLayer.crossReplicaSyncerPluginRef"),
                key("dataLayer.crossReplicaSyncInterval"),
                key("dataLayer.crossReplicaPublishTimeout"),
                key("dataLayer.discovery.pluginRef"),
            }
        ),
        "llm-d.ai/v1alpha1": frozenset({key("dataLayer.crossReplica")}),
    },
    possibly_alpha_plugins=frozenset(plugin_types.ALPHA_IN_0_10),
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
    key("dataLayer.peerDiscovery"): "dataLayer.discovery.peers",
    parameter(_PROGRAM_AWARE, "lasDecayFactor"): "lasHalfLifeSeconds",
    **dict.fromkeys(_FLAT_DISAGG_PARAMETERS, "profiles and deciders"),
    **{plugin(old): new for old, new in plugin_types.REPLACED_IN_0_11.items()},
}
"""What to write in place of a term that was removed."""
