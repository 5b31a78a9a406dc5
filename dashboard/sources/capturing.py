"""Takes a capture from any source."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from dashboard import times
from dashboard.record.differences import FACTS
from dashboard.sources import tenant_captures
from dashboard.sources.base import Source
from flowcontrol.captures.capture import MAX_BYTES, Capture, CaptureError
from flowcontrol.diagnosis.assess import Assessment, assess
from flowcontrol.history import requests
from flowcontrol.history.timeline import Entry, Timeline
from flowcontrol.history.why import lookback
from flowcontrol.history.why.explain import explain
from flowcontrol.measures import gateways, targets
from flowcontrol.prometheus import signals
from flowcontrol.prometheus.names import TableName
from flowcontrol.prometheus.request import FINE_SECONDS, Request
from flowcontrol.prometheus.window import LIVE_SECONDS, Window
from flowcontrol.spans import Span
from flowcontrol.whatif import mix
from pools.errors import Unavailable

# Findings last longer than this, so looking this often misses no strain.
_LOOK_SECONDS = 90
# One read of a pool's past serves the moments this far before its end, which still have some past of their own.
_COVERED_SECONDS = 600
# Any moment of a capture's last hours can be opened, and needs a fresh row.
_LONGEST_FINE_TIMING_STEP = 60
# A minute must span whole steps, and a pool may have hundreds of adapters.
_MODEL_STEP = 20
# A capture holds a pool's facts in full after each change. This leaves most of the file for the series.
_MOST_BYTES_OF_CHANGES = MAX_BYTES // 4


def take(source: Source, timelines: Iterable[Timeline], span: Span, *, ends_now: bool) -> Capture:
    """The pools' records and series over a range: its last hours scrape by scrape, and a longer one coarsely too.

    Raises CaptureError if the pools changed too often.
    """
    pools = tuple(timelines)
    _refuse_too_many_changes(pools)
    recent = Span(max(span.start, span.end - FINE_SECONDS), span.end)
    fine = _fine_series(source, pools, recent)
    coarse = _coarse_series(source, pools, span) if span.start < recent.start else None
    if ends_now:
        pools = tuple(_with_present(timeline, span.end) for timeline in pools)
    past, why_lost = _lookback(source, pools, fine, recent)
    if why_lost:
        fine.unread |= dict.fromkeys((TableName.DEMAND, TableName.PACE), why_lost)
    for timeline in pools:
        own = [_only_its_own(window, timeline) for window in (fine, past) if window]
        fine.absorb(tenant_captures.series(source.read, timeline.with_every_replica, own, recent))
    return Capture(span.start, span.end, pools, fine, recent.start, coarse, source.builder, past, source.name)


def losses(taken: Capture) -> list[str]:
    """A sentence for each reason why series are missing from a capture, with every table that it cost."""
    sentences = []
    for where, window in (("it", taken.fine), ("its long range", taken.coarse)):
        if window is None:
            continue
        tables_by_reason = defaultdict(list)
        for table, reason in window.unread.items():
            tables_by_reason[reason].append(signals.subjects([table]))
        sentences += [f"Missing from {where} ({why}): {'; '.join(lost)}." for why, lost in tables_by_reason.items()]
        if window.problem and not window.unread:
            sentences.append(f"Series may be missing from {where}: {window.problem}.")
    return sentences


def _refuse_too_many_changes(timelines: Sequence[Timeline]) -> None:
    """It counts from the newest change back, so it stops early and can tell how much would fit."""
    changed = sorted((entry for each in timelines for entry in each.entries[1:]), key=lambda entry: -entry.start)
    fits_from = max((each.detailed_from for each in timelines), default=0)
    size = 0
    for entry in changed:
        size += len(FACTS.dump_json(entry.facts))
        if size > _MOST_BYTES_OF_CHANGES:
            fits_from = max(fits_from, entry.start)
            break
    if fits_from:
        busiest = max(timelines, key=lambda each: len(each.entries)).latest.key
        raise CaptureError(
            f"pool {busiest} changed more often in this range than a capture can hold; "
            f"take a range that starts at {times.iso(fits_from + 1)} or later"
        )


def _fine_series(source: Source, timelines: Iterable[Timeline], span: Span) -> Window:
    fine = Window()
    for timeline in timelines:
        facts, _ = timeline.at(span.end)
        history = requests.history(timeline, span)
        step = min(requests.timing_step(timeline, span), _LONGEST_FINE_TIMING_STEP)
        fine.absorb(_read_history(source, timeline, history))
        for request in (
            replace(history, queries=(signals.FIRST_TOKEN, signals.POOL, signals.SLOWING)),
            replace(history, queries=(signals.MODEL_COUNTS,), step=_MODEL_STEP),
            requests.timings(timeline, requests.EVERY_CHARTED_TIMING, span, step),
            # A capture opens at its end, which is to read as the page did.
            requests.timings_at(timeline, (*requests.ALL_TIMINGS, signals.FIRST_TOKEN), span.end),
            requests.pod_load(facts, history.span),
            requests.engine_work(facts, span),
        ):
            fine.absorb(_only_its_own(source.read(request), timeline))
        senders = _only_its_own(mix.read(source.read, facts, span), timeline)
        fine.absorb(senders.cut(0, math.inf, tables=[TableName.DEMAND]))
    return fine


def _read_history(source: Source, timeline: Timeline, request: Request) -> Window:
    window = source.read(request)
    if window.is_failed:
        raise Unavailable(window.problem)
    return _only_its_own(window, timeline)


def _coarse_series(source: Source, timelines: Iterable[Timeline], span: Span) -> Window | None:
    coarse = None
    for timeline in timelines:
        history = _read_history(source, timeline, requests.history(timeline, span))
        coarse = coarse or Window(history.step)
        coarse.absorb(history)
        coarse.absorb(
            _only_its_own(source.read(requests.timings(timeline, requests.EVERY_CHARTED_TIMING, span)), timeline)
        )
    return coarse


def _lookback(source: Source, timelines: Iterable[Timeline], fine: Window, span: Span) -> tuple[Window | None, str]:
    """As much of each pool's past as it takes to say why, whenever it is under strain. Also why any part is lost."""
    kept = Window()
    why_lost = ""
    for timeline in timelines:
        strains = list(_strains(timeline, _only_its_own(fine, timeline), span))
        # The same tenants are read each time, since one whose series began halfway would seem to be new.
        busy = (lookback.busy_tenants(source.read, pool.facts, looked.end) for pool, looked in strains)
        tenants = {tenant for window in busy for tenant in lookback.named_in(window)}
        for pool, looked in strains:
            needed, failure = _past_needed(
                lookback.pasts(source.read, pool.facts, looked.end, tenants), pool, timeline, looked.start
            )
            kept.absorb(needed)
            why_lost = why_lost or failure
    return (kept if kept.namespaces else None), why_lost


def _strains(timeline: Timeline, fine: Window, span: Span) -> Iterator[tuple[Assessment, Span]]:
    """The pool at some times under strain, each with the time until which that may have lasted. The latest first."""
    covered_from = math.inf
    for seconds_ago in range(0, math.ceil(span.seconds) + 1, _LOOK_SECONDS):
        at = span.end - seconds_ago
        if at > covered_from:
            continue
        facts, standing_in = timeline.at(at)
        pool = assess(facts, fine.cut(at - LIVE_SECONDS, at), at, standing_in=standing_in)
        if pool.strain:
            until = min(span.end, at + _LOOK_SECONDS)
            yield pool, Span(at, until)
            covered_from = until - _COVERED_SECONDS


def _past_needed(pasts: Iterable[Window], pool: Assessment, timeline: Timeline, at: float) -> tuple[Window, str]:
    """A part that could not be read is left out, so that it does not put the other moments in doubt."""
    needed = Window()
    for past in pasts:
        if past.unread:
            return needed, next(iter(past.unread.values()))
        needed = _only_its_own(past, timeline)
        if explain(pool, [needed.cut(0, at)], lambda _: None, at).calm or pool.strain != "harm":
            break
    return needed, ""


def _with_present(timeline: Timeline, now: float) -> Timeline:
    """The objects that were just read are a record of this moment, and not stand-ins."""
    return replace(timeline, entries=(*timeline.entries, Entry(now, now, timeline.latest)))


def _only_its_own(window: Window, timeline: Timeline) -> Window:
    """A query may cover more pods than the pool's."""
    facts = timeline.with_every_replica
    pods = {replica.name for replica in facts.replicas}
    servers = requests.servers_of(timeline)
    own = [
        (namespace, pod)
        for (namespace, pod), target in window.targets()
        if pod in pods or servers.role_of(pod) is not None or targets.names_pool(target, facts.name)
    ]
    kept = window.cut(0, math.inf, own)
    if (of_gateways := gateways.own_table(facts, window)).times:
        kept.table(gateways.TARGET, TableName.GATEWAY).merge(of_gateways.cut(0, math.inf), overwrite=True)
    return kept
