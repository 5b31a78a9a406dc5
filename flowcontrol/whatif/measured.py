"""Measurements for a batching engine, taken from the history of a pool's own model servers."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median

from pydantic import ValidationError

from flowcontrol import words
from flowcontrol.forecast import fit
from flowcontrol.forecast.fit import CannotFit
from flowcontrol.forecast.measurements import MAX_MEASUREMENTS, Measurement
from flowcontrol.prometheus import signals
from flowcontrol.prometheus.names import Signal, TableName
from flowcontrol.prometheus.promql import RATE_SECONDS
from flowcontrol.prometheus.window import EMPTY, Table, Window
from pools.facts import PoolFacts

LONGEST_SECONDS = 3 * 3600
"""The history to read for a fit. It is longer than that for the traffic, so as to hold more loads."""

_ROW_SECONDS = signals.WORK.every_seconds
_LEAST_ROWS = 4
"""Neighbouring rows overlap, so fewer than this are hardly two measurements."""
_LEAST_REQUESTS = 30
"""Behind one row. Fewer give means that are mostly chance."""
_STEADY_RATIO = 1.25
"""A row whose rate is further than this from the next or the last mixes two loads, and would hide the slowing."""
_SLOW_POD_RATIO = 1.5
"""A pod whose tokens take this much longer than its peers' is faulty. Its load follows from its slowness."""


@dataclass(frozen=True, slots=True)
class Measured:
    """Rows that support a fit, and the size of the requests of late."""

    rows: tuple[Measurement, ...]
    prompt_tokens: float
    output_tokens: float


def from_history(facts: PoolFacts, window: Window, recent_from: float) -> Measured:
    """The pods' measurements, with the sizes of requests since `recent_from` if there are any. Raises CannotFit."""
    if TableName.WORK in window.unread:
        raise CannotFit(signals.unreadable([TableName.WORK], window.unread[TableName.WORK]))
    if facts.has_prefill_pods:
        raise CannotFit("the pool prefills and decodes on separate pods")
    targets = window.namespaces.get(facts.namespace, {})
    tables = [targets.get(pod.name, {}).get(TableName.WORK, EMPTY) for pod in facts.pods or ()]
    by_minute = _pods_by_minute(tables)
    if not by_minute and any(map(_lacks_first_tokens, tables)):
        raise CannotFit("SGLang times the first token only of streamed answers, and these pods report none as streamed")
    if not by_minute:
        raise CannotFit("Prometheus has no timings of requests from vLLM or SGLang on the pool's pods")

    pooled = {minute: _pooled(pods) for minute, pods in sorted(by_minute.items()) if _has_enough_requests(pods)}
    rows = [row for minute, row in pooled.items() if _is_steady(minute, pooled)][-MAX_MEASUREMENTS:]
    if len(rows) < _LEAST_ROWS:
        raise CannotFit(f"the history has fewer than {_LEAST_ROWS} minutes of steady traffic")
    error = fit.fit(rows).error
    if error > fit.POOR_FIT_ERROR:
        raise CannotFit(f"the load does not explain the pods' speed: a fit misses it by {words.share(error)}")

    recent = [row for minute, row in pooled.items() if minute * _ROW_SECONDS >= recent_from] or rows
    usual = _mean(recent)
    return Measured(tuple(rows), usual.prompt_tokens, usual.output_tokens)


def _pods_by_minute(tables: Sequence[Table]) -> dict[int, list[Measurement]]:
    found = defaultdict(list)
    for table in tables:
        for index, time in enumerate(table.times):
            if row := _of_one_pod(table, index):
                found[math.ceil(time / _ROW_SECONDS)].append(row)
    return found


def _lacks_first_tokens(table: Table) -> bool:
    """Whether a pod finished requests, with neither its prefill nor a true first token timed."""
    counting = {column[0] for column, rates in table.columns.items() if any(rate > 0 for rate in rates)}
    return Signal.WORK_FINISHED in counting and not counting & {Signal.WORK_PREFILL, Signal.WORK_FIRST_TOKENS}


def _of_one_pod(table: Table, index: int) -> Measurement | None:
    """One pod's row. None if it was idle, lacks a series, or its series contradict each other."""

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
    try:
        return Measurement(
            # Little's law, which unlike the gauge covers the very requests that were timed.
            running=finished * (prefill + decode),
            finished_per_second=finished,
            prompt_tokens=prompt_tokens,
            output_tokens=output_tokens,
            prefill_seconds=prefill,
            decode_seconds=decode,
            latency_seconds=latency,
        )
    except ValidationError:
        return None


def _has_enough_requests(pods: Sequence[Measurement]) -> bool:
    return sum(pod.finished_per_second for pod in pods) * RATE_SECONDS >= _LEAST_REQUESTS


def _pooled(pods: Sequence[Measurement]) -> Measurement:
    """The mean of the sound pods. Pods are not rows of their own: their loads differ because their speeds do."""
    token_seconds = [pod.running_seconds / pod.output_tokens for pod in pods]
    slowest_sound = _SLOW_POD_RATIO * median(token_seconds)
    return _mean([pod for pod, seconds in zip(pods, token_seconds, strict=True) if seconds <= slowest_sound])


def _mean(rows: Sequence[Measurement]) -> Measurement:
    rates = [row.finished_per_second for row in rows]
    return Measurement(
        running=fmean(row.running for row in rows),
        finished_per_second=fmean(rates),
        prompt_tokens=max(1.0, fmean([row.prompt_tokens for row in rows], rates)),
        output_tokens=max(1.0, fmean([row.output_tokens for row in rows], rates)),
        prefill_seconds=fmean([row.prefill_seconds for row in rows], rates),
        decode_seconds=fmean([row.decode_seconds for row in rows], rates),
        latency_seconds=fmean([row.latency_seconds for row in rows], rates),
    )


def _is_steady(minute: int, rows: Mapping[int, Measurement]) -> bool:
    """The first row of a stretch is not: it may reach back to before the traffic began."""
    if minute - 1 not in rows:
        return False
    rate = rows[minute].finished_per_second
    neighbours = [rows[each].finished_per_second for each in (minute - 1, minute + 1) if each in rows]
    return all(rate / _STEADY_RATIO <= other <= rate * _STEADY_RATIO for other in neighbours)
