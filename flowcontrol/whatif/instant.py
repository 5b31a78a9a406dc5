"""Compares two configs without simulating: their gates at one saturation, and across all saturations."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from flowcontrol.diagnosis.status import EngineLoad
from flowcontrol.epp import gate
from flowcontrol.epp.config.detectors import Detector
from flowcontrol.epp.gate import Gate, State
from flowcontrol.policies import PolicyError
from flowcontrol.whatif.scenario import Comparison, PoolSpec

_SWEEP_STEPS = 24
_SWEEP_OVERSHOOT = 1.2
"""A sweep runs a fifth past the highest ceiling, so that every band's gated stretch shows."""
_ROUNDING = 1e-9
"""Keeps a count that is whole on paper, such as 0.7 × 10, from rounding to its neighbour."""


class SaturationRange(NamedTuple):
    """A range of saturations over which a band keeps one state."""

    start: float
    end: float
    state: State


@dataclass(frozen=True, slots=True)
class Rung:
    """One band of a ladder."""

    gate: Gate
    ranges: list[SaturationRange]
    """The band's state from saturation 0 up."""
    reserve: int | None
    """Request slots that only higher bands may use."""


@dataclass(frozen=True, slots=True)
class Ladder:
    """The bands of one config at one saturation, by priority."""

    saturation: float | None
    rungs: dict[int, Rung]
    problem: str = ""
    """Why there are no rungs."""


@dataclass(frozen=True, slots=True)
class Answer:
    """The current and the candidate config's ladders under the same load."""

    current: Ladder
    candidate: Ladder
    factor: float | None
    """What the candidate's endpoints and detector multiply the saturation by; None if that is not known."""
    estimated: bool
    """Whether the factor rests on pool averages."""

    @property
    def priorities(self) -> list[int]:
        return sorted(self.current.rungs.keys() | self.candidate.rungs.keys(), reverse=True)


class _Scaling(NamedTuple):
    """See the fields of the same names in Answer."""

    factor: float | None
    estimated: bool


def answer(comparison: Comparison, saturation: float | None = None) -> Answer:
    """Both ladders under the load that gives the current pool this saturation, which by default is its live one."""
    if saturation is None:
        saturation = comparison.baseline.saturation
    factor, estimated = _scaling(comparison)
    candidate_saturation = None
    if saturation is not None and factor is not None:
        candidate_saturation = saturation * factor
    current = ladder(comparison.current, saturation)
    candidate = ladder(comparison.candidate, candidate_saturation)
    return Answer(current, candidate, factor, estimated)


def why_no_ceilings(spec: PoolSpec) -> str:
    """A sentence for the user, or "" if the config has ceilings that can be computed."""
    config = spec.config
    if config.past_limit:
        return f"Poolwatch cannot read this config: {config.past_limit}"
    if config.errors:
        return f"The EPP would refuse this config: {config.errors[0]}"
    if not config.readable:
        return "The config cannot be read, so its ceilings are unknown."
    if not config.gate:
        return "Flow control is off: there are no ceilings."
    if config.policy is None:
        return "The policy is not registered, or has parameters that are not understood, so its ceilings are unknown."
    return ""


def ladder(spec: PoolSpec, saturation: float | None) -> Ladder:
    if problem := why_no_ceilings(spec):
        return Ladder(saturation, {}, problem)
    try:
        gates = gate.gates(spec.config.policy, spec.priorities, saturation)
        ranges = _sweep(spec, gates)
    except PolicyError as error:
        return Ladder(saturation, {}, f"The ceilings are unknown: {error}.")

    slots = spec.config.detector.slots(spec.endpoints)
    rungs = {band.priority: Rung(band, ranges[band.priority], _reserve(band, gates[0], slots)) for band in gates}
    return Ladder(saturation, rungs)


def _reserve(band: Gate, top_band: Gate, slots: int | None) -> int | None:
    if not slots or band.closes_at is None or top_band.closes_at is None:
        return None
    return max(0, _usable_slots(top_band.closes_at, slots) - _usable_slots(band.closes_at, slots))


def _usable_slots(closes_at: float, slots: int) -> int:
    return math.ceil(max(0, closes_at) * slots - _ROUNDING)


def _sweep(spec: PoolSpec, gates: list[Gate]) -> dict[int, list[SaturationRange]]:
    """Each priority's states from saturation 0 up."""
    by_priority: dict[int, list[SaturationRange]] = {band.priority: [] for band in gates}
    for start, end in pairwise(_sweep_edges(gates)):
        middle = (start + end) / 2
        for band in gate.gates(spec.config.policy, spec.priorities, middle):
            ranges = by_priority[band.priority]
            if ranges and ranges[-1].state == band.state:
                ranges[-1] = SaturationRange(ranges[-1].start, end, band.state)
            else:
                ranges.append(SaturationRange(start, end, band.state))
    return by_priority


def _sweep_edges(gates: list[Gate]) -> list[float]:
    """The ceilings make a sweep exact. Even steps between them catch a policy whose ceilings move."""
    ceilings = set()
    for band in gates:
        for ceiling in (band.ceiling, band.closes_at):
            if ceiling is not None and ceiling > 0:
                ceilings.add(ceiling)
    top = _SWEEP_OVERSHOOT * max([1.0, *ceilings])
    steps = {top * step / _SWEEP_STEPS for step in range(_SWEEP_STEPS + 1)}
    return sorted(ceilings | steps)


def _scaling(comparison: Comparison) -> _Scaling:
    """How the saturation changes when the same load meets the candidate's endpoints and detector."""
    current = comparison.current
    candidate = comparison.candidate
    old = current.config.detector
    new = candidate.config.detector
    load_ratio = 1.0  # What each endpoint's load is multiplied by.
    if current.endpoints and candidate.endpoints:
        load_ratio = current.endpoints / candidate.endpoints

    old_slots = old.slots(endpoints=1)
    new_slots = new.slots(endpoints=1)
    detector_changed = current.config.readable and new.parts and old.parts != new.parts
    if not detector_changed:
        # Only a count of requests is sure to follow the number of endpoints.
        return _Scaling(load_ratio, estimated=load_ratio != 1 and old_slots is None)
    if old_slots and new_slots:
        return _Scaling(load_ratio * old_slots / new_slots, estimated=False)

    baseline = comparison.baseline
    if not baseline.is_pool:
        # With no load to go by, the slider is each detector's own reading.
        return _Scaling(load_ratio, estimated=True)
    before = _reading(old, baseline.load, load_ratio=1.0)
    after = _reading(new, baseline.load, load_ratio)
    # Averaging errs alike for two detectors of one type. Across types, the live reading is the better start.
    if old.type != new.type and baseline.saturation:
        before = baseline.saturation
    if not before or after is None:
        return _Scaling(None, estimated=True)
    return _Scaling(after / before, estimated=True)


def _reading(detector: Detector, load: EngineLoad, load_ratio: float) -> float | None:
    """The saturation that a detector would read if every endpoint had the pool's mean load, times a ratio."""
    if load.running is None or load.waiting is None or load.kv_cache is None:
        return None
    readings = []
    if scorer := detector.utilization:
        readings.append(scorer.score(load.waiting * load_ratio, load.kv_cache * load_ratio))
    if counter := detector.concurrency:
        if counter.concurrency_mode != "requests":
            return None
        in_flight = (load.running + load.waiting) * load_ratio
        readings.append(counter.saturation(in_flight, endpoints=1))
    return max(readings, default=None)


def remarks_on_config(comparison: Comparison) -> list[str]:
    remarks = []
    origin = comparison.scenario.origin
    if origin and origin.why_unused:
        selects = origin.is_helm_text and not origin.is_given_twice
        remedy = f" An export's values select {origin.file_name}." if selects else ""
        remarks.append(f"In the loaded values, {origin.why_unused}.{remedy}")
    if comparison.merged:
        remarks.append("The loaded text has no kind, so it is taken as a fragment and merged into the pool's config.")
    if remark := _on_gate(comparison):
        remarks.append(remark)
    return remarks


def _on_gate(comparison: Comparison) -> str:
    if comparison.base.gate or not comparison.base.readable or comparison.scenario.enable:
        return ""
    if comparison.candidate.config.gate:
        return "The flowControl feature gate is off in this config. Your edit needs it, so the candidate turns it on."
    if comparison.current.config.gate:
        return "The flowControl feature gate is off in this config, so applying it would turn flow control off."
    return "The flowControl feature gate is off in this config, so no policy or queue limit in it applies."
