"""Reads the tables that keep each tenant apart, and searches for tenants."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from flowcontrol import tenant_ids
from flowcontrol.prometheus import tenant_expressions
from flowcontrol.prometheus.fetch import Prometheus
from flowcontrol.prometheus.promql import Dialect
from flowcontrol.prometheus.signals import Query
from flowcontrol.prometheus.tenant_expressions import TENANT_LABEL
from flowcontrol.prometheus.window import GRID_SECONDS, TargetKey, Window
from pools.facts import PoolKey

Sightings = dict[TargetKey, set[str]]
"""The tenants that each EPP pod knows of."""

# A list of IDs is repeated in every selector of a query, whose URL must stay short enough for common proxies.
_LONGEST_ID_LIST = 400


@dataclass(frozen=True, slots=True)
class TenantRead:
    """Asks for one table of some pools. The answer starts with the last scrape before `start`.

    It may hold more pods and tenants than were asked for.
    """

    query: Query
    pools: tuple[PoolKey, ...]
    pods: tuple[str, ...]
    """The pools' EPP pods, as far as they are known."""
    start: float
    end: float
    step: int = GRID_SECONDS
    tenants: tuple[str, ...] = ()
    """Empty for all."""


@dataclass(frozen=True, slots=True)
class TenantSearch:
    """Asks which tenants the EPPs of some namespaces know of at a time."""

    text: str
    namespaces: frozenset[str]
    at: float
    exact: bool = False
    """The text is a whole ID, and not a part of a name."""

    def finds(self, tenant: str) -> bool:
        return tenant == self.text if self.exact else tenant_ids.matches(tenant, self.text)


def read(prometheus: Prometheus, asked: TenantRead) -> Window:
    """Raises PrometheusError."""
    scope = prometheus.surveyed(_scope(prometheus, asked), asked.start, asked.end)
    window = Window()
    for dialect in _dialects(replace(scope, step=asked.step), asked.tenants):
        for key, table in prometheus.grid(asked.query, asked.start, asked.end, dialect).items():
            window.table(key, asked.query.name).merge(table, overwrite=True)
    window.problem = "; ".join(prometheus.client.take_warnings())
    return window.cut(0, asked.end)


def _scope(prometheus: Prometheus, asked: TenantRead) -> Dialect:
    if len(asked.pools) > 1:
        return prometheus.dialect.within({pool.namespace for pool in asked.pools})
    (pool,) = asked.pools
    return prometheus.pods_serving(pool.namespace, pool.name, asked.start, asked.end, asked.pods)


def _dialects(dialect: Dialect, tenants: Iterable[str]) -> list[Dialect]:
    """Dialects that cover the tenants between them; with no tenants, one for all."""
    labels = [label for tenant in tenants for label in tenant_ids.labels(tenant)]
    return dialect.of_tenants_in_batches(labels, _LONGEST_ID_LIST) or [dialect]


def search(prometheus: Prometheus, asked: TenantSearch) -> Sightings:
    """Raises PrometheusError."""
    site = prometheus.dialect.within(asked.namespaces)
    # Whole IDs are asked for apart, so that a crowd of longer ones cannot hide them.
    whole = {asked.text, tenant_ids.NO_ID} if asked.finds(tenant_ids.NO_ID) else {asked.text}
    values = [label for tenant in sorted(whole) for label in tenant_ids.labels(tenant)]
    dialects = [site.of_tenants(values, any_case=not asked.exact)]
    if not asked.exact:
        dialects.append(site.of_tenants_containing(asked.text))
    found: Sightings = {}
    for dialect in dialects:
        for labels in prometheus.label_sets(dialect.fitted(tenant_expressions.seen), asked.at):
            target = site.target_of(labels)
            found.setdefault(target, set()).add(tenant_ids.identity(labels.get(TENANT_LABEL, "")))
    return found
