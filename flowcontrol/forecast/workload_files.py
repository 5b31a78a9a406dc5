"""A workload as a file, with the files that it names."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from flowcontrol.epp.config import documents
from flowcontrol.forecast import clients, load_tests, measurements, tables, trace
from flowcontrol.forecast.limits import WorkloadError
from flowcontrol.forecast.measurements import MAX_MEASUREMENTS, Measurement
from flowcontrol.forecast.workload import Workload
from pools.errors import BadInput, validation_message

MOST_ENGINE_MEBIBYTES = 64
"""A load test may keep every request."""

_NO_WRAPPING = 10_000


def read(path: Path) -> Workload:
    """Reads a workload file, and the files that it names. Raises WorkloadError."""
    try:
        document = documents.read_mapping(path, "a workload")
    except BadInput as error:
        raise WorkloadError(error) from None
    fields = _fields(document, str(path))
    if "engine" in fields:
        fields["engine"] = _engine_rows(fields["engine"], lambda name: _read_engine(path.parent, name))
    if isinstance(fields.get("clients"), str):
        fields["clients"] = clients.read(path.parent / fields["clients"])
    if "trace" in fields:
        fields["trace"] = trace.read(path.parent / str(fields["trace"]), is_timed=not fields.get("engine"))
    return _validated(fields, document, str(path))


def parse(text: str, trace_text: str | None = None) -> Workload:
    """A workload that comes alone, and so holds the text of a file where it would name one. Raises WorkloadError."""
    try:
        document = documents.parse_mapping(text, "workload", "a workload")
    except BadInput as error:
        raise WorkloadError(error) from None
    fields = _fields(document, "workload") | ({"trace": trace_text} if trace_text else {})
    if "engine" in fields:
        fields["engine"] = _engine_rows(fields["engine"], lambda written: _inline("engine", written, parse_engine))
    if isinstance(fields.get("clients"), str):
        fields["clients"] = _inline("clients", fields["clients"], clients.parse)
    if "trace" in fields:
        fields["trace"] = _inline(
            "trace", str(fields["trace"]), partial(trace.parse, is_timed=not fields.get("engine"))
        )
    return _validated(fields, document, "workload")


def _fields(document: documents.Document, name: str) -> dict[str, Any]:
    fields = {key: value for key, value in document.value.items() if value is not None}
    for key in ("engine", "clients"):
        if not isinstance(fields.get(key, []), str | list) or fields.get(key) == "":
            raise WorkloadError(f"{name}: line {document.line((key,))}: {key}: give a file, or a list of its rows")
    return fields


def _validated(fields: dict[str, Any], document: documents.Document, name: str) -> Workload:
    try:
        return Workload.model_validate(fields)
    except ValidationError as failure:
        raise WorkloadError(f"{name}: {_first_error(failure, document)}") from None


def _inline(key: str, text: str, parse_rows: Callable[[str], Sequence[object]]) -> Sequence[object]:
    if "\n" not in text and not load_tests.is_json(text):
        raise WorkloadError(f"workload: {key}: the server reads no files, so give the file's text in place of its name")
    try:
        return parse_rows(text)
    except (ValueError, csv.Error) as error:
        raise WorkloadError(f"workload: {key}: {error}") from None


def parse_engine(text: str) -> list[Measurement]:
    """The rows of a load test's JSON, or of a CSV text."""
    return load_tests.parse(text) if load_tests.is_json(text) else measurements.parse(text)


def _engine_rows(written: str | list[object], rows_of: Callable[[str], Iterable[object]]) -> list[object]:
    """Each entry is a row, or a text that stands for some."""
    entries = [written] if isinstance(written, str) else written
    found = chain.from_iterable(rows_of(entry) if isinstance(entry, str) else [entry] for entry in entries)
    # One too many is enough for the workload to say so.
    return list(islice(found, MAX_MEASUREMENTS + 1))


def _read_engine(folder: Path, name: str) -> Iterator[Measurement]:
    for path in _named_files(folder, name):
        yield from tables.read(path, parse_engine, MOST_ENGINE_MEBIBYTES)


def _named_files(folder: Path, name: str) -> list[Path]:
    """The file, the JSON files of a folder, or those that a pattern matches. If there are none, reading says so."""
    path = folder / name
    if path.is_dir():
        return sorted(path.glob("*.json")) or [path]
    return (
        [path] if path.exists() or not path.name else sorted(path.parent.glob(path.name.replace("**", "*"))) or [path]
    )


def as_text(workload: Workload) -> str:
    """A file from which `read` gives the same workload, but for its trace."""
    fields = workload.model_dump(mode="json", exclude={"trace"}, exclude_unset=True, exclude_none=True)
    # What is said of the whole pool reads best before the long lists.
    fields = dict(sorted(fields.items(), key=lambda item: isinstance(item[1], list)))
    # With no list, the whole would be written in braces, and so be taken for JSON.
    in_braces = None if any(isinstance(value, list) for value in fields.values()) else False
    return yaml.safe_dump(fields, sort_keys=False, default_flow_style=in_braces, width=_NO_WRAPPING)


def _first_error(failure: ValidationError, document: documents.Document) -> str:
    error = failure.errors()[0]
    parts = []
    if line := document.line(error["loc"]):
        parts.append(f"line {line}")
    if field := ".".join(map(str, error["loc"])):
        parts.append(field)
    parts.append(validation_message(error))
    return ": ".join(parts)
