"""Lists incidents: a sweep of all pools, the rules over what it finds, and then the cause of each incident."""

import contextlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

from dashboard.access.reader import Reader
from dashboard.jobs import Progress
from dashboard.record.pieces import Kind
from dashboard.review.forms import Choice
from dashboard.snapshot import Snapshot
from dashboard.sources.scan import Scan, by_namespaces
from dashboard.times import SHARED_SECONDS
from flowcontrol import spans
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.history.timeline import Change, Timeline
from flowcontrol.measures.outcomes import LONGEST_INTERVAL_SECONDS
from flowcontrol.prometheus.window import LIVE_SECONDS
from flowcontrol.review import examining, harm, incidents
from flowcontrol.review.blocks import Block, read_block
from flowcontrol.review.incidents import CALM_SECONDS, Incident, Outline
from flowcontrol.review.sweep import PoolSweep, read_sweep
from flowcontrol.spans import Span
from pools.errors import BadInput, Unavailable
from pools.facts import PoolKey

_BLOCK_SECONDS = 2 * spans.HOUR
_NEWEST_BLOCK_SECONDS = 1800
_EDGE_SECONDS = 300
_SWEEP_SHARE = 0.4
_BLOCKS_SHARE = 0.2
# What a query costs Prometheus in memory grows with its pools.
_POOLS_IN_A_SWEEP = 50
_WEIGHT_OF_A_MOMENT = 10
# A range that ends within this long of the present ends now.
_PRESENT_SECONDS = 2 * SHARED_SECONDS

_SWEEP = Kind.of_dataclass("sweep", PoolSweep)
_BLOCK = Kind.of_dataclass("block", Block)
_EXAMINED = Kind.of_dataclass("incident", Incident)


@dataclass(frozen=True, slots=True)
class IncidentReport:
    span: Span
    incidents: Sequence[Incident]
    """Newest first."""
    seen: Mapping[PoolKey, Sequence[Span]]
    """For every pool, when Prometheus has its series. At other times only the record can show an incident."""
    problems: Sequence[str] = ()
    """Why incidents or their figures may be missing."""
    created: Mapping[PoolKey, float | None] = field(default_factory=dict)

    def lifetime(self, key: PoolKey) -> Span:
        return spans.lifetime(self.span, self.created.get(key), spans.seconds(self.seen[key]))

    def joined_with(self, others: Sequence[Self], problems: Sequence[str]) -> Self:
        every = [self, *others]
        found = sorted((each for report in every for each in report.incidents), key=_newest_first)
        seen = dict(sorted(pair for report in every for pair in report.seen.items()))
        created = {key: time for report in every for key, time in report.created.items()}
        return replace(self, incidents=found, seen=seen, problems=problems, created=created)


def _newest_first(incident: Incident) -> tuple[float, PoolKey]:
    return -incident.start, incident.key


def list_incidents(
    reader: Reader, choice: Choice, span: Span, progress: Progress[IncidentReport], around: float | None = None
) -> IncidentReport:
    """With `around`, only the incidents near that time. It may take long, so a view runs it in the background."""
    present = choice.present(reader)
    key = choice.key_in(reader.cluster)
    ambiguous = {key for key, pool in present.pools.items() if pool.is_ambiguous}
    chosen = (each for each in reader.outlines(span, key) if choice.covers(each.facts.key))
    outlines = [replace(each, is_ambiguous=each.facts.key in ambiguous) for each in chosen]
    closing = present if span.end > reader.now() - _PRESENT_SECONDS else Snapshot()
    if outlines and closing is not present:
        # A capture holds single moments of its last hours only.
        with contextlib.suppress(BadInput):
            closing = reader.snapshot(span.end, key)
    return _IncidentScan(reader.scan(), outlines, closing, span).run(progress, around)


class _IncidentScan:
    """`closing` holds the pools' assessments at the end of the range."""

    def __init__(self, scan: Scan, outlines: Sequence[Outline], closing: Snapshot, span: Span) -> None:
        self._scan = scan
        self._closing = closing.pools
        self._span = span
        self._outlines = {each.facts.key: self._with_closing_findings(each) for each in outlines}
        self._sweeps: dict[PoolKey, Sequence[PoolSweep]] = defaultdict(list)
        self._expired: dict[PoolKey, list[Span]] = defaultdict(list)
        self._half_read: set[PoolKey] = set()

    def run(self, progress: Progress[IncidentReport], around: float | None = None) -> IncidentReport:
        self._sweep(progress)
        near = (each for each in self._find(progress, around) if around is None or each.distance(around) < CALM_SECONDS)
        found = sorted(near, key=_newest_first)
        listed = list(found)
        seen = {key: self._seen(key) for key in sorted(self._outlines)}
        created = {key: each.facts.created for key, each in self._outlines.items()}

        def report() -> IncidentReport:
            return IncidentReport(self._span, sorted(listed, key=_newest_first), seen, self._scan.problems, created)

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
        return replace(outline, episodes=(*outline.episodes, *harm.under_way(pool, self._span.end)))

    def _sweep(self, progress: Progress[IncidentReport]) -> None:
        readable = [each.facts for each in self._outlines.values() if not each.is_ambiguous]
        # Harm may have begun just before the range. A full hour also lets the next range share the first slice.
        whole = Span((self._span.start - LIVE_SECONDS) // spans.HOUR * spans.HOUR, self._span.end)
        read = partial(read_sweep, self._scan.read)
        groups = by_namespaces(readable, _POOLS_IN_A_SWEEP)

        def report(index: int, share: float) -> None:
            progress(_SWEEP_SHARE * (index + share) / len(groups), None)

        for index, group in enumerate(groups):
            self._sweeps |= self._scan.of_pools(_SWEEP, read, group, whole, partial(report, index)).pools

    def _seen(self, key: PoolKey) -> list[Span]:
        every = (span for swept in self._sweeps[key] for own in swept.seen.values() for span in own)
        seen = spans.within(spans.joined(every, gap_seconds=1), self._span)
        return [part for each in seen for part in spans.without(each, self._expired[key])]

    def _pods(self, key: PoolKey, span: Span) -> frozenset[str]:
        """The EPP pods that the pool had in a span, or just before it."""
        whole = Span(span.start - LIVE_SECONDS, span.end)
        return frozenset(
            pod for swept in self._sweeps[key] for pod, seen in swept.seen.items() if spans.within(seen, whole)
        )

    def _find(self, progress: Progress[IncidentReport], around: float | None) -> list[Incident]:
        scan = self._scan
        first, _ = spans.rounded_out(Span(self._span.start - CALM_SECONDS, self._span.end), _BLOCK_SECONDS)
        reach = Span(first, self._span.end)
        recorded = scan.recorded(
            _BLOCK, [each.facts for each in self._outlines.values() if not each.is_ambiguous], reach
        )
        blocks = {key: dict(recorded.get(key, {})) for key in self._outlines}
        to_read = [
            (outline, span)
            for key, outline in self._outlines.items()
            for span in self._to_read_closely(outline, around, spans.without(reach, blocks[key]))
        ]
        for index, block in enumerate(scan.each(lambda pair: scan.attempt(partial(self._block, *pair)), to_read)):
            progress(_SWEEP_SHARE + _BLOCKS_SHARE * index / len(to_read), None)
            if block:
                scan.note(block.problem)
                outline, span = to_read[index]
                blocks[outline.facts.key][span] = block
                if not block.seen:
                    # The sweep is from the record, and Prometheus has since let these hours go.
                    self._expired[outline.facts.key].append(span)
        found = (
            incidents.find(outline, [blocks[key][span] for span in sorted(blocks[key])], self._span)
            for key, outline in self._outlines.items()
        )
        return [incident for own in found for incident in own]

    def _to_read_closely(self, outline: Outline, around: float | None, lacking: Sequence[Span]) -> list[Span]:
        """In blocks with round edges, which the next scan will ask for too."""
        key, end = outline.facts.key, self._span.end
        suspect = [each for swept in self._sweeps[key] for each in swept.suspect]
        suspect += map(harm.span_of, outline.episodes)
        suspect += [Span(around, around)] if around else []
        padded = []
        for each in suspect:
            # The calm on either side tells where an incident begins, and whether it is over.
            until = end if end - each.end < harm.LONGEST_UNSEEN_SECONDS else each.end + CALM_SECONDS
            padded.append(spans.rounded_out(Span(each.start - CALM_SECONDS, until), _EDGE_SECONDS))
        blocks = []
        for whole in (part for gap in lacking for part in spans.within(spans.joined(padded), gap)):
            *earlier, last = spans.cut(whole, _BLOCK_SECONDS)
            # The newest block is read again and again, and so is kept short.
            blocks += [*earlier, *(spans.cut(last, _NEWEST_BLOCK_SECONDS) if last.end == end else [last])]
        return [block for block in blocks if self._pods(key, block)]

    def _block(self, outline: Outline, span: Span) -> Block:
        key = outline.facts.key
        pods = self._pods(key, span)
        until = min(span.end + LONGEST_INTERVAL_SECONDS, self._span.end)

        def read() -> Block:
            timeline = self._scan.source.timelines(span, key).get(key, Timeline(outline.facts))
            block = read_block(self._scan.read, timeline, pods, span, until)
            seen_until = max((each.end for each in block.seen), default=0)
            # After a failed sweep, some of its pods may be unknown.
            is_whole = not (block.problem or self._scan.problems) and until < self._span.end
            if is_whole and self._scan.is_final(span.end, seen_until):
                self._scan.record(_BLOCK, span, [(outline.facts, block)])
            return block

        return self._scan.kept(
            ("block", key, pods, span, until), read, until=until, is_whole=lambda block: not block.problem
        )

    def _examined(self, incident: Incident) -> Incident:
        """One that lies wholly within the range is the same in any other."""
        if incident.lasts or incident.began_earlier:
            examined = self._examine(incident)
        else:
            facts = self._outlines[incident.key].facts
            examined = self._scan.once(
                _EXAMINED, facts, incident.period, partial(self._examine, incident), self._is_final
            )
        return replace(examined, key=incident.key, start=max(examined.start, self._span.start))

    def _is_final(self, incident: Incident) -> bool:
        is_over = incident.last_seen + harm.LONGEST_UNSEEN_SECONDS < min(self._span.end, self._scan.settled)
        is_whole = not (self._scan.problems or incident.why.is_unread or incident.key in self._half_read)
        return is_over and incident.lost is not None and is_whole

    def _examine(self, incident: Incident) -> Incident:
        tenants = self._scan.attempt(partial(self._lost_by_tenant, incident)) if incident.lost else None
        if pool := self._scan.attempt(partial(self._worst_moment, incident)):
            if pool.coverage.unread:
                self._half_read.add(incident.key)
            incident = examining.with_cause(incident, pool)
        return replace(
            examining.with_tenants(incident, tenants), is_examined=True, change=self._change_before(incident)
        )

    def _worst_moment(self, incident: Incident) -> Assessment | None:
        key, at = incident.key, incident.worst_at
        if at >= self._span.end and key in self._closing:
            return self._closing[key]

        def read() -> Assessment | None:
            if self._scan.is_cut_off:
                raise Unavailable(self._scan.problems[-1])
            # A capture holds single moments of its last hours only.
            with contextlib.suppress(BadInput):
                snapshot = self._scan.source.snapshot_at(at, key)
                if snapshot.sources.prometheus.state == "down":
                    raise Unavailable(snapshot.sources.prometheus.detail)
                return snapshot.pools.get(key)
            return None

        def is_whole(pool: Assessment | None) -> bool:
            return pool is None or not (pool.coverage.unread or pool.why.is_unread)

        return self._scan.kept(("moment", key, at), read, until=at, weight=_WEIGHT_OF_A_MOMENT, is_whole=is_whole)

    def _lost_by_tenant(self, incident: Incident) -> dict[str, float] | None:
        asked = examining.tenant_request(incident.key, self._pods(incident.key, incident.period), incident.period)
        (start, end), step = asked.span, asked.step
        # A long incident that goes on is read again only as often as it gains a point.
        key = ("tenants", incident.key, step, start // step, end // step, incident.lasts)
        return self._scan.kept(
            key,
            lambda: examining.lost_by_tenant(self._scan.read, self._outlines[incident.key].facts, asked),
            until=end - (step if incident.lasts else 0),
        )

    def _change_before(self, incident: Incident) -> Change | None:
        if incident.began_earlier:
            return None
        span = Span(incident.start - examining.CHANGE_SECONDS, incident.start + LIVE_SECONDS)

        def read() -> Change | None:
            timeline = self._scan.source.timelines(span, incident.key).get(incident.key)
            return examining.change_before(timeline, incident.start) if timeline else None

        return self._scan.kept(("change", incident.key, incident.start), read, until=span.end)
