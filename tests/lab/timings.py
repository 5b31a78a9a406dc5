"""Series of pods that time their requests, as OpenMetrics lines. The bounds are some of the real programs' own."""

import json
from collections import Counter
from dataclasses import dataclass, field

EPP_WAIT = (0.001, 0.01, 0.1, 0.5, 1, 2.5, 5, 10, 30, 60)
EPP_REQUEST = (0.05, 0.1, 0.2, 0.4, 1, 2, 3, 4, 5, 8, 10, 20, 60, 120)
VLLM_FIRST_TOKEN = (0.02, 0.1, 0.25, 0.5, 0.75, 1.0, 2.5, 5.0)
VLLM_STAGE = (0.3, 0.5, 1.0)
VLLM_GAP = (0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2)
SGLANG_FIRST_TOKEN = (0.1, 0.2, 0.4, 0.6, 0.8, 1, 2)
SGLANG_QUEUE = (0.0, 0.1, 0.2, 0.5, 1)
SGLANG_GAP = (0.01, 0.015, 0.025, 0.03, 0.04, 0.06, 0.1, 0.2)
_INTERVAL = 15
# Prometheus does not extrapolate a counter to below zero, which would bend the first rates.
_HEAD_START_SECONDS = 600


@dataclass
class Pod:
    """A scrape target whose counters grow steadily while it lives."""

    namespace: str
    name: str
    labels: dict = field(default_factory=dict)
    lives: tuple[int, int] = (0, 10**9)
    rates: Counter = field(default_factory=Counter)
    gauges: dict = field(default_factory=dict)

    def count(self, metric, per_second, **labels):
        self.rates[metric, tuple(labels.items())] += per_second
        return self

    def gauge(self, metric, value, **labels):
        self.gauges[metric, tuple(labels.items())] = value
        return self

    def time(self, histogram, bounds, events, **labels):
        """`events` says how many a second take each number of seconds. With no bounds, not even +Inf is kept."""
        for seconds, per_second in events.items():
            self.count(f"{histogram}_sum", seconds * per_second, **labels)
            self.count(f"{histogram}_count", per_second, **labels)
            for bound in () if bounds is None else (*bounds, "+Inf"):
                self.count(f"{histogram}_bucket", per_second * (seconds <= float(bound)), **labels, le=bound)
        return self

    def lines(self, start, seconds):
        target = {"namespace": self.namespace, "pod": self.name, "instance": f"{self.name}:8000"} | self.labels
        for second in range(self.lives[0], min(seconds, self.lives[1]) + 1, _INTERVAL):
            counters = {key: rate * (second + _HEAD_START_SECONDS) for key, rate in self.rates.items()}
            for (metric, labels), value in (self.gauges | counters).items():
                spelt = ",".join(f"{name}={json.dumps(str(text))}" for name, text in (target | dict(labels)).items())
                yield f"{metric}{{{spelt}}} {value} {start + second:.3f}\n"


def epp(namespace, name="qwen-epp-0", pool="qwen", **options):
    pod = Pod(namespace, name, **options)
    return pod.gauge("llm_d_epp_info", 1).gauge("llm_d_epp_ready_endpoints", 2, name=pool)


def waits(pod, priority, events, outcome="Dispatched"):
    histogram = "llm_d_epp_flow_control_request_queue_duration_seconds"
    return pod.time(histogram, EPP_WAIT, events, priority=priority, outcome=outcome)


def answers(pod, priority, per_second, seconds, first_token=None):
    """With no `first_token` they are not streamed, and the EPP gives their whole duration for it."""
    streaming = "true" if first_token else "false"
    first = {first_token or seconds: per_second}
    pod.time("llm_d_epp_request_ttft_seconds", EPP_REQUEST, first, priority=priority, streaming=streaming)
    return pod.time("llm_d_epp_request_duration_seconds", EPP_REQUEST, {seconds: per_second}, priority=priority)


def vllm(pod, requests=2, queue=0.1, prefill=0.2, gap=0.02, *, prefix="vllm:", bounds=lambda real: real, **labels):
    """Each request has 100 tokens of prompt and 50 of answer, and one in ten is preempted."""
    pod.gauge(f"{prefix}num_requests_waiting", 0, **labels)
    pod.time(f"{prefix}request_queue_time_seconds", bounds(VLLM_STAGE), {queue: requests}, **labels)
    pod.time(f"{prefix}request_prefill_time_seconds", bounds(VLLM_STAGE), {prefill: requests}, **labels)
    pod.time(f"{prefix}time_to_first_token_seconds", bounds(VLLM_FIRST_TOKEN), {queue + prefill: requests}, **labels)
    # Some releases export both names.
    for name in ("inter_token_latency_seconds", "time_per_output_token_seconds"):
        pod.time(prefix + name, bounds(VLLM_GAP), {gap: 50 * requests}, **labels)
    pod.count(f"{prefix}prompt_tokens_total", 100 * requests, **labels)
    pod.count(f"{prefix}generation_tokens_total", 50 * requests, **labels)
    return pod.count(f"{prefix}num_preemptions_total", requests / 10, **labels)


def speculating(pod, requests=2, gap=0.02, tokens_per_step=3):
    """A vLLM whose answers have 61 tokens, of which all but the first come several in a step."""
    pod.gauge("vllm:num_requests_waiting", 0)
    pod.time("vllm:request_prefill_time_seconds", VLLM_STAGE, {0.2: requests})
    pod.time("vllm:time_to_first_token_seconds", VLLM_FIRST_TOKEN, {0.3: requests})
    pod.time("vllm:inter_token_latency_seconds", VLLM_GAP, {gap * tokens_per_step: 60 / tokens_per_step * requests})
    return pod.count("vllm:generation_tokens_total", 61 * requests)


def sglang(pod, requests=2, queue=0.1, prefill=0.2, gap=0.02, *, marks_streamed=True):
    """As `vllm`, on two GPUs whose schedulers both report the same. Half of its answers are not streamed."""
    for rank in (0, 1):
        pod.gauge("sglang:num_queue_reqs", 0, tp_rank=rank)
        pod.time("sglang:queue_time_seconds", SGLANG_QUEUE, {queue: requests}, tp_rank=rank)
        pod.count("sglang:num_retracted_requests_total", requests / 10, tp_rank=rank)
    for streaming, later_tokens in (("true", 0), ("false", 49)):
        labels = {"is_streaming": streaming} if marks_streamed else {}
        events = {queue + prefill + later_tokens * gap: requests / 2}
        pod.time("sglang:time_to_first_token_seconds", SGLANG_FIRST_TOKEN, events, **labels)
    pod.time("sglang:inter_token_latency_seconds", SGLANG_GAP, {gap: 50 * requests})
    for streaming in ("true", "false"):
        pod.count("sglang:prompt_tokens_total", 50 * requests, is_streaming=streaming)
        pod.count("sglang:generation_tokens_total", 25 * requests, is_streaming=streaming)
    return pod
