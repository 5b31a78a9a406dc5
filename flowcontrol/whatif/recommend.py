"""Searches the built-in policies for one that meets the goals."""

import contextlib
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

from flowcontrol.diagnosis import goals
from flowcontrol.diagnosis.goals import Goal
from flowcontrol.epp.config import detectors
from flowcontrol.forecast import holding, outcomes
from flowcontrol.forecast.outcomes import Progress
from flowcontrol.forecast.workload import Workload
from flowcontrol.policies import builtin
from flowcontrol.whatif import judging, sizing
from flowcontrol.whatif.edits import Choice
from flowcontrol.whatif.judging import Judgement
from flowcontrol.whatif.scenario import Comparison, PoolSpec
from flowcontrol.whatif.sizing import Aims, Sizing

SEARCH_SECONDS = 80
"""Less than the worker's own limit, so that a slow search still reports what it found."""

_REQUESTS_PER_TRIAL = 40_000
"""Over all of a trial's seeds, so that a small workload, which varies more, gets more of them."""
_MOST_SEEDS = 5
_TIED_THROUGHPUT = 0.99
"""Throughputs within a percent of the best differ only by chance."""
_ROUND_SHARE = 0.45
"""Of the progress bar, for trying every option once. A search has two such rounds at most."""
# Coarse steps first, in case time runs out.
_MIN_CEILINGS = (0.5, 0.8, 0.2, 0.9, 0.7, 0.6, 0.95, 0.4, 0.3, 0.05)


@dataclass(frozen=True, slots=True)
class Trial:
    """How one policy, detector and number of endpoints did against the goals."""

    policy: Choice
    detector: Choice | None
    endpoints: int
    judgements: Sequence[Judgement]
    favoured_throughput: float

    @property
    def meets(self) -> bool:
        return judging.meets(self.judgements)

    @property
    def misses(self) -> str:
        return judging.describe_misses(self.judgements)

    @property
    def shortfall(self) -> float:
        """The sum, over the goals that are missed, of the share by which each figure would have to fall."""
        missed = [each for each in self.judgements if each.state == "missed"]
        return sum(1 - each.goal.limit / each.value if each.value else 1 for each in missed)

    @property
    def lead(self) -> Judgement | None:
        """The judgement of the highest band's goal for a time, which is what a policy trades throughput for."""
        return next((each for each in self.judgements if goals.MEASURES[each.goal.measure].is_time), None)


@dataclass(frozen=True, slots=True)
class Recommendation:
    """What a search tried, and the best trial that met the goals."""

    trials: list[Trial]
    best: Trial | None
    aims: Aims
    favoured: int
    sizing: Sizing | None
    """The smallest that was found, if no policy met the goals on the endpoints given."""
    cut_short: bool
    """Time ran out before everything was tried."""

    @property
    def needs_endpoints(self) -> bool:
        """Whether the trials have more endpoints than were given."""
        return self.sizing is not None and self.best is not None


@dataclass(frozen=True, slots=True)
class _Option:
    policy: Choice
    detector: Choice | None


class _OutOfTime(Exception):
    pass


class Search:
    """Tries each option on the workload's endpoints. If none will do, finds a size that will, and tries again.

    Of the options that meet the goals, the best serves the most of the `favoured` band.
    """

    def __init__(
        self, comparison: Comparison, workload: Workload, stated: Sequence[Goal], favoured: int, progress: Progress
    ) -> None:
        self._comparison = comparison
        self._workload = workload
        self._stated = stated
        self._aims = sizing.aims(stated, workload)
        self._favoured = favoured
        self._progress = progress
        self._began = time.monotonic()
        self._share_done = 0.0
        self._cut_short = False

    def run(self) -> Recommendation:
        trials = self._try_all(self._workload.endpoints)
        best = self._confirmed_best(trials)
        size = None
        if best is None and not self._cut_short:
            size = self._fewest_endpoints(trials)
            if size.endpoints and size.endpoints > self._workload.endpoints:
                trials = self._try_all(size.endpoints) or trials
                best = self._confirmed_best(trials)
        return Recommendation(trials, best, self._aims, self._favoured, size, self._cut_short)

    def _try_all(self, endpoints: int) -> list[Trial]:
        """Tries each option with few seeds, for as long as there is time."""
        options = _options(self._comparison, int(min(self._workload.slots, holding.known_batch(self._workload))))
        trials = []
        with contextlib.suppress(_OutOfTime):
            for option in options:
                trials.append(self._try(option, endpoints, _rough_seeds(self._workload)))
                self._share_done += _ROUND_SHARE / len(options)
        return trials

    def _confirmed_best(self, trials: list[Trial]) -> Trial | None:
        """Runs the best trial again with the verdict's seeds, so that the two agree. Corrects `trials` as it goes."""
        confirmed: list[Trial] = []
        while (best := _best(trials)) and best not in confirmed:
            try:
                again = self._try(_Option(best.policy, best.detector), best.endpoints, judging.seeds(self._workload))
            except _OutOfTime:
                return best
            trials[trials.index(best)] = again
            confirmed.append(again)
        return best

    def _fewest_endpoints(self, trials: Sequence[Trial]) -> Sizing:
        """Sizing every option would take too long. The candidate is sized, and the few that may need least."""
        closest = [
            min(trials, key=lambda trial: trial.shortfall),
            max(trials, key=lambda trial: trial.favoured_throughput),
        ]
        options = [_Option(trial.policy, trial.detector) for trial in closest]
        # In a pool that is far too small, no trial shows that holding nothing back needs the least room.
        options.append(_Option(Choice(builtin.STATIC), closest[0].detector))
        distinct = [option for index, option in enumerate(options) if option not in options[:index]]
        specs = [self._comparison.candidate, *map(self._spec, distinct)]
        sizes = [self._size(spec) for spec in specs]
        return min(sizes, key=lambda size: size.endpoints or math.inf)

    def _size(self, spec: PoolSpec) -> Sizing:
        found = sizing.size(
            spec.config,
            self._workload,
            self._stated,
            build=self._comparison.baseline.build,
            objectives=spec.objectives,
            progress=lambda _: self._report(),
            seconds=SEARCH_SECONDS * (1 - self._share_spent),
        )
        self._cut_short |= found.is_cut_short
        return found

    def _spec(self, option: _Option) -> PoolSpec:
        edits = replace(self._comparison.scenario, policy=option.policy, detector=option.detector)
        return self._comparison.spec_with(edits)

    def _try(self, option: _Option, endpoints: int, seeds: range) -> Trial:
        spec = self._spec(option)
        forecast = outcomes.forecast(
            spec.config,
            self._workload.model_copy(update={"endpoints": endpoints}),
            seeds,
            build=self._comparison.baseline.build,
            objectives=spec.objectives,
            progress=lambda _: self._report_or_stop(),
        )
        favoured = forecast.band(self._favoured)
        throughput = (favoured.mean("throughput") or 0) if favoured else 0
        return Trial(option.policy, option.detector, endpoints, judging.judge(forecast, self._aims.goals), throughput)

    @property
    def _share_spent(self) -> float:
        return (time.monotonic() - self._began) / SEARCH_SECONDS

    def _report(self) -> None:
        self._progress(min(1.0, max(self._share_done, self._share_spent)))

    def _report_or_stop(self) -> None:
        if self._share_spent > 1:
            self._cut_short = True
            raise _OutOfTime
        self._report()


def _rough_seeds(workload: Workload) -> range:
    affordable = int(_REQUESTS_PER_TRIAL / workload.expected_requests)
    return range(max(1, min(_MOST_SEEDS, affordable)))


def _options(comparison: Comparison, slots: int) -> list[_Option]:
    detector_choices = [comparison.scenario.detector]
    # No ceiling helps while requests pile up inside the pods, so a detector that fits their slots is tried too.
    if comparison.candidate.config.detector.slots(endpoints=1) != slots:
        detector_choices.append(Choice(detectors.CONCURRENCY, {"maxConcurrency": slots}))
    return [_Option(policy, detector) for policy, detector in product(_policies(comparison), detector_choices)]


def _policies(comparison: Comparison) -> list[Choice]:
    """The current policy, then the built-in ones."""
    policies = []
    current = comparison.current.config
    if current.policy and current.policy_plugin:
        policies.append(Choice(current.policy_plugin.type, current.policy_plugin.written))
    policies.append(Choice(builtin.STATIC))
    policies.append(Choice(builtin.SOFT_REFLECTIVE))
    domains = ["rank"]
    if len(comparison.candidate.priorities) > 2:  # With no band in the middle, both domains give the same ceilings.
        domains.append("value")
    for min_ceiling, domain in product(_MIN_CEILINGS, domains):
        policies.append(Choice(builtin.HOLDBACK, {"domain": domain, "minCeiling": min_ceiling}))
    return policies


def _best(trials: Sequence[Trial]) -> Trial | None:
    """Of the trials that meet the goals, the one that serves the most of the favoured band."""
    meeting = [trial for trial in trials if trial.meets]
    if not meeting:
        return None
    most = max(trial.favoured_throughput for trial in meeting)
    tied = [trial for trial in meeting if trial.favoured_throughput >= _TIED_THROUGHPUT * most]
    # The current policy is tried first, and a tie is no reason to change it.
    if tied[0] is trials[0]:
        return tied[0]
    return min(tied, key=lambda trial: (trial.lead.value or 0) if trial.lead else 0)
