"""The rows of the latency tables: each band's way to its first token, and each pod's speed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from flowcontrol.diagnosis.status import BandStatus
from flowcontrol.history.latency import figures
from flowcontrol.history.latency.figures import BandTimes, EngineTimes
from flowcontrol.history.latency.series import Instant, Server
from flowcontrol.history.latency.timers import Timing
from flowcontrol.history.pods import mark_outliers
from flowcontrol.measures.outcomes import highest_first
from pools.facts import ModelPod

# To stand out, a pod's mean must differ from its peers' by this many seconds: less is not felt.
_LEAST_DIFFERENCE = {"queue": 0.25, "prefill": 0.05, "token_gap": 0.005}
_UNTIMED = BandTimes(Timing(), Timing(), Timing(), None)


@dataclass(frozen=True, slots=True)
class BandRow:
    priority: int | None
    times: BandTimes
    stages: tuple[float | None, float | None, float | None]
    """Mean seconds in the EPP's queue, in the engine's, and in prefill. The last two are those of all bands."""

    @property
    def total(self) -> float | None:
        """The sum of the stages; None unless every one is known."""
        known = [seconds for seconds in self.stages if seconds is not None]
        return sum(known) if len(known) == len(self.stages) else None


@dataclass(frozen=True, slots=True)
class PodRow:
    name: str
    role: str
    times: EngineTimes
    outliers: dict[str, str] = field(default_factory=dict)

    @property
    def figures(self) -> dict[str, float]:
        """The means by which it is compared with its peers."""
        means = {"queue": self.times.queue, "prefill": self.times.prefill, "token_gap": self.times.token_gap.mean}
        return {name: seconds for name, seconds in means.items() if seconds is not None}


def bands(
    instant: Instant, priorities: Sequence[int], ladder: Sequence[BandStatus] = (), *, has_queue: bool
) -> list[BandRow]:
    """The given bands and any others that were timed, highest first. Without flow control, the EPP has no queue."""
    timed = figures.of_bands(instant)
    engines = figures.of_pool(instant)
    for band in ladder:
        timed[band.priority] = _with_means_of(band, timed.get(band.priority, _UNTIMED))
    rows = []
    for priority in highest_first({*priorities, *timed}):
        times = timed.get(priority, _UNTIMED)
        # The engines' means say nothing of a band that sent them no request.
        was_served = times.wait.mean is not None or (not has_queue and times.duration.mean is not None)
        wait = times.wait.mean if has_queue else 0.0
        stages = (wait, engines.queue, engines.prefill) if was_served else (None, None, None)
        rows.append(BandRow(priority, times, stages))
    return rows


def _with_means_of(band: BandStatus, times: BandTimes) -> BandTimes:
    """The ladder's means stand for the table's own, which may be of a neighbouring scrape."""

    def of_the_ladder(timing: Timing, mean: float | None) -> Timing:
        return timing if mean is None or timing.mean is None else replace(timing, mean=mean)

    return replace(
        times,
        wait=of_the_ladder(times.wait, band.wait_mean),
        first_token=of_the_ladder(times.first_token, band.ttft_mean),
        duration=of_the_ladder(times.duration, band.latency_mean),
        chunk_gap=of_the_ladder(times.chunk_gap, band.itl_mean),
    )


def pods(instant: Instant, listed: Sequence[ModelPod], token_seconds: Mapping[str, float]) -> list[PodRow]:
    """The listed pods and any others that report, slow ones first. `token_seconds` is what the findings go by."""
    servers = {pod.name: Server(pod.name, pod.role, {}) for pod in listed}
    servers |= {server.name: server for server in instant.servers}
    rows = []
    for server in servers.values():
        times = figures.of_server(server)
        if times.token_gap.mean and server.name in token_seconds:
            times = replace(times, token_gap=replace(times.token_gap, mean=token_seconds[server.name]))
        rows.append(PodRow(server.name, server.role, times))
    for role in {row.role for row in rows}:
        mark_outliers([row for row in rows if row.role == role], _LEAST_DIFFERENCE)
    return sorted(rows, key=lambda row: ("high" not in row.outliers.values(), row.role, row.name))
