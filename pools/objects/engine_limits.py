"""The limits that a model server is started with, wherever its container writes them."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pools import flags
from pools.fields import Raw

# As vLLM, SGLang and TensorRT-LLM spell them. Each takes an underscore for a hyphen.
_RUNNING = ("max-num-seqs", "max-running-requests", "max-batch-size")
_STEP_TOKENS = ("max-num-batched-tokens", "chunked-prefill-size", "max-num-tokens", "max-prefill-tokens")
_RANKS = ("data-parallel-size", "dp-size", "dp")

_MENTIONS_A_LIMIT = re.compile(r"--(max|chunked)[-_](num|running|batch|prefill)")
_COMMENT = re.compile(r"(^|\s)#.*")
_VARIABLE = re.compile(r"\$(?:\{(?P<braced>\w+)(?::?[-=](?P<default>[^{}]*))?\}|(?P<bare>\w+))")
_ASSIGNMENT = re.compile(r"(?:^|[;\s])(\w+)=[\"']?(\d+)[\"']?(?=$|[;\s])")
_FLAG = re.compile(r"(?<![\w-])--?(?P<name>[a-z][\w-]*)(?:=|\s+)[\"']?(?P<value>[^\s\"';&|-][^\s\"';&|]*|-\d+)")
_COUNT = re.compile(r"(\d{1,9}(?:\.\d{1,3})?)([kKmM]?)")
_MULTIPLES = {"": 1, "k": 1000, "K": 1024, "m": 1000**2, "M": 1024**2}
# Variables may hold each other, and so grow without bound.
_LONGEST_TEXT = 100_000


class EngineLimits(NamedTuple):
    """None is not declared, or not in a way that the pod shows."""

    running: int | None = None
    step_tokens: int | None = None


def read(containers: Sequence[Raw]) -> EngineLimits:
    """Those of the first container that declares any."""
    for container in containers:
        values = _flag_values(container)
        # With several ranks, a limit may be of one rank or of all, and so may the series.
        if any(values.get(name, "1") != "1" for name in _RANKS):
            continue
        found = EngineLimits(_count(values, _RUNNING), _count(values, _STEP_TOKENS))
        if any(found):
            return found
    return EngineLimits()


def _flag_values(container: Raw) -> dict[str, str]:
    """The last of a name wins. A variable of flags that nothing refers to is for the image's own script."""
    words = [*(container.get("command") or ()), *(container.get("args") or ())]
    written = {entry["name"]: entry.get("value", "") for entry in container.get("env") or ()}
    if not any(_MENTIONS_A_LIMIT.search(text) for text in (*words, *written.values())):
        return {}
    # A value from a ConfigMap or a Secret is not shown, and must not be taken for a shell's default.
    env = {name: value or "?" for name, value in written.items()}
    script = "\n".join(_COMMENT.sub("", word) for word in words).replace("\\\n", " ")
    unused = [value for name, value in env.items() if name not in script and _MENTIONS_A_LIMIT.search(value)]
    text = "\n".join([*unused, script])
    env |= dict(_ASSIGNMENT.findall(script))
    # Twice, since a variable of flags may refer to one that holds a number.
    for _ in range(2):
        if len(text) + text.count("$") * max(map(len, env.values()), default=0) <= _LONGEST_TEXT:
            text = _expanded(text, env)
    return {flag["name"].replace("_", "-"): flag["value"] for flag in _FLAG.finditer(text)}


def _expanded(text: str, env: Mapping[str, str]) -> str:
    """As the kubelet and then a shell would expand it."""

    def value_of(variable: re.Match[str]) -> str:
        return env.get(variable["braced"] or variable["bare"], variable["default"] or variable[0])

    return _VARIABLE.sub(value_of, flags.expand(text, env))


def _count(values: Mapping[str, str], names: Sequence[str]) -> int | None:
    written = _COUNT.fullmatch(next((values[name] for name in names if name in values), ""))
    return (int(float(written[1]) * _MULTIPLES[written[2]]) or None) if written else None
