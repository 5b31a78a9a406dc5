"""Whether load holds the top band at its ceiling, which several rules need to know."""

from flowcontrol.diagnosis.context import RuleContext
from flowcontrol.diagnosis.evidence import timing
from flowcontrol.diagnosis.findings import Since

NEAR_CEILING = 0.85
"""Below this share of its ceiling, the gauge is not just dipping after a release, so no ceiling holds the band."""

# Each release makes the gauge dip below the ceiling. A queue in the top band shows that the gate was shut all the
# same, and the longer that queue, the deeper the dip that is passed over.
_CLEAR_BACKLOG = 3
_DIP_WITH_CLEAR_BACKLOG = 0.5
_DIP_WITH_ANY_QUEUE = 0.9


def top_ceiling(pool: RuleContext) -> float | None:
    return pool.status.bands[0].gate.closes_at if pool.status.bands else None


def top_limit(pool: RuleContext) -> float:
    """The top ceiling. Under an unknown policy, the saturation of a full pool."""
    ceiling = top_ceiling(pool)
    return 1.0 if ceiling is None else ceiling


def top_band_held_since(pool: RuleContext) -> Since | None:
    if not pool.status.bands:
        return None
    limit = top_limit(pool)
    if not any(load >= limit * _DIP_WITH_CLEAR_BACKLOG for _, load in timing.recent(pool.load_samples)):
        return None
    is_ceiling_known = top_ceiling(pool) is not None
    marks = [
        (time, _is_held(load, queued, limit, is_ceiling_known))
        for time, load, queued in pool.load_and_queue(pool.top_priority)
    ]
    return timing.held_or_just_begun(marks, pool.at, harm_is_seen=pool.top_band_suffers)


def _is_held(load: float, queued: float, limit: float, is_ceiling_known: bool) -> bool:
    if queued >= _CLEAR_BACKLOG:
        return load >= limit * _DIP_WITH_CLEAR_BACKLOG
    if queued > 0:
        return load >= limit * _DIP_WITH_ANY_QUEUE
    return is_ceiling_known and load >= limit
