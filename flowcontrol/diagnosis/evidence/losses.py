"""Which bands lose enough requests in a given way for that to be reported."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from math import sqrt

from flowcontrol import words
from flowcontrol.diagnosis.context import LOSS_MEMORY_SECONDS, RuleContext
from flowcontrol.diagnosis.evidence import timing
from flowcontrol.diagnosis.findings import Since
from flowcontrol.measures.outcomes import CUT, Outcomes, highest_first
from flowcontrol.prometheus.names import TableName

QUEUE_LOSS_SHARE = 0.01
"""The least share of a band's requests that counts, for losses that a healthy pool never has."""
BACKGROUND_LOSS_SHARE = 0.03
"""Some callers hang up, and some requests fail, in any healthy pool."""

_LEAST_LOSSES = 3
# In a band with little traffic, fewer losses count if they are half of it.
_LEAST_LOSSES_OF_HALF = 2
# Callers stop answers on purpose all day, so a minute's cuts must be beyond chance.
_DEVIATIONS_OF_CUTS = 2.5
# Any minute that ended this long ago counts, which keeps a rate near the threshold from flapping.
_MINUTES_ENDED_AGO_SECONDS = (0, 15, LOSS_MEMORY_SECONDS - 60)


@dataclass(frozen=True, slots=True)
class Loss:
    priorities: tuple[int | None, ...]
    """Highest first. None stands for losses whose series carry no priority."""
    bands_in_words: str
    since: Since
    count: float
    """In the last minute."""
    evidence: tuple[str, ...]

    @property
    def bands(self) -> tuple[int, ...]:
        return tuple(priority for priority in self.priorities if priority is not None)

    def headline(self, what_happened: str) -> str:
        whom = f" in {self.bands_in_words}" if self.bands else ""
        if not self.count:
            return words.sentence(f"until a minute ago, requests{whom} {what_happened}")
        return f"In the last minute, {words.count(self.count, 'request')}{whom} {what_happened}."


def find(
    pool: RuleContext, outcomes: Collection[str], least_share: float, detail: Callable[[int | None], str]
) -> Loss | None:
    """The loss by these outcomes, if any. `detail` ends the line of evidence about one priority."""
    minute = pool.status.last_minute
    if not minute.seconds or pool.recent_losses.isdisjoint(outcomes):
        return None
    losing: set[int | None] = set()
    for ago in _MINUTES_ENDED_AGO_SECONDS:
        traffic = pool.readings.traffic(60, pool.at - ago)
        losing.update(
            priority for priority in traffic.priorities if _is_notable(traffic, priority, outcomes, least_share)
        )
    if not losing:
        return None
    priorities = tuple(highest_first(losing))
    return Loss(
        priorities=priorities,
        bands_in_words=pool.name_bands(priority for priority in priorities if priority is not None),
        since=_began(pool, outcomes),
        count=sum(minute.band(priority).count(outcomes) for priority in priorities),
        evidence=tuple(f"{_figures(minute, priority, outcomes)}; {detail(priority)}." for priority in priorities),
    )


def _is_notable(traffic: Outcomes, priority: int | None, outcomes: Collection[str], least_share: float) -> bool:
    """Whether a band's losses in a minute are worth reporting."""
    lost, ended = traffic.band(priority).count(outcomes), traffic.band_or_all(priority).ended
    least = least_share * ended
    if traffic.band(priority).count({CUT}.intersection(outcomes)) > lost / 2:
        least += _DEVIATIONS_OF_CUTS * sqrt(least)
    return lost >= max(_LEAST_LOSSES, least) or lost >= max(_LEAST_LOSSES_OF_HALF, ended / 2)


def _figures(minute: Outcomes, priority: int | None, outcomes: Collection[str]) -> str:
    lost = minute.band(priority).count(outcomes)
    share = lost / max(minute.band_or_all(priority).ended, 1)
    who = "All bands together" if priority is None else f"Band {priority}"
    return f"{who}: {lost:.0f} in the last minute ({words.rate(lost / 60)}, {words.share(share)} of its requests)"


def _began(pool: RuleContext, outcomes: Collection[str]) -> Since:
    """When such losses began: the end of the latest long enough stretch without one."""
    times = pool.readings.table(TableName.TRAFFIC).times
    first = len(times) - 1
    for index in range(len(times) - 1, 0, -1):
        if pool.readings.traffic(1, times[index]).count(outcomes):
            first = index
        elif times[first] - times[index] > LOSS_MEMORY_SECONDS:
            break
    # The second row is the first that can show a loss, so one that is there may be older than the window.
    return timing.since(times, first if first > 1 else 0, pool.at)
