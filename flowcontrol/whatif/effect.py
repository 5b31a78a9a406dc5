"""What a change of config did: each band's traffic before it and after it."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

from flowcontrol.diagnosis.goals import LOST
from flowcontrol.forecast.outcomes import Forecast
from flowcontrol.history import changes
from flowcontrol.history.pool import PoolHistory
from flowcontrol.history.timeline import Entry, Timeline
from flowcontrol.spans import Span
from flowcontrol.whatif import estimator, judging
from flowcontrol.whatif.scenario import Baseline, Comparison, Scenario

LOOK_BACK_SECONDS = 86_400
"""A change is still news on the next shift."""
LEAST_SECONDS = 120
"""Less holds too few scrapes to compare, and a queue may still be filling."""

_MOST_SECONDS = 900
"""Over longer, the traffic's own drift outweighs the change."""
_SETTLING_SECONDS = 60
"""On each side of a change. The EPP's restart drops its queue, and the old and the new one overlap."""
_SAME_TRAFFIC_RATIO = 1.15
"""Near saturation, this much more traffic moves waits and losses as far as a config does."""


@dataclass(frozen=True, slots=True)
class ConfigChange:
    """An EPP loaded another config. Each stretch lies wholly under one of the two."""

    time: float
    old_text: str
    new_text: str
    before: Span
    after: Span
    endpoints_before: int | None
    endpoints_after: int | None

    @property
    def is_too_recent(self) -> bool:
        return self.after.seconds < LEAST_SECONDS

    def is_made_by(self, scenario: Scenario, baseline: Baseline) -> bool:
        """Whether the scenario's edits give the new config, on as many endpoints as it then had."""
        made = Comparison(baseline, scenario).candidate.document
        loaded = Comparison(Baseline(self.new_text, is_pool=True), Scenario()).current.document
        endpoints = scenario.endpoints or self.endpoints_before
        return made is not None and made == loaded and endpoints == self.endpoints_after


@dataclass(frozen=True, slots=True)
class Figures:
    """How one band fared."""

    sent_per_second: float
    lost: float | None
    wait_mean: float | None
    """In the EPP and in the model server together."""


def last_change(timeline: Timeline, now: float) -> ConfigChange | None:
    """The latest change of config on record up to `now`."""
    entries = [each for each in timeline.entries if each.start <= now and changes.running_config(each.facts)]
    loads = [(old, new) for old, new in pairwise(entries) if _text(old) != _text(new)]
    if not loads:
        return None
    old, new = loads[-1]
    # Where the record has a gap, the change lies somewhere within it.
    before_end = old.end - _SETTLING_SECONDS
    before_start = before_end - _MOST_SECONDS
    if len(loads) > 1:
        before_start = max(before_start, loads[-2][1].start + _SETTLING_SECONDS)
    after_start = new.start + _SETTLING_SECONDS
    before = Span(before_start, before_end)
    after = Span(after_start, min(now, after_start + _MOST_SECONDS))
    return ConfigChange(
        time=new.start,
        old_text=_text(old),
        new_text=_text(new),
        before=before,
        after=after,
        endpoints_before=_endpoints_at(entries, before.end, timeline.detailed_from),
        endpoints_after=_endpoints_at(entries, after.end, timeline.detailed_from),
    )


def _text(entry: Entry) -> str:
    return changes.running_config(entry.facts) or ""


def _endpoints_at(entries: list[Entry], time: float, detailed_from: float) -> int | None:
    entry = next((entry for entry in reversed(entries) if entry.start <= time), entries[0])
    return entry.facts.ready_endpoints if entry.start >= detailed_from else None


def observed(past: PoolHistory) -> dict[int, Figures]:
    """How each band fared, by priority. It is empty if the range has too little traffic to tell."""
    found = {}
    counted = past.count(Span(past.start, past.end))
    for priority, (sent, band) in estimator.observe(past).items():
        lost_share = counted.band(priority).lost_share or 0.0
        is_served = band.throughput > 0
        wait = band.wait_mean + band.engine_wait_mean if is_served and band.wait_mean is not None else None
        found[priority] = Figures(sent, lost_share if is_served or lost_share else None, wait)
    return found


def forecast_figures(forecast: Forecast, seconds: float) -> dict[int, Figures]:
    return {
        band.priority: Figures(
            (band.mean("sent") or 0) / seconds, judging.measured(band, LOST), judging.measured(band, "wait_mean")
        )
        for band in forecast.bands
    }


def traffic_ratio(first: Mapping[int, Figures], second: Mapping[int, Figures]) -> float | None:
    """How many times the first's traffic the second has, if that is enough to blur a comparison."""
    before = sum(band.sent_per_second for band in first.values())
    after = sum(band.sent_per_second for band in second.values())
    if not before or not after or 1 / _SAME_TRAFFIC_RATIO <= after / before <= _SAME_TRAFFIC_RATIO:
        return None
    return after / before
