"""How a rule is declared."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum, auto

from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.diagnosis.findings import Diagnosis, Effect

Examine = Callable[[RuleContext], Diagnosis | None]


class Topic(IntEnum):
    """What a rule looks at. Rules run in this order, causes before consequences, and it breaks ties in severity."""

    START = auto()
    PICKER = auto()
    WORK = auto()
    ENDPOINTS = auto()
    PACE = auto()
    BALANCE = auto()
    DEMAND = auto()
    ADMISSION = auto()
    BACKLOG = auto()
    QUEUES = auto()
    LOSSES = auto()
    LATENCY = auto()
    ROUTING = auto()
    CONFIG = auto()
    OBJECTIVES = auto()
    METRICS = auto()
    AS_DESIGNED = auto()


TOPICS_OF_LOAD = (Topic.WORK, Topic.PACE, Topic.DEMAND, Topic.BACKLOG, Topic.QUEUES, Topic.LOSSES, Topic.LATENCY)
"""A warning on one of these says that requests fare badly, and not only that something is set up wrongly."""


@dataclass(frozen=True, slots=True)
class Rule:
    code: str
    topic: Topic
    examine: Examine
    effects: frozenset[Effect]
    caused_by: frozenset[Effect]
    unless: frozenset[Effect]
    names_tenant: bool
    only_if_struggling: bool
    past: str


def rule(
    code: str,
    topic: Topic,
    *,
    past: str = "",
    effects: Iterable[Effect] = (),
    caused_by: Iterable[Effect] = (),
    unless: Iterable[Effect] = (),
    names_tenant: bool = False,
    only_if_struggling: bool = False,
) -> Callable[[Examine], Rule]:
    """Declares a function in flowcontrol.diagnosis.rules to be a rule.

    Its finding folds under the first earlier one that has an effect in `caused_by`. It does not run after a finding
    that has an effect in `unless`, which would make its own untrue. With `names_tenant`, it names the tenant that
    holds most of the queue. With `only_if_struggling`, it runs only after a finding of harm for want of room.
    A rule that can make an incident has `past`, which tells of one that is over.
    Its runbook entry has its code as the heading.
    """

    def declare(examine: Examine) -> Rule:
        return Rule(
            code=code,
            topic=topic,
            examine=examine,
            effects=frozenset(effects),
            caused_by=frozenset(caused_by),
            unless=frozenset(unless),
            names_tenant=names_tenant,
            only_if_struggling=only_if_struggling,
            past=past,
        )

    return declare
