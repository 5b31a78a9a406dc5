"""Tells the poller how often a large fleet must be read, and which of its pools need more."""

from collections.abc import Callable, Collection, Iterable

from dashboard.snapshot import Snapshot
from flowcontrol.clock import Clock
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.prometheus.schedule import Focus, Targets
from flowcontrol.prometheus.window import GRID_SECONDS, TargetKey
from pools.facts import PoolFacts, PoolKey

# So many pools may be scraped more often than the others without setting the pace. They are read as if watched.
_MOST_HURRIED_POOLS = 4
# Where scrapes are further apart, the fleet page would otherwise show figures that are two minutes old.
_SLOWEST_PACE_SECONDS = 30
# An edit can change the EPP's bands or its build, which a scrape may take this long to show.
_AFTER_EDIT_SECONDS = 120


class FocusTracker:
    """It goes by the published snapshot, so the poller's thread may ask. `watched` gives those with an open page."""

    def __init__(
        self, latest: Callable[[], Snapshot], watched: Callable[[], Collection[PoolKey]], clock: Clock
    ) -> None:
        self._latest = latest
        self._watched = watched
        self._clock = clock
        self._facts: dict[PoolKey, PoolFacts] = {}
        self._edited_at: dict[PoolKey, float] = {}

    def focus(self) -> Focus:
        pools = self._latest().pools
        intervals = {key: seconds for key, pool in pools.items() if (seconds := pool.status.scrape_seconds) is not None}
        pace = _pace(intervals.values())
        watched = {*self._watched(), *(key for key, seconds in intervals.items() if seconds < pace)}
        self._note_edits({key: pool.facts for key, pool in pools.items()})
        return Focus(
            pace,
            watched=_epps(pools[key] for key in watched if key in pools),
            troubled=_epps(pool for key, pool in pools.items() if key in self._edited_at or _is_troubled(pool)),
        )

    def _note_edits(self, facts: dict[PoolKey, PoolFacts]) -> None:
        now = self._clock.monotonic()
        # The collector keeps the same object for facts that have not changed.
        edited = {key: now for key, before in self._facts.items() if facts.get(key) is not before}
        self._edited_at = {key: at for key, at in self._edited_at.items() if now - at < _AFTER_EDIT_SECONDS} | edited
        self._facts = facts


def _pace(intervals: Iterable[float]) -> int:
    """Whole steps of the grid, and no longer than the time between scrapes of all but the hurried pools."""
    shortest = min(sorted(intervals)[_MOST_HURRIED_POOLS:], default=GRID_SECONDS)
    return int(min(shortest, _SLOWEST_PACE_SECONDS) // GRID_SECONDS * GRID_SECONDS)


def _is_troubled(pool: Assessment) -> bool:
    """The poller sees a queue for itself, a round sooner."""
    return bool(pool.trouble or pool.strain or pool.status.lost_last_minute)


def _epps(pools: Iterable[Assessment]) -> Targets:
    targets: set[TargetKey] = set()
    for pool in pools:
        pods = [replica.name for replica in pool.facts.replicas] + [replica.name for replica in pool.status.replicas]
        if pool.is_ambiguous:
            # Its series may have no pod label.
            pods.append("")
        targets.update((pool.facts.namespace, pod) for pod in pods)
    return frozenset(targets)
