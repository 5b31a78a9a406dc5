"""What one model server did at several loads."""

from typing import Self

from pydantic import Field, model_validator

from flowcontrol.forecast import tables
from flowcontrol.forecast.limits import Seconds, Strict, Tokens

MAX_MEASUREMENTS = 1000
"""Far more than a fit of four numbers needs."""

_MOST_IMBALANCE = 2
"""Means over a changing load miss Little's law a little. Wrong units, or a whole pool's rate, miss it by far more."""
_LEAST_LATENCY_SHARE = 0.9
"""The latency and its parts may come from different instruments, and so disagree a little."""


class Measurement(Strict):
    """Means over a stretch of time, for one endpoint. Tokens and seconds are those of one request."""

    running: float = Field(gt=0, le=100_000)
    finished_per_second: float = Field(gt=0)
    prompt_tokens: Tokens
    """Those that were prefilled, and so without the cached ones."""
    output_tokens: Tokens
    prefill_seconds: Seconds
    decode_seconds: Seconds
    latency_seconds: Seconds

    @property
    def running_seconds(self) -> float:
        return self.prefill_seconds + self.decode_seconds

    @model_validator(mode="after")
    def _check(self) -> Self:
        implied = self.finished_per_second * self.running_seconds
        if not self.running / _MOST_IMBALANCE <= implied <= self.running * _MOST_IMBALANCE:
            raise ValueError(
                f"{self.finished_per_second:g} requests a second that each run for {self.running_seconds:g} s make "
                f"{implied:,.1f} running, not {self.running:g}; give one endpoint's figures, with times in seconds"
            )
        if self.latency_seconds < _LEAST_LATENCY_SHARE * self.running_seconds:
            raise ValueError("latency_seconds is less than prefill_seconds and decode_seconds together")
        return self


_LAYOUT = tables.Layout(
    required=tuple(Measurement.model_fields),
    counts=("prompt_tokens", "output_tokens"),
    most_rows=MAX_MEASUREMENTS,
    ignores_others=True,
)


def parse(text: str) -> list[Measurement]:
    return tables.records(text, _LAYOUT, Measurement)
