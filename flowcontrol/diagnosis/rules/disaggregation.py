"""Diagnoses about pools whose prefill and decode run on different pods."""

from statistics import fmean

from flowcontrol import words
from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.diagnosis.evidence import spread
from flowcontrol.diagnosis.findings import Diagnosis, Effect
from flowcontrol.diagnosis.rule import Topic, rule
from flowcontrol.prometheus.names import Signal
from flowcontrol.prometheus.promql import RATE_SECONDS
from pools.facts import ModelPod

_SLOW_SECONDS = 0.5
# RDMA moves ten times as much. A long transfer that is faster than this is only of a long prompt.
_SLOW_BYTES_PER_SECOND = 2e9
_SLOW_SECONDS_OF_ANY_SIZE = 1.0
_LEAST_FAILURES = 3
_LEAST_FAILED_SHARE = 0.01
_LEAST_REQUESTS = 20
# A decider may rightly find no prompt long enough for some minutes.
_LEAST_EPP_AGE_SECONDS = 600
_PREFIX_DECIDER = "prefix-based-pd-decider"
_CHECK_TRANSPORT = (
    "Check the transport between the prefill and decode pods: their logs say whether NIXL uses RDMA or has fallen "
    "back to TCP. Look at the nodes' RDMA devices and the pods' UCX settings. More pods would not help."
)


@rule("kv-transfer-failing", Topic.WORK, past="KV transfers failed.", effects=[Effect.REQUESTS_FAIL, Effect.SLOW_STAGE])
def kv_transfer_failing(pool: RuleContext) -> Diagnosis | None:
    failures = pool.of_pods(Signal.SERVER_FAILED_TRANSFERS)
    total = sum(failures.values())
    requests = sum(port.answered for port in pool.ports if port.pod in {pod.name for pod in failures})
    if total < max(_LEAST_FAILURES / RATE_SECONDS, _LEAST_FAILED_SHARE * requests):
        return None
    worst_first = sorted(failures, key=lambda pod: -failures[pod])
    return Diagnosis(
        severity="warning",
        summary=f"{words.count(60 * total, 'KV transfer')} a minute fail, on {_names(pool, worst_first)}. "
        "Each such request fails, or is prefilled again on its decode pod.",
        step=f"Read the log of {worst_first[0].name} for the transfer's error and the prefill pod that it names. "
        "A prefill pod that restarted, or a broken link between two nodes, is the usual cause.",
        bands=pool.all_bands,
        signals=(Signal.SERVER_FAILED_TRANSFERS,),
        command=pool.kubectl("logs", worst_first[0].name, "--all-containers", "--tail=200"),
    )


@rule(
    "kv-transfer-slow",
    Topic.WORK,
    past="KV transfers were slow.",
    effects=[Effect.SLOW_STAGE, Effect.GATE_SHUT, Effect.CAPACITY_UNUSED],
)
def kv_transfer_slow(pool: RuleContext) -> Diagnosis | None:
    seconds = pool.of_pods(Signal.SERVER_TRANSFER_SECONDS)
    sizes = pool.of_pods(Signal.SERVER_TRANSFER_BYTES) if seconds else {}
    slow = sorted((pod for pod in seconds if _is_slow(seconds[pod], sizes.get(pod))), key=lambda pod: -seconds[pod])
    if not slow:
        return None
    speeds = [sizes[pod] / seconds[pod] for pod in slow if pod in sizes]
    speed = f", at {words.size(fmean(speeds))}/s" if speeds else ""
    return Diagnosis(
        severity="warning",
        summary=f"KV transfers take {words.duration(fmean(seconds[pod] for pod in slow))} each{speed}, on "
        f"{_names(pool, slow)}. Requests wait in the decode pods for their blocks.",
        step=_CHECK_TRANSPORT,
        bands=pool.all_bands,
        evidence=pool.engine_evidence,
        signals=(Signal.SERVER_TRANSFER_SECONDS, Signal.SERVER_TRANSFER_BYTES),
        command=pool.kubectl("logs", slow[0].name, "--all-containers", "--tail=200"),
    )


def _is_slow(seconds: float, size: float | None) -> bool:
    if size is None:
        return seconds >= _SLOW_SECONDS_OF_ANY_SIZE
    return seconds >= _SLOW_SECONDS and size / seconds < _SLOW_BYTES_PER_SECOND


def _names(pool: RuleContext, pods: list[ModelPod]) -> str:
    peers = [pod for pod in pool.pods_in(None) if pod.endpoints and pod.role == pods[0].role]
    is_every = len(peers) > 1 and set(peers) == set(pods)
    return f"every {pods[0].role or 'decode'} pod" if is_every else words.listing(pod.name for pod in pods)


@rule("prefill-unused", Topic.CONFIG, unless=[Effect.POD_DOES_NO_WORK, Effect.UNREAD_ENDPOINTS])
def prefill_unused(pool: RuleContext) -> Diagnosis | None:
    if not pool.facts.has_prefill_pods or pool.readings.traffic(RATE_SECONDS).dispatched < _LEAST_REQUESTS:
        return None
    pods = {pod.name for group in spread.groups(pool) for pod in group if pod.role == "prefill"}
    ports = [port for port in pool.ports if port.role == "prefill"]
    if not pods or any(port.answered for port in ports):
        return None
    decisions = {kind: rate for (kind,), rate in pool.routing(Signal.DECISIONS).items()}
    split = [rate for kind, rate in decisions.items() if "prefill" in kind]
    step = _why_unused(pool, split, is_known=bool(decisions), are_idle=bool(ports))
    if not step:
        return None
    is_config = not any(split)
    return Diagnosis(
        severity="warning",
        summary=f"No request reaches the {words.count(len(pods), 'prefill pod')}, so the decode pods do all the work.",
        step=step,
        bands=pool.all_bands,
        evidence=tuple(f"The EPP chooses {kind} for {words.rate(rate)}." for kind, rate in sorted(decisions.items())),
        signals=(Signal.DECISIONS, Signal.SERVER_FINISHED),
        command=pool.kubectl.edit_config() if is_config else pool.kubectl.list_pods(),
        caution=pool.edit_caution if is_config else "",
    )


def _why_unused(pool: RuleContext, split: list[float], *, is_known: bool, are_idle: bool) -> str:
    """The step. It is empty if the prompts may only have been short of late, or nothing shows the pods idle."""
    if sum(split) * RATE_SECONDS >= _LEAST_REQUESTS and are_idle:
        return (
            "The EPP does choose a prefill pod. Check that the decode pods run the routing sidecar, and that the "
            "pool's targetPorts lead to it and not straight to the engine."
        )
    if split or not (is_known or are_idle):
        return ""
    config = pool.setup.valid_config
    plugins = config.plugins.values() if config and pool.setup.text else ()
    decider = next((plugin for plugin in plugins if plugin.type == _PREFIX_DECIDER), None)
    if decider and not decider.written.get("nonCachedTokens"):
        return f"Set nonCachedTokens on {decider.name}: without it, or at 0, the decider never chooses prefill."
    if pool.profiles and "prefill" not in pool.profiles.names | pool.profiles.filtered_stages:
        return "Give the EPP a prefill profile and a disagg-profile-handler, or take the prefill pods out."
    started = pool.since_epp_start.time
    if not is_known or started is None or pool.at - started < _LEAST_EPP_AGE_SECONDS:
        return ""
    return (
        "The EPP has never chosen prefill since it started. Check that the profile handler names a prefill decider, "
        "and lower that decider's threshold. If prompts are just short, take the prefill pods out."
    )
