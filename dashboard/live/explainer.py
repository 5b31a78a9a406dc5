"""Works out why pools got worse, in a thread of its own, since that takes queries which must not delay a tick."""

import threading
from collections.abc import Callable
from typing import NamedTuple

from dashboard.snapshot import Snapshot
from flowcontrol.clock import Clock
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.diagnosis.causes import Why
from pools.facts import PoolKey

# The comparison is of minutes, so it changes little in less.
_REFRESH_SECONDS = 20
# A pool whose past is slow to read is read less often, and many such pools leave Prometheus some rest.
_REFRESH_FOR_EACH_SECOND_TAKEN = 30
_REST_FOR_EACH_SECOND_TAKEN = 2
_IDLE_SECONDS = 0.5


class _Asked(NamedTuple):
    about: frozenset[str]
    """The codes of the pool's findings then."""
    due: float


class Explainer:
    """Takes the pools under strain in turn. One whose findings are new goes first."""

    def __init__(
        self,
        latest: Callable[[], Snapshot],
        explain: Callable[[Assessment, float], Why],
        deliver: Callable[[PoolKey, Why], None],
        clock: Clock,
    ) -> None:
        self._latest = latest
        self._explain = explain
        self._deliver = deliver
        self._clock = clock
        self._asked: dict[PoolKey, _Asked] = {}

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            stop.wait(self.step())

    def step(self) -> float:
        """Explains one pool, if any is due. Returns the seconds until the next step."""
        strained = {key: pool for key, pool in self._latest().pools.items() if pool.strain}
        self._asked = {key: asked for key, asked in self._asked.items() if key in strained}
        new = [key for key, pool in strained.items() if self._is_new(key, pool)]
        began = self._clock.monotonic()
        due = sorted((asked.due, key) for key, asked in self._asked.items() if asked.due <= began)
        if not new and not due:
            return _IDLE_SECONDS
        key = new[0] if new else due[0][1]
        self._deliver(key, self._explain(strained[key], self._clock.time()))
        took = self._clock.monotonic() - began
        wait = max(_REFRESH_SECONDS, _REFRESH_FOR_EACH_SECOND_TAKEN * took)
        self._asked[key] = _Asked(_codes(strained[key]), began + wait)
        return 0 if new else _REST_FOR_EACH_SECOND_TAKEN * took

    def _is_new(self, key: PoolKey, pool: Assessment) -> bool:
        return key not in self._asked or not _codes(pool) <= self._asked[key].about


def _codes(pool: Assessment) -> frozenset[str]:
    return frozenset(finding.code for finding in pool.findings if finding.severity != "info")
