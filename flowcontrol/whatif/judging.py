"""Holds forecasts against goals, and against each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from flowcontrol import words
from flowcontrol.diagnosis import goals
from flowcontrol.diagnosis.goals import LOST, MEASURES, Goal
from flowcontrol.forecast import outcomes
from flowcontrol.forecast.outcomes import BandForecast, Forecast, Spread
from flowcontrol.forecast.workload import Workload

State = Literal["met", "missed", "cannot tell", "untested"]
Direction = Literal["better", "worse", "same"]

_LARGE_WORKLOAD_REQUESTS = 50_000
_LARGE_WORKLOAD_SEEDS = 3
"""Fewer than usual: such a workload varies little, and an answer takes several forecasts."""
_ROUNDING = 1e-9
_MOST_TENANTS_NAMED = 5


class _Margin(NamedTuple):
    """A change is clear if it is more than both of these."""

    absolute: float
    relative: float
    """A share of the smaller value."""


# A tenth of a second is what forecasts are held to against a real EPP. A tail varies more than a mean.
_MARGINS = {
    LOST: _Margin(0.01, 0.05),
    "wait_mean": _Margin(0.1, 0.25),
    "wait_p99": _Margin(0.25, 0.25),
    "ttft_p95": _Margin(0.25, 0.25),
    "latency_mean": _Margin(0.1, 0.15),
}
_GUARDED = (LOST, "wait_mean", "wait_p99")
"""What may not get clearly worse in a band that has no goal."""


@dataclass(frozen=True, slots=True)
class Judgement:
    """How one forecast does against one goal.

    It is met only at the bad end of the range, and missed only at the good end. It is untested if the band is idle.
    """

    goal: Goal
    spread: Spread | None
    """A band with no request served has no times."""
    state: State

    @property
    def value(self) -> float | None:
        """The mean over the runs."""
        return self.spread.mean if self.spread else None

    @property
    def is_met(self) -> bool:
        return self.state in ("met", "untested")

    @property
    def goal_text(self) -> str:
        return self.goal.limit_text + (", implied" if self.goal.is_implied else "")

    @property
    def range_text(self) -> str:
        """Empty if the range is too narrow to show."""
        if self.spread is None:
            return ""
        least, most = map(MEASURES[self.goal.measure].format, (self.spread.least, self.spread.most))
        return "" if least == most else f"{least} to {most}"

    @property
    def value_text(self) -> str:
        if self.value is None:
            return "no traffic" if self.state == "untested" else "none served"
        format_ = MEASURES[self.goal.measure].format
        looks_met = self.state == "missed" and format_(self.value) == format_(self.goal.limit)
        return f"just over {format_(self.value)}" if looks_met else format_(self.value)


@dataclass(frozen=True, slots=True)
class GoalVerdict:
    goal: Goal
    base: Judgement | None
    """None if the base has no forecast."""
    candidate: Judgement

    @property
    def is_newly_missed(self) -> bool:
        was_missed = self.base is not None and self.base.state == "missed"
        return self.candidate.state == "missed" and not was_missed

    @property
    def is_in_doubt(self) -> bool:
        """Whether it may be newly missed. Nobody wrote an implied goal, so its doubt holds nothing up."""
        was_missed = self.base is not None and self.base.state == "missed"
        return self.candidate.state == "cannot tell" and not was_missed and not self.goal.is_implied


@dataclass(frozen=True, slots=True)
class Shift:
    """One measure of one band, under the base and under the candidate."""

    measure: str
    before: float | None
    after: float | None
    direction: Direction
    """It is "same" unless the change is clear."""
    is_sure: bool = True
    """False if it is worse only on servers that are slower, beyond their measured loads, than they may be."""

    @property
    def label(self) -> str:
        return MEASURES[self.measure].label

    @property
    def before_text(self) -> str:
        return self._format(self.before)

    @property
    def after_text(self) -> str:
        return self._format(self.after)

    @property
    def text(self) -> str:
        return f"{self.label} goes from {self.before_text} to {self.after_text}"

    def _format(self, value: float | None) -> str:
        return words.UNKNOWN if value is None else MEASURES[self.measure].format(value)


@dataclass(frozen=True, slots=True)
class BandVerdict:
    priority: int
    goals: Sequence[GoalVerdict]
    shifts: Sequence[Shift]
    """Empty if the candidate's forecast has no traffic in this band."""
    worse_tenants: Mapping[str, Sequence[Shift]] = field(default_factory=dict)
    """Tenants that are clearly worse off by a measure in which the whole band is not."""

    @property
    def gains(self) -> list[Shift]:
        return [shift for shift in self.shifts if shift.direction == "better"]

    @property
    def losses(self) -> list[Shift]:
        return [shift for shift in self.shifts if shift.direction == "worse"]

    @property
    def regressions(self) -> list[str]:
        """A sentence for each way in which this band speaks against the candidate."""
        found = [_newly_missed(each) for each in self.goals if each.is_newly_missed and not each.goal.is_implied]
        if not self.goals:
            if worse := [shift.text for shift in self.losses if shift.measure in _GUARDED and shift.is_sure]:
                found.append(f"Priority {self.priority} has no goal, and gets clearly worse: {'; '.join(worse)}.")
                # Requests that are no longer lost are the ones that wait longest.
                for gain in self.gains:
                    if gain.measure == LOST:
                        found[-1] += f" It loses less, though: {gain.after_text}, from {gain.before_text}."
        elif self._has_unbounded_losses:
            worse = [shift.text for shift in self.losses if shift.measure == LOST and shift.is_sure]
            found += [f"Priority {self.priority} has no goal for losses, and {text}." for text in worse]
        return found

    @property
    def doubts(self) -> list[str]:
        """A sentence for each way in which this band may or may not speak against the candidate."""
        found = [describe_doubt(each.candidate) for each in self.goals if each.is_in_doubt]
        guarded = _GUARDED if not self.goals else (LOST,) if self._has_unbounded_losses else ()
        if unsure := [shift.text for shift in self.losses if shift.measure in guarded and not shift.is_sure]:
            found.append(f"Priority {self.priority} may get worse, beyond the measured loads: {'; '.join(unsure)}.")
        return found

    @property
    def warnings(self) -> list[str]:
        """What gets clearly worse, though the band's goals let it pass or it is hidden in the band's mean."""
        found = []
        worse = [shift.text for shift in self.losses if shift.measure in _GUARDED]
        if worse and not self.regressions and not self.doubts:
            found.append(f"Priority {self.priority} newly misses no goal, but gets clearly worse: {'; '.join(worse)}.")
        for tenant, shifts in list(self.worse_tenants.items())[:_MOST_TENANTS_NAMED]:
            texts = "; ".join(shift.text for shift in shifts)
            found.append(f"Tenant {tenant or '(none)'} of priority {self.priority} gets clearly worse: {texts}.")
        return found

    @property
    def _has_unbounded_losses(self) -> bool:
        """Nobody wrote an implied goal, so it takes a clear rise, and not a hair's breadth, to fail a candidate."""
        return any(each.goal.is_implied and not each.candidate.is_met for each in self.goals)


@dataclass(frozen=True, slots=True)
class Verdict:
    """Which goals a base and a candidate meet, and what each band gains and loses."""

    bands: Sequence[BandVerdict]
    """Those with traffic or a goal, highest first."""

    @property
    def goals(self) -> list[GoalVerdict]:
        return [each for band in self.bands for each in band.goals]

    @property
    def missed(self) -> list[GoalVerdict]:
        """The goals that the candidate misses."""
        return [each for each in self.goals if each.candidate.state == "missed"]

    @property
    def unsure(self) -> list[GoalVerdict]:
        """The goals that the candidate meets at one end of the range, and misses at the other."""
        return [each for each in self.goals if each.candidate.state == "cannot tell"]

    @property
    def doubts(self) -> list[str]:
        return [sentence for band in self.bands for sentence in band.doubts]

    @property
    def regressions(self) -> list[str]:
        return [sentence for band in self.bands for sentence in band.regressions]

    @property
    def warnings(self) -> list[str]:
        return [sentence for band in self.bands for sentence in band.warnings]


def seeds(workload: Workload) -> range:
    """Whatever judges a workload runs these, so that no two answers differ by chance."""
    if workload.expected_requests >= _LARGE_WORKLOAD_REQUESTS:
        return range(_LARGE_WORKLOAD_SEEDS)
    return range(outcomes.default_seeds(workload))


def measured(band: BandForecast | None, measure: str) -> float | None:
    """The mean over the runs."""
    spread = _spread(band, measure)
    return spread.mean if spread else None


def judge(forecast: Forecast, stated: Sequence[Goal]) -> list[Judgement]:
    """Holds a forecast against the stated goals, and those that they imply."""
    return [_judge(forecast, goal) for goal in goals.completed(stated)]


def meets(judgements: Sequence[Judgement]) -> bool:
    return all(each.is_met for each in judgements)


def describe_misses(judgements: Sequence[Judgement]) -> str:
    """Such as "priority 100 has a wait p99 of 2.1 s"; empty if every goal is met."""
    return words.listing(dict.fromkeys(_miss(each) for each in judgements if not each.is_met))


def describe_doubt(judgement: Judgement) -> str:
    goal, range_text = judgement.goal, judgement.range_text or f"about {judgement.value_text}"
    return f"Priority {goal.priority} may meet or miss its goal of {goal.text}: the range is {range_text}."


def direction(measure: str, before: float | None, after: float | None) -> Direction:
    """Which way a measure moved between two single figures, such as observed ones."""
    if before is None or after is None:
        return "same"
    return _direction(measure, Spread.exactly(before), Spread.exactly(after))


def compare(base: Forecast | None, candidate: Forecast, stated: Sequence[Goal]) -> Verdict:
    """The verdict on a candidate. Both forecasts must be of the same traffic and seeds."""
    judged = [
        GoalVerdict(goal, _judge(base, goal) if base else None, _judge(candidate, goal))
        for goal in goals.completed(stated)
    ]
    priorities = {band.priority for band in candidate.bands} | {goal.priority for goal in stated}
    is_measured = not candidate.caveats.beyond_measured
    bands = []
    for priority in sorted(priorities, reverse=True):
        before = base.band(priority) if base else None
        after = candidate.band(priority)
        shifts = [_shift(before, after, measure, is_measured) for measure in _MARGINS] if after else []
        own_goals = [each for each in judged if each.goal.priority == priority]
        tenants = _worse_tenants(before, after, shifts) if before and after else {}
        bands.append(BandVerdict(priority, own_goals, shifts, tenants))
    return Verdict(bands)


def _worse_tenants(before: BandForecast, after: BandForecast, of_band: Sequence[Shift]) -> dict[str, list[Shift]]:
    steady = [shift.measure for shift in of_band if shift.measure in _GUARDED and shift.direction != "worse"]
    found = {}
    for tenant in sorted(before.tenants.keys() & after.tenants.keys()):
        sides = replace(before, figures=before.tenants[tenant]), replace(after, figures=after.tenants[tenant])
        shifts = [_shift(*sides, measure) for measure in steady]
        if worse := [shift for shift in shifts if shift.direction == "worse"]:
            found[tenant] = worse
    return found


def _judge(forecast: Forecast, goal: Goal) -> Judgement:
    band = forecast.band(goal.priority)
    if band is None:
        return Judgement(goal, None, "untested")
    spread = _spread(band, goal.measure)
    limit = goal.limit + _ROUNDING
    if spread is None or spread.least > limit:
        return Judgement(goal, spread, "missed")
    return Judgement(goal, spread, "met" if spread.most <= limit else "cannot tell")


def _miss(judgement: Judgement) -> str:
    goal, measure = judgement.goal, MEASURES[judgement.goal.measure]
    if judgement.spread is None:
        return f"priority {goal.priority} is never served"
    if judgement.state == "missed":
        value, loses, has = judgement.value_text, "loses", "has"
    else:
        value, loses, has = measure.format(judgement.spread.most), "may lose", "may have"
    if goal.measure == LOST:
        return f"priority {goal.priority} {loses} {value}"
    return f"priority {goal.priority} {has} a {measure.label} of {value}"


def _spread(band: BandForecast | None, measure: str) -> Spread | None:
    return band.figures[MEASURES[measure].figure] if band else None


def _shift(base: BandForecast | None, candidate: BandForecast, measure: str, is_measured: bool = True) -> Shift:
    before = _spread(base, measure)
    after = _spread(candidate, measure)
    if not (before and after):
        return Shift(measure, before.mean if before else None, after.mean if after else None, "same")
    is_sure = is_measured or direction(measure, before.least, after.least) == "worse"
    return Shift(measure, before.mean, after.mean, _direction(measure, before, after), is_sure)


def _direction(measure: str, before: Spread, after: Spread) -> Direction:
    if _is_clearly_more(after, before, _MARGINS[measure]):
        return "worse"
    return "better" if _is_clearly_more(before, after, _MARGINS[measure]) else "same"


def _is_clearly_more(larger: Spread, smaller: Spread, margin: _Margin) -> bool:
    """Both had the same arrivals, so their ranges may overlap; but the worst run must have moved with the mean."""
    least = max(margin.absolute, margin.relative * smaller.mean)
    return larger.mean - smaller.mean > least and larger.high >= smaller.high


def _newly_missed(verdict: GoalVerdict) -> str:
    goal = verdict.goal
    was = f", from {verdict.base.value_text}" if verdict.base and verdict.base.state == "met" else ""
    return f"Priority {goal.priority} misses its goal of {goal.text}: {verdict.candidate.value_text}{was}."
