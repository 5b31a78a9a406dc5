"""Which lost requests are those for which the scheduler found no endpoint.

With flow control off the EPP gives them the same error code as those that it sheds, so only the circumstances differ.
"""

from flowcontrol.diagnosis.context import LOSS_MEMORY_SECONDS, RuleContext
from flowcontrol.diagnosis.evidence import losses
from flowcontrol.measures.outcomes import FAILED, SHED
from flowcontrol.prometheus.names import Signal

OUTCOMES = frozenset({SHED, FAILED})
"""What such a request is counted as, with flow control off and on."""

# The rate of failed picks is a mean over two minutes, so at first it is only part of the rate of errors.
_EXPLAINED_SHARE = 0.25
# Endpoints that stay below all of these are nowhere near any threshold of saturation.
_IDLE_BELOW = {Signal.ENGINE_RUNNING: 0.5, Signal.ENGINE_WAITING: 0.5, Signal.ENGINE_KV: 0.05}


def loss(pool: RuleContext) -> losses.Loss | None:
    """The requests that failed in the scheduler, though the pool has endpoints."""
    found = losses.find(pool, OUTCOMES, losses.BACKGROUND_LOSS_SHARE, lambda _: "they reached no model server")
    return found if found and pool.status.endpoints and _fails_in_scheduler(pool, found) else None


def _fails_in_scheduler(pool: RuleContext, loss: losses.Loss) -> bool:
    failed_picks = 60 * sum(pool.routing(Signal.FAILED_PICKS).values())
    if failed_picks and failed_picks >= _EXPLAINED_SHARE * loss.count:
        return True
    if pool.profiles and pool.profiles.lacks_handler:
        return True
    lately = pool.readings.traffic(LOSS_MEMORY_SECONDS)
    refused = [priority for priority in loss.priorities if lately.band(priority).count([SHED])]
    return any(not _may_be_shed(pool, priority) for priority in refused)


def _may_be_shed(pool: RuleContext, priority: int | None) -> bool:
    """Whether a band may have been shed. Only a negative priority is, and only if the EPP takes the pool for full."""
    if priority is not None and priority >= 0:
        return False
    if priority is None and not _may_have_negative_priority(pool):
        return False
    return not _was_idle_throughout(pool)


def _may_have_negative_priority(pool: RuleContext) -> bool:
    objectives = pool.facts.objectives
    if objectives is None:
        return True
    # Builds that read InferenceModels shed all but the critical ones.
    return any((each.priority or 0) < 0 or each.criticality not in (None, "Critical") for each in objectives)


def _was_idle_throughout(pool: RuleContext) -> bool:
    if not pool.reach or any(row.unread or not row.total for row in pool.reach):
        return False
    since = pool.at - LOSS_MEMORY_SECONDS
    is_idle = [
        value < bound
        for signal, bound in _IDLE_BELOW.items()
        for time, value in pool.readings.samples_of(signal)
        if time >= since
    ]
    return bool(is_idle) and all(is_idle)
