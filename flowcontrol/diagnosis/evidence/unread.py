"""Why the EPP cannot read some of its endpoints. No series names them, but their number can be matched with pods."""

from typing import NamedTuple

from flowcontrol import words
from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.diagnosis.evidence.engines import has_unread_series, possible_engines
from flowcontrol.prometheus.names import Signal
from pools.facts import ENGINE_TYPES, OLD_ENGINE_LABEL, OLD_PORTS_ANNOTATION, PORTS_ANNOTATION, ModelPod

_TRITONS_METRICS = "Triton serves them on a port of their own, 8002 by default."
_UNUSUAL_METRICS = {
    "trtllm-serve": "trtllm-serve has them at /prometheus/metrics.",
    "triton-tensorrt-llm": _TRITONS_METRICS,
    "triton": _TRITONS_METRICS,
}


class Cause(NamedTuple):
    because: str
    """A sentence for the summary."""
    step: str
    command: str


def find_cause(pool: RuleContext, unread: float) -> Cause | None:
    """Why that many endpoints are unread; None if nothing in view explains it."""
    ready = [pod for pod in pool.facts.pods or () if pod.endpoints]
    for explain in (_ignored_ports, _foreign_pods, _other_port, _engine_label, _extraction, _silent_pods):
        if cause := explain(pool, ready, unread):
            return cause
    return None


def where_metrics_are(pool: RuleContext) -> str:
    """A sentence, with a space after it, on an engine that has no /metrics on its serving port. Empty if all do."""
    engines = (engine for pod in pool.facts.pods or () for engine in possible_engines(pool, pod)[:1])
    return next((f"{_UNUSUAL_METRICS[engine]} " for engine in engines if engine in _UNUSUAL_METRICS), "")


def _account_for(suspects: list[ModelPod], unread: float) -> bool:
    return bool(suspects) and sum(pod.endpoints for pod in suspects) == unread


def _names(pods: list[ModelPod]) -> str:
    return words.listing(pod.name for pod in pods)


def _scraped_ports(pool: RuleContext, pod: ModelPod) -> set[int]:
    return {engine.port for engine in pool.engines if engine.pod.name == pod.name and engine.port}


def _has_engine(pool: RuleContext, pod: ModelPod) -> bool:
    return any(engine.pod.name == pod.name for engine in pool.engines)


def _shows_a_target_port(pool: RuleContext, pod: ModelPod) -> bool:
    return not {*(pod.declared_ports or ()), *_scraped_ports(pool, pod)}.isdisjoint(pod.ports)


def _foreign_pods(pool: RuleContext, ready: list[ModelPod], unread: float) -> Cause | None:
    """Pods of another workload and image, which show no sign of being model servers."""
    servers = [pod for pod in ready if _has_engine(pool, pod)] or [
        pod for pod in ready if _shows_a_target_port(pool, pod)
    ]
    server_images = {image for pod in servers for image in pod.images[:1]}
    server_workloads = {pod.workload for pod in servers if pod.workload}
    foreign = [
        pod
        for pod in ready
        if pod not in servers and pod.workload not in server_workloads and server_images.isdisjoint(pod.images)
        if not has_unread_series(pool, pod)
    ]
    if not servers or not _account_for(foreign, unread):
        return None
    owners = words.listing(dict.fromkeys(pod.workload or f"pod {pod.name}" for pod in foreign))
    return Cause(
        f"The selector takes in {words.count(len(foreign), 'pod')} of {owners}, with no sign of a model server.",
        f"Narrow the pool's selector ({pool.facts.selector}) so that it leaves out {owners}, or relabel those pods.",
        pool.kubectl("get", "pods", "--show-labels", "-l", str(pool.facts.selector)),
    )


def _other_port(pool: RuleContext, ready: list[ModelPod], unread: float) -> Cause | None:
    """Pods whose containers, or whose own series, show other ports than the pool's."""
    serves_on = {pod: _scraped_ports(pool, pod) or set(pod.declared_ports or ()) for pod in ready}
    unserved = {pod: set(pod.ports) - serves_on[pod] - set(pod.declared_ports or ()) for pod in ready}
    astray = [pod for pod in ready if serves_on[pod] and unserved[pod]]
    if not astray or sum(len(unserved[pod]) for pod in astray) != unread:
        return None
    wanted = words.listing(sorted({port for pod in astray for port in unserved[pod]}), 8)
    actual = words.listing(sorted({port for pod in astray for port in serves_on[pod]}), 8)
    if len(astray) == len(ready):
        return Cause(
            f"The pods serve on port {actual}, but the pool's targetPorts name {wanted}.",
            f"Set the pool's targetPorts to the port that the model servers listen on ({actual}), "
            f"or have them listen on {wanted}.",
            pool.kubectl("describe", "pod", astray[0].name),
        )
    subject = f"Pod {_names(astray)} serves" if len(astray) == 1 else f"Pods {_names(astray)} serve"
    return Cause(
        f"{subject} on port {actual}, not on the target port {wanted}.",
        f"Have {_names(astray)} listen on port {wanted} like the other pods, or take it out of the pool.",
        pool.kubectl("describe", "pod", astray[0].name),
    )


def _errors(pool: RuleContext, signal: Signal) -> float:
    return sum(pool.routing(signal).values())


def _ignored_ports(pool: RuleContext, ready: list[ModelPod], unread: float) -> Cause | None:
    """Ports that are endpoints only because the EPP ignores the annotation which turns them off."""
    if sum(port in pod.ports for pod in ready for port in pod.off_by_old_annotation) != unread:
        return None
    return Cause(
        f"It ignores the annotation {OLD_PORTS_ANNOTATION}, which turns as many ports off.",
        f"Give the pods that have it the annotation {PORTS_ANNOTATION} with the same value, in their template.",
        pool.kubectl.list_pods(),
    )


def _is_mistaken(pool: RuleContext, pod: ModelPod) -> bool:
    extractor = pool.setup.extractor
    runs = possible_engines(pool, pod)
    taken_for = extractor.takes_for(pod)
    # The config's own mapping may hold any engine's names, whatever it is called.
    return bool(runs) and taken_for is not None and taken_for not in (*runs, *extractor.own_types)


def _engine_label(pool: RuleContext, ready: list[ModelPod], unread: float) -> Cause | None:
    """Pods that run another engine than the EPP takes them for."""
    if _errors(pool, Signal.POLL_ERRORS) > _errors(pool, Signal.EXTRACT_ERRORS):
        return None
    mistaken = [pod for pod in ready if _is_mistaken(pool, pod)]
    if not _account_for(mistaken, unread):
        return None
    extractor = pool.setup.extractor
    first = mistaken[0]
    actual = possible_engines(pool, first)[0]
    if named := extractor.named_by(first):
        labelled = f"are labelled {named}"
    elif OLD_ENGINE_LABEL in dict(first.engine_labels) and pool.setup.capabilities.may_ignore_old_spellings:
        labelled = f"have only the label {OLD_ENGINE_LABEL}, which the newest routers ignore"
    else:
        labelled = f"have no {extractor.label} label that names it"
    step = (
        f"Label the pods of {first.workload or _names(mistaken)} with {extractor.label}: {actual}, in their template."
    )
    if not extractor.surely_knows(actual):
        step += f" {_mapping_step(actual)}"
    return Cause(
        f"They run {actual} but {labelled}, so the EPP looks for the metric names of {extractor.takes_for(first)}.",
        step,
        pool.kubectl("get", "pods", "-L", extractor.label, "-l", str(pool.facts.selector)),
    )


def _mapping_step(engine: str) -> str:
    return f"This EPP may not know {engine}: if so, add its metric names to engineConfigs."


def _extraction(pool: RuleContext, ready: list[ModelPod], unread: float) -> Cause | None:
    if _errors(pool, Signal.EXTRACT_ERRORS) <= _errors(pool, Signal.POLL_ERRORS):
        return None
    extractor = pool.setup.extractor
    step = (
        f"Check that the pods' {extractor.label or 'engine-type'} label names their engine, that the engine's metrics "
        "are turned on, and the metric names that the EPP is configured with. Its log names the missing metric."
    )
    named = sorted({extractor.named_by(pod) for pod in ready} & set(ENGINE_TYPES))
    mappings = [_mapping_step(engine) for engine in named if extractor.label and not extractor.surely_knows(engine)]
    return Cause(
        "It can fetch their metrics, but extraction fails: they lack the names that it looks for.",
        " ".join([step, *mappings]),
        pool.kubectl.epp_log(),
    )


def _silent_pods(pool: RuleContext, ready: list[ModelPod], unread: float) -> Cause | None:
    """Pods that Prometheus cannot read either, while it reads the others."""
    silent = [pod for pod in ready if not _has_engine(pool, pod) and not has_unread_series(pool, pod)]
    if not pool.engines or not _account_for(silent, unread):
        return None
    return Cause(
        f"Prometheus has no engine series from {_names(silent)} either.",
        f"Find why {_names(silent)} is Ready but serves no metrics: read its log, and check its readiness probe.",
        pool.kubectl("logs", silent[0].name, "--all-containers", "--tail=100"),
    )
