"""Finds tenants by their IDs."""

from collections.abc import Iterable

from flowcontrol import tenant_ids
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.request import Read, Request, Scope, Tenants
from flowcontrol.prometheus.signals import Query
from flowcontrol.prometheus.window import GRID_SECONDS
from flowcontrol.spans import Span
from flowcontrol.tenants import minute

_MATCHING = Query(TableName.FOUND_TENANTS, None, only=(Signal.MATCHING_TENANT,), by_tenant=True)


def request(text: str, namespaces: Iterable[str], at: float, *, exact: bool) -> Request:
    # Whole IDs are asked for apart, so that a crowd of longer ones cannot hide them.
    whole = {text, tenant_ids.NO_ID} if _finds(text, tenant_ids.NO_ID, exact=exact) else {text}
    labels = tuple(label for tenant in sorted(whole) for label in tenant_ids.labels(tenant))
    tenants = Tenants(labels) if exact else Tenants(labels, any_case=True, containing=text)
    return Request((_MATCHING,), Span(at, at), Scope.of_epps(namespaces), GRID_SECONDS, tenants).unsurveyed()


def find(read: Read, text: str, pools: Iterable[Assessment], at: float, *, exact: bool) -> dict[str, list[Assessment]]:
    """The tenants that a text finds, each with those of the pools that know of it. Raises Unavailable.

    With `exact` the text is a whole ID, and not a part of a name.
    """
    ordered = sorted(pools, key=lambda pool: pool.facts.key)
    window = read(request(text, {pool.facts.namespace for pool in ordered}, at, exact=exact)).whole()
    found: dict[str, list[Assessment]] = {}
    for pool in ordered:
        local = window.namespaces.get(pool.facts.namespace, {})
        tables = [table for pod in minute.counted(pool) for table in local.get(pod, {}).values()]
        for tenant in {tenant_ids.identity(label) for table in tables for _signal, label, *_ in table.columns}:
            if _finds(text, tenant, exact=exact):
                found.setdefault(tenant, []).append(pool)
    return found


def _finds(text: str, tenant: str, *, exact: bool) -> bool:
    return tenant == text if exact else tenant_ids.matches(tenant, text)
