"""The signals that Poolwatch reads, and the tables that hold them.

Captures store these values and the API shows them, so a value never changes.
To add a signal, give it a line here and its PromQL in expressions.py. The queries follow from those two.
"""

from enum import StrEnum
from typing import Self


class TableName(StrEnum):
    """A group of signals that one query returns, and that so share the times of their scrapes."""

    SATURATION = "saturation"
    QUEUE = "queue"
    QUEUE_SWING = "queue_swing"
    TRAFFIC = "traffic"
    POOL = "pool"
    LOAD = "load"
    BUILD = "build"
    WAITS = "waits"
    LATENCY = "latency"
    FIRST_TOKEN = "first_token"
    TIMINGS = "timings"
    WAIT_BUCKETS = "wait_buckets"
    STREAMED_BUCKETS = "streamed_buckets"
    DURATION_BUCKETS = "duration_buckets"
    STAGES = "stages"
    FIRST_TOKEN_BUCKETS = "first_token_buckets"
    TOKEN_GAPS = "token_gaps"
    TOKEN_GAP_BUCKETS = "token_gap_buckets"
    THROUGHPUT = "throughput"
    BACKLOG = "backlog"
    FAILING = "failing"
    TENANTS = "tenants"
    ENDPOINTS = "endpoints"
    ENGINE = "engine"
    ROUTING = "routing"
    SERVERS = "servers"
    WORK = "work"
    TENANT_COUNTS = "tenant_counts"
    TENANT_WAITS = "tenant_waits"
    TENANT_TTFT = "tenant_ttft"
    TENANT_PAST = "tenant_past"
    DEMAND = "demand"
    PACE = "pace"
    FOUND_TENANTS = "found_tenants"
    PRESENCE = "presence"
    SIGNS = "signs"
    ENGINE_WAITS = "engine_waits"
    GATEWAY = "gateway"
    SLOWING = "slowing"
    MODEL_COUNTS = "model_counts"
    CHUNK_GAP_BUCKETS = "chunk_gap_buckets"
    ENGINE_LOAD = "engine_load"
    PLUGINS = "plugins"
    TALLY = "tally"


class Signal(StrEnum):
    """One figure of a scrape target: its stored name, its table, and the labels that tell its series apart."""

    table: TableName
    labels: tuple[str, ...]

    def __new__(cls, value: str, table: TableName, *labels: str) -> Self:
        signal = str.__new__(cls, value)
        signal._value_ = value
        signal.table = table
        signal.labels = labels
        return signal

    SATURATION = "saturation", TableName.SATURATION, "stage", "inference_pool", "origin"
    """The origin is no label in Prometheus. It tells apart two EPPs that have the same namespace and pod."""
    SATURATION_PEAK = "saturation_peak", TableName.SATURATION, "stage"
    """The highest within each step of a long range. The next two are the lowest and the mean."""
    SATURATION_LOW = "saturation_low", TableName.SATURATION, "stage"
    SATURATION_MEAN = "saturation_mean", TableName.SATURATION, "stage"
    SATURATION_LOOK = "saturation_look", TableName.SATURATION, "stage", "look"
    """Samples spread evenly through each step of a long range, by which shares of time are told."""

    QUEUED = "queued", TableName.QUEUE, "priority"
    # Within each step of a long range, where QUEUED is the highest.
    QUEUED_LOW = "queued_low", TableName.QUEUE_SWING, "priority"
    QUEUED_MEAN = "queued_mean", TableName.QUEUE_SWING, "priority"

    OUTCOMES = "outcomes", TableName.TRAFFIC, "priority", "outcome"
    """A counter of requests that left the queue or were refused by it."""
    ERRORS = "errors", TableName.TRAFFIC, "priority", "error_code"
    """A counter of requests that failed, in the queue or after it."""
    SCHEDULED = "scheduled", TableName.TRAFFIC, "priority"
    """A counter of requests, only for an EPP that runs without flow control."""
    REVOKED = "revoked", TableName.TRAFFIC
    """A counter of requests that were evicted while in flight."""
    UNFINISHED = "unfinished", TableName.TRAFFIC, "priority"
    """Requests that were dispatched, and have neither ended with an answer nor are open. It is absent while 0."""
    TOKENLESS = "tokenless", TableName.TRAFFIC, "priority"
    """Answers with no token count, to tenants and models that have had counts. It too is absent while 0."""
    UNCOUNTED = "uncounted", TableName.TRAFFIC, "priority"
    """Answers to tenants and models that have never had a token count."""

    OVERFLOW = "overflow", TableName.GATEWAY, "upstream", "proxy_namespace", "proxy"
    """A counter of the calls to an EPP that an Envoy's circuit breaker refused. It has no namespace and no pod."""

    READY = "ready", TableName.POOL, "name"
    """Endpoints whose metrics the EPP can read. The label is the pool's name."""
    KNOWN = "known", TableName.POOL
    """Endpoints that the EPP knows of, reachable or not."""
    STALE = "stale", TableName.POOL
    """Endpoints whose metrics the saturation detector finds too old."""
    LEADER = "leader", TableName.POOL
    """1 on the leader and 0 on a standby. Absent without leader election."""

    IN_FLIGHT = "in_flight", TableName.LOAD
    # The EPP's means over its endpoints.
    ENGINE_WAITING = "engine_waiting", TableName.LOAD
    ENGINE_RUNNING = "engine_running", TableName.LOAD
    ENGINE_KV = "engine_kv", TableName.LOAD

    NEW_NAMES = "new_names", TableName.BUILD
    """Present if the EPP exports the router's metric names."""
    OLD_NAMES = "old_names", TableName.BUILD
    """Present if the EPP exports GIE's metric names."""
    ROUTER_0_10 = "router_0_10", TableName.BUILD
    """Present if the EPP exports a metric that came with router 0.10."""
    BANDS = "bands", TableName.BUILD, "priority"
    """Present for each band that the EPP lists."""
    RECENT = "recent", TableName.BUILD, "priority"
    """Present for each priority whose last request is so recent that its band may still exist."""

    WAIT_MEAN = "wait_mean", TableName.WAITS, "priority"
    WAIT_P99 = "wait_p99", TableName.WAITS, "priority"

    LATENCY_MEAN = "latency_mean", TableName.LATENCY, "priority"
    TTFT_MEAN = "ttft_mean", TableName.LATENCY, "priority"
    """Of streamed answers, in a band that has any."""
    ITL_MEAN = "itl_mean", TableName.LATENCY, "priority"
    """The time between two chunks of a streamed answer."""

    TTFT_BUCKET = "ttft_bucket", TableName.FIRST_TOKEN, "streaming", "le"
    """A rate a second, of all bands together."""
    TTFT_P95 = "ttft_p95", TableName.FIRST_TOKEN, "streaming"

    WAIT_SUM = "wait_sum", TableName.TIMINGS, "priority"
    """The signals from here to PREEMPTIONS are rates a second, which add up over pods as means would not."""
    WAIT_COUNT = "wait_count", TableName.TIMINGS, "priority"
    WAIT_BUCKET = "wait_bucket", TableName.WAIT_BUCKETS, "priority", "le"
    STREAMED_SUM = "streamed_sum", TableName.TIMINGS, "priority"
    """The time to the first token of streamed answers. The EPP sees no other answer until it is whole."""
    STREAMED_COUNT = "streamed_count", TableName.TIMINGS, "priority"
    STREAMED_BUCKET = "streamed_bucket", TableName.STREAMED_BUCKETS, "priority", "le"
    UNSTREAMED_COUNT = "unstreamed_count", TableName.TIMINGS, "priority"
    DURATION_SUM = "duration_sum", TableName.TIMINGS, "priority"
    DURATION_COUNT = "duration_count", TableName.TIMINGS, "priority"
    DURATION_BUCKET = "duration_bucket", TableName.DURATION_BUCKETS, "priority", "le"
    CHUNK_GAP_SUM = "chunk_gap_sum", TableName.TIMINGS, "priority"
    CHUNK_GAP_COUNT = "chunk_gap_count", TableName.TIMINGS, "priority"
    CHUNK_GAP_BUCKET = "chunk_gap_bucket", TableName.CHUNK_GAP_BUCKETS, "priority", "le"
    REPORTED_INPUT = "reported_input", TableName.TIMINGS
    """The tokens of prompts, as answers report them. The next are those of them that came from a cache."""
    REPORTED_CACHED = "reported_cached", TableName.TIMINGS
    REPORTED_OUTPUT = "reported_output", TableName.TIMINGS
    DECIDED = "decided", TableName.TIMINGS, "decision_type"
    """Requests, by the stages that the EPP chose to send them through."""

    ENGINE_QUEUE_SUM = "engine_queue_sum", TableName.STAGES
    """From here on they are a model server's own, over all its ports and engines."""
    ENGINE_QUEUE_COUNT = "engine_queue_count", TableName.STAGES
    PREFILL_SUM = "prefill_sum", TableName.STAGES
    PREFILL_COUNT = "prefill_count", TableName.STAGES
    TRANSFER_SUM = "transfer_sum", TableName.STAGES
    TRANSFER_COUNT = "transfer_count", TableName.STAGES
    FIRST_TOKEN_SUM = "first_token_sum", TableName.STAGES
    FIRST_TOKEN_COUNT = "first_token_count", TableName.STAGES
    FIRST_TOKEN_BUCKET = "first_token_bucket", TableName.FIRST_TOKEN_BUCKETS, "le"
    TOKEN_GAP_SUM = "token_gap_sum", TableName.TOKEN_GAPS
    TOKEN_GAP_COUNT = "token_gap_count", TableName.TOKEN_GAPS
    TOKEN_GAP_BUCKET = "token_gap_bucket", TableName.TOKEN_GAP_BUCKETS, "le"
    PROMPT_TOKENS = "prompt_tokens", TableName.THROUGHPUT
    OUTPUT_TOKENS = "output_tokens", TableName.THROUGHPUT
    CACHE_QUERIES = "cache_queries", TableName.THROUGHPUT
    """Tokens that were looked up in the prefix cache. The next are those that were found."""
    CACHE_HITS = "cache_hits", TableName.THROUGHPUT
    FAILED_TRANSFERS = "failed_transfers", TableName.THROUGHPUT
    PREEMPTIONS = "preemptions", TableName.THROUGHPUT

    PLUGIN_SUM = "plugin_sum", TableName.PLUGINS, "plugin_name"
    """The seconds that the EPP spends in a plugin each second, and then its calls."""
    PLUGIN_COUNT = "plugin_count", TableName.PLUGINS, "plugin_name"

    # A model server's gauges, as means over the span of a rate.
    MEAN_RUNNING = "mean_running", TableName.ENGINE_LOAD
    MEAN_WAITING = "mean_waiting", TableName.ENGINE_LOAD
    MEAN_KV = "mean_kv", TableName.ENGINE_LOAD

    QUEUED_BYTES = "queued_bytes", TableName.BACKLOG, "priority"
    TOP_TENANT = "top_tenant", TableName.BACKLOG, "fairness_id"
    """A tenant's share of the queue, only while it holds most of it."""

    FAILING = "failing", TableName.FAILING
    """It has no column: the times of its table are those of the scrapes that failed."""

    TENANT_RATE = "tenant_rate", TableName.TENANTS, "fairness_id"
    """Requests a second of each of the busiest tenants."""
    TENANT_TOTAL = "tenant_total", TableName.TENANTS
    """Requests a second of all tenants."""

    # The signals of TRAFFIC, and QUEUED, for each tenant.
    TENANT_OUTCOMES = "tenant_outcomes", TableName.TENANT_COUNTS, "fairness_id", "priority", "outcome"
    TENANT_ERRORS = "tenant_errors", TableName.TENANT_COUNTS, "fairness_id", "priority", "error_code"
    TENANT_SCHEDULED = "tenant_scheduled", TableName.TENANT_COUNTS, "fairness_id", "priority"
    TENANT_UNFINISHED = "tenant_unfinished", TableName.TENANT_COUNTS, "fairness_id", "priority"
    TENANT_TOKENLESS = "tenant_tokenless", TableName.TENANT_COUNTS, "fairness_id", "priority"
    TENANT_UNCOUNTED = "tenant_uncounted", TableName.TENANT_COUNTS, "fairness_id", "priority"
    TENANT_QUEUED = "tenant_queued", TableName.TENANT_COUNTS, "fairness_id", "priority"
    """Only where that is above 0, as is the next."""
    TENANT_OPEN = "tenant_open", TableName.TENANT_COUNTS, "fairness_id"
    # Counters: of the prompts and answers whose tokens are known, and of those tokens.
    TENANT_PROMPTS = "tenant_prompts", TableName.TENANT_COUNTS, "fairness_id"
    TENANT_PROMPT_TOKENS = "tenant_prompt_tokens", TableName.TENANT_COUNTS, "fairness_id"
    TENANT_ANSWERS = "tenant_answers", TableName.TENANT_COUNTS, "fairness_id"
    TENANT_ANSWER_TOKENS = "tenant_answer_tokens", TableName.TENANT_COUNTS, "fairness_id"
    TENANT_CACHED_TOKENS = "tenant_cached_tokens", TableName.TENANT_COUNTS, "fairness_id"
    TENANT_ROUTED = "tenant_routed", TableName.TENANT_COUNTS, "fairness_id"
    """Its requests that were sent to a pod. Unlike the outcomes, the EPP keeps this counter while a tenant is idle."""

    # The signals of TRAFFIC, for each model that callers ask for.
    MODEL_OUTCOMES = "model_outcomes", TableName.MODEL_COUNTS, "model_name", "priority", "outcome"
    MODEL_ERRORS = "model_errors", TableName.MODEL_COUNTS, "model_name", "priority", "error_code"
    MODEL_SCHEDULED = "model_scheduled", TableName.MODEL_COUNTS, "model_name", "priority"
    MODEL_UNFINISHED = "model_unfinished", TableName.MODEL_COUNTS, "model_name", "priority"
    MODEL_TOKENLESS = "model_tokenless", TableName.MODEL_COUNTS, "model_name", "priority"
    MODEL_UNCOUNTED = "model_uncounted", TableName.MODEL_COUNTS, "model_name", "priority"
    MODEL_OPEN = "model_open", TableName.MODEL_COUNTS, "model_name"

    TENANT_WAIT_P50 = "tenant_wait_p50", TableName.TENANT_WAITS, "fairness_id"
    TENANT_WAIT_P95 = "tenant_wait_p95", TableName.TENANT_WAITS, "fairness_id"
    TENANT_WAIT_BOUNDS = "tenant_wait_bounds", TableName.TENANT_WAITS, "le"
    """Present for each bucket of the histogram."""

    TENANT_TTFT_P50 = "tenant_ttft_p50", TableName.TENANT_TTFT, "fairness_id"
    TENANT_TTFT_P95 = "tenant_ttft_p95", TableName.TENANT_TTFT, "fairness_id"
    TENANT_TTFT_BOUNDS = "tenant_ttft_bounds", TableName.TENANT_TTFT, "le"

    TENANT_ENDED = "tenant_ended", TableName.TENANT_PAST, "fairness_id"
    """A counter of a tenant's requests, whatever became of them."""
    TENANT_POOL = "tenant_pool", TableName.TENANT_PAST, "name"
    """Present with the name of the EPP's pool, by which a pod that is long gone is known."""

    ENDPOINT_QUEUE = "endpoint_queue", TableName.ENDPOINTS, "model_server_endpoint", "model_server_pod"
    """Requests that wait inside an endpoint, as the EPP last saw. A build sets one of the two labels."""
    CYCLE_MEAN = "cycle_mean", TableName.ENDPOINTS, "priority"
    """Seconds that a dispatch cycle takes. Its priority is always empty, but captures store it."""

    # Each engine's own figures, not the EPP's. The instance tells its port.
    PORT_WAITING = "port_waiting", TableName.ENGINE, "instance", "engine", "dp_rank"
    PORT_RUNNING = "port_running", TableName.ENGINE, "instance", "engine", "dp_rank"
    PORT_KV = "port_kv", TableName.ENGINE, "instance", "engine", "dp_rank"
    # For a whole pod. Only earlier captures hold them.
    POD_WAITING = "waiting", TableName.ENGINE
    POD_RUNNING = "running", TableName.ENGINE
    POD_KV = "kv", TableName.ENGINE

    PICKS = "picks", TableName.ROUTING, "endpoint_name", "pod_name", "port"
    """Requests a second for which the EPP chose an endpoint. A build names the pod in one of two labels."""
    FAILED_PICKS = "failed_picks", TableName.ROUTING
    """Requests a second for which scheduling found no endpoint."""
    ENDPOINT_BACKLOG = "endpoint_backlog", TableName.ROUTING, "model_server_endpoint", "model_server_pod"
    """The mean of ENDPOINT_QUEUE over two minutes, only where that is above 0."""
    ENDPOINT_IN_FLIGHT = "endpoint_in_flight", TableName.ROUTING, "endpoint_name"
    """The mean over two minutes of the requests that the EPP has in flight on an endpoint."""
    POLL_ERRORS = "poll_errors", TableName.ROUTING
    """Fetches a second of a model server's metrics that failed."""
    EXTRACT_ERRORS = "extract_errors", TableName.ROUTING
    """Fetches a second that worked, but whose page lacked a metric that the EPP looked for."""
    ANSWER_RATE = "answer_rate", TableName.ROUTING
    """Answers a second, good or bad. The next five are parts of it, and are absent while 0."""
    TOKENLESS_RATE = "tokenless_rate", TableName.ROUTING
    UNCOUNTED_RATE = "uncounted_rate", TableName.ROUTING
    UNUSUAL_RATE = "unusual_rate", TableName.ROUTING
    """Those with no token count, beyond what is usual for their tenant and model."""
    QUICK_RATE = "quick_rate", TableName.ROUTING
    """Those that came too soon to hold a generated answer."""
    TOKENLESS_MODEL = "tokenless_model", TableName.ROUTING, "model_name"
    """Those of the busiest models that get next to no token counts."""
    PLUGIN_SECONDS = "plugin_seconds", TableName.ROUTING, "plugin_name"
    """The mean time of a call to one of the EPP's plugins, only where that is long."""
    DECISIONS = "decisions", TableName.ROUTING, "decision_type"
    """Requests a second, by the stages that they are sent through. A kind that was never chosen is absent."""
    READY_FALLS = "ready_falls", TableName.ROUTING
    """How often the count of endpoints fell in a quarter of an hour, only if it did several times."""

    SLOWER_ANSWERS = "slower_answers", TableName.SLOWING
    """How many times as long they take as at their best in the last hour, only where that is much."""
    SLOWER_FIRST_TOKENS = "slower_first_tokens", TableName.SLOWING

    WORK_FINISHED = "work_finished", TableName.WORK
    """Requests a second that an endpoint finished. The next five are what they add up to in a second."""
    WORK_PROMPT = "work_prompt", TableName.WORK
    WORK_OUTPUT = "work_output", TableName.WORK
    WORK_LATENCY = "work_latency", TableName.WORK
    WORK_PREFILL = "work_prefill", TableName.WORK
    WORK_DECODE = "work_decode", TableName.WORK
    WORK_FIRST_TOKEN = "work_first_token", TableName.WORK
    """For an engine that does not time its stages: the rates of the sum and of the count of two histograms."""
    WORK_FIRST_TOKENS = "work_first_tokens", TableName.WORK
    WORK_QUEUE = "work_queue", TableName.WORK
    WORK_DEQUEUED = "work_dequeued", TableName.WORK
    WORK_CACHED = "work_cached", TableName.WORK
    """Prompt tokens a second that were found in the prefix cache, and then those that were looked up."""
    WORK_LOOKED_UP = "work_looked_up", TableName.WORK
    WORK_UNEVENNESS = "work_unevenness", TableName.WORK
    """The variance of its running requests over their mean squared."""
    WORK_KV_CACHES = "work_kv_caches", TableName.WORK, "block_size", "num_gpu_blocks", "kv_cache_size_tokens"
    """Its labels give the size of an engine's KV cache."""
    WORK_KV_TOKENS = "work_kv_tokens", TableName.WORK
    """The same size, where an engine gives it as a number."""

    # One engine's own figures, as means over two minutes.
    SERVER_RUNNING = "server_running", TableName.SERVERS, "engine_type", "instance", "engine", "dp_rank", "model_name"
    SERVER_WAITING = "server_waiting", TableName.SERVERS, "engine_type", "instance", "engine", "dp_rank", "model_name"
    """Only where that is above 0."""
    SERVER_TOKEN_SECONDS = "server_token_seconds", TableName.SERVERS
    """A pod's mean time between tokens over two minutes."""
    SERVER_FINISHED = "server_finished", TableName.SERVERS, "port", "statuses"
    """Requests a second that ran to an end. The last label is set if the pod exports its HTTP statuses.

    The signals from here on are absent unless something is amiss.
    """
    SERVER_ERRORS = "server_errors", TableName.SERVERS, "port"
    """Those of them whose finish reason is an error."""
    SERVER_STATUSES = "server_statuses", TableName.SERVERS, "port", "status"
    """Requests a second that got a 4xx or a 5xx."""
    SERVER_STILL = "server_still", TableName.SERVERS, "instance", "engine"
    """Present for an engine that has worked on no token for over a minute, with the requests that it ran all along."""
    SERVER_KV = "server_kv", TableName.SERVERS
    """Its mean KV use, where that is high, or where an EPP of its namespace reads none."""
    SERVER_PREEMPTIONS = "server_preemptions", TableName.SERVERS
    SERVER_PAUSED = "server_paused", TableName.SERVERS
    """The mean of its paused requests, for an engine that does not count preemptions."""
    SERVER_TRANSFER_SECONDS = "server_transfer_seconds", TableName.SERVERS
    SERVER_TRANSFER_BYTES = "server_transfer_bytes", TableName.SERVERS
    """The mean size of those KV transfers."""
    SERVER_FAILED_TRANSFERS = "server_failed_transfers", TableName.SERVERS

    RELEASED = "released", TableName.DEMAND, "priority", "fairness_id"
    """The signals from here to CHUNK_SECONDS are counters. With an empty fairness ID, one is a whole band's."""
    RELEASED_WAIT = "released_wait", TableName.DEMAND, "priority", "fairness_id"
    ANSWERED = "answered", TableName.DEMAND, "priority", "fairness_id"
    ANSWERED_SECONDS = "answered_seconds", TableName.DEMAND, "priority", "fairness_id"
    METERED = "metered", TableName.DEMAND, "priority", "fairness_id"
    """Requests whose tokens were counted. A streamed answer need not report them."""
    METERED_INPUT = "metered_input", TableName.DEMAND, "priority", "fairness_id"
    METERED_OUTPUT = "metered_output", TableName.DEMAND, "priority", "fairness_id"
    METERED_CACHED = "metered_cached", TableName.DEMAND, "priority", "fairness_id"
    BEGUN = "begun", TableName.DEMAND, "priority", "fairness_id"
    """Streamed answers, and then the time to their first tokens."""
    BEGUN_SECONDS = "begun_seconds", TableName.DEMAND, "priority", "fairness_id"
    CHUNKS = "chunks", TableName.DEMAND, "priority", "fairness_id"
    CHUNK_SECONDS = "chunk_seconds", TableName.DEMAND, "priority", "fairness_id"
    STILL_QUEUED = "still_queued", TableName.DEMAND, "priority", "fairness_id"
    PROCESS_START = "process_start", TableName.DEMAND
    HANDLED = "handled", TableName.DEMAND
    """A counter of requests, and then of the time that they spent in the EPP before dispatch, its queue included."""
    HANDLED_SECONDS = "handled_seconds", TableName.DEMAND

    # Counters of a model server: gaps between tokens, and the seconds that they took.
    GAPS = "gaps", TableName.PACE
    GAP_SECONDS = "gap_seconds", TableName.PACE
    FINISHED = "finished", TableName.PACE
    FINISHED_INPUT = "finished_input", TableName.PACE
    FINISHED_OUTPUT = "finished_output", TableName.PACE
    LOOKED_UP = "looked_up", TableName.PACE
    """Tokens that were looked up in the prefix cache. The next are those that were found."""
    FOUND_CACHED = "found_cached", TableName.PACE
    STARTED = "started", TableName.PACE
    """First tokens. The next three are the seconds that requests spent up to them: in all, and in two stages."""
    STARTED_SECONDS = "started_seconds", TableName.PACE
    QUEUE_SECONDS = "queue_seconds", TableName.PACE
    TRANSFER_SECONDS = "transfer_seconds", TableName.PACE

    MATCHING_TENANT = "matching_tenant", TableName.FOUND_TENANTS, "fairness_id"
    """Present for each tenant that a search finds."""
    BUSY_TENANT = "busy_tenant", TableName.FOUND_TENANTS, "fairness_id"
    """Present for each of the few tenants that ask for most."""

    PRESENT = "present", TableName.PRESENCE, "name", "generation"
    """Present for each step in which an EPP was scraped, with its pool and the generation of its metrics' names."""

    SERVED_LATELY = "served_lately", TableName.SIGNS, "priority"
    """The signs are rough figures for each step of a long range. They only tell a review where to look."""
    REFUSED_LATELY = "refused_lately", TableName.SIGNS, "priority"
    GAVE_UP_LATELY = "gave_up_lately", TableName.SIGNS, "priority"
    FAILED_LATELY = "failed_lately", TableName.SIGNS, "priority"
    UNFINISHED_SO_FAR = "unfinished_so_far", TableName.SIGNS, "priority"
    TOKENLESS_SO_FAR = "tokenless_so_far", TableName.SIGNS, "priority"
    QUEUED_LATELY = "queued_lately", TableName.SIGNS, "priority"
    SHUT_OUT_LATELY = "shut_out_lately", TableName.SIGNS, "priority"
    ENGINE_WAITING_LATELY = "engine_waiting_lately", TableName.SIGNS
    UNEVEN_PACE = "uneven_pace", TableName.SIGNS
    """Present where one of a workload's model servers is much slower than another. Its pod is how their names start."""

    TALLY_SENT = "tally_sent", TableName.TALLY
    """An EPP's counts at its last scrape in a step. While they agree, every request has had a whole answer."""
    TALLY_ANSWERED = "tally_answered", TableName.TALLY
    TALLY_OPEN = "tally_open", TableName.TALLY
    TALLY_METERED = "tally_metered", TableName.TALLY
    TALLY_RESETS = "tally_resets", TableName.TALLY
    """How many of its counters began again in the step."""

    ENGINE_WAIT_SECONDS = "engine_wait_seconds", TableName.ENGINE_WAITS, "name"
    """The time that a pool's requests waited inside model servers during a step. It has no pod."""


NO_LONGER_ASKED = frozenset({Signal.POD_WAITING, Signal.POD_RUNNING, Signal.POD_KV, Signal.WAIT_P99, Signal.TTFT_P95})
"""Only earlier captures hold these, and they have no PromQL."""
BY_NAME = {signal.value: signal for signal in Signal}
"""For names that come from outside: an answer of Prometheus, or a capture."""
