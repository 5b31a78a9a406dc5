"""One viewer's reviews of many pools over days. Like the Reader that makes it, it leaves out what their rights hide."""

import contextlib
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

from dashboard.access.rights import Rights, Visibility
from dashboard.scans import goals
from dashboard.scans.goals import GoalReport
from dashboard.scans.incidents import IncidentReport, IncidentScan
from dashboard.scans.jobs import Jobs, State
from dashboard.scans.memo import Memo
from dashboard.scans.scan import Progress, Scan
from dashboard.snapshot import Snapshot
from dashboard.sources.base import Source
from dashboard.times import SHARED_SECONDS
from flowcontrol.assess import Assessment
from flowcontrol.clock import Clock
from flowcontrol.spans import Span
from pools.errors import BadInput, Unavailable
from pools.facts import PoolKey
from pools.reviews import User

Result = TypeVar("Result")

# A range that ends within this long of the present ends now.
_PRESENT_SECONDS = 2 * SHARED_SECONDS


class Scans:
    """What the reviews of all viewers share."""

    def __init__(self, source: Source, clock: Clock) -> None:
        self.source = source
        self.jobs = Jobs(clock)
        self.memo = Memo(clock, source.now)


@dataclass(frozen=True, slots=True)
class Choice:
    """The pools that a review is of. What is empty is not narrowed."""

    namespace: str = ""
    name: str = ""

    def key_in(self, cluster: str) -> PoolKey | None:
        return PoolKey(self.namespace, self.name, cluster) if self.namespace and self.name else None

    def covers(self, key: PoolKey) -> bool:
        return self.namespace in ("", key.namespace) and self.name in ("", key.name)


class _Viewer(Protocol):
    user: User | None
    cluster: str

    def snapshot(self, at: float | None = None, key: PoolKey | None = None) -> Snapshot: ...


class Reviewer:
    """Its reviews may block for long, so a view runs them `in_background`."""

    def __init__(self, viewer: _Viewer, rights: Rights, scans: Scans) -> None:
        self._viewer = viewer
        self._rights = rights
        self._scans = scans

    def in_background(
        self, key: Hashable, work: Callable[[Progress[Result]], Result], visibility: Visibility, wait_seconds: float
    ) -> State[Result]:
        """A result is never handed to another viewer, nor to this one after their rights have changed."""
        own_key = (key, self._viewer.user, visibility)
        return self._scans.jobs.state(own_key, work, wait_seconds)

    def scan(self) -> Scan:
        return Scan(self._scans.source, self._scans.memo)

    def pools(self, choice: Choice) -> list[Assessment]:
        """Those that exist now. Raises Unavailable while there is no telling which do."""
        present = self._present(choice)
        return [pool for key, pool in sorted(present.pools.items()) if choice.covers(key)]

    def incidents(
        self,
        choice: Choice,
        span: Span,
        progress: Progress[IncidentReport],
        around: float | None = None,
    ) -> IncidentReport:
        present = self._present(choice)
        scan = self.scan()
        key = choice.key_in(self._viewer.cluster)
        chosen = [each for each in scan.source.outlines(span, key) if choice.covers(each.facts.key)]
        visibility = self._rights.visibility(each.facts for each in chosen)
        ambiguous = {key for key, pool in present.pools.items() if pool.is_ambiguous}
        outlines = [
            replace(each, is_ambiguous=each.facts.key in ambiguous) for each in chosen if visibility.covers(each.facts)
        ]
        closing = present if span.end > scan.source.now() - _PRESENT_SECONDS else Snapshot()
        if outlines and closing is not present:
            # A capture holds single moments of its last hours only.
            with contextlib.suppress(BadInput):
                closing = self._viewer.snapshot(span.end, key)
        return IncidentScan(scan, outlines, closing, span).run(progress, around)

    def goals(self, pools: list[Assessment], span: Span, progress: Progress[GoalReport]) -> GoalReport:
        """Of some of `pools()`."""
        return goals.run(self.scan(), pools, span, progress)

    def _present(self, choice: Choice) -> Snapshot:
        present = self._viewer.snapshot()
        if not present.pools and present.is_unread(choice.namespace):
            unread = present.cluster or "Kubernetes"
            raise Unavailable(f"which pools exist is not known, because {unread} has not been read")
        return present
