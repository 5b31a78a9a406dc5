"""The flags that each release of the EPP starts with, without their dashes, as upstream's source declares them."""

# controller-runtime adds these to every build.
_FROM_LIBRARIES = {
    "kubeconfig",
    "zap-devel",
    "zap-encoder",
    "zap-log-level",
    "zap-stacktrace-level",
    "zap-time-encoding",
}

RENAMED = {
    "certPath": "cert-path",
    "configFile": "config-file",
    "configText": "config-text",
    "enablePprof": "enable-pprof",
    "grpcHealthPort": "grpc-health-port",
    "grpcPort": "grpc-port",
    "healthChecking": "health-checking",
    "kvCacheUsagePercentageMetric": "kv-cache-usage-percentage-metric",
    "loraInfoMetric": "lora-info-metric",
    "metricsPort": "metrics-port",
    "modelServerMetricsHttpsInsecureSkipVerify": "model-server-metrics-https-insecure-skip-verify",
    "modelServerMetricsPath": "model-server-metrics-path",
    "modelServerMetricsPort": "model-server-metrics-port",
    "modelServerMetricsScheme": "model-server-metrics-scheme",
    "poolName": "pool-name",
    "poolNamespace": "pool-namespace",
    "refreshMetricsInterval": "refresh-metrics-interval",
    "refreshPrometheusMetricsInterval": "refresh-prometheus-metrics-interval",
    "secureServing": "secure-serving",
    "totalQueuedRequestsMetric": "total-queued-requests-metric",
}
"""The names up to gie-0.5, and those from gie-1.0 on."""

_METRIC_NAMES = {
    "cache-info-metric",
    "kv-cache-usage-percentage-metric",
    "lora-info-metric",
    "total-queued-requests-metric",
    "total-running-requests-metric",
}
_METRICS_SOURCE = {
    "model-server-metrics-https-insecure-skip-verify",
    "model-server-metrics-path",
    "model-server-metrics-port",
    "model-server-metrics-scheme",
}
MOVED_TO_CONFIG = {
    **dict.fromkeys(_METRIC_NAMES, "engineConfigs"),
    **dict.fromkeys(_METRICS_SOURCE - {"model-server-metrics-port"}, "the parameters of metrics-data-source"),
}
"""Where the config now holds what a removed flag did."""

GIE_0_5 = frozenset(
    {*_FROM_LIBRARIES, *RENAMED, "v", "DestinationEndpointHintMetadataNamespace", "destinationEndpointHintKey"}
)
GIE_1_0 = frozenset(
    {*_FROM_LIBRARIES, *RENAMED.values(), "v", "ha-enable-leader-election", "metrics-staleness-threshold", "pool-group"}
)
GIE_1_1 = GIE_1_0 | {"cache-info-metric", "metrics-endpoint-auth", "tracing"}
GIE_1_2 = GIE_1_1 | {"endpoint-selector", "endpoint-target-ports"}
GIE_1_3 = GIE_1_2 | {"disable-endpoint-subset-filter", "enable-cert-reload", "total-running-requests-metric"}
# It still declares these, but exits if one is given.
GIE_1_4 = GIE_1_3 - _METRIC_NAMES
ROUTER_0_9 = GIE_1_4 | {"enable-grpc-stream-metrics", "grpc-max-recv-msg-size", "grpc-max-send-msg-size"}
ROUTER_0_10 = (ROUTER_0_9 - _METRICS_SOURCE) | {
    "allow-experimental-plugins",
    "drain-timeout",
    "emit-endpoint-scores",
    "metrics-cert-dir",
    "metrics-client-ca-file",
    "tls-cipher-suites",
    "tls-min-version",
}

RETIRED = (GIE_0_5 | GIE_1_3) - ROUTER_0_10
"""Flags that some release took, and that the newest of those above does not."""
