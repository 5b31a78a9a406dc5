"""How fast each goal's error budget is being spent. Alert rules add these rates up over their own windows."""

import contextlib
from collections.abc import Iterator
from functools import partial

from dashboard import times
from dashboard.access.reader import Reader
from dashboard.access.rights import Visibility
from dashboard.access.viewer import Viewer
from dashboard.jobs import Progress
from dashboard.review import goal_scan
from dashboard.review.goal_scan import GoalReport
from dashboard.snapshot import Fleet
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.review.attainment import Attainment
from flowcontrol.spans import Span
from pools.errors import Unavailable

SECONDS = 300
"""The rates are over this long."""
# A scrape must not time out for the sake of these. If they take longer, the next scrape gets them.
_WAIT_SECONDS = 1


def lately(viewer: Viewer, fleet: Fleet) -> list[tuple[Assessment, Attainment]]:
    """The recent attainment of each goal that could be measured, with its pool."""
    by_cluster, _ = viewer.each(lambda reader: list(_of_cluster(reader, viewer.visibilities[reader.cluster], fleet)))
    return [each for found in by_cluster.values() for each in found]


def _of_cluster(reader: Reader, visibility: Visibility, fleet: Fleet) -> Iterator[tuple[Assessment, Attainment]]:
    """The attainments in one cluster. One with no goals costs no query."""
    snapshot = fleet.clusters[reader.cluster]
    if not any(pool.goals.goals for pool in snapshot.pools.values()):
        return
    with contextlib.suppress(Unavailable):
        state = reader.in_background("budgets", partial(_work, reader), visibility, _WAIT_SECONDS)
        for key, measured in state.result.pools.items() if state.result else ():
            if pool := snapshot.pools.get(key):
                yield from ((pool, each) for band in measured.bands for each in band.goals if each.requests)


def _work(reader: Reader, progress: Progress[GoalReport]) -> GoalReport:
    end = times.shared_now(reader.now())
    with_goals = [pool for pool in reader.snapshot().pools.values() if pool.goals.goals]
    return goal_scan.run(reader.scan(), with_goals, Span(end - SECONDS, end), progress)
