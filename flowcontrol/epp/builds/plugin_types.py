"""The plugin types outside flow control that each release registers, as upstream's source declares them."""

GIE_0_5_ONLY = {
    "decision-tree-filter",
    "kv-cache-scorer",
    "least-kv-cache-filter",
    "least-queue-filter",
    "lora-affinity-filter",
    "low-queue-filter",
}
GIE_0_5 = GIE_0_5_ONLY | {
    "header-based-testing-filter",
    "max-score-picker",
    "prefix-cache-scorer",
    "queue-scorer",
    "random-picker",
    "single-profile-handler",
}
GIE_1_0 = (GIE_0_5 - GIE_0_5_ONLY) | {"kv-cache-utilization-scorer", "lora-affinity-scorer", "weighted-random-picker"}
GIE_1_2 = GIE_1_0 | {"destination-endpoint-served-verifier"}
GIE_1_3 = GIE_1_2 | {
    "metrics-data-source",
    "model-server-protocol-metrics",
    "predicted-latency-scorer",
    "running-requests-size-scorer",
}
GIE_1_4 = GIE_1_3 | {"k8s-notification-source", "request-attribute-reporter"}
GIE_1_5 = (GIE_1_4 - {"model-server-protocol-metrics"}) | {
    "approx-prefix-cache-producer",
    "core-metrics-extractor",
    "endpoint-notification-source",
    "inflight-load-producer",
    "latency-scorer",
    "latency-slo-admitter",
    "openai-parser",
    "passthrough-parser",
    "predicted-latency-producer",
    "prefix-cache-affinity-filter",
    "slo-headroom-tier-filter",
    "token-load-scorer",
    "vllmgrpc-parser",
}

# Routers up to 0.8 add these to the types of the GIE release that they embed.
ADDED_BY_ROUTER_0_2 = {
    "by-label",
    "by-label-selector",
    "decode-filter",
    "load-aware-scorer",
    "pd-profile-handler",
    "prefill-filter",
    "prefill-header-handler",
    "session-affinity-scorer",
}
ADDED_BY_ROUTER_0_3 = ADDED_BY_ROUTER_0_2 | {"active-request-scorer", "precise-prefix-cache-scorer"}
ADDED_BY_ROUTER_0_4 = ADDED_BY_ROUTER_0_3 | {"data-parallel-profile-handler", "no-hit-lru-scorer"}
ADDED_BY_ROUTER_0_6 = ADDED_BY_ROUTER_0_4 | {
    "always-disagg-pd-decider",
    "model-server-protocol-models",
    "models-data-source",
    "prefix-based-pd-decider",
}
ADDED_BY_ROUTER_0_7 = ADDED_BY_ROUTER_0_6 | {
    "always-disagg-multimodal-decider",
    "context-length-aware",
    "disagg-headers-handler",
    "disagg-profile-handler",
    "encode-filter",
    "tokenizer",
}

ROUTER_0_9 = ((GIE_1_5 | ADDED_BY_ROUTER_0_7) - {"model-server-protocol-models", "predicted-latency-scorer"}) | {
    "agent-identity",
    "anthropic-parser",
    "file-discovery",
    "label-selector-filter",
    "mm-embeddings-cache-producer",
    "mm-embeddings-cache-scorer",
    "models-data-extractor",
    "precise-prefix-cache-producer",
    "probabilistic-admitter",
    "session-affinity-filter",
    "session-id-producer",
    "token-producer",
    "vertexai-parser",
    "vllmhttp-parser",
}

ALPHA_IN_0_10 = {
    "agent-identity",
    "burst-prefix-cache-producer",
    "dcgm-data-source",
    "dcgm-extractor",
    "disaggregatedset-rollout-screener",
    "endpoint-attribute-filter",
    "endpoint-attribute-scorer",
    "header-label-affinity-scorer",
    "header-profile-handler",
    "multicluster-approx-prefix-cache-producer",
    "multicluster-file-discovery",
    "multicluster-kv-cache-utilization-scorer",
    "multicluster-metrics-data-source",
    "multicluster-metrics-extractor",
    "multicluster-prefix-cache-scorer",
    "multicluster-queue-scorer",
    "multicluster-session-affinity-filter",
    "p2p-source-producer",
    "session-affinity-filter",
    "session-affinity-scorer",
    "topology-affinity-filter",
    "topology-affinity-scorer",
    "topology-extractor",
    "utilization-filter",
}
"""Every type that is new in 0.10, and three that 0.9 takes with no flag."""
ROUTER_0_10 = ROUTER_0_9 | ALPHA_IN_0_10
AFTER_0_10 = ROUTER_0_10 | {"sglanghttp-parser"}

REPLACED_IN_0_11 = {
    "by-label": "label-selector-filter",
    "by-label-selector": "label-selector-filter",
    "disagg-headers-handler": "disagg-profile-handler",
    "pd-profile-handler": "disagg-profile-handler",
    "prefill-header-handler": "disagg-profile-handler",
    "tokenizer": "token-producer",
}
