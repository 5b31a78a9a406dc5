"""Decides when to record, and on which replica. It has its own thread, so a sick database holds up no page."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from dashboard.snapshot import Snapshot
from dashboard.storage import archive, checkup, damage, database, lapse, space, sweeping
from dashboard.storage.ledger import Ledger
from dashboard.storage.provenance import Provenance
from flowcontrol.clock import Clock
from pools.facts import PoolFacts
from pools.health import Health

# A change is on record, and dated, within this long.
_PAUSE_SECONDS = 0.5
# Each retry checks the migrations, which is too much to do twice a second.
_RETRY_SECONDS = 3
# The record may pass its size limit by what is written in this long.
_SWEEP_SECONDS = 300
# A long sweep goes on in the next step, so that changes are still dated well.
_SWEEP_STEP_SECONDS = 0.25
# Writes to a damaged file can succeed for a long time, so it is read through this often...
_INSPECT_SECONDS = 20
# ...unless it is so large that this would take more than this share of the time.
_INSPECT_SHARE = 0.01

logger = logging.getLogger(__name__)


class Recorded(NamedTuple):
    """One cluster, as the recorder sees it."""

    latest: Callable[[], Snapshot]
    provenance: Callable[[], Provenance]
    recall: Callable[[list[PoolFacts]], None]
    """It is handed the last recorded facts on each connection."""


class Recorder:
    """Writes each cluster's changes to the database, if this replica holds the recorder's lock for it."""

    def __init__(
        self,
        clusters: Sequence[Recorded],
        retention_days: float,
        clock: Clock = time,
        retention_mib: float | None = None,
    ) -> None:
        self.health = Health()
        self.lock = database.RecorderLock()
        self._clusters = clusters
        self._retention = sweeping.Retention(retention_days * 86_400, retention_mib and retention_mib * 2**20)
        self._clock = clock
        self._ledgers: dict[str, Ledger] = {}
        self._recorded_at = 0.0
        self._swept_at = 0.0
        self._sweep: Iterator[None] | None = None
        self._inspect_at = 0.0

    def prepare(self) -> None:
        """Creates or migrates the database. A failure shows in `health`, and the next step tries again."""
        try:
            self._connect()
            self.health = _working()
        except checkup.FAILURES as error:
            self._fail(error)

    def _connect(self) -> None:
        if space.is_nearly_full():
            # A migration or a trial write could take the last of the room that a sweep needs.
            self._make_room()
        database.prepare()
        damage.forget()
        for cluster in self._clusters:
            cluster.recall(archive.latest_facts(cluster.provenance()))
        self._inspect()

    @property
    def _is_connected(self) -> bool:
        return self.health.state in ("ok", "partial")

    def run(self, stop: threading.Event) -> None:
        try:
            while not stop.wait(_PAUSE_SECONDS if self._is_connected else _RETRY_SECONDS):
                self.step()
        finally:
            self.lock.release()

    def step(self) -> None:
        """Records the latest snapshots. After a failure, the database counts as well only once all of this works."""
        try:
            if not self._is_connected:
                self._connect()
            self._inspect_if_due()
            began = self._clock.time()
            for cluster in self._clusters:
                self.record(cluster.provenance(), cluster.latest(), self._clock.time())
        except checkup.FAILURES as error:
            self._fail(error)
            if checkup.may_lack_room(error):
                self._make_room()
            return
        self._recorded_at = began
        lapse.end()
        if self.health.state == "down":
            logger.warning("The database takes writes again")
        self.health = _working()

    def _inspect_if_due(self) -> None:
        if self._clock.monotonic() >= self._inspect_at:
            self._inspect()

    def _inspect(self) -> None:
        began = self._clock.monotonic()
        checkup.check_file()
        if not self.lock.held:
            # Only the recorder learns from its own writes.
            checkup.try_writing()
        spent = self._clock.monotonic() - began
        self._inspect_at = began + max(_INSPECT_SECONDS, spent / _INSPECT_SHARE)

    def record(self, provenance: Provenance, snapshot: Snapshot, now: float) -> None:
        # A pool that is missing from an unread cluster has not ended.
        if not snapshot.ready or snapshot.sources.kubernetes.state not in ("ok", "partial"):
            return
        current = self._current_ledger(provenance, now)
        if current is None:
            return
        current.write(snapshot, now)
        self._sweep_if_due(now)

    def _sweep_if_due(self, now: float) -> None:
        """A sweep counts as done only once it has run to its end."""
        if now - self._swept_at <= _SWEEP_SECONDS:
            return
        self._sweep = self._sweep or sweeping.sweep(now, self._retention)
        pause_at = self._clock.monotonic() + _SWEEP_STEP_SECONDS
        for _ in self._sweep:
            if self._clock.monotonic() > pause_at:
                return
        self._sweep = None
        self._swept_at = now
        space.keep_reserve()

    def _make_room(self) -> None:
        """Sweeps though nothing can be recorded or migrated. Any replica may, as it deletes only what is due."""
        # The writes around it report what is wrong, and the next step tries again.
        with contextlib.suppress(*checkup.FAILURES):
            if database.exists():
                for _ in sweeping.sweep(self._clock.time(), self._retention):
                    pass

    def _current_ledger(self, provenance: Provenance, now: float) -> Ledger | None:
        """None if another replica is the recorder."""
        if provenance.source not in self.lock.sources:
            # The rows may have changed since this replica last held the lock.
            self._ledgers.pop(provenance.cluster, None)
            if not self.lock.try_acquire(provenance.source):
                return None
        current = self._ledgers.get(provenance.cluster)
        if current is None or not current.carries_on(provenance.source, now):
            current = self._ledgers[provenance.cluster] = Ledger(provenance, now)
        return current

    def _fail(self, error: Exception) -> None:
        lapse.begin(self._recorded_at)
        self.lock.release()
        self._sweep = None
        # The reserve may be given up now, and the next sweep puts it back.
        self._swept_at = 0.0
        if self.health.state != "down":
            logger.warning("The database cannot be used; live pages go on, but recording fails: %s", error)
        self.health = checkup.health_after(error, self.health.since or self._clock.time())


def _working() -> Health:
    skipped = damage.summary()
    return Health("partial", skipped, step=damage.STEP) if skipped else Health("ok")
