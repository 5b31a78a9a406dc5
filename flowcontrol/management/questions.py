"""What `check`, `size` and `tune` ask and answer, whether in a command's own process or through the API."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from flowcontrol.diagnosis.goals import Goal
from flowcontrol.epp import builds
from flowcontrol.epp.builds import Build
from flowcontrol.epp.config import wrappers
from flowcontrol.epp.config.model import Config
from flowcontrol.forecast import scaling
from flowcontrol.forecast.limits import WorkloadError
from flowcontrol.forecast.outcomes import Progress
from flowcontrol.forecast.simulator import CannotSimulate
from flowcontrol.management import configs, reviews, sizings, terminal, tunings
from flowcontrol.policies import PolicyError
from flowcontrol.whatif import check, review, sizing, undecided
from flowcontrol.whatif.review import File, Review
from flowcontrol.whatif.scenario import Baseline, Comparison, Scenario
from flowcontrol.whatif.traffic import Traffic
from flowcontrol.whatif.tune import search
from flowcontrol.whatif.tune.advice import Advice
from flowcontrol.whatif.tune.objectives import Target
from flowcontrol.whatif.undecided import CannotTell
from pools.errors import BadInput
from pools.management.base import CANNOT_TELL

Task = Literal["check", "size", "tune"]
NO, WRONG_CALL = 1, 2

_BLANKS = {"size": sizings.NO_SIZE, "tune": tunings.NO_TUNING}


@dataclass(frozen=True, slots=True)
class Answer:
    document: dict[str, object] | None
    """What --json prints. None if there is only the message."""
    text: str = ""
    status: int = 0
    """The command's exit status."""
    message: str = ""
    """Why that is not 0."""
    notes: Sequence[str] = ()
    """About the config."""


class _Refused(Exception):
    """The EPP would not start on the config that is to be sized or tuned."""


@dataclass(frozen=True, slots=True)
class Question:
    task: Task
    traffic: Traffic
    stated: Sequence[Goal]
    config: File | None = None
    """The candidate of a check. For the others it is by default the pool's own."""
    base: File | None = None
    build: Build | None = None
    scale: float = 1
    config_name: str = "the config"
    columns: int = terminal.PIPE_WIDTH
    seconds: float = math.inf
    """After which a sizing gives what it knows."""
    policy_references: tuple[str, ...] = ()
    _notes: list[str] = field(default_factory=list)

    def perform(self, progress: Progress) -> Answer:
        """Every failure that a user can cause is an answer too."""
        ways: dict[Task, Callable[[Progress], Answer]] = {"check": self._check, "size": self._size, "tune": self._tune}
        try:
            answer = ways[self.task](progress)
        except CannotTell as error:
            answer = undecided_answer(self.task, error)
        except check.SeveralConfigs as error:
            answer = Answer(None, status=WRONG_CALL, message=f"{error}\n{configs.HOW_TO_SELECT}")
        except (BadInput, WorkloadError) as error:
            answer = Answer(None, status=WRONG_CALL, message=str(error))
        except (CannotSimulate, PolicyError) as error:
            answer = Answer(None, status=NO, message=f"There is no forecast: {error}")
        except _Refused as error:
            answer = Answer(None, status=NO, message=f"The EPP would refuse {self.config_name}: {error}")
        return replace(answer, notes=tuple(self._notes))

    def _check(self, progress: Progress) -> Answer:
        if not (self.config and self.base):
            raise BadInput("give a candidate, and the config that it replaces as the base")
        result = review.review(self.base, self.config, self.traffic, self.stated, self.build, progress)
        return review_answer(result, self.traffic, self.config_name)

    def _size(self, progress: Progress) -> Answer:
        load = self.traffic
        current = Comparison(load.pool, Scenario()).current.config if load.pool else Config()
        if self.config:
            config = load.in_force(self._read(self.config))
        elif load.pool and load.pool.text is not None:
            config = current
        else:
            raise BadInput("give CONFIG, or a --pool whose config can be read")
        if not config.gate:
            self._notes.append("flow control is off in this config, so nothing queues in the EPP")
        self._stop_if_undecided(undecided.about_limits(current, config, load.workload))
        workload = scaling.scaled(load.workload, self.scale)
        result = sizing.size(config, workload, self.stated, build=self._build, progress=progress, seconds=self.seconds)
        text = terminal.written(partial(sizings.show, result, load), self.columns)
        answer = Answer(sizings.as_json(result, load), text)
        if result.endpoints is None:
            return replace(answer, status=NO, message="No number of endpoints was found that meets the goals.")
        return answer

    def _tune(self, progress: Progress) -> Answer:
        load = self.traffic
        self._stop_if_undecided("")
        workload = scaling.scaled(load.workload, self.scale)
        endpoints = workload.endpoints + workload.prefill_endpoints
        baseline = replace(
            load.pool or Baseline(objectives=tuple(workload.priorities), endpoints=endpoints), build=self._build
        )
        scenario = Scenario()
        if self.config:
            self._read(self.config)
            found = wrappers.select(self.config.text, self.config.select)
            scenario = Scenario(config_text=found.text, origin=found.origin)
        has_config = bool(self.config or load.pool)
        tuning = search.tune(
            Comparison(baseline, scenario), workload, self.stated, has_config=has_config, progress=progress
        )
        advice = Advice(tuning, baseline, Target.of_pool(load.assessment) if load.assessment else Target())
        text = terminal.written(partial(tunings.show, advice, load), self.columns)
        answer = Answer(tunings.as_json(advice, load), text)
        # Nobody asked for the default goals, so the best set-up for them is an answer, whatever it misses.
        if advice.verdict == "meets" or tuning.has_default_goals:
            return answer
        return replace(answer, status=NO if advice.verdict == "misses" else CANNOT_TELL, message=advice.summary)

    @property
    def _build(self) -> Build:
        return self.build or (self.traffic.pool.build if self.traffic.pool else builds.DEFAULT)

    def _read(self, file: File) -> Config:
        config, problems = file.read(self.build, self.traffic.gate_flag)
        if errors := [problem for problem in problems if problem.severity == "error"]:
            raise _Refused(errors[0])
        self._notes.extend(map(str, problems))
        if check.is_empty(file.text):
            self._notes.append(f"{self.config_name} is empty, so this is the EPP with no config")
        return config

    def _stop_if_undecided(self, about_config: str) -> None:
        load = self.traffic
        if why := load.cannot_tell or about_config or undecided.about_goals(self.stated, load.workload):
            raise CannotTell(why)


def undecided_answer(task: Task, error: CannotTell) -> Answer:
    if task == "check":
        return review_answer(Review(cannot_tell=[str(error)]), None, "")
    summary = f"Cannot tell. {error}"
    return Answer(_BLANKS[task] | {"summary": summary}, status=CANNOT_TELL, message=summary)


def review_answer(result: Review, load: Traffic | None, candidate_name: str) -> Answer:
    answer = Answer(reviews.as_json(result, load), reviews.as_markdown(result, load))
    if result.failures:
        return replace(answer, status=NO, message=f"{candidate_name} fails. {result.failures[0].message}")
    if result.cannot_tell:
        return replace(answer, status=CANNOT_TELL, message=f"Cannot tell. {result.cannot_tell[0]}")
    return answer
