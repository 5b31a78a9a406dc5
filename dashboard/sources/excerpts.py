"""The part of a capture's series that may be one pool's."""

from flowcontrol.prometheus.window import Window
from flowcontrol.readings.targets import names_pool
from pools.errors import Unavailable
from pools.facts import PoolFacts

MOST_EPP_PODS = 2000
"""The cost of a pool's charts grows with the square of its EPP pods."""


def for_pool(stored: Window, facts: PoolFacts, start: float, end: float) -> Window:
    """Raises Unavailable if the pool is past the limit."""
    # Series that lack a namespace label may be this pool's too.
    nearby = {key: target for key, target in stored.targets() if key[0] in (facts.namespace, "")}
    if sum(names_pool(target, facts.name) for target in nearby.values()) > MOST_EPP_PODS:
        raise Unavailable(f"this recording has more than the limit of {MOST_EPP_PODS:,} EPP pods for one pool")
    return stored.cut(start, end, nearby)
