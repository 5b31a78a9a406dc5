"""Diagnoses about answers that come too slowly, whatever the cause. A closer look at the pool measures them."""

from flowcontrol import words
from flowcontrol.diagnosis import goals, remedies
from flowcontrol.diagnosis.causes import Miss, Slowdown, Stage
from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.diagnosis.findings import Diagnosis, Effect, Since
from flowcontrol.diagnosis.goals import SHARE_ALLOWED_OVER
from flowcontrol.diagnosis.rule import Topic, rule
from flowcontrol.diagnosis.slices import Slice
from flowcontrol.prometheus.names import Signal

_SLOWING = (
    *(Effect.SLOW_STAGE, Effect.SLOW_POD, Effect.POD_DOES_NO_WORK),
    *(Effect.GATE_SHUT, Effect.GATE_STUCK_OPEN, Effect.LONG_WAITS),
)
_PLACES: dict[Stage, str] = {
    "gateway": "between the gateway and the engines",
    "epp": "in the EPP itself",
    "queue": "in the EPP's queue",
    "engine-queue": "in the engines' queues",
    "prefill": "in prefill",
    "transfer": "in KV transfers",
    "decode": "in decode",
    "engines": "after dispatch",
}
_STEPS: dict[Stage, str] = {
    "gateway": "The engines' own times do not show it. Look at the gateway, any sidecar and the network for buffering "
    "or a lack of CPU, and at the CPU of the EPP, which every chunk passes through.",
    "epp": "Check whether the EPP is short of CPU, and read its log for a plugin that waits.",
    "queue": "Try higher ceilings or more endpoints in the what-if panel.",
    "engine-queue": "Requests wait for a slot inside the engines. See on the Endpoints tab whether that is on all "
    "pods, and whether their KV cache or their adapters' slots are full.",
    "prefill": "On the Endpoints tab, compare the pods' prefill times and prefix-cache hits with an earlier hour.",
    "transfer": "Check the transport between the prefill and decode pods.",
    "decode": "On the Endpoints tab, compare the pods' inter-token latency with an earlier hour. Look for what "
    "changed then: an image, its arguments, throttled GPUs, or a new kind of request.",
    "engines": "Have Prometheus scrape the model servers, which tells their queue, prefill and decode apart.",
}


@rule(
    "slower-than-usual",
    Topic.LATENCY,
    past="Answers were slower than the baseline.",
    effects=[Effect.SLOWER_THAN_USUAL],
    caused_by=_SLOWING,
)
def slower_than_usual(pool: RuleContext) -> Diagnosis | None:
    slowdown = pool.why.slowdown
    if slowdown is None or _has_a_goal_for(pool, slowdown):
        return None
    what = "Time to first token" if slowdown.measure == "first-token" else "Inter-token latency"
    where = "".join(f", {_whose(each)}" for each in slowdown.slices)
    remedy = remedies.for_known_slowing(pool) or remedies.Remedy(_STEPS[slowdown.stage])
    return Diagnosis(
        severity="warning",
        summary=f"{what} is {words.duration(slowdown.now)}, from {words.duration(slowdown.before)}, and the load "
        f"does not explain it. Most of the added time is {_PLACES[slowdown.stage]}{where}.",
        step=remedy.step,
        since=Since(slowdown.began),
        bands=pool.all_bands,
        evidence=("Waits in the EPP's queue are left out.", *pool.engine_evidence),
        signals=(Signal.TTFT_MEAN if slowdown.measure == "first-token" else Signal.SERVER_TOKEN_SECONDS,),
        command=remedy.command,
        caution=remedy.caution,
        step_yields=True,
    )


def _has_a_goal_for(pool: RuleContext, slowdown: Slowdown) -> bool:
    """Whether the top band says how slow that time may be, which is then what counts."""
    start = "ttft" if slowdown.measure == "first-token" else "itl"
    stated = goals.of_objectives(pool.setup.binding.bound).goals
    return any(goal.priority == pool.top_priority and goal.measure.startswith(start) for goal in stated)


def _whose(part: Slice) -> str:
    if part.kind == "role":
        return f"on the {part.names[0]} pods"
    return f"{'for' if part.kind == 'tenant' else 'on'} {part.title}"


@rule("goal-missed", Topic.LATENCY, past="A band missed its goal.", caused_by=[*_SLOWING, Effect.SLOWER_THAN_USUAL])
def goal_missed(pool: RuleContext) -> Diagnosis | None:
    if not pool.why.misses:
        return None
    first = pool.why.misses[0]
    where = f" Most of that time is {_PLACES[first.stage]}." if first.stage else ""
    if first.stage and first.stage not in ("prefill", "decode"):
        step = _STEPS[first.stage]
    else:
        step = "Try the goal in the what-if panel, which finds the limit or the number of endpoints that meets it."
    return Diagnosis(
        severity="warning",
        summary=f"{_in_words(pool, first)}{where}",
        step=step,
        bands=tuple(dict.fromkeys(miss.goal.priority for miss in pool.why.misses)),
        evidence=tuple(_in_words(pool, miss) for miss in pool.why.misses[1:5]),
        signals=(Signal.ITL_MEAN if first.goal.measure.startswith("itl") else Signal.TTFT_MEAN,),
        step_yields=True,
    )


def _in_words(pool: RuleContext, miss: Miss) -> str:
    figure = f"it is {words.duration(miss.figure)}"
    if miss.goal.measure in SHARE_ALLOWED_OVER:
        figure = f"at least {words.share(miss.figure)} took longer"
    return words.sentence(f"{pool.name_bands([miss.goal.priority])} misses its goal, {miss.goal.text}: {figure}")
