"""What a band's callers are promised, written as in `100:ttft_p95=1s` or `-10:lost=1%`."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import groupby
from typing import NamedTuple

from flowcontrol import words
from flowcontrol.epp.config import units
from pools.errors import BadInput
from pools.facts import Objective


class Measure(NamedTuple):
    label: str
    figure: str
    """Its name in a forecast."""
    is_time: bool = True

    def format(self, value: float) -> str:
        if self.is_time:
            return words.duration(value)
        # Goals for losses are a percent or less, where whole percents would hide a miss.
        return f"{value * 100:.2g}%" if 0 < value < 0.1 else words.share(value)


LOST = "lost"
MEASURES = {
    "ttft_p95": Measure("TTFT p95", "ttft_p95"),
    "ttft_p99": Measure("TTFT p99", "ttft_p99"),
    "ttft_mean": Measure("mean TTFT", "ttft_mean"),
    "itl_p95": Measure("ITL p95", "itl_p95"),
    "itl_mean": Measure("mean ITL", "itl_mean"),
    # The whole wait, or a config could meet any goal by moving its queue into the model servers.
    "wait_p99": Measure("wait p99", "total_wait_p99"),
    "wait_mean": Measure("mean wait", "total_wait_mean"),
    "latency_mean": Measure("mean latency", "latency_mean"),
    LOST: Measure("lost", "lost_share", is_time=False),
}

SHARE_ALLOWED_OVER = {"ttft_p95": 0.05, "ttft_p99": 0.01, "itl_p95": 0.05, "wait_p99": 0.01}
"""For each percentile."""

USUAL_LOST_SHARE = 0.01
"""A finding is raised when a band loses this much."""
_TOP_BAND_WAIT_SECONDS = 1.0
"""Someone is usually watching the top band's answers arrive."""
_LOWER_BAND_WAIT_SECONDS = 10.0
"""Well under any usual TTL, so that a backlog which grows and grows misses the goal before it loses a request."""

_MOST_GOALS = 900
"""Every measure for each band that a workload may have."""
_LONGEST_QUOTE = 60
_PRIORITY = re.compile(r"[-+]?[0-9]{1,10}")
_PERCENTAGE = re.compile(r"([0-9]{1,3}(?:\.[0-9]{0,12})?|\.[0-9]{1,12})%")
# A comma between digits, as in 0,5s, is left in its goal, whose error then quotes the whole number.
_SEPARATOR = re.compile(r"[;\n]|(?<![0-9]),|,(?![0-9]+(?:[a-z]+|%))")


@dataclass(frozen=True, slots=True)
class Goal:
    """The most that one measure of one band may be."""

    priority: int
    measure: str
    limit: float
    """In seconds, or as a share of the requests sent."""
    is_implied: bool = field(default=False, compare=False)
    """Nobody wrote it; see `completed`."""

    def __str__(self) -> str:
        return f"{self.priority}:{self.measure}={self.limit_text}"

    @property
    def limit_text(self) -> str:
        """The limit, written so that `parse_limit` reads it back."""
        if not MEASURES[self.measure].is_time:
            return f"{_exact(self.limit * 100)}%"
        if 0 < self.limit < 1:
            return f"{_exact(self.limit * 1000)}ms"
        return f"{_exact(self.limit)}s"

    @property
    def text(self) -> str:
        """Such as "wait p99 at most 500 ms"."""
        spaced = re.sub(r"(m?s)$", r" \1", self.limit_text)
        return f"{MEASURES[self.measure].label} at most {spaced}"


class Fault(NamedTuple):
    objective: Objective
    reason: str

    @property
    def clause(self) -> str:
        return f"the goals of {self.objective.name} cannot be read: {self.reason}"


class Annotated(NamedTuple):
    goals: tuple[Goal, ...]
    faults: tuple[Fault, ...]
    """The annotations that cannot be read. None of their goals counts."""


def parse(text: str) -> Goal:
    """The goal in a text such as 100:ttft_p95=1s. Raises BadInput, as do the other parsers."""
    priority, colon, rest = (part.strip() for part in text.partition(":"))
    if not colon or not _PRIORITY.fullmatch(priority):
        raise BadInput(f"{_quoted(text)} is not a goal; start with the band's priority, as in 100:ttft_p95=1s")
    return _parse_for(int(priority), rest)


def parse_all(texts: Iterable[str]) -> tuple[Goal, ...]:
    """The goals in some texts, each of which may hold several with commas between them."""
    return _without_repeats([parse(part) for text in texts for part in _parts(text)])


def parse_limit(measure: str, text: str) -> float:
    written = re.sub(r"(?<=[0-9])\s+(?=[^0-9\s.])", "", text.strip())
    if MEASURES[measure].is_time:
        return _parse_seconds(measure, written)
    if written == "0":
        return 0.0
    percentage = _PERCENTAGE.fullmatch(written)
    if percentage is None or float(percentage[1]) > 100:
        raise BadInput(f"{measure} takes a percentage from 0% to 100%, such as 0.5%, not {_quoted(text)}")
    return float(Decimal(percentage[1]) / 100)


def of_objectives(objectives: Iterable[Objective]) -> Annotated:
    """The goals in their annotations. Objectives of one priority share a band, so the strictest counts."""
    strictest: dict[tuple[int, str], Goal] = {}
    faults = []
    for objective in objectives:
        try:
            own = _without_repeats([_parse_for(objective.priority or 0, part) for part in _parts(objective.goals)])
        except BadInput as error:
            faults.append(Fault(objective, str(error)))
            continue
        for goal in own:
            rival = strictest.get(_key(goal))
            if rival is None or goal.limit < rival.limit:
                strictest[_key(goal)] = goal
    return Annotated(_in_order(strictest.values()), tuple(faults))


def overridden(standing: Iterable[Goal], typed: Iterable[Goal]) -> tuple[Goal, ...]:
    """Both sets of goals, with a typed one in place of a standing one for the same band and measure."""
    return _in_order({_key(goal): goal for goal in (*standing, *typed)}.values())


def defaults(priorities: Iterable[int]) -> tuple[Goal, ...]:
    """What a pool is sized for if nobody has set a goal: to keep up with every band, and briskly with the top one."""
    found = []
    for rank, priority in enumerate(sorted(set(priorities), reverse=True)):
        found.append(Goal(priority, "wait_p99", _LOWER_BAND_WAIT_SECONDS if rank else _TOP_BAND_WAIT_SECONDS))
        found.append(Goal(priority, LOST, USUAL_LOST_SHARE))
    return tuple(found)


def completed(goals: Sequence[Goal]) -> tuple[Goal, ...]:
    """Adds a goal for losses to each band that has only times, which it could meet by losing its slow requests."""
    unguarded = {goal.priority for goal in goals} - {goal.priority for goal in goals if goal.measure == LOST}
    implied = [Goal(priority, LOST, USUAL_LOST_SHARE, is_implied=True) for priority in unguarded]
    return _in_order([*goals, *implied])


def describe(goals: Iterable[Goal]) -> str:
    """Such as "priority 100: wait p99 at most 1 s, lost at most 1%; priority 0: lost at most 5%"."""
    by_band = groupby(_in_order(goals), key=lambda goal: goal.priority)
    return "; ".join(f"priority {priority}: {', '.join(goal.text for goal in own)}" for priority, own in by_band)


def _parts(text: str) -> list[str]:
    parts = [part.strip() for part in _SEPARATOR.split(text) if part.strip()]
    if len(parts) > _MOST_GOALS:
        raise BadInput(f"there are more than {_MOST_GOALS} goals")
    return parts


def _parse_for(priority: int, text: str) -> Goal:
    measure, equals, limit = (part.strip() for part in text.partition("="))
    if not equals:
        raise BadInput(f"{_quoted(text)} is not of the form MEASURE=LIMIT, as in ttft_p95=1s or lost=1%")
    if measure not in MEASURES:
        raise BadInput(f"{_quoted(measure)} is not a measure; use one of {', '.join(MEASURES)}")
    return Goal(priority, measure, parse_limit(measure, limit))


def _parse_seconds(measure: str, written: str) -> float:
    wrong = BadInput(f"{measure} takes a time with its unit, such as 500ms or 1.5s, not {_quoted(written)}")
    try:
        seconds = units.duration(written)
    except ValueError:
        raise wrong from None
    if written.startswith("-"):
        raise wrong
    return float(_exact(seconds))


def _without_repeats(goals: Iterable[Goal]) -> tuple[Goal, ...]:
    found: dict[tuple[int, str], Goal] = {}
    for goal in goals:
        earlier = found.setdefault(_key(goal), goal)
        if earlier != goal:
            raise BadInput(
                f"{goal.measure} of priority {goal.priority} has two limits, {earlier.limit_text} and {goal.limit_text}"
            )
    return _in_order(found.values())


def _key(goal: Goal) -> tuple[int, str]:
    return goal.priority, goal.measure


def _in_order(goals: Iterable[Goal]) -> tuple[Goal, ...]:
    return tuple(sorted(goals, key=lambda goal: (-goal.priority, list(MEASURES).index(goal.measure))))


def _exact(number: float) -> str:
    """A number written without an exponent, or the noise of floating point."""
    return f"{number:.9f}".rstrip("0").removesuffix(".")


def _quoted(text: str) -> str:
    return repr(text.strip()[:_LONGEST_QUOTE])
