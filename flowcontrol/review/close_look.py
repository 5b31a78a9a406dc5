"""Reads the detail of one pool whose totals show harm: its past, who loses, and whether it meets its goals."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from flowcontrol.diagnosis import slices
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.diagnosis.causes import AS_USUAL, Miss, Stage, Why
from flowcontrol.diagnosis.evidence.whereabouts import LEAST_LOSSES
from flowcontrol.diagnosis.goals import LOST, Goal
from flowcontrol.diagnosis.slices import Kind, Part, Slice
from flowcontrol.history import requests
from flowcontrol.history.latency import figures
from flowcontrol.history.latency.series import Instant, Series
from flowcontrol.history.timeline import Timeline
from flowcontrol.history.why import lookback
from flowcontrol.history.why.explain import explain
from flowcontrol.history.why.rollout import Record
from flowcontrol.measures.outcomes import CUT, FAILED
from flowcontrol.prometheus import signals
from flowcontrol.prometheus.request import Read, Request, Scope
from flowcontrol.prometheus.window import Window
from flowcontrol.review import attainment, totals
from flowcontrol.review.attainment import Attainment
from flowcontrol.tenants import models
from pools.facts import PoolFacts

# Fewer requests say little of a mean, and one or two slow ones little of a percentile.
_LEAST_REQUESTS = 20
_LEAST_OVER = 3


def look(read: Read, pool: Assessment, record: Record, at: float) -> Why:
    """It raises only Cancelled."""
    misses, unjudged = _goals(read, pool, at)
    if misses:
        pool = replace(pool, strain="harm")
    why = AS_USUAL if pool.strain == "goals" else explain(pool, lookback.pasts(read, pool.facts, at), record, at)
    return replace(why, losers=tuple(_losers(read, pool, at)), misses=misses, unjudged_goals=unjudged)


def shared_read(read: Read, pools: Sequence[PoolFacts]) -> Read:
    """For looks at several pools at one time. What any of them asks for is read once, for them all."""
    scopes = [requests.scope(Timeline(facts)) for facts in pools]
    together = Scope(
        frozenset(facts.namespace for facts in pools),
        # A pool's former EPPs can be told only by their series.
        servers=frozenset(start for scope in scopes for start in scope.servers or ()),
    )
    answers: dict[Request, Window] = {}

    def for_all(request: Request) -> Window:
        widened = replace(request, scope=replace(together, scraping=request.scope.scraping))
        if widened not in answers:
            answers[widened] = read(widened)
        return answers[widened]

    return for_all


def _losers(read: Read, pool: Assessment, at: float) -> Iterator[Slice]:
    if pool.status.last_minute.count((FAILED, CUT)) < LEAST_LOSSES:
        return
    kinds: dict[Kind, signals.Query] = {"model": signals.MODEL_COUNTS, "tenant": signals.TENANT_TRAFFIC}
    for kind, query in kinds.items():
        counted = models.last_minute(read, pool, at, query) or {}
        parts = {name: Part(each.count((FAILED, CUT)), each.ended) for name, each in counted.items()}
        if found := slices.standing_out(kind, parts, LEAST_LOSSES):
            yield found


def _goals(read: Read, pool: Assessment, at: float) -> tuple[tuple[Miss, ...], str]:
    """The goals for times that are missed, and a sentence if they cannot be checked."""
    stated = [goal for goal in pool.goals.goals if goal.measure != LOST]
    if not stated:
        return (), ""
    timeline = Timeline(pool.facts)
    series = Series(timeline, read(requests.timings_at(timeline, requests.ALL_TIMINGS, at)), at)
    if series.failures:
        return (), f"Whether the goals are met is not known: {series.failures[0]}."
    instant = series.at_moment(at)
    bands = attainment.of_bands(totals.of_instant(instant, pool.status.last_minute), stated)
    missed = (each for band in bands for each in band.goals if each.goal in stated and _is_surely_missed(each))
    return tuple(
        Miss(each.goal, each.mean or each.spent.low / each.requests, _stage(instant, each.goal)) for each in missed
    ), ""


def _is_surely_missed(each: Attainment) -> bool:
    return (
        each.state == "missed"
        and each.requests >= _LEAST_REQUESTS
        and (each.is_of_a_mean or each.spent.low >= _LEAST_OVER)
    )


def _stage(instant: Instant, goal: Goal) -> Stage | None:
    """Where most of a band's mean time goes."""
    band = figures.of_bands(instant).get(goal.priority)
    engines = figures.of_pool(instant)
    if band is None or goal.measure.startswith(("itl", "latency")):
        return None
    stages: dict[Stage, float] = {"queue": band.wait.mean or 0, "engine-queue": engines.queue or 0}
    if goal.measure.startswith("ttft"):
        stages["prefill"] = engines.prefill or 0
        rest: Stage = "engines" if engines.prefill is None else "gateway"
        stages[rest] = (band.first_token.mean or 0) - sum(stages.values())
    return max(stages, key=stages.__getitem__)
