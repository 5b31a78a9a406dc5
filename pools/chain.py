"""Pool → Service → EPP pods → flags → ConfigMap key."""

from collections.abc import Callable, Mapping

from pools.endpoints import PodIndex
from pools.facts import Break, ConfigSource, PickerRef, Replica
from pools.objects import ConfigMap, Service
from pools.pods import EppContainer, Pod

ReadConfigMap = Callable[[str], ConfigMap | str]
"""The content by name, or why there is none."""


def picker_pods(
    picker: PickerRef | None, services: Mapping[str, Service] | None, pods: PodIndex | None
) -> tuple[list[Pod], Break | None]:
    if picker is None:
        return [], Break("reference", "The pool names no endpoint picker; its gateway may bundle one.")
    if picker.kind != "Service":
        return [], Break("reference", f"The picker {picker.service} is a {picker.kind}, not a Service.")
    if services is None or pods is None:
        return [], Break("unreadable", f"Poolwatch cannot list {'Services' if services is None else 'pods'} here.")
    if picker.service not in services:
        return [], Break("service", f"Service {picker.service} does not exist.")
    selector = services[picker.service].selector
    if not selector.requirements:
        return [], Break("reference", f"Service {picker.service} has no selector, so its pods cannot be found.")
    selected = [pod for pod in pods.select(selector) if not pod.finished]
    if not selected:
        return [], Break("pods", f"Service {picker.service} selects no pod ({selector}).")
    if not any(pod.epp for pod in selected):
        return selected, Break("container", f"No container behind Service {picker.service} shows the EPP's flags.")
    return [pod for pod in selected if pod.epp], None


def replica(pod: Pod, read_config_map: ReadConfigMap) -> Replica:
    hidden = ConfigSource("unreadable", problem=f"no container of pod {pod.name} shows the EPP's flags")
    epp = pod.epp or EppContainer("", "", {}, {}, None, None, 0, has_proxy=False)
    source = _config(epp, read_config_map) if pod.epp else hidden
    return Replica(
        name=pod.name,
        config=source,
        ready=pod.ready,
        uid=pod.uid,
        container=epp.name,
        image=epp.image,
        flags={name: "…" if name == "config-text" else value for name, value in epp.flags.items()},
        env=epp.env,
        workload=pod.workload,
        started=epp.started,
        ready_changed=pod.ready_changed,
        restarts=epp.restarts,
        terminating=pod.terminating,
        trouble=pod.trouble,
        has_proxy=epp.has_proxy,
        loaded_text=source.text if _unchanged_since_start(pod, epp, source) else None,
    )


def _config(epp: EppContainer, read_config_map: ReadConfigMap) -> ConfigSource:
    if epp.flags.get("config-text"):
        return ConfigSource("flag", epp.flags["config-text"])
    if epp.mounted is None:
        return ConfigSource("built-in", "")
    source = ConfigSource("unreadable", problem=epp.mounted.problem)
    for name, key in reversed(epp.mounted.candidates):
        content = read_config_map(name)
        if isinstance(content, ConfigMap) and key in content.texts:
            return ConfigSource("configmap", content.texts[key], name, key, content.changed[key])
        why = content if isinstance(content, str) else f"has no key {key}"
        source = ConfigSource("unreadable", None, name, key, problem=f"ConfigMap {name} {why}")
    return source


def _unchanged_since_start(pod: Pod, epp: EppContainer, source: ConfigSource) -> bool:
    if epp.started is None:
        return False
    read_at = pod.created if epp.mounted and epp.mounted.frozen_at_pod_start else epp.started
    return source.changed is None or (read_at is not None and source.changed <= read_at)
