"""Adds up each pool's usage over a range, a few pools and a day at a time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

from dashboard.access.reader import Reader
from dashboard.display import names
from dashboard.jobs import Progress
from dashboard.record.pieces import Kind
from dashboard.review.forms import Choice
from dashboard.sources.scan import Scan, batches
from flowcontrol import spans, words
from flowcontrol.history.timeline import Timeline
from flowcontrol.review.readings import Reading
from flowcontrol.review.usage import reading
from flowcontrol.review.usage.amounts import UNOBSERVED, Amounts, User, added
from flowcontrol.review.usage.reading import Bars, PoolUsage
from flowcontrol.spans import Span
from pools.facts import PoolFacts, PoolKey

# So a month is made of the same pieces as a week.
_LONGEST_KEPT_BAR_SECONDS = 6 * spans.HOUR


class Line(NamedTuple):
    """One user of one pool."""

    key: PoolKey
    owner: str
    user: User
    total: Amounts
    bars: Bars


@dataclass(frozen=True, slots=True)
class UsageReport:
    span: Span
    lines: Sequence[Line]
    seen_seconds: Mapping[PoolKey, float]
    partly_seen: Sequence[PoolKey]
    """The pools that existed for longer than Prometheus has series of them."""
    problems: Sequence[str] = ()

    @property
    def blind_spots(self) -> str:
        if not self.partly_seen:
            return ""
        pools = words.listing(self.partly_seen)
        return f"Prometheus holds only a part of this range for {pools}. Requests and tokens are those of that part."

    def joined_with(self, others: Sequence[Self], problems: Sequence[str]) -> Self:
        every = [self, *others]
        seen = {key: seconds for report in every for key, seconds in report.seen_seconds.items()}
        lines = [line for report in every for line in report.lines]
        partly_seen = [key for report in every for key in report.partly_seen]
        return replace(self, lines=lines, seen_seconds=seen, partly_seen=partly_seen, problems=problems)


def add_up(reader: Reader, choice: Choice, span: Span, progress: Progress[UsageReport]) -> UsageReport:
    """Pools that were deleted in the range count too."""
    ambiguous = {pool.facts.key for pool in choice.pools(reader) if pool.is_ambiguous}
    outlines = reader.outlines(span, choice.key_in(reader.cluster))
    pools = sorted((each.facts for each in outlines if choice.covers(each.facts.key)), key=lambda facts: facts.key)
    readable = [facts for facts in pools if facts.key not in ambiguous]
    scan = reader.scan()
    bar = reading.bar_seconds(span)
    read_bar = min(bar, _LONGEST_KEPT_BAR_SECONDS)
    kind = Kind.of_dataclass(f"usage every {read_bar} s", PoolUsage)
    parts: dict[PoolKey, Sequence[PoolUsage]] = {}

    def report(batch: Sequence[PoolFacts], share_of_batch: float) -> None:
        progress((len(parts) + share_of_batch * len(batch)) / len(readable), None)

    for batch in batches(readable):
        parts |= scan.of_pools(kind, partial(_read, scan, read_bar), batch, span, partial(report, batch)).pools
    used = {facts.key: reading.joined(parts.get(facts.key, ()), bar) for facts in pools}
    lines = [line for facts in pools for line in _lines(facts, used[facts.key])]
    seen = {key: each.seen_seconds for key, each in used.items()}
    partly_seen = [each.key for each in pools if not spans.is_most_of_its_life(span, each.created, seen[each.key])]
    return UsageReport(span, lines, seen, partly_seen, scan.problems)


def _read(scan: Scan, bar: int, pools: Sequence[PoolFacts], span: Span) -> Reading[PoolUsage]:
    timelines = [scan.source.timelines(span, each.key).get(each.key, Timeline(each)) for each in pools]
    return reading.read_usage(scan.read, timelines, span, bar)


def _lines(facts: PoolFacts, used: PoolUsage) -> Iterator[Line]:
    """Its tenants, the heaviest first, and then the time that is nobody's. Every pool has a line."""
    line = partial(Line, facts.key, names.owner_of(facts))
    lines = [line(user, added(bars.values()), bars) for user, bars in used.users.items()]
    yield from sorted(lines, key=lambda each: heaviest_first(each.user, each.total)) or [
        line(UNOBSERVED, Amounts(), {})
    ]


def heaviest_first(user: User, total: Amounts) -> tuple[object, ...]:
    kinds = ("tenant", "unattributed", "idle", "unobserved")
    return kinds.index(user.kind), -total.gpu_seconds, -total.pod_seconds, -total.requests, user.tenant or ""
