"""The words that a config or a command line can use, and that some builds know while others do not."""

from collections.abc import Iterable
from typing import NamedTuple

_BAND_PLACES = ("priorityBands", "defaultPriorityBand", "defaultNegativePriorityBand")


class Term(NamedTuple):
    kind: str
    name: str


GATE_WITH_VALUE = Term("syntax", "gate=value")


def api_version(name: str) -> Term:
    return Term("apiVersion", name)


def gate(name: str) -> Term:
    return Term("feature gate", name)


def key(path: str) -> Term:
    """A key of the config, as a dotted path with no list indexes, such as flowControl.maxRequests."""
    return Term("key", path)


def band_keys(name: str) -> set[Term]:
    """One key of a band, in each place where a band can be written."""
    return {key(f"flowControl.{place}.{name}") for place in _BAND_PLACES}


def plugin(type_name: str) -> Term:
    return Term("plugin type", type_name)


def plugins(type_names: Iterable[str]) -> frozenset[Term]:
    return frozenset(map(plugin, type_names))


def engine(name: str) -> Term:
    """An engine whose metric names are built in."""
    return Term("engine", name)


def parameters(type_name: str, *names: str) -> set[Term]:
    return {parameter(type_name, name) for name in names}


def parameter(type_name: str, name: str) -> Term:
    return Term("parameter", f"{type_name}.{name}")


def parameter_value(type_name: str, name: str, value: str) -> Term:
    return Term("parameter value", f"{type_name}.{name}={value}")


def flag(name: str) -> Term:
    """A command-line flag, without its dashes."""
    return Term("flag", name)
