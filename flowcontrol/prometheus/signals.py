"""The queries that fetch signals: one for each table, and how often it is asked."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from flowcontrol import words
from flowcontrol.prometheus import ending_expressions, expressions
from flowcontrol.prometheus.names import BY_NAME, NO_LONGER_ASKED, Signal, TableName
from flowcontrol.prometheus.promql import Expression, QueryBuilder, fits_a_url
from flowcontrol.prometheus.window import GRID_SECONDS

SCRAPED = "scraped"
"""Names the part of an answer that holds the time of the scrape."""
SLOWEST_SECONDS = 20
"""For what costs Prometheus most: the histogram of waits, and series for each endpoint."""
# For figures that change slowly, or are means over minutes anyway.
_SLOW_SECONDS = 10


# A band that has no series in a scrape's row is read as having nothing queued.
_ZERO_IF_ABSENT = (Signal.QUEUED, Signal.QUEUED_BYTES)


@dataclass(frozen=True)
class Query:
    """Asks for the signals of a table, and for the time of the scrape that they come from."""

    name: TableName
    scrape_time: Expression | None = expressions.epp_scrape_time
    """With None, the table has a row for each point of the grid that has a value."""
    latest_only: bool = False
    """Findings need no past of it, so the live window keeps one row."""
    every_seconds: int = GRID_SECONDS
    """How often the live window asks."""
    is_wide: bool = False
    """It has series for each endpoint or bucket, so a range is read no more finely than the live window asks."""
    only: tuple[Signal, ...] = ()
    """Its signals, if they are not just those of its table."""
    of_servers: bool = False
    """It is asked of the model servers, and not of the EPPs."""
    by_tenant: bool = False
    """It can be narrowed to some tenants."""
    is_bundle: bool = False
    holds_last: bool = False
    """Each point has the last sample of its step, so that a counter which ends between two points loses nothing."""
    only_with: tuple[Signal, ...] = ()
    """It is asked only if the answers to the request's other queries have one of these."""

    @cached_property
    def signals(self) -> tuple[Signal, ...]:
        # Of failed scrapes, only the times are kept.
        # Only a count over a long range needs the second counter of a tenant's requests.
        unasked = {Signal.FAILING, Signal.TENANT_ROUTED, *NO_LONGER_ASKED}
        return self.only or tuple(each for each in Signal if each.table is self.name and each not in unasked)

    @property
    def tables(self) -> list[TableName]:
        return list(dict.fromkeys([self.name, *(signal.table for signal in self.signals)]))

    @property
    def is_of_buckets(self) -> bool:
        return self.name.endswith("_buckets")

    @property
    def looks_at_every_scrape(self) -> bool:
        """Within each step of a long range."""
        return not self.is_bundle and not {Signal.QUEUED, Signal.QUEUED_LOW, Signal.QUEUED_BYTES}.isdisjoint(
            self.signals
        )

    @property
    def parts(self) -> list[str]:
        """What the answer holds: the time of the scrape, and then the signals."""
        return [SCRAPED, *self.signals] if self.scrape_time else [*self.signals]

    def expression(self, part: str, builder: QueryBuilder) -> str:
        builder = replace(builder, holds_last=self.holds_last)
        if part == SCRAPED and self.scrape_time:
            return self.scrape_time(builder)
        if not self.is_bundle:
            return promql(part, builder)
        # However far apart its points are, each sees one scrape as it was, and not the peaks of a long range.
        as_scraped = promql(part, replace(builder, step=GRID_SECONDS))
        return f"({as_scraped})!=0" if part in _ZERO_IF_ABSENT else as_scraped

    def text(self, builder: QueryBuilder, parts: Sequence[str] = ()) -> str:
        """One query for some of the parts, or for all."""
        return expressions.together({part: self.expression(part, builder) for part in parts or self.parts})

    def texts(self, builder: QueryBuilder, parts: Sequence[str] = ()) -> list[str]:
        """Some of the parts, or all, in as many queries as it takes for each to fit a URL."""
        parts = parts or self.parts
        if len(parts) == 1:
            return [builder.fitted(partial(self.text, parts=parts))]
        whole = self.text(builder, parts)
        if fits_a_url(whole):
            return [whole]
        half = len(parts) // 2
        return [*self.texts(builder, parts[:half]), *self.texts(builder, parts[half:])]


def bundled(*queries: Query) -> Query:
    """Several of the EPP's tables in one query, so that the times of the scrapes are asked for once."""
    return Query(queries[0].name, only=tuple(signal for query in queries for signal in query.signals), is_bundle=True)


def _of_servers(name: TableName) -> Query:
    return Query(name, expressions.engine_scrape_time, of_servers=True)


SATURATION = Query(TableName.SATURATION)
"""On the fine grid this table is filled from raw samples."""
QUEUE = Query(TableName.QUEUE)
QUEUE_SWING = Query(TableName.QUEUE_SWING)
"""For long ranges only."""
TRAFFIC = Query(TableName.TRAFFIC)
POOL = Query(TableName.POOL)
LOAD = Query(TableName.LOAD)
BUILD = Query(TableName.BUILD, latest_only=True, every_seconds=_SLOW_SECONDS)
WAITS = Query(TableName.WAITS, latest_only=True, every_seconds=SLOWEST_SECONDS)
LATENCY = Query(TableName.LATENCY, latest_only=True, every_seconds=_SLOW_SECONDS)
WAIT_BUCKETS = Query(TableName.WAIT_BUCKETS, latest_only=True, every_seconds=SLOWEST_SECONDS, is_wide=True)
FIRST_TOKEN = Query(TableName.FIRST_TOKEN, latest_only=True, every_seconds=SLOWEST_SECONDS, is_wide=True)
BACKLOG = Query(TableName.BACKLOG, latest_only=True)
FAILING = Query(TableName.FAILING, expressions.failed_scrape_time)
ROUTING = Query(TableName.ROUTING, latest_only=True, every_seconds=SLOWEST_SECONDS, is_wide=True)
SERVERS = replace(_of_servers(TableName.SERVERS), latest_only=True, every_seconds=SLOWEST_SECONDS, is_wide=True)
TENANTS = Query(TableName.TENANTS)
GATEWAY = Query(TableName.GATEWAY, ending_expressions.gateway_time)
SLOWING = Query(TableName.SLOWING, None, latest_only=True, every_seconds=SLOWEST_SECONDS, is_wide=True)
MODEL_COUNTS = Query(TableName.MODEL_COUNTS)
TENANT_COUNTS = Query(TableName.TENANT_COUNTS, by_tenant=True)
TENANT_WAITS = Query(TableName.TENANT_WAITS, by_tenant=True)
TENANT_TTFT = Query(TableName.TENANT_TTFT, by_tenant=True)
TENANT_PAST = Query(TableName.TENANT_PAST, by_tenant=True)
TENANT_TRAFFIC = replace(
    TENANT_COUNTS,
    only=(
        *(Signal.TENANT_OUTCOMES, Signal.TENANT_ERRORS, Signal.TENANT_SCHEDULED),
        *(Signal.TENANT_UNFINISHED, Signal.TENANT_TOKENLESS, Signal.TENANT_UNCOUNTED),
    ),
)
RATES_OF_ANSWERS = (
    Signal.ANSWER_RATE,
    Signal.TOKENLESS_RATE,
    Signal.UNCOUNTED_RATE,
    Signal.UNUSUAL_RATE,
    Signal.QUICK_RATE,
)
WITNESSES = (
    Query(TableName.ROUTING, None, only=(*RATES_OF_ANSWERS, Signal.TOKENLESS_MODEL, Signal.PICKS)),
    Query(
        TableName.SERVERS,
        None,
        only=(Signal.SERVER_FINISHED, Signal.SERVER_ERRORS, Signal.SERVER_STATUSES, Signal.SERVER_STILL),
        of_servers=True,
    ),
)
"""The parts of ROUTING and SERVERS that tell which answers with no token count were failures."""
WITHOUT_TOKENS = (
    *(Signal.TOKENLESS, Signal.TENANT_TOKENLESS, Signal.MODEL_TOKENLESS),
    *(Signal.UNCOUNTED, Signal.TENANT_UNCOUNTED, Signal.MODEL_UNCOUNTED),
)
DIFFERENCES = (Signal.UNFINISHED, Signal.TOKENLESS, Signal.UNCOUNTED)
WITNESSES_IF_NEEDED = tuple(replace(query, only_with=WITHOUT_TOKENS) for query in WITNESSES)
ENDPOINTS = Query(TableName.ENDPOINTS)
ENGINE = _of_servers(TableName.ENGINE)
WORK = replace(_of_servers(TableName.WORK), every_seconds=60, is_wide=True)
"""Asked of one pool's model servers, to fit a forecast's engine."""
PACE = _of_servers(TableName.PACE)

LIVE = (
    *(QUEUE, TRAFFIC, POOL, LOAD, BUILD, BACKLOG, FAILING),
    *(LATENCY, WAITS, WAIT_BUCKETS, FIRST_TOKEN, ROUTING, SERVERS, GATEWAY, SLOWING),
)
"""What an assessment goes by, beside the saturation. They are asked for the whole fleet."""
EPP_MEANS = Query(TableName.TIMINGS)
EPP_TIMINGS = (
    EPP_MEANS,
    Query(TableName.WAIT_BUCKETS),
    Query(TableName.STREAMED_BUCKETS),
    Query(TableName.DURATION_BUCKETS),
    Query(TableName.CHUNK_GAP_BUCKETS),
)
"""Asked for one pool, on demand. Buckets cost most, so each histogram's are asked apart from the means."""
ENGINE_TIMINGS = (
    _of_servers(TableName.STAGES),
    _of_servers(TableName.TOKEN_GAPS),
    _of_servers(TableName.THROUGHPUT),
    _of_servers(TableName.FIRST_TOKEN_BUCKETS),
    _of_servers(TableName.TOKEN_GAP_BUCKETS),
)
"""Asked of one pool's model servers, on demand."""
ENGINE_LOAD = _of_servers(TableName.ENGINE_LOAD)
"""Asked beside those for the pods' charts, and of a pool whose pods have roles."""
PLUGINS = Query(TableName.PLUGINS)
PRESENCE = Query(TableName.PRESENCE, None)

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
    TableName.DURATION_BUCKETS: "percentiles of end-to-end latency",
    TableName.STAGES: "the engines' queue and prefill times",
    TableName.FIRST_TOKEN_BUCKETS: "percentiles of the engines' first token",
    TableName.TOKEN_GAPS: "inter-token latency",
    TableName.TOKEN_GAP_BUCKETS: "percentiles of inter-token latency",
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
    TableName.FOUND_TENANTS: "tenants",
    TableName.PRESENCE: "the EPPs' scrapes",
    TableName.SIGNS: "signs of harm",
    TableName.ENGINE_WAITS: "waits inside the model servers",
    TableName.GATEWAY: "the gateway's refusals",
    TableName.SLOWING: "the last hour's latency",
    TableName.MODEL_COUNTS: "models' requests",
    TableName.CHUNK_GAP_BUCKETS: "percentiles of the time between chunks",
    TableName.ENGINE_LOAD: "the pods' load",
    TableName.PLUGINS: "the EPP's plugins",
    TableName.TALLY: "how requests ended",
}


def subjects(tables: Iterable[str]) -> str:
    """What some tables are about, in a reader's words, such as "queue waits and latency"."""
    return words.listing(dict.fromkeys(_SUBJECTS.get(table, table) for table in tables))


def unreadable(tables: Iterable[str], why: str) -> str:
    """Such as "losses cannot be read: Prometheus did not answer in 10 s"."""
    return f"{subjects(tables)} cannot be read: {why}"


def promql(signal: str, builder: QueryBuilder) -> str:
    """What an operator can paste into Prometheus to see a signal."""
    return expressions.OF_SIGNAL[BY_NAME[signal]](builder)
