"""Which engine the EPP takes each pod for, and so which metric names it looks for there."""

from dataclasses import dataclass

from flowcontrol.epp.config import data_layer
from flowcontrol.epp.config.model import Config
from flowcontrol.epp.setup.capabilities import Capabilities
from flowcontrol.prometheus.names import Signal
from pools.facts import ENGINE_LABEL, ENGINE_TYPES, OLD_ENGINE_LABEL, ModelPod, PoolFacts

_IN_GIE = frozenset({"vllm", "sglang", "trtllm-serve"})
_IN_EVERY_ROUTER = _IN_GIE | {"triton-tensorrt-llm", "triton"}
UNMEASURED_ON_TRITON = frozenset({Signal.ENGINE_RUNNING, Signal.ENGINE_KV})
"""For plain Triton the EPP has no KV gauge, and for running requests none or a count of all batches ever run."""


@dataclass(frozen=True, slots=True)
class Extractor:
    """The settings of the EPP's core-metrics-extractor."""

    label: str
    """The pod label that names the engine; empty if the build has none."""
    reads_old_label: bool
    """It surely falls back to OLD_ENGINE_LABEL."""
    default: str | None
    """The engine of a pod whose label names none that it knows. None if the config cannot be read."""
    own_types: frozenset[str]
    """The engines whose metric names the config gives."""
    built_in_types: frozenset[str]
    """Those that the build surely has. It may have more of ENGINE_TYPES."""

    def surely_knows(self, engine: str) -> bool:
        return engine in self.own_types | self.built_in_types

    def named_by(self, pod: ModelPod) -> str:
        """The value of the label that the EPP surely reads; empty if the pod has none."""
        # A record may have the value alone.
        labels = dict(pod.engine_labels) or {self.label: pod.engine_type or ""}
        return labels.get(self.label) or (labels.get(OLD_ENGINE_LABEL, "") if self.reads_old_label else "")

    def takes_for(self, pod: ModelPod) -> str | None:
        """The engine that the EPP takes a pod for. None if that cannot be told."""
        if not self.label or self.default is None or pod.engine_type is None:
            return None
        named = self.named_by(pod)
        if named in ENGINE_TYPES or named in self.own_types:
            return named
        # A label of the site's own key and value is not on record.
        may_be_unseen = self.label not in (ENGINE_LABEL, OLD_ENGINE_LABEL) and self.own_types.difference(ENGINE_TYPES)
        return None if may_be_unseen else self.default

    def unmeasured(self, facts: PoolFacts) -> frozenset[Signal]:
        """The EPP's means over its endpoints that some pod's engine makes meaningless."""
        has_triton = any(
            pod.endpoints and "triton" in (self.takes_for(pod), pod.engine_type) for pod in facts.pods or ()
        )
        return UNMEASURED_ON_TRITON if has_triton and "triton" not in self.own_types else frozenset()


def configured(config: Config | None, known: Capabilities) -> Extractor:
    plugins = config.plugins.values() if config else ()
    written = next((plugin.written for plugin in plugins if plugin.type == data_layer.EXTRACTOR), {})
    mappings = written.get("engineConfigs")
    entries = [each for each in mappings if isinstance(each, dict)] if isinstance(mappings, list) else []
    usual_label = known.build.engine_type_label
    is_router = usual_label == ENGINE_LABEL
    return Extractor(
        label=str(written.get("engineLabelKey") or usual_label),
        reads_old_label=is_router and not known.may_ignore_old_spellings,
        default=str(written.get("defaultEngine") or "vllm") if config and config.readable else None,
        own_types=frozenset(str(entry.get("name")) for entry in entries),
        built_in_types=_IN_EVERY_ROUTER if is_router else _IN_GIE,
    )
