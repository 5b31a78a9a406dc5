"""Each band before and after a change of config, and as it was forecast."""

from collections.abc import Mapping
from dataclasses import dataclass

from dashboard.display.figures import or_unknown
from dashboard.whatif.presenters import Context
from flowcontrol import words
from flowcontrol.diagnosis.goals import LOST, MEASURES
from flowcontrol.whatif import effect, judging
from flowcontrol.whatif.effect import ConfigChange, Figures
from flowcontrol.whatif.judging import Direction

Bands = Mapping[int, Figures]


@dataclass(frozen=True, slots=True)
class Line:
    when: str
    sent: str
    lost: str
    wait: str
    lost_direction: Direction = "same"
    wait_direction: Direction = "same"


def context(change: ConfigChange, before: Bands, after: Bands, forecast: Bands | str) -> Context:
    """A text in place of the forecast says why there is none."""
    foreseen = {} if isinstance(forecast, str) else forecast
    bands = {}
    for priority in sorted({*before, *after}, reverse=True):
        bands[priority] = [
            _line("before", before.get(priority)),
            _line("after", after.get(priority), before.get(priority)),
        ]
        if foreseen:
            bands[priority].append(_line("forecast", foreseen.get(priority)))
    return {
        "change": change,
        "bands": bands,
        "is_one_sided": bool(before) != bool(after),
        "traffic_ratio": effect.traffic_ratio(before, after),
        "forecast_ratio": effect.traffic_ratio(foreseen, after),
        "why_no_forecast": forecast if isinstance(forecast, str) else "",
    }


def _line(when: str, figures: Figures | None, earlier: Figures | None = None) -> Line:
    if figures is None:
        return Line(when, words.UNKNOWN, words.UNKNOWN, words.UNKNOWN)
    return Line(
        when,
        sent=words.rate(figures.sent_per_second),
        lost=or_unknown(MEASURES[LOST].format, figures.lost),
        wait=or_unknown(words.duration, figures.wait_mean),
        lost_direction=judging.direction(LOST, earlier.lost if earlier else None, figures.lost),
        wait_direction=judging.direction("wait_mean", earlier.wait_mean if earlier else None, figures.wait_mean),
    )
