"""Measurements for a batching engine, taken from the history of a pool's own model servers."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import NamedTuple

from pydantic import ValidationError

from flowcontrol.forecast import fit
from flowcontrol.forecast.fit import CannotFit
from flowcontrol.forecast.measurements import Measurement
from flowcontrol.forecast.shapes import Lengths
from flowcontrol.measures.servers import HELPER_ROLES
from flowcontrol.prometheus import signals
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.promql import RATE_SECONDS
from flowcontrol.prometheus.window import Table, Window
from pools.facts import ModelPod, PoolFacts

LONGEST_SECONDS = 3 * 3600
"""The history to read minute by minute. It is longer than that for the traffic, so as to hold more loads."""

_ROW_SECONDS = signals.WORK.every_seconds
_LEAST_REQUESTS = 30
"""Behind one row. Fewer give means that are mostly chance, so quiet minutes are joined."""
_SLOW_POD_RATIO = 1.5
"""A pod whose tokens take this much longer than its peers' is faulty. Its load follows from its slowness."""
# Of loads within this ratio only the latest few rows count, or hours of the usual load would outvote the one burst.
_SAME_LOAD_RATIO = 1.15
_MOST_ROWS_OF_A_LOAD = 5
# Rows bear the times of scrapes, so their gaps differ a little. A larger one is a time with no scrapes.
_MOST_UNEVEN_GAPS = 3
# A load within this share of an engine's slots is as full as any earlier one could be.
_NEARLY_FULL = 0.8
_ENOUGH_LOAD_RATIO = 2


@dataclass(frozen=True, slots=True)
class Measured:
    """Rows that support a fit, and the size of the requests of late."""

    rows: tuple[Measurement, ...]
    lengths: Lengths
    kv_cache_tokens: int | None = None
    """As the engines state it."""
    prefill_tokens_per_second: float | None = None
    """Of one prefill endpoint, in a pool that has such."""
    kv_transfer_seconds: float = 0

    @classmethod
    def of_load_test(cls, rows: Sequence[Measurement]) -> "Measured":
        usual = _mean(rows)
        return cls(tuple(rows), Lengths(usual.prompt_tokens, usual.output_tokens))

    def lacks_loads(self, slots: int) -> bool:
        """Whether an earlier day could tell more of how the engine slows."""
        loads = [row.running for row in self.rows]
        return max(loads) < max(_NEARLY_FULL * slots, _ENOUGH_LOAD_RATIO * min(loads))


class _Minute(NamedTuple):
    """What some pods did. The row's load is that which its requests met, and its prompts are the uncached part."""

    row: Measurement
    requests: float
    cached_tokens: float


def from_history(facts: PoolFacts, windows: Sequence[Window], recent_from: float) -> Measured:
    """The pods' measurements, with the sizes of requests since `recent_from` if there are any. Raises CannotFit.

    The first window is the recent past. Any other only adds loads.
    """
    if TableName.WORK in windows[0].unread:
        raise CannotFit(signals.unreadable([TableName.WORK], windows[0].unread[TableName.WORK]))
    pods = facts.pods or ()
    tables = _tables(facts.namespace, [pod for pod in pods if pod.role not in HELPER_ROLES], windows)
    minutes = _by_minute(tables)
    if not minutes and any(map(_lacks_first_tokens, tables)):
        raise CannotFit("SGLang times the first token only of streamed answers, and these pods report none as streamed")
    if not minutes:
        raise CannotFit("Prometheus has no timings of requests from vLLM or SGLang on the pool's pods")

    rows = _thinned(_joined(minutes.values()))
    usual = _together(_since(minutes, recent_from))
    lengths = Lengths(usual.row.prompt_tokens + usual.cached_tokens, usual.row.output_tokens, usual.cached_tokens)
    if not facts.has_prefill_pods:
        return Measured(rows, lengths, _kv_cache_tokens(tables))

    prefills = _by_minute(_tables(facts.namespace, [pod for pod in pods if pod.only_prefills], windows))
    if not prefills:
        raise CannotFit("Prometheus has no timings of requests from the pool's prefill pods")
    # A decode pod takes all that it is handed for cached, so only the prefill pods know the true share.
    prefilled = _together(_since(prefills, recent_from))
    cached_share = prefilled.cached_tokens / (prefilled.cached_tokens + prefilled.row.prompt_tokens)
    rows = tuple(row.model_copy(update={"prompt_tokens": 1.0}) for row in rows)
    return Measured(
        tuple(row.model_copy(update={"latency_seconds": row.running_seconds}) for row in rows),
        lengths._replace(cached=lengths.prompt * cached_share),
        _kv_cache_tokens(tables),
        max(map(_prefill_speed, _joined(prefills.values()))),
        kv_transfer_seconds=fit.fit(rows, may_guess=True).delay,
    )


def _tables(namespace: str, pods: Sequence[ModelPod], windows: Sequence[Window]) -> list[Table]:
    """Of these pods, and of those that the same template made before. Any other may have run another model."""
    names = {pod.name for pod in pods}
    templates = {pod.name.rpartition("-")[0] for pod in pods if pod.revision and f"-{pod.revision}-" in pod.name}
    return [
        target[TableName.WORK]
        for window in windows
        for name, target in window.namespaces.get(namespace, {}).items()
        if TableName.WORK in target and (name in names or name.rpartition("-")[0] in templates)
    ]


def _by_minute(tables: Sequence[Table]) -> dict[int, _Minute]:
    """A row that may mix traffic with its absence understates the load, and counts only if there is no other."""
    whole: defaultdict[int, list[_Minute]] = defaultdict(list)
    partial: defaultdict[int, list[_Minute]] = defaultdict(list)
    for table in tables:
        for index, time in enumerate(table.times):
            if own := _of_one_pod(table, index):
                (whole if _is_whole(table, index) else partial)[math.ceil(time / _ROW_SECONDS)].append(own)
    if not whole and partial:
        # Of a pod that has just started, the last row is the fullest.
        whole[max(partial)] = partial[max(partial)]
    return {minute: _of_sound_pods(pods) for minute, pods in sorted(whole.items())}


def _is_whole(table: Table, index: int) -> bool:
    """Whether the pod was scraped all through a row's rates, and busy too unless its gauge tells how unevenly."""
    earlier = range(index - RATE_SECONDS // _ROW_SECONDS, index)
    if earlier.start < 0:
        return False
    gaps = [table.times[each + 1] - table.times[each] for each in earlier]
    if max(gaps) > _MOST_UNEVEN_GAPS * min(gaps):
        return False
    has_gauge = table.value(Signal.WORK_UNEVENNESS, index) is not None
    return has_gauge or all(table.value(Signal.WORK_FINISHED, each) for each in earlier)


def _since(minutes: dict[int, _Minute], start: float) -> list[_Minute]:
    return [each for minute, each in minutes.items() if minute * _ROW_SECONDS >= start] or list(minutes.values())


def _lacks_first_tokens(table: Table) -> bool:
    """Whether a pod finished requests, with neither its prefill nor a true first token timed."""
    counting = {column[0] for column, rates in table.columns.items() if any(rate > 0 for rate in rates)}
    return Signal.WORK_FINISHED in counting and not counting & {Signal.WORK_PREFILL, Signal.WORK_FIRST_TOKENS}


def _of_one_pod(table: Table, index: int) -> _Minute | None:
    """None if the pod was idle, lacks a series, or its series contradict each other."""

    def per(total: Signal, count: Signal = Signal.WORK_FINISHED) -> float | None:
        amount, requests = table.value(total, index), table.value(count, index)
        return amount / requests if amount is not None and requests else None

    finished = table.value(Signal.WORK_FINISHED, index)
    latency = per(Signal.WORK_LATENCY)
    prompt_tokens = per(Signal.WORK_PROMPT)
    output_tokens = per(Signal.WORK_OUTPUT)
    if not (finished and latency and prompt_tokens and output_tokens):
        return None
    prefill = per(Signal.WORK_PREFILL)
    decode = per(Signal.WORK_DECODE)
    if prefill is None or decode is None:
        # SGLang times no stages, but they lie between the end of the queue, the first token and the last.
        first_token = per(Signal.WORK_FIRST_TOKEN, Signal.WORK_FIRST_TOKENS)
        queue = per(Signal.WORK_QUEUE, Signal.WORK_DEQUEUED)
        if first_token is None or queue is None:
            return None
        prefill, decode = max(0.0, first_token - queue), latency - first_token
    cached_tokens = prompt_tokens * min(1.0, per(Signal.WORK_CACHED, Signal.WORK_LOOKED_UP) or 0)
    # Little's law, which unlike the gauge covers the very requests that were timed.
    mean_running = finished * (prefill + decode)
    running = fit.load_met(mean_running, table.value(Signal.WORK_UNEVENNESS, index))
    try:
        row = Measurement(
            running=running,
            finished_per_second=finished * running / mean_running,
            prompt_tokens=max(1.0, prompt_tokens - cached_tokens),
            # The rates of two counters may differ by rounding, even where every answer is one token.
            output_tokens=max(1.0, output_tokens),
            prefill_seconds=prefill,
            decode_seconds=decode,
            latency_seconds=latency,
        )
    except (ValidationError, ZeroDivisionError):
        return None
    return _Minute(row, finished * RATE_SECONDS, cached_tokens)


def _of_sound_pods(pods: Sequence[_Minute]) -> _Minute:
    """Pods are not rows of their own: their loads differ because their speeds do."""
    token_seconds = [pod.row.running_seconds / pod.row.output_tokens for pod in pods]
    slowest_sound = _SLOW_POD_RATIO * median(token_seconds)
    return _together([pod for pod, seconds in zip(pods, token_seconds, strict=True) if seconds <= slowest_sound])


def _joined(minutes: Iterable[_Minute]) -> list[Measurement]:
    """A row for each minute with enough requests, and for each run of quieter ones."""
    rows = []
    quiet: list[_Minute] = []
    for minute in minutes:
        if minute.requests >= _LEAST_REQUESTS:
            rows.append(minute.row)
            continue
        quiet.append(minute)
        if sum(each.requests for each in quiet) >= _LEAST_REQUESTS:
            rows.append(_together(quiet).row)
            quiet = []
    return rows or [_together(quiet).row]


def _thinned(rows: Sequence[Measurement]) -> tuple[Measurement, ...]:
    by_load = defaultdict(list)
    for row in rows:
        by_load[round(math.log(1 + row.running, _SAME_LOAD_RATIO))].append(row)
    return tuple(_rounded(row) for load in sorted(by_load) for row in by_load[load][-_MOST_ROWS_OF_A_LOAD:])


def _rounded(row: Measurement) -> Measurement:
    return row.model_copy(update={name: rounded(value) for name, value in row})


def rounded(estimated: float) -> float:
    """A workload may be saved for people to read, and an estimate has no more digits that mean anything."""
    return float(f"{estimated:.4g}")


def _together(parts: Sequence[_Minute]) -> _Minute:
    requests = [part.requests for part in parts]
    cached_tokens = fmean([part.cached_tokens for part in parts], requests)
    return _Minute(_mean([part.row for part in parts], requests), sum(requests), cached_tokens)


def _mean(rows: Sequence[Measurement], weights: Sequence[float] | None = None) -> Measurement:
    """What the mean request met."""
    means = {name: fmean([getattr(row, name) for row in rows], weights) for name in Measurement.model_fields}
    means["finished_per_second"] = means["running"] / (means["prefill_seconds"] + means["decode_seconds"])
    for name in ("prompt_tokens", "output_tokens"):
        means[name] = max(1.0, means[name])
    return Measurement(**means)


def _prefill_speed(row: Measurement) -> float:
    """Prompts that share a step each take as long as all, so this is the least that the pod can do in a second."""
    return row.prompt_tokens * max(1.0, row.running) / row.running_seconds


def _kv_cache_tokens(tables: Sequence[Table]) -> int | None:
    """The smallest among the pods that were scraped last."""
    sizes = [sized for table in tables for sized in _kv_sizes(table)]
    latest = max((time for time, _ in sizes), default=0)
    return min((size for time, size in sizes if time >= latest - RATE_SECONDS), default=None)


def _kv_sizes(table: Table) -> Iterator[tuple[float, int]]:
    """Each size that a pod states, with each time that it does."""
    for row, time in enumerate(table.times):
        if tokens := table.value(Signal.WORK_KV_TOKENS, row):
            yield time, int(tokens)
    for labels, values in table.series(Signal.WORK_KV_CACHES):
        block_size, blocks, stated = (int(label) if label.isdecimal() and len(label) < 12 else 0 for label in labels)
        if size := stated or block_size * blocks:
            yield from ((time, size) for time, value in zip(table.times, values, strict=True) if not math.isnan(value))
