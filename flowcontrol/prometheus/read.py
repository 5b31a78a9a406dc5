"""Answers a request from Prometheus. Whatever is read on demand comes through here."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from flowcontrol.prometheus import decode, overlap, signals
from flowcontrol.prometheus.client import PrometheusError
from flowcontrol.prometheus.decode import Tables
from flowcontrol.prometheus.fetch import Prometheus
from flowcontrol.prometheus.promql import RATE_SECONDS, QueryBuilder
from flowcontrol.prometheus.request import Request, Tenants, step_for
from flowcontrol.prometheus.signals import Query
from flowcontrol.prometheus.window import GRID_SECONDS, LONGEST_SCRAPE_SECONDS, Scraping, Window
from flowcontrol.spans import Span

# A list of IDs is repeated in every selector of a query, whose URL must stay short enough for common proxies.
_LONGEST_ID_LIST = 400

_Fetch = Callable[[], Tables]


def read(prometheus: Prometheus, request: Request) -> Window:
    """A query that fails costs only its own tables."""
    span = request.span
    window = Window(request.step or step_for(span.seconds))
    site = replace(
        prometheus.builder.within(request.scope.namespaces),
        step=window.step,
        range_seconds=math.ceil(max(span.seconds, RATE_SECONDS)),
    )
    epps, problems = site, []
    if not all(query.of_servers for query in request.queries):
        try:
            epps = _of_its_epps(prometheus, request, site)
            epps = _as_scraped(prometheus, request, epps)
            window.scraping = Scraping(epps.old_names, epps.scrape_labels)
        except PrometheusError as error:
            if prometheus.is_down():
                return Window.failed(str(error), request.tables, is_down=True)
            # The queries still work, though a pod that is scraped twice under odd labels may count twice.
            problems.append(f"the EPPs' labels cannot be read: {error}")
    every = list(_fetches(prometheus, request, epps, site))
    fetches = [(query, fetch) for query, fetch in every if not query.only_with]
    failures: dict[str, list[str]] = defaultdict(list)
    warnings = _fill(window, prometheus, fetches, failures)
    called_for = [(query, fetch) for query, fetch in every if query.only_with and window.has_any(query.only_with)]
    warnings |= _fill(window, prometheus, called_for, failures)
    if failures and all(query.name in window.unread for query, _ in fetches):
        return Window.failed("; ".join(failures), request.tables, is_down=prometheus.is_down())
    problems += [signals.unreadable(tables, why) for why, tables in failures.items()]
    window.problem = "; ".join([*problems, *sorted(warnings)])
    return window.cut(*request.rows)


def _of_its_epps(prometheus: Prometheus, request: Request, site: QueryBuilder) -> QueryBuilder:
    pods = set(request.scope.epps)
    if request.scope.pool:
        pods |= prometheus.pods_serving(
            request.scope.pool, Span(request.span.start - request.step, request.span.end), site
        )
    return site.of_pods(pods) if pods else site


def _as_scraped(prometheus: Prometheus, request: Request, epps: QueryBuilder) -> QueryBuilder:
    if request.scope.scraping:
        return replace(epps, **request.scope.scraping._asdict())
    wants_pace = epps.step > GRID_SECONDS and any(query.looks_at_every_scrape for query in request.queries)
    # A point's rates reach back over its step.
    return prometheus.surveyed(epps, request.span.seconds + request.step, request.span.end, with_pace=wants_pace)


def _fetches(
    prometheus: Prometheus, request: Request, epps: QueryBuilder, site: QueryBuilder
) -> Iterator[tuple[Query, _Fetch]]:
    start, end = request.span
    servers = request.scope.servers
    for query in request.queries:
        builder = epps
        if query.of_servers and servers is None:
            builder = site
        elif query.of_servers and servers:
            builder = site.of_pods_starting(servers)
        elif query.of_servers:
            continue
        if query.of_servers and request.scope.server_endings:
            builder = builder.of_pods_ending(request.scope.server_endings)
        if query is signals.SATURATION and builder.step == GRID_SECONDS:
            # Prometheus 3 leaves out a sample that lies on the start of a range.
            yield query, partial(prometheus.saturation, end - start + 1, end, builder)
            continue
        since = end - LONGEST_SCRAPE_SECONDS if query.latest_only and request.is_moment else start
        if query.is_wide:
            builder = replace(builder, step=max(builder.step, query.every_seconds))
        if builder.step > RATE_SECONDS and query.is_of_buckets:
            alike = query.name, request.scope.namespaces, request.scope.pool
            yield query, partial(prometheus.buckets.fetch, alike, partial(prometheus.grid, query, since, end), builder)
            continue
        for each in _of_tenants(builder, request.tenants) if query.by_tenant else [builder]:
            yield query, partial(prometheus.grid, query, since, end, each)


def _of_tenants(builder: QueryBuilder, tenants: Tenants) -> list[QueryBuilder]:
    """Dialects that cover the tenants between them."""
    builders = builder.of_tenants_in_batches(tenants.labels, _LONGEST_ID_LIST, any_case=tenants.any_case)
    if tenants.containing:
        builders.append(builder.of_tenants_containing(tenants.containing))
    return builders or [builder]


def _fill(
    window: Window, prometheus: Prometheus, fetches: list[tuple[Query, _Fetch]], failures: dict[str, list[str]]
) -> set[str]:
    """Puts each answer into the window, and notes the tables that each failure cost. Returns Prometheus's warnings."""
    warnings: set[str] = set()

    def noting_warnings(fetch: _Fetch) -> Tables:
        tables = fetch()
        warnings.update(prometheus.client.take_warnings())
        return tables

    answers = [(query, overlap.start(partial(noting_warnings, fetch))) for query, fetch in fetches]
    for query, answer in answers:
        try:
            for name, tables in decode.by_table(answer.result(), query).items():
                for key, table in tables.items():
                    window.table(key, name).merge(table, overwrite=True)
        except PrometheusError as error:
            window.unread |= dict.fromkeys(query.tables, str(error))
            failures[str(error)] += query.tables
    return warnings
