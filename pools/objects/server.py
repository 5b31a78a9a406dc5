"""What a pod's containers say of the model server that it may run."""

import re
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from pools import fields, flags
from pools.facts import ENGINE_LABEL, ENGINE_TYPES, OLD_ENGINE_LABEL
from pools.fields import Raw
from pools.objects import engine_limits
from pools.objects.engine_limits import EngineLimits

MODEL_LABEL = "llm-d.ai/model"
_ENGINE_LABELS = (ENGINE_LABEL, OLD_ENGINE_LABEL)
"""The first that has a value wins."""
_MODEL_ARGUMENTS = ("--served-model-name", "--model", "--model-path", "serve")
"""The words that a model's name follows, the most telling first. `vllm serve NAME` has no flag for it."""
_MODEL_NAME = re.compile(r"[\w./][\w./:@+-]*")
"""Leaves out a flag, a shell operator and an unexpanded variable."""
_ACCELERATOR = re.compile(
    r"[\w.-]+/(gpu|tpu)([.-].*)?|nvidia\.com/mig-.*|gpu\.intel\.com/(i915|xe)|habana\.ai/gaudi|aws\.amazon\.com/neuron"
)
_SHARE_OF_A_GPU = re.compile(r".*/gpu-(mem|core|count).*")
"""Some device plugins count memory or cores under such names."""


@dataclass(frozen=True, slots=True)
class Server:
    declared_ports: tuple[int, ...]
    images: tuple[str, ...]
    engine_type: str
    engine_labels: tuple[tuple[str, str], ...]
    model_label: str
    model_argument: str
    accelerators: tuple[tuple[str, int], ...] | None
    limits: EngineLimits


def read_server(pod: Raw) -> Server:
    labels = pod["metadata"].get("labels") or {}
    containers = lasting_containers(pod["spec"])
    ports = {port["containerPort"] for container in containers for port in container.get("ports") or ()}
    images = [sys.intern(container["image"]) for container in containers if container.get("image")]
    return Server(
        declared_ports=tuple(sorted(ports)),
        images=tuple(dict.fromkeys(images)),
        engine_type=next((labels[key] for key in _ENGINE_LABELS if labels.get(key)), ""),
        engine_labels=tuple(
            sorted((key, value) for key, value in labels.items() if key in _ENGINE_LABELS or value in ENGINE_TYPES)
        ),
        model_label=labels.get(MODEL_LABEL, ""),
        model_argument=sys.intern(_model_argument(containers)),
        accelerators=_accelerators(pod["spec"], containers),
        limits=engine_limits.read(containers),
    )


def lasting_containers(spec: Raw) -> list[Raw]:
    """The pod's containers, and the init containers that run on beside them."""
    sidecars = [each for each in spec.get("initContainers") or () if each.get("restartPolicy") == "Always"]
    return [*(spec.get("containers") or ()), *sidecars]


def _accelerators(spec: Raw, containers: Sequence[Raw]) -> tuple[tuple[str, int], ...] | None:
    """The pod's devices by resource. None if they come through a ResourceClaim, as its spec does not say how many."""
    counts: Counter[str] = Counter()
    for container in containers:
        resources = fields.section(container, "resources")
        asked = {**fields.section(resources, "requests"), **fields.section(resources, "limits")}
        for name, amount in asked.items():
            if _ACCELERATOR.fullmatch(name) and not _SHARE_OF_A_GPU.fullmatch(name) and str(amount).isdecimal():
                counts[sys.intern(name)] += int(amount)
    if spec.get("resourceClaims") and not counts.total():
        return None
    return tuple(sorted((+counts).items()))


def _model_argument(containers: Sequence[Raw]) -> str:
    following: dict[str, str] = {}
    for container in containers:
        following = _following_words(container) | following
    for argument in _MODEL_ARGUMENTS:
        if argument in following:
            # If the telling argument cannot be read, a lesser one would name the model otherwise.
            name = following[argument]
            return name if _MODEL_NAME.fullmatch(name) else ""
    return ""


def _following_words(container: Raw) -> dict[str, str]:
    """The word after each of the model arguments that the container has."""
    words = [*(container.get("command") or ()), *(container.get("args") or ())]
    if not any("model" in word or "serve" in word for word in words):
        return {}
    following = {}
    before = container.get("image", "") if not container.get("command") else ""
    for word, next_word in pairwise([*flags.unwrap_shell(words), ""]):
        name, equals, value = word.partition("=")
        # Many programs have a `serve` command, and only vLLM's takes a model.
        if name in _MODEL_ARGUMENTS and (name != "serve" or "vllm" in before):
            following[name] = value if equals else next_word
        before = word
    return following
