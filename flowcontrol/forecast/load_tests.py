"""Measurements from the results of `vllm bench serve`, GuideLLM and inference-perf."""

import json
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Annotated, NamedTuple

from pydantic import Field, TypeAdapter, ValidationError

from flowcontrol.forecast.limits import WorkloadError
from flowcontrol.forecast.measurements import MAX_MEASUREMENTS, Measurement
from pools.errors import validation_message

_MOST_FAILED_SHARE = 0.05
"""Failed requests load the engine too, but are in none of the means."""
_MILLISECOND = 0.001
_NOT_BLANK = re.compile(r"\S")
_AFTER_ONE_LINE = re.compile(r"[^\n]*\n\s*\{")
_NUMBER: TypeAdapter[float] = TypeAdapter(Annotated[float, Field(strict=True, ge=0, allow_inf_nan=False)])
_GIVE_STAGES = "give the stage_N_lifecycle_metrics.json files instead"


class _FailedRun(WorkloadError):
    """The top of a sweep may well overload the server, which does not spoil the lighter runs."""


class _Run(NamedTuple):
    """One load, as a tool reports it."""

    read: Callable[[object], Measurement]
    figures: object


def is_json(text: str) -> bool:
    """Also with a Markdown fence or a comment above it, which is then refused as that and not as a CSV."""
    return text.lstrip().startswith(("{", "[")) or bool(_AFTER_ONE_LINE.match(text))


def parse(text: str) -> list[Measurement]:
    """A row for each run of one or more reports. Runs that failed are left out, unless all did."""
    runs = list(islice((run for report in _reports(text) for run in _runs(report)), MAX_MEASUREMENTS + 1))
    if not runs:
        raise WorkloadError("it holds no runs of a load test")
    if len(runs) > MAX_MEASUREMENTS:
        raise WorkloadError(f"it has more than the limit of {MAX_MEASUREMENTS:,} runs")
    rows, failures = [], []
    for number, run in enumerate(runs, 1):
        place = f"run {number}: " if len(runs) > 1 else ""
        try:
            rows.append(run.read(run.figures))
        except _FailedRun as error:
            failures.append(f"{place}{error}")
        except WorkloadError as error:
            raise WorkloadError(f"{place}{error}") from None
    if not rows:
        raise WorkloadError(failures[0] if len(runs) == 1 else f"none of its {len(runs)} runs is usable; {failures[0]}")
    return rows


def _reports(text: str) -> Iterator[object]:
    """Reports follow one another after vLLM's --append-result, and where files were joined."""
    decoder = json.JSONDecoder()
    end = 0
    while start := _NOT_BLANK.search(text, end):
        try:
            value, end = decoder.raw_decode(text, start.start())
        except RecursionError:
            raise WorkloadError("this JSON is nested too deeply") from None
        except json.JSONDecodeError as error:
            raise WorkloadError(f"this is not valid JSON: {error}") from None
        except ValueError:
            raise WorkloadError("this JSON has a number with too many digits") from None
        yield from value if isinstance(value, list) else [value]


def _runs(report: object) -> Iterator[_Run]:
    match report:
        case {"completed": _, "total_input_tokens": _}:
            yield _Run(_vllm, report)
        case {"benchmarks": [*benchmarks]} if benchmarks:
            yield from (_Run(_guidellm, benchmark) for benchmark in benchmarks)
        case {"benchmarks": []}:
            raise WorkloadError("this report of GuideLLM holds no benchmarks")
        case {"load_summary": {"requested_rate": _}}:
            yield _Run(_inference_perf, report)
        case {"load_summary": _}:
            # Even the summary of a single stage, since nothing in it says how many there were.
            raise WorkloadError(f"this summary of inference-perf may mix several loads; {_GIVE_STAGES}")
        case {"start_time": _, "request": _}:
            raise WorkloadError(f"this is inference-perf's report of single requests; {_GIVE_STAGES}")
        case _:
            raise WorkloadError(
                "this JSON is of an unknown kind; give the result of vllm bench serve --save-result, "
                "GuideLLM's benchmarks.json, or inference-perf's stage_N_lifecycle_metrics.json"
            )


def _vllm(run: object) -> Measurement:
    if _find(run, "ramp_up_strategy"):
        raise WorkloadError("a ramp-up mixes several loads; test each load by itself, without --ramp-up-strategy")
    completed = _number(run, "completed")
    # Older versions do not count the failures.
    failed = _number(run, "num_prompts") - completed if _find(run, "failed") is None else _number(run, "failed")
    _check_failures(completed, failed)
    first_token = _first_token(run, "mean_ttft_ms", "keep ttft in --percentile-metrics") * _MILLISECOND
    output_tokens = _number(run, "total_output_tokens") / completed
    if _find(run, "mean_e2el_ms") is None:
        # It is saved only on request. The time between chunks would not do, since a chunk may hold several tokens.
        latency = first_token + _number(run, "mean_tpot_ms") * _MILLISECOND * (output_tokens - 1)
    else:
        latency = _number(run, "mean_e2el_ms") * _MILLISECOND
    return _row(
        rate=_number(run, "request_throughput"),
        prompt_tokens=_number(run, "total_input_tokens") / completed,
        output_tokens=output_tokens,
        first_token=first_token,
        latency=latency,
    )


def _guidellm(run: object) -> Measurement:
    # Its "incomplete" requests did not fail: the end of the run cut them off. Before 0.4, the totals lay a level up.
    _check_failures(
        _number(run, "metrics.request_totals.successful", "request_totals.successful"),
        _number(run, "metrics.request_totals.errored", "request_totals.errored"),
    )
    first_token_ms = _first_token(run, "metrics.time_to_first_token_ms.successful.mean", "leave streaming on")
    return _row(
        rate=_number(run, "metrics.requests_per_second.successful.mean"),
        prompt_tokens=_number(run, "metrics.prompt_token_count.successful.mean"),
        output_tokens=_number(run, "metrics.output_token_count.successful.mean"),
        first_token=first_token_ms * _MILLISECOND,
        latency=_number(run, "metrics.request_latency.successful.mean"),
    )


def _inference_perf(run: object) -> Measurement:
    _check_failures(_number(run, "successes.count"), _number(run, "failures.count"))
    return _row(
        rate=_number(run, "successes.throughput.requests_per_sec"),
        # The server's counts are exact. Older versions have only the lengths by their own tokenizer.
        prompt_tokens=_number(run, "successes.prompt_tokens.mean", "successes.prompt_len.mean"),
        output_tokens=_number(run, "successes.output_tokens.mean", "successes.output_len.mean"),
        first_token=_first_token(run, "successes.latency.time_to_first_token.mean", "set api.streaming to true"),
        latency=_number(run, "successes.latency.request_latency.mean"),
    )


def _check_failures(succeeded: float, failed: float) -> None:
    total = succeeded + failed
    if not succeeded:
        raise _FailedRun("no request succeeded")
    if failed > _MOST_FAILED_SHARE * total:
        raise _FailedRun(f"{failed:,.0f} of {total:,.0f} requests failed, which is over {_MOST_FAILED_SHARE:.0%}")


def _first_token(run: object, path: str, remedy: str) -> float:
    """Without streaming, some tools write no time and others write 0."""
    if _find(run, path) is None or not (time := _number(run, path)):
        raise WorkloadError(f"it has no times to the first token ({path}), which need streamed answers; {remedy}")
    return time


def _row(*, rate: float, prompt_tokens: float, output_tokens: float, first_token: float, latency: float) -> Measurement:
    if latency < first_token:
        raise WorkloadError(f"the latency of {latency:g} s is less than the {first_token:g} s to the first token")
    try:
        return Measurement(
            running=rate * latency,
            finished_per_second=rate,
            prompt_tokens=prompt_tokens,
            output_tokens=output_tokens,
            # A caller cannot tell the prefill from the network's delay or a wait for a slot.
            prefill_seconds=first_token,
            decode_seconds=latency - first_token,
            latency_seconds=latency,
        )
    except ValidationError as failure:
        error = failure.errors()[0]
        raise WorkloadError(": ".join([*map(str, error["loc"]), validation_message(error)])) from None


def _number(run: object, *paths: str) -> float:
    """The number at the first of the paths that the run has."""
    for path in paths:
        if (value := _find(run, path)) is not None:
            try:
                return _NUMBER.validate_python(value)
            except ValidationError as failure:
                raise WorkloadError(f"{path}: {validation_message(failure.errors()[0])}") from None
    raise WorkloadError(f"{paths[0]} is missing")


def _find(value: object, path: str) -> object:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value
