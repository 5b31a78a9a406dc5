"""Label selectors, as objects and as flag text."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

Operator = Literal["In", "NotIn", "Exists", "DoesNotExist"]

_WORD = r"[\w./-]"
_TERM = re.compile(
    rf"\s*(?P<absent>!)?\s*(?P<key>{_WORD}+)"
    rf"(?:\s*(?P<sign>==|!=|=)\s*(?P<value>{_WORD}*)|\s+(?P<set>in|notin)\s*\((?P<values>[^()]*)\))?\s*(?:,|\Z)"
)


@dataclass(frozen=True, slots=True)
class Requirement:
    key: str
    operator: Operator
    values: tuple[str, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        if self.operator in ("In", "NotIn"):
            return (labels.get(self.key) in self.values) == (self.operator == "In")
        return (self.key in labels) == (self.operator == "Exists")

    def __str__(self) -> str:
        if self.operator in ("Exists", "DoesNotExist"):
            return self.key if self.operator == "Exists" else f"!{self.key}"
        if len(self.values) == 1:
            return f"{self.key}{'=' if self.operator == 'In' else '!='}{self.values[0]}"
        return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"


@dataclass(frozen=True, slots=True)
class Selector:
    requirements: tuple[Requirement, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(requirement.matches(labels) for requirement in self.requirements)

    def __str__(self) -> str:
        return ",".join(map(str, self.requirements))


def from_labels(labels: Mapping[str, str]) -> Selector:
    if not all(isinstance(value, str) for value in labels.values()):
        raise ValueError(f"selector values must be text, not {labels!r}")
    return Selector(tuple(Requirement(key, "In", (value,)) for key, value in sorted(labels.items())))


def from_object(selector: Mapping[str, Any]) -> Selector:
    expressions = tuple(
        Requirement(term["key"], term["operator"], tuple(term.get("values") or ()))
        for term in selector.get("matchExpressions") or ()
    )
    return Selector(from_labels(selector.get("matchLabels") or {}).requirements + expressions)


def from_text(text: str) -> Selector:
    requirements, position = [], 0
    while position < len(text):
        term = _TERM.match(text, position)
        if term is None or (term["absent"] and (term["sign"] or term["set"])):
            raise ValueError(f"{text!r} is not a label selector")
        if term["sign"]:
            requirement = Requirement(term["key"], "NotIn" if term["sign"] == "!=" else "In", (term["value"],))
        elif term["set"]:
            values = tuple(value.strip() for value in term["values"].split(","))
            requirement = Requirement(term["key"], "In" if term["set"] == "in" else "NotIn", values)
        else:
            requirement = Requirement(term["key"], "DoesNotExist" if term["absent"] else "Exists")
        requirements.append(requirement)
        position = term.end()
    return Selector(tuple(requirements))
