"""What became of requests. Every figure of losses, on any page, is read from an Outcomes."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from math import isnan
from typing import NamedTuple

from flowcontrol import spans
from flowcontrol.measures import cadence, counters
from flowcontrol.measures.counters import MINUTE
from flowcontrol.measures.witnesses import NO_VERDICT, Verdict
from flowcontrol.pairs import Pairs
from flowcontrol.prometheus import label_values
from flowcontrol.prometheus.metrics import CALLERS_OWN_ERRORS
from flowcontrol.prometheus.names import Signal
from flowcontrol.prometheus.signals import DIFFERENCES
from flowcontrol.prometheus.window import Table
from flowcontrol.spans import Span

# Values of the EPP's `outcome` label.
DISPATCHED = "Dispatched"
QUEUE_FULL = "RejectedCapacity"
EXPIRED = "EvictedTTL"
GAVE_UP = "EvictedContextCancelled"
# Outcomes that are worked out here, from other counters.
SHED = "Shed"
FAILED = "FailedAfterDispatch"
REVOKED = "EvictedInFlight"
CUT = "CutOrHung"
TURNED_AWAY = "RejectedByGateway"
INVALID = "CallerErrorInEpp"
MISTAKEN = "CallerErrorInEngine"
OPENED = "Opened"
"""No outcome, but how many more are open at the end of a span than at its start. It is kept only beside such losses."""

AFTER_DISPATCH = (FAILED, REVOKED, CUT, MISTAKEN)
"""These requests are counted as dispatched too."""
NO_DEMAND = (*AFTER_DISPATCH, INVALID, OPENED)
"""Every other outcome is one request that asked for room in the pool."""
NO_LOSS = (DISPATCHED, INVALID, MISTAKEN, OPENED)

LONGEST_INTERVAL_SECONDS = 2 * MINUTE
"""A longer time between two scrapes is a gap."""

_COUNTERS = frozenset({Signal.OUTCOMES, Signal.ERRORS, Signal.SCHEDULED, Signal.REVOKED})
# A request with one of these error codes is in a difference as well.
_COUNTED_AS_ERROR = {CUT: "unknown", FAILED: "modelservererror"}
_CALLERS_OWN_ERRORS = frozenset(code.lower() for code in CALLERS_OWN_ERRORS)
# The counters of errors and of refusals are read a moment apart, so they may differ by this share, and by one more.
_SKEW_SHARE = 0.02


class BandOutcome(NamedTuple):
    priority: int | None
    """None where the build's series do not carry it."""
    outcome: str


@dataclass(frozen=True, slots=True)
class Outcomes:
    """The requests of a pool, a band or a tenant that ended in some span, by how they did."""

    counts: Pairs[BandOutcome, float] = field(default_factory=dict)
    seconds: float = 0
    """The length of the span; 0 if nothing is known."""

    def band(self, priority: int | None) -> "Outcomes":
        return Outcomes({key: count for key, count in self.counts.items() if key.priority == priority}, self.seconds)

    def band_or_all(self, priority: int | None) -> "Outcomes":
        """The requests that a band's losses are a share of. Losses with no priority may be any band's."""
        return self if priority is None else self.band(priority)

    @property
    def priorities(self) -> list[int | None]:
        """Those that had requests, highest first."""
        return highest_first({key.priority for key in self.counts})

    @property
    def by_outcome(self) -> dict[str, float]:
        """The commonest first."""
        found: dict[str, float] = defaultdict(float)
        for key, count in self.counts.items():
            found[key.outcome] += count
        return {
            outcome: found[outcome]
            for outcome in sorted(found, key=lambda each: (-found[each], each))
            if found[outcome] and outcome != OPENED
        }

    def count(self, outcomes: Collection[str]) -> float:
        return sum(count for key, count in self.counts.items() if key.outcome in outcomes)

    @property
    def dispatched(self) -> float:
        return self.count([DISPATCHED])

    @property
    def losses(self) -> dict[str, float]:
        """Requests that were refused, dropped, failed or cut, by outcome, the commonest first."""
        return {outcome: count for outcome, count in self.by_outcome.items() if outcome not in NO_LOSS}

    @property
    def lost(self) -> float:
        return sum(count for key, count in self.counts.items() if key.outcome not in NO_LOSS)

    @property
    def left_queue(self) -> float:
        """Requests that were dispatched, or that were refused or dropped before that."""
        return sum(count for key, count in self.counts.items() if key.outcome not in NO_DEMAND)

    @property
    def served(self) -> float:
        """Requests that were dispatched and came to no harm."""
        return max(0.0, self.dispatched - self.count((*AFTER_DISPATCH, OPENED)))

    @property
    def at_the_gate(self) -> "Outcomes":
        """Only what the EPP's flow control decided, which is all that a forecast knows of."""
        kept = {key: count for key, count in self.counts.items() if key.outcome not in (*NO_DEMAND, TURNED_AWAY)}
        return Outcomes(kept, self.seconds)

    @property
    def ended(self) -> float:
        """Requests that had an outcome. One that failed in the span may have been dispatched before it."""
        return max(self.left_queue - self.count([OPENED]), self.lost)

    @property
    def lost_share(self) -> float | None:
        """None if no request ended."""
        return self.lost / self.ended if self.ended else None

    def per_minute(self) -> "Outcomes":
        """Scaled to 60 s, where the scrapes do not divide a minute."""
        if not self.seconds:
            return self
        scale = counters.scale_to_minute(self.seconds)
        return Outcomes({key: count * scale for key, count in self.counts.items()}, MINUTE)

    def __sub__(self, part: "Outcomes") -> "Outcomes":
        rest = {key: max(0.0, count - part.counts.get(key, 0)) for key, count in self.counts.items()}
        return Outcomes(rest, self.seconds)


def highest_first(priorities: Iterable[int | None]) -> list[int | None]:
    return sorted(priorities, key=lambda priority: (priority is None, -(priority or 0)))


def added(parts: Iterable[Outcomes], seconds: float = 0) -> Outcomes:
    counts: dict[BandOutcome, float] = defaultdict(float)
    for part in parts:
        for key, count in part.counts.items():
            counts[key] += count
    return Outcomes(dict(counts), seconds)


class OutcomeSeries:
    """One EPP's requests of each outcome, as running totals with a value for each scrape."""

    def __init__(
        self, table: Table, began: float | None = None, verdict_at: Callable[[float], Verdict] = lambda _: NO_VERDICT
    ) -> None:
        table = self._table = counters.from_start(table, began)
        self.times = table.times
        self.open_at: Callable[[float], float | None] = lambda _: None
        """The requests that are dispatched and have yet to end."""
        self.totals: dict[BandOutcome, list[float]] = {}
        self._errors: dict[BandOutcome, list[float]] = {}
        """By priority and error code."""
        has_queue = False
        for (signal, *labels), totals in counters.running_totals(table, _COUNTERS).items():
            priority = counters.priority_of(labels[0]) if labels else None
            if signal == Signal.OUTCOMES:
                has_queue = True
                self._add(BandOutcome(priority, label_values.normalised("outcome", labels[1])), totals)
            elif signal == Signal.ERRORS:
                self._errors[BandOutcome(priority, labels[1])] = totals
            else:
                self._add(BandOutcome(priority, DISPATCHED if signal == Signal.SCHEDULED else REVOKED), totals)
        for priority in highest_first({key.priority for key in self._errors}):
            self._add_errors(priority, has_queue=has_queue)
        if any(key[0] in DIFFERENCES for key in table.columns) and len(self.times) > 1:
            self._add_endings(verdict_at)

    def _add(self, key: BandOutcome, totals: list[float]) -> None:
        self.totals[key] = _summed([self.totals[key], totals]) if key in self.totals else totals

    def _add_errors(self, priority: int | None, *, has_queue: bool) -> None:
        """Adds a band's errors that the outcomes do not account for."""
        errors = []
        for (band, code), totals in self._errors.items():
            if band != priority:
                continue
            if code.lower() in _CALLERS_OWN_ERRORS:
                self._add(BandOutcome(priority, INVALID), totals)
                continue
            errors.append(totals)
            # With no queue, the error counter is the only sign of shedding.
            if not has_queue and code.lower().endswith("resourceexhausted"):
                self._add(BandOutcome(priority, SHED), totals)
        refusals = [
            totals
            for key, totals in self.totals.items()
            if priority in (None, key.priority) and key.outcome not in (DISPATCHED, *NO_DEMAND)
        ]
        if errors:
            failures = _failures(_summed(errors), _summed(refusals) or [0.0] * len(self.times))
            if failures[-1]:
                self._add(BandOutcome(priority, FAILED), failures)

    def _add_endings(self, verdict_at: Callable[[float], Verdict]) -> None:
        """Adds what the EPP counts no error for: the requests that got no whole answer, or a bad one."""
        restarted = {cadence.row_at(self.times, time) for time in self.restarts}
        dispatched = _steps(_summed([totals for key, totals in self.totals.items() if key.outcome == DISPATCHED]))
        requests = dispatched or [0.0] * len(self.times)
        # The EPP does not say whose requests it evicted, but takes the lowest band's first.
        evicted = self._grown(BandOutcome(None, REVOKED), self.totals)
        for label in sorted({key[1] for key in self._table.columns if key[0] in DIFFERENCES}, key=_lowest_first):
            priority = counters.priority_of(label)
            unfinished, tokenless, uncounted = (
                counters.rises(levels, requests, restarted) for levels in self._differences(label, restarted)
            )
            if any(unfinished) and (priority is None or priority < 0):
                unfinished, evicted = _less(unfinished, evicted), _less(evicted, unfinished)
            self._add_steps(priority, CUT, unfinished)
            failed, mistaken = [0.0] * len(self.times), [0.0] * len(self.times)
            for row, (lacking, never) in enumerate(zip(tokenless, uncounted, strict=True)):
                if lacking or never:
                    verdict = verdict_at(self.times[row])
                    failed[row] = lacking * verdict.of_tokenless.failed + never * verdict.of_uncounted.failed
                    mistaken[row] = lacking * verdict.of_tokenless.mistaken + never * verdict.of_uncounted.mistaken
            self._add_steps(priority, FAILED, failed)
            self._add_steps(priority, MISTAKEN, mistaken)

    def _differences(self, label: str, restarted: Collection[int]) -> list[list[float]]:
        """A band's unfinished, tokenless and uncounted requests."""
        absent = [0.0] * len(self.times)
        unfinished, tokenless, uncounted = (
            [0.0 if isnan(level) else level for level in self._table.columns.get((signal, label), absent)]
            for signal in DIFFERENCES
        )
        # A tenant's first token count moves all its earlier answers from the last kind to the one before.
        moved = 0.0
        for row, (rise, fall) in enumerate(zip(_steps(tokenless), _steps(uncounted), strict=True)):
            moved = 0.0 if row in restarted and rise < 0 else moved + max(0.0, min(rise, -fall))
            tokenless[row] -= moved
            uncounted[row] += moved
        return [unfinished, tokenless, uncounted]

    def _grown(self, key: BandOutcome, totals: Mapping[BandOutcome, list[float]]) -> list[float]:
        return _steps(totals[key]) if key in totals else [0.0] * len(self.times)

    def _add_steps(self, priority: int | None, outcome: str, steps: list[float]) -> None:
        if any(steps):
            as_errors = self._grown(BandOutcome(priority, _COUNTED_AS_ERROR.get(outcome, "")), self._errors)
            self._add(BandOutcome(priority, outcome), list(accumulate(_less(steps, as_errors))))

    def add_turned_away(self, refused_until: Callable[[float], float], since: float) -> None:
        """Adds what a gateway refused after a time. Such requests have no band yet."""
        totals = [refused_until(max(time, since)) for time in self.times]
        if totals and totals[-1] > totals[0]:
            self._add(BandOutcome(None, TURNED_AWAY), totals)

    def between(self, first: int, last: int) -> Outcomes:
        """From one row to a later one."""
        counts = {key: grown for key, totals in self.totals.items() if (grown := totals[last] - totals[first])}
        for key, totals in self._errors.items():
            # The band has had requests, even if none of its errors counts as a loss.
            if key.priority is not None and totals[last] > totals[first]:
                counts.setdefault(BandOutcome(key.priority, DISPATCHED), 0.0)
        ended = Outcomes(counts, self.times[last] - self.times[first])
        before, after = (self.open_at(self.times[row]) for row in (first, last))
        if before is None or after is None or not ended.count((FAILED, CUT)):
            return ended
        # The gauge is of all bands together.
        dispatched = {key.priority: count for key, count in counts.items() if key.outcome == DISPATCHED and count}
        each = (after - before) / (ended.dispatched or 1)
        opened = {BandOutcome(priority, OPENED): each * count for priority, count in dispatched.items()}
        return Outcomes(counts | opened, ended.seconds)

    def within(self, span: Span) -> Outcomes:
        """From the last scrape before the span, so that neighbouring spans leave nothing out."""
        first, last = max(0, cadence.row_at(self.times, span.start)), cadence.row_at(self.times, span.end)
        return self.between(first, last) if last > first else Outcomes()

    @property
    def restarts(self) -> list[float]:
        return counters.restarts(self._table, _COUNTERS)

    def scraped(self, step: float) -> list[Span]:
        """When the EPP was being scraped, going by rows that were read at a step."""
        return spans.runs(self.times, max(2 * step, LONGEST_INTERVAL_SECONDS))


def recent(series: Iterable[OutcomeSeries], end: float, seconds: float) -> Outcomes:
    """Of several EPPs together, in about so many seconds up to a time."""
    rows, covered = counters.recent_rows({each: each.times for each in series}, end, seconds)
    return added((each.between(*own) for each, own in rows.items()), covered)


def _summed(totals: list[list[float]]) -> list[float]:
    return totals[0] if len(totals) == 1 else list(map(sum, zip(*totals, strict=True)))


def _steps(totals: list[float]) -> list[float]:
    return [0.0, *(later - earlier for earlier, later in pairwise(totals))] if totals else []


def _less(steps: list[float], others: list[float]) -> list[float]:
    """The others may show a scrape sooner."""
    left = []
    spare = 0.0
    for own, other in zip(steps, others, strict=True):
        left.append(max(0.0, own - other - spare))
        spare = max(0.0, other - max(0.0, own - spare))
    return left


def _lowest_first(label: str) -> int:
    return counters.priority_of(label) or 0


def _failures(errors: list[float], refusals: list[float]) -> list[float]:
    """The error counter also counts each refusal. What is left over is carried until it is more than their skew."""
    totals = [0.0]
    unexplained = refused_before = 0.0
    for (errors_were, errors_are), (refusals_were, refusals_are) in zip(
        pairwise(errors), pairwise(refusals), strict=True
    ):
        refused = refusals_are - refusals_were
        skew = _SKEW_SHARE * max(refused, refused_before) + 1 if refused or refused_before else 0
        unexplained = max(-skew, unexplained + errors_are - errors_were - refused)
        failed = unexplained if unexplained > skew else 0
        totals.append(totals[-1] + failed)
        unexplained -= failed
        refused_before = refused
    return totals
