"""Makes the parts of one serving process, joins them, and starts and stops them. No part knows this module."""

import asyncio
import logging
import math
import time

from dashboard.access.admission import Admission, RbacAdmission
from dashboard.access.reader import Shared
from dashboard.collecting.supervisor import Supervisor
from dashboard.forecasting.runner import Forecasts
from dashboard.member import Member
from dashboard.monitoring.diagnoses import Diagnoses
from dashboard.monitoring.vitals import Vitals
from dashboard.options import ServeOptions
from dashboard.push.consumers import Sockets
from dashboard.push.hub import Hub
from dashboard.quota import Quota
from dashboard.sources import connect
from dashboard.sources.notices import FleetBoard
from dashboard.storage import database
from dashboard.storage.recorder import Recorder
from flowcontrol.clock import Clock
from flowcontrol.prometheus import schedule
from pools.facts import PoolKey
from pools.health import Health

# Once one cluster has been read, a slow one keeps Poolwatch from being ready for no longer than this.
_STRAGGLER_SECONDS = 5

logger = logging.getLogger(__name__)


class Runtime:
    """The parts of one serving process. Data flows one way through them:

    each cluster's watches and poller -> collector -> publisher -> recorder, and noticeboard -> hub and readers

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
        self.members = [
            Member(each, options.interval, share, self._watched, self._database, clock)
            for each, share in zip(opened, shares, strict=True)
        ]
        self._latest = FleetBoard([member.latest for member in self.members]).latest
        self.hub = Hub(self._latest, self.members[0].source.now, clock)
        for member in self.members:
            member.publisher.subscribe(self.hub.wake)
        if recorded := [member.recorded for member in self.members if member.recorded]:
            self.recorder = Recorder(recorded, options.retention_days, clock, options.retention_mib)
        clusters = [Shared(member.source, member.latest, clock) for member in self.members]
        is_checked = options.auth in ("token", "proxy")
        self._admission = RbacAdmission(clusters, options, clock) if is_checked else Admission(clusters)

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
        for member in self.members:
            for name, loop in member.loops().items():
                self._supervisor.start(name, loop)
        if self.recorder:
            await asyncio.to_thread(self.recorder.prepare)
            self._supervisor.start("recorder", self.recorder.run)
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
