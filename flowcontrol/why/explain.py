"""Puts the causes together, reading no further back than it must."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from flowcontrol import words
from flowcontrol.assess import Assessment
from flowcontrol.causes import Cause, Neighbours, SlowPod, Why
from flowcontrol.prometheus.window import LONGEST_SCRAPE_SECONDS, Window
from flowcontrol.spans import Span
from flowcontrol.status import Status
from flowcontrol.why import calm, demand, figures, rollout, supply
from flowcontrol.why.comparison import Comparison
from flowcontrol.why.rollout import Record
from flowcontrol.why.series import Flow, PoolSeries

# A longer stretch is no steadier, and takes in the rise and fall of the day.
_LONGEST_CALM_SECONDS = 1800
_MOST_NEIGHBOURS_NAMED = 8
_OLDEST_PRESENT_SECONDS = 2 * LONGEST_SCRAPE_SECONDS

logger = logging.getLogger(__name__)


def explain(pool: Assessment, pasts: Iterable[Window], record: Record, at: float) -> Why:
    """Why a pool is under strain. `pasts` reach further and further back, and are taken only until one answers.

    It never raises, so that a fault here costs nothing else.
    """
    try:
        why = _search(pool, pasts, record, at)
    except Exception as error:
        logger.exception("Pool %s cannot be compared with its past", pool.facts.key)
        why = Why(doubt=f"Poolwatch failed to work it out ({type(error).__name__}); its log has the details.")
    if why.causes:
        return why
    if slow := supply.slow_pods(pool.slow_pods, pool.status, None):
        return Why((slow,))
    return why if pool.wants_cause else Why(is_unread=why.is_unread)


def _search(pool: Assessment, pasts: Iterable[Window], record: Record, at: float) -> Why:
    doubt = "There are no series of the pool's past to compare it with."
    for past in pasts:
        if past.unread:
            return Why(doubt=f"The pool's past cannot be read: {next(iter(past.unread.values()))}.", is_unread=True)
        series = PoolSeries(past, pool.facts, at, pool.status.setup.extractor.unmeasured(pool.facts))
        if not series.times or at - series.times[-1] > _OLDEST_PRESENT_SECONDS:
            break
        pair = calm.find(series, [pod.name for pod in pool.slow_pods])
        if pair and (why := _compare(pair, pool, record)):
            return why
        if pair:
            doubt = "Requests, their length, the pods and the EPP are as they were before the pool got worse."
        else:
            span = words.duration(at - series.times[0])
            doubt = f"The trouble is too new to judge, or the last {span} hold no calmer stretch to compare with."
        # With no harm done, a change of long ago is just how things are now.
        if pool.strain != "harm":
            break
    return Why(doubt=doubt)


def _compare(whole: Comparison, pool: Assessment, record: Record) -> Why | None:
    for stretch in _baselines(whole.calm):
        pair = replace(whole, calm=stretch)
        if not pair.series.seconds_seen(stretch):
            continue
        if causes := _causes(pair, pool.status, pool.slow_pods, record):
            return Why(
                causes,
                stretch,
                pair.recent,
                tuple(figures.before_and_now(pair, pool, causes)),
                _neighbours(pair, causes),
            )
    return None


def _baselines(stretch: Span) -> Iterator[Span]:
    """The end of the calm stretch, and then its start: a load that crept up was nearly as high just before."""
    yield Span(max(stretch.start, stretch.end - _LONGEST_CALM_SECONDS), stretch.end)
    yield Span(stretch.start, stretch.start + min(_LONGEST_CALM_SECONDS, stretch.seconds / 2))


def _causes(pair: Comparison, status: Status, slow: Sequence[SlowPod], record: Record) -> tuple[Cause, ...]:
    found = [demand.more_requests(pair), demand.longer_requests(pair), supply.fewer_endpoints(pair, status)]
    newly_slow = [pod for pod in slow if not supply.was_always_slow(pair, pod)]
    found.append(
        supply.slow_pods(newly_slow, status, pair) or supply.slower_pool(pair, status, has_other_cause=any(found))
    )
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
    return Neighbours(cause.subject, cause.priority, before, now, wait_before, wait, named)
