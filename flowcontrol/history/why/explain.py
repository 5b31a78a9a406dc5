"""Puts the causes together, reading no further back than it must."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from flowcontrol import words
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.diagnosis.causes import AS_USUAL, Cause, Figure, Neighbours, SlowPod, Why
from flowcontrol.diagnosis.status import Status
from flowcontrol.history.why import baseline, cache, calm, demand, rollout, supply
from flowcontrol.history.why.comparison import LEAST_FACTOR, Comparison
from flowcontrol.history.why.rollout import Record
from flowcontrol.history.why.series import Flow, PoolSeries
from flowcontrol.prometheus.window import LONGEST_SCRAPE_SECONDS, Window
from flowcontrol.spans import Span
from pools.errors import Cancelled

# A longer stretch is no steadier, and takes in the rise and fall of the day.
_LONGEST_CALM_SECONDS = 1800
_MOST_NEIGHBOURS_NAMED = 8
# What a pool took days ago may have been with another model.
_REACHES_OF_BASELINE = 2
_OLDEST_PRESENT_SECONDS = 2 * LONGEST_SCRAPE_SECONDS

logger = logging.getLogger(__name__)


def explain(pool: Assessment, pasts: Iterable[Window], record: Record, at: float) -> Why:
    """Why a pool is under strain. `pasts` reach further and further back, and are taken only until one answers.

    It raises only Cancelled, so that a fault here costs nothing else.
    """
    try:
        why = _search(pool, pasts, record, at)
    except Cancelled:
        raise
    except Exception as error:
        logger.exception("Pool %s cannot be compared with its past", pool.facts.key)
        why = Why(doubt=f"Poolwatch failed to work it out ({type(error).__name__}); its log has the details.")
    if why.causes:
        return why
    if slow := supply.slow_pods(pool.slow_pods, pool.status, None):
        return replace(why, causes=(slow,), doubt="", is_unread=False)
    return why if pool.wants_cause else replace(why, doubt="")


def _search(pool: Assessment, pasts: Iterable[Window], record: Record, at: float) -> Why:
    doubt = "There are no series of the pool's past to compare it with."
    judged = AS_USUAL
    for reach, past in enumerate(pasts, 1):
        if past.unread:
            why_not = next(iter(past.unread.values()))
            return replace(judged, doubt=f"The pool's past cannot be read: {why_not}.", is_unread=True)
        series = PoolSeries(past, pool.facts, at, pool.status.setup.extractor.unmeasured(pool.facts))
        if not series.times or at - series.times[-1] > _OLDEST_PRESENT_SECONDS:
            break
        if reach <= _REACHES_OF_BASELINE and not judged.slowdown:
            slowdown, is_pace_usual = baseline.judge(series)
            judged = Why(slowdown=slowdown, is_pace_usual=is_pace_usual)
        # A slowing that fills most of the recent past shows only against an earlier one.
        if pool.strain == "slower" and not judged.slowdown and reach < _REACHES_OF_BASELINE:
            continue
        pair = calm.find(series, [pod.name for pod in pool.slow_pods])
        if pair and (why := _compare(pair, pool, record)):
            return replace(why, slowdown=judged.slowdown, is_pace_usual=judged.is_pace_usual)
        if pair:
            doubt = "Requests, their length, the pods and the EPP are as they were before the pool got worse."
        else:
            span = words.duration(at - series.times[0])
            doubt = f"The trouble is too new to judge, or the last {span} hold no baseline to compare with."
        # With no harm done, a change of long ago is just how things are now.
        if pool.strain != "harm":
            break
    return replace(judged, doubt=doubt)


def _compare(whole: Comparison, pool: Assessment, record: Record) -> Why | None:
    for period in _baselines(whole.calm):
        pair = replace(whole, calm=period)
        if not pair.series.seconds_seen(period):
            continue
        if causes := _causes(pair, pool.status, pool.slow_pods, record):
            return Why(
                causes,
                period,
                pair.recent,
                tuple(before_and_now(pair, pool, causes)),
                _neighbours(pair, causes),
            )
    return None


def _baselines(period: Span) -> Iterator[Span]:
    """The end of the calm stretch, and then its start: a load that crept up was nearly as high just before."""
    yield Span(max(period.start, period.end - _LONGEST_CALM_SECONDS), period.end)
    yield Span(period.start, period.start + min(_LONGEST_CALM_SECONDS, period.seconds / 2))


def _causes(pair: Comparison, status: Status, slow: Sequence[SlowPod], record: Record) -> tuple[Cause, ...]:
    found = [demand.more_requests(pair), demand.longer_requests(pair), supply.fewer_endpoints(pair, status)]
    misses = cache.missed(pair, has_more_demand=any(found))
    newly_slow = [pod for pod in slow if not supply.was_always_slow(pair, pod)]
    slower = supply.slow_pods(newly_slow, status, pair)
    # Prompts are prefilled in the steps that decode the others, so misses slow every token.
    found += [misses, slower or (None if misses else supply.slower_pool(pair, status, has_other_cause=any(found)))]
    found.append(rollout.config_changed(pair, status, record, has_other_cause=any(found)))
    return tuple(sorted(filter(None, found), key=lambda cause: -cause.factor))


def _neighbours(pair: Comparison, causes: Iterable[Cause]) -> Neighbours | None:
    cause = next((each for each in causes if each.subject and each.priority is not None), None)
    if cause is None or cause.subject is None or cause.priority is None:
        return None
    series = pair.series
    band = Flow(str(cause.priority))
    own = Flow(band.band, cause.subject)
    both = pair.calm, pair.recent
    before, now = (series.outcomes([band], each) - series.outcomes([own], each) for each in both)
    wait_before, wait = ((series.requests([band], each) - series.requests([own], each)).wait for each in both)
    flows = [flow for flow in series.tenants if flow.band == band.band and flow != own]
    ranks = {
        flow.tenant: (series.outcomes([flow], pair.recent).lost, series.arrived([flow], pair.recent)) for flow in flows
    }
    worst_first = sorted((tenant for tenant, rank in ranks.items() if any(rank)), key=ranks.__getitem__, reverse=True)
    named = tuple(worst_first[:_MOST_NEIGHBOURS_NAMED])
    return Neighbours(cause.subject, cause.priority, before, now, wait_before, wait, named, _fair_rate(pair, own))


def _fair_rate(pair: Comparison, own: Flow) -> float:
    before, now = (pair.series.requests([own], each) for each in (pair.calm, pair.recent))
    rate = pair.rate(before, pair.calm)
    if not before.work or not now.work:
        return rate
    return rate * min(1.0, (before.work / before.metered) / (now.work / now.metered))


def before_and_now(pair: Comparison, pool: Assessment, causes: Iterable[Cause]) -> Iterator[Figure]:
    status = pool.status
    moved = {cause.kind: cause for cause in causes}
    rates = pair.rate(pair.before, pair.calm), pair.rate(pair.now, pair.recent)
    yield Figure("Requests a second", *rates, has_moved="more-requests" in moved)
    yield from _lengths(pair, are_longer="longer-requests" in moved)

    if "cache-missed" in moved and (shares := cache.hit_shares(pair)):
        yield Figure("% of prompt tokens cached", 100 * shares[0], 100 * shares[1], has_moved=True)

    endpoints = pair.series.endpoints(pair.calm)
    if endpoints and status.endpoints is not None:
        yield Figure("Endpoints", round(endpoints), status.endpoints, has_moved="fewer-endpoints" in moved)

    slower = moved.get("slower-endpoints")
    pod = slower.subject if slower else None
    before, now = (
        pair.series.token_seconds(pair.calm, pod),
        pool.token_seconds.get(pod) if pod else pair.series.token_seconds(pair.recent),
    )
    if before and now:
        label = "Its inter-token latency, ms" if pod else "Inter-token latency, ms"
        yield Figure(label, 1000 * before, 1000 * now, has_moved=slower is not None)

    if "config-changed" in moved:
        before, now = rollout.limits(pair, status, rollout.time_of(pair))
        if before and now:
            yield Figure("Limit of an endpoint", round(before), round(now), has_moved=before >= LEAST_FACTOR * now)


def _lengths(pair: Comparison, *, are_longer: bool) -> Iterator[Figure]:
    counted = demand.tokens(pair)
    if counted is None:
        return
    prompts = [requests.input_tokens / requests.metered for requests in counted]
    answers = [requests.output_tokens / requests.metered for requests in counted]
    for label, (before, now) in (("Tokens in a prompt", prompts), ("Tokens in an answer", answers)):
        yield Figure(label, before, now, has_moved=are_longer and now >= LEAST_FACTOR * before)
