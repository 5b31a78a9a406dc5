"""Keeps the large clusters of one process from all being read, and then assessed, at the same moment."""

import threading
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

# More of a large fleet's queries at once would slow each other until all of them time out.
_MOST_LARGE_READS = 2


def _places() -> threading.Semaphore:
    return threading.Semaphore(_MOST_LARGE_READS)


@dataclass(frozen=True, slots=True)
class Share:
    """One cluster's part in the process, and in a Prometheus that other clusters may have too."""

    lag: float = 0
    """How far into each period its turn comes, from 0 to 1."""
    large_reads: threading.Semaphore = field(default_factory=_places)
    """Held for each query about all of its pools, other than a round."""

    def last_turn(self, time: float, every_seconds: int) -> float:
        """The whole second, at or before a time, at which its turn last came."""
        offset = int(self.lag * every_seconds)
        return (time - offset) // every_seconds * every_seconds + offset


def shares(servers: Sequence[Hashable]) -> list[Share]:
    """One for each cluster, given what tells its Prometheus from those of the others."""
    places: dict[Hashable, threading.Semaphore] = defaultdict(_places)
    return [Share(index / len(servers), places[server]) for index, server in enumerate(servers)]
