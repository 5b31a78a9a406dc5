"""Which pools need assessing."""

from collections.abc import Collection, Iterable, KeysView

from pools.facts import PoolKey

# Findings depend on the time as well as on the samples, so a pool with no news is still assessed this often.
RECHECK_SECONDS = 15
# A reading is stale only after its last moment, so the recheck comes just past it.
_JUST_AFTER_SECONDS = 0.1


class Agenda:
    """The pools that are due now, and when each of the others will be."""

    def __init__(self) -> None:
        self._due: dict[PoolKey, None] = {}
        self._recheck_at: dict[PoolKey, float] = {}

    @property
    def due(self) -> KeysView[PoolKey]:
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
