"""Requests, and traces of them as CSV."""

import csv
import io
import sys
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from flowcontrol.forecast import tables
from flowcontrol.forecast.limits import MAX_REQUESTS, MAX_SECONDS, MAX_TENANT_LENGTH, MAX_TOKENS, check_variety
from flowcontrol.forecast.limits import WorkloadError as WorkloadError

_MOST_MEBIBYTES = 64
_TOKEN_COLUMNS = ("prompt_tokens", "output_tokens")
# No "timestamp": its unit and its origin differ from one program to the next.
_OTHER_NAMES = {
    "second": ("seconds", "arrival_seconds", "arrived_at"),
    "tenant": ("tenant_id", "fairness_id"),
    "prompt_tokens": (
        *("input_tokens", "context_tokens", "request_tokens", "num_prompt_tokens", "num_prefill_tokens"),
        *("input_length", "input_len", "prompt_length", "prompt_len", "isl"),
    ),
    "output_tokens": (
        *("completion_tokens", "generated_tokens", "generation_tokens", "response_tokens", "num_decode_tokens"),
        *("num_output_tokens", "output_length", "output_len", "osl"),
    ),
}


class Request(NamedTuple):
    """One request of a workload. Requests sort by the second at which they arrive."""

    second: float
    priority: int
    service_seconds: float
    """For how long it holds a fixed slot. A batching engine goes by its tokens instead."""
    size: int = 0
    """In bytes, which count against the queues' limits."""
    tenant: str = ""
    prompt_tokens: int = 0
    """0 if not known."""
    output_tokens: int = 0
    """0 if not known."""
    is_awaited: bool = False
    """Its caller sends the next request only when this one has an outcome."""
    cached_tokens: int = 0
    """The part of the prompt that is found in the prefix cache."""
    attempt: int = 0
    """How often its caller has sent it before."""


def read(path: Path, *, is_timed: bool = True) -> list[Request]:
    return tables.read(path, partial(parse, is_timed=is_timed), _MOST_MEBIBYTES)


def parse(text: str, *, is_timed: bool = True) -> list[Request]:
    """The requests of a CSV text, in order of arrival. Only a timed trace has service times."""
    layout = tables.Layout(
        required=("second", "priority", "service_seconds") if is_timed else ("second", "priority"),
        optional=("tenant", *_TOKEN_COLUMNS) if is_timed else ("tenant", *_TOKEN_COLUMNS, "service_seconds"),
        other_names=_OTHER_NAMES,
        texts=("tenant",),
        counts=_TOKEN_COLUMNS,
        groups=("priority", "tenant"),
        most_rows=MAX_REQUESTS,
        row_noun="requests",
    )
    return sorted(_requests(tables.rows(text, layout, check_first=_requests)))


def as_text(requests: Iterable[Request]) -> str:
    """A CSV text that `parse` reads back. A count that is not known stays empty."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["second", "priority", "service_seconds", "tenant", *_TOKEN_COLUMNS])
    for each in requests:
        tokens = each.prompt_tokens or "", each.output_tokens or ""
        writer.writerow([each.second, each.priority, each.service_seconds, each.tenant, *tokens])
    return text.getvalue()


def _requests(rows: Iterable[tables.CsvRow]) -> list[Request]:
    requests = []
    priorities: set[int] = set()
    tenants: set[str] = set()
    for row in rows:
        request = _request(row)
        requests.append(request)
        priorities.add(request.priority)
        tenants.add(request.tenant)
        try:
            check_variety(priorities, tenants)
        except WorkloadError as error:
            raise WorkloadError(f"line {row.line}: {error}") from None
    return requests


def _request(row: tables.CsvRow) -> Request:
    second = row.numbers["second"]
    priority = row.numbers["priority"]
    service_seconds = row.numbers.get("service_seconds", 0.0)
    if not priority.is_integer():
        raise WorkloadError(f"line {row.line}: the priority {priority:g} is not a whole number")
    for column, seconds in (("second", second), ("service_seconds", service_seconds)):
        if not 0 <= seconds <= MAX_SECONDS:
            raise WorkloadError(f"line {row.line}: the {column} {seconds:.12g} is not from 0 to {MAX_SECONDS} seconds")
    tenant = sys.intern(row.texts.get("tenant", ""))
    if len(tenant) > MAX_TENANT_LENGTH:
        raise WorkloadError(f"line {row.line}: the tenant is longer than {MAX_TENANT_LENGTH} characters")
    prompt_tokens = _tokens(row, "prompt_tokens")
    output_tokens = _tokens(row, "output_tokens")
    return Request(second, int(priority), service_seconds, 0, tenant, prompt_tokens, output_tokens)


def _tokens(row: tables.CsvRow, column: str) -> int:
    if column not in row.numbers:
        return 0
    tokens = row.numbers[column]
    if not 0 <= tokens <= MAX_TOKENS:
        raise WorkloadError(f"line {row.line}: {column} must be from 0 to {MAX_TOKENS:,}")
    # Even an empty answer takes a step, and 0 would mean that the count is not known.
    return max(1, round(tokens))
