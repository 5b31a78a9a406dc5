"""Charts and changes as the browser reads them, and the script that draws them."""

import functools
import gzip
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from importlib.metadata import distribution
from pathlib import Path

from django.http import HttpResponse
from django.views.decorators.http import require_safe

from dashboard.access.middleware import Request, public
from flowcontrol import words
from flowcontrol.history.charts import Chart, Charts, Line
from flowcontrol.history.pool import PoolHistory
from flowcontrol.history.timeline import Change

_LABELS = {
    "config": "config written",
    "policy": "config loaded",
    "objective": "objective changed",
    "restart": "EPP started",
    "unobserved": "no data",
}
# Where labels crowd, these give way to other changes, the last of them first.
_LESSER_KINDS = ("config", "objective", "raised", "unobserved", "cleared")
_ENDPOINT_COUNTS = re.compile(r"from (\d+) to (\d+)")

# The highest level takes much longer, while the first chart waits, and saves little.
_GZIP_LEVEL = 6


@dataclass(frozen=True, slots=True)
class Frame:
    """What all the charts of one pool and range share."""

    start: float
    end: float
    band_names: Mapping[int, str]
    marks: list[dict[str, object]]

    @classmethod
    def from_history(cls, past: PoolHistory, changes: Sequence[Change] = ()) -> "Frame":
        return cls(past.start, past.end, _band_names(past), _marks(changes))


def data(frame: Frame, drawn: Charts, charts: Iterable[Chart]) -> dict[str, object]:
    """Those of `charts` that have lines, on the times of `drawn`, with each band under its objective's name."""
    named = [replace(chart, lines=[_named(line, frame.band_names) for line in chart.lines]) for chart in charts]
    return {
        "start": frame.start,
        "end": frame.end,
        "times": drawn.times,
        "seconds_per_point": drawn.seconds_per_point,
        "priorities": drawn.priorities,
        "charts": [asdict(chart) for chart in named if chart.lines],
        "marks": frame.marks,
    }


def _band_names(past: PoolHistory) -> dict[int, str]:
    """The bands' names by priority. A band that changed its name within the range has its last one.

    A name that moved to another priority goes with it, or two lines would share it.
    """
    named = [band for period in past.periods for band in period.setup.bands if band.objectives]
    last_priority = {band.name: band.priority for band in named}
    return {band.priority: band.name for band in named if last_priority[band.name] == band.priority}


def _named(line: Line, names: Mapping[int, str]) -> Line:
    if line.priority is None:
        return line
    name = names.get(line.priority, f"priority {line.priority}")
    return replace(line, name=line.name.replace(words.bands([line.priority]), name, 1))


def _marks(changes: Sequence[Change]) -> list[dict[str, object]]:
    """The charts' marks, by weight and then by time. A finding that was already there marks no time."""
    marked = [change for change in changes if change.kind != "ongoing" and not change.is_creation]
    marked.sort(key=lambda change: (_weight(change), change.time))
    return [{"time": each.time, "kind": each.kind, "label": _label(each), "text": each.text} for each in marked]


def _weight(change: Change) -> int:
    return _LESSER_KINDS.index(change.kind) if change.kind in _LESSER_KINDS else -1


def _label(change: Change) -> str:
    if change.kind == "raised":
        return change.code
    if change.kind == "cleared":
        return f"{change.code} cleared"
    if change.kind == "endpoints" and (counts := _ENDPOINT_COUNTS.search(change.text)):
        return f"{counts[1]} → {counts[2]} endpoints"
    return _LABELS.get(change.kind, change.kind)


@functools.cache
def _compressed() -> bytes:
    # Importing plotly would cost a second for the sake of one file.
    path = distribution("plotly").locate_file("plotly/package_data/plotly.min.js")
    return gzip.compress(Path(str(path)).read_bytes(), _GZIP_LEVEL)


@public
@require_safe
def plotly_script(request: Request) -> HttpResponse:
    headers = {"Cache-Control": "public, max-age=86400", "Vary": "Accept-Encoding"}
    if "gzip" in request.headers.get("Accept-Encoding", ""):
        return HttpResponse(_compressed(), "text/javascript", headers=headers | {"Content-Encoding": "gzip"})
    return HttpResponse(gzip.decompress(_compressed()), "text/javascript", headers=headers)
