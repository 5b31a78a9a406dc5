"""What became of some requests in one run, and the figures that follow from it."""

import math
import operator
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from statistics import fmean

from flowcontrol.forecast.engines import Flight

FIGURE_NAMES = (
    "sent",
    "throughput",
    "dispatched_share",
    "refused_share",
    "expired_share",
    "abandoned_share",
    "stranded_share",
    "cut_share",
    "lost_share",
    "preempted_share",
    "wait_mean",
    "wait_p50",
    "wait_p99",
    "engine_wait_mean",
    "total_wait_p99",
    "total_wait_mean",
    "served_per_second",
    "ttft_mean",
    "ttft_p95",
    "ttft_p99",
    "itl_mean",
    "itl_p95",
    "latency_mean",
)


@dataclass(slots=True)
class Tally:
    """Requests by outcome. The lists have one entry, in seconds, for each request that was answered in full."""

    sent: int = 0
    refused: int = 0
    expired: int = 0
    abandoned: int = 0
    """By callers that gave up while they waited in the EPP."""
    cut: int = 0
    """By callers that gave up later."""
    preempted: int = 0
    dispatched_in_time: int = 0
    """Before the workload ended, so not counting the backlog that drains after it."""
    served: int = 0
    """Without that backlog too, or any pool would seem to serve all that it is sent. Callers that wait build none."""
    waits: list[float] = field(default_factory=list)
    """In the EPP's queue."""
    engine_waits: list[float] = field(default_factory=list)
    """In a model server's queue."""
    ttfts: list[float] = field(default_factory=list)
    latencies: list[float] = field(default_factory=list)

    def add_finished(self, flight: Flight, duration: float) -> None:
        # The rates take in what a warm-up left queued, as they leave out what is queued at the end.
        if 0 <= flight.dispatched <= duration:
            self.dispatched_in_time += 1
        sent_at = flight.request.second
        if flight.is_cut:
            self.cut += sent_at >= 0
            return
        if 0 <= flight.started <= duration or flight.request.is_awaited:
            self.served += 1
        if sent_at < 0:
            return
        self.preempted += flight.was_preempted
        self.waits.append(flight.dispatched - sent_at)
        self.engine_waits.append(flight.started - flight.received + flight.earlier_wait)
        self.ttfts.append(flight.first_token - sent_at)
        self.latencies.append(flight.finished - sent_at)

    def figures(self, duration: float, weight: float, token_gaps: dict[str, float]) -> dict[str, float]:
        """The figures by name, each request standing for `weight`. Times are left out if none was answered."""
        answered = len(self.waits)
        dispatched = answered + self.cut
        figures = {
            "sent": self.sent * weight,
            "throughput": self.dispatched_in_time * weight / duration,
            "served_per_second": self.served * weight / duration,
            "dispatched_share": dispatched / self.sent,
            "refused_share": self.refused / self.sent,
            "expired_share": self.expired / self.sent,
            "abandoned_share": self.abandoned / self.sent,
            "stranded_share": (self.sent - dispatched - self.refused - self.expired - self.abandoned) / self.sent,
            "cut_share": self.cut / self.sent,
            "lost_share": (self.sent - answered) / self.sent,
            "preempted_share": self.preempted / self.sent,
        }
        if not answered:
            return figures
        waits = sorted(self.waits)
        totals = sorted(map(operator.add, self.waits, self.engine_waits))
        ttfts = sorted(self.ttfts)
        return (
            figures
            | token_gaps
            | {
                "wait_mean": fmean(waits),
                "wait_p50": _quantile(waits, 0.5),
                "wait_p99": _quantile(waits, 0.99),
                "engine_wait_mean": fmean(self.engine_waits),
                "total_wait_p99": _quantile(totals, 0.99),
                "total_wait_mean": fmean(totals),
                "ttft_mean": fmean(self.ttfts),
                "ttft_p95": _quantile(ttfts, 0.95),
                "ttft_p99": _quantile(ttfts, 0.99),
                "latency_mean": fmean(self.latencies),
            }
        )


def combined(tallies: Iterable[Tally]) -> Tally:
    whole = Tally()
    for part in tallies:
        whole.sent += part.sent
        whole.refused += part.refused
        whole.expired += part.expired
        whole.abandoned += part.abandoned
        whole.cut += part.cut
        whole.preempted += part.preempted
        whole.dispatched_in_time += part.dispatched_in_time
        whole.served += part.served
        whole.waits += part.waits
        whole.engine_waits += part.engine_waits
        whole.ttfts += part.ttfts
        whole.latencies += part.latencies
    return whole


def token_gaps(tokens_by_seconds: Mapping[float, int]) -> dict[str, float]:
    """The figures of the time between tokens, if any were made. All bands share an engine's steps."""
    seconds = sorted(tokens_by_seconds)
    up_to = list(accumulate(tokens_by_seconds[each] for each in seconds))
    if not up_to or not up_to[-1]:
        return {}
    return {
        "itl_mean": sum(each * tokens for each, tokens in tokens_by_seconds.items()) / up_to[-1],
        "itl_p95": seconds[bisect_left(up_to, 0.95 * up_to[-1])],
    }


def _quantile(ordered: Sequence[float], share: float) -> float:
    return ordered[math.ceil(share * len(ordered)) - 1]
