"""The time as of which each pool is assessed, while a large fleet is read once for each scrape."""

from collections.abc import Iterable

from flowcontrol.prometheus.polls import Round
from pools.facts import PoolKey


class JudgingTimes:
    """Between two rounds, samples age only because nobody has asked. So a pool is judged as of its last read."""

    def __init__(self) -> None:
        self.round: Round | None = None
        """None if there are no rounds, or the next is overdue. Every pool is then judged as of now."""
        self._ahead: dict[PoolKey, float] = {}
        self._earliest = 0.0
        """A round that ends late must not take a pool back to a time at which its samples were still current."""

    def note(self, latest: Round | None, now: float) -> bool:
        """Returns whether a round has ended, or rounds have ceased. That bears on every pool."""
        current = latest if latest and now <= latest.next_by else None
        if current is None:
            self._earliest = now
        if current == self.round:
            return False
        self.round = current
        self._ahead = {key: at for key, at in self._ahead.items() if current and at > current.at}
        return True

    def bring_up(self, keys: Iterable[PoolKey], now: float) -> None:
        """For pools of which something is known that is newer than the round."""
        if self.round:
            self._ahead.update(dict.fromkeys(keys, now))

    def as_of(self, key: PoolKey, now: float) -> float:
        return max(self._earliest, self._ahead.get(key, self.round.at)) if self.round else now
