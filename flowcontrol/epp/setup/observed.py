"""The priorities that an EPP's own series show."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from flowcontrol.measures import counters
from flowcontrol.measures.outcomes import NO_DEMAND
from flowcontrol.measures.pool import Readings
from flowcontrol.prometheus.names import Signal


@dataclass(frozen=True, slots=True)
class Observed:
    provisioned: frozenset[int] = frozenset()
    """Every band since the process started; only newer builds export this."""
    busy: frozenset[int] = frozenset()
    """Had requests in the last five minutes, so certainly bands."""
    recent: frozenset[int] = frozenset()
    """Had requests so recently that their band may still exist."""
    scraped: bool = False
    provisioned_at: float = 0
    """The time of the scrape that `provisioned` is from."""
    counted: frozenset[int] = frozenset()
    """Had a request at some time since the process started, with flow control on or off."""


def observe(readings: Readings) -> Observed:
    busy = {priority for priority, size in (readings.queued or {}).items() if size}
    if readings.lead and any(readings.series(Signal.OUTCOMES)):
        totals = readings.lead.outcomes.totals
        busy |= {key.priority for key, own in totals.items() if own[-1] > own[0] and key.outcome not in NO_DEMAND}
    build_tables = [epp.table(Signal.BANDS.table) for epp in readings.serving]
    return Observed(
        provisioned=_numbered(readings.per_priority(Signal.BANDS, max) or ()),
        busy=_numbered(busy),
        recent=_numbered(readings.per_priority(Signal.RECENT, max) or ()),
        scraped=readings.scraped,
        provisioned_at=max((table.times[-1] for table in build_tables if table.times), default=0),
        counted=_numbered(_ever_counted(readings)),
    )


def _ever_counted(readings: Readings) -> Iterator[int | None]:
    for epp in readings.serving:
        for signal in (Signal.OUTCOMES, Signal.SCHEDULED):
            yield from (counters.priority_of(label) for label, *_ in epp.table(signal.table).row(signal))


def _numbered(priorities: Iterable[int | None]) -> frozenset[int]:
    return frozenset(priority for priority in priorities if priority is not None)
