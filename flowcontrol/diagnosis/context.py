"""What the rules are given, with the derived figures that several of them share."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property
from statistics import fmean

from flowcontrol import words
from flowcontrol.diagnosis.causes import Why
from flowcontrol.diagnosis.evidence import reach, timing
from flowcontrol.diagnosis.evidence.reach import Reach
from flowcontrol.diagnosis.findings import Action, Severity, Since, Trial
from flowcontrol.diagnosis.kubectl import Kubectl
from flowcontrol.diagnosis.status import BandStatus, Status
from flowcontrol.epp.config import units
from flowcontrol.epp.config.detectors import Concurrency, Utilization
from flowcontrol.epp.setup.scheduling import Profiles, profiles_of
from flowcontrol.measures import servers
from flowcontrol.measures.epp import Samples
from flowcontrol.measures.outcomes import EXPIRED, GAVE_UP
from flowcontrol.measures.pool import Readings
from flowcontrol.measures.servers import Engine
from flowcontrol.measures.witnesses import Port
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.window import LONGEST_SCRAPE_SECONDS, Labels, Window
from pools.facts import ModelPod

LOSS_MEMORY_SECONDS = 90
"""Losses are counted over a minute, and stay reported for half a minute more, so that they do not flap."""
LONG_WAIT_SECONDS = 3.0
"""A mean wait of this long, before any work begins, breaks what interactive callers expect."""

# Less than this in each endpoint, and most of them have nothing to do.
_IDLE_REQUESTS = 0.5
_DEFAULT_REFRESH_SECONDS = 0.05
# Stages closer than this take turns to be the higher one.
_LEAST_STAGE_GAP = 0.1
# A queue that released nothing for this long, two scrapes or more, has stopped.
_STANDSTILL_SECONDS = 25
# A queue that is empty at one scrape has not gone, so severity looks this far back.
_LATELY_SECONDS = 30
# A band with little traffic has a request or two in its queue without any long wait.
_LEAST_TELLING_QUEUE = 3
# A single loss can be one impatient caller.
_LEAST_TOP_BAND_LOSSES = 2
_ROLES_OF_STAGE = {
    "prefill": {"prefill", "encode-prefill", "prefill-decode", "encode-prefill-decode"},
    "decode": {"", "decode", "prefill-decode", "encode-prefill-decode"},
}


class RuleContext:
    """One pool at one time: its objects, set-up, figures and series."""

    def __init__(self, status: Status, readings: Readings, window: Window, why: Why) -> None:
        self.why = why
        self.status = status
        self.window = window
        """It may hold other pools' series too."""
        self.readings = readings
        self.facts = status.facts
        self.setup = status.setup
        self.at = readings.at
        self.kubectl = Kubectl(self.facts, self.setup)
        self._queues: dict[int | None, Samples] = {}
        self._of_pods: dict[Signal, dict[ModelPod, float]] = {}

    def happened(self, time: float | None) -> bool:
        """Whether a change in today's objects had come about by the time in question."""
        return not self.status.standing_in or time is None or time <= self.at

    # Set-up

    @property
    def utilization(self) -> Utilization | None:
        return self.setup.detector.utilization if self.setup.detector else None

    @property
    def concurrency(self) -> Concurrency | None:
        return self.setup.detector.concurrency if self.setup.detector else None

    @property
    def profiles(self) -> Profiles | None:
        config = self.setup.valid_config
        return profiles_of(config) if config and self.setup.text else None

    @property
    def propagates_priority(self) -> bool:
        config = self.setup.valid_config
        return config is not None and config.propagates_priority

    @property
    def priority_in_engines(self) -> str:
        """A clause on what priority does for a request that waits in a model server."""
        if self.propagates_priority:
            return "priority counts only if the engine schedules by it"
        return "priority has no effect"

    @property
    def epp_flags(self) -> dict[str, str]:
        return self.setup.replica.flags if self.setup.replica else {}

    @property
    def since_epp_start(self) -> Since:
        return Since(self.setup.replica.started if self.setup.replica else None)

    @property
    def since_config_change(self) -> Since:
        return Since(self.setup.source.changed) if self.setup.source.changed else self.since_epp_start

    @property
    def restart_caution(self) -> str:
        return f"This needs {self._restart}."

    @property
    def edit_caution(self) -> str:
        """The caution for a step in which an edit of the config is only one of the ways."""
        return f"An edit of the config needs {self._restart}."

    def config_edit(self, text: str, trial: Trial | None = None) -> Action:
        return Action(text, self.kubectl.edit_config(), self.restart_caution, trial)

    @property
    def _restart(self) -> str:
        if queued := sum(band.queued or 0 for band in self.status.bands):
            return f"an EPP restart, which drops the {words.count(queued, 'request')} now queued"
        return "an EPP restart, which drops any requests that are queued by then"

    # Bands and traffic

    @property
    def all_bands(self) -> tuple[int, ...]:
        return tuple(self.setup.priorities)

    @property
    def top_priority(self) -> int:
        """The highest priority. With flow control off there are no bands, but the objectives still have priorities."""
        of_objectives = [objective.priority or 0 for objective in self.setup.binding.bound]
        return max(self.setup.priorities or [0, *of_objectives])

    @property
    def waiting_bands(self) -> list[BandStatus]:
        return [band for band in self.status.bands if band.queued]

    def band(self, priority: int | None) -> BandStatus | None:
        return next((band for band in self.status.bands if band.priority == priority), None)

    def name_bands(self, priorities: Iterable[int]) -> str:
        """Such as "bands 0 (standard) and -10 (batch)". Configs go by the number, and people by the objective."""
        names = {band.priority: f"{band.priority} ({band.name})" for band in self.setup.bands if band.objectives}
        ordered = [names.get(priority, priority) for priority in sorted(priorities, reverse=True)]
        return f"{'band' if len(ordered) == 1 else 'bands'} {words.listing(ordered)}"

    def harm_to(self, priorities: Iterable[int | None]) -> Severity:
        """The severity of a loss or a stall in these bands."""
        serves_nothing = self.status.last_minute.seconds > 0 and not self.is_serving
        return "critical" if serves_nothing or self.top_priority in priorities else "warning"

    @property
    def is_serving(self) -> bool:
        return self.status.last_minute.dispatched > 0

    @cached_property
    def recent_losses(self) -> set[str]:
        """The outcomes by which any request was lost. It spares a healthy pool the rules about losses."""
        return set(self.readings.traffic(LOSS_MEMORY_SECONDS).losses)

    @property
    def has_recovered(self) -> bool:
        """Whether every band is open, and nothing has been queued or lost for a few scrapes."""
        lately = self.readings.traffic(_LATELY_SECONDS)
        if not lately.seconds or lately.lost or not self.status.bands:
            return False
        return not self._queued_lately() and all(band.gate.state == "open" for band in self.status.bands)

    @property
    def top_band_suffers(self) -> bool:
        """Whether its requests are being lost after a wait, or wait while nothing leaves."""
        if not self.status.bands or not self.status.bands[0].queued:
            return False
        lost = self.status.last_minute.band(self.top_priority).count((EXPIRED, GAVE_UP))
        lately = self.readings.traffic(_STANDSTILL_SECONDS)
        return lost >= _LEAST_TOP_BAND_LOSSES or (lately.seconds > 0 and lately.dispatched == 0)

    @cached_property
    def top_band_waits_long(self) -> bool:
        """Whether the top band has had a queue of late, in which requests wait for long."""
        if not self.status.bands or not self.had_queue:
            return False
        top = self.status.bands[0]
        if not top.queued and not self._queued_lately(top.priority):
            return False
        if top.wait_mean is not None:
            return top.wait_mean >= LONG_WAIT_SECONDS
        # With no histogram to go by, the wait is the time that the queue takes to drain.
        if not top.queued or top.dispatch_rate is None:
            return False
        return top.queued >= max(_LEAST_TELLING_QUEUE, LONG_WAIT_SECONDS * top.dispatch_rate)

    # Queues

    @cached_property
    def had_queue(self) -> bool:
        """Whether any request has been queued of late. This cheap test spares a quiet pool the rules about queues."""
        if not self.readings.scraped:
            return False
        columns = (sizes for epp in self.readings.serving for sizes in epp.table(TableName.QUEUE).columns.values())
        return any(size > 0 for sizes in columns for size in timing.recent(sizes))

    def queue(self, priority: int | None = None) -> Samples:
        """One band's queue at each scrape, or all bands' together."""
        if priority not in self._queues:
            self._queues[priority] = self.readings.queue_samples(priority)
        return self._queues[priority]

    def _queued_lately(self, priority: int | None = None) -> bool:
        return any(size for time, size in self.queue(priority) if time > self.at - _LATELY_SECONDS)

    def load_and_queue(self, priority: int) -> list[tuple[float, float, float]]:
        """The time and load of each of `load_samples`, and one band's queue as it was last scraped by then."""
        if not self.had_queue:
            return [(time, load, 0.0) for time, load in self.load_samples]
        queue = self.queue(priority)
        table = self.readings.table(TableName.QUEUE)
        found = []
        for time, load in self.load_samples:
            row = table.index_at(time)
            found.append((time, load, queue[row][1] if row >= 0 else 0.0))
        return found

    def queue_growth(self, priority: int | None = None) -> float:
        """How fast a queue grew over the last minute, in requests a second."""
        lately = [(time, size) for time, size in self.queue(priority) if time >= self.at - LONGEST_SCRAPE_SECONDS]
        if len(lately) < 2:
            return 0.0
        first_time, first_size = lately[0]
        last_time, last_size = lately[-1]
        return (last_size - first_size) / (last_time - first_time)

    # Endpoints and their load

    @cached_property
    def engines(self) -> list[Engine]:
        """The model servers' own figures, for those that Prometheus scrapes."""
        return servers.engines(self.facts, self.window, self.at)

    @cached_property
    def token_seconds(self) -> dict[str, float]:
        """Each model server's mean time between tokens, by pod, where that is known."""
        return {pod.name: seconds for pod, seconds in self.of_pods(Signal.SERVER_TOKEN_SECONDS).items()}

    def of_pods(self, signal: Signal) -> dict[ModelPod, float]:
        """A figure that some model servers report."""
        if signal not in self._of_pods:
            self._of_pods[signal] = servers.figures(self.facts, self.window, self.at, signal) if self.engines else {}
        return self._of_pods[signal]

    @cached_property
    def ports(self) -> list[Port]:
        """How requests ended on each port of the Ready pods."""
        ready = {engine.pod.name for engine in self.engines}
        return [port for port in self.status.verdict.ports if port.pod in ready]

    @cached_property
    def load_by_engines(self) -> float | None:
        """Requests that run or wait in the pool, by the engines' own count. None unless every Ready pod has one."""
        ready = {pod.name for pod in self.facts.pods or () if pod.endpoints}
        if not ready or ready != {engine.pod.name for engine in self.engines}:
            return None
        return sum(engine.load for engine in self.engines)

    @property
    def is_idle(self) -> bool:
        """Whether the model servers are known to have next to nothing to do."""
        seen = self.status.engine
        # The engines' own figures are means over minutes, so the EPP's reading of just now comes first.
        if seen.running is not None:
            return seen.held < _IDLE_REQUESTS
        return bool(self.engines) and fmean(engine.load for engine in self.engines) < _IDLE_REQUESTS

    def routing(self, signal: Signal) -> dict[Labels, float]:
        """A signal of the routing table, summed over the serving replicas."""
        total: dict[Labels, float] = defaultdict(float)
        for epp in self.readings.serving:
            for labels, value in servers.if_current(epp.table(signal.table), self.at).row(signal).items():
                total[labels] += value
        return dict(total)

    @cached_property
    def slow_refresh(self) -> float | None:
        """The EPP's polling interval in seconds, if readings go stale between two polls."""
        written = self.epp_flags.get("refresh-metrics-interval")
        try:
            seconds = units.duration(written) if written else _DEFAULT_REFRESH_SECONDS
        except ValueError:
            return None
        if self.utilization and seconds > self.utilization.metrics_staleness_threshold:
            return seconds
        return None

    @cached_property
    def reach(self) -> list[Reach]:
        return reach.by_scrape(self.readings, self.status.endpoints or 0)

    @property
    def unread_score_full(self) -> bool:
        """Whether an endpoint that the EPP cannot read raises saturation, as it does under the default detector."""
        if self.utilization:
            return self.utilization.staleness_policy == "saturated"
        return self.setup.detector is None

    @cached_property
    def load_samples(self) -> Samples:
        """Saturation less what unread endpoints add. Empty or NaN where it says nothing about load."""
        if not self.readings.fresh or self.slow_refresh or self.status.endpoints == 0:
            return ()
        stage_pods = self.pods_in(self.hot_stage) if self.hot_stage else []
        return reach.load_only(
            self.readings.samples,
            self.reach,
            unread_score_full=self.unread_score_full,
            stage_endpoints=sum(pod.endpoints for pod in stage_pods),
        )

    @property
    def hot_stage(self) -> str | None:
        """The stage that sets the saturation, if the two differ."""
        stages = self.status.stages
        if len(stages) < 2 or max(stages.values()) - min(stages.values()) < _LEAST_STAGE_GAP:
            return None
        return max(stages, key=lambda stage: stages[stage])

    def pods_in(self, stage: str | None) -> list[ModelPod]:
        """The pods that serve a stage; with none, all of the pool's."""
        pods = self.facts.pods or ()
        if stage not in _ROLES_OF_STAGE:
            return list(pods)
        roles = _ROLES_OF_STAGE[stage] | ({"both"} if self.setup.build.counts_role_both else set())
        return [pod for pod in pods if pod.role in roles]

    def workload(self, stage: str | None = None) -> str | None:
        """The Deployment or the like that owns most of those pods."""
        owners = Counter(pod.workload for pod in self.pods_in(stage) if pod.workload)
        return owners.most_common(1)[0][0] if owners else None

    @property
    def engine_evidence(self) -> tuple[str, ...]:
        engine = self.status.engine
        if engine.running is None or engine.waiting is None or engine.kv_cache is None:
            return ()
        return (
            f"The mean endpoint runs {engine.running:.3g}, has {engine.waiting:.3g} waiting "
            f"and uses {engine.kv_cache:.0%} of its KV cache.",
        )
