"""The EPP's command line, read as Kubernetes and Go would read it."""

import re
import shlex
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import PurePosixPath

ALPHA = "allow-experimental-plugins"
OF_AN_EPP = re.compile("-(pool-name|poolName|endpoint-selector|config-file|config-text)")
PORTS_ONLY = ("grpc-port", "grpc-health-port")
"""Read to tell where a Service leads, and not stored."""

# Only these are kept, so that no other argument reaches a page or a capture.
_VALUED = {
    *PORTS_ONLY,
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
    "grpcHealthPort": "grpc-health-port",
    "grpcPort": "grpc-port",
    "metricsPort": "metrics-port",
    "poolName": "pool-name",
    "poolNamespace": "pool-namespace",
}
_GO_TRUE = {"1", "t", "T", "true", "TRUE", "True"}
_GO_FALSE = {"0", "f", "F", "false", "FALSE", "False"}
_SHELLS = {"sh", "bash", "ash", "dash"}
_FLAG_NAME = re.compile(r"--?[A-Za-z][\w.-]{0,63}")
_END_OF_COMMAND = re.compile(r"(?<!\\)\n|[;&|]")
_REFERENCE = re.compile(r"\$\$|\$\((?P<name>[^()]*)\)")


def is_true(value: str | None) -> bool:
    """Whether Go reads a boolean flag's value as true."""
    return value in _GO_TRUE


def is_false(value: str | None) -> bool:
    """Whether Go reads it as false. Some values are neither."""
    return value in _GO_FALSE


def is_unresolved(value: str) -> bool:
    """Whether a variable that Poolwatch cannot see is left in the value."""
    return "$" in value


def expand(text: str, env: Mapping[str, str]) -> str:
    """Replace $(VAR) as the kubelet does: unknown references stay, and $$ is one dollar sign."""

    def value_of(reference: re.Match[str]) -> str:
        if reference[0] == "$$":
            return "$"
        return env.get(reference["name"], reference[0])

    return _REFERENCE.sub(value_of, text)


def parse(words: Sequence[str]) -> dict[str, str]:
    """The flags that Poolwatch keeps, by their present names and without dashes. The last of a name wins."""
    flags: dict[str, str] = {}
    remaining = iter(unwrap_shell(words))
    for word in remaining:
        if not word.startswith("-"):
            continue
        name, equals, value = word.removeprefix("-").removeprefix("-").partition("=")
        name = _CAMEL_CASE.get(name, name)
        if name in _BOOLEAN:
            # Go never reads a boolean's value from the next word: "--x false" means true.
            flags[name] = value if equals else "true"
        elif name in _VALUED:
            if not equals:
                value = next(remaining, "")
            if name == "feature-gates" and name in flags:
                # The one flag whose repeats add up.
                value = f"{flags[name]},{value}"
            flags[name] = value
    return flags


def names(words: Sequence[str]) -> tuple[str, ...]:
    """Every flag that the EPP is given, as it is written and without its value."""
    found = []
    remaining = iter(_own_words(words))
    for word in remaining:
        written, equals, _ = word.partition("=")
        if not _FLAG_NAME.fullmatch(written):
            continue
        found.append(written)
        name = written.lstrip("-")
        if not equals and _CAMEL_CASE.get(name, name) in _VALUED:
            next(remaining, "")
    return tuple(dict.fromkeys(found))


def _own_words(words: Sequence[str]) -> Sequence[str]:
    """The EPP's words, without a shell script's other commands or the flags of a wrapper such as `tini -g --`."""
    if _is_shell(words):
        commands = [command for command in _END_OF_COMMAND.split(words[2]) if OF_AN_EPP.search(command)]
        words = unwrap_shell([*words[:2], commands[-1]]) if commands else ()
    for _, group in groupby(words, key=lambda word: word == "--"):
        part = list(group)
        if any(OF_AN_EPP.search(word) for word in part):
            return part
    return ()


def _is_shell(words: Sequence[str]) -> bool:
    if len(words) < 3:
        return False
    program, switches, *_ = words
    return PurePosixPath(program).name in _SHELLS and re.fullmatch(r"-\w*c", switches) is not None


def unwrap_shell(words: Sequence[str]) -> Sequence[str]:
    """The words of the script in `sh -c SCRIPT`. Any other command line stays as it is."""
    if not _is_shell(words):
        return words
    script, *arguments = words[2:]
    one_line = script.replace("\\\n", " ")
    try:
        return [*shlex.split(one_line, comments=True), *arguments]
    except ValueError:
        return ()  # An unclosed quote: the shell would run nothing.
