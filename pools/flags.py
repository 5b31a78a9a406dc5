"""The EPP's command line, read as Kubernetes and Go would read it."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

ALPHA = "allow-experimental-plugins"

# Only these are kept, so that no other argument reaches a page or a capture.
_VALUED = {
    "config-file",
    "config-text",
    "endpoint-selector",
    "endpoint-target-ports",
    "feature-gates",
    "metrics-port",
    "pool-group",
    "pool-name",
    "pool-namespace",
    "refresh-metrics-interval",
}
_BOOLEAN = {ALPHA, "ha-enable-leader-election", "metrics-endpoint-auth"}
_CAMEL_CASE = {
    "configFile": "config-file",
    "configText": "config-text",
    "metricsPort": "metrics-port",
    "poolName": "pool-name",
    "poolNamespace": "pool-namespace",
}
_GO_TRUE = {"1", "t", "T", "true", "TRUE", "True"}
_SHELLS = {"sh", "bash", "ash", "dash"}
_REFERENCE = re.compile(r"\$\$|\$\(([^()]*)\)")


def is_true(value: str | None) -> bool:
    return value in _GO_TRUE


def is_unresolved(value: str) -> bool:
    """Whether a variable that Poolwatch cannot see is left in the value."""
    return "$" in value


def expand(text: str, env: Mapping[str, str]) -> str:
    """Replace $(VAR) as the kubelet does: unknown references stay, and $$ is one dollar sign."""
    return _REFERENCE.sub(lambda found: "$" if found[1] is None else env.get(found[1], found[0]), text)


def parse(words: Sequence[str]) -> dict[str, str]:
    flags: dict[str, str] = {}
    remaining = iter(_unwrap_shell(words))
    for word in remaining:
        if not word.startswith("-"):
            continue
        name, equals, value = word.removeprefix("-").removeprefix("-").partition("=")
        name = _CAMEL_CASE.get(name, name)
        if name in _BOOLEAN:
            # Go never reads a boolean's value from the next word: "--x false" means true.
            flags[name] = value if equals else "true"
        elif name in _VALUED:
            value = value if equals else next(remaining, "")
            flags[name] = f"{flags[name]},{value}" if name == "feature-gates" and name in flags else value
    return flags


def _unwrap_shell(words: Sequence[str]) -> Sequence[str]:
    wrapped = len(words) >= 3 and PurePosixPath(words[0]).name in _SHELLS and re.fullmatch(r"-\w*c", words[1])
    if not wrapped:
        return words
    try:
        return [*shlex.split(words[2].replace("\\\n", " "), comments=True), *words[3:]]
    except ValueError:
        return ()
