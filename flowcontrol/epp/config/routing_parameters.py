"""The parameters of the plugins outside flow control. They are only checked, so a default need not be upstream's."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from flowcontrol.epp.config import units
from flowcontrol.policies.base import Parameters


def _duration_or_empty(written: str) -> str:
    if written:
        units.duration(written)
    return written


_Block = dict[str, Any] | None
"""Nested settings that are not looked into."""
_Duration = Annotated[str, AfterValidator(_duration_or_empty)]
_Required = Annotated[str, Field(min_length=1)]
_Share = Annotated[float, Field(ge=0, le=1)]
_PortOrZero = Annotated[int, Field(ge=0, le=65535)]


class _Checked(Parameters):
    # Most are never used by a site, and building them all would slow each command's start.
    model_config = ConfigDict(defer_build=True)


# Filters and scorers


class ActiveRequests(_Checked):
    idle_threshold: int = 0
    in_flight_load_producer_name: str = ""
    max_busy_score: float = 0
    request_timeout: str = ""


class AttributeFilter(_Checked):
    algorithm: dict[str, Any]
    attribute: _Required
    fallback_on_empty: bool = False
    on_missing: Literal["", "Pass", "Fail"] = ""
    producer: str = ""


class AttributeScorer(_Checked):
    algorithm: dict[str, Any]
    attribute_key: _Required
    producer: str = ""


class ByLabel(_Checked):
    allows_no_label: bool = False
    label: _Required
    valid_values: list[str] = Field(default_factory=list)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.valid_values and not self.allows_no_label:
            raise ValueError("give validValues, or set allowsNoLabel")
        return self


class ContextLength(_Checked):
    enable_filtering: bool = False
    label: str = Field("", min_length=1)


class EmbeddingsScorer(_Checked):
    producer_name: str = ""


class HeaderLabelAffinity(_Checked):
    header_name: _Required
    label_key: _Required


class HeadroomTier(_Checked):
    epsilon_explore_neg: _Share = 0
    latency_prediction_info_producer_name: str = ""


class _Requirement(_Checked):
    key: _Required
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: list[str] = Field(default_factory=list)


class LabelSelector(_Checked):
    match_expressions: list[_Requirement] = Field(default_factory=list)
    match_labels: dict[str, str | None] = Field(default_factory=dict)


class LatencyScorer(_Checked):
    composite_kv_weight: float = 0
    composite_prefix_weight: float = 0
    composite_queue_weight: float = 0
    headroom_selection_strategy: str = ""
    latency_prediction_info_producer_name: str = ""
    prefix_match_info_producer_name: str = ""
    tpot_weight: float = 0
    ttft_weight: float = 0


class LoadAware(_Checked):
    threshold: int = 0


class NoHitLru(_Checked):
    lru_size: int = 0
    prefix_match_info_producer_name: str = ""
    prefix_plugin_name: str = ""
    prefix_plugin_type: str = ""


class PrefixAffinity(_Checked):
    affinity_threshold: float = Field(0, le=1)
    exploration_probability: _Share = 0
    in_flight_load_producer_name: str = ""
    latency_prediction_info_producer_name: str = ""
    max_ttft_penalty_ms: float | None = Field(None, ge=0)
    peak_prefill_throughput: float = Field(0, ge=0)
    prefix_match_info_producer_name: str = ""
    ttft_source: Literal["latencyPredictor", "prefillThroughput"] = "prefillThroughput"


class PrefixScorer(_Checked):
    match_length_scale_tokens: int = 0
    match_length_weight: _Share = 0
    prefix_match_info_producer_name: str = ""


class SessionAffinity(_Checked):
    encoded_endpoint_header_config: _Block = None
    header_name: str = ""
    profile_name: str = ""
    session_id_config: _Block = None
    strategy: Literal["encoded_endpoint_header", "session_id"] = "encoded_endpoint_header"


class TokenLoad(_Checked):
    in_flight_load_producer_name: str = ""
    queue_threshold_tokens: int = 0


class TopologyScorer(_Checked):
    topology_producer_name: str = ""


class TopologyFilter(TopologyScorer):
    min_affinity: Literal["", "host", "rack", "zone", "region"] = ""


class UtilizationFilter(_Checked):
    conditions: list[dict[str, Any]] = Field(min_length=1)
    fallback_on_empty: bool = False
    in_flight_load_producer_name: str = ""


# Pickers, profile handlers and their deciders


class Picker(_Checked):
    max_num_of_endpoints: int = 0


class DataParallel(_Checked):
    primary_port: _PortOrZero = 0


class DisaggHeaders(_Checked):
    encode_profile: str = ""
    prefill_profile: str = ""


class _Deciders(_Checked):
    encode: str = ""
    prefill: str = ""


class _Profiles(_Deciders):
    decode: str = ""


class Disagg(DisaggHeaders):
    deciders: _Deciders | None = None
    profiles: _Profiles | None = None
    stage_order: Literal["", "decode-first", "prefill-first"] = ""
    decider_plugin_name: str = ""
    decode_profile: str = ""
    encode_decider_plugin_name: str = ""
    prefill_decider_plugin_name: str = ""

    @model_validator(mode="after")
    def _check(self) -> Self:
        nested = self.model_fields_set & {"deciders", "profiles"}
        if nested and self.model_fields_set - nested - {"stage_order"}:
            raise ValueError("deciders and profiles cannot be mixed with the older, flat parameters")
        flat_decider = self.prefill_decider_plugin_name or self.decider_plugin_name
        if self.stage_order == "prefill-first" and (self.deciders.prefill if self.deciders else flat_decider):
            raise ValueError("prefill-first takes no prefill decider")
        return self


class HeaderProfile(_Checked):
    default_profile: str = ""
    header_name: str = ""


class PrefillDecode(DataParallel):
    decider_plugin_name: str = Field("", min_length=1)
    decode_profile: str = ""
    prefill_profile: str = ""
    prefix_match_info_producer_name: str = ""
    prefix_plugin_name: str = ""
    prefix_plugin_type: str = ""


class PrefixDecider(_Checked):
    non_cached_tokens: int = Field(0, ge=0)
    prompt_tokens: int = Field(0, ge=0)


# Producers


class ApproximatePrefix(_Checked):
    auto_tune: bool = True
    block_size: int = 0
    block_size_tokens: int = 0
    lru_capacity_per_server: int = 0
    max_prefix_blocks_to_match: int = 0
    max_prefix_tokens_to_match: int = Field(0, ge=0)


class BurstPrefix(_Checked):
    balance_by: Literal["", "requests", "tokens"] = ""
    block_size_tokens: int = Field(1, gt=0)
    max_batch_size: int = Field(-1, ge=-1)
    max_per_replica: int = Field(-1, ge=-1)
    max_prefix_tokens_to_match: int = Field(0, ge=0)
    min_colocate_blocks: int = Field(0, ge=0)
    window_duration_ms: int = Field(1, gt=0)


class EmbeddingsProducer(_Checked):
    cache_size_in_mb_per_server: int = 0


class InFlightLoad(_Checked):
    add_estimated_output_tokens: bool = False
    max_estimated_output_tokens: int = Field(0, ge=0)
    output_ratio: float = Field(0, ge=0)
    prefix_match_info_producer_name: str = ""
    sync_cross_replica_state: bool = False


class PeerSource(_Checked):
    min_cached_token_delta: int = Field(1, ge=1)
    prefill_profile_name: str = ""
    prefix_match_info_producer_name: str = ""


class _Indexer(_Checked):
    kv_block_index_config: _Block = None
    kv_block_scorer_config: _Block = None
    kv_cache_backend_configs: list[dict[str, Any]] = Field(default_factory=list)
    tokenizers_pool_config: _Block = None


class _KvEvents(_Checked):
    concurrency: int = 0
    discover_pods: bool = False
    engine_type: str = ""
    pod_discovery_config: _Block = None
    topic_filter: str = ""
    zmq_endpoint: str = ""


class _TokenProcessor(_Checked):
    block_size: int = 0
    block_size_tokens: int = 0
    hash_seed: str = ""


class PrecisePrefix(_Checked):
    indexer_config: _Indexer | None = None
    kv_events_config: _KvEvents | None = None
    speculative_indexing: bool = False
    speculative_ttl: str = ""
    token_processor_config: _TokenProcessor | None = None


class PredictedLatency(_Checked):
    context_ttl: int = 0
    encoder_cache_match_info_producer_name: str = ""
    endpoint_role_label: str = ""
    in_flight_load_producer_name: str = ""
    max_decode_token_samples_for_prediction: int = 0
    predict_in_produce: bool = False
    prefix_match_info_producer_name: str = ""
    sampling_mean: float = 0
    slo_buffer_factor: float = Field(1, gt=0)
    streaming_mode: bool = False
    use_encoder_cache_features: bool = False


class SessionId(_Checked):
    cookie_name: str = ""
    header_name: str = ""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.cookie_name) == bool(self.header_name):
            raise ValueError("give one of headerName and cookieName")
        return self


class _Renderer(_Checked):
    mm_timeout: _Duration = ""
    timeout: _Duration = ""
    url: str = ""


class Tokens(_Checked):
    estimate: _Block = None
    model_name: str = ""
    uds_tokenizer_config: _Block = None
    vllm: _Renderer | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        # A model's name alone selects vllm, so a socket can be given neither with one nor without.
        if (self.uds_tokenizer_config or {}).get("socketFile"):
            raise ValueError("udsTokenizerConfig no longer works; use vllm")
        if self.estimate is not None and (self.vllm is not None or self.model_name):
            raise ValueError("estimate goes with neither vllm nor modelName")
        if self.vllm is not None and not self.model_name:
            raise ValueError("vllm needs modelName")
        return self


# The data layer


class HttpSource(_Checked):
    insecure_skip_verify: bool = False
    interval: _Duration = ""
    path: str = ""
    scheme: Literal["http", "https"] = "http"


class GpuSource(HttpSource):
    port: int = 0
    use_node_address: bool = False


class ModelsSource(HttpSource):
    ca_cert_path: str = ""
    client_cert_path: str = ""
    client_key_path: str = ""


class ClusterSource(ModelsSource):
    port: int = 0


class MetricsSource(ModelsSource):
    port: int = Field(1, ge=1, le=65535)


class NotificationSource(_Checked):
    group: str = ""
    kind: _Required
    version: _Required


class ClusterExtractor(_Checked):
    kv_cache_utilization_metric: str = ""
    queue_size_metric: str = ""


class _Engine(_Checked):
    cache_block_size_label_name: str = ""
    cache_block_size_spec: str = ""
    cache_info_spec: str = ""
    cache_num_blocks_label_name: str = ""
    cache_num_blocks_spec: str = ""
    custom_metrics: list[dict[str, Any]] = Field(default_factory=list)
    kv_usage_spec: str = ""
    lora_spec: str = ""
    name: _Required
    queued_requests_spec: str = ""
    running_requests_spec: str = ""


class MetricsExtractor(_Checked):
    default_engine: str = ""
    engine_configs: list[_Engine] = Field(default_factory=list)
    engine_label_key: str = ""


class TopologyExtractor(_Checked):
    hostname: str = ""
    rack: str = ""
    region: str = ""
    zone: str = ""


class FileDiscovery(_Checked):
    path: _Required
    watch_file: bool = False


# Request control


class AgentIdentity(_Checked):
    additional_session_headers: list[str] = Field(default_factory=list)


class AttributeReporter(_Checked):
    attributes: list[dict[str, Any]] = Field(min_length=1, max_length=1)


class LatencyAdmitter(_Checked):
    latency_prediction_info_producer_name: str = ""


class ProbabilisticAdmitter(_Checked):
    k: float = Field(1, gt=0)
    kv_cache_util_threshold: float = Field(1, gt=0)
    power: float = Field(1, gt=0)
    queue_depth_threshold: int = Field(1, gt=0)


class RolloutScreener(_Checked):
    header_selectors: list[dict[str, Any]] = Field(default_factory=list)
    revision_gating: dict[str, Any]
    scope: dict[str, Any]
