"""A coarse look at every EPP. It judges nothing, and only finds the few spans that are worth reading closely."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from math import isnan, sqrt
from statistics import median

from flowcontrol import spans
from flowcontrol.history import requests
from flowcontrol.history.timeline import Timeline
from flowcontrol.measures import counters, gateways, targets
from flowcontrol.prometheus import signals
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.promql import RATE_SECONDS
from flowcontrol.prometheus.request import Read, Request, Scope
from flowcontrol.prometheus.review_expressions import OLD_NAMES, reach_seconds
from flowcontrol.prometheus.signals import Query
from flowcontrol.prometheus.window import EMPTY, LONGEST_SCRAPE_SECONDS, Table, Target, Window
from flowcontrol.review import tally
from flowcontrol.review.readings import Reading
from flowcontrol.spans import HOUR, Span
from pools.facts import PoolFacts

_STEP_SECONDS = 600
# On a short timeline, a whole step that is drawn as seen for the sake of one scrape would mislead.
_FINE_PRESENCE_SECONDS = 60
_LONGEST_FINE_PRESENCE_SECONDS = 6 * HOUR
# A minute of harm is diluted tenfold in a step, so these are far below what the findings go by.
_LEAST_LOSSES = 2
_LEAST_BACKGROUND_SHARE = 0.01
_LEAST_MEAN_QUEUE = 0.15
_LEAST_TOP_BAND_WAIT_SECONDS = 0.1
# Lower bands are meant to wait, and many do all week. One that is shut out for minutes has a sign of its own.
_LEAST_LOWER_BAND_WAIT_SECONDS = 60
# In fewer steps, harm may be all that there is to see.
_LEAST_STEPS_OF_USUAL = 12
_DEVIATIONS_BEYOND_USUAL = 4

_Steps = dict[float, float]
"""A figure by the end of its step."""


def _signs(*only: Signal, of_servers: bool = False) -> Query:
    return Query(TableName.SIGNS, None, only=only, of_servers=of_servers)


SIGNS = (
    _signs(Signal.QUEUED_LATELY, Signal.ENGINE_WAITING_LATELY),
    _signs(Signal.REFUSED_LATELY, Signal.GAVE_UP_LATELY, Signal.FAILED_LATELY),
)
ENDINGS = _signs(Signal.UNFINISHED_SO_FAR, Signal.TOKENLESS_SO_FAR)
PLUGINS = Query(TableName.ROUTING, None, only=(Signal.PLUGIN_SECONDS,))
ERRORS = Query(TableName.SERVERS, None, only=(Signal.SERVER_ERRORS, Signal.SERVER_STATUSES), of_servers=True)
FOLLOW_UPS = (_signs(Signal.SERVED_LATELY), _signs(Signal.SHUT_OUT_LATELY))
PACE = _signs(Signal.UNEVEN_PACE, of_servers=True)


@dataclass(frozen=True, slots=True)
class PoolSweep:
    seen: Mapping[str, Sequence[Span]]
    """When each of its EPP pods was scraped."""
    suspect: Sequence[Span]

    @property
    def seen_until(self) -> float:
        return max((each.end for own in self.seen.values() for each in own), default=0)


def read_sweep(read: Read, pools: Sequence[PoolFacts], span: Span) -> Reading[PoolSweep]:
    """Raises Unavailable."""
    scope = Scope.of_epps({pool.namespace for pool in pools})

    def request(queries: tuple[Query, ...], step: int, *, old_names: bool) -> Request:
        first, last = spans.rounded_out(span, step)
        return Request(queries, Span(min(first + step, last), last), scope, step).unsurveyed(old_names=old_names)

    seen_step = _FINE_PRESENCE_SECONDS if span.seconds <= _LONGEST_FINE_PRESENCE_SECONDS else _STEP_SECONDS
    present = read(request((signals.PRESENCE,), seen_step, old_names=True)).whole()
    signs = Window()
    if any(TableName.PRESENCE in target for _, target in present.targets()):
        asked = request(SIGNS, _STEP_SECONDS, old_names=_needs_old_names(present))
        signs.absorb(read(asked).whole())
        from_the_start = replace(asked, span=spans.rounded_out(span, _STEP_SECONDS))
        signs.absorb(read(replace(from_the_start, queries=(PLUGINS, signals.GATEWAY))).whole())
        if in_doubt := tally.in_doubt(read, asked.scope, from_the_start.span, may_have_restarted=True):
            of_those = replace(asked.scope, epps=in_doubt)
            signs.absorb(read(replace(from_the_start, queries=(ENDINGS,), scope=of_those)).whole())
        # These only put the other signs in proportion, so a pod without any is spared them.
        if with_signs := frozenset(pod for (_, pod), _ in signs.targets()):
            signs.absorb(read(replace(asked, queries=FOLLOW_UPS, scope=replace(asked.scope, epps=with_signs))).whole())
        if lacking := {
            namespace for (namespace, _), target in signs.targets() if _has(target, Signal.TOKENLESS_SO_FAR)
        }:
            signs.absorb(read(replace(asked, queries=(ERRORS,), scope=Scope.of_epps(lacking))).whole())
        signs.absorb(read(request((PACE,), RATE_SECONDS, old_names=False)).whole())
    found = {pool.key: _of_pool(pool, present, signs, span) for pool in pools}
    return Reading(found, present.problem or signs.problem)


def _needs_old_names(present: Window) -> bool:
    tables = (target[TableName.PRESENCE] for _, target in present.targets())
    return any(generation == OLD_NAMES for table in tables for (_, generation), _ in table.series(Signal.PRESENT))


def _of_pool(pool: PoolFacts, present: Window, signs: Window, span: Span) -> PoolSweep:
    with_signs: Mapping[str, Target] = signs.namespaces.get(pool.namespace, {})
    servers = _servers_with_signs(pool, with_signs)
    erring = {time for target in servers for time in target.get(TableName.SERVERS, EMPTY).times}
    seen = {}
    suspect = []
    for epp in targets.epps_of(pool, present):
        if steps := epp.table(TableName.PRESENCE).times:
            seen[epp.name] = _runs(steps, present.step)
            own = with_signs.get(epp.name, {})
            harmed = _suspect_steps(own.get(TableName.SIGNS, EMPTY), span, erring)
            suspect += _runs([*harmed, *own.get(PLUGINS.name, EMPTY).times], reach_seconds(_STEP_SECONDS))
        else:
            # A capture has no signs, and is small enough to be read closely throughout.
            seen[epp.name] = spans.runs(epp.table(TableName.POOL).times, max(2 * present.step, LONGEST_SCRAPE_SECONDS))
            suspect += seen[epp.name]
    for target in servers:
        suspect += _runs(target.get(TableName.SIGNS, EMPTY).times, RATE_SECONDS)
    return PoolSweep(seen, [*suspect, *_turned_away(pool, signs)])


def _turned_away(pool: PoolFacts, signs: Window) -> list[Span]:
    refused_until = gateways.overflows(pool, signs)
    if refused_until is None:
        return []
    steps = (Span(*edges) for edges in pairwise(gateways.own_table(pool, signs).times))
    return [step for step in steps if refused_until(step.end) - refused_until(step.start) >= _LEAST_LOSSES]


def _servers_with_signs(pool: PoolFacts, with_signs: Mapping[str, Target]) -> list[Target]:
    found = {
        name: target
        for name, target in with_signs.items()
        if TableName.SERVERS in target or _has(target, Signal.UNEVEN_PACE)
    }
    starts = requests.scope(Timeline(pool)).servers or () if found else ()
    return [
        target
        for name, target in found.items()
        if any(name.startswith(start) or start.startswith(name) for start in starts)
    ]


def _has(target: Target, signal: Signal) -> bool:
    return any(target.get(signal.table, EMPTY).series(signal))


def _runs(step_ends: Iterable[float], seconds: int) -> list[Span]:
    """The runs of steps that touch."""
    ends = sorted(step_ends)
    breaks = [index for index in range(1, len(ends)) if ends[index] - ends[index - 1] > seconds]
    runs = pairwise([0, *breaks, len(ends)]) if ends else ()
    return [Span(ends[first] - seconds, ends[after - 1]) for first, after in runs]


def _suspect_steps(table: Table, span: Span, erring: Container[float]) -> Iterator[float]:
    """The ends of the steps in which requests may have been harmed. In those of `erring`, engines gave errors."""

    def by_band(signal: Signal) -> dict[int | None, _Steps]:
        found: dict[int | None, _Steps] = defaultdict(dict)
        for labels, values in table.series(signal):
            known = {time: value for time, value in zip(table.times, values, strict=True) if not isnan(value)}
            found[counters.priority_of("".join(labels))] = known
        return dict(found)

    served, queues = by_band(Signal.SERVED_LATELY), by_band(Signal.QUEUED_LATELY)

    def served_in(priority: int | None, time: float) -> float:
        if priority is None:
            return sum(steps.get(time, 0) for steps in served.values())
        # Some builds count the requests of all bands together.
        return served.get(priority, served.get(None, {})).get(time, 0)

    for steps in by_band(Signal.REFUSED_LATELY).values():
        yield from (time for time, lost in steps.items() if lost >= _LEAST_LOSSES)
    in_any_pool = [*by_band(Signal.GAVE_UP_LATELY).items(), *by_band(Signal.FAILED_LATELY).items()]
    in_any_pool += [(band, _growth(levels, span)) for band, levels in by_band(Signal.UNFINISHED_SO_FAR).items()]
    for band, levels in by_band(Signal.TOKENLESS_SO_FAR).items():
        tokenless = _growth(levels, span)
        unusual = _beyond_the_usual(tokenless, partial(served_in, band))
        in_any_pool.append((band, {time: tokenless[time] if time in erring else unusual[time] for time in tokenless}))
    for priority, steps in in_any_pool:
        for time, lost in steps.items():
            if lost >= max(_LEAST_LOSSES, _LEAST_BACKGROUND_SHARE * served_in(priority, time)):
                yield time
    top = max((priority for priority in (*served, *queues) if priority is not None), default=None)
    for priority, steps in queues.items():
        least_wait = _LEAST_TOP_BAND_WAIT_SECONDS if priority == top else _LEAST_LOWER_BAND_WAIT_SECONDS
        for time, queued in steps.items():
            waited = queued * reach_seconds(_STEP_SECONDS)
            if queued >= _LEAST_MEAN_QUEUE and waited >= least_wait * served_in(priority, time):
                yield time
    for steps in by_band(Signal.SHUT_OUT_LATELY).values():
        yield from steps
    for steps in by_band(Signal.ENGINE_WAITING_LATELY).values():
        yield from (time for time, waiting in steps.items() if waiting >= _LEAST_MEAN_QUEUE)


def _growth(levels: _Steps, span: Span) -> _Steps:
    """Of a count that has no series while it is 0. One that has halved began again."""
    pairs = ((time, level, levels.get(time - _STEP_SECONDS, 0)) for time, level in levels.items() if time > span.start)
    return {time: level if level < before / 2 else level - before for time, level, before in pairs}


def _beyond_the_usual(tokenless: _Steps, served_in: Callable[[float], float]) -> _Steps:
    """Where some callers ask for no usage, every step has answers with no token count."""
    shares = [count / served_in(time) for time, count in tokenless.items() if served_in(time)]
    usual = median(shares) if len(shares) >= _LEAST_STEPS_OF_USUAL else 0
    expected = {time: max(0.0, usual) * served_in(time) for time in tokenless}
    return {time: tokenless[time] - each - _DEVIATIONS_BEYOND_USUAL * sqrt(each) for time, each in expected.items()}
