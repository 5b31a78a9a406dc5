"""Makes the parts of one serving process, joins them, and starts and stops them. No part knows this module."""

import asyncio
import logging
import math
import threading
import time
from collections import Counter

from dashboard.access.admission import Admission, RbacAdmission
from dashboard.access.reader import Reader, Shared
from dashboard.access.rights import AllRights
from dashboard.live.cluster import LiveCluster
from dashboard.live.consumers import Sockets
from dashboard.live.hub import Hub
from dashboard.monitoring.diagnoses import Diagnoses
from dashboard.monitoring.exposition import Vitals
from dashboard.options import ServeOptions
from dashboard.quota import Quota
from dashboard.record import database
from dashboard.record.recorder import Recorder
from dashboard.review.keeper import Keeper
from dashboard.sources import connect
from dashboard.sources.notices import LatestFleet
from dashboard.whatif.runner import Forecasts
from flowcontrol.clock import Clock
from flowcontrol.prometheus import schedule
from pools.cluster import Loop
from pools.facts import PoolKey
from pools.health import Health

# Once one cluster has been read, a slow one keeps Poolwatch from being ready for no longer than this.
_STRAGGLER_SECONDS = 5

logger = logging.getLogger(__name__)

# A loop that dies at once must not spin, nor flood the log.
_RESTART_SECONDS = 2


class Runtime:
    """The parts of one serving process. Data flows one way through them:

    each cluster's watches and poller -> collector -> publisher -> recorder, and notices -> hub and readers

    Two hints go back: a collector asks the hub which pools are open, and the recorder, on connecting, leaves in
    the collector's inbox what the running EPPs were known to have loaded, and which findings were open.
    """

    recorder: Recorder | None = None

    def __init__(self, options: ServeOptions, clock: Clock = time) -> None:
        self.options = options
        self._clock = clock
        self._supervisor = Supervisor()
        self._diagnoses = Diagnoses(clock)
        self._pushing: asyncio.Task[None] | None = None
        self._socket_quota = Quota("open page", options.max_sockets, options.max_sockets_per_user)
        self._forecasts = Forecasts(options.max_forecasts, options.max_forecasts_per_user, clock)
        self._ready_at = math.inf

        opened = connect.open_sources(options)
        shares = schedule.shares([each.prometheus_identity for each in opened])
        self.clusters = [
            LiveCluster(each, options.interval, share, self._watched, self._database, clock)
            for each, share in zip(opened, shares, strict=True)
        ]
        self._latest = LatestFleet([cluster.latest for cluster in self.clusters]).latest
        self.hub = Hub(self._latest, self.clusters[0].source.now, clock)
        for cluster in self.clusters:
            cluster.publisher.subscribe(self.hub.wake)
        if recorded := [cluster.recorded for cluster in self.clusters if cluster.recorded]:
            self.recorder = Recorder(recorded, options.retention_days, clock, options.retention_mib)
        shared = [Shared(cluster.source, cluster.latest, clock) for cluster in self.clusters]
        self._keepers = {each.source.name: self._keeper(each) for each in shared if each.source.pieces}
        is_checked = options.auth in ("token", "proxy")
        self._admission = RbacAdmission(shared, options, clock) if is_checked else Admission(shared)

    def _keeper(self, shared: Shared) -> Keeper:
        def is_ours() -> bool:
            lock, pieces = self.recorder and self.recorder.lock, shared.source.pieces
            return bool(lock and pieces and lock.held and pieces.source in lock.sources)

        return Keeper(lambda: Reader(shared, None, AllRights()), is_ours, self._clock)

    def scope(self) -> dict[str, object]:
        """What is added to the scope of every connection, for the middleware, the sockets and the probes."""
        return {
            "admission": self._admission,
            "diagnoses": self._diagnoses,
            "forecasts": self._forecasts,
            "retention_days": self.options.retention_days if self.recorder else None,
            "sockets": Sockets(self._admission, self.hub, self._socket_quota, self._clock),
            "vitals": self._vitals,
        }

    async def start(self) -> None:
        self._pushing = asyncio.create_task(self.hub.run())
        for cluster in self.clusters:
            for name, loop in cluster.loops().items():
                self._supervisor.start(name, loop)
        if self.recorder:
            await asyncio.to_thread(self.recorder.prepare)
            self._supervisor.start("recorder", self.recorder.run)
            for name, keeper in self._keepers.items():
                self._supervisor.start(f"keeper of {name}" if name else "keeper", keeper.run)
        else:
            # With a recording, the database holds only saved scenarios.
            await asyncio.to_thread(database.prepare_if_possible)

    def stop(self) -> None:
        logger.info("Poolwatch is stopping")
        self._supervisor.stop()
        if self._pushing:
            self._pushing.cancel()

    def _watched(self) -> frozenset[PoolKey]:
        return self.hub.watched()

    def _is_ready(self) -> bool:
        fleet = self._latest()
        now = self._clock.monotonic()
        if any(not snapshot.cluster_unread for snapshot in fleet.snapshots):
            self._ready_at = min(self._ready_at, now + _STRAGGLER_SECONDS)
        return fleet.ready or now >= self._ready_at

    def _database(self) -> Health | None:
        return self.recorder.health if self.recorder else None

    def _vitals(self) -> Vitals:
        return Vitals(
            ready=self._is_ready(),
            loops_down=frozenset(self._supervisor.down),
            restarts=self._supervisor.restarts.total(),
            open_sockets=self._socket_quota.used,
            rendered_views=len(self.hub.feeds),
            running_forecasts=self._forecasts.quota.used,
            database=self._database(),
            is_recorder=self.recorder is not None and self.recorder.lock.held,
        )


class Supervisor:
    """Gives each loop a thread, and counts how often each has died."""

    def __init__(self) -> None:
        self.restarts: Counter[str] = Counter()
        self.down: set[str] = set()
        """Loops that have died and wait for their restart."""
        self._stop = threading.Event()

    def start(self, name: str, loop: Loop) -> None:
        # Daemon threads, so that one stuck in a read cannot hold up shutdown.
        threading.Thread(target=self._keep_running, args=(name, loop), name=name, daemon=True).start()

    def stop(self) -> None:
        self._stop.set()

    def _keep_running(self, name: str, loop: Loop) -> None:
        while not self._stop.is_set():
            try:
                loop(self._stop)
            except Exception:
                logger.exception("The background task %r died and will restart", name)
                self.restarts[name] += 1
                self.down.add(name)
                self._stop.wait(_RESTART_SECONDS)
                self.down.discard(name)
