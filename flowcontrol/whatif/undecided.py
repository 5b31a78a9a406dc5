"""The questions that a forecast cannot answer, since its answer would rest on an assumption that flatters it."""

import math
from collections.abc import Iterable

from flowcontrol import words
from flowcontrol.diagnosis.goals import Goal
from flowcontrol.epp.config.model import Config
from flowcontrol.forecast import holding
from flowcontrol.forecast.workload import Workload
from flowcontrol.whatif.estimate import Changes, Estimate

_LOAD_TEST = (
    "Load-test one pod, and state how many it runs at once: in the panel's traffic, or as slots in a workload file, "
    "where engine takes the test's results too. Or go there in small steps, and watch the latency."
)
_TEST_SECONDS = 180


class CannotTell(Exception):
    """The message is whole sentences: why, and what to measure."""


def about_traffic(estimate: Estimate, changes: Changes) -> str:
    """Why no forecast describes the pool, whatever its config. Empty if nothing speaks against one."""
    if estimate.has_prefill_pods and not estimate.prefill_endpoints:
        return (
            "The pool prefills and decodes on separate pods, and a forecast needs Ready pods and timings of both. "
            "Scrape the model servers of each role."
        )
    if code := estimate.misleading_finding:
        return f"The pool has the finding {code}, which no forecast models. Mend that first."
    if estimate.guesses_service and not (
        changes.load_test or changes.service_seconds.keys() >= estimate.demands.keys()
    ):
        return (
            "No series tells how long the pool's requests run. "
            "Scrape the EPP's request durations, or state the service times yourself."
        )
    return ""


def about_limits(current: Config, candidate: Config, workload: Workload) -> str:
    """Why a candidate that lets more into a pod than today cannot be judged on slots that were only estimated."""
    if workload.seen_running is None:
        return ""
    before, after = _limits(current), _limits(candidate)
    if "requests" in after:
        if after["requests"] <= max(workload.slots, before.get("requests", 0)):
            return ""
        more = f"{words.count(int(after['requests']), 'request')} into a pod at once"
    elif any(after.get(name, math.inf) > limit for name, limit in before.items()):
        more = "more requests into a pod at once than today"
    else:
        return ""
    return f"The candidate lets {more}, but {_seen(workload.seen_running)}. {_LOAD_TEST}"


def about_goals(goals: Iterable[Goal], workload: Workload) -> str:
    """Why a goal cannot be judged: on fixed slots, no load changes the time between tokens."""
    of_gaps = [goal for goal in goals if goal.measure.startswith("itl") and goal.priority in workload.priorities]
    if not of_gaps or workload.engine:
        return ""
    return (
        f"Priority {of_gaps[0].priority} has a goal for inter-token latency, which only a fitted engine gives. "
        "Scrape the model servers, or load-test one and give the results to the panel or as a workload's engine."
    )


def about_load(config: Config, workload: Workload) -> str:
    """Why goals that are met on fixed slots may yet be missed: the pods would be far fuller than they were seen."""
    if workload.seen_running is None:
        return ""
    batch = holding.batch(config, workload)
    each_runs = min(batch, holding.running(workload, batch, kept={}) / workload.endpoints)
    if each_runs <= holding.known_batch(workload):
        return ""
    return (
        f"Each pod would run {each_runs:,.0f} requests at once, but {_seen(workload.seen_running)}, "
        f"and the simulated pods do not slow down as real ones do. {_LOAD_TEST}"
    )


def how_to_settle(config: Config, workload: Workload) -> str:
    """The load test that would replace a range with a figure: one pod, under its share of the peak."""
    if not workload.has_doubt:
        return "Chance alone moves it that far, so leave more room, or give a longer workload."
    lengths = workload.mean_lengths()
    rate = holding.peak_rate(workload) / workload.endpoints
    flags = [f"--max-concurrency {holding.batch(config, workload):.0f}"]
    if rate and not workload.clients:
        flags += [f"--request-rate {rate:.3g}", f"--num-prompts {math.ceil(rate * _TEST_SECONDS)}"]
    if lengths.output:
        flags += [f"--random-input-len {lengths.prefilled:.0f}", f"--random-output-len {lengths.output:.0f}"]
    target = "one decode pod with its prefill pods" if workload.prefill_endpoints else "one pod"
    return (
        f"To settle it, load-test {target} at its share of the peak: "
        f"vllm bench serve --dataset-name random {' '.join(flags)} --save-result"
    )


def _seen(running: float) -> str:
    return f"the pods were seen to run only {math.ceil(running):,}"


def _limits(config: Config) -> dict[str, float]:
    """The figures at which the EPP stops filling an endpoint, by what they count."""
    found: dict[str, float] = {}
    if not config.gate:
        return found
    if counter := config.detector.concurrency:
        if counter.concurrency_mode != "tokens":
            found["requests"] = counter.max_concurrency
        if counter.concurrency_mode != "requests":
            found["tokens"] = counter.max_token_concurrency
    if scorer := config.detector.utilization:
        found["waiting"] = scorer.queue_depth_threshold
        found["kv cache"] = scorer.kv_cache_util_threshold
    return found
