"""Label selectors, as objects and as flag text."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

Operator = Literal["In", "NotIn", "Exists", "DoesNotExist"]

_WORD = r"[\w./-]"
_TERM = re.compile(
    rf"""
    \s* (?P<absent>!)? \s* (?P<key>{_WORD}+)
    (?:
        \s* (?P<sign>==|!=|=) \s* (?P<value>{_WORD}*)
      | \s+ (?P<set>in|notin) \s* \( (?P<values>[^()]*) \)
    )?
    \s* (?:,|\Z)
    """,
    re.VERBOSE,
)


@dataclass(frozen=True, slots=True)
class Requirement:
    """One term of a selector, such as app=vllm."""

    key: str
    operator: Operator
    values: tuple[str, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        if self.operator == "In":
            return labels.get(self.key) in self.values
        if self.operator == "NotIn":
            return labels.get(self.key) not in self.values
        if self.operator == "Exists":
            return self.key in labels
        return self.key not in labels

    def __str__(self) -> str:
        if self.operator == "Exists":
            return self.key
        if self.operator == "DoesNotExist":
            return f"!{self.key}"
        if len(self.values) == 1:
            sign = "=" if self.operator == "In" else "!="
            return f"{self.key}{sign}{self.values[0]}"
        return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"


@dataclass(frozen=True, slots=True)
class Selector:
    """Matches the labels that meet all its requirements. With none, it matches any."""

    requirements: tuple[Requirement, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(requirement.matches(labels) for requirement in self.requirements)

    def __str__(self) -> str:
        return ",".join(map(str, self.requirements))


def from_labels(labels: Mapping[str, str]) -> Selector:
    """The selector for a plain map of labels, as a Service has."""
    if not all(isinstance(value, str) for value in labels.values()):
        raise ValueError(f"selector values must be text, not {labels!r}")
    return Selector(tuple(Requirement(key, "In", (value,)) for key, value in sorted(labels.items())))


def from_object(selector: Mapping[str, Any]) -> Selector:
    """The selector for matchLabels and matchExpressions."""
    expressions = tuple(
        Requirement(term["key"], term["operator"], tuple(term.get("values") or ()))
        for term in selector.get("matchExpressions") or ()
    )
    labels = from_labels(selector.get("matchLabels") or {})
    return Selector(labels.requirements + expressions)


def from_text(text: str) -> Selector:
    """The selector for text that kubectl takes, such as `app=vllm,tier in (a,b)`."""
    requirements = []
    position = 0
    while position < len(text):
        term = _TERM.match(text, position)
        if term is None or _negates_a_comparison(term):
            raise ValueError(f"{text!r} is not a label selector")
        requirements.append(_requirement(term))
        position = term.end()
    return Selector(tuple(requirements))


def _negates_a_comparison(term: re.Match[str]) -> bool:
    """Whether the text is like !app=vllm. Only a bare key may follow the mark."""
    return bool(term["absent"] and (term["sign"] or term["set"]))


def _requirement(term: re.Match[str]) -> Requirement:
    key = term["key"]
    if term["sign"]:
        return Requirement(key, "NotIn" if term["sign"] == "!=" else "In", (term["value"],))
    if term["set"]:
        values = tuple(value.strip() for value in term["values"].split(","))
        return Requirement(key, "In" if term["set"] == "in" else "NotIn", values)
    return Requirement(key, "DoesNotExist" if term["absent"] else "Exists")
