"""The traffic that a pool is forecast on and sized for. The panel, its card, Capacity and the commands all ask here."""

from dataclasses import replace

from dashboard.access.reader import Reader
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.history import requests
from flowcontrol.history.pool import PoolHistory
from flowcontrol.spans import Span
from flowcontrol.whatif import estimate, measured, trust, usage
from flowcontrol.whatif.estimate import Estimate
from flowcontrol.whatif.scenario import PoolSpec


def busiest_traffic(reader: Reader, pool: Assessment, span: Span, current: PoolSpec) -> Estimate:
    """The busiest half hour of a range, on an engine that is fitted if it can be. Raises Unavailable."""
    key = pool.facts.key
    used = None
    if span.seconds > usage.BUSIEST_SECONDS:
        timeline = reader.timeline(key, span).timeline
        used = usage.measure(PoolHistory(timeline, reader.read(requests.usage(timeline, span)).whole(), *span))
        span = used.busiest or Span(span.end - usage.BUSIEST_SECONDS, span.end)
    past = reader.history(key, span)
    work = reader.read(requests.engine_work(pool.facts, Span(span.end - measured.LONGEST_SECONDS, span.end)))
    estimated = estimate.from_history(past, current, work)
    return replace(
        estimated, usage=used or usage.measure(past), misleading_finding=trust.misleading_finding(pool.findings)
    )
