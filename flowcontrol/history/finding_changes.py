"""When findings were raised and cleared in a range. Losing sight of one is neither, and nor is first seeing it."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from operator import attrgetter

from flowcontrol import spans, words
from flowcontrol.diagnosis.episodes import SHORTEST_GAP_SECONDS, Episode
from flowcontrol.history import reassess
from flowcontrol.history.pool import PoolHistory
from flowcontrol.history.timeline import Change, ChangeKind, Timeline
from flowcontrol.prometheus.names import TableName
from flowcontrol.prometheus.window import LIVE_SECONDS
from flowcontrol.spans import Span

# Each look at the past is a whole assessment, so a range gets a bounded number of them.
_MOST_LOOKS = 120
# Looks fall on multiples of this, so that a change has the same time in every range of up to an hour.
_LOOK_SECONDS = 30
_FIRST_READ_SECONDS = 20


def between(past: PoolHistory) -> list[Change]:
    """The changes on record, and those that the series show where there is none. Some may lie outside the range."""
    inferred, reassessed = _from_series(past)
    changes = list(inferred)
    starts, ends = past.timeline.record_starts, past.timeline.record_ends
    for episode in past.timeline.episodes:
        changes += _beginning(episode, starts, ends, inferred)
        changes += _end(episode, ends, inferred)
    return [*changes, *_outages([*reassessed, *past.timeline.episodes])]


def _beginning(
    episode: Episode, record_starts: set[float], record_ends: set[float], inferred: list[Change]
) -> Iterator[Change]:
    text = f"{episode.code}: {episode.summary}"
    is_first_sight = any(_was_open_at(start, episode) for start in record_starts)
    if episode.since is not None and not is_first_sight:
        yield Change(episode.raised, "raised", text, code=episode.code)
        return
    unrecorded_from = max((end for end in record_ends if end < episode.raised), default=0)
    if is_first_sight and _kinds(inferred, episode.code, unrecorded_from, episode.raised)[-1:] == ["raised"]:
        return
    if episode.since is None:
        yield Change(episode.raised, "ongoing", f"{text} It was under way when first seen.", code=episode.code)
    else:
        yield Change(episode.since, "raised", text, inferred=True, code=episode.code)


def _was_open_at(record_start: float, episode: Episode) -> bool:
    """Whether a finding held when the record began. One that rests on the past is raised only once that is read."""
    began_before = episode.since is not None and episode.since < record_start
    return episode.raised == record_start or (began_before and 0 < episode.raised - record_start <= _FIRST_READ_SECONDS)


def _end(episode: Episode, record_ends: set[float], inferred: list[Change]) -> Iterator[Change]:
    if episode.cleared is None:
        return
    if episode.cleared in record_ends or episode.cleared == episode.raised:
        yield Change(episode.cleared, "unobserved", f"The record stops here, with {episode.code} still open.")
    elif not episode.gaps or episode.gaps[-1].end != episode.cleared:
        yield Change(episode.cleared, "cleared", episode.code, code=episode.code)
    elif "cleared" not in _kinds(inferred, episode.code, episode.gaps[-1].start, episode.cleared):
        yield _cleared_unseen(episode.cleared, episode.code)


def _kinds(inferred: list[Change], code: str, start: float, end: float) -> list[ChangeKind]:
    """What the series show of a finding between two times, oldest first."""
    return [change.kind for change in inferred if change.code == code and start <= change.time <= end]


def _cleared_unseen(time: float, code: str) -> Change:
    return Change(time, "cleared", f"{code}, at some time while it was not observed.", inferred=True, code=code)


def _outages(episodes: Sequence[Episode]) -> Iterator[Change]:
    """A change for each outage. One outage hides several findings, each from a slightly different moment."""
    gaps = [(episode.code, Span(gap.start, gap.end or math.inf)) for episode in episodes for gap in episode.gaps]
    outages = spans.joined(span for _, span in gaps)
    hidden = defaultdict(set)
    for code, span in gaps:
        begun = bisect_right(outages, span.start, key=attrgetter("start"))
        hidden[outages[begun - 1]].add(code)
    for outage in outages:
        if outage.seconds >= SHORTEST_GAP_SECONDS:
            codes = words.listing(sorted(hidden[outage]))
            length = "since then" if outage.end == math.inf else f"for {words.duration(round(outage.seconds))}"
            yield Change(outage.start, "unobserved", f"Poolwatch could not check {codes} {length}.")


def _from_series(past: PoolHistory) -> tuple[list[Change], list[Episode]]:
    """The changes, oldest first, and the episodes that the rules give over the series where nothing was recorded."""
    timeline = past.timeline
    changes: list[Change] = []
    episodes: list[Episode] = []
    looks = _looks(past)
    for is_unrecorded, run in groupby(looks, key=lambda time: timeline.at(time)[1] or not timeline.episodes):
        times = list(run)
        if is_unrecorded:
            found = reassess.episodes(timeline, past.window, (Span(time - LIVE_SECONDS, time) for time in times))
            changes += _raised_and_cleared(found, first_look=times[0])
            if later := looks[looks.index(times[-1]) + 1 :]:
                changes += _not_carried_on(found, timeline, later[0])
                found = [_unseen_until(each, times[-1]) for each in found]
            episodes += found
    return sorted(changes, key=lambda change: change.time), episodes


def _raised_and_cleared(episodes: Sequence[Episode], first_look: float) -> Iterator[Change]:
    """The episodes' starts and ends. Where one follows straight on another, only the severity has changed."""
    starts = {(each.code, each.raised) for each in episodes}
    ends = {(each.code, each.cleared) for each in episodes}
    for each in episodes:
        if each.raised > first_look and (each.code, each.raised) not in ends:
            yield Change(each.raised, "raised", f"{each.code}: {each.summary}", inferred=True, code=each.code)
        if each.cleared is None or (each.code, each.cleared) in starts:
            continue
        if each.gaps and each.gaps[-1].end == each.cleared:
            yield _cleared_unseen(each.cleared, each.code)
        else:
            yield Change(each.cleared, "cleared", each.code, inferred=True, code=each.code)


def _not_carried_on(episodes: Sequence[Episode], timeline: Timeline, time: float) -> Iterator[Change]:
    """Clears the findings that the series showed just before the record begins, and of which it knows nothing."""
    began = max((start for start in timeline.record_starts if start <= time), default=time)
    recorded = {episode.code for episode in (*timeline.open_at(began), *timeline.open_at(time))}
    for each in episodes:
        if each.cleared is None and each.code not in recorded and not (each.course and each.course.unseen_since):
            yield Change(time, "cleared", each.code, inferred=True, code=each.code)


def _unseen_until(episode: Episode, time: float) -> Episode:
    """The episode with its gap closed at a time. From then on, the record tells what could be checked."""
    return replace(episode, course=episode.course.regained_sight(time)) if episode.course else episode


def _looks(past: PoolHistory) -> Sequence[int]:
    """The times at which to run the rules. A long range lacks the single scrapes that they need."""
    tables = [epp.table(TableName.POOL) for epp in past.epps]
    first_scrape = min((table.times[0] for table in tables if table.times), default=None)
    if not past.is_fine or first_scrape is None:
        return []
    step = _LOOK_SECONDS * math.ceil((past.end - past.start) / _MOST_LOOKS / _LOOK_SECONDS)
    first = math.ceil(max(past.start, first_scrape) / step) * step
    return range(first, int(past.end) + 1, step)
