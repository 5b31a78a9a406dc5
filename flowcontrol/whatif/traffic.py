"""What a command tries a config on: a workload from a file, or the traffic of a pool."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from flowcontrol import words
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.diagnosis.goals import Fault, Goal
from flowcontrol.epp.config.model import Config
from flowcontrol.forecast.workload import Stream, Workload
from flowcontrol.whatif import undecided
from flowcontrol.whatif.estimate import Changes, Estimate, Observed
from flowcontrol.whatif.scenario import Baseline, Comparison, Scenario
from flowcontrol.whatif.usage import Usage
from pools.errors import BadInput


@dataclass(frozen=True, slots=True)
class Traffic:
    workload: Workload
    origin: str
    """Where the workload comes from, in words."""
    pool: Baseline | None = None
    goals: Sequence[Goal] = ()
    """Those on the pool's objectives."""
    observed: Mapping[int, Observed] = field(default_factory=dict)
    notes: Sequence[str] = ()
    assessment: Assessment | None = None
    cannot_tell: str = ""
    """Why no forecast of this workload describes the pool."""
    faults: Sequence[Fault] = ()
    """The pool's goals that cannot be read."""
    usage: Usage = field(default_factory=Usage)
    read_at: float = 0

    @property
    def gate_flag(self) -> str:
        return self.pool.gate_flag if self.pool else ""

    def in_force(self, config: Config) -> Config:
        """The config as the pool's EPP would apply it."""
        return replace(config, gate=True) if self.pool and self.pool.is_on_without_gate else config


def of_pool(pool: Assessment, baseline: Baseline, estimate: Estimate, origin: str, now: float) -> Traffic:
    """The workload stands alone, so that it gives the same results once it is saved. Raises WorkloadError."""
    current = Comparison(baseline, Scenario()).current
    notes = list(estimate.notes)
    if not current.endpoints:
        notes.append("The pool has no endpoint, so the workload is given one.")
    workload = estimate.workload(replace(current, endpoints=current.endpoints or 1), Changes())
    # A band with no traffic still moves the ceilings of the others.
    idle = [
        Stream(priority=priority, per_second=0, service_seconds=None if workload.engine else 1)
        for priority in sorted(set(current.objectives) - workload.priorities, reverse=True)
    ]
    workload = workload.model_copy(update={"traffic": (*workload.traffic, *idle)})

    annotated = pool.goals
    notes += [f"The goals of {fault.objective.name} are left out: {fault.reason}." for fault in annotated.faults]
    return Traffic(
        workload,
        origin,
        baseline,
        annotated.goals,
        estimate.observed,
        notes,
        pool,
        cannot_tell=undecided.about_traffic(estimate, Changes()),
        faults=annotated.faults,
        usage=estimate.usage,
        read_at=now,
    )


def of_workload(workload: Workload, name: str, typed: Sequence[Goal]) -> Traffic:
    """Raises BadInput for a goal that could never be missed, as that is most likely mistyped."""
    if absent := {goal.priority for goal in typed} - workload.priorities:
        has = words.bands(workload.priorities)
        raise BadInput(f"--goal: {name} has no traffic of priority {max(absent)}, only of {has}")
    return Traffic(workload, origin=name)
