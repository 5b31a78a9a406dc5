"""Sends a change to where it lasts, if a deployment tool or an autoscaler would undo it in the cluster."""

import json
import re
import shlex
from dataclasses import replace
from typing import NamedTuple

from flowcontrol import words
from flowcontrol.diagnosis import kubectl
from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.diagnosis.evidence import autoscaling
from flowcontrol.diagnosis.findings import Finding
from flowcontrol.diagnosis.kubectl import Kubectl, Write
from flowcontrol.epp.setup.resolve import Setup
from pools.facts import Autoscaler, Manager, PoolFacts


class _Tool(NamedTuple):
    title: str
    source: str
    """Where a change belongs."""
    undoes: str
    resource: str = ""
    """That of its own object, as kubectl names it."""


_TOOLS = {
    "argocd": _Tool("Argo CD Application", "that Application's source", "a sync"),
    "flux-kustomization": _Tool(
        "Flux Kustomization", "that Kustomization's source", "Flux", "kustomizations.kustomize.toolkit.fluxcd.io"
    ),
    "flux-helmrelease": _Tool(
        "Flux HelmRelease", "that HelmRelease's values", "Flux", "helmreleases.helm.toolkit.fluxcd.io"
    ),
    "helm": _Tool("Helm release", "that release's values", "the next upgrade"),
    "chart": _Tool("the Helm chart of", "that chart's values", "its next deployment"),
    "controller": _Tool("", "that object", "its controller"),
}

# A step may call for a change without a command that makes it. These are the phrases that the rules use for that.
_ADDS_SERVERS = re.compile(r"[Aa]dd (endpoints|capacity|a pod)|with more endpoints")
_SCALES_SERVERS = re.compile(rf"{_ADDS_SERVERS.pattern}|Scale (?!the EPP)|scaled down")
_CHANGES_SERVERS = re.compile(r"roll it back|in their template|listen on port")
_SCALES_EPP = re.compile(r"Scale the EPP|Run one active replica")
_CHANGES_EPP = re.compile(r"[Ss]tart the EPP with|[Rr]un an EPP|undo the rollout|(upgrade|Roll) the EPP|[Ss]et --")
_CHANGES_CONFIG = re.compile(
    r"undo the edit|(Mend|Correct) the config|to engineConfigs|Roll the EPP|in schedulingProfiles"
)
_CHANGES_POOL = re.compile(r"Narrow the selector|pool's (selector|targetPorts|picker reference)|Point the pool")
_CHANGES_OBJECTIVE = re.compile(r"Point it at pool|Create the objectives again|Use poolRef")
_CHANGES_ROUTE = re.compile(r"Mend HTTPRoute (\S+)\.(?:\s|$)")


class _Detour(NamedTuple):
    """What to add to a step, and the command that goes with it."""

    owner: str
    sentence: str
    command: str


def redirected(finding: Finding, pool: RuleContext) -> Finding:
    """The finding, with a step that says where its change belongs, and no command that would be undone."""
    if not pool.facts.managers and not pool.facts.autoscalers:
        return finding
    by_command = kubectl.write_of(finding.command)
    writes = [by_command] if by_command else []
    writes += _writes_in_words(finding, pool)
    # One sentence serves all the objects that come from one source.
    by_source: dict[str, _Detour] = {}
    for write in writes:
        if detour := _detour(write, pool.facts, pool.kubectl):
            by_source.setdefault(detour.owner, detour)
    step = " ".join([finding.step, *(detour.sentence for detour in by_source.values())])
    instead = _detour(by_command, pool.facts, pool.kubectl) if by_command else None
    return replace(finding, step=step, command=instead.command if instead else finding.command)


def calls_for_endpoints(finding: Finding) -> bool:
    return _ADDS_SERVERS.search(finding.step) is not None


def how_to_scale(facts: PoolFacts, setup: Setup, workload: str, replicas: int) -> tuple[str, str]:
    """A sentence on what sets the workload's replicas, which is empty if nothing does, and the command."""
    commands = Kubectl(facts, setup)
    if detour := _detour(Write(workload, scales=True, replicas=replicas), facts, commands):
        return detour.sentence, detour.command
    return "", commands("scale", workload, f"--replicas={replicas}")


def where_to_change(facts: PoolFacts, target: str) -> str:
    """A sentence on who manages an object such as configmap/NAME. Empty if nobody is known to."""
    manager = facts.managers.get(target)
    if manager is None:
        return ""
    tool = _TOOLS[manager.tool]
    claim = f"manages {target}"
    if manager.presumed_from:
        claim = f"probably {claim}, going by {manager.presumed_from}"
    return words.sentence(f"{_title(manager)} {claim}: make the change in {tool.source}, or {tool.undoes} will undo it")


def holder_of_config(setup: Setup) -> str:
    """The object that the EPP's config is written in. Empty if there is none."""
    if setup.source.configmap:
        return f"configmap/{setup.source.configmap}"
    return setup.replica.workload if setup.replica else ""


def _writes_in_words(finding: Finding, pool: RuleContext) -> list[Write]:
    step = finding.step
    servers = _servers_meant(step, pool)
    epp = pool.setup.replica.workload if pool.setup.replica else ""
    by_phrase = (
        (_SCALES_SERVERS, Write(servers, scales=True)),
        (_CHANGES_SERVERS, Write(servers)),
        (_SCALES_EPP, Write(epp, scales=True)),
        (_CHANGES_EPP, Write(epp)),
        (_CHANGES_CONFIG, Write(holder_of_config(pool.setup))),
        (_CHANGES_POOL, Write(f"inferencepool/{pool.facts.name}")),
        *((_CHANGES_OBJECTIVE, Write(f"inferenceobjective/{name}")) for name in finding.objectives),
    )
    writes = [write for phrase, write in by_phrase if phrase.search(step)]
    return writes + [Write(f"httproute/{name}") for name in _CHANGES_ROUTE.findall(step)]


def _servers_meant(step: str, pool: RuleContext) -> str:
    """The model servers' workload that a step is about. With no pod left, only an autoscaler still names it."""
    named = [pod.workload for pod in pool.facts.pods or () if pod.workload and pod.workload in step]
    if named:
        return max(named, key=len)
    stage = next((stage for stage in ("prefill", "decode") if f"the {stage} pods" in step), pool.hot_stage)
    without_pods = (each.workload for each in autoscaling.of_servers(pool.facts) if not each.replicas)
    return pool.workload(stage) or next(without_pods, "")


def _detour(write: Write, facts: PoolFacts, commands: Kubectl) -> _Detour | None:
    autoscaler = next((each for each in facts.autoscalers if each.workload == write.target), None)
    if write.scales and autoscaler:
        return _through_autoscaler(autoscaler, write.replicas, facts, commands)
    manager = facts.managers.get(write.target)
    if manager is None:
        return None
    return _Detour(_title(manager), where_to_change(facts, write.target), _show_source(manager))


def _through_autoscaler(autoscaler: Autoscaler, replicas: int | None, facts: PoolFacts, commands: Kubectl) -> _Detour:
    least, most = autoscaling.limit_fields(autoscaler)
    limits = {} if replicas is None else {least: replicas}
    if replicas is not None and replicas > autoscaler.max_replicas:
        limits[most] = replicas
    command = commands("describe", autoscaler.reference)
    if autoscaler.paused:
        how = "it is paused, so find out why before you take its pause annotation off"
    elif autoscaler.scale_up_disabled:
        how = "its behavior.scaleUp is Disabled, so find out why before you change that"
    elif replicas is None:
        how = f"change its {least} ({autoscaler.min_replicas}) or {most} ({autoscaler.max_replicas}) instead"
    elif replicas <= autoscaler.min_replicas:
        how = f"its {least} is {autoscaler.min_replicas} already, so find why fewer pods are Ready"
    else:
        how = f"raise its {words.listing(limits)} to {replicas} instead, and lower {least} again afterwards"
        command = commands("patch", autoscaler.reference, "--type=merge", "-p", json.dumps({"spec": limits}))
    sentence = f"{autoscaler} sets the replicas of {autoscaler.workload}: {how}."
    if further := _detour(Write(autoscaler.reference), facts, commands):
        return _Detour(str(autoscaler), f"{sentence} {further.sentence}", further.command)
    return _Detour(str(autoscaler), sentence, command)


def _title(manager: Manager) -> str:
    title = manager.kind.partition(".")[0] or _TOOLS[manager.tool].title
    if not manager.name:
        return "a Helm chart" if manager.tool == "chart" else f"an unnamed {title}"
    is_elsewhere = manager.namespace and manager.tool not in ("helm", "controller")
    return f"{title} {manager.namespace}/{manager.name}" if is_elsewhere else f"{title} {manager.name}"


def _show_source(manager: Manager) -> str:
    """A command that only reads, and tells where the source is. Empty if the marks say too little for one."""
    if not manager.name:
        return ""
    if manager.tool == "argocd":
        return shlex.join(["argocd", "app", "get", f"{manager.namespace}/{manager.name}".removeprefix("/")])
    if not manager.namespace:
        return ""
    if manager.tool == "helm":
        return shlex.join(["helm", "-n", manager.namespace, "get", "values", manager.name])
    resource = manager.kind or _TOOLS[manager.tool].resource
    return kubectl.in_namespace(manager.namespace, "get", resource, manager.name, "-o", "yaml")
