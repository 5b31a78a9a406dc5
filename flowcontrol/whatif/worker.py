"""A forecast, a sizing or a tuning in a process of its own, so that live pushes never wait for it.

Its standard input is a pipe both ways. It gets one request, and answers with shares done and then one result.
"""

import os
import signal
import sys
from dataclasses import dataclass, field, replace
from multiprocessing.connection import Connection
from typing import Literal, Protocol, TypeVar

from flowcontrol import policies
from flowcontrol.diagnosis import goals
from flowcontrol.diagnosis.goals import Goal
from flowcontrol.forecast import outcomes, scaling
from flowcontrol.forecast.outcomes import Forecast, Progress
from flowcontrol.forecast.simulator import CannotSimulate
from flowcontrol.forecast.trace import WorkloadError
from flowcontrol.forecast.workload import MAX_ENDPOINTS, Workload
from flowcontrol.whatif import judging, sizing, undecided
from flowcontrol.whatif.estimate import Changes, Estimate
from flowcontrol.whatif.judging import Verdict
from flowcontrol.whatif.scenario import Baseline, Comparison, PoolSpec, Scenario
from flowcontrol.whatif.sizing import Sizing
from flowcontrol.whatif.tune import search
from flowcontrol.whatif.tune.search import Tuning
from flowcontrol.whatif.undecided import CannotTell

LONGEST_SECONDS = 88
"""The process then ends itself, even if its parent has gone."""
SEARCH_SECONDS = 80
"""A sizing stops earlier, to leave time for its answer."""

_NICENESS = 5
"""The dashboard comes first when the two share a core, but a job on a busy machine must still end in time."""
_PROGRESS_STEP = 0.01
"""A progress bar shows nothing finer."""
_CANNOT_FORECAST = (CannotSimulate, WorkloadError, policies.PolicyError)

Task = Literal["forecast", "size", "recommend"]
TASKS: tuple[Task, ...] = ("forecast", "size", "recommend")
Made_co = TypeVar("Made_co", covariant=True)


class Work(Protocol[Made_co]):
    """What a worker is sent."""

    @property
    def policy_references(self) -> tuple[str, ...]:
        """The custom policies, which a new process has to register again."""

    def perform(self, progress: Progress) -> Made_co: ...


@dataclass(frozen=True, slots=True)
class ForecastRequest:
    """Everything that a worker needs."""

    task: Task
    baseline: Baseline
    scenario: Scenario
    estimate: Estimate
    changes: Changes = field(default_factory=Changes)
    scale: float = 1
    """How many times the traffic to simulate."""
    goals: tuple[Goal, ...] = ()
    favoured: int | None = None
    """The band that a tuning serves as much of as it can; by default the lowest."""
    policy_references: tuple[str, ...] = ()
    running: int = 0
    """The endpoints whose headroom a sizing is to find."""

    def perform(self, progress: Progress) -> "Result":
        return perform(self, progress)

    def workload(self, spec: PoolSpec) -> Workload:
        return scaling.scaled(self.estimate.workload(spec, self.changes), self.scale)


@dataclass(frozen=True, slots=True)
class ForecastComparison:
    """The same traffic on the pool as it is, and on the candidate. Each has its own config and endpoints."""

    current: Forecast | str
    """A text says why the current pool cannot be forecast."""
    candidate: Forecast
    check: Forecast | None
    """The current pool on the traffic as estimated, to hold against what was observed."""
    verdict: Verdict
    has_default_goals: bool
    how_to_settle: str = ""
    """Empty if the verdict has no doubt."""


Result = ForecastComparison | Sizing | Tuning | CannotTell | str
"""A text says why the job could not be done."""


def perform(request: ForecastRequest, progress: Progress) -> Result:
    comparison = Comparison(request.baseline, request.scenario)
    try:
        if why := _why_undecided(request, comparison):
            return CannotTell(why)
        if request.task == "size":
            return _size(request, comparison, progress)
        if request.task == "recommend":
            return _tune(request, comparison, progress)
        return _compare(request, comparison, progress)
    except CannotTell as error:
        return error
    except _CANNOT_FORECAST as error:
        return str(error)


def _why_undecided(request: ForecastRequest, comparison: Comparison) -> str:
    current, candidate = comparison.current.config, comparison.candidate.config
    if candidate.errors:
        return ""  # The forecast says that.
    workload = _of_any_size(request, comparison)
    return (
        undecided.about_traffic(request.estimate, request.changes)
        # A tuning sets the limit itself.
        or (request.task != "recommend" and undecided.about_limits(current, candidate, workload))
        or undecided.about_goals(request.goals, workload)
    )


def _of_any_size(request: ForecastRequest, comparison: Comparison) -> Workload:
    """The workload for a question that the number of endpoints does not decide. The pool may have none left."""
    return request.workload(replace(comparison.candidate, endpoints=MAX_ENDPOINTS))


def _compare(request: ForecastRequest, comparison: Comparison, progress: Progress) -> ForecastComparison | CannotTell:
    workload = request.workload(comparison.candidate)
    seeds = judging.seeds(workload)
    needs_check = bool(request.estimate.observed) and (request.changes != Changes() or request.scale != 1)
    steps = 1 + comparison.has_changes + needs_check

    def forecast(spec: PoolSpec, traffic: Workload, step: int) -> Forecast:
        report = outcomes.within(progress, step, steps)
        build = request.baseline.build
        return outcomes.forecast(spec.config, traffic, seeds, build=build, objectives=spec.objectives, progress=report)

    candidate = forecast(comparison.candidate, workload, step=0)
    pool = comparison.current
    current: Forecast | str
    try:
        base = current = forecast(pool, request.workload(pool), step=1) if comparison.has_changes else candidate
        check = base if request.estimate.observed else None
        if needs_check:
            check = forecast(pool, request.estimate.workload(pool, Changes()), step=steps - 1)
    except _CANNOT_FORECAST as error:
        base, current, check = None, str(error), None

    aims = sizing.aims(request.goals, workload)
    verdict = judging.compare(base, candidate, goals.overridden(request.goals, aims.goals))
    # Goals that are missed even by pods which never slow down are missed for sure.
    if not verdict.missed and (why := undecided.about_load(comparison.candidate.config, workload)):
        return CannotTell(why)
    is_in_doubt = verdict.doubts or any(not each.goal.is_implied for each in verdict.unsure)
    settle = undecided.how_to_settle(comparison.candidate.config, workload) if is_in_doubt else ""
    return ForecastComparison(current, candidate, check, verdict, aims.are_default, settle)


def _size(request: ForecastRequest, comparison: Comparison, progress: Progress) -> Sizing:
    spec = comparison.candidate
    return sizing.size(
        spec.config,
        _of_any_size(request, comparison),
        request.goals,
        build=request.baseline.build,
        objectives=spec.objectives,
        progress=progress,
        seconds=SEARCH_SECONDS,
        running=request.running,
    )


def _tune(request: ForecastRequest, comparison: Comparison, progress: Progress) -> Tuning:
    workload = request.workload(comparison.candidate)
    return search.tune(comparison, workload, request.goals, favoured=request.favoured, progress=progress)


def main() -> None:
    os.nice(_NICENESS)
    signal.alarm(LONGEST_SECONDS)
    sys.stdout = sys.stderr  # What a custom policy prints belongs in the log.
    parent = Connection(os.dup(sys.stdin.fileno()))
    reported = 0.0

    def report(share: float) -> None:
        nonlocal reported
        if share - reported >= _PROGRESS_STEP:
            reported = share
            parent.send(float(share))

    request: Work[object] = parent.recv()
    for reference in request.policy_references:
        policies.register_reference(reference)
    parent.send(request.perform(report))
