"""Reads some hours of one pool closely, runs the rules over them, and keeps the little that incidents need."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from flowcontrol import spans
from flowcontrol.diagnosis import memory
from flowcontrol.diagnosis.context import LOSS_MEMORY_SECONDS
from flowcontrol.diagnosis.diagnose import RULES
from flowcontrol.diagnosis.episodes import Episode
from flowcontrol.diagnosis.findings import Since
from flowcontrol.diagnosis.rule import TOPICS_OF_LOAD, Topic
from flowcontrol.history import reassess, requests
from flowcontrol.history.timeline import Timeline
from flowcontrol.measures import counters, targets
from flowcontrol.measures.epp import Epp
from flowcontrol.measures.outcomes import LONGEST_INTERVAL_SECONDS, NO_LOSS
from flowcontrol.pairs import Pairs
from flowcontrol.prometheus import signals
from flowcontrol.prometheus.names import Signal
from flowcontrol.prometheus.request import Read, Request
from flowcontrol.prometheus.window import GRID_SECONDS, LIVE_SECONDS, Window
from flowcontrol.review import harm
from flowcontrol.review.counts import read_counters
from flowcontrol.spans import Span

CLEARING_SECONDS = 2 * LOSS_MEMORY_SECONDS
"""A finding is cleared up to this long after its harm has ended."""

# No finding of harm is raised for less long. Looks fall on multiples of this, whatever range is asked for.
_LOOK_SECONDS = 45
# A capture keeps its older hours coarsely, and the rules need a few rows.
_LEAST_STEPS_IN_A_LOOK = 4

AT_EACH_SCRAPE = (
    signals.SATURATION,
    signals.bundled(signals.TRAFFIC, signals.QUEUE, signals.POOL, signals.LOAD),
    signals.GATEWAY,
)
AT_EACH_LOOK = (signals.bundled(signals.BUILD, signals.WAITS, signals.LATENCY), signals.ROUTING, signals.SERVERS)


@dataclass(frozen=True, slots=True)
class Losses:
    """The scrapes at which a band had lost requests, and how many."""

    times: Sequence[float]
    counts: Sequence[float]

    def within(self, span: Span) -> float:
        return sum(self.counts[bisect_left(self.times, span.start) : bisect_right(self.times, span.end)])


@dataclass(frozen=True, slots=True)
class Block:
    """Some hours of one pool. It is small, since many are kept."""

    episodes: Sequence[Episode]
    """Those of harm, dated by the scrapes."""
    seen: Sequence[Span]
    lost: Pairs[int | None, Losses]
    restarts: Sequence[float]
    """When an EPP was first scraped after a restart. What it had counted since its last scrape is not known."""
    problem: str = ""


def read_block(read: Read, timeline: Timeline, pods: Iterable[str], span: Span, until: float) -> Block:
    """The series are read up to `until`, since harm ends with the first scrape after it. Raises Unavailable."""
    scope = replace(requests.scope(timeline), epps=frozenset(pods), pool="")
    whole = Span(span.start - LIVE_SECONDS, until)
    window = read_counters(read, Request(AT_EACH_SCRAPE, whole, scope, GRID_SECONDS))
    window.absorb(read(Request(AT_EACH_LOOK, span, scope, _LOOK_SECONDS)))
    epps = targets.epps_of(timeline.with_every_replica, window)
    seen = spans.joined(each for epp in epps for each in epp.outcomes.scraped(window.step))
    found = reassess.episodes(timeline, window, _looks(window, seen, span))
    scrapes = sorted({time for epp in epps for time in epp.outcomes.times})
    harms = [each for each in found if _is_harm(each, timeline, window)]
    return Block(
        episodes=[_dated(each, epps, scrapes, seen, span) for each in harms],
        seen=spans.within(spans.joined(seen, LONGEST_INTERVAL_SECONDS), span),
        lost=_losses(epps, span),
        restarts=[time for epp in epps for time in epp.restarts],
        problem=window.problem,
    )


def _looks(window: Window, seen: Sequence[Span], span: Span) -> list[Span]:
    every = max(_LOOK_SECONDS, window.step)
    reach = max(LIVE_SECONDS, _LEAST_STEPS_IN_A_LOOK * window.step)
    times = {*range(math.ceil(span.start / every) * every, math.ceil(span.end), every), span.end}
    looks = [Span(time - reach, time) for time in times]
    # What was lost in a long gap shows only against the scrape before it.
    looks += [Span(min(before.end, after.start - reach), after.start) for before, after in pairwise(seen)]
    first_scrape = seen[0].start if seen else math.inf
    return sorted(
        (look for look in looks if max(span.start, first_scrape) <= look.end <= span.end), key=lambda look: look.end
    )


def _is_harm(episode: Episode, timeline: Timeline, window: Window) -> bool:
    if not harm.is_harm(episode.code, episode.severity):
        return False
    topic = RULES[episode.code].topic
    if window.step > GRID_SECONDS:
        # Coarse rows hold the peaks of the queues, and only the counters are as they were.
        return topic is Topic.LOSSES
    # What objects alone show is on record, or else is today's news and may not have held then.
    facts, _ = timeline.at(episode.raised)
    return topic in TOPICS_OF_LOAD or episode.code not in memory.shown_by_objects(facts, episode.raised)


def _dated(
    episode: Episode, epps: Sequence[Epp], scrapes: Sequence[float], seen: Sequence[Span], span: Span
) -> Episode:
    """It begins with the first scrape that shows it, and ends with the first that does not."""
    raised = episode.raised
    in_sight_from = max((each.start for each in seen if each.start <= raised), default=raised)
    # A finding that has no start of its own, such as a slow pod's, says nothing of the time before the block.
    has_no_start = episode.course is not None and episode.course.latest.since == Since(None)
    earliest = raised if has_no_start else max(in_sight_from, raised - LIVE_SECONDS)
    onset = Since(episode.since)
    if episode.since is None or episode.since < earliest:
        onset = Since(earliest, earlier=True)
    held_until = episode.cleared or span.end
    if episode.gaps and (episode.gaps[-1].end or held_until) >= held_until:
        held_until = episode.gaps[-1].start
    last_sign = max(_signs(episode, epps, Span(held_until - CLEARING_SECONDS, held_until)), default=None)
    if last_sign is None:
        return harm.dated(episode, onset, held_until)
    following = scrapes[bisect_right(scrapes, last_sign) :][:1]
    is_in_sight = any(each.start <= last_sign < each.end for each in seen)
    return harm.dated(episode, onset, following[0] if following and is_in_sight else last_sign)


def _signs(episode: Episode, epps: Sequence[Epp], span: Span) -> Iterator[float]:
    """The scrapes at which the bands that it names lost requests, or had some waiting."""
    topic = RULES[episode.code].topic
    if topic is Topic.PACE:
        return
    bands = episode.course.latest.bands if episode.course else ()
    for priority, losses in _losses(epps, span).items():
        if priority is None or priority in bands or not bands:
            yield from losses.times
    if topic is Topic.LOSSES:
        return
    signal = Signal.ENGINE_WAITING if topic is Topic.BACKLOG else Signal.QUEUED
    for epp in epps:
        table = epp.table(signal.table).cut(*span)
        for labels, sizes in table.series(signal):
            if not labels or not bands or counters.priority_of(labels[0]) in bands:
                yield from (time for time, size in zip(table.times, sizes, strict=True) if size >= 1)


def _losses(epps: Iterable[Epp], span: Span) -> dict[int | None, Losses]:
    """Those that the scrapes after the span's start showed, up to its end."""
    found: dict[int | None, list[tuple[float, float]]] = defaultdict(list)
    for epp in epps:
        times = epp.outcomes.times
        rows = range(max(1, bisect_right(times, span.start)), bisect_right(times, span.end))
        for (priority, outcome), totals in epp.outcomes.totals.items():
            if outcome not in NO_LOSS:
                found[priority] += [(times[row], lost) for row in rows if (lost := totals[row] - totals[row - 1])]
    by_band = {priority: zip(*sorted(pairs), strict=True) for priority, pairs in found.items() if pairs}
    return {priority: Losses(times, counts) for priority, (times, counts) in by_band.items()}
