"""The requests that a gateway refused because its calls to a pool's EPP were at their cap."""

import re
from collections.abc import Callable

from flowcontrol.measures import cadence, counters
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.window import EMPTY, Table, Window
from pools.facts import PoolFacts

TARGET = ("", "")
"""Where a window keeps the series of all gateways."""


def own_table(facts: PoolFacts, window: Window) -> Table:
    """The series about this pool's EPP. Its columns are shared with the window."""
    every = window.namespaces.get("", {}).get("", {}).get(TableName.GATEWAY, EMPTY)
    own = {key: values for key, values in every.columns.items() if _calls_its_epp(facts, *key[1:3])}
    if not own:
        return EMPTY
    table = Table(every.times)
    table.columns = own
    return table


def _calls_its_epp(facts: PoolFacts, upstream: str, proxy_namespace: str) -> bool:
    """Gateways name the upstream after the Service, and most of them after its namespace too."""
    if facts.picker is None:
        return False
    service = re.escape(facts.picker.service)
    if host := re.search(rf"(?<![a-z0-9-]){service}\.([a-z0-9-]+)\.svc", upstream):
        return host[1] == facts.namespace
    if not re.search(rf"(?<![a-z0-9-]){service}(-ext-?proc)?(?![a-z0-9-])", upstream):
        return False
    homes = {facts.namespace, *(gateway.namespace for gateway in facts.gateways)}
    return proxy_namespace in homes or facts.namespace in re.split("[^a-z0-9-]", upstream)


def overflows(facts: PoolFacts, window: Window) -> Callable[[float], float] | None:
    """Gives the calls that were refused up to a time. None if there are none."""
    table = own_table(facts, window)
    if not table.columns:
        return None
    totals = [0.0] * len(table.times)
    for key, values in table.columns.items():
        # Each proxy restarts by itself.
        alone = Table(table.times)
        alone.columns[key] = values
        own = counters.running_totals(alone, [Signal.OVERFLOW])[key]
        totals = [so_far + count for so_far, count in zip(totals, own, strict=True)]
    return lambda time: totals[max(0, cadence.row_at(table.times, time))]
