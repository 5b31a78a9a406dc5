"""Whether a pool is worth comparing with its past, which costs queries that a calm pool is spared."""

from collections.abc import Iterable
from math import isnan
from statistics import fmean

from flowcontrol.diagnosis.causes import Strain
from flowcontrol.diagnosis.context import LONG_WAIT_SECONDS, RuleContext
from flowcontrol.diagnosis.diagnose import RULES
from flowcontrol.diagnosis.findings import Effect, Finding
from flowcontrol.diagnosis.rule import TOPICS_OF_LOAD
from flowcontrol.measures.epp import Samples
from flowcontrol.prometheus.names import Signal

# The last minute is held against the first minute and a half of the window.
_LATE_SECONDS = 60
_EARLY_SECONDS = 90
_JUMP_FACTOR = 1.5
_LEAST_JUMP_REQUESTS = 4


def strain_of(pool: RuleContext, findings: Iterable[Finding]) -> Strain | None:
    # Crowding is known only from the comparison, so it is no reason for one.
    harms = [each for each in findings if each.severity != "info" and Effect.CROWDING not in each.effects]
    waits_long = any(band.queued and (band.wait_mean or 0) >= LONG_WAIT_SECONDS for band in pool.status.bands)
    if waits_long or any(RULES[each.code].topic in TOPICS_OF_LOAD for each in harms):
        return "harm"
    if not pool.readings.scraped:
        return None
    held = pool.readings.samples_of(Signal.IN_FLIGHT)
    if not held:
        endpoints = pool.status.endpoints or 0
        held = [(time, each * endpoints) for time, each in pool.readings.samples_of(Signal.ENGINE_RUNNING)]
    has_jumped = _has_jumped(held, pool.at) or (pool.had_queue and _has_jumped(pool.queue(), pool.at))
    return "jump" if has_jumped else None


def _has_jumped(samples: Samples, at: float) -> bool:
    known = [(time, value) for time, value in samples if not isnan(value)]
    early = [value for time, value in known if time < min(known[0][0] + _EARLY_SECONDS, at - _LATE_SECONDS)]
    late = [value for time, value in known if time >= at - _LATE_SECONDS]
    if not early or not late:
        return False
    return fmean(late) >= max(_JUMP_FACTOR * fmean(early), fmean(early) + _LEAST_JUMP_REQUESTS)
