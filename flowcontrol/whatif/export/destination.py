"""The candidate config as text, and where it goes: to the pool's config, or back to the file that it came from."""

from dataclasses import dataclass
from typing import Literal

from flowcontrol.epp.builds import Build
from flowcontrol.epp.config import origin, redaction
from flowcontrol.epp.config.origin import Origin
from flowcontrol.whatif.export import rewriting
from flowcontrol.whatif.export.rewriting import Rewritten
from flowcontrol.whatif.scenario import Comparison
from pools.facts import ConfigSource

Extent = Literal["whole", "fragment", "example", "hidden"]
"""How much of a real config the candidate is. It is "hidden" if the viewer may not read the pool's."""


@dataclass(frozen=True, slots=True)
class Destination:
    """Where an export goes. An empty name in either place is one that is not known."""

    place: Origin | None
    """The object to patch. None if the pool's config is in no ConfigMap, and no loaded file says where it is."""
    values: Origin
    """Its place in the values that were loaded, or else in those of the build's chart."""
    passed_over: Origin | None = None
    """The loaded file's object, if the pool's EPP reads another."""


def choose(loaded: Origin | None, source: ConfigSource | None, namespace: str, build: Build) -> Destination:
    """Where to export to. `loaded` is a pasted config's origin; `source` and `namespace` are the pool's, if any."""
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


def candidate(comparison: Comparison) -> Rewritten:
    """The base config's own text, with only the edited entries changed. The candidate must be readable."""
    edited = rewriting.rewrite(comparison.base_text, comparison.candidate.document)
    is_merge_restyled = comparison.merged is not None and comparison.merged.is_restyled
    return Rewritten(edited.text, edited.is_restyled or is_merge_restyled)


def extent(comparison: Comparison) -> Extent:
    """A patch made from anything but a whole config would wipe out the pool's scheduling settings."""
    source_text = comparison.baseline.text if comparison.merged else comparison.base_text
    if source_text and source_text.startswith(redaction.HEADER):
        return "hidden"
    if comparison.is_fragment and comparison.merged is None:
        return "fragment"
    has_real_config = comparison.baseline.is_pool and comparison.baseline.text is not None
    if comparison.scenario.config_text is None and not has_real_config:
        return "example"
    return "whole"
