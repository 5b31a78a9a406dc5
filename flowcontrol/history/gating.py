"""Each band's ceiling over a range, and how much of the time it spent in each state."""

import contextlib
import functools
from collections import defaultdict
from dataclasses import dataclass

from flowcontrol.epp import gate
from flowcontrol.history import cells
from flowcontrol.history.cells import Cells
from flowcontrol.history.pool import PoolHistory
from flowcontrol.policies import PolicyError

STATES: tuple[gate.State, ...] = ("open", "throttled", "gated")
"""From best to worst."""


@dataclass(frozen=True, slots=True)
class BandPast:
    ceilings: Cells
    worst: Cells
    """The worst state in each cell, as its place among STATES."""
    shares: tuple[Cells, ...]
    """For each of STATES, the share of each cell that the band spent in it."""


def of_bands(past: PoolHistory) -> dict[int, BandPast]:
    """Each band's ceilings and states, by priority. Where a policy fails, the rest of its period is a gap."""
    blank = past.axis.blank
    bands: dict[int, BandPast] = defaultdict(lambda: BandPast(blank(), blank(), tuple(blank() for _ in STATES)))
    for period in past.periods:
        gates_at = functools.cache(functools.partial(gate.gates, period.setup.policy, period.setup.priorities))
        with contextlib.suppress(PolicyError):
            for index in past.axis.indexes(period.start, period.end):
                peak = past.saturation_peaks[index]
                if peak is None and period.assumed:
                    # Nothing shows that the pool even existed.
                    continue
                looks = [gates_at(each) for each in cells.known(look[index] for look in past.saturation_looks)]
                for place, at_peak in enumerate(gates_at(peak)):
                    _fill(bands[at_peak.priority], index, at_peak, [gates[place] for gates in looks])
    return bands


def _fill(band: BandPast, index: int, at_peak: gate.Gate, at_looks: list[gate.Gate]) -> None:
    band.ceilings[index] = at_peak.ceiling
    if at_peak.state not in STATES:
        return
    band.worst[index] = STATES.index(at_peak.state)
    seen = [each.state for each in at_looks or [at_peak]]
    for state, shares in zip(STATES, band.shares, strict=True):
        shares[index] = seen.count(state) / len(seen)
