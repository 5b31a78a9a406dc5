"""What is said about why a pool got worse. The package `why` works it out, and findings take their steps from it."""

from dataclasses import dataclass
from typing import Literal

from flowcontrol.diagnosis.goals import Goal
from flowcontrol.diagnosis.slices import Slice
from flowcontrol.measures.outcomes import Outcomes
from flowcontrol.spans import Span

Kind = Literal[
    "more-requests", "longer-requests", "fewer-endpoints", "slower-endpoints", "config-changed", "cache-missed"
]

Strain = Literal["harm", "slower", "jump", "goals"]
"""Why a pool gets a closer look: requests are harmed or take longer, its load has jumped, or a goal is in doubt."""

Stage = Literal["gateway", "epp", "queue", "engine-queue", "prefill", "transfer", "decode", "engines"]
"""The last stands for all that comes after dispatch, where the model servers are not scraped."""


@dataclass(frozen=True, slots=True)
class Cause:
    """One thing that moved."""

    kind: Kind
    subject: str | None
    """The tenant or the pod, if it is one."""
    summary: str
    factor: float
    """How many times it multiplied the load, as far as that can be measured."""
    began: float | None = None
    priority: int | None = None
    """The band in which a tenant's rise was largest."""
    diff: str = ""
    """Of the EPP's config, for those who may read it."""
    follows_new_pods: bool = False
    """Every model server was replaced at about that time."""


@dataclass(frozen=True, slots=True)
class Figure:
    """One term of the load, before and now."""

    label: str
    before: float
    now: float
    has_moved: bool
    """It shows one of the causes."""


@dataclass(frozen=True, slots=True)
class Neighbours:
    """What became of the other tenants in the band of one whose load rose."""

    tenant: str
    priority: int
    before: Outcomes
    now: Outcomes
    wait_before: float
    wait: float
    """Mean seconds in the queue."""
    named: tuple[str, ...]
    """Some of them, those that lost most first."""
    fair_rate: float = 0
    """The tenant's requests a second that would bring as much work as in the baseline."""


@dataclass(frozen=True, slots=True)
class SlowPod:
    name: str
    times: float
    """How many times as long as its peers it takes."""
    per: Literal["token", "request"]
    seconds: float


@dataclass(frozen=True, slots=True)
class Slowdown:
    """A time that is far above what the pool took before at such a load."""

    measure: Literal["first-token", "token"]
    before: float
    now: float
    began: float | None
    stage: Stage
    """Where most of the added time goes."""
    slices: tuple[Slice, ...]


@dataclass(frozen=True, slots=True)
class Miss:
    """A goal that the last two minutes surely missed."""

    goal: Goal
    figure: float
    """The mean, or for a percentile the share of requests that are over the limit."""
    stage: Stage | None
    """Where most of that time goes."""


@dataclass(frozen=True, slots=True)
class Why:
    """A pool compared with its baseline, the time before it got worse. With no fields set, all is as usual."""

    causes: tuple[Cause, ...] = ()
    """Largest first."""
    calm: Span | None = None
    recent: Span | None = None
    figures: tuple[Figure, ...] = ()
    neighbours: Neighbours | None = None
    doubt: str = ""
    """Why no cause can be given for a pool that is in trouble."""
    is_unread: bool = False
    """The pool's past could not be read."""
    is_pace_usual: bool = False
    """The pods are known to be no slower than before."""
    slowdown: Slowdown | None = None
    losers: tuple[Slice, ...] = ()
    """The model and the tenant that have most of the losses after dispatch."""
    misses: tuple[Miss, ...] = ()
    unjudged_goals: str = ""
    """Why goals that are in doubt could not be checked."""


AS_USUAL = Why()
