"""Upstream's plugin types outside flow control. One that has no role and ignores its parameters needs no row."""

from dataclasses import dataclass
from typing import Literal

from flowcontrol.epp.config import routing_parameters as models
from flowcontrol.policies.base import Parameters

Role = Literal[
    "usage-limit policy",
    "saturation detector",
    "fairness policy",
    "ordering policy",
    "picker",
    "profile handler",
    "decider",
    "parser",
    "data source",
    "discovery plugin",
    "cross-replica syncer",
    "producer of prefix matches",
    "producer of in-flight load",
    "producer of latency predictions",
    "producer of embedding matches",
    "other",
]
"""What a reference can ask a plugin to be. A profile takes any plugin, so filters and scorers need no role."""


@dataclass(frozen=True)
class PluginType:
    role: Role
    model: type[Parameters] | None = None
    """None if the plugin ignores its parameters, or Poolwatch cannot read them."""


BY_NAME = {
    "active-request-scorer": PluginType("other", models.ActiveRequests),
    "agent-identity": PluginType("other", models.AgentIdentity),
    "always-disagg-multimodal-decider": PluginType("decider"),
    "always-disagg-pd-decider": PluginType("decider"),
    "anthropic-parser": PluginType("parser"),
    "approx-prefix-cache-producer": PluginType("producer of prefix matches", models.ApproximatePrefix),
    "burst-prefix-cache-producer": PluginType("producer of prefix matches", models.BurstPrefix),
    "by-label": PluginType("other", models.ByLabel),
    "by-label-selector": PluginType("other", models.LabelSelector),
    "context-length-aware": PluginType("other", models.ContextLength),
    "core-metrics-extractor": PluginType("other", models.MetricsExtractor),
    "data-parallel-profile-handler": PluginType("profile handler", models.DataParallel),
    "dcgm-data-source": PluginType("data source", models.GpuSource),
    "disagg-headers-handler": PluginType("other", models.DisaggHeaders),
    "disagg-profile-handler": PluginType("profile handler", models.Disagg),
    "disaggregatedset-rollout-screener": PluginType("other", models.RolloutScreener),
    "endpoint-attribute-filter": PluginType("other", models.AttributeFilter),
    "endpoint-attribute-scorer": PluginType("other", models.AttributeScorer),
    "endpoint-notification-source": PluginType("data source"),
    "file-discovery": PluginType("discovery plugin", models.FileDiscovery),
    "header-label-affinity-scorer": PluginType("other", models.HeaderLabelAffinity),
    "header-profile-handler": PluginType("profile handler", models.HeaderProfile),
    "inflight-load-producer": PluginType("producer of in-flight load", models.InFlightLoad),
    "k8s-notification-source": PluginType("data source", models.NotificationSource),
    "label-selector-filter": PluginType("other", models.LabelSelector),
    "latency-scorer": PluginType("other", models.LatencyScorer),
    "latency-slo-admitter": PluginType("other", models.LatencyAdmitter),
    "load-aware-scorer": PluginType("other", models.LoadAware),
    "max-score-picker": PluginType("picker", models.Picker),
    "metrics-data-source": PluginType("data source", models.MetricsSource),
    "mm-embeddings-cache-producer": PluginType("producer of embedding matches", models.EmbeddingsProducer),
    "mm-embeddings-cache-scorer": PluginType("other", models.EmbeddingsScorer),
    "models-data-source": PluginType("data source", models.ModelsSource),
    "multicluster-approx-prefix-cache-producer": PluginType("producer of prefix matches", models.ApproximatePrefix),
    "multicluster-file-discovery": PluginType("discovery plugin", models.FileDiscovery),
    "multicluster-metrics-data-source": PluginType("data source", models.ClusterSource),
    "multicluster-metrics-extractor": PluginType("other", models.ClusterExtractor),
    "multicluster-prefix-cache-scorer": PluginType("other", models.PrefixScorer),
    "multicluster-session-affinity-filter": PluginType("other", models.SessionAffinity),
    "no-hit-lru-scorer": PluginType("other", models.NoHitLru),
    "openai-parser": PluginType("parser"),
    "p2p-source-producer": PluginType("other", models.PeerSource),
    "passthrough-parser": PluginType("parser"),
    "pd-profile-handler": PluginType("profile handler", models.PrefillDecode),
    "precise-prefix-cache-producer": PluginType("producer of prefix matches", models.PrecisePrefix),
    "precise-prefix-cache-scorer": PluginType("producer of prefix matches", models.PrecisePrefix),
    "predicted-latency-producer": PluginType("producer of latency predictions", models.PredictedLatency),
    "prefill-header-handler": PluginType("other", models.DisaggHeaders),
    "prefix-based-pd-decider": PluginType("decider", models.PrefixDecider),
    "prefix-cache-affinity-filter": PluginType("other", models.PrefixAffinity),
    "prefix-cache-scorer": PluginType("other", models.PrefixScorer),
    "probabilistic-admitter": PluginType("other", models.ProbabilisticAdmitter),
    "random-picker": PluginType("picker", models.Picker),
    "redis-syncer": PluginType("cross-replica syncer"),
    "request-attribute-reporter": PluginType("other", models.AttributeReporter),
    "session-affinity-filter": PluginType("other", models.SessionAffinity),
    "session-affinity-scorer": PluginType("other", models.SessionAffinity),
    "session-id-producer": PluginType("other", models.SessionId),
    "sglanghttp-parser": PluginType("parser"),
    "single-profile-handler": PluginType("profile handler"),
    "slo-headroom-tier-filter": PluginType("other", models.HeadroomTier),
    "token-load-scorer": PluginType("other", models.TokenLoad),
    "token-producer": PluginType("other", models.Tokens),
    "tokenizer": PluginType("other", models.Tokens),
    "topology-affinity-filter": PluginType("other", models.TopologyFilter),
    "topology-affinity-scorer": PluginType("other", models.TopologyScorer),
    "topology-extractor": PluginType("other", models.TopologyExtractor),
    "utilization-filter": PluginType("other", models.UtilizationFilter),
    "vertexai-parser": PluginType("parser"),
    "vllmgrpc-parser": PluginType("parser"),
    "vllmhttp-parser": PluginType("parser"),
    "weighted-random-picker": PluginType("picker", models.Picker),
}
