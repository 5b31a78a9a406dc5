"""The words of each finding for its alert. They quote figures, and so would make a new series at every scrape."""

import re
import threading
from dataclasses import dataclass

from cachetools import TTLCache

from dashboard.display import headline
from flowcontrol.clock import Clock
from flowcontrol.diagnosis import actions
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.diagnosis.findings import Finding

_HELD_SECONDS = 300
_MOST_HELD = 50_000
# Some back ends refuse a whole scrape for one longer label. Half a step could mislead, so a longer one is left out.
_LONGEST_LABEL_BYTES = 1000
# Digits inside a name, such as a pod's, are no figure.
_FIGURE = re.compile(r"(?<![\w-])[0-9][0-9.,]*(?![\w-])")


@dataclass(frozen=True, slots=True)
class Words:
    impact: str
    summary: str
    heading: str
    step: str
    written_at: float


class Diagnoses:
    """Holds the words still for a few minutes, unless they change in more than their figures."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._held: TTLCache[object, Words] = TTLCache(_MOST_HELD, _HELD_SECONDS, clock.monotonic)

    def words_for(self, pool: Assessment, finding: Finding) -> Words:
        summary = _fitting(headline.with_cause(pool, finding.summary))
        step = _fitting(f"{finding.step} {finding.caution}".strip())
        impact = _fitting(headline.impact_of(pool))
        heading = actions.of(pool, finding)[0].heading
        key = (pool.facts.key, finding.code, finding.bands, _FIGURE.sub("", f"{impact} {summary} {heading} {step}"))
        with self._lock:
            return self._held.setdefault(key, Words(impact, summary, heading, step, self._clock.time()))


def _fitting(text: str) -> str:
    return text if len(text.encode()) <= _LONGEST_LABEL_BYTES else "See the pool's page."
