"""What became of the requests for each model that callers ask for. They are counted as tenants are."""

from collections.abc import Mapping

from flowcontrol import tenant_ids
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.measures.outcomes import Outcomes
from flowcontrol.prometheus import signals
from flowcontrol.prometheus.request import Read, Request
from flowcontrol.prometheus.signals import Query
from flowcontrol.prometheus.window import GRID_SECONDS
from flowcontrol.spans import Span
from flowcontrol.tenants import minute


def last_minute(
    read: Read, pool: Assessment, at: float, query: Query = signals.MODEL_COUNTS
) -> Mapping[str, Outcomes] | None:
    """By model, those that lost most first. None if they cannot be counted. With a query of tenants, by tenant."""
    window = read(Request((query,), Span(at - minute.READ_SECONDS, at), minute.scope([pool]), GRID_SECONDS))
    counted = None if window.unread else minute.count(minute.tables(window, query.name, pool), pool, at)
    if counted is None:
        return None
    # A request that names no model is refused before anything is known of it.
    is_named = (lambda _: True) if query.by_tenant else (lambda name: name != tenant_ids.NO_ID)
    busy = [usage for usage in counted.usages.values() if usage.outcomes.ended and is_named(usage.tenant)]
    busy.sort(key=lambda usage: (-round(usage.outcomes.lost), -usage.outcomes.ended, usage.tenant))
    return {usage.tenant: usage.outcomes for usage in busy}
