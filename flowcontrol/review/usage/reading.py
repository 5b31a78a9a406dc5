"""Reads the usage of some pools over a span."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from flowcontrol import spans
from flowcontrol.history.pool import PoolHistory
from flowcontrol.history.timeline import Timeline
from flowcontrol.measures import targets
from flowcontrol.measures.counters import MINUTE
from flowcontrol.measures.epp import Epp
from flowcontrol.measures.outcomes import LONGEST_INTERVAL_SECONDS
from flowcontrol.pairs import Pairs
from flowcontrol.prometheus import review_expressions
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.request import Read, Request, Scope
from flowcontrol.prometheus.signals import Query
from flowcontrol.prometheus.window import GRID_SECONDS, LONGEST_SCRAPE_SECONDS, Window
from flowcontrol.review import counts, readings
from flowcontrol.review.counts import Counted
from flowcontrol.review.readings import Reading
from flowcontrol.review.usage import counting, gpu_time
from flowcontrol.review.usage.amounts import UNOBSERVED, Amounts, User, added
from flowcontrol.spans import DAY, HOUR, Span

_BAR_LENGTHS = (60, 300, 900, HOUR, 6 * HOUR, DAY)
_MOST_BARS = 48
_LOAD = (
    Query(TableName.POOL, only=(Signal.READY, Signal.LEADER)),
    Query(TableName.LOAD, only=(Signal.ENGINE_RUNNING,)),
)

Bars = Mapping[float, Amounts]
"""By the start of each bar of the trend."""


@dataclass(frozen=True, slots=True)
class PoolUsage:
    users: Pairs[User, Bars] = field(default_factory=dict)
    seen_seconds: float = 0
    seen_until: float = 0


def bar_seconds(span: Span) -> int:
    return next((each for each in _BAR_LENGTHS if span.seconds / each <= _MOST_BARS), DAY)


def read_usage(read: Read, timelines: Sequence[Timeline], span: Span, bar: int) -> Reading[PoolUsage]:
    """Raises Unavailable."""
    by_key = {each.latest.key: each for each in timelines}
    groups = counts.read_requests(read, [each.with_every_replica for each in timelines], span)
    return readings.joined(
        _read_group(read, [by_key[facts.key] for facts in each.pools], each, span, bar) for each in groups
    )


def _read_group(read: Read, timelines: Sequence[Timeline], group: Counted, span: Span, bar: int) -> Reading[PoolUsage]:
    pools, counted, scope = group
    is_coarse = counted.step == counts.COARSE_STEP_SECONDS
    epps = [targets.epps_of(facts, counted) for facts in pools]
    every = [epp for own in epps for epp in own]
    # Time is shared out within each step, so that a tenant pays for the pods that ran when it did.
    step = HOUR if is_coarse and bar > HOUR else min(bar, counts.COARSE_STEP_SECONDS)
    tenants = load = Window()
    if every:
        tenants = counting.read_tenants(read, every, scope, span, step, is_undisturbed=is_coarse)
        load = _read_load(read, span if is_coarse else _first_to_last(every, TableName.TRAFFIC, span), scope)
    steps = spans.cut(span, step)
    found = {}
    for timeline, facts, own in zip(timelines, pools, epps, strict=True):
        if own or timeline.entries:
            seen = _first_to_last(targets.epps_of(facts, load), TableName.POOL, span)
            amounts = counting.count(own, tenants, facts.namespace, steps)
            found[facts.key] = _of_pool(PoolHistory(timeline, load, *seen), amounts, steps, bar)
    return Reading(found, counted.problem or tenants.problem or load.problem)


def _first_to_last(epps: Sequence[Epp], table: TableName, span: Span) -> Span:
    """From their first row to their last. The last stands until the span's end, if that is within a scrape."""
    times = [times for epp in epps if (times := epp.table(table).times)]
    first = min((each[0] for each in times), default=span.end)
    last = max((each[-1] for each in times), default=span.end)
    start = min(max(first, span.start), span.end)
    return Span(start, span.end if span.end - last <= LONGEST_SCRAPE_SECONDS else max(start, last))


def _read_load(read: Read, seen: Span, scope: Scope) -> Window:
    """A minute is too coarse for pools that were seen only briefly."""
    whole = Span(seen.start - MINUTE, seen.end)
    if seen.seconds <= HOUR:
        return read(Request(_LOAD, whole, scope, GRID_SECONDS)).whole()
    by_steps = tuple(replace(each, scrape_time=review_expressions.step_time, is_bundle=True) for each in _LOAD)
    return read(Request(by_steps, whole, scope, MINUTE)).whole()


def _of_pool(past: PoolHistory, counted: counting.Steps, steps: Sequence[Span], bar: int) -> PoolUsage:
    users = {}
    for user, amounts in gpu_time.shared(counted, gpu_time.held(past, steps)).items():
        by_bar = defaultdict(list)
        for step, own in zip(steps, amounts, strict=True):
            if any(own):
                by_bar[step.start - step.start % bar].append(own)
        if by_bar and not _is_negligible(user, added(amounts)):
            users[user] = {start: added(parts) for start, parts in by_bar.items()}
    scrapes = (time for epp in past.epps for time in epp.table(TableName.POOL).times)
    seen = spans.runs(scrapes, max(LONGEST_INTERVAL_SECONDS, 2 * past.window.step))
    inside = spans.within(seen, Span(past.start, past.end))
    return PoolUsage(users, spans.seconds(inside), inside[-1].end if inside else 0)


def _is_negligible(user: User, total: Amounts) -> bool:
    """Rounding leaves crumbs that are nobody's, and a pod's first scrape comes a moment after its start."""
    least_seconds = LONGEST_INTERVAL_SECONDS if user == UNOBSERVED else 1
    return (
        user.tenant is None and total.pod_seconds < least_seconds and max(total.requests, total.lost, total.input) < 1
    )


def joined(parts: Sequence[PoolUsage], bar: int) -> PoolUsage:
    """One pool's usage over neighbouring spans, in bars that are no shorter than theirs."""
    users: dict[User, dict[float, Amounts]] = defaultdict(dict)
    for part in parts:
        for user, bars in part.users.items():
            for start, amounts in bars.items():
                earlier = users[user].get(start - start % bar)
                users[user][start - start % bar] = added([earlier, amounts]) if earlier else amounts
    return PoolUsage(dict(users), sum(part.seen_seconds for part in parts))
