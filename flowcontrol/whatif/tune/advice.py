"""A tuning in words, with all that it takes to apply it. The panel, the command and the API show the same."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from flowcontrol import words
from flowcontrol.diagnosis import goals
from flowcontrol.epp import gate
from flowcontrol.history import changes
from flowcontrol.whatif import undecided, verdicts
from flowcontrol.whatif.export import destination
from flowcontrol.whatif.scenario import Baseline, Comparison
from flowcontrol.whatif.tune import objectives, setups
from flowcontrol.whatif.tune.curve import Point
from flowcontrol.whatif.tune.loads import OVERLOAD
from flowcontrol.whatif.tune.objectives import Planned, Target
from flowcontrol.whatif.tune.search import LoadName, Outcome, Tuning
from pools.facts import GOALS_ANNOTATION

Verdict = Literal["meets", "misses", "cannot tell"]

WHEN: dict[LoadName, str] = {"today": "on today's traffic", "peak": "at the peak", "overload": "under the overload"}
_EXTENTS = {
    "hidden": "Only the flow-control settings of the pool's config are here, so make the change by hand.",
    "fragment": "The config is a fragment, so merge it into yours.",
    "example": "The config holds flow control alone, so merge it into yours.",
}


@dataclass(frozen=True, slots=True)
class Band:
    priority: int
    ceiling: float | None
    ttl_seconds: int
    max_requests: int
    objectives: Sequence[str]


@dataclass(frozen=True)
class Advice:
    tuning: Tuning
    baseline: Baseline
    target: Target

    @cached_property
    def comparison(self) -> Comparison:
        return Comparison(self.baseline, self.tuning.scenario)

    @property
    def verdict(self) -> Verdict:
        found = _verdict(self.tuning.outcomes)
        return "cannot tell" if found == "meets" and self._untested & self.tuning.workload.busy_priorities else found

    @property
    def _untested(self) -> set[int]:
        """The bands that have written goals, and no request in any run."""
        tuning = self.tuning
        simulated = {
            band.priority for each in tuning.outcomes if each.load != "overload" for band in each.forecast.bands
        }
        return {goal.priority for goal in tuning.aims if not goal.is_implied} - simulated

    @property
    def summary(self) -> str:
        if code := self.target.trouble:
            return f"{self._in_short} But the pool has the finding {code}: mend that first, and tune again."
        return self._in_short

    @property
    def _in_short(self) -> str:
        tuning = self.tuning
        kind = "default goals" if tuning.has_default_goals else "goals"
        today = f" (today {tuning.limit_today:,})" if tuning.limit_today not in (None, tuning.setup.limit) else ""
        held = f"hold priority {tuning.flooding} back from {words.level(tuning.setup.min_ceiling)}"
        what = f"Set the limit to {tuning.setup.limit:,}{today}, and "
        what += held if tuning.setup.min_ceiling < 1 else "hold no band back"
        if self.verdict == "meets":
            if any(each.state != "untested" for each in tuning.outcomes[-1].judgements):
                when = "today, at the peak and under an overload"
            else:
                when = "today and at the peak; an overload would be of the same band, which nothing protects"
            meets = f"{what}. That meets the {kind}{' that could be tested' if self._untested else ''} {when}"
            others = {each.goal.priority for own in tuning.outcomes for each in own.judgements if not each.is_met}
            return f"{meets}, but {words.bands(others)} may fare badly." if others else f"{meets}."
        if self.verdict == "misses":
            return f"No set-up that was tried meets the {kind}. The closest: {what[0].lower()}{what[1:]}."
        return f"{what}. Whether that meets the {kind} cannot be told."

    @property
    def shortfalls(self) -> list[str]:
        """What the set-up misses or may miss, and what to do about that."""
        tuning = self.tuning
        found = [words.sentence(f"{WHEN[each.load]}, {each.misses}") for each in tuning.outcomes if each.misses]
        if in_doubt := next((each for each in tuning.outcomes if _verdict([each]) == "cannot tell"), None):
            found.append(undecided.how_to_settle(self.comparison.candidate.config, in_doubt.workload))
        if found:
            found.append("Size the pool with this set-up to see whether more endpoints would do.")
        today = tuning.outcomes[0]
        troubled = {each.goal.priority for each in today.judgements if not each.is_met}
        if shared := [
            band.priority for band in today.forecast.bands if band.priority in troubled and len(band.tenants) > 1
        ]:
            found.append(
                f"Tenants share {words.bands(shared)}. If one crowds out the others, try round-robin fairness."
            )
        if self._untested:
            found.append(f"The goals of {words.bands(self._untested)} were not tested, for want of requests.")
        return found

    @property
    def about_today(self) -> str:
        outcomes = self.tuning.outcomes_today
        if not outcomes:
            return ""
        if missed := [f"{WHEN[each.load]}, {each.misses}" for each in outcomes if each.misses]:
            return f"With today's config, {'; '.join(missed)}."
        return "Today's config meets the same goals under all three loads."

    @property
    def basis(self) -> str:
        tuning = self.tuning
        return (
            f"The goals are: {goals.describe(goals.completed(tuning.aims))}. The peak is the busiest two minutes, "
            f"kept up. In the overload, priority {tuning.flooding} floods the pool with {OVERLOAD:g} times what it "
            "can serve, and that band's waits and losses are not judged."
        )

    @property
    def reasons(self) -> dict[str, str]:
        """Why each choice was made, by its name."""
        return {
            "limit": self._why_limit(),
            "mode": self._why_mode(),
            "headroom": self._why_headroom(),
            "ceilings": self._why_ceilings(),
            "queues": (
                f"A TTL is {setups.TTL_OVER_GOAL} times the band's goal for a wait, or a shorter one that the config "
                "has. An EPP that takes only one gets the longest. It leaves time to finish within any timeout of the "
                "callers. A cap is what the pool can serve within the TTL."
            ),
        }

    @cached_property
    def objectives(self) -> list[Planned]:
        tuning = self.tuning
        aims = tuning.aims
        if tuning.has_default_goals:
            # A goal that nobody chose must not start to alert.
            unmet = {each.goal for own in tuning.outcomes for each in own.judgements if not each.is_met}
            aims = [goal for goal in aims if goal not in unmet]
        return objectives.plan(self.target, list(tuning.setup.queues), aims)

    @property
    def manifests(self) -> str:
        return objectives.as_yaml(self.objectives)

    @property
    def bands(self) -> list[Band]:
        candidate = self.comparison.candidate
        ceilings = {
            each.priority: each.ceiling for each in gate.gates(candidate.config.policy, candidate.priorities, 0)
        }
        return [
            Band(
                priority,
                None if (ceiling := ceilings.get(priority)) is None else round(ceiling, 6),
                queue.ttl_seconds,
                queue.max_requests,
                [each.name for each in self.objectives if each.priority == priority],
            )
            for priority, queue in self.tuning.setup.queues.items()
        ]

    @property
    def header(self) -> str:
        return self.baseline.build.objective_header

    @cached_property
    def config_text(self) -> str:
        return destination.candidate(self.comparison).text

    @property
    def diff(self) -> str:
        return changes.diff(self.comparison.current_text or "", self.config_text, ("current", "tuned"))

    @property
    def needs(self) -> list[str]:
        """What it takes besides the config and the manifests."""
        found = [*verdicts.from_the_epp(self.comparison), *verdicts.restart(self.comparison)]
        if origin := self.tuning.scenario.origin:
            found.append(f"Putting the config back in its file, as {origin.label}.")
        if about_extent := _EXTENTS.get(destination.extent(self.comparison)):
            found.append(about_extent)
        if self.target.pool_group is None:
            found.append("An InferencePool: this EPP has none, so it reads no objectives and runs all at priority 0.")
        elif not self.target.namespace:
            found.append(f"Your InferencePool's name in place of {objectives.PLACEHOLDER_POOL}.")
        found += [
            f"The annotation {GOALS_ANNOTATION}: {each.goals} on {each.name}, which serves other pools too."
            for each in self.objectives
            if each.goals and not each.manifest
        ]
        return found

    @property
    def watch(self) -> list[str]:
        """What to look at once it is applied."""
        tuning = self.tuning
        peak = next(each for each in tuning.outcomes if each.load == "peak")
        found = [
            f"Priority {each.goal.priority} should keep its {each.goal.text}. "
            f"At the peak the forecast is {each.range_text or each.value_text}."
            for each in peak.judgements
            if not each.goal.is_implied and each.value is not None
        ]
        found.append(
            "Requests should wait in the EPP, not in the pods. If the pods' own queues or their preemptions grow, "
            "lower the limit."
        )
        if any(each.is_new and each.priority for each in self.objectives):
            found.append(f"Each band should get its traffic. A caller that omits {self.header} runs at priority 0.")
        return [*found, "For a day after the EPP restarts, the pool's page compares each band before and after."]

    @property
    def advised(self) -> Point:
        return next(point for point in self.tuning.curve if point.limit == self.tuning.setup.limit)

    def marks(self, point: Point) -> list[str]:
        holds = {
            "today": point.limit == self.tuning.limit_today,
            "advised": point.limit == self.tuning.setup.limit,
            "preempts": point.preempts,
            "not measured": not point.is_measured,
        }
        return [mark for mark, applies in holds.items() if applies]

    def _why_limit(self) -> str:
        tuning, point = self.tuning, self.advised
        workload = tuning.workload
        gives = f"At {point.limit:,} a full pool serves {words.rate(point.throughput)}"
        if point.itl_mean:
            gives += f", with {words.duration(point.itl_mean)} between tokens"
        higher = [each for each in tuning.curve if point.limit < each.limit <= tuning.highest_limit]
        if point.limit < tuning.knee.limit:
            why = f"At {tuning.knee.limit:,} it would serve {words.rate(tuning.knee.throughput)}, but miss more goals."
        elif higher and higher[0].preempts:
            why = "A higher limit fills the KV cache, so that requests are preempted."
        elif higher:
            why = "A higher limit serves hardly more, and slows every token."
        elif point.limit < workload.slots:
            why = "A higher limit lies too far beyond the measured loads, or the KV cache: load-test a pod first."
        elif workload.seen_running is None:
            why = "A pod runs no more at once, so any others would wait inside it, where priority does not count."
        else:
            why = (
                "The pods do not declare how many they can run, so no more is assumed. If they can, state their slots."
            )
        unmeasured = "" if point.is_measured else " This lies beyond the measured loads, so watch the latency."
        return f"{gives}. {why}{unmeasured}"

    def _why_mode(self) -> str:
        if tokens := self.tuning.setup.max_tokens:
            return (
                f"Hybrid, with {tokens:,} tokens: long prompts would otherwise queue inside the pods, ahead of others."
            )
        if not self.tuning.workload.engine:
            return "The detector counts requests. The cost of a prompt is not known, so no limit on tokens is chosen."
        return "The detector counts requests. With these prompts, counting tokens too brings no gain."

    def _why_headroom(self) -> str:
        if headroom := self.tuning.setup.headroom:
            return (
                f"{headroom:.0%}. Prompts are often cached, so the pod that has one may take that much more than its "
                "share. It applies only where the detector is a scheduling filter, and is not simulated."
            )
        return "None. It pays only if prompts are often cached and a pod has room above the limit."

    def _why_ceilings(self) -> str:
        tuning = self.tuning
        if tuning.setup.min_ceiling < 1:
            reserve = tuning.setup.limit * (1 - tuning.setup.min_ceiling)
            return (
                f"A flood of priority {tuning.flooding} leaves {words.figure(reserve)} places an endpoint free, so "
                "that higher bands need not wait for one. A lower ceiling would only cost throughput."
            )
        if not tuning.can_hold_back:
            return f"{self.baseline.build.label} has no holdback policy. Higher bands still leave the queue first."
        if max(tuning.workload.busy_priorities) == tuning.flooding:
            return "All traffic is in one band, so no ceiling can protect any of it. Give its callers priorities first."
        return "Higher bands leave the queue first, and holding a band back brought them no gain worth its cost."


def _verdict(outcomes: Sequence[Outcome]) -> Verdict:
    """An unwritten goal counts only for the losses of a band with written ones, which could meet them by losing."""
    judgements = [each for outcome in outcomes for each in outcome.judgements]
    promised = {each.goal.priority for each in judgements if not each.goal.is_implied}
    states = {each.state for each in judgements if each.goal.priority in promised}
    return "misses" if "missed" in states else "cannot tell" if "cannot tell" in states else "meets"
