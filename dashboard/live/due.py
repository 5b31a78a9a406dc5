"""Which pools need assessing, and as of when."""

from collections.abc import Collection, Iterable, KeysView

from flowcontrol.prometheus.polls import Round
from pools.facts import PoolKey

# Findings depend on the time as well as on the samples, so a pool with no news is still assessed this often.
RECHECK_SECONDS = 15
# A reading is stale only after its last moment, so the recheck comes just past it.
_JUST_AFTER_SECONDS = 0.1


class DuePools:
    """The pools that are due now, and when each of the others will be."""

    def __init__(self) -> None:
        self._due: dict[PoolKey, None] = {}
        self._recheck_at: dict[PoolKey, float] = {}

    @property
    def keys(self) -> KeysView[PoolKey]:
        """The longest waiting first, so that none is passed over while there is more work than time."""
        return self._due.keys()

    def add(self, keys: Iterable[PoolKey]) -> None:
        self._due.update(dict.fromkeys(keys))

    def add_rechecks(self, now: float, only: Collection[PoolKey] | None = None) -> None:
        keys = self._recheck_at.keys() if only is None else self._recheck_at.keys() & only
        self.add(key for key in keys if self._recheck_at[key] <= now)

    def done(self, key: PoolKey, now: float, stale_at: float | None) -> None:
        """Books the pool's next check, which is sooner if its reading is about to go stale."""
        self._due.pop(key, None)
        self._recheck_at[key] = now + RECHECK_SECONDS
        if stale_at is not None and stale_at > now:
            self._recheck_at[key] = min(self._recheck_at[key], stale_at + _JUST_AFTER_SECONDS)

    def forget(self, key: PoolKey) -> None:
        self._due.pop(key, None)
        self._recheck_at.pop(key, None)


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
