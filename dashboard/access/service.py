"""What callers get of some pools, now and at their baseline. The fleet's page and a pool's share it."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from dashboard import times
from dashboard.access.reader import Reader
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.history import service
from flowcontrol.history.service import Service
from flowcontrol.measures.counters import MINUTE
from flowcontrol.prometheus.promql import RATE_SECONDS
from flowcontrol.spans import HOUR

MOST_POOLS = 200
"""Beyond these, the engines' series are too many to read for one row of figures."""
# A baseline that stands still for a while is read once.
_BASELINE_ROUNDING_SECONDS = 300


class Compared(NamedTuple):
    now: Service
    baseline: Service | None
    baseline_at: float


def compared(reader: Reader, pools: Sequence[Assessment], asked: float | None) -> Compared:
    at = asked or times.shared_now(reader.now())
    then = _baseline_time(reader, pools, at)
    if not 0 < len(pools) <= MOST_POOLS:
        return Compared(service.counted(pools), None, then)
    facts = [pool.facts for pool in pools]
    now = service.now(reader.read, pools, at)
    if then > at - MINUTE:
        return Compared(now, None, then)
    key = "baseline", tuple(each.key for each in facts), then
    read = partial(service.earlier, reader.read, facts, then)
    return Compared(now, reader.scan().kept(key, read, until=then, is_whole=lambda found: not found.problem), then)


def _baseline_time(reader: Reader, pools: Sequence[Assessment], at: float) -> float:
    """Before a pool got worse, or else an hour ago."""
    calm = pools[0].why.calm if len(pools) == 1 else None
    if calm:
        return calm.end - calm.end % times.SHARED_SECONDS
    earliest = max((reader.earliest_of(pool.facts.key) for pool in pools[:MOST_POOLS]), default=0)
    return max(at - HOUR - at % _BASELINE_ROUNDING_SECONDS, times.shared_now(earliest) + RATE_SECONDS)
