"""The diagnosis about priorities that the EPP passes on to vLLM with the wrong sign."""

from flowcontrol import words
from flowcontrol.findings import engine_types
from flowcontrol.findings.context import RuleContext
from flowcontrol.findings.model import Diagnosis
from flowcontrol.findings.rule import Topic, rule
from pools.facts import ENGINE_LABEL, ModelPod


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


def _is_unlabelled_vllm(pool: RuleContext, pod: ModelPod) -> bool:
    """For the sign, the EPP goes by neither engineLabelKey nor defaultEngine."""
    if pod.engine_type is None or pod.engine_type.lower() == "vllm":
        return False
    if runs := engine_types.possible(pool, pod):
        return runs[0] == "vllm"
    # An EPP that finds vLLM's metric names on every pod has told which engine they run.
    reads_all = bool(pool.reach) and not pool.reach[-1].unread
    extractor = pool.setup.extractor
    return reads_all and extractor.takes_for(pod) == "vllm" and "vllm" not in extractor.own_types
