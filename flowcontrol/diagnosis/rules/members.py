"""Diagnoses about which pods make up the pool: a part that is missing, or pods that belong elsewhere."""

from collections import Counter, defaultdict

from flowcontrol import words
from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.diagnosis.findings import Diagnosis, Effect, Since
from flowcontrol.diagnosis.rule import Topic, rule
from flowcontrol.epp.setup.scheduling import STAGES, Profiles
from flowcontrol.prometheus.names import Signal
from pools.endpoints import ROLE_LABEL
from pools.facts import OLD_PORTS_ANNOTATION, PORTS_ANNOTATION, ModelPod, ServedModel
from pools.objects.server import MODEL_LABEL

_WITHOUT_STAGE = {
    "decode": "requests go to pods that are meant for another stage",
    "prefill": "nothing is disaggregated and the decode pods do all the work",
    "encode": "the other pods encode multimodal input themselves",
}


@rule("stage-down", Topic.ENDPOINTS, past="One stage had no pod that served.", effects=[Effect.GATE_SHUT])
def stage_down(pool: RuleContext) -> Diagnosis | None:
    # A pool with no endpoint at all has a finding of its own.
    if not pool.facts.ready_endpoints:
        return None
    profiles = pool.profiles
    down = [stage for stage in STAGES if _is_called_for(pool, stage, profiles) and _is_down(pool, stage)]
    if not down:
        return None
    stage = down[0]
    pods = _pods_of(pool, stage)
    ignores_roles = profiles is not None and stage not in profiles.filtered_stages | profiles.names
    serves_nothing = stage == "decode" and not ignores_roles
    consequence = "the pool cannot serve" if serves_nothing else _WITHOUT_STAGE[stage]
    summary = f"The {stage} stage has no Ready pod that serves, so {consequence}."
    if others := down[1:]:
        summary += f" The same goes for {words.listing(others)}."
    step, command = _how_to_restore(pool, stage, pods)
    troubles = Counter(pod.trouble for pod in pods if pod.trouble).most_common(3)
    return Diagnosis(
        severity="critical" if serves_nothing else "warning",
        summary=summary,
        step=step,
        since=Since(_last_change(pods)),
        bands=pool.all_bands,
        evidence=(
            f"The selector picks {words.count(len(pods), 'pod')} whose {ROLE_LABEL} label fits {stage}.",
            *(f"{words.count(number, 'pod')}: {trouble}" for trouble, number in troubles),
        ),
        command=command,
        explains_harm=serves_nothing,
    )


def _pods_of(pool: RuleContext, stage: str) -> list[ModelPod]:
    if stage == "encode":
        return [pod for pod in pool.facts.pods or () if stage in pod.role.split("-")]
    return pool.pods_in(stage)


def _is_called_for(pool: RuleContext, stage: str, profiles: Profiles | None) -> bool:
    pods = [pod for pod in pool.facts.pods or () if not pod.terminating]
    if any(stage in pod.role.split("-") for pod in pods):
        return True
    if profiles is None:
        return False
    # Where no pod has a role, a profile of that name may pick its pods by another label.
    return stage in profiles.filtered_stages or (stage in profiles.names and any(pod.role for pod in pods))


def _is_down(pool: RuleContext, stage: str) -> bool:
    pods = _pods_of(pool, stage)
    return not any(pod.endpoints for pod in pods) and pool.happened(_last_change(pods))


def _last_change(pods: list[ModelPod]) -> float | None:
    return max((pod.ready_changed for pod in pods if pod.ready_changed), default=None)


def _how_to_restore(pool: RuleContext, stage: str, pods: list[ModelPod]) -> tuple[str, str]:
    """The step, and its command."""
    staying = [pod for pod in pods if not pod.terminating]
    if not staying:
        step = (
            f"Scale the {stage} pods up from zero, or check that they match the pool's selector "
            f"and have the label {ROLE_LABEL}={stage}."
        )
        return step, pool.kubectl("get", "pods", "--show-labels")
    first = max(staying, key=lambda pod: pod.ready)
    command = pool.kubectl("describe", "pod", first.name)
    if first.ready:
        return f"List {words.listing(pool.facts.target_ports)} in the active-ports annotation of {first.name}.", command
    reason = f" ({first.trouble})" if first.trouble else ""
    return f"Find why {first.name} is not Ready{reason}, starting with its events.", command


@rule("no-active-port", Topic.ENDPOINTS, past="Pods had no active port.")
def no_active_port(pool: RuleContext) -> Diagnosis | None:
    facts = pool.facts
    if not facts.ready_endpoints:
        return None
    ready = [pod for pod in facts.pods or () if pod.ready and not pod.terminating]
    unused = [pod.name for pod in ready if not pod.ports and pool.happened(pod.ready_changed)]
    if not unused:
        return None
    ports = words.listing(facts.target_ports, most=len(facts.target_ports))
    return Diagnosis(
        severity="warning",
        summary=f"The EPP sends nothing to {len(unused)} of {len(ready)} Ready pods, whose active-ports annotation "
        f"names no target port of the pool: {words.listing(unused)}.",
        step=f"Unless they were taken out on purpose, list in the annotation the ports that they serve on, of {ports}.",
        evidence=("An empty annotation turns every port off; only a pod without one has them all.",),
        command=pool.kubectl("get", "pod", unused[0], "-o", "jsonpath={.metadata.annotations}"),
    )


@rule("active-ports-ignored", Topic.ENDPOINTS)
def active_ports_ignored(pool: RuleContext) -> Diagnosis | None:
    pods = [pod for pod in pool.facts.pods or () if pod.ready and not pod.terminating and pod.off_by_old_annotation]
    if not pods or not pool.setup.capabilities.may_ignore_old_spellings:
        return None
    is_ignored = any(port in pod.ports for pod in pods for port in pod.off_by_old_annotation)
    lists_the_others = pool.readings.scraped and (pool.readings.value(Signal.KNOWN) or 0) == pool.facts.ready_endpoints
    if not is_ignored and lists_the_others:
        return None
    ports = words.listing(sorted({port for pod in pods for port in pod.off_by_old_annotation}))
    turned_off = f"port {ports} of {words.listing(pod.name for pod in pods)}"
    if is_ignored:
        summary = f"The EPP ignores the annotation {OLD_PORTS_ANNOTATION}, and may send requests to {turned_off}."
    else:
        summary = (
            f"Poolwatch cannot tell whether the EPP leaves out {turned_off}: "
            f"the newest routers ignore the annotation {OLD_PORTS_ANNOTATION}."
        )
    return Diagnosis(
        severity="warning" if is_ignored else "info",
        summary=summary,
        step=f"Give those pods the annotation {PORTS_ANNOTATION} with the same value, in their template.",
        signals=(Signal.KNOWN,),
        command=pool.kubectl("get", "pod", pods[0].name, "-o", "jsonpath={.metadata.annotations}"),
    )


@rule(
    "selector-mixes-models",
    Topic.ENDPOINTS,
    past="The pool took in pods of several models.",
    effects=[Effect.WRONG_MODEL],
)
def selector_mixes_models(pool: RuleContext) -> Diagnosis | None:
    facts = pool.facts
    if _filters_by_model(pool):
        return None
    models = facts.models if len(facts.models) > 1 else _models_by_series(pool) or facts.models
    mixture = _different_models(models) or _workloads_of_other_pools(pool)
    if not mixture:
        return None
    summary = f"The selector {facts.selector} takes in {mixture}, so requests can reach the wrong model."
    if facts.shares_pods_with:
        summary += f" It shares pods with pool {words.listing(facts.shares_pods_with)}."
    return Diagnosis(
        severity="warning",
        summary=summary,
        step=f"Narrow the selector with a label that only this pool's pods have, such as {MODEL_LABEL}. "
        "Make sure first that they all carry it.",
        bands=pool.all_bands,
        evidence=tuple(f"{model.name} is served by {words.listing(model.workloads)}." for model in models[:4]),
        command=pool.kubectl("get", "pods", "-l", str(facts.selector), "--show-labels"),
    )


def _filters_by_model(pool: RuleContext) -> bool:
    """Whether the EPP tells pods apart by their model, so that the pool may hold several."""
    plugins = pool.setup.config.plugins.values() if pool.setup.config else ()
    filters = [plugin for plugin in plugins if "filter" in plugin.type or "label" in plugin.type]
    return any("model" in plugin.type or MODEL_LABEL in str(plugin.written) for plugin in filters)


def _models_by_series(pool: RuleContext) -> tuple[ServedModel, ...]:
    """What the engines say that they serve. Empty if some pod serves several, which may overlap."""
    of_pod = defaultdict(set)
    for engine in pool.engines:
        if engine.model:
            of_pod[engine.pod].add(engine.model)
    if any(len(models) > 1 for models in of_pod.values()):
        return ()
    workloads = defaultdict(set)
    for pod, (model,) in of_pod.items():
        workloads[model].add(pod.workload or f"pod/{pod.name}")
    return tuple(ServedModel(model, tuple(sorted(owners))) for model, owners in sorted(workloads.items()))


def _different_models(models: tuple[ServedModel, ...]) -> str:
    workloads = {workload for model in models for workload in model.workloads}
    # One workload with two models is in the middle of an update, which no selector would mend.
    if len(models) < 2 or len(workloads) < 2:
        return ""
    return f"pods of {len(models)} models ({words.listing(model.name for model in models)})"


def _workloads_of_other_pools(pool: RuleContext) -> str:
    """A phrase on the workloads that by their names were made for another pool. Empty if there are none."""
    facts = pool.facts
    if not facts.shares_pods_with:
        return ""
    names = (facts.name, *facts.shares_pods_with)
    owners = {pod.workload: _named_after(pod.workload, names) for pod in facts.pods or () if pod.endpoints}
    own = {workload for workload, owner in owners.items() if owner == facts.name}
    foreign = {workload for workload, owner in owners.items() if owner not in ("", facts.name)}
    serve_one_model = any(own | foreign <= set(model.workloads) for model in facts.models)
    if not own or not foreign or serve_one_model:
        return ""
    return f"the pods of {words.listing(sorted(foreign))}, which by name are another pool's"


def _named_after(workload: str, pools: tuple[str, ...]) -> str:
    name = workload.partition("/")[2]
    return max((each for each in pools if f"{name}-".startswith(f"{each}-")), key=len, default="")
