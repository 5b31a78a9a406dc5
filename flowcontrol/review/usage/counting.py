"""Counts each tenant's requests and tokens in each step of a span."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from flowcontrol import spans
from flowcontrol.measures import cadence, counters, outcomes
from flowcontrol.measures.epp import Epp
from flowcontrol.measures.outcomes import FAILED, LONGEST_INTERVAL_SECONDS, MISTAKEN, Outcomes, OutcomeSeries
from flowcontrol.prometheus import review_expressions, signals
from flowcontrol.prometheus.names import BY_NAME, Signal, TableName
from flowcontrol.prometheus.request import Read, Request, Scope
from flowcontrol.prometheus.signals import Query
from flowcontrol.prometheus.window import EMPTY, GRID_SECONDS, Table, Window
from flowcontrol.review import counts
from flowcontrol.review.usage.amounts import UNATTRIBUTED, Amounts, User, added
from flowcontrol.spans import Span

Steps = dict[User, list[Amounts]]
"""Each user's amounts in each step."""

_OF_TENANTS = {
    Signal.TENANT_PROMPTS: "metered",
    Signal.TENANT_PROMPT_TOKENS: "input",
    Signal.TENANT_ANSWER_TOKENS: "output",
    Signal.TENANT_CACHED_TOKENS: "cached",
    Signal.TENANT_ROUTED: "routed",
}
_OF_BANDS = {Signal.METERED: "metered", Signal.METERED_INPUT: "input", Signal.METERED_OUTPUT: "output"}
BY_TENANT = replace(signals.TENANT_TRAFFIC, only=(*signals.TENANT_TRAFFIC.only, *_OF_TENANTS))
_BY_TENANT_IF_ALL_ANSWERED = replace(
    BY_TENANT, only=(Signal.TENANT_OUTCOMES, Signal.TENANT_ERRORS, Signal.TENANT_SCHEDULED, *_OF_TENANTS)
)
# GIE's counters of tokens name no tenant.
_BY_BAND = Query(TableName.DEMAND, only=tuple(_OF_BANDS))

# The tenants' counters and the pool's are read at different times, so they may differ by this share.
_SKEW_SHARE = 0.01
_FEW_REQUESTS = 5


def read_tenants(
    read: Read, epps: Sequence[Epp], scope: Scope, span: Span, step: int, *, is_undisturbed: bool
) -> Window:
    """The counters at each step, and at each process's first and last scrape. Raises Unavailable."""
    edges = [] if is_undisturbed else _edges(epps, span, step)

    def of(query: Query) -> Window:
        window = Window()
        by_points = replace(query, scrape_time=review_expressions.point_time)
        at_steps = counts.with_last_of_steps(query) if is_undisturbed else by_points
        window.absorb(read(Request((at_steps,), span, scope, step)).whole())
        for edge in edges:
            window.absorb(read(Request((query,), edge, scope, GRID_SECONDS)).whole())
        return window

    has_differences = any(epp.has(signal) for epp in epps for signal in signals.DIFFERENCES)
    window = of(BY_TENANT if has_differences else _BY_TENANT_IF_ALL_ANSWERED)
    closely = replace(BY_TENANT, scrape_time=review_expressions.point_time)
    for part in _with_bad_answers(epps, span, step):
        window.absorb(read(Request((closely,), part, scope, counters.MINUTE)).whole())
    tables = (target[TableName.TENANT_COUNTS] for _, target in window.targets())
    if sum(map(_has_tokens, tables)) < len(epps):
        # A capture answers this with other tables too.
        window.absorb(of(_BY_BAND).cut(0, math.inf, tables=[TableName.DEMAND]))
    return window


def _with_bad_answers(epps: Sequence[Epp], span: Span, step: int) -> list[Span]:
    """The worst steps. Whether an answer with no tokens was an error is told minute by minute."""
    steps = spans.cut(span, step) if step > counters.MINUTE else []
    bad = {each: sum(epp.outcomes.within(each).count((FAILED, MISTAKEN)) for epp in epps) for each in steps}
    return spans.joined(
        each for each in sorted(bad, key=bad.__getitem__)[-counts.MOST_EDGES :] if bad[each] > _FEW_REQUESTS
    )


def _has_tokens(table: Table) -> bool:
    return any(table.series(Signal.TENANT_PROMPT_TOKENS))


def _edges(epps: Iterable[Epp], span: Span, step: int) -> list[Span]:
    times: set[float] = set()
    for epp in epps:
        scrapes = epp.table(TableName.TRAFFIC).times
        times.update(time for run in spans.runs(scrapes, LONGEST_INTERVAL_SECONDS) for time in run)
        for restart in epp.outcomes.restarts:
            times |= {scrapes[max(0, cadence.row_at(scrapes, restart) - 1)], restart}
    # The first run usually begins with the points before the span, which are of no interest.
    inside = (time for time in times if not span.start - LONGEST_INTERVAL_SECONDS < time <= span.start)
    looks = [Span(time, min(span.end, time + GRID_SECONDS)) for time in inside if time < span.end]
    of_the_range = [Span(time - GRID_SECONDS, time) for time in span if time % step]
    return of_the_range + spans.joined(looks, counters.MINUTE)[-counts.MOST_EDGES :]


def count(epps: Iterable[Epp], tenants: Window, namespace: str, steps: Sequence[Span]) -> Steps:
    """What the pool counted beyond its tenants goes to none of them, so the users add up to the pool."""
    parts: dict[User, list[list[Amounts]]] = defaultdict(list)
    whole = Span(steps[0].start, steps[-1].end)
    for epp in epps:
        target = tenants.namespaces.get(namespace, {}).get(epp.name, {})
        by_tenant = target.get(TableName.TENANT_COUNTS, EMPTY)
        own = list(_of_tenants(epp, by_tenant, steps))
        for user, amounts in own:
            parts[user].append(amounts)
        if not _has_tokens(by_tenant):
            parts[UNATTRIBUTED].append(_of_bands(epp, target.get(TableName.DEMAND, EMPTY), steps))
        named = [added(each) for each in zip(*(amounts for _, amounts in own), strict=True)] or [Amounts()] * len(steps)
        of_pool = [_of_outcomes(epp.outcomes.within(each)) for each in steps]
        parts[UNATTRIBUTED].append(_rest(of_pool, named, _of_outcomes(epp.outcomes.within(whole))))
    return {user: [added(each) for each in zip(*lists, strict=True)] for user, lists in parts.items()}


def _of_tenants(epp: Epp, table: Table, steps: Sequence[Span]) -> Iterator[tuple[User, list[Amounts]]]:
    table = counters.from_start(table, epp.began)
    rows = _rows(table, steps)
    totals: dict[str, dict[str, list[float]]] = defaultdict(dict)
    for (signal, label), values in counters.running_totals(table, _OF_TENANTS).items():
        totals[label][_OF_TENANTS[BY_NAME[signal]]] = values
    reports_cache = any(table.series(Signal.TENANT_CACHED_TOKENS))
    for label, own in counters.by_tenant(table).items():
        series = OutcomeSeries(own, verdict_at=epp.verdict_at)
        amounts = []
        for first, last in rows:
            grown = {name: values[last] - values[first] for name, values in totals[label].items()}
            routed = grown.pop("routed", 0)
            ended = series.between(first, last) if last > first else Outcomes()
            # The EPP drops an idle tenant's outcomes, so those of a burst between two steps may never be seen.
            unseen = max(0.0, routed - ended.dispatched)
            with_cache = grown.get("input", 0) if reports_cache else 0
            amounts.append(_of_outcomes(ended, unseen)._replace(input_with_cache=with_cache, **grown))
        yield (User("tenant", label) if label else UNATTRIBUTED), amounts


def _of_outcomes(ended: Outcomes, also_dispatched: float = 0) -> Amounts:
    if also_dispatched:
        more = Outcomes({outcomes.BandOutcome(None, outcomes.DISPATCHED): also_dispatched})
        ended = outcomes.added([ended, more])
    return Amounts(requests=max(ended.left_queue, ended.lost), lost=ended.lost, served=ended.served)


def _of_bands(epp: Epp, table: Table, steps: Sequence[Span]) -> list[Amounts]:
    table = counters.from_start(table, epp.began)
    # A capture also has some tenants' series in this table.
    totals = [(key[0], values) for key, values in counters.running_totals(table, _OF_BANDS).items() if not key[-1]]
    return [
        Amounts(
            **{
                name: sum(values[last] - values[first] for each, values in totals if each == signal)
                for signal, name in _OF_BANDS.items()
            }
        )
        for first, last in _rows(table, steps)
    ]


def _rows(table: Table, steps: Sequence[Span]) -> list[tuple[int, int]]:
    """The rows to compare for each step. Neighbours share one, so that nothing falls between them."""
    cuts = [steps[0].start, *(each.end for each in steps)]
    return list(pairwise(max(0, cadence.row_at(table.times, time)) for time in cuts))


def _rest(of_pool: Sequence[Amounts], named: Sequence[Amounts], whole: Amounts) -> list[Amounts]:
    """It is taken over the whole span, since a request may fall into one step here and into the next there."""
    rest: list[dict[str, float]] = [{} for _ in named]
    for name in ("requests", "lost", "served"):
        total = getattr(whole, name)
        missing = total - sum(getattr(each, name) for each in named)
        gaps = [max(0, getattr(all_, name) - getattr(own, name)) for all_, own in zip(of_pool, named, strict=True)]
        if missing > _SKEW_SHARE * total and any(gaps):
            for step, gap in zip(rest, gaps, strict=True):
                step[name] = missing * gap / sum(gaps)
    return [Amounts(**each) for each in rest]
