"""Pods: every one may be a model server, and a few are EPPs."""

import sys
from dataclasses import dataclass

from pools import fields
from pools.facts import OLD_PORTS_ANNOTATION, PORTS_ANNOTATION, Crash, Manager
from pools.fields import Raw
from pools.objects.epp import EppContainer, read_epp_container
from pools.objects.manager import read_inherited_manager
from pools.objects.server import Server, read_server

_REVISION_LABELS = (
    # First, because each group of one LeaderWorkerSet has a controller-revision-hash of its own.
    "leaderworkerset.sigs.k8s.io/template-revision-hash",
    "pod-template-hash",
    "rollouts-pod-template-hash",
    "controller-revision-hash",
)
_HARMLESS_REASONS = ("Completed", "PodInitializing")


@dataclass(frozen=True, slots=True)
class Pod:
    name: str
    uid: str
    labels: dict[str, str]
    ready: bool
    ready_changed: float | None
    terminating: bool
    finished: bool
    created: float | None
    node: str
    workload: str
    """As kubectl names it, such as deployment/vllm; empty for a bare pod."""
    revision: str
    active_ports: str | None
    """The annotation that limits which target ports are endpoints, if there is one."""
    old_active_ports: str | None
    """Its older spelling."""
    trouble: str
    """Why the pod is not Ready, where its status says."""
    epp: EppContainer | None
    server: Server
    manager: Manager | None
    """As far as its template repeats the marks of its workload."""
    crash: Crash | None


def read_pod(raw: Raw) -> Pod:
    meta = raw["metadata"]
    spec = raw["spec"]
    status = raw.get("status") or {}
    readiness = fields.entry_with("type", "Ready", status.get("conditions"))
    ready = readiness.get("status") == "True"
    labels = fields.section(meta, "labels")
    annotations = fields.section(meta, "annotations")
    return Pod(
        name=meta["name"],
        uid=meta.get("uid", ""),
        labels=_interned(labels),
        ready=ready,
        ready_changed=fields.seconds(readiness.get("lastTransitionTime")),
        terminating=bool(meta.get("deletionTimestamp")),
        finished=status.get("phase") in ("Succeeded", "Failed"),
        created=fields.seconds(meta.get("creationTimestamp")),
        node=spec.get("nodeName", ""),
        workload=_workload(labels, meta.get("ownerReferences")),
        revision=_revision(labels),
        active_ports=annotations.get(PORTS_ANNOTATION),
        old_active_ports=annotations.get(OLD_PORTS_ANNOTATION),
        trouble="" if ready else _trouble(status),
        epp=read_epp_container(raw),
        server=read_server(raw),
        manager=read_inherited_manager(meta),
        crash=_crash(status),
    )


def _interned(labels: Raw) -> dict[str, str]:
    # Thousands of pods repeat the same few labels, so they share one copy of each.
    return {sys.intern(key): sys.intern(value) for key, value in labels.items()}


def _revision(labels: Raw) -> str:
    return sys.intern(next((labels[key] for key in _REVISION_LABELS if labels.get(key)), ""))


def _workload(labels: Raw, owners: list[Raw] | None) -> str:
    if leader_worker_set := labels.get("leaderworkerset.sigs.k8s.io/name"):
        return f"leaderworkerset/{leader_worker_set}"
    if not owners:
        return ""
    owner = owners[0]
    template_hash = labels.get("pod-template-hash")
    if owner["kind"] == "ReplicaSet" and template_hash:
        # A Deployment names each ReplicaSet after itself and the hash.
        deployment = owner["name"].removesuffix(f"-{template_hash}")
        return f"deployment/{deployment}"
    rollout_hash = labels.get("rollouts-pod-template-hash")
    if owner["kind"] == "ReplicaSet" and rollout_hash:
        # So does an Argo Rollout.
        return f"rollout/{owner['name'].removesuffix(f'-{rollout_hash}')}"
    return f"{owner['kind'].lower()}/{owner['name']}"


def _crash(status: Raw) -> Crash | None:
    """The latest, of any of the pod's containers."""
    crashes = []
    for container in status.get("containerStatuses") or ():
        last_run = fields.section(container, "lastState", "terminated")
        started, ended = (fields.seconds(last_run.get(edge)) for edge in ("startedAt", "finishedAt"))
        if ended:
            reason = last_run.get("reason") or f"exit code {last_run.get('exitCode')}"
            crashes.append(Crash(reason, ended, ended - started if started else None, container.get("restartCount", 0)))
    return max(crashes, key=lambda crash: crash.ended, default=None)


def _trouble(status: Raw) -> str:
    scheduled = fields.entry_with("type", "PodScheduled", status.get("conditions"))
    if scheduled.get("status") == "False":
        parts = (scheduled.get("reason", "Unschedulable"), scheduled.get("message"))
        return ": ".join(part for part in parts if part)
    containers = status.get("containerStatuses") or ()
    init_containers = status.get("initContainerStatuses") or ()
    for container in (*containers, *init_containers):
        if trouble := _container_trouble(container):
            return trouble
    return str(status.get("reason", ""))


def _container_trouble(container: Raw) -> str:
    stopped = fields.section(container, "state", "waiting") or fields.section(container, "state", "terminated")
    reason: str | None = stopped.get("reason")
    if not reason or reason in _HARMLESS_REASONS:
        return ""
    last_run = fields.section(container, "lastState", "terminated")
    if not last_run:
        return reason
    return f"{reason}, last exit {last_run.get('exitCode')} {last_run.get('reason', '')}".strip()
