"""Puts tenants' figures together, and asks its source for no more than they need."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from flowcontrol import tenant_ids
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.prometheus import signals
from flowcontrol.prometheus.request import Read, Request, Tenants
from flowcontrol.prometheus.signals import Query
from flowcontrol.prometheus.window import GRID_SECONDS, Table, Window
from flowcontrol.spans import Span
from flowcontrol.tenants import minute, ordering, percentiles, usual
from flowcontrol.tenants.ordering import Order
from flowcontrol.tenants.percentiles import Measure
from flowcontrol.tenants.usage import Percentiles, Usage
from flowcontrol.tenants.usual import Usual
from pools.facts import PoolKey

PAGE_SIZE = 50
"""Percentiles cost Prometheus 40 series for each tenant, so they are read only for those that are shown."""

# Prometheus's work grows with tenants times points, so a pool with more than this many is read at fewer points.
_MANY_TENANTS = 300
_COARSE_STEP_SECONDS = 15


@dataclass(frozen=True, slots=True)
class Selection:
    """Which of a pool's tenants to list."""

    order: Order = Order()  # noqa: RUF009 (frozen)
    search: str = ""
    page: int = 1
    size: int = PAGE_SIZE

    def pages(self, total: int) -> int:
        return max(1, -(-total // self.size))

    def page_among(self, total: int) -> int:
        """The page to show, as a list may shrink while a late page of it is open."""
        return min(self.page, self.pages(total))


@dataclass(frozen=True, slots=True)
class Report:
    """Some tenants of one pool, in the minute up to a time."""

    pool: Assessment
    usages: tuple[Usage, ...] = ()
    total: int = 0
    """How many tenants match, on all pages."""
    until: float | None = None
    """The time of the last scrape that is counted; None if nothing is known."""
    usual: Usual | None = None
    problems: tuple[str, ...] = ()
    """Why figures are missing, as clauses."""


def of_pool(read: Read, pool: Assessment, at: float, selection: Selection) -> Report:
    """One page of a pool's tenants: those that sent requests in the minute, have some queued, or usually send some."""
    reading = _Reading(read, at)
    reading = replace(reading, is_coarse=reading.count_tenants(pool) > _MANY_TENANTS)
    (report,) = reading.counts([pool], ())
    present = [usage for usage in report.usages if usage.is_active or usage.usual_per_second]
    matching = [usage for usage in present if tenant_ids.matches(usage.tenant, selection.search)]
    # Where the page would hold every tenant that has series, naming them would only lengthen the query.
    are_few = len(report.usages) <= PAGE_SIZE
    report = replace(report, usages=tuple(matching), total=len(matching))

    sorted_by = {ordering.BY_WAIT: percentiles.WAIT, ordering.BY_FIRST_TOKEN: percentiles.FIRST_TOKEN}
    ranking = sorted_by.get(selection.order.column)
    if ranking:
        (report,) = reading.with_percentiles([report], ranking, ())
    first = (selection.page_among(report.total) - 1) * selection.size
    report = replace(report, usages=tuple(selection.order.sort(report.usages)[first : first + selection.size]))

    are_named = not are_few and len(report.usages) <= PAGE_SIZE
    shown = tuple(sorted(usage.tenant for usage in report.usages)) if are_named else ()
    for measure in sorted_by.values():
        if measure is not ranking:
            (report,) = reading.with_percentiles([report], measure, shown)
    return report


def of_tenant(read: Read, pools: Sequence[Assessment], at: float, tenant: str) -> list[Report]:
    """A report on one tenant for each pool, where it is worst off first. The pools are read together."""
    reading = _Reading(read, at)
    reports = reading.counts(pools, (tenant,))
    for measure in (percentiles.WAIT, percentiles.FIRST_TOKEN):
        reports = reading.with_percentiles(reports, measure, (tenant,))
    return sorted(reports, key=worst_off_first)


def worst_off_first(report: Report) -> tuple[float, float, float, PoolKey]:
    lost = sum(usage.outcomes.lost for usage in report.usages)
    queued = sum(usage.queued or 0 for usage in report.usages)
    per_second = sum(usage.per_second for usage in report.usages)
    return -lost, -queued, -per_second, report.pool.facts.key


@dataclass(frozen=True, slots=True)
class _Tables:
    """One table of one pool, by pod."""

    tables: Mapping[str, Table]
    problems: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class _Reading:
    """The reads for one moment. Each method takes the tenants to narrow them to; none stands for all."""

    read: Read
    at: float
    is_coarse: bool = False

    def count_tenants(self, pool: Assessment) -> int:
        read = self._tables(signals.TENANT_PAST, [pool], (self.at, self.at), ())[pool.facts.key]
        return sum(len(table.columns) for table in read.tables.values())

    def counts(self, pools: Sequence[Assessment], tenants: tuple[str, ...]) -> list[Report]:
        """A report for each pool, with everything but the percentiles."""
        start = self.at - minute.READ_SECONDS
        step = _COARSE_STEP_SECONDS if self.is_coarse else GRID_SECONDS
        reads = self._tables(signals.TENANT_COUNTS, pools, (start, self.at), tenants, step)
        minutes = {}
        for pool in pools:
            if counted := minute.count(reads[pool.facts.key].tables, pool, self.at):
                minutes[pool.facts.key] = counted
        pasts = self._pasts([pool for pool in pools if pool.facts.key in minutes], tenants)

        reports = []
        for pool in pools:
            key = pool.facts.key
            if key not in minutes:
                reports.append(Report(pool, problems=reads[key].problems or (_why_uncounted(pool, reads[key]),)))
                continue
            rates = usual.over(list(pasts[key].tables.values()), *usual.period(pool.why.calm, self.at))
            usages = _usages(minutes[key], rates, tenants)
            problems = (*reads[key].problems, *pasts[key].problems, *_unnamed(pool, minutes[key], tenants))
            reports.append(Report(pool, usages, len(usages), minutes[key].until, rates, problems))
        return reports

    def with_percentiles(self, reports: Sequence[Report], measure: Measure, tenants: tuple[str, ...]) -> list[Report]:
        pools = [report.pool for report in reports if report.usages]
        reads = self._tables(measure.query, pools, (self.at, self.at), tenants)
        filled = []
        for report in reports:
            if read := reads.get(report.pool.facts.key):
                found = percentiles.of_tenants(measure, read.tables.values())
                usages = tuple(_with(usage, measure, found.get(usage.tenant)) for usage in report.usages)
                report = replace(report, usages=usages, problems=(*report.problems, *read.problems))
            filled.append(report)
        return filled

    def _pasts(self, pools: Sequence[Assessment], tenants: tuple[str, ...]) -> dict[PoolKey, _Tables]:
        by_period = defaultdict(list)
        for pool in pools:
            by_period[usual.period(pool.why.calm, self.at)].append(pool)
        reads: dict[PoolKey, _Tables] = {}
        for period, alike in by_period.items():
            step = usual.coarsest_step(period) if self.is_coarse else usual.STEP_SECONDS
            reads |= self._tables(signals.TENANT_PAST, alike, period, tenants, step)
        return reads

    def _tables(
        self,
        query: Query,
        pools: Sequence[Assessment],
        span: tuple[float, float],
        tenants: tuple[str, ...],
        step: int = GRID_SECONDS,
    ) -> dict[PoolKey, _Tables]:
        if not pools:
            return {}
        labels = tuple(label for tenant in tenants for label in tenant_ids.labels(tenant))
        window = self.read(Request((query,), Span(*span), minute.scope(pools), step, Tenants(labels)))
        problems = _problems(window, query)
        return {pool.facts.key: _Tables(minute.tables(window, query.name, pool), problems) for pool in pools}


def _usages(counted: minute.Minute, rates: Usual | None, tenants: tuple[str, ...]) -> tuple[Usage, ...]:
    if rates is None:
        return tuple(counted.usage_of(tenant) for tenant in tenants or counted.usages)
    listed = tenants or {*counted.usages, *rates.per_second}
    return tuple(replace(counted.usage_of(each), usual_per_second=rates.per_second.get(each, 0.0)) for each in listed)


def _with(usage: Usage, measure: Measure, found: Percentiles | None) -> Usage:
    return replace(usage, wait=found) if measure is percentiles.WAIT else replace(usage, first_token=found)


def _problems(window: Window, query: Query) -> tuple[str, ...]:
    if not window.configured:
        return ("tenants are not known: no Prometheus is set",)
    if query.name in window.unread:
        return (signals.unreadable([query.name], window.unread[query.name]),)
    return (f"figures may be missing: {window.problem}",) if window.problem else ()


def _why_uncounted(pool: Assessment, read: _Tables) -> str:
    if pool.status.last_minute.seconds and not read.tables:
        return "tenants are not known: their series were not kept for this moment"
    return "tenants are not known: the EPP has no current samples that span a minute"


def _unnamed(pool: Assessment, counted: minute.Minute, tenants: tuple[str, ...]) -> tuple[str, ...]:
    """A clause on requests that no series names a tenant for, so that an empty table does not pass for an idle pool."""
    if tenants or counted.usages or not pool.status.last_minute.counts:
        return ()
    return ("the pool has requests, but no series names their tenants. That takes flow control, or router 0.9",)
