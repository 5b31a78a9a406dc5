"""The fewest endpoints that meet some goals. Every number of pods that Poolwatch advises comes from here."""

import contextlib
import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from flowcontrol import words
from flowcontrol.diagnosis import goals
from flowcontrol.diagnosis.goals import LOST, MEASURES, Goal
from flowcontrol.epp import builds
from flowcontrol.epp.builds import Build
from flowcontrol.epp.config.model import Config
from flowcontrol.forecast import holding, outcomes, scaling
from flowcontrol.forecast.limits import MAX_REQUESTS
from flowcontrol.forecast.outcomes import Forecast, Progress
from flowcontrol.forecast.simulator import CannotSimulate
from flowcontrol.forecast.workload import BAD_END, MAX_ENDPOINTS, Workload
from flowcontrol.whatif import headroom, judging, undecided
from flowcontrol.whatif.headroom import Headroom, OverLimit
from flowcontrol.whatif.judging import Judgement

_PACE = 0.15
"""The number of trials is not known ahead, so each takes this share of what is left of the progress bar."""
_AMPLE = 2
"""Prefill endpoints that are busy half of the time make hardly anybody wait."""
_RESOLUTION_SHARE = 0.02
"""A large pool is sized to within this share."""
_KEEPING_UP = 0.95
"""A band that is served less than this share of what it does not lose has a backlog that keeps growing."""


class Trial(NamedTuple):
    """The forecast for one number of endpoints."""

    endpoints: int
    forecast: Forecast
    judgements: Sequence[Judgement]
    prefill_endpoints: int = 0
    """How many of `endpoints` only prefill."""

    @property
    def roles(self) -> dict[str, int] | None:
        prefill = self.prefill_endpoints
        return {"prefill": prefill, "decode": self.endpoints - prefill} if prefill else None

    @property
    def split(self) -> str:
        """Such as " (2 for prefill and 5 for decode)", or empty."""
        parts = [f"{count:,} for {role}" for role, count in (self.roles or {}).items()]
        return f" ({words.listing(parts)})" if parts else ""

    @property
    def misses(self) -> str:
        return judging.describe_misses(self.judgements)


class Aims(NamedTuple):
    goals: Sequence[Goal]
    are_default: bool


@dataclass(frozen=True, slots=True)
class Sizing:
    """How many endpoints a config needs for a workload."""

    goals: Sequence[Goal]
    is_default: bool
    """No goal was set, so these are the defaults."""
    enough: Trial | None
    """The fewest endpoints that were seen to meet the goals, at the bad end of the range."""
    too_few: Trial | None
    """The most, below those, that were seen to miss one."""
    is_cut_short: bool
    """A limit on time or size ended the search, so a number between these two may do."""
    remarks: Sequence[str] = ()
    """Sentences on what the number does not promise."""
    neglects_a_band: bool = False
    """At this size some band loses requests or falls ever further behind, though it misses no goal."""
    to_hold: int = 1
    """The fewest endpoints that hold the load, whatever the goals. No smaller number is tried."""
    headroom: Headroom | None = None
    """Of the pool as it is, if that was asked for."""

    @property
    def endpoints(self) -> int | None:
        return self.enough.endpoints if self.enough else None

    def pods(self, endpoints_per_pod: int = 1) -> int | None:
        return math.ceil(self.enough.endpoints / endpoints_per_pod) if self.enough else None

    def with_one_lost(self, endpoints_per_pod: int = 1) -> int | None:
        """How many endpoints to run so that the goals are still met with one pod gone, of either role."""
        pods = self.pods(endpoints_per_pod)
        spares = 2 if self.enough and self.enough.roles else 1
        return (pods + spares) * endpoints_per_pod if pods else None

    @property
    def forecast(self) -> Forecast | None:
        """The forecast at `endpoints`, or else at the most that were tried."""
        trial = self.enough or self.too_few
        return trial.forecast if trial else None

    @property
    def judgements(self) -> Sequence[Judgement]:
        """How `forecast` does against each goal."""
        trial = self.enough or self.too_few
        return trial.judgements if trial else ()

    @property
    def summary(self) -> str:
        """The answer, with the goals that it is for."""
        kind = "default goals" if self.is_default else "goals"
        aim = f"the {kind} ({goals.describe(goals.completed(self.goals))})"
        fewer = f" With {self.too_few.endpoints:,}{self.too_few.split}, {self.too_few.misses}." if self.too_few else ""
        if self.to_hold > MAX_ENDPOINTS:
            return f"Merely holding the load takes {self.to_hold:,} endpoints, and a forecast takes {MAX_ENDPOINTS:,}."
        if self.enough is None and self.is_cut_short:
            return f"The search reached its limit before it found a number of endpoints that meets {aim}.{fewer}"
        if self.enough is None:
            return f"No number of endpoints meets {aim}.{fewer}"
        count = words.count(self.enough.endpoints, "endpoint") + self.enough.split
        if self.enough.endpoints == self.to_hold > 1:
            return f"It takes {count} to meet {aim}. Fewer could not hold the load."
        if self.is_cut_short:
            return f"It takes at most {count} to meet {aim}; the search reached its limit, so fewer may do.{fewer}"
        return f"It takes {count} to meet {aim}.{fewer}"


def aims(stated: Sequence[Goal], workload: Workload) -> Aims:
    """The stated goals of bands with traffic, since no others can be tested, or else the defaults."""
    busy = workload.busy_priorities
    testable = [goal for goal in stated if goal.priority in busy]
    return Aims(testable or goals.defaults(busy), are_default=not testable)


def with_every_band(aimed_at: Sequence[Goal], workload: Workload) -> list[Goal]:
    """A running pool's bands have callers, with or without a goal, and a low ceiling can shut one out at any load."""
    with_goals = {goal.priority for goal in aimed_at}
    usual = goals.defaults(workload.busy_priorities)
    return [*aimed_at, *(replace(each, is_implied=True) for each in usual if each.priority not in with_goals)]


def size(
    config: Config,
    workload: Workload,
    stated: Sequence[Goal],
    *,
    build: Build = builds.DEFAULT,
    objectives: Iterable[int] = (),
    progress: Progress = lambda share: None,
    seconds: float = math.inf,
    running: int = 0,
) -> Sizing:
    """The fewest endpoints that meet the goals, whatever the workload's own, or what is known after `seconds`.

    With the endpoints that are `running`, it also finds their headroom.
    Raises as a forecast does, and CannotTell if the doubt alone keeps every number from meeting them.
    """
    aimed_at, is_default = aims(stated, workload)
    if workload.warm_up_seconds:
        aimed_at = with_every_band(aimed_at, workload)
    batch = holding.batch(config, workload)
    known_batch = min(batch, holding.known_batch(workload))
    kept = _kept_shares(aimed_at)
    to_hold = holding.endpoints(workload, known_batch, kept)
    to_prefill = holding.prefill_endpoints(workload, kept) if workload.prefill_endpoints else 0
    search = _Search(config, workload, aimed_at, build, tuple(objectives), progress, time.monotonic() + seconds)
    is_cut_short = True
    with contextlib.suppress(OverLimit):
        search.run(to_hold, to_prefill)
        is_cut_short = False
    to_hold += to_prefill
    enough, too_few = search.bounds()
    if too_few and not enough and not is_cut_short and all(each.state != "missed" for each in too_few.judgements):
        doubts = [judging.describe_doubt(each) for each in too_few.judgements if not each.is_met]
        settle = undecided.how_to_settle(config, workload.model_copy(update={"endpoints": to_hold}))
        raise undecided.CannotTell(f"However many endpoints there are, the doubt remains. {' '.join(doubts)} {settle}")
    remarks = [*_about_idle_goals(stated, workload.busy_priorities), *_about_engine(workload, aimed_at)]
    if known_batch < batch and enough and enough.endpoints == to_hold > 1:
        remarks.append(f"Fewer may do if a pod keeps its speed beyond {known_batch:,.0f} requests; load-test one.")
    if enough and _resolution(enough.endpoints) > 1:
        remarks.append(f"A pool this large is sized to within about {_RESOLUTION_SHARE:.0%}, erring towards more.")
    neglected = _about_neglected_bands(enough, aimed_at, workload.duration) if enough else []
    sized = Sizing(
        aimed_at, is_default, enough, too_few, is_cut_short, [*remarks, *neglected], bool(neglected), to_hold
    )
    if not running or not enough or is_cut_short:
        return sized

    def meets(times: float) -> bool:
        return search.meets_at(times, running, known_batch, kept)

    found = headroom.search(meets, running / enough.endpoints, is_enough=running >= enough.endpoints)
    return replace(sized, headroom=found)


def _kept_shares(aims: Sequence[Goal]) -> dict[int, float]:
    """What each band that may be shed must keep. The usual allowance is for bad luck, not a plan to lose requests."""
    shed = [goal for goal in aims if goal.measure == LOST and goal.limit > goals.USUAL_LOST_SHARE]
    return {goal.priority: 1 - goal.limit for goal in shed}


@dataclass
class _Search:
    """Finds the answer roughly with one run at the bad end, and then settles it with all of them."""

    config: Config
    workload: Workload
    aims: Sequence[Goal]
    build: Build
    objectives: Sequence[int]
    progress: Progress
    deadline: float
    _share_done: float = 0.0
    _rough: list[Trial] = field(default_factory=list)
    _settled: list[Trial] = field(default_factory=list)

    def run(self, least: int, least_prefill: int) -> None:
        """With two roles, it sizes decode beside ample prefill, and then takes prefill endpoints away."""
        if least + least_prefill > MAX_ENDPOINTS:
            return
        # Callers that wait add no load in advance, so the pool's own number is a floor for what is ample.
        ample = (
            min(max(_AMPLE * least_prefill + 1, self.workload.prefill_endpoints), MAX_ENDPOINTS) if least_prefill else 0
        )
        decode = self._fewest(lambda count: (count, ample), start=least, least=least)
        if decode and ample:
            self._fewest(lambda count: (decode, count), start=least_prefill, least=least_prefill)

    def bounds(self) -> tuple[Trial | None, Trial | None]:
        """The fewest endpoints that were enough, and the most below those that were too few."""
        trials = sorted(self._settled or self._rough, key=lambda trial: trial.endpoints)
        enough = next((trial for trial in trials if not trial.misses), None)
        too_few = [each for each in trials if each.misses and not (enough and each.endpoints >= enough.endpoints)]
        return enough, too_few[-1] if too_few else None

    def meets_at(self, times: float, endpoints: int, batch: float, kept: Mapping[int, float]) -> bool:
        """Whether so many endpoints do for a multiple of the traffic, by one run at the bad end."""
        workload = scaling.scaled(self.workload, times)
        if holding.endpoints(workload, batch, kept) > endpoints:
            return False
        return not replace(self, workload=workload)._try(endpoints, 0, is_rough=True).misses

    def _fewest(self, pool_of: Callable[[int], tuple[int, int]], start: int, least: int) -> int | None:
        rough = _fewest(lambda count: self._meets(*pool_of(count), is_rough=True), start, least)
        # Among so many, chance moves the answer by more than a full forecast of a few less could tell.
        floor = rough if rough and _resolution(rough) > 1 else least
        return _fewest(lambda count: self._meets(*pool_of(count), is_rough=False), rough or MAX_ENDPOINTS, floor)

    def _meets(self, endpoints: int, prefill_endpoints: int, *, is_rough: bool) -> bool:
        trial = self._try(endpoints, prefill_endpoints, is_rough)
        (self._rough if is_rough else self._settled).append(trial)
        return not trial.misses

    def _try(self, endpoints: int, prefill_endpoints: int, is_rough: bool) -> Trial:
        workload = self.workload.model_copy(update={"endpoints": endpoints, "prefill_endpoints": prefill_endpoints})
        # Callers that wait send more as the pool grows.
        if workload.requests_per_run > MAX_REQUESTS:
            raise OverLimit
        seeds = judging.seeds(workload)
        if is_rough:
            workload, seeds = workload.at_end(BAD_END), seeds[:1]
        forecast = outcomes.forecast(
            self.config, workload, seeds, build=self.build, objectives=self.objectives, progress=self._report
        )
        self._share_done += (1 - self._share_done) * _PACE
        judgements = judging.judge(forecast, self.aims)
        if not is_rough and all(each.state == "untested" for each in judgements):
            raise CannotSimulate("the bands that have goals send too few requests to test them")
        return Trial(endpoints + prefill_endpoints, forecast, judgements, prefill_endpoints)

    def _report(self, share_of_trial: float) -> None:
        if time.monotonic() > self.deadline:
            raise OverLimit
        self.progress(self._share_done + (1 - self._share_done) * _PACE * share_of_trial)


def _resolution(endpoints: int) -> int:
    return max(1, int(_RESOLUTION_SHARE * endpoints))


def _fewest(meets: Callable[[int], bool], start: int, least: int = 1) -> int | None:
    """Takes ever longer steps from the start until the answer changes, and then halves the gap: 20 trials at most."""
    too_few = least - 1
    enough = None
    endpoints = start
    step = _resolution(start)
    while True:
        if meets(endpoints):
            enough = endpoints
        else:
            too_few = endpoints
        if too_few == MAX_ENDPOINTS or (enough is not None and enough - too_few <= _resolution(enough)):
            return enough
        if enough is None:
            endpoints = min(too_few + step, MAX_ENDPOINTS)
        elif too_few < least:
            endpoints = max(enough - step, least)
        else:
            endpoints = (too_few + enough) // 2
        step *= 2 if _resolution(start) == 1 else 4


def _about_idle_goals(stated: Sequence[Goal], busy: set[int]) -> list[str]:
    idle = sorted({goal.priority for goal in stated} - busy, reverse=True)
    return [f"Priority {priority} has no traffic, so its goals were not tested." for priority in idle]


def _about_engine(workload: Workload, aims: Sequence[Goal]) -> list[str]:
    if workload.engine or workload.prefill_seconds or not any(goal.measure.startswith("ttft") for goal in aims):
        return []
    return ["The time of a prefill is not known, so only the wait was held to the goal for the first token."]


def _about_neglected_bands(trial: Trial, aims: Sequence[Goal], duration: float) -> list[str]:
    """Bands that meet their goals, or have none, and still fare badly."""
    with_goals = {goal.priority for goal in aims}
    found = []
    for band in trial.forecast.bands:
        lost = judging.measured(band, LOST) or 0
        kept_per_second = (band.mean("sent") or 0) * (1 - lost) / duration
        if band.priority not in with_goals and lost > goals.USUAL_LOST_SHARE:
            found.append(f"Priority {band.priority} has no goal, and loses {MEASURES[LOST].format(lost)} at this size.")
        elif (band.mean("served_per_second") or 0) < _KEEPING_UP * kept_per_second:
            found.append(
                f"Priority {band.priority} still has a backlog when the workload ends, "
                "so it would fare worse if that traffic went on."
            )
    return found
