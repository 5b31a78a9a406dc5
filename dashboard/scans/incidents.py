"""Lists incidents: a sweep of all pools, a close reading of what it finds, and then the rules for each incident."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from dashboard.scans.scan import Progress, Scan
from dashboard.snapshot import Snapshot
from flowcontrol import spans
from flowcontrol.assess import Assessment
from flowcontrol.history.change import Change
from flowcontrol.history.past import Past
from flowcontrol.history.timeline import Timeline
from flowcontrol.prometheus.window import LIVE_SECONDS
from flowcontrol.review import counting, examining, incidents, marks
from flowcontrol.review.incidents import Incident, Outline, Testimony
from flowcontrol.review.marks import Block, Marks
from flowcontrol.review.sweep import Sighting, Sweep
from flowcontrol.spans import Span
from pools.errors import BadInput, TooMuch, Unavailable
from pools.facts import PoolKey

_BLOCK_SECONDS = 2 * spans.HOUR
_NEWEST_BLOCK_SECONDS = 1800
_EDGE_SECONDS = 300
_SWEEP_SHARE = 0.4
_BLOCKS_SHARE = 0.2
_WEIGHT_OF_A_MOMENT = 10
_POOLS_FOR_A_WEIGHT = 8


@dataclass(frozen=True, slots=True)
class IncidentReport:
    span: Span
    incidents: Sequence[Incident]
    """Newest first."""
    seen: Mapping[PoolKey, Sequence[Span]]
    """For every pool, when Prometheus has its series. At other times only the record can show an incident."""
    problems: Sequence[str] = ()
    """Why incidents or their figures may be missing."""

    def joined_with(self, others: Sequence[Self], problems: Sequence[str]) -> Self:
        every = [self, *others]
        found = sorted((each for report in every for each in report.incidents), key=_newest_first)
        seen = dict(sorted(pair for report in every for pair in report.seen.items()))
        return replace(self, incidents=found, seen=seen, problems=problems)


def _newest_first(incident: Incident) -> tuple[float, PoolKey]:
    return -incident.start, incident.key


class IncidentScan:
    """`closing` holds the pools' assessments at the end of the range."""

    def __init__(self, scan: Scan, outlines: Sequence[Outline], closing: Snapshot, span: Span) -> None:
        self._scan = scan
        self._closing = closing.pools
        self._range = span
        self._span = span
        self._outlines = {each.facts.key: self._with_closing_findings(each) for each in outlines}
        self._sightings: dict[PoolKey, list[tuple[str, Sighting]]] = defaultdict(list)

    def run(self, progress: Progress[IncidentReport], wanted: Callable[[Incident], bool]) -> IncidentReport:
        """Only the `wanted` incidents are examined and reported."""
        self._sweep(progress)
        seen = {key: self._seen(key) for key in sorted(self._outlines)}
        found = sorted(filter(wanted, self._find(progress)), key=_newest_first)
        listed: list[Incident | None] = list(found)

        def report() -> IncidentReport:
            certain = [each for each in listed if each and each.is_certain]
            return IncidentReport(self._range, certain, seen, self._scan.problems)

        done = _SWEEP_SHARE + _BLOCKS_SHARE
        progress(done, report())
        for index, examined in enumerate(self._scan.each(self._examined, found)):
            listed[index] = examined
            progress(done + (1 - done) * index / len(found), report())
        return report()

    def _with_closing_findings(self, outline: Outline) -> Outline:
        """They tell of harm that no series shows, such as a picker that is down, even with no record."""
        pool = self._closing.get(outline.facts.key)
        if pool is None:
            return outline
        return replace(outline, testimonies=(*outline.testimonies, *Testimony.all_of(pool, self._span.end)))

    def _sweep(self, progress: Progress[IncidentReport]) -> None:
        scan = self._scan
        readable = [each.facts for each in self._outlines.values() if not each.is_ambiguous]
        namespaces = frozenset(facts.namespace for facts in readable)

        def swept(part: Span) -> list[Sweep] | None:
            weight = 1 + len(readable) // _POOLS_FOR_A_WEIGHT
            return scan.readings(("sweep", namespaces), partial(scan.reads.sweep, namespaces), part, weight)

        # Harm may have begun just before the range. A full hour also lets the next range share the first slice.
        start = (self._span.start - LIVE_SECONDS) // spans.HOUR * spans.HOUR
        parts = spans.slices(Span(start, self._span.end)) if readable else []
        for index, sweeps in enumerate(scan.each(swept, parts)):
            progress(_SWEEP_SHARE * index / len(parts), None)
            for sweep in sweeps or ():
                scan.note(sweep.problem)
                for facts in readable:
                    self._sightings[facts.key] += sweep.of_pool(facts).items()

    def _seen(self, key: PoolKey) -> list[Span]:
        every = (each for _, sighting in self._sightings[key] for each in sighting.seen)
        return spans.within(spans.joined(every, gap_seconds=1), self._span)

    def _pods(self, key: PoolKey, span: Span) -> frozenset[str]:
        """The EPP pods that the pool had in a span."""
        return frozenset(pod for pod, sighting in self._sightings[key] if spans.within(sighting.seen, span))

    def _find(self, progress: Progress[IncidentReport]) -> list[Incident]:
        scan = self._scan
        to_read = [(outline, span) for outline in self._outlines.values() for span in self._to_read_closely(outline)]
        blocks: dict[PoolKey, list[Block]] = defaultdict(list)
        for index, block in enumerate(scan.each(lambda pair: scan.attempt(partial(self._block, *pair)), to_read)):
            progress(_SWEEP_SHARE + _BLOCKS_SHARE * index / len(to_read), None)
            if block:
                scan.note(block.problem)
                outline, _ = to_read[index]
                blocks[outline.facts.key].append(block)
        found = (incidents.find(outline, Marks(blocks[key]), self._span) for key, outline in self._outlines.items())
        return [incident for own in found for incident in own]

    def _to_read_closely(self, outline: Outline) -> list[Span]:
        """In blocks with round edges, which the next scan will ask for too."""
        key, end = outline.facts.key, self._span.end
        suspect = [each for _, sighting in self._sightings[key] for each in sighting.suspect]
        suspect += [Span(each.start, each.end) for each in outline.testimonies]
        padded = []
        for each in suspect:
            # The calm on either side tells where an incident begins, and whether it is over.
            until = end if end - each.end < incidents.LONGEST_UNSEEN_SECONDS else each.end + incidents.CALM_SECONDS
            padded.append(spans.rounded_out(Span(each.start - incidents.CALM_SECONDS, until), _EDGE_SECONDS))
        first, _ = spans.rounded_out(Span(self._span.start - incidents.CALM_SECONDS, end), _BLOCK_SECONDS)
        blocks = []
        for whole in spans.within(spans.joined(padded), Span(first, end)):
            *earlier, last = spans.cut(whole, _BLOCK_SECONDS)
            # The newest block is read again and again, and so is kept short.
            blocks += [*earlier, *(spans.cut(last, _NEWEST_BLOCK_SECONDS) if last.end == end else [last])]
        return [block for block in blocks if self._pods(key, block)]

    def _block(self, outline: Outline, span: Span) -> Block:
        facts = outline.facts
        pods = self._pods(facts.key, span)
        # What was lost in its last seconds is counted by the first scrape after it.
        until = min(span.end + counting.LONGEST_INTERVAL_SECONDS, self._span.end)

        def read() -> Block:
            window = self._scan.ask(partial(self._scan.reads.harm, facts, pods, Span(span.start, until)))
            return marks.block(Past(Timeline(facts), window, span.start - LIVE_SECONDS, span.end), span)

        key = ("block", facts.key, pods, span, until)
        return self._scan.memo.get(key, read, until=until, is_whole=lambda block: not block.problem)

    def _examined(self, incident: Incident) -> Incident | None:
        pool = self._scan.attempt(partial(self._worst_moment, incident))
        examined = examining.with_cause(incident, pool) if pool else incident
        if examined is None:
            return None
        tenants = self._scan.attempt(partial(self._lost_by_tenant, incident)) if incident.lost else None
        return replace(
            examining.with_tenants(examined, tenants), is_examined=True, change=self._change_before(incident)
        )

    def _worst_moment(self, incident: Incident) -> Assessment | None:
        key, at = incident.key, incident.worst_at
        if at >= self._span.end and key in self._closing:
            return self._closing[key]

        def read() -> Assessment | None:
            # A capture holds single moments of its last hours only.
            with contextlib.suppress(BadInput):
                snapshot = self._scan.ask(partial(self._scan.source.snapshot_at, at, key))
                if snapshot.sources.prometheus.state == "down":
                    raise Unavailable(snapshot.sources.prometheus.detail)
                return snapshot.pools.get(key)
            return None

        def is_whole(pool: Assessment | None) -> bool:
            return pool is None or not (pool.sight.unread or pool.why.is_unread)

        return self._scan.memo.get(("moment", key, at), read, until=at, weight=_WEIGHT_OF_A_MOMENT, is_whole=is_whole)

    def _lost_by_tenant(self, incident: Incident) -> dict[str, float] | None:
        asked = examining.tenant_read(incident.key, self._pods(incident.key, incident.stretch), incident.stretch)

        def read() -> dict[str, float] | None:
            window = self._scan.ask(partial(self._scan.source.tenant_series, asked))
            if window.unread:
                raise TooMuch(window.problem)
            return examining.lost_by_tenant(window, asked)

        # A long incident that goes on is read again only as often as it gains a point.
        key = ("tenants", incident.key, asked.step, asked.start // asked.step, asked.end // asked.step, incident.lasts)
        return self._scan.memo.get(key, read, until=asked.end - (asked.step if incident.lasts else 0))

    def _change_before(self, incident: Incident) -> Change | None:
        if incident.began_earlier:
            return None
        span = Span(incident.start - examining.CHANGE_SECONDS, incident.start + LIVE_SECONDS)

        def read() -> Change | None:
            timeline = self._scan.source.timelines(span, incident.key).get(incident.key)
            return examining.change_before(timeline, incident.start) if timeline else None

        return self._scan.memo.get(("change", incident.key, incident.start), read, until=span.end)
