"""The row of headline figures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dashboard.display.figures import or_unknown
from flowcontrol import words
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.diagnosis.goals import LOST, MEASURES
from flowcontrol.history.service import Mean, Service

# A smaller move is what traffic does anyway.
_MARKED_FACTOR = 1.5
_MARKED_SHARE_LOST = 0.01
_MARKED_FALL_OF_HITS = 0.15


@dataclass(frozen=True, slots=True)
class Tile:
    term: str
    label: str
    now: str
    baseline: str
    """Empty if it is not known."""
    is_worse: bool
    goal: str


@dataclass(frozen=True, slots=True)
class _Kind:
    term: str
    label: str
    value: Callable[[Service], float | None]
    format: Callable[[float], str]
    is_worse: Callable[[float, float], bool] = lambda before, now: False
    measure: str = ""
    """How the names of its goals start."""
    usual: float | None = None
    """What stands in for a baseline that is not known."""


def _value(mean: Mean | None) -> float | None:
    return mean.value if mean else None


def _is_slower(before: float, now: float) -> bool:
    return now >= _MARKED_FACTOR * before


_KINDS = (
    _Kind("requests", "Requests", lambda each: each.per_second, words.rate),
    _Kind(
        "share lost",
        "Errors",
        lambda each: each.last_minute.lost_share,
        MEASURES[LOST].format,
        lambda before, now: now >= before + _MARKED_SHARE_LOST,
        LOST,
        usual=0,
    ),
    _Kind(
        "mean first token", "Time to first token", lambda e: _value(e.first_token), words.duration, _is_slower, "ttft"
    ),
    _Kind("token gap", "Inter-token latency", lambda each: _value(each.token_gap), words.duration, _is_slower, "itl"),
    _Kind("output tokens", "Output tokens", lambda each: each.output_per_second, words.rate),
    _Kind(
        "cache hits",
        "Cache hits",
        lambda each: _value(each.cache_hits),
        words.share,
        lambda before, now: now <= before - _MARKED_FALL_OF_HITS,
    ),
)


def tiles(now: Service, baseline: Service | None, pools: Sequence[Assessment]) -> list[Tile]:
    found = []
    for kind in _KINDS:
        value, before = kind.value(now), kind.value(baseline) if baseline else None
        usual = kind.usual if before is None else before
        is_worse = value is not None and usual is not None and kind.is_worse(usual, value)
        goal = _goal(pools[0], kind.measure) if len(pools) == 1 and kind.measure else ""
        then = "" if before is None else kind.format(before)
        found.append(Tile(kind.term, kind.label, or_unknown(kind.format, value), then, is_worse, goal))
    return found


def context(
    now: Service, baseline: Service | None, baseline_at: float, pools: Sequence[Assessment]
) -> dict[str, object]:
    """What parts/figures.html needs."""
    row = tiles(now, baseline, pools)
    has_baseline = any(tile.baseline for tile in row)
    return {"tiles": row, "baseline_at": baseline_at if has_baseline else None, "problem": now.problem}


def _goal(pool: Assessment, measure: str) -> str:
    """One that is missed, or else that of the highest band."""
    missed = [miss.goal for miss in pool.why.misses]
    own = [goal for goal in pool.goals.goals if goal.measure.startswith(measure)]
    if not own:
        return ""
    goal = max(own, key=lambda each: (each in missed, each.priority))
    name = next((band.name for band in pool.status.setup.bands if band.priority == goal.priority), goal.priority)
    return f"{'missed goal' if goal in missed else 'goal'} of {name}: {goal.text}"
