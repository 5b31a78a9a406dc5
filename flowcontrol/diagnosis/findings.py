"""What a diagnosis says."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Literal

from flowcontrol.diagnosis.causes import SlowPod
from flowcontrol.prometheus.names import Signal

Severity = Literal["critical", "warning", "info"]
SEVERITIES: tuple[Severity, ...] = ("critical", "warning", "info")
"""Worst first."""


def worst(*severities: Severity) -> Severity:
    return min(severities, key=SEVERITIES.index)


class Effect(Enum):
    """What a fault leads to. A rule names its causes by their effects, so that no rule needs to know another."""

    EPP_WILL_NOT_START = auto()
    NO_PICKER = auto()
    GATE_SHUT = auto()
    GATE_STUCK_OPEN = auto()
    NO_FLOW_CONTROL = auto()
    LONG_WAITS = auto()
    PRIORITY_LOST = auto()
    PRIORITY_IN_DOUBT = auto()
    """The EPP may or may not read the pool's objectives."""
    SLOW_POD = auto()
    POD_DOES_NO_WORK = auto()
    """A Ready pod serves nothing, and its gauges say nothing true."""
    REQUESTS_FAIL = auto()
    """Requests fail or are cut after dispatch."""
    SLOW_STAGE = auto()
    """One stage adds much to the time of requests."""
    SLOWER_THAN_USUAL = auto()
    CROWDING = auto()
    """One tenant's load costs its neighbours. Which tenant is in the pool's `why`."""
    WRONG_MODEL = auto()
    """Requests reach pods that serve another model, and fail there."""
    NO_WAY_IN = auto()
    """No Gateway passes requests on to the pool."""
    UNKNOWN_ENDPOINTS = auto()
    """The EPP does not know of some Ready pods."""
    UNREAD_ENDPOINTS = auto()
    """The EPP cannot read some of its model servers."""
    SATURATION_MISLEADS = auto()
    """Saturation does not reflect the load."""
    CAPACITY_UNUSED = auto()
    """Pods have room that the pool does not use, so more of them would not help."""
    BACKLOG_BRINGS_NO_PODS = auto()
    """A band waits at a saturation that its autoscaler is content with."""
    AUTOSCALER_BLIND = auto()
    """An autoscaler follows a series that does not exist."""
    NO_METRICS = auto()
    """Poolwatch cannot see the EPP's series."""
    NO_CEILINGS = auto()
    """Poolwatch cannot compute the ceilings."""
    CUTS_UNCOUNTED = auto()
    """Now and then, requests are lost where no counter sees them."""


PAST_THE_GATE = frozenset({Effect.REQUESTS_FAIL, Effect.SLOW_STAGE, Effect.WRONG_MODEL})
BEFORE_THE_EPP = frozenset({Effect.NO_PICKER, Effect.NO_WAY_IN, Effect.EPP_WILL_NOT_START})
"""With one of these effects, requests fail where no counter sees them."""
NOT_DEMAND = frozenset({Effect.SATURATION_MISLEADS, Effect.CAPACITY_UNUSED})
"""With one of these effects, more pods are not the answer."""


@dataclass(frozen=True, slots=True)
class Since:
    time: float | None = None
    earlier: bool = False
    """It began before `time`; with no time, before the five minutes that were looked at."""


@dataclass(frozen=True, slots=True)
class Trial:
    """A change of config that the what-if panel can try. What is not set stays as it is."""

    enable: bool = False
    max_concurrency: int | None = None
    band: int | None = None
    """The one that the next two are for."""
    max_requests: int | None = None
    fairness: str = ""


@dataclass(frozen=True, slots=True)
class Action:
    text: str
    command: str = ""
    caution: str = ""
    trial: Trial | None = None


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    """What one rule has to say about a pool."""

    severity: Severity
    summary: str
    step: str
    """What to do next. It must be safe to follow for someone who reads nothing else."""
    since: Since = Since()
    bands: tuple[int, ...] = ()
    evidence: tuple[str, ...] = ()
    signals: tuple[Signal, ...] = ()
    """The signals behind the evidence, whose PromQL is offered."""
    command: str = ""
    caution: str = ""
    trial: Trial | None = None
    undo: Action | None = None
    """How to take the step back. A rule sets it only where that does not follow from its command."""
    later: Action | None = None
    """The lasting mend, where the step only stops the harm."""
    objectives: tuple[str, ...] = ()
    slow_pods: tuple[SlowPod, ...] = ()
    runbook: str = ""
    """The anchor of its entry in the runbook. A diagnosis sets it only where its rule's own entry would mislead."""
    advises_capacity: bool = False
    """The step is about demand. It is withdrawn if the pods turn out to have room."""
    step_yields: bool = False
    """The step is only a way to look for the cause, so a cause that is known gives its own."""
    explains_harm: bool = True
    """False if this instance is too slight to be the cause of other findings."""


@dataclass(frozen=True, kw_only=True)
class Finding(Diagnosis):
    """A diagnosis, with what its rule declares and its place among the pool's other findings."""

    code: str
    effects: frozenset[Effect] = frozenset()
    tenant: str | None = None
    """The tenant that holds most of the queue."""
    caused_by: str | None = None
    """The code of the finding at the root of this one."""

    @property
    def action(self) -> Action:
        return Action(self.step, self.command, self.caution, self.trial)

    def advising(self, first: Action, undo: Action | None = None, later: Action | None = None) -> "Finding":
        """A copy with other advice in place of all its own."""
        return replace(
            self,
            step=first.text,
            command=first.command,
            caution=first.caution,
            trial=first.trial,
            undo=undo,
            later=later,
        )
