"""A review's reads of a capture."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from dashboard.sources.base import ReviewSource, Source
from flowcontrol import spans
from flowcontrol.capture import Capture
from flowcontrol.history.latency.reads import TimingRead
from flowcontrol.history.past import Past
from flowcontrol.history.timeline import Timeline
from flowcontrol.prometheus import signals
from flowcontrol.prometheus.names import TableName
from flowcontrol.prometheus.window import LONGEST_SCRAPE_SECONDS, Window
from flowcontrol.readings import targets
from flowcontrol.review import totals
from flowcontrol.review.incidents import Outline, Testimony
from flowcontrol.review.sweep import Sighting, Sweep
from flowcontrol.review.totals import Reading
from flowcontrol.spans import Span
from pools.facts import PoolFacts, PoolKey


class RecordingReview(ReviewSource):
    def __init__(self, source: Source, capture: Capture) -> None:
        self._source = source
        self._capture = capture

    def outlines(self, span: Span, key: PoolKey | None) -> list[Outline]:
        found = []
        for timeline in self._source.timelines(span, key).values():
            told = (Testimony.of_episode(episode, known_until=self._capture.end) for episode in timeline.episodes)
            found.append(Outline(timeline.latest, tuple(filter(None, told))))
        return found

    def sweep(self, namespaces: frozenset[str], span: Span) -> Sweep:
        """A capture is small enough to be read closely throughout."""
        found: dict[str, dict[str, Sighting]] = {}
        for timeline in self._capture.timelines:
            facts = timeline.latest
            for pod, scrapes in self._scrapes(facts).items():
                seen = tuple(spans.within(spans.joined(scrapes), span))
                found.setdefault(facts.namespace, {})[pod] = Sighting(frozenset([facts.name]), seen, suspect=seen)
        return Sweep(found)

    def _scrapes(self, facts: PoolFacts) -> dict[str, list[Span]]:
        found: dict[str, list[Span]] = {}
        for window in filter(None, (self._capture.coarse, self._capture.fine)):
            reach = max(2 * window.step, LONGEST_SCRAPE_SECONDS)
            for epp in targets.tie(facts, window, self._capture.end, standing_in=True).epps:
                scrapes = (Span(time, time) for time in epp.table(TableName.TRAFFIC).times)
                found.setdefault(epp.name, []).extend(spans.joined(scrapes, reach))
        return found

    def harm(self, facts: PoolFacts, pods: Iterable[str], span: Span) -> Window:
        return self.usage(Timeline(facts), span)

    def totals(self, pools: Sequence[PoolFacts], span: Span) -> Reading:
        found = {}
        for facts in pools:
            timeline = Timeline(facts)
            past = Past(timeline, self.usage(timeline, span), *span)
            timings = self._source.timings(timeline, TimingRead.of_range(signals.EPP_TIMINGS, timeline, *span))
            if past.epps:
                found[facts.key] = totals.of_tables(past, timings)
        return Reading(found)

    def usage(self, timeline: Timeline, span: Span) -> Window:
        # Only the tables that a review needs can put it in doubt.
        window = self._source.history(timeline, span)
        return window if TableName.TRAFFIC in window.unread else replace(window, problem="")
