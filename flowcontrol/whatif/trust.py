"""How far the panel's answers can be trusted."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from flowcontrol.diagnosis.findings import Effect, Finding
from flowcontrol.forecast import queues
from flowcontrol.forecast.outcomes import Forecast
from flowcontrol.whatif.estimate import Changes, Observed
from flowcontrol.whatif.scenario import Comparison

LOSS_TOLERANCE = 0.05
"""A forecast's lost share may be this far from the observed one: the estimated workload is itself an average."""
WAIT_TOLERANCE_RATIO = 1.5
"""Near saturation a few percent more load moves a wait by this much."""
WAIT_TOLERANCE_SECONDS = 0.2
"""A ratio says little about waits that are both short."""
_NO_RANGE = (math.inf, math.inf)


@dataclass(frozen=True, slots=True)
class BandCheck:
    """One band's forecast under the current config, beside what the pool really did."""

    priority: int
    observed: Observed
    throughput: float | None
    lost_share: float | None
    wait_mean: float | None
    engine_wait_mean: float
    """Over all bands, as the observed one is."""
    lost_range: tuple[float, float] = _NO_RANGE
    wait_range: tuple[float, float] = _NO_RANGE

    @property
    def matches(self) -> bool:
        if self.lost_share is None:
            return False
        lost, wait = self.observed.lost_share, self.observed.wait_mean
        return (
            (abs(self.lost_share - lost) <= LOSS_TOLERANCE or self.lost_range[0] <= lost <= self.lost_range[1])
            and (_waits_are_close(self.wait_mean, wait) or self.wait_range[0] <= (wait or 0) <= self.wait_range[1])
            and _waits_are_close(self.engine_wait_mean, self.observed.engine_wait_mean)
        )


def check_forecast(forecast: Forecast, observed: Mapping[int, Observed]) -> list[BandCheck]:
    """One check for each band that was observed, highest priority first."""
    return [_check_band(priority, observed[priority], forecast) for priority in sorted(observed, reverse=True)]


def all_match(checks: Iterable[BandCheck]) -> bool:
    return all(check.matches for check in checks)


def misleading_finding(findings: Iterable[Finding]) -> str | None:
    """The code of a pool's first finding which means that its saturation does not reflect its load."""
    for finding in findings:
        if Effect.SATURATION_MISLEADS in finding.effects:
            return finding.code
    return None


def overstates_gain(comparison: Comparison, forecast: Forecast, changes: Changes, slots: int) -> bool:
    """Whether the candidate lets a pod run more at once than it does today, on an engine that never slows down."""
    if forecast.caveats.engine != "fixed-slots":
        return False
    room = changes.slots or slots
    today = min(slots, comparison.current.config.detector.slots(endpoints=1) or slots)
    candidate = comparison.candidate.config
    limit = candidate.detector.slots(endpoints=1) if candidate.gate else None
    return min(room, limit or room) > today


def hides_fairness(comparison: Comparison, forecast: Forecast) -> bool:
    """Whether the candidate changes a fairness policy, which cannot show, as no band has several tenants."""
    if any(len(band.tenants) > 1 for band in forecast.bands):
        return False
    build = comparison.baseline.build
    before, after = comparison.current.config, comparison.candidate.config
    return any(
        queues.fairness_type(before, priority, build) != queues.fairness_type(after, priority, build)
        for priority in comparison.candidate.priorities
    )


def lacks_load(comparison: Comparison, is_estimated: bool) -> bool:
    """Whether the candidate changes the detector in a way that only a real pool's load could put a figure on."""
    if comparison.baseline.is_pool or not is_estimated:
        return False
    return comparison.current.config.detector != comparison.candidate.config.detector


def _check_band(priority: int, observed: Observed, forecast: Forecast) -> BandCheck:
    engine_wait = _engine_wait_mean(forecast)
    band = forecast.band(priority)
    if band is None:
        return BandCheck(
            priority, observed, throughput=None, lost_share=None, wait_mean=None, engine_wait_mean=engine_wait
        )
    dispatched, wait = band.figures["dispatched_share"], band.figures["wait_mean"]
    return BandCheck(
        priority,
        observed,
        throughput=band.mean("throughput"),
        lost_share=1 - (band.mean("dispatched_share") or 0),
        wait_mean=band.mean("wait_mean"),
        engine_wait_mean=engine_wait,
        lost_range=(1 - dispatched.most, 1 - dispatched.least) if dispatched else _NO_RANGE,
        wait_range=(wait.least, wait.most) if wait else _NO_RANGE,
    )


def _engine_wait_mean(forecast: Forecast) -> float:
    """The bands' waits inside a pod, weighted by their throughput."""
    total_throughput = 0.0
    total_wait = 0.0
    for band in forecast.bands:
        throughput = band.mean("throughput") or 0
        total_throughput += throughput
        total_wait += throughput * (band.mean("engine_wait_mean") or 0)
    return total_wait / total_throughput if total_throughput else 0.0


def _waits_are_close(one: float | None, other: float | None) -> bool:
    """A band has no mean wait if none of its requests was seen to wait."""
    shorter, longer = sorted([one or 0, other or 0])
    return longer - shorter <= WAIT_TOLERANCE_SECONDS or longer <= WAIT_TOLERANCE_RATIO * shorter
