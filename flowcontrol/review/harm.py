"""Which episodes are harm, and when it began and ended. The rules decide what is harm; the scrapes only date it."""

from dataclasses import replace

from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.diagnosis.diagnose import RULES
from flowcontrol.diagnosis.episodes import Course, Episode, StoredFinding
from flowcontrol.diagnosis.findings import Severity, Since, worst
from flowcontrol.diagnosis.rule import TOPICS_OF_LOAD
from flowcontrol.prometheus.window import LIVE_SECONDS
from flowcontrol.spans import Span

LONGEST_UNSEEN_SECONDS = 3600
"""Harm is taken to go on while the pool cannot be seen, but for no longer than this."""


def is_harm(code: str, severity: Severity) -> bool:
    """Whether a finding says that requests fare badly. A config that has drifted is a warning, but no incident."""
    is_of_load = code in RULES and RULES[code].topic in TOPICS_OF_LOAD
    return severity == "critical" or (severity == "warning" and is_of_load)


def span_of(episode: Episode) -> Span:
    """Of one that has been `dated`."""
    start = min(episode.onset.time or episode.raised, episode.raised)
    return Span(start, max(start, episode.cleared or episode.raised))


def dated(episode: Episode, onset: Since, end: float) -> Episode:
    """With the times of its harm. It was raised after the first, and may have been cleared after the second."""
    latest = episode.course.latest if episode.course else StoredFinding(episode.severity, episode.summary, onset)
    return replace(episode, cleared=end, course=Course(replace(latest, since=onset)))


def on_record(episode: Episode, known_until: float) -> Episode | None:
    """None if it was no harm. `known_until` stands for the end of one that is still open."""
    latest = episode.course.latest if episode.course else None
    severity = worst(episode.severity, latest.severity) if latest else episode.severity
    if not is_harm(episode.code, severity):
        return None
    end = episode.cleared or known_until
    # While a source is down, a finding stays open as the last known one.
    if episode.gaps and (episode.gaps[-1].end or end) >= end:
        end = min(end, episode.gaps[-1].start + (0 if episode.cleared else LONGEST_UNSEEN_SECONDS))
    if latest is None or is_harm(episode.code, episode.severity):
        return dated(replace(episode, severity=severity), episode.onset, end)
    # A finding that was no harm when it was raised may have stood for days before it became one.
    became = replace(episode, severity=severity, summary=latest.summary, raised=end - LIVE_SECONDS)
    return dated(became, Since(became.raised, earlier=True), end)


def under_way(pool: Assessment, at: float) -> list[Episode]:
    """With neither a record nor series of that time, today's objects show only what they date to before it."""
    was_seen = not pool.status.standing_in or pool.coverage.as_of is not None
    found = []
    for finding in pool.findings:
        since = finding.since
        if is_harm(finding.code, finding.severity) and (was_seen or (since.time or at) < at):
            onset = Since(min(at - 1, since.time or at - LIVE_SECONDS), since.earlier or since.time is None)
            found.append(dated(Episode.beginning(finding, at, was_watched=False), onset, at))
    return found
