"""The kubectl commands that findings offer. Names from the cluster are quoted for a shell."""

import shlex
from typing import NamedTuple

from flowcontrol.diagnosis.findings import Action
from flowcontrol.epp.setup.resolve import Setup
from pools.endpoints import ROLE_LABEL
from pools.facts import PoolFacts

_WRITING_VERBS = ("edit", "patch", "scale", "label", "annotate")
_WRITING_SUBCOMMANDS = (("rollout", "undo"), ("set", "image"), ("set", "env"), ("set", "resources"))
_REPLICAS_FLAG = "--replicas="
# Flux takes out what kubectl writes under its usual names, which would restart the EPP a second time.
_KEPT_BY_FLUX = "--field-manager=flux-client-side-apply"


class Write(NamedTuple):
    """A lasting change to one object. A restart is none, and nor is the deletion of a pod."""

    target: str
    """Such as configmap/NAME, as the facts refer to it."""
    scales: bool = False
    replicas: int | None = None


def in_namespace(namespace: str, *arguments: str) -> str:
    """A command in any namespace: a Gateway, a route or a manager may live outside the pool's."""
    return shlex.join(["kubectl", "-n", namespace, *arguments])


def in_cluster_of(facts: PoolFacts, command: str) -> str:
    """A finished command, made to reach the pool's own cluster whichever context is current."""
    if not facts.kubectl_context or not command.startswith("kubectl ") or "--context=" in command.split()[1]:
        return command
    return f"kubectl {shlex.quote(f'--context={facts.kubectl_context}')} {command.removeprefix('kubectl ')}"


def write_of(command: str) -> Write | None:
    """What a command from `Kubectl` changes. None if it only reads."""
    words = _words_of(command)
    if words[:2] != ["kubectl", "-n"]:
        return None
    verb, *arguments = words[3:]
    if (verb, arguments[0]) in _WRITING_SUBCOMMANDS:
        return Write(_target(arguments[1:]))
    if verb not in _WRITING_VERBS:
        return None
    counts = [int(word.removeprefix(_REPLICAS_FLAG)) for word in arguments if word.startswith(_REPLICAS_FLAG)]
    return Write(_target(arguments), scales=verb == "scale", replicas=counts[0] if counts else None)


def undoing(command: str) -> Action | None:
    """How to take back a command from `Kubectl`. None if it makes no lasting change."""
    write = write_of(command)
    if write is None:
        return None
    _, _, namespace, verb, *arguments = _words_of(command)
    if verb == "edit" and write.target.startswith(("deployment/", "statefulset/")):
        return Action("Roll the edit back.", in_namespace(namespace, "rollout", "undo", write.target))
    if verb not in _WRITING_VERBS:
        return None
    restart = ", and restart the EPP" if write.target.startswith("configmap/") else ""
    named = arguments[: 1 if "/" in arguments[0] else 2]
    return Action(
        f"Put back what you changed{restart}. Before you edit, keep a copy:",
        in_namespace(namespace, "get", *named, "-o", "yaml"),
    )


def _words_of(command: str) -> list[str]:
    """Its words, without any manifest that follows."""
    return shlex.split(command.partition(" <<'END OF ")[0])


def _target(arguments: list[str]) -> str:
    """The object that a command names as KIND/NAME, KIND NAME or PLURAL.GROUP NAME."""
    if "/" in arguments[0]:
        return arguments[0]
    kind, has_group, _ = arguments[0].partition(".")
    return f"{kind.removesuffix('s') if has_group else kind}/{arguments[1]}"


class Kubectl:
    """Commands about one pool. Each is empty if there is no object for it to act on."""

    def __init__(self, facts: PoolFacts, setup: Setup) -> None:
        self._facts = facts
        self._replica = setup.replica
        self._config_map = setup.source.configmap

    def __call__(self, *arguments: str) -> str:
        return in_namespace(self._facts.namespace, *arguments)

    def list_pods(self, stage: str | None = None) -> str:
        selector = str(self._facts.selector)
        # Decode pods need not carry the label.
        if stage == "prefill":
            selector += f",{ROLE_LABEL}={stage}"
        return self("get", "pods", "-o", "wide", "-l", selector)

    def edit_config(self) -> str:
        if self._config_map:
            return self("edit", "configmap", self._config_map)
        return self.edit_epp()

    def edit_epp(self) -> str:
        if self._replica is None or not self._replica.workload:
            return ""
        return self("edit", self._replica.workload)

    def restart_epp(self) -> str:
        if self._replica is None:
            return ""
        workload = self._replica.workload
        manager = self._facts.managers.get(workload)
        # A controller would restore its own template, and the old pods with it.
        if not workload.startswith(("deployment/", "statefulset/")) or (manager and manager.tool == "controller"):
            return self("delete", "pod", self._replica.name)
        if manager and manager.tool == "flux-kustomization":
            return self("rollout", "restart", workload, _KEPT_BY_FLUX)
        return self("rollout", "restart", workload)

    def epp_log(self) -> str:
        if self._replica is None:
            return ""
        return self("logs", self._replica.name, "-c", self._replica.container, "--tail=100")
