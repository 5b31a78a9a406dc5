"""Where an export goes: to the chosen pool's config, or else back to the file that the config came from."""

from dataclasses import dataclass

from flowcontrol.builds import Build
from flowcontrol.config import origin
from flowcontrol.config.origin import Origin
from pools.facts import ConfigSource


@dataclass(frozen=True, slots=True)
class Destination:
    """An empty name in either place is one that is not known."""

    place: Origin | None
    """The object to patch. None if the pool's config is in no ConfigMap, and no loaded file says where it is."""
    values: Origin
    """Its place in the values that were loaded, or else in those of the build's chart."""
    passed_over: Origin | None = None
    """The loaded file's object, if the pool's EPP reads another."""


def choose(loaded: Origin | None, source: ConfigSource | None, namespace: str, build: Build) -> Destination:
    """`loaded` is the origin of a pasted config. `source` and `namespace` are the pool's, if one is chosen."""
    loaded_object = loaded if loaded and loaded.kind else None
    key = (source.key if source else "") or (loaded.file_name if loaded else "")
    values = Origin((*build.helm_values_path, origin.HELM_CONFIGS, key))
    if loaded and loaded.is_in_values:
        values = loaded

    if source and source.configmap:
        place = Origin(("data", key), "ConfigMap", source.configmap, namespace)
        is_another = loaded_object is not None and not _is_same_key(loaded_object, place)
        return Destination(place, values, passed_over=loaded_object if is_another else None)
    if loaded_object or source:
        return Destination(loaded_object, values)
    return Destination(Origin(("data", key), "ConfigMap"), values)


def _is_same_key(loaded: Origin, place: Origin) -> bool:
    return loaded.label == place.label and loaded.namespace in ("", place.namespace)
