"""Holds the forecast against recordings of a real EPP, and prints the tables in docs/reference/forecast.md.

.venv/bin/python -m benchmarks.accuracy FOLDER_OF_CASES
"""

import json
import sys
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from statistics import median

from flowcontrol.epp.config import loader
from flowcontrol.forecast import outcomes, workload_files

SHARES = ("dispatched_share", "refused_share", "expired_share")
WAITS = ("wait_mean", "wait_p99", "engine_wait_mean")
# For a real GPU: a share of the real figure, or so many seconds if that is more.
GPU_TOLERANCES = {
    "served_per_second": (0.2, 0),
    "latency_mean": (0.2, 0),
    "ttft_mean": (0.3, 0.25),
    "ttft_p95": (0.5, 0.5),
}


@dataclass
class Figure:
    priority: int
    name: str
    forecast: float
    low: float
    high: float

    @property
    def miss(self):
        """The distance from the range of the real runs."""
        return max(self.low - self.forecast, self.forecast - self.high, 0)

    @property
    def tolerance(self):
        nearest = self.low if self.forecast < self.low else self.high
        if self.name in GPU_TOLERANCES:
            share, seconds = GPU_TOLERANCES[self.name]
            return max(share * nearest, seconds)
        return max(0.03 if self.name in SHARES else max(0.15 * nearest, 0.1), self.high - self.low)


def figures(case, first_seed=0):
    load = workload_files.read(case / "workload.yaml")
    seeds = range(first_seed, first_seed + outcomes.default_seeds(load))
    result = outcomes.forecast(loader.load((case / "epp.yaml").read_text()), load, seeds)
    for runs in zip(*json.loads((case / "observed.json").read_text())["runs"], strict=True):
        band = result.band(runs[0]["priority"])
        for name in _judged(runs):
            real = [run[name] for run in runs]
            yield Figure(band.priority, name, band.mean(name), min(real), max(real))


def _judged(runs):
    if "served_per_second" in runs[0]:
        return GPU_TOLERANCES
    enough = all(run["sent"] * run["dispatched_share"] >= 100 for run in runs)
    return (*SHARES, *(WAITS if enough else ()))


def _print_stand_ins(cases):
    print("| Case | Largest miss in a share | Largest miss in a wait | Largest miss, as a share of its tolerance |")
    print("|---|---|---|---|")
    for folder in cases:
        found = list(figures(folder))
        share = max(each.miss for each in found if each.name in SHARES)
        wait = max((each for each in found if each.name in WAITS), key=lambda each: each.miss)
        used = max(each.miss / each.tolerance for each in found)
        print(f"| `{folder.name}` | {share * 100:.1f} points | {wait.miss:.2f} s on {wait.high:.2f} s | {used:.0%} |")


def _print_gpu(cases):
    names = " | ".join(f"`{name}`" for name in GPU_TOLERANCES)
    print(f"| Case | Band | {names} | Largest miss, as a share of its tolerance |")
    print("|---|---|---|---|---|---|---|")
    errors = []
    for folder in cases:
        for priority, of_band in groupby(figures(folder), lambda each: each.priority):
            found = list(of_band)
            cells = " | ".join(f"{each.forecast:.2f} ({each.low:.2f}–{each.high:.2f})" for each in found)
            used = max(each.miss / each.tolerance for each in found)
            print(f"| `{folder.name}` | {priority} | {cells} | {used:.0%} |")
            errors += [
                abs(2 * each.forecast / (each.low + each.high) - 1) for each in found if each.name == "latency_mean"
            ]
    print(f"\nThe error of latency_mean: median {median(errors):.1%}, largest {max(errors):.1%}")


if __name__ == "__main__":
    folders = sorted(Path(sys.argv[1]).iterdir())
    is_gpu = (folders[0] / "engine.csv").exists()
    (_print_gpu if is_gpu else _print_stand_ins)(folders)
