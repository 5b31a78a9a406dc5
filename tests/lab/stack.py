"""Requests, one by one, through a gateway, an EPP and engines: the series of each, and what the callers got.

The EPP counts as the real one does in the recordings of `stack/`. A test says what befalls each request.
"""

import math
import random
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

EPP = "llm_d_epp_"
_BOUNDS = (0.025, 0.05, 0.1, 0.2, 0.4, 0.8, 1, 2, 4, 8, 15, 30, 60, math.inf)
_NAMES = {
    "running": ("vllm:num_requests_running", "sglang:num_running_reqs", "trtllm_num_requests_running"),
    "waiting": ("vllm:num_requests_waiting", "sglang:num_queue_reqs", "trtllm_num_requests_waiting"),
    "kv": ("vllm:kv_cache_usage_perc", "sglang:token_usage", "trtllm_kv_cache_utilization"),
    "whole": tuple(f"{prefix}e2e_request_latency_seconds" for prefix in ("vllm:", "sglang:", "trtllm_")),
    "first": tuple(f"{prefix}time_to_first_token_seconds" for prefix in ("vllm:", "sglang:", "trtllm_")),
    "prompt": tuple(f"{prefix}prompt_tokens_total" for prefix in ("vllm:", "sglang:", "trtllm_")),
    "output": tuple(f"{prefix}generation_tokens_total" for prefix in ("vllm:", "sglang:", "trtllm_")),
    "queue": ("vllm:request_queue_time_seconds", "sglang:queue_time_seconds", "trtllm_request_queue_time_seconds"),
    "prefill": ("vllm:request_prefill_time_seconds", None, "trtllm_request_prefill_time_seconds"),
    "decode": ("vllm:request_decode_time_seconds", None, "trtllm_request_decode_time_seconds"),
    "gaps": ("vllm:inter_token_latency_seconds", "sglang:inter_token_latency_seconds", None),
    "gap of a request": (None, None, "trtllm_time_per_output_token_seconds"),
    "looked up": ("vllm:prefix_cache_queries_total", None, None),
    "hits": ("vllm:prefix_cache_hits_total", "sglang:cached_tokens_total", "trtllm_prompt_cached_tokens_total"),
    "preempted": ("vllm:num_preemptions_total", "sglang:num_retracted_requests_total", None),
    "paused": (None, None, "trtllm_num_paused_requests"),
    "transfer": ("vllm:nixl_xfer_time_seconds", "sglang:kv_transfer_latency_ms", None),
    "failed transfers": ("vllm:nixl_num_failed_transfers_total", "sglang:num_transfer_failed_reqs_total", None),
}
_PROXIES = {"epp": ("qwen-epp-0", 9090), "gateway": ("envoy-0", 19001)}
ENGINES = ("vllm", "sglang", "trtllm")


class Caller(NamedTuple):
    tenant: str
    per_second: float
    priority: int = 100
    model: str = "qwen"
    asks_usage: bool = True
    since: float = -math.inf
    """In seconds from the change."""


@dataclass
class Request:
    """Its fields are those of a healthy request, until a test changes them."""

    caller: Caller
    second: float
    """From the change."""
    pod: int
    luck: float
    asks_usage: bool
    prompt: int = 800
    output: int = 100
    cached: float = 0.6
    in_epp: float = 0.001
    in_gateway: float = 0.005
    in_queue: float = 0.005
    transfer: float = 0
    prefill: float = 0.1
    gap: float = 0.02
    status: int = 200
    reaches_engine: bool = True
    gives_up_after: float = math.inf
    is_preempted: bool = False
    transfer_fails: bool = False


def changing(where=lambda request: True, **fields):
    """A fault that sets fields of some requests."""

    def fault(request):
        if where(request):
            vars(request).update(fields)

    return fault


@dataclass
class Stack:
    namespace: str
    fault: object = None
    """Changes each request that arrives after the change."""
    callers: tuple = (Caller("web", 4), Caller("agents", 2), Caller("digests", 2, priority=-10))
    engine: str = "vllm"
    pods: int = 4
    seconds_before: int = 420
    seconds_after: int = 240
    scrape_seconds: int = 10
    scrapes_engines: bool = True
    has_statuses: bool = True
    """TensorRT-LLM never has."""
    reports_cached: bool = True
    frozen: tuple = ()
    """The pods whose engine stops at the change."""
    kv_after: float = 0.3
    overrides: dict = field(default_factory=dict)
    """Series of the EPP by name and labels. Each is given the seconds from the change, and the series' own value."""
    of_gateway: dict = field(default_factory=dict)
    """Likewise."""
    endings: list = field(default_factory=list)
    """The time, the caller, and whether it was served, lost or mistaken."""

    def lost_share(self, end, **of_caller):
        """In the minute up to a time."""
        lately = (each for each in self.endings if end - 60 < each[0] <= end)
        own = [how for _, caller, how in lately if of_caller.items() <= caller._asdict().items()]
        return own.count("lost") / len(own)

    def lines(self, end):
        """OpenMetrics lines."""
        self._change = end - self.seconds_after
        start = self._change - self.seconds_before
        self._events = []
        chance = random.Random(self.namespace)
        for caller in self.callers:
            # The counters began well before the first scrape.
            at = max(start - 120, self._change + caller.since)
            while (at := at + chance.expovariate(caller.per_second)) < end:
                request = Request(
                    caller, at - self._change, chance.randrange(self.pods), chance.random(), caller.asks_usage
                )
                request.output = round(request.output * chance.uniform(0.4, 1.6))
                request.prefill *= chance.uniform(0.5, 1.5)
                if self.fault and request.second >= 0:
                    self.fault(request)
                self._send(request, at)
        for pod in range(self.pods):
            for name in ("running", "waiting", "prompt", "output", "preempted"):
                self._in_engine(0, pod, name, 0)
        yield from self._scrapes(start, end)

    def _add(self, at, target, name, labels, amount):
        self._events.append((at, target, name, labels, amount))

    def _observe(self, at, target, name, labels, seconds, events=1, has_buckets=False):
        self._add(at, target, f"{name}_sum", labels, seconds * events)
        self._add(at, target, f"{name}_count", labels, events)
        for bound in _BOUNDS if has_buckets else ():
            spelt = "+Inf" if bound == math.inf else bound
            self._add(at, target, f"{name}_bucket", f'{labels},le="{spelt}"', events * (seconds <= bound))

    def _in_engine(self, at, pod, name, amount, events=None):
        """With `events`, it is a histogram."""
        metric = _NAMES[name][ENGINES.index(self.engine)]
        if metric is None or (pod in self.frozen and at > self._change):
            return
        labels = 'model_name="qwen"' + (',is_streaming="true"' if (self.engine, name) == ("sglang", "first") else "")
        if events is None:
            self._add(at, pod, metric, labels, amount)
        else:
            amount *= 1000 if metric.endswith("_ms") else 1
            self._observe(at, pod, metric, labels, amount, events, has_buckets="gap" in name)

    def _send(self, request, at):
        caller = request.caller
        flow = f'fairness_id="{caller.tenant}",priority="{caller.priority}",model_name="{caller.model}"'
        sent = at + request.in_epp
        band = f'inference_pool="qwen",priority="{caller.priority}",outcome="Dispatched"'
        self._add(sent, "epp", f"{EPP}flow_control_requests_total", band, 1)
        waits = f"{EPP}flow_control_request_queue_duration_seconds"
        self._observe(sent, "epp", waits, f'{flow},outcome="Dispatched"', 0.0001)
        self._observe(sent, "epp", f"{EPP}request_processing_duration_seconds", "", request.in_epp)
        picked = f'status="success",endpoint_name="qwen-vllm-{request.pod}",port="8000"'
        self._add(sent, "epp", f"{EPP}scheduler_attempts_total", picked, 1)
        self._add(sent, "epp", f"{EPP}request_total", flow, 1)

        arrives = sent + request.in_gateway
        first = arrives + request.in_queue + request.transfer + request.prefill
        done = first + (request.output - 1) * request.gap
        if request.status != 200:
            first = done = arrives + 0.005
        if request.pod in self.frozen and done > self._change:
            done, request.gives_up_after = math.inf, min(request.gives_up_after, 30)
        ends = min(done, at + request.gives_up_after)
        self._add(sent, "epp", f"{EPP}request_running", flow, 1)
        self._add(ends, "epp", f"{EPP}request_running", flow, -1)
        if request.reaches_engine:
            self._run(request, arrives, first, done, ends)

        is_mistake = request.status == 400
        self.endings.append(
            (ends, caller, "mistaken" if is_mistake else "served" if (request.status, ends) == (200, done) else "lost")
        )
        if ends < done:
            return
        self._observe(done, "epp", f"{EPP}request_duration_seconds", flow, done - at, has_buckets=True)
        self._observe(
            done, "epp", f"{EPP}request_ttft_seconds", f'{flow},streaming="true"', first - at, has_buckets=True
        )
        if request.status != 200:
            return
        gaps = request.output - 1
        self._observe(done, "epp", f"{EPP}request_streaming_itl_seconds", flow, request.gap, gaps, has_buckets=True)
        if request.asks_usage:
            self._observe(done, "epp", f"{EPP}request_input_tokens", flow, request.prompt)
            self._observe(done, "epp", f"{EPP}request_output_tokens", flow, request.output)
            if self.reports_cached:
                self._observe(done, "epp", f"{EPP}request_cached_tokens", flow, request.prompt * request.cached)

    def _run(self, request, arrives, first, done, ends):
        pod = request.pod
        if self.has_statuses and self.engine == "vllm":
            labels = f'handler="/v1/chat/completions",method="POST",status="{request.status // 100}xx"'
            self._add(ends, pod, "http_requests_total", labels, 1)
        elif self.has_statuses and self.engine == "sglang":
            labels = f'endpoint="/v1/chat/completions",method="POST",status_code="{request.status}"'
            self._add(ends, pod, "sglang:http_responses_total", labels, 1)
        if request.status != 200:
            return
        begins = min(ends, first - request.prefill)
        for at, name, step in (
            (arrives, "waiting", 1),
            (begins, "waiting", -1),
            (begins, "running", 1),
            (ends, "running", -1),
        ):
            self._in_engine(at, pod, name, step)
        if ends < first:
            return
        # vLLM counts as it goes, SGLang only the gaps, and TensorRT-LLM nothing before a request ends.
        if self.engine == "trtllm" and ends < done:
            return
        counted = first if self.engine == "vllm" else ends
        self._in_engine(ends if self.engine == "trtllm" else first, pod, "first", first - arrives, 1)
        for name, amount in (("prompt", request.prompt), ("looked up", request.prompt), ("output", 1)):
            self._in_engine(counted, pod, name, amount)
        self._in_engine(counted, pod, "hits", request.prompt * request.cached)
        self._in_engine(first, pod, "preempted", int(request.is_preempted))
        if request.is_preempted:
            self._in_engine(first, pod, "paused", 1)
            self._in_engine(ends, pod, "paused", -1)
        if request.transfer:
            self._in_engine(first, pod, "transfer", request.transfer, 1)
            self._in_engine(first, pod, "failed transfers", int(request.transfer_fails))
        tokens = (ends - first) / request.gap / 4
        for part in range(1, 5):
            at = first + (ends - first) * part / 4 if math.isfinite(done) else math.inf
            self._in_engine(at, pod, "gaps", request.gap, tokens)
            self._in_engine(at if self.engine == "vllm" else ends, pod, "output", tokens)
        if ends == done:
            stages = {
                "whole": done - arrives,
                "queue": request.in_queue + request.transfer,
                "prefill": request.prefill,
                "decode": done - first,
                "gap of a request": request.gap,
            }
            for name, seconds in stages.items():
                self._in_engine(done, pod, name, seconds, 1)

    def _scrapes(self, start, end):
        events = sorted(self._events, key=lambda event: event[0], reverse=True)
        totals = defaultdict(Counter)
        running, waiting, kv = (_NAMES[name][ENGINES.index(self.engine)] for name in ("running", "waiting", "kv"))
        targets = ["epp", "gateway", *(range(self.pods) if self.scrapes_engines else ())]
        # Each target is scraped at a moment of its own, and the EPP's last scrape is just before the end.
        times = [
            (at - 1 - 1.7 * index % 8, each)
            for index, each in enumerate(targets)
            for at in range(int(end), int(start), -self.scrape_seconds)
        ]
        for at, target in sorted(times, key=lambda pair: pair[0]):
            while events and events[-1][0] <= at:
                _, where, name, labels, amount = events.pop()
                totals[where][name, labels] += amount
            use = self.kv_after if at > self._change else 0.3
            series = dict(totals[target])
            if target == "epp":
                means = {
                    name: sum(totals[pod][name, 'model_name="qwen"'] for pod in range(self.pods)) / self.pods
                    for name in (running, waiting)
                }
                series |= self._gauges(means[running], means[waiting], use)
            elif target != "gateway":
                series[kv, 'model_name="qwen"'] = use
            for key, value in {"epp": self.overrides, "gateway": self.of_gateway}.get(target, {}).items():
                series[key] = value(at - self._change, series.get(key, 0))
            pod, port = _PROXIES.get(target, (f"qwen-vllm-{target}", 8000))
            own = f'namespace="{self.namespace}",pod="{pod}",instance="{self.namespace}.{pod}:{port}"'
            for (name, labels), value in series.items():
                yield f"{name}{{{','.join(filter(None, [own, labels.strip(',')]))}}} {round(value, 6)} {at:.3f}\n"

    def _gauges(self, running, waiting, kv):
        gauges = {
            (f"{EPP}info", ""): 1,
            (f"{EPP}flow_control_pool_saturation", 'inference_pool="qwen",stage="effective"'): 0.3,
            (f"{EPP}ready_endpoints", 'name="qwen"'): self.pods,
            (f"{EPP}average_running_requests", 'name="qwen"'): running,
            (f"{EPP}average_queue_size", 'name="qwen"'): waiting,
            (f"{EPP}average_kv_cache_utilization", 'name="qwen"'): kv,
        }
        return gauges | {(f"{EPP}flow_control_queue_size", 'inference_pool="qwen",priority="100"'): 0}
