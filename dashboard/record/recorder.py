"""Decides when to record, and on which replica. It has its own thread, so a sick database holds up no page."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from dashboard.options import RETENTION_MIB
from dashboard.record import archive, database, faults, health, retention
from dashboard.record.faults import Stall
from dashboard.record.provenance import Provenance
from dashboard.record.revisions import GRACE_SECONDS
from dashboard.record.writer import RecordWriter
from dashboard.snapshot import Snapshot
from flowcontrol.clock import Clock
from pools.facts import PoolFacts
from pools.health import Health
from pools.server_clock import ServerTime

# A change is on record, and dated, within this long.
_PAUSE_SECONDS = 0.5
# Each retry checks the migrations, which is too much to do twice a second.
_RETRY_SECONDS = 3
# The record may pass its size limit by what is written in this long.
_SWEEP_SECONDS = 300
# A long sweep goes on in the next step, so that changes are still dated well.
_SWEEP_STEP_SECONDS = 0.25

logger = logging.getLogger(__name__)


class Recorded(NamedTuple):
    """One cluster, as the recorder sees it."""

    latest: Callable[[], Snapshot]
    provenance: Callable[[], Provenance]
    recall: Callable[[list[PoolFacts]], None]
    """It is handed the last recorded facts on each connection."""
    server_time: Callable[[], ServerTime | None] = lambda: None


class Recorder:
    """Writes each cluster's changes to the database, if this replica holds the recorder's lock for it."""

    def __init__(
        self,
        clusters: Sequence[Recorded],
        retention_days: float,
        clock: Clock = time,
        retention_mib: float = RETENTION_MIB,
    ) -> None:
        self._health = Health()
        self.lock = database.RecorderLock(clock)
        self._stall: Stall | None = None
        self._confirmations = faults.Confirmations(clock)
        self._clusters = clusters
        self._retention = retention.Retention(retention_days * 86_400, retention_mib * 2**20)
        self._clock = clock
        self._writers: dict[str, RecordWriter] = {}
        self._started_at = clock.time()
        self._recorded_at = 0.0
        self._wrote_until: dict[str, float] = {}
        """By source: the latest time that this process has given a row."""
        self._swept_at = 0.0
        self._sweep: Iterator[None] | None = None

    @property
    def health(self) -> Health:
        """Any thread may ask."""
        if not self._is_connected:
            return self._health
        if self.lock.is_expired:
            return replace(faults.RECORDER_HANGS, since=self._recorded_at or self._started_at)
        return self._stall or self._health

    def prepare(self) -> None:
        """Creates or migrates the database. A failure shows in `health`, and the next step tries again."""
        try:
            self._connect()
            self._health = _working()
        except health.FAILURES as error:
            self._fail(error)

    def _connect(self) -> None:
        database.prepare()
        faults.forget_damage()
        for cluster in self._clusters:
            cluster.recall(archive.latest_facts(cluster.provenance()))
        health.check_file()
        health.try_writing()

    @property
    def _is_connected(self) -> bool:
        return self._health.state in ("ok", "partial")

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
            self.lock.renew()
            began = self._clock.time()
            found = [self.record(each.provenance(), each.latest(), self._clock.time()) for each in self._clusters]
        except health.FAILURES as error:
            self._fail(error)
            if health.may_lack_room(error):
                self._make_room()
            return
        self._recorded_at = began
        faults.recording_resumed()
        if self._health.state == "down":
            logger.warning("The database takes writes again")
        self._health = _working()
        self._note_stall(next(filter(None, found), None), began)

    def _note_stall(self, stall: Stall | None, now: float) -> None:
        if stall and not self._stall:
            logger.warning("Recording has stopped: %s", stall.detail)
        self._stall = stall and replace(stall, since=self._stall.since if self._stall else now)

    def record(self, provenance: Provenance, snapshot: Snapshot, now: float) -> Stall | None:
        """Returns why nobody records a cluster that can be read, if so."""
        source = provenance.source
        is_ours = source in self.lock.sources
        writer = self._writers.get(provenance.cluster)
        # The rows may have changed since this replica last held the lock.
        if writer and not (is_ours and writer.carries_on(source, now)):
            writer = None
            del self._writers[provenance.cluster]
        # A pool that is missing from an unread cluster has not ended.
        if not snapshot.ready or snapshot.sources.kubernetes.state not in ("ok", "partial"):
            if is_ours and writer is None:
                # Another replica may be able to read it.
                self.lock.give_up(source)
            return None
        if not is_ours and not self.lock.try_acquire(source):
            has_stopped = self._confirmations.have_stopped(source, has_pools=bool(snapshot.pools))
            return faults.NOBODY_RECORDS if has_stopped else None
        if writer is None:
            if self._is_behind_the_record(provenance, now):
                # It would write the present over the past.
                self.lock.give_up(source)
                return faults.CLOCK_IS_BEHIND
            writer = self._writers[provenance.cluster] = RecordWriter(provenance, now)
        self._wrote_until[source] = max(now, self._wrote_until.get(source, now))
        writer.write(snapshot, now)
        self._sweep_if_due(now)
        return None

    def _sweep_if_due(self, now: float) -> None:
        """A sweep counts as done only once it has run to its end."""
        if abs(now - self._swept_at) <= _SWEEP_SECONDS:
            return
        self._sweep = self._sweep or retention.sweep(now, self._server_time(), self._retention)
        pause_at = self._clock.monotonic() + _SWEEP_STEP_SECONDS
        for _ in self._sweep:
            if self._clock.monotonic() > pause_at:
                return
        self._sweep = None
        self._swept_at = now

    def _make_room(self) -> None:
        """Sweeps though nothing can be recorded. Any replica may, as it deletes only what is due."""
        # The writes around it report what is wrong, and the next step tries again.
        with contextlib.suppress(*health.FAILURES):
            if database.exists():
                for _ in retention.sweep(self._clock.time(), self._server_time(), self._retention):
                    pass

    def _server_time(self) -> ServerTime | None:
        """The widest span that the clusters' API servers give."""
        readings = [reading for cluster in self._clusters for reading in cluster.server_time() or ()]
        return ServerTime(min(readings), max(readings)) if readings else None

    def _is_behind_the_record(self, provenance: Provenance, now: float) -> bool:
        """It first deletes what this process dated ahead, if the API server's clock takes that for the future too.

        Rows that were there before may be right, and both clocks behind, so they are kept.
        """
        server_time = self._server_time()
        if server_time is None:
            return False
        latest = max(now, server_time.latest)
        if self._wrote_until.get(provenance.source, 0) > latest + GRACE_SECONDS:
            retention.cut_off(provenance.rows(), latest)
            del self._wrote_until[provenance.source]
        return now < server_time.earliest - GRACE_SECONDS and retention.has_rows_ahead(provenance.rows(), now)

    def _fail(self, error: Exception) -> None:
        faults.recording_failed(self._recorded_at)
        self.lock.release()
        self._sweep = None
        if self._health.state != "down":
            logger.warning("The database cannot be used; live pages go on, but recording fails: %s", error)
        self._health = health.health_after(error, self._health.since or self._clock.time())


def _working() -> Health:
    skipped = faults.damage_summary()
    return Health("partial", skipped, step=faults.DAMAGE_STEP) if skipped else Health("ok")
