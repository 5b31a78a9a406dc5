"""Diagnoses about priorities that never reach the EPP, or that reach the engine reversed."""

from flowcontrol import words
from flowcontrol.diagnosis import goals
from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.diagnosis.evidence import engines
from flowcontrol.diagnosis.findings import Diagnosis, Effect, Since
from flowcontrol.diagnosis.rule import Topic, rule
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.window import LIVE_SECONDS, LONGEST_SCRAPE_SECONDS
from pools.facts import ENGINE_LABEL, EXPERIMENTAL_GROUP, GOALS_ANNOTATION, ROUTER_GROUP, ModelPod, Objective

# With less traffic, or for less time, it may be chance that no request named an objective.
_STEADY_SECONDS = 120
_STEADY_PER_MINUTE = 10
_MOVE_TO_NEW_GROUP = (
    f"Install the InferenceObjective CRD of {ROUTER_GROUP}. Create the objectives again with apiVersion "
    f"{ROUTER_GROUP}/v1alpha2, those of every other pool too: with that CRD, any router that starts ignores the old "
    "group. Then restart this EPP, which looks for the CRD only at start."
)


@rule("priority-reversed", Topic.OBJECTIVES)
def priority_reversed(pool: RuleContext) -> Diagnosis | None:
    if not pool.propagates_priority or not any(objective.priority for objective in pool.setup.binding.bound):
        return None
    unlabelled = [pod for pod in pool.facts.pods or () if pod.endpoints and _is_unlabelled_vllm(pool, pod)]
    if not unlabelled:
        return None
    return Diagnosis(
        severity="warning",
        summary=f"propagatePriority is on, but vLLM in {words.listing(pod.name for pod in unlabelled)} is not labelled "
        "as such. If it schedules by priority, it serves the lowest band first.",
        step=f"Label those pods with {ENGINE_LABEL}: vllm, in their template.",
        bands=pool.all_bands,
        evidence=("vLLM serves lower numbers first, and the EPP negates a priority only for a pod with that label.",),
        command=pool.kubectl("get", "pods", "-L", ENGINE_LABEL, "-l", str(pool.facts.selector)),
    )


@rule("objective-ignored", Topic.OBJECTIVES, effects=[Effect.PRIORITY_LOST])
def objective_ignored(pool: RuleContext) -> Diagnosis | None:
    ignored = [each for each in pool.setup.binding.ignored if pool.happened(each.objective.created)]
    if pool.setup.replica is None:
        # Which group is read depends on the EPP, so with none in sight only a dangling reference is certain.
        ignored = [each for each in ignored if each.objective.link is None]
    if not ignored:
        return None
    first, why = ignored[0]
    names = tuple(each.objective.name for each in ignored)
    others = f" Also ignored: {words.listing(names[1:])}." if names[1:] else ""
    return Diagnosis(
        severity="warning",
        summary=f"Objective {first.name} {why}, so its requests run at priority 0.{others}",
        step=_how_to_bind(pool, first),
        since=Since(first.created),
        evidence=tuple(f"{each.name} (priority {each.priority or 0}) {reason}." for each, reason in ignored[:8]),
        command=pool.kubectl("get", f"inferenceobjectives.{first.group}", first.name, "-o", "yaml"),
        caution=pool.restart_caution if pool.setup.binding.reads_none and first.link else "",
        objectives=names,
    )


def _how_to_bind(pool: RuleContext, objective: Objective) -> str:
    group_read = pool.setup.binding.group
    if objective.link is None:
        return f"Point it at pool {pool.facts.name} in group {pool.facts.group}, or delete it."
    if pool.setup.binding.reads_none:
        return _how_to_be_read(pool)
    if objective.group != group_read:
        return f"Create the objectives again with apiVersion {group_read}/v1alpha2."
    return "Use poolRef, or move to a newer router."


def _how_to_be_read(pool: RuleContext) -> str:
    if pool.setup.binding.group == EXPERIMENTAL_GROUP:
        return _MOVE_TO_NEW_GROUP
    return (
        f"See that the objectives are in the group {ROUTER_GROUP}, then restart the EPP, which looks for their CRD "
        "only at start. If it still lacks their bands, read its log."
    )


@rule("objectives-unconfirmed", Topic.OBJECTIVES, effects=[Effect.PRIORITY_IN_DOUBT])
def objectives_unconfirmed(pool: RuleContext) -> Diagnosis | None:
    binding = pool.setup.binding
    if not binding.unconfirmed or not pool.readings.scraped:
        return None
    names = tuple(objective.name for objective in binding.unconfirmed)
    return Diagnosis(
        severity="info",
        summary=f"No request has had the priority of {words.listing(names)}. Either none names them, or this EPP is "
        f"one of the newest routers, which ignore the API group {binding.group}.",
        step=f"Send one request with the header {pool.setup.build.objective_header}: {names[0]}. If this finding is "
        f"still here a minute later, they are ignored, and this mends it. {_MOVE_TO_NEW_GROUP}",
        signals=(Signal.OUTCOMES, Signal.BANDS),
        caution=pool.restart_caution,
        objectives=names,
    )


@rule("goals-unreadable", Topic.AS_DESIGNED)
def goals_unreadable(pool: RuleContext) -> Diagnosis | None:
    faults = goals.of_objectives(pool.setup.binding.bound).faults
    if not faults:
        return None
    first, reason = faults[0]
    return Diagnosis(
        severity="info",
        summary=f"The goals of objective {first.name} cannot be read, so sizes and verdicts ignore them: {reason}.",
        step=f"Correct its annotation {GOALS_ANNOTATION}, as in ttft_p95=1s,lost=1%. Requests are not affected.",
        evidence=tuple(f"{each.name}: {reason}." for each, reason in faults[:8]),
        command=pool.kubectl("get", f"inferenceobjectives.{first.group}", first.name, "-o", "yaml"),
        objectives=tuple(each.name for each, _ in faults),
        explains_harm=False,
    )


@rule(
    "all-traffic-default-priority",
    Topic.AS_DESIGNED,
    caused_by=[Effect.PRIORITY_LOST],
    unless=[Effect.PRIORITY_IN_DOUBT],
)
def all_traffic_default_priority(pool: RuleContext) -> Diagnosis | None:
    if not _is_all_steadily_at_priority_zero(pool):
        return None
    unused = [
        objective.name
        for objective in pool.setup.binding.bound
        if objective.priority and (objective.created or 0) < pool.at - _STEADY_SECONDS
    ]
    if not unused:
        return None
    fills_the_window = pool.readings.traffic(LIVE_SECONDS).seconds > LIVE_SECONDS - LONGEST_SCRAPE_SECONDS
    first_seen = pool.readings.table(TableName.TRAFFIC).times[0]
    requests = words.count(pool.status.last_minute.band(0).left_queue, "request")
    return Diagnosis(
        severity="info",
        summary=f"All traffic arrives at priority 0; no request names {words.listing(unused)}.",
        step=f"Have each client, or the gateway, name its own objective in the header "
        f"{pool.setup.build.objective_header}: {' or '.join(unused[:3])}.",
        since=Since(None if fills_the_window else first_seen, earlier=True),
        bands=(0,),
        evidence=(f"{requests} in the last minute, all at priority 0.",),
        signals=(Signal.OUTCOMES,),
        objectives=tuple(unused),
    )


def _is_all_steadily_at_priority_zero(pool: RuleContext) -> bool:
    last_minute = pool.status.last_minute
    if last_minute.priorities != [0] or last_minute.band(0).left_queue < _STEADY_PER_MINUTE:
        return False
    whole_window = pool.readings.traffic(LIVE_SECONDS)
    if whole_window.priorities != [0] or whole_window.seconds < _STEADY_SECONDS - 1:
        return False
    minute_before = pool.readings.traffic(60, pool.at - 60)
    return minute_before.band(0).left_queue >= _STEADY_PER_MINUTE


def _is_unlabelled_vllm(pool: RuleContext, pod: ModelPod) -> bool:
    """Whether a pod runs vLLM without the label. For the sign, the EPP ignores engineLabelKey and defaultEngine."""
    if pod.engine_type is None or pod.engine_type.lower() == "vllm":
        return False
    if runs := engines.possible_engines(pool, pod):
        return runs[0] == "vllm"
    # An EPP that finds vLLM's metric names on every pod has told which engine they run.
    reads_all = bool(pool.reach) and not pool.reach[-1].unread
    extractor = pool.setup.extractor
    return reads_all and extractor.takes_for(pod) == "vllm" and "vllm" not in extractor.own_types
