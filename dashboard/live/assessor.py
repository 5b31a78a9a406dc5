"""Keeps the latest assessment of every pool."""

from collections.abc import Mapping
from dataclasses import replace

from dashboard.live.facts import LiveFacts
from dashboard.live.samples import LiveSamples
from flowcontrol.diagnosis import memory
from flowcontrol.diagnosis.assess import Assessment, assess
from flowcontrol.diagnosis.causes import AS_USUAL, Why
from flowcontrol.diagnosis.memory import Memory
from pools.facts import PoolFacts, PoolKey

_AWAITED = Why(doubt="The pool's past is being read.")


class Assessor:
    """Assesses a pool from the live facts and samples, and from what it remembers of the pool's findings."""

    def __init__(self, facts: LiveFacts, samples: LiveSamples) -> None:
        self._facts = facts
        self._samples = samples
        self.pools: dict[PoolKey, Assessment] = {}
        # By UID, as a pool that is made again under the same name has no past.
        self._memories: dict[str, Memory] = {}
        self._whys: dict[PoolKey, Why] = {}

    def note_why(self, key: PoolKey, why: Why) -> None:
        """A cause that was known stands while the pool's past cannot be read, or its findings cannot be checked."""
        is_blind = why.is_unread or (not why.causes and key in self.pools and bool(self.pools[key].last_known))
        if not (is_blind and self._whys.get(key, AS_USUAL).causes):
            self._whys[key] = why

    def recall(self, recorded: Mapping[str, Memory]) -> None:
        """Takes in the findings that were open before Poolwatch started, by the UID of their pool."""
        for uid, earlier in recorded.items():
            self._memories[uid] = {**self._memories.get(uid, {}), **earlier}

    def assess(self, key: PoolKey, now: float) -> Assessment | None:
        """Returns None for a pool that is gone, and forgets it."""
        before = self.pools.pop(key, None)
        facts = self._facts.pools.get(key)
        if before and (facts is None or facts.uid != before.facts.uid):
            self._memories.pop(before.facts.uid, None)
            self._whys.pop(key, None)
        if facts is None:
            return None
        assessment = self._with_why(facts, now)
        earlier = self._memories.get(facts.uid, {})
        if self._samples.has_history:
            assessment, self._memories[facts.uid] = memory.continued(assessment, earlier, now)
        else:
            # Saturation alone would pass stale endpoints off as overload.
            assessment = memory.unexamined(assessment, earlier)
        self.pools[key] = assessment
        return assessment

    def _with_why(self, facts: PoolFacts, now: float) -> Assessment:
        """The cause lasts until the strain is seen to be over."""
        why = self._whys.get(facts.key, AS_USUAL)
        pool = assess(facts, self._samples.window, now, why=why)
        if why != AS_USUAL and pool.strain is None and (pool.coverage.is_clear or not why.causes):
            del self._whys[facts.key]
            return assess(facts, self._samples.window, now)
        is_awaited = pool.wants_cause and not why.causes and not why.doubt
        return replace(pool, why=_AWAITED) if is_awaited else pool
