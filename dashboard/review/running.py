"""Runs a review in each of a viewer's clusters, side by side, and joins what they have so far."""

import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Protocol, Self, TypeVar

from dashboard.access.reader import Reader
from dashboard.access.viewer import GRACE_SECONDS, Viewer
from dashboard.jobs import Progress, State
from flowcontrol.prometheus.budget import current_asker
from pools.errors import Busy, Unavailable

# Long enough for a scan whose pieces are all kept, and short enough to feel immediate.
_WAIT_SECONDS = 0.25
# Under the usual timeout of a proxy.
_LONGEST_WAITS = int(50 / _WAIT_SECONDS)


class Joinable(Protocol):
    @property
    def problems(self) -> Sequence[str]: ...

    def joined_with(self, others: Sequence[Self], problems: Sequence[str]) -> Self: ...


Report = TypeVar("Report", bound=Joinable)
Work = Callable[[Reader, Progress[Report]], Report]


def joined_reports(reports: Mapping[str, Report], failures: Mapping[str, str]) -> Report:
    """Both come by cluster, which each problem then names. Raises Unavailable if there is no report."""
    pairs = [*failures.items(), *((name, problem) for name, each in reports.items() for problem in each.problems)]
    problems = [f"in {name}, {problem}" if name else problem for name, problem in pairs]
    if not reports:
        raise Unavailable("; ".join(problems))
    first, *others = reports.values()
    return first.joined_with(others, problems)


def so_far(viewer: Viewer, key: Hashable, work: Work[Report]) -> State[Report]:
    """For a page, which asks again until it is done."""
    states, failures = _of_each(viewer, key, work)
    return _joined(viewer, states, failures)


def whole(viewer: Viewer, key: Hashable, work: Work[Report]) -> Report:
    """For a program or a download. Raises Unavailable if it takes too long."""
    for waits in range(1, _LONGEST_WAITS + 1):
        current_asker().check()
        states, failures = _of_each(viewer, key, work)
        awaited = [name for name, state in states.items() if not state.is_done]
        if waits * _WAIT_SECONDS >= GRACE_SECONDS and len(awaited) < len(states):
            for name in awaited:
                if viewer.readers[name].is_ailing:
                    del states[name]
                    failures[name] = "it is slow to answer; ask again in a moment"
        state = _joined(viewer, states, failures)
        if state.is_done and state.result is not None:
            return state.result
    raise Busy(f"this is still being worked out, and is {state.share:.0%} done; ask again to go on")


def _of_each(viewer: Viewer, key: Hashable, work: Work[Report]) -> tuple[dict[str, State[Report]], dict[str, str]]:
    """The state of each cluster's review, and why the others have none."""
    states = {}
    failures = {name: each.unchecked for name, each in viewer.visibilities.items() if each.unchecked}
    deadline = time.monotonic() + _WAIT_SECONDS
    # All are started before any is waited for.
    for until in (0, deadline):
        for name, reader in viewer.readers.items():
            if name in failures:
                continue
            seconds = max(0, until - time.monotonic())
            try:
                states[name] = reader.in_background(key, partial(work, reader), viewer.visibilities[name], seconds)
            except Unavailable as error:
                if not viewer.has_several:
                    raise
                states.pop(name, None)
                failures[name] = str(error)
    return states, failures


def _joined(viewer: Viewer, states: Mapping[str, State[Report]], failures: Mapping[str, str]) -> State[Report]:
    if not viewer.has_several:
        return next(iter(states.values()))
    results = {name: state.result for name, state in states.items() if state.result}
    return State(
        result=joined_reports(results, failures) if results or not states else None,
        share=sum(state.share for state in states.values()) / len(states),
        is_done=all(state.is_done for state in states.values()),
    )
