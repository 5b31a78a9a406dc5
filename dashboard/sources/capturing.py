"""Takes a capture from any source."""

from collections.abc import Iterable
from dataclasses import replace

from dashboard.sources.base import Source
from dashboard.times import Range
from flowcontrol.capture import Capture
from flowcontrol.history.timeline import Entry, Timeline
from flowcontrol.prometheus.fetch import FINE_SECONDS
from flowcontrol.prometheus.window import LIVE_SECONDS, Window
from flowcontrol.readings import targets


def take(source: Source, timelines: Iterable[Timeline], span: Range, *, ends_now: bool) -> Capture:
    recent = Range(max(span.start, span.end - FINE_SECONDS), span.end)
    fine, coarse, kept = Window(), None, []
    for timeline in timelines:
        history = source.history(timeline, recent)
        fine.configured = history.configured
        fine.absorb(_only_its_own(history, timeline))
        load = source.pod_load(timeline.at(span.end)[0], Range(recent.start - LIVE_SECONDS, recent.end))
        fine.absorb(_only_its_own(load, timeline))
        if span.start < recent.start:
            long = source.history(timeline, span)
            coarse = coarse or Window(long.step)
            coarse.absorb(_only_its_own(long, timeline))
        present = (Entry(span.end, span.end, timeline.latest),) if ends_now else ()
        kept.append(replace(timeline, entries=(*timeline.entries, *present)))
    return Capture(span.start, span.end, tuple(kept), fine, recent.start, coarse, source.dialect)


def _only_its_own(window: Window, timeline: Timeline) -> Window:
    """A query may cover more pods than the pool's."""
    pods = {replica.name for facts in timeline.all_facts for replica in facts.replicas}
    pods |= {pod.name for facts in timeline.all_facts for pod in facts.pods or ()}
    own = (
        key for key, target in window.targets() if key[1] in pods or targets.names_pool(target, timeline.latest.name)
    )
    return window.cut(0, float("inf"), own)
