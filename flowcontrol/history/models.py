"""The charts of each model that callers ask for."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from flowcontrol import spans, tenant_ids
from flowcontrol.history import charts, requests
from flowcontrol.history.charts import Chart, Charts
from flowcontrol.history.timeline import Timeline
from flowcontrol.measures import counters, outcomes, targets
from flowcontrol.measures.outcomes import Outcomes, OutcomeSeries
from flowcontrol.prometheus import review_expressions, signals
from flowcontrol.prometheus.names import TableName
from flowcontrol.prometheus.request import Request, coarse_step, is_long
from flowcontrol.prometheus.window import Window
from flowcontrol.spans import Span

_POINTS = 120
_MOST_POINTS = 240
# A point must hold a scrape, even at one a minute.
_STEP_UNIT_SECONDS = 60
_COUNTS = replace(signals.MODEL_COUNTS, scrape_time=review_expressions.point_time, holds_last=True)


def _step(span: Span) -> int:
    if is_long(span):
        return coarse_step(span.seconds, _MOST_POINTS)
    return max(1, round(span.seconds / _POINTS / _STEP_UNIT_SECONDS)) * _STEP_UNIT_SECONDS


def request(timeline: Timeline, span: Span) -> Request:
    return Request(
        (requests.POOL_BY_POINTS, _COUNTS, *signals.WITNESSES_IF_NEEDED), span, requests.scope(timeline), _step(span)
    )


def draw(timeline: Timeline, window: Window, span: Span) -> Charts:
    step = _step(span)
    parts = [part for part in spans.cut(span, step) if part.seconds == step]
    by_model: dict[str, list[OutcomeSeries]] = defaultdict(list)
    for epp in targets.epps_of(timeline.with_every_replica, window):
        for model, table in counters.by_tenant(epp.table(TableName.MODEL_COUNTS)).items():
            if model:
                by_model[model].append(OutcomeSeries(table, epp.began, epp.verdict_at))
    counted = {model: [_within(own, part) for part in parts] for model, own in by_model.items()}
    drawn = [
        _chart("Errors, by model", counted, lambda each: each.lost / each.seconds),
        _chart("Requests, by model", counted, lambda each: each.ended / each.seconds),
    ]
    return Charts([part.end for part in parts], step, [], drawn if not window.unread else [], tenants=[], unread=[])


def _within(series: Sequence[OutcomeSeries], part: Span) -> Outcomes | None:
    """None if no EPP was scraped."""
    own = [each.within(part) for each in series]
    seconds = max(each.seconds for each in own)
    return outcomes.added(own, max(seconds, part.seconds)) if seconds else None


def _chart(title: str, counted: Mapping[str, Sequence[Outcomes | None]], rate: Callable[[Outcomes], float]) -> Chart:
    rates = {model: [rate(each) if each else None for each in parts] for model, parts in counted.items()}
    lines, note = charts.highest_lines(rates, "models", tenant_ids.name, sum)
    return charts.tidied(Chart(title, "per second", lines, note=note))
