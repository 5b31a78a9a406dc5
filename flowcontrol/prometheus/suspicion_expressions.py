"""The PromQL that looks further back than the live window does. It is empty for a pool that is as it was."""

from collections.abc import Mapping

from flowcontrol.prometheus import metrics
from flowcontrol.prometheus.label_values import STREAMED
from flowcontrol.prometheus.metrics import GENERATIONS, Generation
from flowcontrol.prometheus.names import Signal
from flowcontrol.prometheus.promql import RATE_SECONDS, Expression, QueryBuilder, tagged

FALLS_SECONDS = 900

_LEAST_FALLS = 3
_OFFSETS = ("3m", "10m", "25m", "1h")
# A little under what the comparison with the past goes by, since these only say when to make it.
_FIRST_TOKEN_FACTOR = 2.5
_LEAST_FIRST_TOKEN_SECONDS = 0.4
_WHOLE_FACTOR = 1.4
_LEAST_ANSWERS = 20


def _rate(builder: QueryBuilder, metric: str, offset: str, *only: str) -> str:
    span = f"{builder.series(metric, *only)}[{RATE_SECONDS}s]" + (offset and f" offset {offset}")
    return builder.by("sum", f"rate({span})")


def _first_token(builder: QueryBuilder, offset: str = "") -> str:
    seconds, answers = (
        _rate(builder, f"{metrics.TIME_TO_FIRST_TOKEN}_{part}", offset, STREAMED) for part in ("sum", "count")
    )
    return f"{seconds}/({answers}>{_LEAST_ANSWERS / RATE_SECONDS:.2g})"


def _whole(builder: QueryBuilder, names: Generation, offset: str = "") -> str:
    """Seconds for each token, or with no token counts for each answer."""
    seconds, answers = (_rate(builder, f"{names.request_duration}_{part}", offset) for part in ("sum", "count"))
    tokens = _rate(builder, f"{names.output_tokens}_sum", offset)
    return f"{seconds}/({tokens}>0 or {answers}>{_LEAST_ANSWERS / RATE_SECONDS:.2g})"


def _times_the_best(builder: QueryBuilder, now: str, pasts: list[str]) -> str:
    each = " or ".join(tagged(past, "offset", offset) for past, offset in zip(pasts, _OFFSETS, strict=True))
    return f"({now})/{builder.by('min', each)}"


def _slower_first_tokens(builder: QueryBuilder) -> str:
    now = f"{_first_token(builder)}>{_LEAST_FIRST_TOKEN_SECONDS}"
    pasts = [_first_token(builder, offset) for offset in _OFFSETS]
    return f"{_times_the_best(builder, now, pasts)}>{_FIRST_TOKEN_FACTOR}"


def _slower_answers(builder: QueryBuilder) -> str:
    factors = (
        _times_the_best(builder, _whole(builder, names), [_whole(builder, names, offset) for offset in _OFFSETS])
        for names in (GENERATIONS if builder.old_names else (metrics.NEW,))
    )
    # The two generations agree, and any series is a sign.
    return " or ".join(f"{factor}>{_WHOLE_FACTOR}" for factor in factors)


def _ready_falls(builder: QueryBuilder) -> str:
    falls = (f"resets({builder.series(names.ready_endpoints)}[{FALLS_SECONDS}s])" for names in GENERATIONS)
    return f"({builder.first(*(builder.by('max', each) for each in falls))})>={_LEAST_FALLS}"


OF_SIGNAL: Mapping[Signal, Expression] = {
    Signal.SLOWER_ANSWERS: _slower_answers,
    Signal.SLOWER_FIRST_TOKENS: _slower_first_tokens,
    Signal.READY_FALLS: _ready_falls,
}
