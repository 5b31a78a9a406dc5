"""Whether a pool is worth a closer look, which costs queries that a calm pool is spared."""

from collections.abc import Iterable
from math import isnan
from statistics import fmean

from flowcontrol.diagnosis.causes import Strain
from flowcontrol.diagnosis.context import LONG_WAIT_SECONDS, RuleContext
from flowcontrol.diagnosis.diagnose import RULES
from flowcontrol.diagnosis.findings import Effect, Finding
from flowcontrol.diagnosis.goals import LOST, SHARE_ALLOWED_OVER, Goal, of_objectives
from flowcontrol.diagnosis.rule import TOPICS_OF_LOAD
from flowcontrol.measures.epp import Samples
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.promql import RATE_SECONDS
from flowcontrol.prometheus.signals import SLOWEST_SECONDS

# The last minute is held against the first minute and a half of the window.
_LATE_SECONDS = 60
_EARLY_SECONDS = 90
_JUMP_FACTOR = 1.5
_LEAST_JUMP_REQUESTS = 4
# These are known only from the comparison, so they are no reason for one.
_FROM_THE_COMPARISON = {Effect.CROWDING, Effect.SLOWER_THAN_USUAL}
# The table has no row while nothing is slow, so an older one is of a slowing that has ended.
_SLOWING_LIFE_SECONDS = 2 * SLOWEST_SECONDS + 5
# The 95th percentile of the gaps between tokens is seldom more than this many times their mean.
_TAIL_OF_GAPS = 4
_NEARLY = 0.9
_MEANS = {"ttft_mean": Signal.TTFT_MEAN, "latency_mean": Signal.LATENCY_MEAN}


def strain_of(pool: RuleContext, findings: Iterable[Finding]) -> Strain | None:
    harms = [each for each in findings if each.severity != "info" and not each.effects & _FROM_THE_COMPARISON]
    waits_long = any(band.queued and (band.wait_mean or 0) >= LONG_WAIT_SECONDS for band in pool.status.bands)
    if waits_long or any(RULES[each.code].topic in TOPICS_OF_LOAD for each in harms):
        return "harm"
    if not pool.readings.scraped:
        return None
    slowings = (epp.table(TableName.SLOWING).times for epp in pool.readings.serving)
    if any(times and pool.at - times[-1] <= _SLOWING_LIFE_SECONDS for times in slowings):
        return "slower"
    held = pool.readings.samples_of(Signal.IN_FLIGHT)
    if not held:
        endpoints = pool.status.endpoints or 0
        held = [(time, each * endpoints) for time, each in pool.readings.samples_of(Signal.ENGINE_RUNNING)]
    has_jumped = _has_jumped(held, pool.at) or (pool.had_queue and _has_jumped(pool.queue(), pool.at))
    if has_jumped:
        return "jump"
    goals = of_objectives(pool.setup.binding.bound).goals
    return "goals" if any(_may_be_missed(pool, goal) for goal in goals) else None


def _may_be_missed(pool: RuleContext, goal: Goal) -> bool:
    """By the totals that every pool is polled for."""
    band = pool.band(goal.priority)
    requests = pool.readings.traffic(RATE_SECONDS).band(goal.priority).dispatched
    if goal.measure == LOST or not requests:
        return False
    if goal.measure.startswith("itl"):
        mean = (band and band.itl_mean) or max(pool.token_seconds.values(), default=0)
        return mean * (_TAIL_OF_GAPS if goal.measure in SHARE_ALLOWED_OVER else 1) > _NEARLY * goal.limit
    is_wait = goal.measure.startswith("wait")
    if goal.measure in SHARE_ALLOWED_OVER:
        histograms = pool.readings.histograms(Signal.WAIT_BUCKET if is_wait else Signal.TTFT_BUCKET).values()
        over = sum(each.over(goal.limit)[0] for each in histograms if each.events)
        return over * RATE_SECONDS > _NEARLY * SHARE_ALLOWED_OVER[goal.measure] * requests
    signal = Signal.WAIT_MEAN if is_wait else _MEANS[goal.measure]
    return (pool.readings.per_priority(signal, max) or {}).get(goal.priority, 0) > _NEARLY * goal.limit


def _has_jumped(samples: Samples, at: float) -> bool:
    known = [(time, value) for time, value in samples if not isnan(value)]
    early = [value for time, value in known if time < min(known[0][0] + _EARLY_SECONDS, at - _LATE_SECONDS)]
    late = [value for time, value in known if time >= at - _LATE_SECONDS]
    if not early or not late:
        return False
    return fmean(late) >= max(_JUMP_FACTOR * fmean(early), fmean(early) + _LEAST_JUMP_REQUESTS)
