"""Labels whose values are fixed words. Azure's Prometheus returns them in any case, so none is compared by case."""

from collections.abc import Callable

from flowcontrol.prometheus.metrics import CALLERS_OWN_ERRORS

_OUTCOMES = (
    "Dispatched",
    "RejectedCapacity",
    "RejectedNoEndpoints",
    "RejectedOther",
    "EvictedTTL",
    "EvictedContextCancelled",
    "EvictedNoEndpoints",
    "EvictedOther",
)
_OUTCOME_BY_LOWER_CASE = {outcome.lower(): outcome for outcome in _OUTCOMES}
_KEPT_IN_LOWER_CASE = ("error_code", "stage", "streaming")


def one_of(label: str, *patterns: str) -> str:
    """A PromQL matcher."""
    return f'{label}=~"(?i){"|".join(patterns)}"'


def none_of(label: str, *patterns: str) -> str:
    return f'{label}!~"(?i){"|".join(patterns)}"'


DISPATCHED = one_of("outcome", "Dispatched")
NOT_CALLERS_FAULT = none_of("error_code", *CALLERS_OWN_ERRORS)
STREAMED = one_of("streaming", "true")
STREAMED_BY_SGLANG = one_of("is_streaming", "true")
"""SGLang times the first token of any other answer at its 50th. Earlier releases lack the label."""


def normalised(label: str, value: str) -> str:
    """One spelling for each word, so that a counter stays one series when its case changes between two answers."""
    if label == "outcome":
        return _OUTCOME_BY_LOWER_CASE.get(value.lower(), value)
    return value.lower() if label in _KEPT_IN_LOWER_CASE else value


def streamed_if_any(figure: Callable[[str], str]) -> str:
    """A figure of the first token, from a matcher. The EPP sees an unstreamed answer only once it is whole."""
    return f"({figure(STREAMED)}>=0 or {figure(none_of('streaming', 'true'))})"
