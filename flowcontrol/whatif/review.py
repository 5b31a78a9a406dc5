"""Whether a config may replace another: the judgement of `poolwatch check`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from flowcontrol import words
from flowcontrol.diagnosis.goals import Goal
from flowcontrol.epp import builds
from flowcontrol.epp.builds import Build
from flowcontrol.epp.config import loader, wrappers
from flowcontrol.epp.config.model import Config
from flowcontrol.epp.config.problems import Problem
from flowcontrol.forecast import holding, outcomes
from flowcontrol.forecast.outcomes import Forecast, Progress
from flowcontrol.forecast.simulator import CannotSimulate
from flowcontrol.policies import PolicyError
from flowcontrol.whatif import check, judging, trust, undecided, unjudged, verdicts
from flowcontrol.whatif.judging import Verdict
from flowcontrol.whatif.traffic import Traffic
from pools import flags
from pools.errors import BadInput

Kind = Literal[
    "refused",
    "misspelt",
    "config-unused",
    "flow-control-off",
    "policy-unused",
    "band-never-opens",
    "no-forecast",
    "regression",
]


class Failure(NamedTuple):
    kind: Kind
    message: str


@dataclass(frozen=True, slots=True)
class File:
    """The text of a config file, and which config in it is meant."""

    text: str
    select: str | None = None

    def read(self, build: Build | None, gate_flag: str = "") -> tuple[Config, list[Problem]]:
        return check.read_config(self.text, self.select, build, gate_flag)

    @property
    def why_unused(self) -> str:
        """Why the EPP would not load the config, or empty. Only for a file that can be read."""
        return wrappers.select(self.text, self.select).note

    @property
    def document(self) -> Any:
        """The config as plain values. Only for a file that can be read."""
        return loader.first_document(wrappers.select(self.text, self.select).text).value or {}

    @property
    def surroundings(self) -> list[Any]:
        return wrappers.surroundings(self.text) if wrappers.select(self.text, self.select).origin else []

    def errors(self, build: Build | None) -> list[Problem]:
        _, problems = self.read(build)
        return [problem for problem in problems if problem.severity == "error"]

    def sure_refusal(self, build: Build) -> Problem | None:
        """The first error that holds even if the site has added plugins of its own to the build."""
        return next((error for error in self.errors(build) if not error.may_be_own_plugin), None)


@dataclass
class Review:
    """What `check` found. All texts are sentences."""

    failures: list[Failure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    forecast: Forecast | None = None
    """Of the candidate."""
    verdict: Verdict | None = None
    cannot_tell: list[str] = field(default_factory=list)
    """Why the forecast gives neither a pass nor a regression."""
    not_judged: list[str] = field(default_factory=list)
    """The changes that the forecast does not see."""

    @property
    def outcome(self) -> Literal["passes", "fails", "cannot tell"]:
        if self.failures:
            return "fails"
        return "cannot tell" if self.cannot_tell else "passes"

    def fail(self, kind: Kind, message: str) -> None:
        self.failures.append(Failure(kind, message))


def review(
    base: File,
    candidate: File,
    traffic: Traffic,
    stated: Sequence[Goal],
    named: Build | None,
    progress: Progress = lambda share: None,
) -> Review:
    """Judges a candidate. `named` is the build that the user asked for. Raises BadInput if the base is no config."""
    return _Reviewer(base, candidate, traffic, named, progress).run(stated)


class _Reviewer:
    def __init__(self, base: File, candidate: File, traffic: Traffic, named: Build | None, progress: Progress) -> None:
        self._progress = progress
        self._base_file = base
        self._candidate_file = candidate
        self._traffic = traffic
        self._named = named
        self._build = named or (traffic.pool.build if traffic.pool else builds.DEFAULT)
        base_config, self._base_problems = base.read(named, traffic.gate_flag)
        candidate_config, self._candidate_problems = candidate.read(named, traffic.gate_flag)
        self._base = traffic.in_force(base_config)
        self._candidate = traffic.in_force(candidate_config)
        self._review = Review()

    def run(self, stated: Sequence[Goal]) -> Review:
        if not self._base.readable:
            raise BadInput(f"the base is not a config: {self._base_problems[0]}")
        if check.is_empty(self._base_file.text):
            raise BadInput("the base is empty, or holds only comments, so there is nothing to compare with")
        if errors := self._candidate_file.errors(self._named):
            who = self._named.label if self._named else "The EPP"
            self._review.fail("refused", f"{who} would refuse it: {errors[0]}.")
            return self._review
        self._check_builds()
        self._check_alpha_flag()
        self._check_text()
        self._check_problems()
        self._check_forecasts(stated)
        self._add_notes()
        self._list_unjudged()
        return self._review

    def _list_unjudged(self) -> None:
        before, after = self._base_file, self._candidate_file
        configs = self._base, self._candidate
        changes = unjudged.changes(before.document, after.document, configs, self._traffic.workload)
        if before.surroundings != after.surroundings:
            changes.append("The file around the config is changed, where the EPP's image, flags and replicas are set")
        self._review.not_judged = [f"{change}." for change in changes]

    def _check_builds(self) -> None:
        """With no build named, the base tells which builds may be in use."""
        if self._named:
            return
        if self._traffic.pool:
            self._check_pools_build()
            return
        possible = [build for build in builds.OFFERED.values() if not self._base_file.sure_refusal(build)]
        refusals = {each.label: refusal for each in possible if (refusal := self._candidate_file.sure_refusal(each))}
        if refusals and len(refusals) == len(possible):
            newest = refusals[possible[-1].label]
            self._review.fail(
                "refused",
                f"Every build that starts on the base would refuse it: {newest}. "
                "If the EPP is upgraded with this change, name the new build with --epp.",
            )
            return
        self._review.notes += [
            f"{label} starts on the base, and would refuse the candidate: {refusal}."
            for label, refusal in refusals.items()
        ]

    def _check_pools_build(self) -> None:
        # A build that runs the base evidently knows more than Poolwatch thinks.
        known = {problem.message for problem in self._base_file.errors(self._build)}
        for problem in self._candidate_file.errors(self._build):
            if problem.message not in known and not problem.may_be_own_plugin:
                self._review.fail("refused", f"The pool's EPP, {self._build.label}, would refuse it: {problem}.")
                return

    def _check_alpha_flag(self) -> None:
        pool = self._traffic.pool
        plugins = self._candidate.possibly_alpha_plugins(self._build)
        if not plugins or self._base.possibly_alpha_plugins(self._build) or (pool and pool.has_alpha_flag):
            return
        if pool and not self._named and (certain := self._candidate.alpha_plugins(self._build)):
            needs = f"{certain[0].type} needs --{flags.ALPHA}"
            self._review.fail("refused", f"The pool's EPP would refuse it: {needs}, which that EPP lacks.")
        else:
            self._review.notes.append(f"Where {plugins[0].type} is alpha, the EPP starts only with --{flags.ALPHA}.")

    def _check_problems(self) -> None:
        if self._base.gate and not self._candidate.gate:
            self._review.fail(
                "flow-control-off",
                "It turns flow control off: without flowControl in featureGates, no queue or ceiling applies.",
            )
        idle_before = {plugin.name for plugin in self._base.idle_policies}
        for plugin in self._candidate.idle_policies:
            if plugin.name not in idle_before:
                self._review.fail(
                    "policy-unused",
                    f"Nothing refers to the policy {plugin.name}, so it has no effect. "
                    "Name it in flowControl.usageLimitPolicyPluginRef, or remove it.",
                )
        for sentence in verdicts.newly_shut(self._base, self._candidate, self._traffic.workload.priorities):
            self._review.fail("band-never-opens", sentence)

    def _check_text(self) -> None:
        """Mistakes that leave the EPP running, but not as the file says."""
        unused = self._candidate_file.why_unused
        if unused and not self._base_file.why_unused:
            self._review.fail("config-unused", f"It is no longer in force: {unused}.")
        for problem in self._new_problems():
            if problem.is_misspelt:
                self._review.fail("misspelt", f"It seems to be misspelt: {problem}.")

    def _new_problems(self) -> list[Problem]:
        known = {problem.message for problem in self._base_problems}
        return [problem for problem in self._candidate_problems if problem.message not in known]

    def _check_forecasts(self, stated: Sequence[Goal]) -> None:
        self._review.cannot_tell = self._why_undecided(stated)
        if self._review.cannot_tell:
            return
        try:
            candidate = self._forecast(self._candidate, step=0)
        except (CannotSimulate, PolicyError) as error:
            self._review.fail("no-forecast", f"It cannot be judged, as there is no forecast: {error}.")
            return
        base = self._base_forecast()
        verdict = judging.compare(base, candidate, stated)
        if not verdict.regressions and (why := undecided.about_load(self._candidate, self._traffic.workload)):
            self._review.cannot_tell.append(why)
            return
        self._review.forecast = candidate
        self._review.verdict = verdict
        for sentence in verdict.regressions:
            self._review.fail("regression", sentence)
        if verdict.doubts:
            self._review.cannot_tell = [
                *verdict.doubts,
                undecided.how_to_settle(self._candidate, self._traffic.workload),
            ]
        observed = self._traffic.observed
        if base and observed and not trust.all_match(trust.check_forecast(base, observed)):
            self._review.notes.append(
                "The base's forecast does not match what the pool did under this traffic. "
                "Either the pool ran another config, or these figures are rough."
            )

    def _why_undecided(self, stated: Sequence[Goal]) -> list[str]:
        traffic = self._traffic
        found = [traffic.cannot_tell or undecided.about_limits(self._base, self._candidate, traffic.workload)]
        found.append(undecided.about_goals(stated, traffic.workload))
        with_goals = {goal.priority for goal in stated}
        for fault in traffic.faults:
            if (fault.objective.priority or 0) not in with_goals:
                found.append(f"{words.sentence(fault.clause)} Mend them, or give --goal.")
        return [why for why in found if why]

    def _base_forecast(self) -> Forecast | None:
        if errors := self._base_file.errors(self._named):
            reason = f"the EPP would refuse it ({errors[0]})"
        else:
            try:
                return self._forecast(self._base, step=1)
            except (CannotSimulate, PolicyError) as error:
                reason = str(error)
        self._review.notes.append(f"The candidate is held to its goals alone, as the base has no forecast: {reason}.")
        return None

    def _forecast(self, config: Config, step: int) -> Forecast:
        workload = self._traffic.workload
        report = outcomes.within(self._progress, step, 2)
        return outcomes.forecast(config, workload, judging.seeds(workload), build=self._build, progress=report)

    def _add_notes(self) -> None:
        notes = self._review.notes
        failed = {self._candidate_file.why_unused, *map(check.idle_note, self._candidate.idle_policies)}
        for problem in self._new_problems():
            if problem.message not in failed and not problem.is_misspelt:
                notes.append(f"New in the candidate: {problem}.")
        if unused := self._base_file.why_unused:
            notes.append(f"The base may not be in force: {unused}.")
        if not self._base.gate and not self._candidate.gate:
            notes.append("Flow control is off in both configs, so no queue or ceiling applies.")
        if self._review.verdict and not self._traffic.workload.warm_up_seconds:
            self._note_unheld_load()
        limit = self._raised_limit()
        slots = self._traffic.workload.slots
        if limit and limit > 2 * slots and not self._review.cannot_tell:
            notes.append(
                f"It admits {words.count(limit, 'request')} to an endpoint that runs {slots:,} at once. "
                "Under more load the rest would wait inside the model servers, where priority does not count."
            )

    def _note_unheld_load(self) -> None:
        workload = self._traffic.workload
        before, after = (
            holding.endpoints(workload, holding.batch(config, workload), kept={})
            for config in (self._base, self._candidate)
        )
        if after > max(before, workload.endpoints):
            self._review.notes.append(
                f"Under the candidate it takes {after:,} endpoints to hold this load, and the pool has "
                f"{workload.endpoints:,}. The run starts empty, so it may end before that shows."
            )

    def _raised_limit(self) -> int | None:
        before = self._base.detector.slots(endpoints=1)
        after = self._candidate.detector.slots(endpoints=1)
        return after if after and after > (before or 0) else None
