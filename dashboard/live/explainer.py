"""Works out why pools got worse, in a thread of its own, since that takes queries which must not delay a tick."""

import math
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from dashboard.snapshot import Snapshot
from flowcontrol.clock import Clock
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.diagnosis.causes import Why
from flowcontrol.prometheus.budget import Asker, asking
from flowcontrol.prometheus.promql import can_name
from pools.facts import PoolKey

# The comparison is of minutes, so it changes little in less.
_REFRESH_SECONDS = 20
# A pool whose past is slow to read is read less often, and many such pools leave Prometheus some rest.
_REFRESH_FOR_EACH_SECOND_TAKEN = 30
_REST_FOR_EACH_SECOND_TAKEN = 2
_IDLE_SECONDS = 0.5
# New findings may come all at once, so after the first of these queries the rest are paced.
_QUERIES_AT_ONCE = 120
_QUERIES_A_SECOND = 3
_MOST_POOLS_TOGETHER = 40
# Pools are read together only where at least this share of their namespace's are under strain.
_LEAST_STRAINED_SHARE = 0.25


class _Asked(NamedTuple):
    about: frozenset[str]
    """The codes of the pool's findings then."""
    due: float


class Explainer:
    """Takes the pools under strain in turn, and many together. One whose findings are new goes first."""

    def __init__(
        self,
        latest: Callable[[], Snapshot],
        explain: Callable[[Sequence[Assessment], float], Iterable[Why]],
        deliver: Callable[[PoolKey, Why], None],
        clock: Clock,
    ) -> None:
        self._latest = latest
        self._explain = explain
        self._deliver = deliver
        self._clock = clock
        self._asked: dict[PoolKey, _Asked] = {}
        self._paid_up_at = -math.inf
        """When the queries so far would all have been sent, at the pace."""

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            stop.wait(self.step())

    def step(self) -> float:
        """Explains some pools, if any is due. Returns the seconds until the next step."""
        every = self._latest().pools
        strained = {key: pool for key, pool in every.items() if pool.strain}
        self._asked = {key: asked for key, asked in self._asked.items() if key in strained}
        new = [key for key, pool in strained.items() if self._is_new(key, pool)]
        began = self._clock.monotonic()
        due = sorted((asked.due, key) for key, asked in self._asked.items() if asked.due <= began)
        if not new and not due:
            return _IDLE_SECONDS
        if (early := self._paid_up_at - began - _QUERIES_AT_ONCE / _QUERIES_A_SECOND) > 0:
            return early
        keys = _together([*new, *(key for _, key in due)], strained, every)
        with asking(Asker()) as asker:
            for key, why in zip(keys, self._explain([strained[key] for key in keys], self._clock.time()), strict=True):
                self._deliver(key, why)
        self._paid_up_at = max(self._paid_up_at, began) + asker.queries / _QUERIES_A_SECOND
        took = self._clock.monotonic() - began
        wait = max(_REFRESH_SECONDS, _REFRESH_FOR_EACH_SECOND_TAKEN * took / len(keys))
        self._asked |= {key: _Asked(_codes(strained[key]), began + wait) for key in keys}
        return 0 if new else _REST_FOR_EACH_SECOND_TAKEN * took

    def _is_new(self, key: PoolKey, pool: Assessment) -> bool:
        return key not in self._asked or not _codes(pool) <= self._asked[key].about


def _together(wanted: Sequence[PoolKey], strained: Iterable[PoolKey], every: Iterable[PoolKey]) -> list[PoolKey]:
    """The first that is wanted, and whichever others cost little more to read with it."""
    troubled, whole = (Counter(key.namespace for key in keys) for keys in (strained, every))
    crowded = {name for name, count in troubled.items() if count >= _LEAST_STRAINED_SHARE * whole[name]}
    if wanted[0].namespace not in crowded:
        return [wanted[0]]
    if troubled.total() < _LEAST_STRAINED_SHARE * whole.total():
        # A query about more namespaces could not name them, and would cover the calm ones too.
        in_order = dict.fromkeys(key.namespace for key in wanted if key.namespace in crowded)
        crowded = {name for count, name in enumerate(in_order, 1) if can_name(list(in_order)[:count])}
    # Those that are not yet due come along, or each would keep a turn of its own for ever.
    return [key for key in dict.fromkeys([*wanted, *strained]) if key.namespace in crowded][:_MOST_POOLS_TOGETHER]


def _codes(pool: Assessment) -> frozenset[str]:
    return frozenset(finding.code for finding in pool.findings if finding.severity != "info")
