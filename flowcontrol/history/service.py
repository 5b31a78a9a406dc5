"""What callers get of some pools at one time, in a few figures that add up over pools."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from flowcontrol.diagnosis import assess
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.history import requests
from flowcontrol.history.latency import figures, timers
from flowcontrol.history.latency.series import Instant, Series
from flowcontrol.history.timeline import Timeline
from flowcontrol.measures import outcomes
from flowcontrol.measures.counters import MINUTE
from flowcontrol.measures.outcomes import Outcomes
from flowcontrol.prometheus import signals
from flowcontrol.prometheus.names import Signal
from flowcontrol.prometheus.request import Read, Request, Scope
from flowcontrol.prometheus.window import GRID_SECONDS, Window
from flowcontrol.spans import Span
from pools.facts import PoolFacts

_QUERIES = (signals.EPP_MEANS, *requests.ENGINE_MEANS)
_COARSE_STEP_SECONDS = 30


class Mean(NamedTuple):
    value: float
    weight: float


@dataclass(frozen=True, slots=True)
class Service:
    """None means not known."""

    last_minute: Outcomes
    first_token: Mean | None = None
    token_gap: Mean | None = None
    output_per_second: float | None = None
    cache_hits: Mean | None = None
    problem: str = ""

    @property
    def per_second(self) -> float | None:
        return self.last_minute.left_queue / MINUTE if self.last_minute.seconds else None


def counted(pools: Sequence[Assessment]) -> Service:
    """The figures that the live polls have."""
    return added([Service(pool.status.last_minute) for pool in pools])


def now(read: Read, pools: Sequence[Assessment], at: float) -> Service:
    window = read(_request([pool.facts for pool in pools], at, is_exact=len(pools) == 1))
    parts = [
        _of_pool(pool.facts, window, at, pool.status.last_minute, has_errors=pool.status.verdict.has_bad_answers)
        for pool in pools
    ]
    return replace(added(parts), problem=window.problem)


def earlier(read: Read, pools: Sequence[PoolFacts], at: float) -> Service:
    asked = _request(pools, at, is_exact=False)
    window = read(replace(asked, queries=(*asked.queries, signals.TRAFFIC)))
    parts = [
        _of_pool(facts, window, at, assess.read(facts, window, at, True).traffic().per_minute(), has_errors=False)
        for facts in pools
    ]
    return replace(added(parts), problem=window.problem)


def _request(pools: Sequence[PoolFacts], at: float, *, is_exact: bool) -> Request:
    step = GRID_SECONDS if is_exact else _COARSE_STEP_SECONDS
    asked = requests.timings(Timeline(pools[0]), _QUERIES, Span(at, at), step)
    return asked if len(pools) == 1 else replace(asked, scope=Scope.of_epps(each.namespace for each in pools))


def _of_pool(facts: PoolFacts, window: Window, at: float, last_minute: Outcomes, *, has_errors: bool) -> Service:
    if round(last_minute.lost) and not round(last_minute.served):
        # Means of two minutes would still show what was served before.
        return Service(last_minute)
    instant = Series(Timeline(facts), window, at).at_moment(at)
    engines = figures.of_pool(instant)
    gaps = timers.total(Signal.TOKEN_GAP_COUNT, figures.by_token(instant.answering))
    output = engines.output_tokens
    prompts = engines.prompt_tokens or timers.total(Signal.REPORTED_INPUT, instant.epps)
    # The EPP times an error like a very fast answer, and an engine does not.
    by_epp = None if has_errors else _over_bands(timers.STREAMED, instant)
    unstreamed = None if has_errors else _over_bands(timers.DURATION, instant)
    return Service(
        last_minute,
        first_token=by_epp or _first_token_by_engines(instant, engines.first_token.mean) or unstreamed,
        token_gap=_mean(engines.token_gap.mean, gaps) or _over_bands(timers.CHUNK_GAP, instant),
        output_per_second=timers.total(Signal.REPORTED_OUTPUT, instant.epps) if output is None else output,
        cache_hits=_mean(engines.cache_hit_share, prompts),
    )


def _first_token_by_engines(instant: Instant, seconds: float | None) -> Mean | None:
    with_wait = None if seconds is None else seconds + (figures.mean_wait(instant) or 0)
    return _mean(with_wait, timers.total(Signal.FIRST_TOKEN_COUNT, instant.answering))


def _over_bands(timer: timers.Timer, instant: Instant) -> Mean | None:
    seconds, events = (
        sum(sum(epp.get(each, {}).values()) for epp in instant.epps) for each in (timer.sum, timer.count)
    )
    return Mean(seconds / events, events) if events else None


def _mean(value: float | None, weight: float | None) -> Mean | None:
    return Mean(value, weight) if value is not None and weight else None


def added(parts: Sequence[Service]) -> Service:
    """Each figure is of the pools for which it is known."""
    seen = [part.last_minute for part in parts if part.last_minute.seconds]
    outputs = [part.output_per_second for part in parts if part.output_per_second is not None]
    return Service(
        outcomes.added(seen, MINUTE if seen else 0),
        _joined(part.first_token for part in parts),
        _joined(part.token_gap for part in parts),
        sum(outputs) if outputs else None,
        _joined(part.cache_hits for part in parts),
    )


def _joined(means: Iterable[Mean | None]) -> Mean | None:
    known = [mean for mean in means if mean]
    weight = sum(mean.weight for mean in known)
    return Mean(sum(mean.value * mean.weight for mean in known) / weight, weight) if weight else None
