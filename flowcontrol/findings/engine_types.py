"""Which engine a pod really runs, whatever the EPP takes it for."""

import re

from flowcontrol.findings.context import RuleContext
from pools.facts import ENGINE_TYPES, ModelPod

# One image can run several of these: Triton's holds trtllm-serve too, and TensorRT-LLM's a back end for Triton.
_TYPES_OF_IMAGE = (
    (re.compile(r"triton.*(trtllm|tensorrt)"), ("triton-tensorrt-llm",)),
    (re.compile(r"tritonserver|\btriton\b"), ("triton", "triton-tensorrt-llm")),
    (re.compile(r"trtllm|tensorrt"), ("trtllm-serve", "triton-tensorrt-llm")),
    (re.compile(r"sglang"), ("sglang",)),
    (re.compile(r"\batom\b"), ("atom",)),
    (re.compile(r"tokenspeed"), ("tokenspeed",)),
)
_WITH_READ_SERIES = ("vllm", "sglang", "trtllm-serve")


def possible(pool: RuleContext, pod: ModelPod) -> tuple[str, ...]:
    """The likeliest first, by the pod's own series, or else its images, or else its label. Empty if nothing tells."""
    for engine in pool.engines:
        if engine.pod.name == pod.name:
            return (engine.type,)
    labelled = (pod.engine_type,) if pod.engine_type in ENGINE_TYPES else ()
    # A sidecar's image or a registry's path may well name vLLM, so that word counts last.
    by_name = ("vllm",) if any("vllm" in image.lower() for image in pod.images) else ()
    by_image = tuple(name for words, names in _TYPES_OF_IMAGE if _has_image(pod, words) for name in names)
    if labelled and labelled[0] in by_image:
        return labelled + by_image
    return by_image or labelled or by_name


def has_unread_series(pool: RuleContext, pod: ModelPod) -> bool:
    """Whether it runs an engine whose series Poolwatch does not ask for, so that their lack proves nothing."""
    return any(engine not in _WITH_READ_SERIES for engine in possible(pool, pod)[:1])


def _has_image(pod: ModelPod, words: re.Pattern[str]) -> bool:
    return any(words.search(image.lower()) for image in pod.images)
