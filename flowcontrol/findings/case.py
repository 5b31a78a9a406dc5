"""What the rules are given, with the derived figures that several of them share."""

import math
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

from flowcontrol import words
from flowcontrol.config import units
from flowcontrol.config.detectors import Utilization
from flowcontrol.findings.model import Severity
from flowcontrol.readings import counters
from flowcontrol.readings.pool import Readings, Samples
from flowcontrol.status import BandStatus, Status
from pools.endpoints import ROLE_LABEL
from pools.facts import ModelPod

LOSS_MEMORY_SECONDS = 90
_STAGES = {
    "prefill": {"prefill", "encode-prefill", "prefill-decode", "both", "encode-prefill-decode"},
    "decode": {"", "decode", "prefill-decode", "both", "encode-prefill-decode"},
}


class Case:
    def __init__(self, status: Status, readings: Readings) -> None:
        self.status = status
        self.readings = readings
        self.facts = status.facts
        self.setup = status.setup
        self.at = readings.at
        self._queues: dict[int | None, Samples] = {}

    def happened(self, time: float | None) -> bool:
        """Today's objects say nothing about a time before their last change."""
        return not self.status.standing_in or time is None or time <= self.at

    @property
    def top_priority(self) -> int:
        return max(self.setup.priorities or [0, *(each.priority or 0 for each in self.setup.binding.bound)])

    def harm_to(self, priorities: Iterable[int | None]) -> Severity:
        return "critical" if self.top_priority in priorities else "warning"

    @property
    def is_serving(self) -> bool:
        return self.status.last_minute.dispatched > 0

    @cached_property
    def recent_losses(self) -> set[str]:
        """The outcomes by which any request was lost. It spares a healthy pool the rules about losses."""
        counts = self.readings.traffic(LOSS_MEMORY_SECONDS).counts
        return {outcome for band in counts.values() for outcome in band} - {counters.DISPATCHED}

    @property
    def top_band_suffers(self) -> bool:
        """Its requests are being lost after a wait, or wait while nothing leaves."""
        lost = self.status.last_minute.of(self.top_priority, (counters.EXPIRED, counters.GAVE_UP))
        if not self.status.bands or not self.status.bands[0].queued:
            return False
        recent = self.readings.traffic(25)
        return lost >= 2 or bool(recent.seconds and not recent.dispatched)

    def queue(self, priority: int | None = None) -> Samples:
        if priority not in self._queues:
            self._queues[priority] = self.readings.queue_samples(priority)
        return self._queues[priority]

    def queue_growth(self, priority: int | None = None) -> float:
        """Requests a second over the last minute."""
        recent = [sample for sample in self.queue(priority) if sample[0] >= self.at - 65]
        return (recent[-1][1] - recent[0][1]) / (recent[-1][0] - recent[0][0]) if len(recent) > 1 else 0.0

    @cached_property
    def had_queue(self) -> bool:
        """A cheap test that spares a quiet pool the rules about queues."""
        columns = (values for epp in self.readings.serving for values in epp.table("queue").columns.values())
        return self.readings.scraped and any(value > 0 for values in columns for value in values[-14:])

    @property
    def waiting_bands(self) -> list[BandStatus]:
        return [band for band in self.status.bands if band.queued]

    @property
    def utilization(self) -> Utilization | None:
        return self.setup.detector.utilization if self.setup.detector else None

    @cached_property
    def slow_refresh(self) -> float | None:
        """The EPP's polling interval, if readings go stale between two polls."""
        written = self.setup.replica.flags.get("refresh-metrics-interval") if self.setup.replica else None
        try:
            seconds = units.duration(written) if written else 0.05
        except ValueError:
            return None
        return seconds if self.utilization and seconds > self.utilization.metrics_staleness_threshold else None

    @cached_property
    def unreachable(self) -> Sequence[tuple[float, float, float]]:
        """Time, endpoints that the EPP cannot scrape, and all its endpoints. The stale gauge can miss some."""
        table = self.readings.table("pool")
        absent = [math.nan] * len(table.times)
        ready, known, stale = (next((v for _, v in table.series(name)), absent) for name in ("ready", "known", "stale"))
        counted = self.status.endpoints or 0
        rows = []
        for time, fresh, listed, flagged in zip(table.times, ready, known, stale, strict=True):
            # With no series per endpoint, only the pods can tell an unreachable pool from an empty one.
            total = listed if listed > 0 else fresh if fresh > 0 else counted if known is absent or fresh != 0 else 0
            rows.append((time, max(total - fresh if total > fresh else 0, flagged if flagged > 0 else 0), total))
        return rows

    @cached_property
    def load_samples(self) -> Samples:
        """Saturation less what unreachable endpoints add. NaN where it says nothing about load."""
        samples = self.readings.samples if self.readings.fresh else ()
        if self.slow_refresh or self.status.endpoints == 0:
            return ()
        if not any(stale or not total for _, stale, total in self.unreachable):
            return samples
        as_full = self.utilization.staleness_policy == "saturated" if self.utilization else self.setup.detector is None
        table, corrected = self.readings.table("pool"), []
        for time, value in samples:
            # The ready gauge lags saturation by a scrape, so the next row counts too.
            index = max(0, table.index_at(time))
            _, stale, total = max(self.unreachable[index : index + 2], key=lambda row: (not row[2], row[1]))
            if time < table.times[0] - 1:
                corrected.append((time, value))  # A former pod's sample.
                continue
            stale = stale if as_full else 0
            if stale and self.hot_stage:
                total = sum(pod.endpoints for pod in self.pods_in(self.hot_stage)) or total
            corrected.append((time, (value * total - stale) / (total - stale) if total > stale else math.nan))
        return corrected

    @property
    def hot_stage(self) -> str | None:
        """The stage that sets the saturation, if the two differ."""
        stages = self.status.stages
        if len(stages) < 2 or max(stages.values()) - min(stages.values()) < 0.1:
            return None
        return max(stages, key=lambda stage: stages[stage])

    def pods_in(self, stage: str | None) -> list[ModelPod]:
        return [pod for pod in self.facts.pods or () if stage not in _STAGES or pod.role in _STAGES[stage]]

    def workload(self, stage: str | None = None) -> str | None:
        owners = Counter(pod.workload for pod in self.pods_in(stage) if pod.workload)
        return owners.most_common(1)[0][0] if owners else None

    def kubectl(self, *arguments: str) -> str:
        return shlex.join(["kubectl", "-n", self.facts.namespace, *arguments])

    @property
    def list_pods(self) -> str:
        return self.kubectl("get", "pods", "-o", "wide", "-l", str(self.facts.selector))

    def list_pods_in(self, stage: str | None) -> str:
        return f"{self.list_pods},{ROLE_LABEL}={stage}" if stage == "prefill" else self.list_pods

    @property
    def edit_config(self) -> str:
        source, replica = self.setup.source, self.setup.replica
        if source.configmap:
            return self.kubectl("edit", "configmap", source.configmap)
        return self.kubectl("edit", replica.workload) if replica and replica.workload else ""

    @property
    def restart_epp(self) -> str:
        replica = self.setup.replica
        if replica is None:
            return ""
        if replica.workload.startswith(("deployment/", "statefulset/")):
            return self.kubectl("rollout", "restart", replica.workload)
        return self.kubectl("delete", "pod", replica.name)

    @property
    def restart_caution(self) -> str:
        if queued := sum(band.queued or 0 for band in self.status.bands):
            return f"This needs an EPP restart, which drops the {words.count(queued, 'request')} now queued."
        return "This needs an EPP restart, which drops any requests that are queued by then."
