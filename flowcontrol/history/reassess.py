"""Runs the rules again over series of the past, for the times of which there is no record."""

from collections.abc import Iterable
from dataclasses import replace

from flowcontrol.diagnosis import memory
from flowcontrol.diagnosis.assess import assess
from flowcontrol.diagnosis.episodes import Episode
from flowcontrol.history.timeline import Timeline
from flowcontrol.prometheus.window import Window
from flowcontrol.spans import Span


def episodes(timeline: Timeline, window: Window, looks: Iterable[Span]) -> list[Episode]:
    """The episodes that would be on record, had the pool been assessed at the end of each span, on the samples in it.

    A finding whose severity changes has an episode for each.
    """
    ended = []
    open_: dict[str, Episode] = {}
    remembered: memory.Memory = {}
    for index, (start, at) in enumerate(looks):
        facts, standing_in = timeline.at(at)
        pool = assess(facts, window.cut(start, at), at, standing_in=standing_in)
        pool, remembered = memory.continued(pool, remembered, at)
        severities = {finding.code: finding.severity for finding in pool.findings}
        for code, episode in list(open_.items()):
            if severities.get(code) != episode.severity and episode.course:
                ended.append(replace(open_.pop(code), cleared=at, course=episode.course.regained_sight(at)))
        for finding in pool.findings:
            episode = open_.get(finding.code) or Episode.beginning(finding, at, was_watched=index > 0)
            course = episode.course and episode.course.followed(finding, pool.last_known.get(finding.code), at)
            open_[finding.code] = replace(episode, course=course)
    return sorted([*ended, *open_.values()], key=lambda episode: episode.raised)
