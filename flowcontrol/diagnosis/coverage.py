"""What Poolwatch cannot see of a pool. No finding is health only where the rules had something to look at."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from flowcontrol import words
from flowcontrol.diagnosis.context import LONG_WAIT_SECONDS
from flowcontrol.diagnosis.evidence.timing import RAISE_SECONDS, recent
from flowcontrol.diagnosis.status import BandStatus, Status, unconfirmed_answers
from flowcontrol.measures.counters import JITTER_SECONDS, MINUTE
from flowcontrol.measures.pool import Readings
from flowcontrol.measures.witnesses import UNMISTAKABLE_SHARE
from flowcontrol.prometheus import signals
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.window import LOADING, Window

CORE = (TableName.SATURATION, TableName.QUEUE, TableName.TRAFFIC, TableName.POOL, TableName.LOAD)
"""Read at every scrape. Any rule about series may consult these, whichever signals it quotes."""
NEEDED = (*CORE, TableName.BUILD, TableName.WAITS)
"""A pool is not ok while one of these is unread. The other tables only add evidence."""
REPLICAS = "replicas"
"""Is counted among the missing tables while some active EPP replica is not heard."""

_LIVE = (TableName.SATURATION, *(query.name for query in signals.LIVE))
_NOT_AT_EACH_SCRAPE = (TableName.FAILING, TableName.SERVERS, TableName.GATEWAY, TableName.SLOWING)
_OF_THE_EPP = tuple(table for table in _LIVE if table not in _NOT_AT_EACH_SCRAPE)
_NOT_SCRAPED = "there are no current samples from the EPP"
_BEHIND = "the samples are late"
# The slowest rule needs two minutes of samples to raise its finding again.
_SLOWEST_RULE_SECONDS = 125
# A backlog is new if it is this long, and this many times what it was a minute ago.
_LEAST_BACKLOG = 10
_BACKLOG_GROWTH = 3


@dataclass(frozen=True, slots=True)
class Coverage:
    """How much of a pool's series the rules could go by."""

    unread: Mapping[str, str] = field(default_factory=dict)
    """Why a table is not current, by its name."""
    missing: frozenset[str] = frozenset()
    """The unread tables, and perhaps REPLICAS."""
    lapsed: frozenset[str] = frozenset()
    """Those of the missing that no rule can have used. The others have a row that may be just recent enough."""
    is_cut_off: bool = False
    """Prometheus has ceased to answer, or is yet to be read, so the tables end at different times."""
    as_of: float | None = None
    """The time up to which all the current tables of CORE have samples."""
    unbroken_since: float | None = None
    """When those samples begin, or begin again after a hole."""
    is_patchy: bool = False
    """They are still too few to show that a trouble from before them is over."""
    doubt: str = ""
    """Why the pool cannot be called ok, if the unread tables do not say."""

    @property
    def is_clear(self) -> bool:
        """Whether a lack of findings means that the pool is well."""
        return not self.doubt and not any(table in self.unread for table in NEEDED)

    @property
    def unknowns(self) -> list[str]:
        """A sentence for each reason why something is not known."""
        tables_by_reason = defaultdict(list)
        for table, reason in self.unread.items():
            tables_by_reason[reason].append(table)
        sentences = [_not_known(tables, reason) for reason, tables in tables_by_reason.items()]
        if self.doubt:
            sentences.append(self.doubt)
        return sentences


def _not_known(tables: list[str], reason: str) -> str:
    if TableName.QUEUE in tables and TableName.TRAFFIC in tables and TableName.POOL in tables:
        what = "Queues, losses and load"
        if TableName.SATURATION in tables:
            what = "Saturation, queues and losses"
        return f"{what} are not known: {reason}."
    return f"Nothing current is known of {signals.subjects(tables)}: {reason}."


def examine(status: Status, readings: Readings, window: Window) -> Coverage:
    """What could be seen of a pool in the window that its readings come from."""
    if not window.configured:
        return Coverage(doubt="Saturation, queues and losses are not known: no Prometheus is set.")
    unread = _unread(status, readings, window)
    unheard = {REPLICAS} if readings.unheard else set()
    as_of, unbroken_since = _unbroken_run(readings)
    seconds_seen = (as_of or 0) - (unbroken_since or 0)
    is_strained = _is_strained(status)
    doubt = "" if TableName.TRAFFIC in unread else _doubt(status, seconds_seen)
    doubt = doubt or _doubt_of_answers(status, readings, unread)
    if not doubt and window.is_large and _has_shut_since_queues_were_read(status, readings):
        doubt = "Saturation has just reached a ceiling, and the queues of that scrape have yet to be read."
    return Coverage(
        unread=unread,
        missing=frozenset(unread.keys() | unheard),
        lapsed=frozenset({table for table in unread if _has_lapsed(TableName(table), readings)} | unheard),
        is_cut_off=_is_cut_off(window),
        as_of=as_of,
        unbroken_since=unbroken_since,
        is_patchy=seconds_seen < (_SLOWEST_RULE_SECONDS if is_strained else RAISE_SECONDS),
        doubt=doubt,
    )


def new_backlog(status: Status, readings: Readings, *, has_cause: bool) -> str:
    """A doubt for the time that the rules take to judge a queue that has just built up. Empty if there is none."""
    # A pool that is known to have got worse is given the time that the slowest rule takes.
    since = readings.at - (_SLOWEST_RULE_SECONDS if has_cause else MINUTE)
    for band in status.bands:
        if _is_held_back_by_design(status, band):
            continue
        if not band.queued or band.queued < max(_LEAST_BACKLOG, LONG_WAIT_SECONDS * (band.dispatch_rate or 0)):
            continue
        earlier = [size for time, size in readings.queue_samples(band.priority) if time <= since]
        if earlier and band.queued >= _BACKLOG_GROWTH * earlier[-1]:
            queued = words.count(band.queued, "request")
            return f"Just now, {queued} have queued in band {band.priority}. That may or may not last."
    return ""


def _is_held_back_by_design(status: Status, band: BandStatus) -> bool:
    top = status.bands[0]
    return (
        band is not top and bool(band.dispatch_rate) and not band.lost and top.gate.state == "open" and not top.queued
    )


def _is_cut_off(window: Window) -> bool:
    reasons = [window.unread.get(table) for table in CORE]
    return all(reasons) or LOADING in reasons


def _unread(status: Status, readings: Readings, window: Window) -> dict[str, str]:
    unread: dict[str, str] = {}
    for table in _LIVE:
        if table is TableName.SATURATION and status.setup.flow_control == "off":
            continue
        if table in window.unread:
            unread[table] = window.unread[table]
        elif table in _OF_THE_EPP and not readings.scraped:
            unread[table] = _NOT_SCRAPED
        elif table is TableName.SATURATION and not (readings.fresh and readings.saturation is not None):
            unread[table] = "the EPP's latest samples have no value for it"
        elif table in CORE and not readings.table(table).times:
            unread[table] = _BEHIND
    return unread


def _has_lapsed(table: TableName, readings: Readings) -> bool:
    epp = readings.lead
    if epp is None or (table is TableName.SATURATION and readings.saturation is None):
        return True
    if table in (TableName.SERVERS, TableName.GATEWAY):
        # Its rows are not the EPP's, and were asked for along with those.
        return False
    times = epp.table(table).times
    # Readings count a table's age from the last scrape, and allow for those that are asked less often.
    life_seconds = epp.stale_after + (epp.interval or 0)
    if table not in CORE:
        life_seconds += readings.slowest_seconds
    return not times or readings.at - times[-1] > life_seconds


def _unbroken_run(readings: Readings) -> tuple[float | None, float | None]:
    """The end and the start of the latest stretch in which no current table of CORE has a hole."""
    current = [times for table in CORE if (times := readings.table(table).times)]
    if readings.lead is None or not current:
        return None, None
    starts = [_run_start(times, readings.lead.stale_after) for times in current]
    return min(times[-1] for times in current), max(starts)


def _run_start(times: Sequence[float], longest_gap: float) -> float:
    row = len(times) - 1
    while row > 0 and times[row] - times[row - 1] <= longest_gap:
        row -= 1
    return times[row]


def _is_strained(status: Status) -> bool:
    is_held_back = any(band.gate.state in ("gated", "throttled") for band in status.bands)
    return bool(is_held_back or status.queued or status.lost_last_minute)


def _has_shut_since_queues_were_read(status: Status, readings: Readings) -> bool:
    """Whether a gate shut after the last read of the queues.

    Outside its rounds, a large fleet's queues may follow its saturations by a whole scrape.
    """
    queues_read = readings.table(TableName.QUEUE).times
    if not queues_read or (readings.sampled_at or 0) <= queues_read[-1] + JITTER_SECONDS:
        return False
    earlier = [value for time, value in readings.samples if time <= queues_read[-1] + JITTER_SECONDS]
    ceilings = [band.gate.ceiling for band in status.bands if band.gate.state == "gated"]
    return bool(earlier) and any(ceiling is not None and earlier[-1] < ceiling for ceiling in ceilings)


def _doubt(status: Status, seconds_seen: float) -> str:
    if not status.last_minute.seconds:
        return "Losses are not known: it takes two scrapes to count them."
    if seconds_seen < RAISE_SECONDS and _is_strained(status):
        return f"Requests are held back or lost, and it takes {words.duration(RAISE_SECONDS)} of samples to say why."
    return ""


def _doubt_of_answers(status: Status, readings: Readings, unread: Mapping[str, str]) -> str:
    if status.verdict.unexplained_share >= UNMISTAKABLE_SHARE:
        return unconfirmed_answers(status.verdict)
    if TableName.ROUTING not in unread and TableName.SERVERS not in unread:
        return ""
    has_tokenless = any(
        any(values[-1] > each for each in recent(values))
        for signal in (Signal.TOKENLESS, Signal.UNCOUNTED)
        for _, values in readings.series(signal)
    )
    return "Whether the answers that have no token count were errors is not known." if has_tokenless else ""
