"""Where a config stood in the file that it was taken from, so that an export can put it back."""

from dataclasses import dataclass, replace
from typing import Any

from flowcontrol.epp.config.parsed import Path

HELM_CONFIGS = "pluginsCustomConfig"
HELM_MAPPING = "pluginsConfig"
"""Holds the config as a mapping, which the chart writes to the selected file."""
HELM_SELECTOR = "pluginsConfigFile"
CHARTS_OWN_FILE = "default-plugins.yaml"
_VALUES_IN_A_RESOURCE = ("values", "valuesObject")
"""Where Flux's HelmRelease and Argo CD's Application keep a chart's values."""


@dataclass(frozen=True, slots=True)
class Origin:
    """A config's place in a file. It travels in links, so it holds names only, and a new field needs a default."""

    path: Path
    """From the Kubernetes object that holds the config, or else from the top of the file."""
    kind: str = ""
    name: str = ""
    namespace: str = ""
    is_text: bool = True
    """False if the config is a mapping of the file's own, as in a KServe resource."""
    flag: str = ""
    """What precedes the config in its text, such as --config-text=."""
    selected_file: str = ""
    """In Helm values, the file that the EPP is started with. Empty if they do not say."""
    is_given_twice: bool = False
    """Helm values fill the selected file both with a mapping and with a text."""

    def __post_init__(self) -> None:
        if not self.path:
            raise ValueError("a config with nothing around it has no origin")

    @property
    def is_config_map(self) -> bool:
        return self.kind == "ConfigMap" and self.path[:-1] == ("data",)

    @property
    def is_helm_text(self) -> bool:
        return self.path[-2:-1] == (HELM_CONFIGS,)

    @property
    def is_helm_mapping(self) -> bool:
        return self.path[-1] == HELM_MAPPING and not self.is_config_map and not self.is_helm_text

    @property
    def is_in_values(self) -> bool:
        """Whether it is in a chart's values, or in some other file that is no Kubernetes object."""
        in_a_resource = any(step in _VALUES_IN_A_RESOURCE for step in self.path[:-1])
        return not self.kind or in_a_resource or self.is_helm_text or self.is_helm_mapping

    @property
    def file_name(self) -> str:
        """The config's key in a ConfigMap, or the one that Helm values give it."""
        if self.is_helm_mapping:
            return self.selected_file
        return str(self.path[-1]) if self.is_config_map or self.is_helm_text else ""

    @property
    def keys_in_values(self) -> tuple[str, ...]:
        """The keys that lead to it. Where a list or a resource holds the values, they start inside it."""
        keys: list[str] = []
        for step in self.path:
            if isinstance(step, int) or (self.kind and step in _VALUES_IN_A_RESOURCE):
                keys = []
            else:
                keys.append(step)
        return tuple(keys)

    @property
    def label(self) -> str:
        where = ".".join(map(str, self.path))
        return f"{self.kind}/{self.name}: {where}" if self.kind else where

    @property
    def why_unused(self) -> str:
        """Why the chart would not start the EPP with this config of its values. Empty if it would."""
        if self.is_given_twice:
            name = self.selected_file or CHARTS_OWN_FILE
            return f"{HELM_MAPPING} and {HELM_CONFIGS} both give {name}, so the chart does not render"
        if self.is_helm_mapping and self.is_text:
            return f"{HELM_MAPPING} is text and not a mapping, so the chart does not render"
        if not self.is_helm_text or self.file_name == (self.selected_file or CHARTS_OWN_FILE):
            return ""
        if self.selected_file:
            return f"{HELM_SELECTOR} names {self.selected_file}, so the EPP would not load {self.file_name}"
        return f"{HELM_SELECTOR} is not set, so the EPP loads {self.file_name} only if other values name it"


def locate(root: Any, path: Path, *, is_text: bool, flag: str = "") -> Origin:
    """The origin of the value at a path in a document."""
    holders = [root]
    for step in path[:-1]:
        holders.append(holders[-1][step])
    place = Origin(path, is_text=is_text, flag=flag)

    # The innermost object counts, as `kubectl get` puts a List around several.
    depth = max((depth for depth, holder in enumerate(holders) if _is_object(holder)), default=None)
    if depth is not None:
        metadata = holders[depth]["metadata"]
        place = replace(
            place,
            path=path[depth:],
            kind=str(holders[depth]["kind"]),
            name=str(metadata["name"]),
            namespace=str(metadata.get("namespace") or ""),
        )
    if place.is_helm_mapping:
        return _with_selection(place, holders[-1])
    return _with_selection(place, holders[-2]) if place.is_helm_text else place


def _with_selection(place: Origin, epp_values: dict[str, Any]) -> Origin:
    selected = str(epp_values.get(HELM_SELECTOR) or "")
    texts = epp_values.get(HELM_CONFIGS)
    has_text = isinstance(texts, dict) and (selected or CHARTS_OWN_FILE) in texts
    return replace(place, selected_file=selected, is_given_twice=has_text and bool(epp_values.get(HELM_MAPPING)))


def _is_object(value: Any) -> bool:
    if not isinstance(value, dict) or "kind" not in value:
        return False
    return isinstance(value.get("metadata"), dict) and "name" in value["metadata"]
