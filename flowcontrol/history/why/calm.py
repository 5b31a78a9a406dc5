"""Finds whether a pool has got markedly worse, and the calm stretch before it did."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import itemgetter

from flowcontrol.history.why.comparison import Comparison
from flowcontrol.history.why.series import Flow, PoolSeries
from flowcontrol.measures.counters import MINUTE
from flowcontrol.prometheus.names import Signal
from flowcontrol.spans import Span

# A moment is judged on the minute before it, of which this much must have been scraped.
_LEAST_SECONDS_SEEN = 25
# The present is judged on longer, since losses come in bursts.
_RECENT_SECONDS = 120
# Harm shows a little after its cause, so the end of a calm stretch already has the cause in it.
_GUARD_SECONDS = 30
_SHORTEST_CALM_SECONDS = 60
# With fewer requests in a minute, a share or a mean is chance.
_LEAST_REQUESTS = 10


@dataclass(frozen=True, slots=True)
class _Symptom:
    """One way in which a pool can get worse."""

    measure: Callable[[Span], float | None]
    least: float
    """A rise by less than this is nothing to speak of."""
    factor: float
    """How many times its best it must be now."""
    calm_share: float
    """A calm moment is no more than this share of the way from its best to now."""


def find(series: PoolSeries, slow_pods: Iterable[str]) -> Comparison | None:
    """The pool now, beside its last calm stretch. None if it is no worse now, or was never calm for long enough."""
    end = series.times[-1]
    minutes = [Span(time - MINUTE, time) for time in series.times]
    minutes = [minute for minute in minutes if series.seconds_seen(minute) >= _LEAST_SECONDS_SEEN]
    is_calm = [True] * len(minutes)
    is_worse = False
    for symptom in _symptoms(series, slow_pods):
        values = [symptom.measure(minute) for minute in minutes]
        bound = _calm_bound(symptom, values, end)
        if bound is not None:
            is_worse = True
            is_calm = [so_far and (value or 0) <= bound for so_far, value in zip(is_calm, values, strict=True)]
    if not is_worse:
        return None

    for run in reversed(_runs(minutes, is_calm)):
        calm = Span(max(run[0].start, series.times[0]), run[-1].end - _GUARD_SECONDS)
        recent = Span(max(run[-1].end, end - _RECENT_SECONDS), end)
        if series.seconds_seen(calm) >= _SHORTEST_CALM_SECONDS and series.seconds_seen(recent) >= _LEAST_SECONDS_SEEN:
            return Comparison(series, calm, run[-1].end, recent)
    return None


def _runs(minutes: list[Span], is_calm: list[bool]) -> list[list[Span]]:
    """Each unbroken run of calm minutes."""
    grouped = groupby(zip(minutes, is_calm, strict=True), key=itemgetter(1))
    return [[minute for minute, _ in run] for calm, run in grouped if calm]


def _calm_bound(symptom: _Symptom, values: list[float | None], end: float) -> float | None:
    """The most that a calm moment has of a symptom; None if it is not markedly worse now."""
    lately = (symptom.measure(Span(end - seconds, end)) for seconds in (MINUTE, _RECENT_SECONDS))
    now = max((value for value in lately if value is not None), default=None)
    best = min((value for value in values if value is not None), default=None)
    if now is None or best is None or now - best < symptom.least or now < symptom.factor * best:
        return None
    return best + symptom.calm_share * (now - best)


def _symptoms(series: PoolSeries, slow_pods: Iterable[str]) -> list[_Symptom]:
    symptoms = [
        _Symptom(partial(series.mean, Signal.ENGINE_WAITING), least=1, factor=3, calm_share=0.25),
        # This one is never near 0, and wanders with the mix of requests.
        _Symptom(partial(_seconds_per_token, series), least=0, factor=1.5, calm_share=0.5),
    ]
    for band in series.bands:
        symptoms.append(_Symptom(partial(_lost_share, series, band), least=0.01, factor=3, calm_share=0.25))
        symptoms.append(_Symptom(partial(_queued, series, band), least=3, factor=3, calm_share=0.25))
    # A slow pod gets few requests, so the pool's own figures hardly show it.
    for pod in slow_pods:
        symptoms.append(_Symptom(partial(series.token_seconds, pod=pod), least=0, factor=1.5, calm_share=0.25))
    return symptoms


def _lost_share(series: PoolSeries, band: Flow, period: Span) -> float | None:
    # Losses that carry no priority may be any band's.
    ended = series.outcomes([band] if band.band else series.bands, period).ended
    return series.outcomes([band], period).lost / max(ended, _LEAST_REQUESTS)


def _queued(series: PoolSeries, band: Flow, period: Span) -> float | None:
    seconds = series.seconds_seen(period)
    return series.count(Signal.STILL_QUEUED, [band], period) / seconds if seconds else None


def _seconds_per_token(series: PoolSeries, period: Span) -> float | None:
    """The time for a token as callers see it, waits included. Longer answers alone do not make a pool worse."""
    requests = series.requests(series.bands, period)
    if requests.answered < _LEAST_REQUESTS:
        return None
    seconds = requests.answered_seconds / requests.answered
    if requests.metered >= _LEAST_REQUESTS and requests.work:
        return seconds / (requests.work / requests.metered)
    return series.token_seconds(period)
