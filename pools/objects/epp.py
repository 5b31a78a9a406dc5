"""The EPP's container in a pod, and its ports. It is known by its flags, because images are renamed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pools import fields, flags, mounts
from pools.facts import PortUse
from pools.fields import Raw
from pools.objects.server import lasting_containers

_FLAGS_AND_DEFAULTS: dict[PortUse, tuple[str, int]] = {
    "ext-proc": ("grpc-port", 9002),
    "health": ("grpc-health-port", 9003),
    "metrics": ("metrics-port", 9090),
}

# Only these are kept, so that no secret in a variable reaches a page or a capture.
_KEPT_ENV = {
    "ENABLE_EXPERIMENTAL_FLOW_CONTROL_LAYER",
    "NAMESPACE",
    "SD_KV_CACHE_UTIL_THRESHOLD",
    "SD_METRICS_STALENESS_THRESHOLD",
    "SD_QUEUE_DEPTH_THRESHOLD",
}
_PROXY_WORDS = ("envoy", "proxy", "agentgateway")


@dataclass(frozen=True, slots=True)
class EppPorts:
    listening: dict[PortUse, int]
    by_name: dict[str, int]
    """The named ports of all the pod's containers."""
    is_complete: bool
    """False if the pod may listen on other ports too."""

    def use_of(self, target: int | str) -> PortUse:
        """What answers at a Service's targetPort."""
        number = self.by_name.get(target) if isinstance(target, str) else target
        if number is None:
            return "nothing"
        for use, port in self.listening.items():
            if port == number:
                return use
        return "nothing" if self.is_complete else "unknown"


def read_epp_ports(flags: Mapping[str, str], containers: Sequence[Raw]) -> EppPorts:
    listening = {}
    for use, (flag, default) in _FLAGS_AND_DEFAULTS.items():
        written = flags.get(flag, str(default))
        if written.isdecimal():
            listening[use] = int(written)
    declared = [port for container in containers for port in container.get("ports") or ()]
    declared_numbers = {port["containerPort"] for port in declared}
    # An image's entrypoint can move the port unseen, and a pod that declares only other ports suggests that.
    may_have_moved = "grpc-port" not in flags and bool(declared) and listening["ext-proc"] not in declared_numbers
    return EppPorts(
        listening=listening,
        by_name={port["name"]: port["containerPort"] for port in declared if port.get("name")},
        is_complete="ext-proc" in listening and len(containers) == 1 and not may_have_moved,
    )


@dataclass(frozen=True, slots=True)
class EppContainer:
    name: str
    image: str
    flags: dict[str, str]
    env: dict[str, str]
    mounted: mounts.Mounted | None
    """Where --config-file leads; None without that flag."""
    started: float | None
    """None while the container is not running."""
    restarts: int
    has_proxy: bool
    """Whether a proxy runs beside it in the pod."""
    flag_names: tuple[str, ...]
    exit_code: int | None
    ports: EppPorts


@dataclass(frozen=True, slots=True)
class _Candidate:
    """A container whose command line mentions one of the EPP's flags."""

    container: Raw
    flags: dict[str, str]
    env: dict[str, str]
    flag_names: tuple[str, ...]


def read_epp_container(pod: Raw) -> EppContainer | None:
    """The EPP's container. None for a pod that runs no EPP."""
    containers = pod["spec"].get("containers") or ()
    epp = _choose(_candidates(containers, pod["metadata"]))
    if epp is None:
        return None
    name = epp.container["name"]
    status = fields.entry_with("name", name, fields.section(pod, "status").get("containerStatuses"))
    running = fields.section(status, "state", "running")
    ended = fields.section(status, "state", "terminated") or fields.section(status, "lastState", "terminated")
    mounted = None
    if path := epp.flags.get("config-file"):
        mounted = mounts.resolve(path, epp.container, pod["spec"].get("volumes") or (), epp.env)
    return EppContainer(
        name=name,
        image=epp.container.get("image", ""),
        flags=epp.flags,
        env={variable: value for variable, value in epp.env.items() if variable in _KEPT_ENV},
        mounted=mounted,
        started=fields.seconds(running.get("startedAt")),
        restarts=status.get("restartCount", 0),
        has_proxy=any(_is_proxy(other) for other in containers if other is not epp.container),
        flag_names=epp.flag_names,
        exit_code=ended.get("exitCode"),
        ports=read_epp_ports(epp.flags, lasting_containers(pod["spec"])),
    )


def _candidates(containers: Sequence[Raw], meta: Raw) -> list[_Candidate]:
    candidates = []
    for container in containers:
        command = container.get("command") or ()
        arguments = container.get("args") or ()
        words = [*command, *arguments]
        # A quick test spares most containers the parsing of their command line.
        if any(flags.OF_AN_EPP.search(word) for word in words):
            env = _environment(container, meta)
            expanded = [flags.expand(word, env) for word in words]
            candidates.append(_Candidate(container, flags.parse(expanded), env, flags.names(expanded)))
    return candidates


def _choose(candidates: Sequence[_Candidate]) -> _Candidate | None:
    for candidate in reversed(candidates):
        if "pool-name" in candidate.flags or "endpoint-selector" in candidate.flags:
            return candidate
    # Many programs take a config flag, so it counts only in a container named epp.
    for candidate in candidates:
        has_config = "config-file" in candidate.flags or "config-text" in candidate.flags
        if candidate.container["name"] == "epp" and has_config:
            return candidate
    return None


def _environment(container: Raw, meta: Raw) -> dict[str, str]:
    """The variables whose values the pod itself shows. Those from Secrets and ConfigMaps stay unknown."""
    pod_fields = {"metadata.name": meta["name"], "metadata.namespace": meta.get("namespace", "")}
    env: dict[str, str] = {}
    for entry in container.get("env") or ():
        if "valueFrom" not in entry:
            env[entry["name"]] = flags.expand(entry.get("value", ""), env)
            continue
        path = fields.section(entry["valueFrom"], "fieldRef").get("fieldPath")
        if path in pod_fields:
            env[entry["name"]] = pod_fields[path]
    return env


def _is_proxy(container: Raw) -> bool:
    name_and_image = f"{container['name']} {container.get('image', '')}"
    return any(word in name_and_image for word in _PROXY_WORDS)
