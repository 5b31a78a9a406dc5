"""Brings the past that an earlier release kept in a capture into today's tables."""

from array import array
from math import isnan, nan

from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.window import Column, Table, Values, Window

# Those releases kept, for each band and busy tenant, the requests that had arrived and those that were not served.
_ARRIVED, _UNSERVED = "arrived", "unserved"
_OF_A_WHOLE_BAND = "band_"


def upgrade(lookback: Window) -> None:
    for key, target in list(lookback.targets()):
        demand = target.get(TableName.DEMAND)
        if demand is None or TableName.TRAFFIC in target:
            continue
        demand.columns = {column: _with_level_start(column, values) for column, values in demand.columns.items()}
        for name in (TableName.TRAFFIC, TableName.TENANT_COUNTS):
            lookback.table(key, name).times = demand.times
        for signal, *flow in list(demand.columns):
            if signal == _ARRIVED:
                _add_outcomes(
                    lookback.table(key, TableName.TENANT_COUNTS if flow[1] else TableName.TRAFFIC), demand, *flow
                )


def _with_level_start(column: Column, values: Values) -> Values:
    """A tenant's series may begin where it was first among the busiest, and so not from zero."""
    first = next((row for row, value in enumerate(values) if not isnan(value)), 0)
    is_of_a_tenant = len(column) == 3 and column[2]
    return values[first : first + 1] * first + values[first:] if is_of_a_tenant else values


def _add_outcomes(table: Table, demand: Table, priority: str, tenant: str) -> None:
    def series(signal: str) -> list[float]:
        of_the_band = None if tenant else demand.columns.get((_OF_A_WHOLE_BAND + signal, priority))
        return list(of_the_band or demand.columns.get((signal, priority, tenant)) or [nan] * len(demand.times))

    unserved = series(_UNSERVED)
    rows = zip(series(_ARRIVED), series(Signal.STILL_QUEUED), unserved, strict=True)
    dispatched = [arrived - sum(each for each in others if not isnan(each)) for arrived, *others in rows]
    start = (Signal.TENANT_OUTCOMES.value, tenant, priority) if tenant else (Signal.OUTCOMES.value, priority)
    table.columns[*start, "Dispatched"] = array("d", dispatched)
    table.columns[*start, "RejectedOther"] = array("d", unserved)
