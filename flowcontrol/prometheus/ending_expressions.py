"""The PromQL of how requests end past the gate, by the EPP and the gateway. Most of it is empty for a calm pool."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from flowcontrol.prometheus import metrics
from flowcontrol.prometheus.label_values import one_of
from flowcontrol.prometheus.metrics import GENERATIONS, Generation
from flowcontrol.prometheus.names import Signal
from flowcontrol.prometheus.promql import Expression, QueryBuilder, tagged

QUICK_SECONDS = 0.1
"""A bound of the histogram of durations. An engine refuses a request sooner, and seldom answers one."""

# The EPP times a request with no body, such as one for /v1/models, but does not count it as dispatched.
_HAS_MODEL = 'model_name!=""'
_USUAL_OFFSETS = ("10m", "2m")
_MOST_TOKENLESS_MODELS = 3
_TOKENLESS_MODEL_SHARE = 0.9
# A mesh has a series for every service at every sidecar, so only those that may be an EPP's are read.
_LIKE_AN_EPP = ".*(epp|picker|ext.?proc|scheduler|router).*"

Look = Callable[[str], str]
"""Gives a figure of each series of a metric, such as its value or its rate."""
Part = Callable[[QueryBuilder, Generation, Look, tuple[str, ...]], str]
"""Some of an EPP's requests, by some labels."""


def values(builder: QueryBuilder, offset: str = "") -> Look:
    return lambda metric: builder.series(metric, builder.tenant_matcher, _HAS_MODEL) + (offset and f" offset {offset}")


def _rates(builder: QueryBuilder) -> Look:
    return lambda metric: builder.step_rate(metric, _HAS_MODEL)


def _answers(names: Generation) -> str:
    return f"{names.request_duration}_count"


def _counted(names: Generation) -> str:
    """An embedding has no tokens of output, but has a prompt."""
    return f"{names.input_tokens}_count"


def unfinished(builder: QueryBuilder, names: Generation, look: Look, labels: tuple[str, ...]) -> str:
    """Without its durations or its open requests, all that an EPP dispatches would seem to be cut."""
    answers, running = look(_answers(names)), look(names.in_flight)
    terms = [look(names.requests), tagged(f"-{answers}", "term", "answers"), tagged(f"-{running}", "term", "running")]
    # Under the old names, only the first term has a priority.
    kept = tuple(label for label in labels if label != "priority" or names is metrics.NEW)
    on_pod = f"and on({builder.target})"
    return f"({builder.total(' or '.join(terms), *kept)} {on_pod} {answers} {on_pod} {running})"


def tokenless(builder: QueryBuilder, names: Generation, look: Look, labels: tuple[str, ...]) -> str:
    """Some engines report tokens in each chunk, which must not make up for another tenant's failures."""
    return builder.total(f"clamp_min({look(_answers(names))} - {look(_counted(names))},0)", *labels)


def uncounted(builder: QueryBuilder, names: Generation, look: Look, labels: tuple[str, ...]) -> str:
    return builder.total(f"{look(_answers(names))} unless {look(_counted(names))}", *labels)


def level(part: Part, *labels: str) -> Expression:
    """All that an EPP has counted of a part since it started."""

    def of_a_part(builder: QueryBuilder) -> str:
        generations = (metrics.NEW,) if "fairness_id" in labels else GENERATIONS
        return f"({builder.first(*(part(builder, names, values(builder), labels) for names in generations))})>0"

    return of_a_part


def _rate(part: Part) -> Expression:
    def of_a_part(builder: QueryBuilder) -> str:
        return f"({builder.first(*(part(builder, names, _rates(builder), ()) for names in GENERATIONS))})>0"

    return of_a_part


def _answer_rate(builder: QueryBuilder) -> str:
    return builder.first(*(builder.total(_rates(builder)(_answers(names))) for names in GENERATIONS))


def _unusual(builder: QueryBuilder, names: Generation, look: Look, labels: tuple[str, ...]) -> str:
    """Each tenant and model is held to the share of its answers that had token counts up to some minutes ago."""
    earlier = (values(builder, offset) for offset in _USUAL_OFFSETS)
    usual = " or ".join(f"clamp_max({then(_counted(names))}/{then(_answers(names))},1)" for then in earlier)
    return builder.total(f"clamp_min({look(_answers(names))}*({usual})-{look(_counted(names))},0)", *labels)


def _quick(builder: QueryBuilder, names: Generation, _look: Look, labels: tuple[str, ...]) -> str:
    bucket = builder.step_rate(f"{names.request_duration}_bucket", _HAS_MODEL, f'le="{QUICK_SECONDS}"')
    return builder.total(bucket, *labels)


def _tokenless_models(builder: QueryBuilder, names: Generation, look: Look, _labels: tuple[str, ...]) -> str:
    answers, counted = (builder.total(look(each(names)), "model_name") for each in (_answers, _counted))
    lacking = f"{answers} unless {counted}>{1 - _TOKENLESS_MODEL_SHARE:g}*{answers}"
    return f"topk by({builder.target})({_MOST_TOKENLESS_MODELS},{lacking})"


def _tally(metric: Callable[[Generation], str], function: str = "last_over_time") -> Expression:
    def tally(builder: QueryBuilder) -> str:
        spans = (f"{function}({values(builder)(metric(names))}[{builder.step}s])" for names in GENERATIONS)
        return builder.first(*(builder.by("sum", each) for each in spans))

    return tally


def _overflows(builder: QueryBuilder) -> str:
    """A gateway's pods may be in any namespace."""
    site = replace(builder, narrowing=())
    return " or ".join(
        tagged(
            f'label_replace({site.series(metric, one_of(label, _LIKE_AN_EPP))},"upstream","$1","{label}","(.*)")',
            "term",
            str(index),
        )
        for label in metrics.GATEWAY_UPSTREAM_LABELS
        for index, metric in enumerate(metrics.GATEWAY_OVERFLOWS)
    )


def gateway_time(builder: QueryBuilder) -> str:
    """Stands in for the time of the scrape: each point at which some gateway has series."""
    return f"group({_overflows(builder)})*time()"


def _overflow(builder: QueryBuilder) -> str:
    renamed = f"({_overflows(builder)})>0"
    for label, source in (("proxy_namespace", builder.namespace_label), ("proxy", builder.pod_label)):
        renamed = f'label_replace({renamed},"{label}","$1","{source}","(.*)")'
    # An Envoy that has both names may count one refusal under each.
    return f"max by({','.join(Signal.OVERFLOW.labels)})({renamed})"


OF_SIGNAL: Mapping[Signal, Expression] = {
    Signal.UNFINISHED: level(unfinished, "priority"),
    Signal.TOKENLESS: level(tokenless, "priority"),
    Signal.UNCOUNTED: level(uncounted, "priority"),
    Signal.ANSWER_RATE: _answer_rate,
    Signal.TOKENLESS_RATE: _rate(tokenless),
    Signal.UNCOUNTED_RATE: _rate(uncounted),
    Signal.UNUSUAL_RATE: _rate(_unusual),
    Signal.QUICK_RATE: _rate(_quick),
    Signal.TOKENLESS_MODEL: _rate(_tokenless_models),
    Signal.OVERFLOW: _overflow,
    Signal.TALLY_SENT: _tally(lambda names: names.requests),
    Signal.TALLY_ANSWERED: _tally(_answers),
    Signal.TALLY_OPEN: _tally(lambda names: names.in_flight),
    Signal.TALLY_METERED: _tally(_counted),
    Signal.TALLY_RESETS: _tally(lambda names: names.requests, "resets"),
}
