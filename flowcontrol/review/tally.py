"""Finds the EPPs whose requests did not all get whole answers. Only those are worth counting how they ended."""

from dataclasses import replace

from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.promql import RATE_SECONDS
from flowcontrol.prometheus.request import Read, Request, Scope
from flowcontrol.prometheus.signals import Query
from flowcontrol.prometheus.window import Table
from flowcontrol.spans import Span

QUERY = Query(TableName.TALLY, None)
_COUNTS = (Signal.TALLY_SENT, Signal.TALLY_ANSWERED, Signal.TALLY_OPEN, Signal.TALLY_METERED)


def in_doubt(read: Read, scope: Scope, span: Span, *, may_have_restarted: bool) -> frozenset[str]:
    """The pods' names. Raises Unavailable."""
    query = QUERY if may_have_restarted else replace(QUERY, only=_COUNTS)
    window = read(Request((query,), Span(span.end, span.end), scope, max(RATE_SECONDS, round(span.seconds)))).whole()
    return frozenset(pod for (_, pod), target in window.targets() if not _adds_up(target[TableName.TALLY]))


def _adds_up(table: Table) -> bool:
    sent, answered, still_open, metered = (table.value(signal) or 0 for signal in _COUNTS)
    return sent <= answered + still_open and answered == metered and not table.value(Signal.TALLY_RESETS)
