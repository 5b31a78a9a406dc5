"""The queries that fetch signals: one for each table, and how often it is asked."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from flowcontrol import words
from flowcontrol.prometheus import expressions
from flowcontrol.prometheus.names import BY_NAME, NO_LONGER_ASKED, Signal, TableName
from flowcontrol.prometheus.promql import Dialect, Expression, fits_a_url
from flowcontrol.prometheus.window import GRID_SECONDS

SCRAPED = "scraped"
"""Names the part of an answer that holds the time of the scrape."""
SLOWEST_SECONDS = 20
"""For what costs Prometheus most: the histogram of waits, and series for each endpoint."""
# For figures that change slowly, or are means over minutes anyway.
_SLOW_SECONDS = 10


@dataclass(frozen=True)
class Query:
    """Asks for all the signals of one table, and for the time of the scrape that they come from."""

    name: TableName
    scrape_time: Expression = expressions.epp_scrape_time
    latest_only: bool = False
    """Findings need no past of it, so the live window keeps one row."""
    every_seconds: int = GRID_SECONDS
    """How often the live window asks."""
    per_endpoint: bool = False
    """It returns series for each endpoint, so a range is read no more finely than the live window asks."""
    only: tuple[Signal, ...] = ()
    """Some of the table's signals. Empty for all."""

    @property
    def parts(self) -> list[str]:
        """What the answer holds: the time of the scrape, and then the signals."""
        # Of failed scrapes, only the times are kept.
        unasked = {Signal.FAILING, *NO_LONGER_ASKED}
        return [SCRAPED, *(each for each in self.only or Signal if each.table is self.name and each not in unasked)]

    def expression(self, part: str, dialect: Dialect) -> str:
        return self.scrape_time(dialect) if part == SCRAPED else promql(part, dialect)

    def text(self, dialect: Dialect, parts: Sequence[str] = ()) -> str:
        """One query for some of the parts, or for all."""
        return expressions.together({part: self.expression(part, dialect) for part in parts or self.parts})

    def texts(self, dialect: Dialect, parts: Sequence[str] = ()) -> list[str]:
        """As `text`, in as many queries as it takes for each to fit a URL."""
        parts = parts or self.parts
        if len(parts) == 1:
            return [dialect.fitted(partial(self.text, parts=parts))]
        whole = self.text(dialect, parts)
        if fits_a_url(whole):
            return [whole]
        half = len(parts) // 2
        return [*self.texts(dialect, parts[:half]), *self.texts(dialect, parts[half:])]


SATURATION = Query(TableName.SATURATION)
"""For long ranges only. On the fine grid this table is filled from raw samples."""
QUEUE = Query(TableName.QUEUE)
QUEUE_SWING = Query(TableName.QUEUE_SWING)
"""For long ranges only."""
TRAFFIC = Query(TableName.TRAFFIC)
POOL = Query(TableName.POOL)
LOAD = Query(TableName.LOAD)
BUILD = Query(TableName.BUILD, latest_only=True, every_seconds=_SLOW_SECONDS)
WAITS = Query(TableName.WAITS, latest_only=True, every_seconds=SLOWEST_SECONDS)
LATENCY = Query(TableName.LATENCY, latest_only=True, every_seconds=_SLOW_SECONDS)
FIRST_TOKEN = Query(TableName.FIRST_TOKEN, latest_only=True, every_seconds=SLOWEST_SECONDS)
BACKLOG = Query(TableName.BACKLOG, latest_only=True)
FAILING = Query(TableName.FAILING, expressions.failed_scrape_time)
ROUTING = Query(TableName.ROUTING, latest_only=True, every_seconds=SLOWEST_SECONDS, per_endpoint=True)
SERVERS = Query(
    TableName.SERVERS,
    expressions.engine_scrape_time,
    latest_only=True,
    every_seconds=SLOWEST_SECONDS,
    per_endpoint=True,
)
TENANTS = Query(TableName.TENANTS)
TENANT_COUNTS = Query(TableName.TENANT_COUNTS)
TENANT_WAITS = Query(TableName.TENANT_WAITS)
TENANT_TTFT = Query(TableName.TENANT_TTFT)
TENANT_PAST = Query(TableName.TENANT_PAST)
ENDPOINTS = Query(TableName.ENDPOINTS)
ENGINE = Query(TableName.ENGINE, expressions.engine_scrape_time)
WORK = Query(TableName.WORK, expressions.engine_scrape_time, every_seconds=60, per_endpoint=True)
"""Asked of one pool's model servers, to fit a forecast's engine."""
DEMAND_OF_TENANTS = (
    Query(TableName.DEMAND, only=(Signal.ARRIVED, Signal.UNSERVED)),
    Query(TableName.DEMAND, only=(Signal.RELEASED, Signal.RELEASED_WAIT, Signal.ANSWERED, Signal.ANSWERED_SECONDS)),
    Query(TableName.DEMAND, only=(Signal.METERED, Signal.METERED_INPUT, Signal.METERED_OUTPUT, Signal.STILL_QUEUED)),
)
"""For a dialect that names some tenants."""
DEMAND_OF_BANDS = (
    *DEMAND_OF_TENANTS,
    Query(TableName.DEMAND, only=(Signal.BAND_ARRIVED, Signal.BAND_UNSERVED, Signal.PROCESS_START)),
)
PACE = Query(TableName.PACE, expressions.engine_scrape_time)

LIVE = (QUEUE, TRAFFIC, POOL, LOAD, BUILD, BACKLOG, FAILING, LATENCY, WAITS, FIRST_TOKEN, ROUTING, SERVERS)
"""Asked for the whole fleet, once for each new point of the grid."""
DETAIL = (TENANTS, ENDPOINTS)
"""Asked for one pool, on demand. ENGINE is too, of its model servers."""
CHARTED_PART = {
    WAITS: replace(WAITS, only=(Signal.WAIT_MEAN,)),
    BACKLOG: replace(BACKLOG, only=(Signal.QUEUED_BYTES,)),
}
"""For long ranges, on which no findings are worked out."""
PER_TENANT = (TENANT_COUNTS, TENANT_WAITS, TENANT_TTFT, TENANT_PAST)
"""Their answers grow with the number of tenants, so they are asked only for a view of tenants, or a capture."""
EPP_TIMINGS = (
    Query(TableName.TIMINGS),
    Query(TableName.WAIT_BUCKETS),
    Query(TableName.STREAMED_BUCKETS),
    Query(TableName.DURATION_BUCKETS),
)
"""Asked for one pool, on demand. Buckets cost most, so each histogram's are asked apart from the means."""
ENGINE_TIMINGS = (
    Query(TableName.STAGES, expressions.engine_scrape_time),
    Query(TableName.TOKEN_GAPS, expressions.engine_scrape_time),
    Query(TableName.THROUGHPUT, expressions.engine_scrape_time),
    Query(TableName.FIRST_TOKEN_BUCKETS, expressions.engine_scrape_time),
    Query(TableName.TOKEN_GAP_BUCKETS, expressions.engine_scrape_time),
)
"""Likewise, of its model servers."""

_SUBJECTS: Mapping[str, str] = {
    TableName.SATURATION: "saturation",
    TableName.QUEUE: "queues",
    TableName.QUEUE_SWING: "the means of the queues",
    TableName.TRAFFIC: "losses",
    TableName.POOL: "endpoint health",
    TableName.LOAD: "endpoint load",
    TableName.BUILD: "the bands in use",
    TableName.WAITS: "queue waits",
    TableName.LATENCY: "latency",
    TableName.FIRST_TOKEN: "the time to the first token",
    TableName.TIMINGS: "the EPP's mean times",
    TableName.WAIT_BUCKETS: "percentiles of the wait",
    TableName.STREAMED_BUCKETS: "percentiles of the first token",
    TableName.DURATION_BUCKETS: "percentiles of whole requests",
    TableName.STAGES: "the engines' queue and prefill times",
    TableName.FIRST_TOKEN_BUCKETS: "percentiles of the engines' first token",
    TableName.TOKEN_GAPS: "the time between tokens",
    TableName.TOKEN_GAP_BUCKETS: "percentiles of the time between tokens",
    TableName.THROUGHPUT: "tokens and preemptions",
    TableName.BACKLOG: "queued bytes",
    TableName.FAILING: "failed scrapes",
    TableName.TENANTS: "tenants",
    TableName.TENANT_COUNTS: "tenants' requests",
    TableName.TENANT_WAITS: "tenants' waits",
    TableName.TENANT_TTFT: "tenants' times to the first token",
    TableName.TENANT_PAST: "tenants' usual rates",
    TableName.ENDPOINTS: "endpoint queues",
    TableName.ENGINE: "pod load",
    TableName.ROUTING: "routing",
    TableName.WORK: "the engines' timings",
    TableName.SERVERS: "the engines' own load",
    TableName.DEMAND: "past demand",
    TableName.PACE: "the engines' past pace",
}


def subjects(tables: Iterable[str]) -> str:
    """What some tables are about, in a reader's words, such as "queue waits and latency"."""
    return words.listing(_SUBJECTS.get(table, table) for table in tables)


def unreadable(tables: Iterable[str], why: str) -> str:
    """Such as "losses cannot be read: Prometheus did not answer in 10 s"."""
    return f"{subjects(tables)} cannot be read: {why}"


def promql(signal: str, dialect: Dialect) -> str:
    """What an operator can paste into Prometheus to see a signal."""
    return expressions.OF_SIGNAL[BY_NAME[signal]](dialect)
