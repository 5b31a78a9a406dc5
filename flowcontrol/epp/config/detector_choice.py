"""Which saturation detector a config selects. Upstream has had three ways to write that."""

from collections.abc import Mapping
from typing import Any

from flowcontrol.epp.config import detectors, plugins
from flowcontrol.epp.config.detectors import Concurrency, Detector, MaxOf, Utilization
from flowcontrol.epp.config.documents import Path
from flowcontrol.epp.config.plugins import Plugin
from flowcontrol.epp.config.problems import Report

INLINE = "inline thresholds"
"""The name of a detector that is no plugin."""


def read(fields: Mapping[str, Any], declared: Mapping[str, Plugin], report: Report) -> Detector:
    block = fields.get("flowControl", {}).get("saturationDetector")
    path: Path = ("flowControl", "saturationDetector")
    if block is None:
        block = fields.get("saturationDetector", {})
        path = ("saturationDetector",)
    if block.keys() - {"pluginRef"}:
        return Detector(detectors.UTILIZATION, INLINE, (with_thresholds(Utilization(), block),))
    name = block.get("pluginRef") or detectors.UTILIZATION
    chosen = plugins.resolve(declared, name, "saturation detector", report, (*path, "pluginRef"))
    if chosen is None:
        return Detector("unknown", name)
    return Detector(chosen.type, name, _parts(chosen, declared), _stages(chosen))


def with_thresholds(base: Utilization, thresholds: Mapping[str, Any]) -> Utilization:
    """Applies the inline thresholds of old builds, where a value out of range silently keeps the default."""
    field_names = {field.alias: name for name, field in Utilization.model_fields.items()}
    update = {}
    for key, value in thresholds.items():
        if key not in field_names or value <= 0:
            continue
        if key == "kvCacheUtilThreshold" and value >= 1:
            continue
        update[field_names[key]] = value
    return base.model_copy(update=update)


def _parts(chosen: Plugin, declared: Mapping[str, Plugin]) -> tuple[Utilization | Concurrency, ...]:
    """The detectors that make up the chosen one. Empty if any is unknown, since that could be the largest."""
    members: list[Plugin | None] = [chosen]
    if isinstance(chosen.parsed, MaxOf):
        members = [declared.get(name) for name in chosen.parsed.detectors]
    parts = [each.parsed for each in members if each and isinstance(each.parsed, Utilization | Concurrency)]
    return tuple(parts) if len(parts) == len(members) else ()


def _stages(chosen: Plugin) -> tuple[tuple[str, ...], ...]:
    parsed = chosen.parsed
    if not isinstance(parsed, MaxOf) or not parsed.stages:
        return ()
    return tuple(tuple(parsed.stages.get(name, ())) for name in parsed.detectors)
