"""Runs a simulation with several seeds, and sums up what happened to each band."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from flowcontrol.epp import builds
from flowcontrol.epp.builds import Build
from flowcontrol.epp.config.model import Config
from flowcontrol.forecast import caveats, scaling, tally
from flowcontrol.forecast.caveats import Caveats
from flowcontrol.forecast.simulator import BandRun, Simulation
from flowcontrol.forecast.workload import Workload

Progress = Callable[[float], None]
"""Is told the share of the work that is done, and may raise to stop it."""

_SMALL_WORKLOAD_REQUESTS = 10_000
"""Small workloads vary more between runs and cost less, so they get more seeds."""


@dataclass(frozen=True, slots=True)
class Spread:
    """One figure over several runs."""

    mean: float
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class BandForecast:
    """What happened to one band's requests. Times are in seconds, and rates in requests a second."""

    priority: int
    figures: dict[str, Spread | None]
    """By name. The times are None if no request was dispatched."""
    depths: list[float]
    """The mean queue length at evenly spaced times."""
    tenants: dict[str, dict[str, Spread | None]] = field(default_factory=dict)
    """Each tenant's figures. Empty if no request of the band names one."""

    def mean(self, name: str) -> float | None:
        spread = self.figures[name]
        return spread.mean if spread else None


@dataclass(frozen=True, slots=True)
class Forecast:
    """What a config does to a workload, over several seeds."""

    bands: list[BandForecast]
    """Those that had requests."""
    saturations: list[float]
    """The mean saturation at the same times as the bands' depths."""
    seeds: int
    caveats: Caveats = field(default_factory=Caveats)

    def band(self, priority: int) -> BandForecast | None:
        return next((band for band in self.bands if band.priority == priority), None)


@dataclass
class _BandRuns:
    """What is kept of a band's runs. Their single waits are let go, as there can be millions."""

    figures: list[dict[str, float]] = field(default_factory=list)
    """Only of runs in which the band had requests."""
    tenants: defaultdict[str, list[dict[str, float]]] = field(default_factory=lambda: defaultdict(list))
    depths: list[list[float]] = field(default_factory=list)

    def add(self, band: BandRun, duration: float, weight: float, token_gaps: dict[str, float]) -> None:
        self.depths.append([depth * weight for depth in band.depths])
        tallies = {tenant: own for tenant, own in band.tallies.items() if own.sent}
        if tallies:
            self.figures.append(tally.combined(tallies.values()).figures(duration, weight, token_gaps))
        if any(tenant for tenant in tallies):
            for tenant, own in tallies.items():
                self.tenants[tenant].append(own.figures(duration, weight, token_gaps))

    def summed_up(self, priority: int) -> BandForecast:
        tenants = {tenant: _spreads(self.tenants[tenant]) for tenant in sorted(self.tenants)}
        return BandForecast(priority, _spreads(self.figures), _column_means(self.depths), tenants)


def default_seeds(workload: Workload) -> int:
    return 10 if workload.expected_requests <= _SMALL_WORKLOAD_REQUESTS else 5


def forecast(
    config: Config,
    workload: Workload,
    seeds: Sequence[int],
    *,
    build: Build = builds.DEFAULT,
    objectives: Iterable[int] = (),
    progress: Progress = lambda share: None,
) -> Forecast:
    """Runs each seed. `objectives` are priorities that have a band even with no traffic, and so can move ceilings."""
    priorities = config.band_priorities({*objectives, *workload.priorities})
    by_priority = {priority: _BandRuns() for priority in priorities}
    saturations = []
    batches: Counter[int] = Counter()
    part, weights = scaling.simulated_part(workload)
    for index, seed in enumerate(seeds):
        simulation = Simulation(config, build, priorities, part, seed, weight=workload.endpoints / part.endpoints)
        simulation.run(part.requests(seed), within(progress, index, len(seeds)))
        saturations.append(simulation.saturations)
        batches += simulation.batches()
        token_gaps = tally.token_gaps(simulation.token_gaps())
        for band in simulation.bands:
            by_priority[band.priority].add(band, workload.duration, weights.get(band.priority, 1), token_gaps)
    bands = [runs.summed_up(priority) for priority, runs in by_priority.items() if runs.figures]
    return Forecast(bands, _column_means(saturations), len(seeds), caveats.collect(config, build, workload, batches))


def within(progress: Progress, index: int, steps: int) -> Progress:
    """Reports one step's progress as progress through all of several equal steps."""
    return lambda share: progress((index + share) / steps)


def _spreads(runs: Sequence[dict[str, float]]) -> dict[str, Spread | None]:
    return {name: _spread(runs, name) for name in tally.FIGURE_NAMES}


def _spread(runs: Sequence[dict[str, float]], name: str) -> Spread | None:
    values = [run[name] for run in runs if name in run]
    return Spread(fmean(values), min(values), max(values)) if values else None


def _column_means(rows: Sequence[Sequence[float]]) -> list[float]:
    return [fmean(column) for column in zip(*rows, strict=True)]
