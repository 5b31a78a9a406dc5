"""Holds a policy against the saturation that a pool really had. It ignores the policy's own effect on load."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from flowcontrol.epp import gate
from flowcontrol.history import cells
from flowcontrol.history.cells import Cells
from flowcontrol.history.pool import PoolHistory
from flowcontrol.policies import PolicyError, UsageLimitPolicy
from flowcontrol.whatif import instant
from flowcontrol.whatif.scenario import PoolSpec


@dataclass(frozen=True, slots=True)
class BandReplay:
    """How one band fared. The shares are of the time for which its state is known."""

    gated_share: float
    throttled_share: float
    longest_seconds: float
    """The longest time for which it was gated without a break."""
    requests_meanwhile: float | None
    """How many of its requests arrived while it was gated."""


@dataclass(frozen=True, slots=True)
class _Period:
    """A time under one policy and one set of bands."""

    start: float
    end: float
    policy: UsageLimitPolicy | None
    priorities: Sequence[int]


def as_it_was(past: PoolHistory) -> dict[int, BandReplay]:
    """Each band under the policies that were in force."""
    periods = [_Period(each.start, each.end, each.setup.policy, each.setup.priorities) for each in past.periods]
    return _replay(past, periods, factor=1)


def under(past: PoolHistory, side: PoolSpec, factor: float) -> dict[int, BandReplay]:
    """Each band under another config, with the saturation multiplied by `factor`."""
    policy = None if instant.why_no_ceilings(side) else side.config.policy
    return _replay(past, [_Period(past.start, past.end, policy, side.priorities)], factor)


def understated(was: Mapping[int, BandReplay], candidate: Mapping[int, BandReplay]) -> list[int]:
    """The bands that seem to gain. What they would newly dispatch is missing from the recorded saturation."""
    return [each for each in was if each in candidate and candidate[each].gated_share < was[each].gated_share]


def _replay(past: PoolHistory, periods: Iterable[_Period], factor: float) -> dict[int, BandReplay]:
    states = _states(past, periods, factor)
    replays = {}
    for priority, band_states in states.items():
        if any(state != "unknown" for state in band_states):
            replays[priority] = _summary(past, _arrivals(past, priority, states), band_states)
    return replays


def _states(past: PoolHistory, periods: Iterable[_Period], factor: float) -> dict[int, list[gate.State]]:
    """Each band's state in each cell. Where a policy fails, the rest of its stretch is unknown."""
    unknown: list[gate.State] = ["unknown"] * past.axis.count
    states: dict[int, list[gate.State]] = defaultdict(unknown.copy)
    for period in periods:
        gates_at = functools.cache(functools.partial(gate.gates, period.policy, period.priorities))
        with contextlib.suppress(PolicyError):
            for index in past.axis.indexes(period.start, period.end):
                saturation = past.saturation[index]
                if saturation is None:
                    continue
                for band in gates_at(saturation * factor):
                    states[band.priority][index] = band.state
    return states


def _arrivals(past: PoolHistory, priority: int, bands: Collection[int]) -> Cells:
    own = []
    for asked_for, rates in past.arrivals.items():
        # Requests whose priority has no band run at 0.
        runs_at = asked_for if asked_for in bands else 0
        if runs_at == priority:
            own.append(rates)
    return cells.combine(own) if own else past.axis.blank()


def _summary(past: PoolHistory, arrivals: Cells, states: list[gate.State]) -> BandReplay:
    known = len(states) - states.count("unknown")
    gated_runs = [len(list(run)) for state, run in groupby(states) if state == "gated"]
    rates_while_gated = [rate or 0 for rate, state in zip(arrivals, states, strict=True) if state == "gated"]
    return BandReplay(
        gated_share=states.count("gated") / known,
        throttled_share=states.count("throttled") / known,
        longest_seconds=max(gated_runs, default=0) * past.axis.step,
        requests_meanwhile=sum(rates_while_gated) * past.axis.step if past.arrivals else None,
    )
