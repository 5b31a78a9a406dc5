"""The mean and the percentiles of something that is timed, over several pods."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from flowcontrol.measures.histograms import Bucket, Histogram
from flowcontrol.pairs import Pairs
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.window import Labels

Scrape = Mapping[str, Pairs[Labels, float]]
"""One pod's series at one time, by signal."""


@dataclass(frozen=True, slots=True)
class Timer:
    """The signals of one histogram."""

    sum: Signal
    count: Signal
    buckets: Signal | None = None

    @property
    def tables(self) -> tuple[TableName, ...]:
        return (self.sum.table, self.buckets.table) if self.buckets else (self.sum.table,)


WAIT = Timer(Signal.WAIT_SUM, Signal.WAIT_COUNT, Signal.WAIT_BUCKET)
STREAMED = Timer(Signal.STREAMED_SUM, Signal.STREAMED_COUNT, Signal.STREAMED_BUCKET)
DURATION = Timer(Signal.DURATION_SUM, Signal.DURATION_COUNT, Signal.DURATION_BUCKET)
CHUNK_GAP = Timer(Signal.CHUNK_GAP_SUM, Signal.CHUNK_GAP_COUNT, Signal.CHUNK_GAP_BUCKET)
FIRST_TOKEN = Timer(Signal.FIRST_TOKEN_SUM, Signal.FIRST_TOKEN_COUNT, Signal.FIRST_TOKEN_BUCKET)
TOKEN_GAP = Timer(Signal.TOKEN_GAP_SUM, Signal.TOKEN_GAP_COUNT, Signal.TOKEN_GAP_BUCKET)
# vLLM's first bucket of these two ends at 0.3 s, which holds nearly every request.
ENGINE_QUEUE = Timer(Signal.ENGINE_QUEUE_SUM, Signal.ENGINE_QUEUE_COUNT)
PREFILL = Timer(Signal.PREFILL_SUM, Signal.PREFILL_COUNT)
TRANSFER = Timer(Signal.TRANSFER_SUM, Signal.TRANSFER_COUNT)
PLUGIN = Timer(Signal.PLUGIN_SUM, Signal.PLUGIN_COUNT)


@dataclass(frozen=True, slots=True)
class Timing:
    """How long something took. A figure is None if nothing was timed, or the series for it are missing."""

    mean: float | None = None
    p50: Bucket | None = None
    p95: Bucket | None = None
    p99: Bucket | None = None


def timing(timer: Timer, scrapes: Sequence[Scrape], labels: Labels = ()) -> Timing:
    """The mean and the percentiles of the pods together. `labels` picks a band."""
    whole = merged(timer, scrapes, labels)
    return Timing(mean(timer, scrapes, labels), *map(whole.percentile, (0.5, 0.95, 0.99)))


def mean(timer: Timer, scrapes: Iterable[Scrape], labels: Labels = ()) -> float | None:
    seconds = events = 0.0
    for scrape in scrapes:
        own_seconds = value(timer.sum, scrape, labels)
        own_events = value(timer.count, scrape, labels)
        if own_seconds is not None and own_events:
            seconds += own_seconds
            events += own_events
    return seconds / events if events else None


def value(signal: Signal, scrape: Scrape, labels: Labels = ()) -> float | None:
    return scrape.get(signal, {}).get(labels)


def total(signal: Signal, scrapes: Iterable[Scrape], labels: Labels = ()) -> float | None:
    """A signal's sum over the pods that have the series; None if none has."""
    values = [each for scrape in scrapes if (each := value(signal, scrape, labels)) is not None]
    return sum(values) if values else None


def merged(timer: Timer, scrapes: Iterable[Scrape], labels: Labels = ()) -> Histogram:
    """The histogram of the pods together. It is empty if a busy pod has no buckets."""
    parts = []
    for scrape in scrapes:
        series = scrape.get(timer.buckets, {}) if timer.buckets else {}
        parts.append(Histogram.from_labels((key[-1], rate) for key, rate in series.items() if key[:-1] == labels))
        if not parts[-1].events and value(timer.count, scrape, labels):
            return Histogram()
    return Histogram.merged(parts)
