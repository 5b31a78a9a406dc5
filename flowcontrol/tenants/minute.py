"""Counts each tenant's or model's requests and tokens in the minute up to a time, over a pool's EPP pods."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from flowcontrol import tenant_ids
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.measures import counters, outcomes, targets
from flowcontrol.measures.counters import MINUTE, Rows
from flowcontrol.measures.outcomes import Outcomes, OutcomeSeries
from flowcontrol.measures.witnesses import Verdict
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.request import Scope
from flowcontrol.prometheus.window import Table, Window
from flowcontrol.tenants.usage import Tokens, Usage

READ_SECONDS = MINUTE + 15
"""The minute is counted back from the last scrape, which at the usual intervals is up to 15 s old."""

_TOKEN_COUNTERS = (
    Signal.TENANT_PROMPTS,
    Signal.TENANT_PROMPT_TOKENS,
    Signal.TENANT_ANSWERS,
    Signal.TENANT_ANSWER_TOKENS,
    Signal.TENANT_CACHED_TOKENS,
)


@dataclass(frozen=True, slots=True)
class Minute:
    """Every tenant that the EPPs have series of, idle or not."""

    until: float
    """The time of the last scrape that is counted."""
    usages: Mapping[str, Usage]
    knows_queues: bool

    def usage_of(self, tenant: str) -> Usage:
        """A tenant's usage. One that has no series has sent nothing."""
        return self.usages.get(tenant) or Usage(
            tenant, queued=0 if self.knows_queues else None, outcomes=Outcomes(seconds=MINUTE)
        )


@dataclass
class _Tally:
    """One tenant's sums over the pods."""

    outcomes: list[Outcomes] = field(default_factory=list)
    queued_in: set[int | None] = field(default_factory=set)
    token_counters: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    queue_growth: float = 0.0
    queued: float = 0.0


def count(tables: Mapping[str, Table], pool: Assessment, at: float) -> Minute | None:
    """Each tenant's usage in the minute; None if the scrapes are too few or too old. `tables` is by pod."""
    began = {replica.name: replica.began for replica in pool.status.replicas}
    tables = {pod: counters.from_start(table, began.get(pod)) for pod, table in tables.items()}
    counted, seconds = counters.recent_rows({pod: table.times for pod, table in tables.items()}, at, MINUTE)
    if not counted:
        return None
    queuing = _queuing(pool) & counted.keys()
    tallies: dict[str, _Tally] = defaultdict(_Tally)
    for pod, rows in counted.items():
        for label, own in counters.by_tenant(tables[pod]).items():
            _add(tallies[tenant_ids.identity(label)], own, rows, pool.status.verdict, is_queuing=pod in queuing)
    usages = {tenant: _usage(tenant, tally, seconds, bool(queuing)) for tenant, tally in tallies.items()}
    return Minute(max(tables[pod].times[rows.last] for pod, rows in counted.items()), usages, bool(queuing))


def _queuing(pool: Assessment) -> set[str]:
    """The pods that hold the pool's queues now."""
    if pool.status.setup.flow_control == "off":
        return set()
    return {replica.name for replica in pool.status.replicas if replica.role in ("leader", "active")}


def _add(tally: _Tally, table: Table, rows: Rows, verdict: Verdict, *, is_queuing: bool) -> None:
    """Adds one pod's counts to a tally. A replaced pod's queue is gone, though what joined it did arrive."""
    series = OutcomeSeries(table, verdict_at=lambda _: verdict)
    series.open_at = lambda time: table.value(Signal.IN_FLIGHT, table.index_at(time)) or 0
    tally.outcomes.append(series.between(*rows))
    for (signal,), totals in counters.running_totals(table, _TOKEN_COUNTERS).items():
        tally.token_counters[signal] += totals[rows.last] - totals[rows.first]
    before, after = (table.row(Signal.TENANT_QUEUED, row) for row in rows)
    tally.queue_growth += sum(after.values()) - sum(before.values())
    tally.queued_in.update(counters.priority_of(priority) for (priority,) in after)
    if is_queuing:
        tally.queued += sum(after.values())


def _usage(tenant: str, tally: _Tally, seconds: float, knows_queues: bool) -> Usage:
    ended = outcomes.added(tally.outcomes, seconds)
    # A queue and its counters are read a moment apart, so their sum can fall below zero.
    arrived = max(0.0, ended.left_queue + tally.queue_growth)
    scale = counters.scale_to_minute(seconds)
    counted = tally.token_counters
    prompt_tokens = counted[Signal.TENANT_PROMPT_TOKENS]
    reports_cache = Signal.TENANT_CACHED_TOKENS in counted
    priorities = {*ended.priorities, *tally.queued_in}
    return Usage(
        tenant=tenant,
        priorities=tuple(sorted((each for each in priorities if each is not None), reverse=True)),
        per_second=arrived * scale / MINUTE,
        queued=int(tally.queued) if knows_queues else None,
        outcomes=ended.per_minute(),
        input_tokens=_tokens(counted[Signal.TENANT_PROMPT_TOKENS], counted[Signal.TENANT_PROMPTS], scale),
        output_tokens=_tokens(counted[Signal.TENANT_ANSWER_TOKENS], counted[Signal.TENANT_ANSWERS], scale),
        cache_hit_share=counted[Signal.TENANT_CACHED_TOKENS] / prompt_tokens
        if reports_cache and prompt_tokens
        else None,
    )


def _tokens(tokens: float, requests: float, scale: float) -> Tokens | None:
    return Tokens(per_request=tokens / requests, per_second=tokens * scale / MINUTE) if requests else None


def counted(pool: Assessment) -> set[str]:
    """The pods that the pool's own figures come from."""
    return {replica.name for replica in pool.status.replicas}


def scope(pools: Sequence[Assessment]) -> Scope:
    namespaces = frozenset(pool.facts.namespace for pool in pools)
    if len(pools) > 1:
        return Scope(namespaces)
    return Scope(namespaces, frozenset(counted(pools[0])), pools[0].facts.name)


def tables(window: Window, name: TableName, pool: Assessment) -> dict[str, Table]:
    """One table of the pool's pods, by pod. For the past, also of the pods that they replaced."""
    local = window.namespaces.get(pool.facts.namespace, {})
    everyones = {pod: target[name] for pod, target in local.items() if name in target}
    end = max((table.times[-1] for table in everyones.values()), default=0)
    former = {epp.name for epp in targets.match(pool.facts, window, end, standing_in=True).epps if not epp.replica}
    own = counted(pool) | former
    return {pod: table for pod, table in everyones.items() if pod in own}
