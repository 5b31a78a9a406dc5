"""A tenant's percentiles, each as the range that it surely lies in.

Prometheus interpolates within a bucket, which may be 20 s wide. Only the bucket is a measurement.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from flowcontrol import tenant_ids
from flowcontrol.measures.histograms import Bucket, Histogram
from flowcontrol.prometheus import signals
from flowcontrol.prometheus.names import Signal
from flowcontrol.prometheus.signals import Query
from flowcontrol.prometheus.window import Table
from flowcontrol.tenants.usage import Percentiles


@dataclass(frozen=True, slots=True)
class Measure:
    """The query and the signals that one histogram is read with."""

    query: Query
    p50: Signal
    p95: Signal
    bounds: Signal


WAIT = Measure(signals.TENANT_WAITS, Signal.TENANT_WAIT_P50, Signal.TENANT_WAIT_P95, Signal.TENANT_WAIT_BOUNDS)
FIRST_TOKEN = Measure(signals.TENANT_TTFT, Signal.TENANT_TTFT_P50, Signal.TENANT_TTFT_P95, Signal.TENANT_TTFT_BOUNDS)


def of_tenants(measure: Measure, tables: Iterable[Table]) -> dict[str, Percentiles]:
    """Each tenant's percentiles, from the last row of each EPP pod's table."""
    scraped = [table for table in tables if table.times]
    p50 = _ranges(measure.p50, measure.bounds, scraped)
    p95 = _ranges(measure.p95, measure.bounds, scraped)
    return {tenant: Percentiles(p50[tenant], p95[tenant]) for tenant in p50.keys() & p95.keys()}


def _ranges(percentile: Signal, bounds: Signal, tables: Sequence[Table]) -> dict[str, Bucket]:
    buckets = defaultdict(list)
    for table in tables:
        histogram = Histogram.from_labels((label, 0) for (label,) in table.row(bounds))
        for (label,), seconds in table.row(percentile).items():
            if bucket := histogram.bucket_of(seconds):
                buckets[tenant_ids.identity(label)].append(bucket)
    return {tenant: _spanning(each) for tenant, each in buckets.items()}


def _spanning(buckets: Sequence[Bucket]) -> Bucket:
    """The range of a percentile of several pods together: from the lowest to the highest of their own."""
    highs = [high for _, high in buckets]
    return min(low for low, _ in buckets), None if None in highs else max(filter(None, highs), default=0.0)
