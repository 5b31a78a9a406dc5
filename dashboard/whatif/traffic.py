"""The traffic that a pool is forecast on and sized for. The panel, its card, Capacity and the commands all ask here."""

from dataclasses import replace

from dashboard import times
from dashboard.access.reader import Reader
from flowcontrol import words
from flowcontrol.diagnosis.assess import Assessment
from flowcontrol.forecast.limits import WorkloadError
from flowcontrol.history import requests
from flowcontrol.history.pool import PoolHistory
from flowcontrol.history.timeline import Timeline
from flowcontrol.spans import Span
from flowcontrol.whatif import estimator, traffic, trust, usage
from flowcontrol.whatif.estimate import Estimate
from flowcontrol.whatif.scenario import Baseline, Comparison, PoolSpec, Scenario
from flowcontrol.whatif.traffic import Traffic
from flowcontrol.whatif.undecided import CannotTell
from flowcontrol.whatif.usage import Usage
from pools.errors import Busy, Unavailable

USUAL_SINCE = "15m"


def busiest_traffic(reader: Reader, pool: Assessment, span: Span, current: PoolSpec) -> Estimate:
    """The busiest half hour of a range, on an engine that is fitted if it can be. Raises Unavailable."""
    key = pool.facts.key
    used = None
    if span.seconds > usage.BUSIEST_SECONDS:
        used = usage_of(reader, reader.timeline(key, span).timeline, span)
        span = used.busiest or Span(span.end - usage.BUSIEST_SECONDS, span.end)
    past = reader.history(key, span)
    estimated = estimator.from_history(past, current, reader.read)
    return replace(
        estimated, usage=used or usage.measure(past), misleading_finding=trust.misleading_finding(pool.findings)
    )


def usage_of(reader: Reader, timeline: Timeline, span: Span) -> Usage:
    """Raises Unavailable."""
    window = reader.read_range("load", timeline.latest, requests.usage(timeline, span)).whole()
    return usage.measure(PoolHistory(timeline, window, *span))


def of_pool(reader: Reader, pool: Assessment, name: str, span: Span, now: float) -> Traffic:
    """What `check`, `size` and `tune` go by. `name` is the pool's as it was asked for. Raises CannotTell."""
    baseline = Baseline.from_pool(pool, reader.config_text(pool))
    try:
        estimated = busiest_traffic(reader, pool, span, Comparison(baseline, Scenario()).current)
        if not estimated.observed or estimated.span is None:
            raise Unavailable("it had too little traffic, or the range is too short; try a longer --since")
        when = f"in {words.duration(estimated.seconds)} up to {times.iso(estimated.span[1])}"
        return traffic.of_pool(pool, baseline, estimated, f"the traffic of {name} {when}", now)
    except Busy:
        raise
    except (Unavailable, WorkloadError) as error:
        raise unreadable(name, error) from None


def unreadable(name: str, error: Exception) -> CannotTell:
    return CannotTell(f"The traffic of {name} cannot be read. {words.sentence(str(error))}")
