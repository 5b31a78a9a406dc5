"""Pods, trimmed: every pod may be a model server, and a few are EPPs."""

import re
import sys
from dataclasses import dataclass

from pools import fields, flags, mounts
from pools.fields import Raw

_ACTIVE_PORTS = ("llm-d.ai/active-ports", "inference.networking.k8s.io/active-ports")
_KEPT_ENV = {
    "ENABLE_EXPERIMENTAL_FLOW_CONTROL_LAYER",
    "NAMESPACE",
    "SD_KV_CACHE_UTIL_THRESHOLD",
    "SD_METRICS_STALENESS_THRESHOLD",
    "SD_QUEUE_DEPTH_THRESHOLD",
}
_EPP_FLAG = re.compile("-(pool-name|poolName|endpoint-selector|config-file|config-text)")
_PROXY_WORDS = ("envoy", "proxy", "agentgateway")


@dataclass(frozen=True, slots=True)
class EppContainer:
    name: str
    image: str
    flags: dict[str, str]
    env: dict[str, str]
    mounted: mounts.Mounted | None
    started: float | None
    restarts: int
    has_proxy: bool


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
    active_ports: str | None
    trouble: str
    epp: EppContainer | None


def read_pod(raw: Raw) -> Pod:
    meta, spec, status = raw["metadata"], raw["spec"], raw.get("status") or {}
    annotations = meta.get("annotations") or {}
    readiness: Raw = next((each for each in status.get("conditions") or () if each["type"] == "Ready"), {})
    ready = readiness.get("status") == "True"
    return Pod(
        name=meta["name"],
        uid=meta.get("uid", ""),
        # Thousands of pods repeat the same few labels.
        labels={sys.intern(key): sys.intern(value) for key, value in (meta.get("labels") or {}).items()},
        ready=ready,
        ready_changed=fields.seconds(readiness.get("lastTransitionTime")),
        terminating=bool(meta.get("deletionTimestamp")),
        finished=status.get("phase") in ("Succeeded", "Failed"),
        created=fields.seconds(meta.get("creationTimestamp")),
        node=spec.get("nodeName", ""),
        workload=_workload(meta),
        active_ports=next((annotations[key] for key in _ACTIVE_PORTS if key in annotations), None),
        trouble="" if ready else _trouble(status),
        epp=_epp_container(raw),
    )


def _workload(meta: Raw) -> str:
    labels = meta.get("labels") or {}
    if leader_worker_set := labels.get("leaderworkerset.sigs.k8s.io/name"):
        return f"leaderworkerset/{leader_worker_set}"
    for owner in meta.get("ownerReferences") or ():
        if owner["kind"] == "ReplicaSet" and (template_hash := labels.get("pod-template-hash")):
            return f"deployment/{owner['name'].removesuffix('-' + template_hash)}"
        return f"{owner['kind'].lower()}/{owner['name']}"
    return ""


def _trouble(status: Raw) -> str:
    for condition in status.get("conditions") or ():
        if condition["type"] == "PodScheduled" and condition["status"] == "False":
            return ": ".join(filter(None, [condition.get("reason", "Unschedulable"), condition.get("message")]))
    for container in [*(status.get("containerStatuses") or ()), *(status.get("initContainerStatuses") or ())]:
        state = container.get("state") or {}
        reason = (state.get("waiting") or state.get("terminated") or {}).get("reason")
        if reason and reason not in ("Completed", "PodInitializing"):
            last = (container.get("lastState") or {}).get("terminated")
            return f"{reason}, last exit {last.get('exitCode')} {last.get('reason', '')}".strip() if last else reason
    return str(status.get("reason", ""))


def _epp_container(raw: Raw) -> EppContainer | None:
    containers = raw["spec"].get("containers") or ()
    found: list[tuple[Raw, dict[str, str], dict[str, str]]] = []
    for container in containers:
        words = [*(container.get("command") or ()), *(container.get("args") or ())]
        if not any(_EPP_FLAG.search(word) for word in words):
            continue
        env = _environment(container, raw["metadata"])
        parsed = flags.parse([flags.expand(word, env) for word in words])
        if "pool-name" in parsed or "endpoint-selector" in parsed:
            found.insert(0, (container, parsed, env))
        elif container["name"] == "epp" and ("config-file" in parsed or "config-text" in parsed):
            found.append((container, parsed, env))
    if not found:
        return None
    container, parsed, env = found[0]
    statuses = (raw.get("status") or {}).get("containerStatuses") or ()
    status: Raw = next((each for each in statuses if each["name"] == container["name"]), {})
    path = parsed.get("config-file")
    return EppContainer(
        name=container["name"],
        image=container.get("image", ""),
        flags=parsed,
        env={name: value for name, value in env.items() if name in _KEPT_ENV},
        mounted=mounts.resolve(path, container, raw["spec"].get("volumes") or (), env) if path else None,
        started=fields.seconds(((status.get("state") or {}).get("running") or {}).get("startedAt")),
        restarts=status.get("restartCount", 0),
        has_proxy=any(
            word in f"{other['name']} {other.get('image', '')}"
            for other in containers
            for word in _PROXY_WORDS
            if other is not container
        ),
    )


def _environment(container: Raw, meta: Raw) -> dict[str, str]:
    downward = {"metadata.name": meta["name"], "metadata.namespace": meta.get("namespace", "")}
    env: dict[str, str] = {}
    for entry in container.get("env") or ():
        if "valueFrom" not in entry:
            env[entry["name"]] = flags.expand(entry.get("value", ""), env)
        elif (path := (entry["valueFrom"].get("fieldRef") or {}).get("fieldPath")) in downward:
            env[entry["name"]] = downward[path]
    return env
