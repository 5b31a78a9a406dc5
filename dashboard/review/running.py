"""Runs a review in each of a viewer's clusters, side by side, and joins what they have so far."""

import time
from collections.abc import Callable, Hashable, Mapping
from functools import partial

from dashboard.access.reader import Reader
from dashboard.access.viewer import GRACE_SECONDS, Viewer
from dashboard.jobs import Progress, State
from dashboard.review import reports
from dashboard.review.reports import Report
from pools.errors import Busy, Unavailable

Work = Callable[[Reader, Progress[Report]], Report]

# Long enough for a scan whose pieces are all kept, and short enough to feel immediate.
_PAGE_WAIT_SECONDS = 0.25
# Under the usual timeout of a proxy.
_LONGEST_WAITS = 50


def so_far(viewer: Viewer, key: Hashable, work: Work[Report]) -> State[Report]:
    """For a page, which asks again until it is done."""
    states, failures = _of_each(viewer, key, work, _PAGE_WAIT_SECONDS)
    return _joined(viewer, states, failures)


def whole(viewer: Viewer, key: Hashable, work: Work[Report]) -> Report:
    """For a program or a download. Raises Unavailable if it takes too long, though the work goes on."""
    for waits in range(1, _LONGEST_WAITS + 1):
        states, failures = _of_each(viewer, key, work, wait_seconds=1)
        awaited = [name for name, state in states.items() if not state.is_done]
        if waits >= GRACE_SECONDS and len(awaited) < len(states):
            for name in awaited:
                if viewer.readers[name].is_ailing:
                    del states[name]
                    failures[name] = "it is slow to answer; ask again in a moment"
        state = _joined(viewer, states, failures)
        if state.is_done and state.result is not None:
            return state.result
    raise Busy(f"this is still being worked out, and is {state.share:.0%} done; ask again to go on")


def _of_each(
    viewer: Viewer, key: Hashable, work: Work[Report], wait_seconds: float
) -> tuple[dict[str, State[Report]], dict[str, str]]:
    """The state of each cluster's review, and why the others have none."""
    states = {}
    failures = {name: each.unchecked for name, each in viewer.visibilities.items() if each.unchecked}
    deadline = time.monotonic() + wait_seconds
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
        result=reports.joined(results, failures) if results or not states else None,
        share=sum(state.share for state in states.values()) / len(states),
        is_done=all(state.is_done for state in states.values()),
    )
