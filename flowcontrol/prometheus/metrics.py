"""The names of the metrics that EPPs and model servers export. No other module spells one out."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Generation:
    """What one generation of EPPs calls the metrics that both generations have."""

    info: str
    saturation: str
    queue_size: str
    queue_bytes: str
    queue_wait: str
    """A histogram, as are the next two."""
    dispatch_cycle: str
    request_duration: str
    input_tokens: str
    """A histogram, as is the next."""
    output_tokens: str
    requests: str
    request_errors: str
    in_flight: str
    ready_endpoints: str
    endpoint_queue: str
    mean_waiting: str
    mean_running: str
    mean_kv_cache: str
    picks: str
    poll_errors: str
    extract_errors: str
    plugin_duration: str
    """A histogram."""
    stage_decisions: tuple[str, ...]
    """A counter, by its newer and its older name."""


NEW = Generation(
    info="llm_d_epp_info",
    saturation="llm_d_epp_flow_control_pool_saturation",
    queue_size="llm_d_epp_flow_control_queue_size",
    queue_bytes="llm_d_epp_flow_control_queue_bytes",
    queue_wait="llm_d_epp_flow_control_request_queue_duration_seconds",
    dispatch_cycle="llm_d_epp_flow_control_dispatch_cycle_duration_seconds",
    request_duration="llm_d_epp_request_duration_seconds",
    input_tokens="llm_d_epp_request_input_tokens",
    output_tokens="llm_d_epp_request_output_tokens",
    requests="llm_d_epp_request_total",
    request_errors="llm_d_epp_request_error_total",
    in_flight="llm_d_epp_request_running",
    ready_endpoints="llm_d_epp_ready_endpoints",
    endpoint_queue="llm_d_epp_per_endpoint_queue_size",
    mean_waiting="llm_d_epp_average_queue_size",
    mean_running="llm_d_epp_average_running_requests",
    mean_kv_cache="llm_d_epp_average_kv_cache_utilization",
    picks="llm_d_epp_scheduler_attempts_total",
    poll_errors="llm_d_epp_datalayer_poll_errors_total",
    extract_errors="llm_d_epp_datalayer_extract_errors_total",
    plugin_duration="llm_d_epp_plugin_duration_seconds",
    stage_decisions=("llm_d_epp_disagg_decision_total", "llm_d_epp_pd_decision_total"),
)
"""The router's names."""

OLD = Generation(
    info="inference_extension_info",
    saturation="inference_extension_flow_control_pool_saturation",
    queue_size="inference_extension_flow_control_queue_size",
    queue_bytes="inference_extension_flow_control_queue_bytes",
    queue_wait="inference_extension_flow_control_request_queue_duration_seconds",
    dispatch_cycle="inference_extension_flow_control_dispatch_cycle_duration_seconds",
    request_duration="inference_objective_request_duration_seconds",
    input_tokens="inference_objective_input_tokens",
    output_tokens="inference_objective_output_tokens",
    requests="inference_objective_request_total",
    request_errors="inference_objective_request_error_total",
    in_flight="inference_objective_running_requests",
    ready_endpoints="inference_pool_ready_pods",
    endpoint_queue="inference_pool_per_pod_queue_size",
    mean_waiting="inference_pool_average_queue_size",
    mean_running="inference_pool_average_running_requests",
    mean_kv_cache="inference_pool_average_kv_cache_utilization",
    picks="inference_extension_scheduler_attempts_total",
    poll_errors="llm_d_inference_scheduler_datalayer_poll_errors_total",
    extract_errors="llm_d_inference_scheduler_datalayer_extract_errors_total",
    plugin_duration="inference_extension_plugin_duration_seconds",
    stage_decisions=("llm_d_inference_scheduler_disagg_decision_total", "llm_d_inference_scheduler_pd_decision_total"),
)
"""GIE's names, which some routers export as well."""

GENERATIONS = (NEW, OLD)
"""In order of preference."""

# Only routers export these, and not every router does.
OUTCOMES = "llm_d_epp_flow_control_requests_total"
REVOCATIONS = "llm_d_epp_flow_control_revocations_total"
STALE_ENDPOINTS = "llm_d_epp_flow_control_stale_endpoints"
BAND_UTILIZATION = "llm_d_epp_flow_control_capacity_utilization_requests"
QUEUE_DEVIATION = "llm_d_epp_std_dev_queue_size"
ENDPOINT_IN_FLIGHT = "llm_d_epp_inflight_requests"
TIME_TO_FIRST_TOKEN = "llm_d_epp_request_ttft_seconds"
CHUNK_GAPS = "llm_d_epp_request_streaming_itl_seconds"
CACHED_TOKENS = "llm_d_epp_request_cached_tokens"
PROCESSING = "llm_d_epp_request_processing_duration_seconds"

GATEWAY_OVERFLOWS = ("envoy_cluster_upstream_rq_pending_overflow", "envoy_cluster_upstream_rq_active_overflow")
"""Recent Envoys count a cap on open requests under the second name."""
GATEWAY_UPSTREAM_LABELS = ("envoy_cluster_name", "cluster_name")
"""Envoy's own, and Istio's."""

LEADER = "leader_election_master_status"
"""Exported by the Kubernetes client in the EPP, so it is the same in every build."""
PROCESS_START = "process_start_time_seconds"

OWN_LABELS = (
    "build_ref",
    "commit",
    "endpoint_name",
    "error_code",
    "fairness_id",
    "inference_pool",
    "model_name",
    "outcome",
    "pod_name",
    "port",
    "priority",
    "stage",
    "target_model_name",
)
"""Labels that EPPs are known to set. They are summed over even where some target has a label of the same name."""

CALLERS_OWN_ERRORS = ("BadRequest", "Unauthorized", "Forbidden", "NotFound")
"""Error codes that say nothing about the pool."""

WAIT_BUCKETS = (0.0001, 0.0005, 0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
"""The bounds of the histogram of queue waits, for captures that hold a percentile and no buckets."""
FIRST_TOKEN_BUCKETS = (
    *(0.005, 0.025, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1, 1.25, 1.5, 2),
    *(3, 4, 5, 6, 8, 10, 15, 20, 30, 45, 60, 120),
)
"""The bounds of the histogram of first tokens, for captures that hold a percentile and no buckets."""


def with_rewritten_colons(*names: str) -> tuple[str, ...]:
    """Some pipelines turn the colon of a name into an underscore."""
    spellings = []
    for name in names:
        spellings.append(name)
        if ":" in name:
            spellings.append(name.replace(":", "_"))
    return tuple(dict.fromkeys(spellings))


ENGINE_QUEUE = with_rewritten_colons(
    "vllm:request_queue_time_seconds", "sglang:queue_time_seconds", "trtllm_request_queue_time_seconds"
)
"""A histogram, as are the next two."""
ENGINE_FIRST_TOKEN = with_rewritten_colons(
    "vllm:time_to_first_token_seconds", "sglang:time_to_first_token_seconds", "trtllm_time_to_first_token_seconds"
)
ENGINE_PREFILL = with_rewritten_colons("vllm:request_prefill_time_seconds", "trtllm_request_prefill_time_seconds")
ENGINE_PREEMPTIONS = with_rewritten_colons("vllm:num_preemptions_total", "sglang:num_retracted_requests_total")
ENGINE_PAUSED = ("trtllm_num_paused_requests",)
ENGINE_ENDINGS = with_rewritten_colons("vllm:request_success_total", "trtllm_request_success_total")
"""A counter by finish reason."""
ENGINE_ERRORS = ("trtllm_request_error_total",)
VLLM_STATUSES = "http_requests_total"
SGLANG_STATUSES = with_rewritten_colons("sglang:http_responses_total")

ENGINE_CACHE_HITS = with_rewritten_colons(
    "vllm:prefix_cache_hits_total", "sglang:cached_tokens_total", "trtllm_prompt_cached_tokens_total"
)
ENGINE_CACHE_QUERIES = with_rewritten_colons(
    "vllm:prefix_cache_queries_total", "sglang:prompt_tokens_total", "trtllm_prompt_tokens_total"
)

ENGINE_TRANSFERS = with_rewritten_colons("vllm:nixl_xfer_time_seconds", "sglang:kv_transfer_latency_ms")
"""A histogram, as is the next."""
ENGINE_TRANSFER_SIZES = with_rewritten_colons("vllm:nixl_bytes_transferred", "sglang:kv_transfer_total_mb")
ENGINE_FAILED_TRANSFERS = with_rewritten_colons(
    "vllm:nixl_num_failed_transfers_total", "sglang:num_transfer_failed_reqs_total"
)

# What vLLM, SGLang and TensorRT-LLM call the same figure.
ENGINE_WAITING = with_rewritten_colons(
    "vllm:num_requests_waiting", "sglang:num_queue_reqs", "trtllm_num_requests_waiting"
)
ENGINE_RUNNING = with_rewritten_colons(
    "vllm:num_requests_running", "sglang:num_running_reqs", "trtllm_num_requests_running"
)
ENGINE_KV_CACHE = with_rewritten_colons(
    "vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc", "sglang:token_usage", "trtllm_kv_cache_utilization"
)
ENGINE_TOKEN_GAPS = with_rewritten_colons(
    "vllm:inter_token_latency_seconds",
    "vllm:time_per_output_token_seconds",
    "sglang:inter_token_latency_seconds",
    "sglang:time_per_output_token_seconds",
)
"""A histogram of the time between tokens, by its newer and its older name."""
TRTLLM_TOKEN_GAPS = "trtllm_time_per_output_token_seconds"
"""A histogram with one sample for each request."""
ENGINE_DECODE_SECONDS = (*(f"{name}_sum" for name in ENGINE_TOKEN_GAPS), "trtllm_request_decode_time_seconds_sum")
"""A counter of all the time between tokens."""
ENGINE_DURATION = with_rewritten_colons(
    "vllm:e2e_request_latency_seconds", "sglang:e2e_request_latency_seconds", "trtllm_e2e_request_latency_seconds"
)
"""A histogram."""
ENGINE_PROMPT_TOKENS = with_rewritten_colons(
    "vllm:prompt_tokens_total", "sglang:prompt_tokens_total", "trtllm_prompt_tokens_total"
)
ENGINE_OUTPUT_TOKENS = with_rewritten_colons(
    "vllm:generation_tokens_total", "sglang:generation_tokens_total", "trtllm_generation_tokens_total"
)

# Counters of the requests that an engine finished. SGLang does not time their stages, which follow from its others.
WORK_FINISHED = tuple(f"{name}_count" for name in ENGINE_DURATION)
WORK_LATENCY = tuple(f"{name}_sum" for name in ENGINE_DURATION)
WORK_PROMPT = ("vllm:request_prompt_tokens_sum", "sglang:prompt_tokens_total", "trtllm_prompt_tokens_total")
WORK_OUTPUT = ("vllm:request_generation_tokens_sum", "sglang:generation_tokens_total", "trtllm_generation_tokens_total")
WORK_PREFILL = tuple(f"{name}_sum" for name in ENGINE_PREFILL)
WORK_DECODE = ("vllm:request_decode_time_seconds_sum", "trtllm_request_decode_time_seconds_sum")
WORK_FIRST_TOKEN = "sglang:time_to_first_token_seconds"
"""A histogram, as is the next."""
WORK_QUEUE = "sglang:queue_time_seconds"
WORK_KV_CONFIG = "vllm:cache_config_info"
WORK_KV_TOKENS = "sglang:max_total_num_tokens"

_ENGINE_TYPES = {"vllm": "vllm", "sglang": "sglang", "trtllm": "trtllm-serve"}


def engine_type(metric: str) -> str:
    """The engine that exports a metric, as a pod's engine-type label must name it."""
    return next(name for prefix, name in _ENGINE_TYPES.items() if metric.startswith(prefix))


def of_engine(engine: str, names: Iterable[str], suffix: str = "") -> list[str]:
    return [name + suffix for name in names if engine_type(name) == engine]


def to_base_unit(metric: str) -> str:
    """What turns an engine's figure into seconds or bytes, as the end of an expression."""
    if metric.endswith("_ms_sum"):
        return "/1e3"
    return "*1e6" if metric.endswith("_mb_sum") else ""
