"""Runs a simulation with several seeds, and sums up what happened to each band."""

import gc
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from statistics import fmean

from flowcontrol.epp import builds
from flowcontrol.epp.builds import Build
from flowcontrol.epp.config.model import Config
from flowcontrol.forecast import caveats, scaling, tally
from flowcontrol.forecast.caveats import Caveats
from flowcontrol.forecast.simulator import Simulation
from flowcontrol.forecast.workload import BAD_END, GOOD_END, Workload

Progress = Callable[[float], None]
"""Is told the share of the work that is done, and may raise to stop it."""

_SMALL_WORKLOAD_REQUESTS = 10_000
"""Small workloads vary more between runs and cost less, so they get more seeds."""
_SHORT_SECONDS = 0.05


@dataclass(frozen=True, slots=True)
class Spread:
    """One figure over several runs."""

    mean: float
    low: float
    high: float
    """These two are of the seeds alone."""
    least: float
    most: float
    """These two are its range, which also holds the doubt in the servers and the traffic."""

    @classmethod
    def exactly(cls, value: float) -> "Spread":
        return cls(value, value, value, value, value)


@dataclass(frozen=True, slots=True)
class BandForecast:
    """What happened to one band's requests. Times are in seconds, and rates in requests a second."""

    priority: int
    figures: dict[str, Spread | None]
    """By name. The times are None if no request was answered."""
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


_Figures = dict[str, float]


@dataclass
class _Run:
    """What is kept of one run, by priority. Its single waits are let go, as there can be millions."""

    seed: int
    saturations: list[float]
    batches: Counter[int]
    depths: dict[int, list[float]] = field(default_factory=dict)
    figures: dict[int, dict[str | None, _Figures]] = field(default_factory=dict)
    """By tenant, with None for the whole band. Only of bands that had requests."""

    @property
    def strain(self) -> float:
        """Orders the runs of one workload from the luckiest to the least lucky."""
        bands = [own[None] for own in self.figures.values()]
        return sum(math.log(each.get("ttft_p99", 0) + _SHORT_SECONDS) + each["lost_share"] for each in bands)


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
    with_ends: bool = True,
) -> Forecast:
    """Runs each seed, and then the luckiest and the least lucky again at their ends of the doubt.

    `objectives` are priorities that have a band even with no traffic, and so can move ceilings.
    """
    priorities = config.band_priorities({*objectives, *workload.priorities})
    part, weights = scaling.simulated_part(workload)
    steps = len(seeds) + 2 * (with_ends and workload.has_doubt and not workload.end)

    def run(load: Workload, seed: int, step: int) -> _Run:
        simulation = Simulation(config, build, priorities, load, seed, weight=workload.endpoints / part.endpoints)
        with _no_collection():
            simulation.run(load.requests(seed), within(progress, step, steps))
        return _kept(simulation, seed, workload.duration, weights)

    runs = [run(part, seed, step) for step, seed in enumerate(seeds)]
    ends = []
    if steps > len(seeds):
        by_luck = sorted(runs, key=lambda each: each.strain)
        ends.append(run(part.at_end(GOOD_END), by_luck[0].seed, steps - 2))
        ends.append(run(part.at_end(BAD_END), by_luck[-1].seed, steps - 1))
    bands = [_band(each, runs, ends) for each in priorities if any(each in run.figures for run in runs)]
    batches = sum((each.batches for each in runs), Counter[int]())
    saturations = _column_means([each.saturations for each in runs])
    return Forecast(bands, saturations, len(seeds), caveats.collect(config, build, workload, batches))


def within(progress: Progress, index: int, steps: int) -> Progress:
    """Reports one step's progress as progress through all of several equal steps."""
    return lambda share: progress((index + share) / steps)


@contextmanager
def _no_collection() -> Iterator[None]:
    """A run makes millions of objects and no cycles, so looking for those would only take a tenth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _kept(simulation: Simulation, seed: int, duration: float, weights: dict[int, float]) -> _Run:
    run = _Run(seed, simulation.saturations, simulation.batches())
    token_gaps = tally.token_gaps(simulation.token_gaps())
    for band in simulation.bands:
        weight = weights.get(band.priority, 1)
        run.depths[band.priority] = [depth * weight for depth in band.depths]
        sending = {tenant: own for tenant, own in band.tallies.items() if own.sent}
        if not sending:
            continue
        figures = run.figures[band.priority] = {}
        figures[None] = tally.combined(sending.values()).figures(duration, weight, token_gaps)
        if any(sending):
            for tenant, own in sending.items():
                figures[tenant] = own.figures(duration, weight, token_gaps) if len(sending) > 1 else figures[None]
    return run


def _band(priority: int, runs: Sequence[_Run], ends: Sequence[_Run]) -> BandForecast:
    def spreads(tenant: str | None) -> dict[str, Spread | None]:
        usual, extreme = ([run.figures.get(priority, {}).get(tenant, {}) for run in each] for each in (runs, ends))
        return {name: _spread(usual, extreme, name) for name in tally.FIGURE_NAMES}

    tenants = sorted({tenant for run in runs for tenant in run.figures.get(priority, ()) if tenant is not None})
    depths = _column_means([run.depths[priority] for run in runs])
    return BandForecast(priority, spreads(None), depths, {tenant: spreads(tenant) for tenant in tenants})


def _spread(runs: Sequence[_Figures], ends: Sequence[_Figures], name: str) -> Spread | None:
    values = [run[name] for run in runs if name in run]
    if not values:
        return None
    possible = values + [run[name] for run in ends if name in run]
    # Rounding may leave the mean of equal values just outside them.
    mean = min(max(fmean(values), min(values)), max(values))
    return Spread(mean, min(values), max(values), min(possible), max(possible))


def _column_means(rows: Sequence[Sequence[float]]) -> list[float]:
    return [fmean(column) for column in zip(*rows, strict=True)]
