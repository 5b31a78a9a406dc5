"""Request traces as CSV, also as spreadsheets save them."""

import csv
import json
import math
import re
from pathlib import Path
from typing import NamedTuple

MAX_REQUESTS = 1_000_000
MAX_SECONDS = 86_400
MAX_BYTES = 64 * 1024 * 1024
COLUMNS = ("second", "priority", "service_seconds")

_MOST_TITLE_LINES = 20


class Request(NamedTuple):
    second: float
    priority: int
    service_seconds: float
    size: int = 0


class WorkloadError(ValueError):
    pass


def read(path: Path) -> list[Request]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise WorkloadError("it is larger than the limit of 64 MiB")
        return parse(data.decode(json.detect_encoding(data)))
    except UnicodeDecodeError:
        raise WorkloadError(f"{path}: this is not UTF-8 text; save it as CSV in UTF-8") from None
    except OSError as error:
        raise WorkloadError(f"{path} cannot be read: {error.strerror}") from None
    except (WorkloadError, csv.Error) as error:
        raise WorkloadError(f"{path}: {error}") from None


def parse(text: str) -> list[Request]:
    lines = text.splitlines()
    header_line, delimiter, header = _find_header(lines)
    body = lines[header_line:]
    if len(body) > 2 * MAX_REQUESTS:
        raise WorkloadError(f"it has more than the limit of {MAX_REQUESTS:,} requests")
    places = [header.index(name) for name in COLUMNS]
    rows = [
        (number, row)
        for number, row in enumerate(csv.reader(body, delimiter=delimiter, skipinitialspace=True), header_line + 1)
        if any(cell.strip() for cell in row) and not re.match(r"#(\s|$)", row[0]) and _names(row) != header
    ]
    # A comma is a decimal mark only where it cannot be anything else.
    decimal_comma = delimiter != "," and not any(
        "." in row[place] for _, row in rows for place in places if place < len(row)
    )
    requests = []
    for number, row in rows:
        if len(row) <= max(places) or any(cell.strip() for cell in row[len(header) :]):
            raise WorkloadError(f"line {number} has {len(row)} fields, but the header has {len(header)}")
        second, priority, service = (_number(row[place], decimal_comma, header[place], number) for place in places)
        if not priority.is_integer() or not 0 <= second <= MAX_SECONDS or not 0 <= service <= MAX_SECONDS:
            raise WorkloadError(f"line {number}: the priority must be whole, and times from 0 to {MAX_SECONDS} seconds")
        requests.append(Request(second, int(priority), service))
    if not 0 < len(requests) <= MAX_REQUESTS:
        raise WorkloadError(f"it must have from 1 to {MAX_REQUESTS:,} requests, not {len(requests):,}")
    return sorted(requests)


def _names(row: list[str]) -> list[str]:
    return [re.sub(r"[\s_-]+", "_", cell.strip().lower()) for cell in row]


def _find_header(lines: list[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:_MOST_TITLE_LINES], 1):
        for delimiter in ",;\t|":
            header = _names(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []))
            if all(header.count(name) == 1 for name in COLUMNS):
                return number, delimiter, header
    raise WorkloadError(f"no header names each of the columns {', '.join(COLUMNS)} once")


def _number(cell: str, decimal_comma: bool, column: str, line: int) -> float:
    text = cell.strip().replace("−", "-")
    try:
        value = float(text.replace(",", ".") if decimal_comma else text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise WorkloadError(f"line {line}: the {column} {cell[:40]!r} is not a plain number such as 1.5")
    return value
