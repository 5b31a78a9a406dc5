"""An EPP pod as a fact: its flags, and the config that they lead to."""

from collections.abc import Callable
from dataclasses import replace

from pools.facts import ConfigSource, Replica
from pools.flags import PORTS_ONLY
from pools.objects.config_map import ConfigMap
from pools.objects.epp import EppContainer
from pools.objects.pod import Pod

ReadConfigMap = Callable[[str], ConfigMap | str]
"""Gives a ConfigMap's content by name, or why there is none."""


def from_pod(pod: Pod, read_config_map: ReadConfigMap) -> Replica:
    replica = Replica(
        name=pod.name,
        config=ConfigSource("unreadable", problem=f"no container of pod {pod.name} shows the EPP's flags"),
        ready=pod.ready,
        uid=pod.uid,
        workload=pod.workload,
        ready_changed=pod.ready_changed,
        terminating=pod.terminating,
        trouble=pod.trouble,
        revision=pod.revision,
        created=pod.created,
        crash=pod.crash,
    )
    epp = pod.epp
    if epp is None:
        return replica
    config = _config(epp, read_config_map)
    return replace(
        replica,
        config=config,
        container=epp.name,
        image=epp.image,
        flags=_stored_flags(epp.flags),
        flag_names=epp.flag_names,
        ext_proc_port=epp.ports.listening.get("ext-proc"),
        exit_code=epp.exit_code,
        env=epp.env,
        started=epp.started,
        restarts=epp.restarts,
        has_proxy=epp.has_proxy,
        loaded_text=config.text if _unchanged_since_start(pod, epp, config) else None,
    )


def _stored_flags(flags: dict[str, str]) -> dict[str, str]:
    stored = {name: value for name, value in flags.items() if name not in PORTS_ONLY}
    if "config-text" in stored:
        # The text is kept once, as the replica's config.
        stored["config-text"] = "…"
    return stored


def _config(epp: EppContainer, read_config_map: ReadConfigMap) -> ConfigSource:
    if text := epp.flags.get("config-text"):
        return ConfigSource("flag", text)
    if epp.mounted is None:
        return ConfigSource("built-in", "")
    unreadable = ConfigSource("unreadable", problem=epp.mounted.problem)
    for name, key in reversed(epp.mounted.candidates):
        content = read_config_map(name)
        if isinstance(content, ConfigMap) and key in content.texts:
            return ConfigSource("configmap", content.texts[key], configmap=name, key=key, changed=content.changed[key])
        why = content if isinstance(content, str) else f"has no key {key}"
        unreadable = ConfigSource("unreadable", configmap=name, key=key, problem=f"ConfigMap {name} {why}")
    return unreadable


def _unchanged_since_start(pod: Pod, epp: EppContainer, config: ConfigSource) -> bool:
    """Whether the running container must have read the config as it stands now."""
    if epp.started is None:
        return False
    if config.changed is None:
        return True
    if epp.mounted and epp.mounted.frozen_at_pod_start:
        return pod.created is not None and config.changed <= pod.created
    return config.changed <= epp.started
