"""Template filters that format figures. An unknown figure is a dash, never 0."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from django import template
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from dashboard import times
from flowcontrol import words
from flowcontrol.epp.config.model import Bound
from flowcontrol.forecast.outcomes import Spread
from flowcontrol.words import UNKNOWN
from pools.facts import Condition

register = template.Library()

Format = Callable[[float], str]

# Below this, a wait is as good as none, and its bucket's lower bound is noise.
_NEGLIGIBLE_WAIT_SECONDS = 0.01
_DIFF_CLASSES = {"+": "added", "-": "removed"}

ColumnFormat = Sequence[float | None]

# From these sizes on, a further decimal is noise.
_WHOLE_RATES_FROM = 100
_ONE_DECIMAL_SECONDS_FROM = 10


def _whole(number: float) -> str:
    return f"{number:,.0f}"


def hundredths(number: float) -> str:
    return _number(number, 2)


# Each of these is a filter of the same name.
_FORMATS: dict[str, Format] = {
    "level": words.level,
    "figure": words.figure,
    "duration": words.duration,
    "rate": words.rate,
    "share": words.share,
    "size": words.size,
    "whole": _whole,
    "hundredths": hundredths,
    "iso": times.iso,
}
_LIMIT_FORMATS: dict[str, Format] = {"requests": _whole, "bytes": words.size, "seconds": words.duration}


def or_unknown(format_: Format, value: object) -> str:
    """The formatted number, or a dash for anything else. A template passes a missing figure as None or as ""."""
    return format_(value) if isinstance(value, int | float) else UNKNOWN


for _name, _format in _FORMATS.items():
    register.filter(_name, partial(or_unknown, _format))
register.filter("sentence", words.sentence)


@register.filter
def moment(seconds: object) -> SafeString | str:
    """A Unix time, which the browser shows in the reader's zone."""
    return _time(seconds, "moment")


@register.filter
def ago(seconds: object) -> SafeString | str:
    """A Unix time, which the browser shows as an age that keeps counting."""
    return _time(seconds, "age")


def _time(seconds: object, style: str) -> SafeString | str:
    # static/core/clock.js rewrites the text, so the HTML need not change as time passes.
    if not isinstance(seconds, int | float):
        return UNKNOWN
    stamp = times.iso(seconds)
    return format_html('<time datetime="{}" data-as="{}">{}</time>', stamp, style, stamp)


@register.filter
def bucket(bounds: tuple[float, float | None] | None) -> str:
    """A histogram bucket of seconds, as a range."""
    if not bounds:
        return UNKNOWN
    low, high = bounds
    if high is None:
        return f"over {words.duration(low)}"
    if high <= _NEGLIGIBLE_WAIT_SECONDS:
        return f"under {words.duration(high)}"
    return f"{words.duration(low)} to {words.duration(high)}".replace(" s", "\N{NO-BREAK SPACE}s")


@register.filter
def bound(limit: Bound, unit: str = "requests") -> str:
    """A queue limit, marked if it is the build's default."""
    text = "none" if limit.value is None else _LIMIT_FORMATS[unit](limit.value)
    return text if limit.explicit else f"{text} (default)"


@register.filter
def diff_html(diff: str) -> SafeString:
    """A unified diff for a <pre>, with its added and removed lines marked."""
    lines = ((_DIFF_CLASSES.get(line[:1], ""), line) for line in diff.splitlines())
    return format_html_join("", '<span class="{}">{}</span>\n', lines)


@register.filter
def condition_tone(condition: Condition) -> str:
    """The class of a Kubernetes condition's badge."""
    if condition.status == "True":
        return "ok"
    # Most pools are not exported to other clusters, which is no fault.
    if condition.status == "False" and condition.type != "Exported":
        return "warning"
    return "unknown"


@register.filter
def spread(figure: Spread | None, unit: str) -> SafeString | str:
    """A forecast's mean, with its range where that shows."""
    if not figure:
        return UNKNOWN
    format_ = _FORMATS[unit]
    mean = format_(figure.mean)
    low = format_(figure.least)
    high = format_(figure.most)
    if low == high:
        return mean
    return format_html("{}<small>{} to {}</small>", mean, low, high)


def rate_column(column: ColumnFormat) -> list[str]:
    """Rates with the same decimals, such as "24.0/s" and "0.5/s"."""
    return _alike(column, 0 if _largest(column) >= _WHOLE_RATES_FROM else 1, "/s")


def duration_column(column: ColumnFormat) -> list[str]:
    """Durations in one unit: milliseconds if all are under a second, and otherwise seconds."""
    largest = _largest(column)
    if largest < 1:
        return _alike([None if seconds is None else seconds * 1000 for seconds in column], 0, " ms")
    return _alike(column, 1 if largest >= _ONE_DECIMAL_SECONDS_FROM else 2, " s")


def level_column(column: ColumnFormat) -> list[str]:
    """Ceilings, with as many decimals as the one that needs most."""
    decimals = max((len(words.level(value).partition(".")[2]) for value in column if value is not None), default=0)
    return _alike(column, decimals, "")


def by_row(by_column: Mapping[str, Sequence[str]]) -> list[dict[str, str]]:
    """The rows of a table whose columns have been formatted, each with its texts by the column's name."""
    return [dict(zip(by_column, texts, strict=True)) for texts in zip(*by_column.values(), strict=True)]


def _largest(column: ColumnFormat) -> float:
    return max((value for value in column if value is not None), default=0)


def _alike(column: ColumnFormat, decimals: int, unit: str) -> list[str]:
    return [UNKNOWN if value is None else _number(value, decimals) + unit for value in column]


def _number(value: float, decimals: int) -> str:
    """The number with so many decimals. A little is never shown as none."""
    if value > 0 and round(value, decimals) == 0:
        return f"<{10**-decimals:.{decimals}f}"
    return f"{value:,.{decimals}f}"
