"""The fleet table's columns, and the orders of its rows."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from dashboard.display import headline
from flowcontrol.diagnosis.assess import STATES, Assessment

HARM = "state"
"""The order that applies unless another is chosen."""
CLUSTER = "cluster"
"""The column that is shown only if the clusters have names."""

# The order of a PoolKey, whose own comparison is too slow for thousands of pools.
_BY_NAME = attrgetter("facts.namespace", "facts.name", "facts.cluster")


@dataclass(frozen=True, slots=True)
class Column:
    label: str
    value: Callable[[Assessment], Any]
    """What it sorts by. Pools for which that is None come last either way."""
    term: str = ""
    is_number: bool = False
    starts_highest: bool = True


def _harm(pool: Assessment) -> tuple[bool, int, float]:
    """The usual sort key. Pools in trouble that lose requests lead, as do critical ones with uncounted losses."""
    if pool.state in ("ok", "unknown"):
        return True, STATES.index(pool.state), 0
    lost = pool.status.lost_last_minute
    if lost is None and pool.state == "critical":
        lost = math.inf
    # One digit is enough to rank by, and keeps rows from trading places at every scrape.
    rounded = float(f"{lost or 0:.0e}")
    return not rounded, STATES.index(pool.state), -rounded


def _held_bands(pool: Assessment) -> tuple[int, int] | None:
    states = [band.gate.state for band in pool.status.bands]
    return (states.count("gated"), states.count("throttled")) if states and "unknown" not in states else None


def _first_token(pool: Assessment) -> float | None:
    bucket = pool.status.first_token_p95
    return bucket[0] if bucket else None


COLUMNS = {
    HARM: Column("State", _harm, starts_highest=False),
    CLUSTER: Column("Cluster", lambda pool: pool.facts.cluster, starts_highest=False),
    "pool": Column("Pool", _BY_NAME, starts_highest=False),
    "saturation": Column("Saturation, 5 min", lambda pool: pool.status.saturation, "saturation"),
    "bands": Column("Bands", _held_bands, "band"),
    "requests": Column("Requests", lambda pool: pool.status.request_rate, "requests", is_number=True),
    "queued": Column("Queued", lambda pool: pool.status.queued, "queued", is_number=True),
    "lost": Column("Lost, 1\N{NO-BREAK SPACE}min", lambda pool: pool.status.lost_last_minute, "lost", is_number=True),
    "share": Column("Share lost", lambda pool: pool.status.last_minute.lost_share, "share lost", is_number=True),
    "first-token": Column("First token p95", _first_token, "first token p95", is_number=True),
    "endpoints": Column("Endpoints", lambda pool: pool.status.endpoints, "endpoints", is_number=True),
    "policy": Column("Policy", lambda pool: headline.policy_name(pool.status), "policy", starts_highest=False),
}


def understood(sort: str) -> str:
    """A column's name, after a minus if it is to be in descending order. Anything else gives the usual order."""
    return sort if sort.removeprefix("-") in COLUMNS else HARM


def after_click(name: str, sort: str) -> str:
    """The order that a column's heading leads to from the present one."""
    is_descending = not sort.startswith("-") if sort.removeprefix("-") == name else COLUMNS[name].starts_highest
    return f"-{name}" if is_descending else name


def ordered(pools: Iterable[Assessment], sort: str) -> list[Assessment]:
    value = COLUMNS[sort.removeprefix("-")].value
    by_name = [(value(pool), pool) for pool in sorted(pools, key=_BY_NAME)]
    known = [pair for pair in by_name if pair[0] is not None]
    known.sort(key=lambda pair: pair[0], reverse=sort.startswith("-"))
    return [pool for _, pool in known] + [pool for figure, pool in by_name if figure is None]
