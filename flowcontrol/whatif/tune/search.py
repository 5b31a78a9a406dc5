"""Finds the set-up that meets the goals under every load, and serves the most of one band."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from flowcontrol.diagnosis import goals
from flowcontrol.diagnosis.goals import Goal
from flowcontrol.epp.config import detectors
from flowcontrol.forecast import holding, outcomes, simulator
from flowcontrol.forecast.outcomes import Forecast, Progress
from flowcontrol.forecast.simulator import CannotSimulate
from flowcontrol.forecast.workload import BAD_END, Workload
from flowcontrol.policies import PolicyError
from flowcontrol.whatif import judging, sizing, verdicts
from flowcontrol.whatif.judging import Judgement
from flowcontrol.whatif.scenario import Comparison, PoolSpec, Scenario
from flowcontrol.whatif.tune import curve, setups
from flowcontrol.whatif.tune.curve import NEAR_THE_BEST, Point
from flowcontrol.whatif.tune.loads import Loads
from flowcontrol.whatif.tune.setups import SetUp
from flowcontrol.whatif.undecided import CannotTell

LoadName = Literal["today", "peak", "overload"]

_MIN_CEILINGS = (0.9, 0.8, 0.7, 0.5, 0.3)
_SEEDS = range(2)
_MOST_CONFIRMED = 3
# Of set-ups that serve alike, a more elaborate one must bring the top band's first token down to this share.
_WORTH_IT = 0.85
# Prompts are limited apart if they are this share of the work, or some are this many times as long as others.
_PROMPT_HEAVY = 0.5
_UNLIKE_PROMPTS = 4
_PROMPTS_AT_ONCE = 3
# The mean request fits the KV cache up to some limit. The curve is drawn past that, to show where preemption begins.
_PAST_THE_CACHE = 1.1
# The number of runs is not known ahead, so each takes this share of what is left of the progress bar.
_PACE = 0.12


@dataclass(frozen=True, slots=True)
class Outcome:
    """How a config fares under one load."""

    load: LoadName
    workload: Workload
    forecast: Forecast
    judgements: Sequence[Judgement]

    @property
    def misses(self) -> str:
        return judging.describe_misses(self.judgements)


@dataclass(frozen=True, slots=True)
class Tuning:
    setup: SetUp
    scenario: Scenario
    """The given one, with the set-up."""
    workload: Workload
    curve: Sequence[Point]
    knee: Point
    highest_limit: int
    """No higher one was considered."""
    limit_today: int | None
    aims: Sequence[Goal]
    has_default_goals: bool
    flooding: int
    outcomes: Sequence[Outcome]
    outcomes_today: Sequence[Outcome]
    """Of the config in force. Empty if there is none, or it has no forecast."""
    can_hold_back: bool


@dataclass(frozen=True, slots=True)
class _Trial:
    setup: SetUp
    faults: tuple[int, ...]
    """Counts of goals that are not met, the gravest first. The last two are of the lowest band and the implied."""
    served: float
    """Of the favoured band, under the overload."""
    lead: float
    """The highest band's time to a first token, likewise."""


def tune(
    given: Comparison,
    workload: Workload,
    stated: Sequence[Goal],
    *,
    favoured: int | None = None,
    has_config: bool = True,
    progress: Progress = lambda share: None,
) -> Tuning:
    """`has_config` is whether the baseline's config is a real one. Raises CannotTell, and as a forecast does."""
    return _Search(given, workload, stated, favoured, has_config, progress).run()


class _Search:
    """Tries set-ups at the bad end of the doubt, from the one that serves most. Then it confirms the best in full."""

    def __init__(
        self,
        given: Comparison,
        workload: Workload,
        stated: Sequence[Goal],
        favoured: int | None,
        has_config: bool,
        progress: Progress,
    ) -> None:
        self._given = given
        self._workload = workload
        self._current = given.current if has_config and not given.current.config.errors else None
        testable, self._has_default_goals = sizing.aims(stated, workload)
        self._aims = goals.overridden(sizing.with_every_band(testable, workload), stated)
        self._priorities = sorted(
            {*given.candidate.priorities, *workload.priorities, *(goal.priority for goal in stated)}, reverse=True
        )
        self._flooding = self._priorities[-1]
        self._favoured = self._flooding if favoured is None else favoured
        self._progress = progress
        self._share_done = 0.0
        self._loads = Loads(workload)
        self._tried: dict[LoadName, Workload] = {"today": self._loads.today(), "peak": self._loads.peak()}

    def run(self) -> Tuning:
        self._check_build()
        counter = self._current.config.detector.concurrency if self._current and self._current.config.gate else None
        limit_today = counter.max_concurrency if counter and counter.concurrency_mode != "tokens" else None
        highest = self._highest_limit()
        points = curve.draw(self._workload, self._loads, highest, [limit_today] if limit_today else [], self._report)
        self._step()
        eligible = [point for point in points if point.limit <= highest]
        knee = curve.knee(eligible)
        # A limit that does as well as the knee is no reason for a change.
        kept = [
            each for each in eligible if each.limit == limit_today and each.limit > knee.limit and not each.preempts
        ]
        limits = [*kept, *(point for point in reversed(eligible) if point.limit <= knee.limit)]
        self._tried["overload"] = self._loads.overload(self._flooding, limits[0].throughput)

        most = max(point.limit for point in eligible if not point.preempts or point is knee)
        setup, confirmed = self._confirmed(self._trials(limits, most))
        return Tuning(
            setup=setup,
            scenario=setup.scenario(self._given),
            workload=self._workload,
            curve=points,
            knee=knee,
            highest_limit=highest,
            limit_today=limit_today,
            aims=self._aims,
            has_default_goals=self._has_default_goals,
            flooding=self._flooding,
            outcomes=confirmed,
            outcomes_today=self._of_current(),
            can_hold_back=self._starts(replace(setup, min_ceiling=_MIN_CEILINGS[0])),
        )

    def _check_build(self) -> None:
        build = self._given.baseline.build
        if errors := self._given.candidate.config.errors:
            raise CannotSimulate(f"the EPP would refuse the config: {errors[0]}")
        plain = SetUp(1, 1, dict.fromkeys(self._priorities, setups.Queue(1, 1)))
        if build.concurrency_detector_can_stick_at_zero or not self._starts(plain):
            raise CannotTell(
                f"A limit needs a working {detectors.CONCURRENCY} and queue caps, which {build.label} lacks. "
                "Upgrade the EPP to router 0.9 or later."
            )

    def _highest_limit(self) -> int:
        """A step beyond what was measured, but never less than the pods are given today."""
        workload, model = self._workload, self._workload.engine_model
        known = holding.step_beyond(model.running.high) if model else holding.known_batch(workload)
        today = holding.batch(self._current.config, workload) if self._current else 0
        in_cache = _PAST_THE_CACHE * holding.in_cache(workload)
        return max(1, int(min(workload.slots, in_cache, max(known, today))))

    def _trials(self, limits: Sequence[Point], most: int) -> list[_Trial]:
        """Lowers the limit for as long as a written goal is missed, and that does not make things worse."""
        trials: list[_Trial] = []
        for point in limits:
            own = list(self._with_each_ceiling(self._plain(point, most)))
            least = min(trial.faults for trial in own)
            if trials and least > min(trial.faults for trial in trials):
                break
            trials += own
            if not any(least[:-1]):
                break
        if tokens := self._token_limit():
            hybrid = replace(self._best(trials).setup, max_tokens=tokens)
            trials += [self._try(hybrid)] if self._starts(hybrid) else []
        return trials

    def _plain(self, point: Point, most: int) -> SetUp:
        bands = setups.queues_for(self._given, self._priorities, self._aims, self._tried["peak"], point)
        return SetUp(point.limit, 1, bands, headroom=setups.headroom(self._workload, point.limit, most))

    def _with_each_ceiling(self, plain: SetUp) -> Iterator[_Trial]:
        first = self._try(plain)
        yield first
        held = [replace(plain, min_ceiling=ceiling) for ceiling in _MIN_CEILINGS]
        if max(self._workload.busy_priorities) == self._flooding or not self._starts(held[0]):
            return
        least = first.faults
        for setup in held:
            trial = self._try(setup)
            yield trial
            # The flooding band can only lose by a lower ceiling.
            if not any(trial.faults[:-2]) or trial.faults[:-2] > least[:-2]:
                return
            least = min(least, trial.faults)

    def _token_limit(self) -> int | None:
        """Enough prompts to fill a few steps. More would only queue inside the pod, where priority does not count."""
        workload, model = self._workload, self._workload.engine_model
        if model is None:
            return None
        lengths = workload.mean_lengths()
        prompts = [workload.shape(each).lengths.prompt for each in self._loads.mix()]
        batch = model.running.high
        in_prompts = batch * lengths.prefilled * model.per_prompt_token / self._loads.seconds(batch)
        if (
            in_prompts < _PROMPT_HEAVY
            and max(prompts) < _UNLIKE_PROMPTS * min(prompts)
            and not workload.prefill_endpoints
        ):
            return None
        return setups.rounded_up(_PROMPTS_AT_ONCE * max(workload.max_batched_tokens, *prompts))

    def _try(self, setup: SetUp) -> _Trial:
        spec = self._spec(setup)
        peak, overload = (self._outcome(spec, name, is_rough=True) for name in ("peak", "overload"))
        favoured, top = overload.forecast.band(self._favoured), overload.forecast.bands[0]
        served = (favoured.mean("served_per_second") or 0) if favoured else 0
        lead = top.mean("ttft_p95")
        return _Trial(setup, self._faults([peak, overload]), served, math.inf if lead is None else lead)

    def _faults(self, found: Sequence[Outcome]) -> tuple[int, ...]:
        missed = [each.goal for outcome in found for each in outcome.judgements if not each.is_met]
        written = [goal.priority for goal in missed if not goal.is_implied]
        # No real request is to be lost for the sake of a wait that nobody asked for.
        real = [each for outcome in found if outcome.load != "overload" for each in outcome.judgements]
        losses = sum(each.goal.measure == goals.LOST and not each.is_met for each in real) * self._has_default_goals
        return losses, *(written.count(priority) for priority in self._priorities), len(missed) - len(written)

    def _best(self, trials: Sequence[_Trial]) -> _Trial:
        """Of those with the fewest faults that serve nearly the most, the first, unless a later one is quicker."""
        least = min(trial.faults for trial in trials)
        sound = [trial for trial in trials if trial.faults == least]
        most = max(trial.served for trial in sound)
        best, *others = [trial for trial in sound if trial.served >= NEAR_THE_BEST * most]
        for trial in others:
            if trial.lead < _WORTH_IT * best.lead and not self._needs_a_flag(trial.setup):
                best = trial
        return best

    def _confirmed(self, trials: list[_Trial]) -> tuple[SetUp, list[Outcome]]:
        """One run may have been lucky. If so, the next lower ceiling is tried too."""
        found = []
        best = self._best(trials)
        setup = best.setup
        while True:
            spec = self._spec(setup)
            own = [self._outcome(spec, name, is_rough=False) for name in self._tried]
            found.append((setup, own))
            lower = [replace(setup, min_ceiling=each) for each in _MIN_CEILINGS if each < setup.min_ceiling]
            # The last two counts are of the flooding band and of unwritten goals, which no ceiling helps.
            was_lucky = self._faults(own[1:])[:-2] > best.faults[:-2]
            if not (was_lucky and lower and self._starts(lower[0])) or len(found) == _MOST_CONFIRMED:
                return min(found, key=lambda pair: self._faults(pair[1]))
            setup = lower[0]

    def _of_current(self) -> list[Outcome]:
        if self._current is None:
            return []
        try:
            simulator.check(self._current.config, self._workload)
            return [self._outcome(self._current, name, is_rough=False) for name in self._tried]
        except (CannotSimulate, PolicyError):
            return []

    def _outcome(self, spec: PoolSpec, load: LoadName, *, is_rough: bool) -> Outcome:
        workload = self._tried[load]
        forecast = outcomes.forecast(
            spec.config,
            workload.at_end(BAD_END) if is_rough else workload,
            _SEEDS[:1] if is_rough else _SEEDS,
            build=self._given.baseline.build,
            objectives=spec.objectives,
            progress=self._report,
        )
        self._step()
        judgements = judging.judge(forecast, self._aims)
        if load == "overload":
            # A flood must wait and lose. But the limit still decides how fast its tokens come.
            judgements = [
                each
                for each in judgements
                if each.goal.priority != self._flooding or each.goal.measure.startswith("itl")
            ]
        return Outcome(load, workload, forecast, judgements)

    def _spec(self, setup: SetUp) -> PoolSpec:
        return self._given.spec_with(setup.scenario(self._given))

    def _starts(self, setup: SetUp) -> bool:
        """A build that runs the given config evidently knows more than Poolwatch thinks."""
        build = self._given.baseline.build
        refusal = verdicts.verdict(self._spec(setup), build).refusal
        return refusal in ("", verdicts.verdict(self._given.current, build).refusal)

    def _needs_a_flag(self, setup: SetUp) -> bool:
        return bool(verdicts.obstacles(replace(self._given, scenario=setup.scenario(self._given))))

    def _step(self) -> None:
        self._share_done += (1 - self._share_done) * _PACE

    def _report(self, share_of_step: float) -> None:
        self._progress(self._share_done + (1 - self._share_done) * _PACE * share_of_step)
