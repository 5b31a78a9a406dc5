"""The CSV files of a workload, also as spreadsheets save them."""

import csv
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from flowcontrol.epp.config.documents import BYTE_ORDER_MARK
from flowcontrol.forecast.limits import WorkloadError
from pools.errors import validation_message

_Parsed = TypeVar("_Parsed")
_Record = TypeVar("_Record", bound=BaseModel)

_MEBIBYTE = 1024 * 1024
_MOST_TITLE_LINES = 20
"""A spreadsheet may put a title and notes above the header."""
_QUICKLY_READ_LINES = 20_000
_MOST_COLUMNS_NAMED = 10
_DELIMITERS = ",;\t|"
_COMMENT = re.compile(r"#(\s|$)")
"""A bare # is not enough: a spreadsheet's #N/A is an error to report."""
_BETWEEN_WORDS = re.compile(r"[\s_-]+|(?<=[a-z])(?=[A-Z])")
_BLANKS = f' "{_DELIMITERS}'
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True, slots=True)
class Layout:
    """The columns of one kind of file. They may come in any order."""

    required: Sequence[str]
    most_rows: int
    row_noun: str = "rows"
    optional: Sequence[str] = ()
    ignores_others: bool = False
    """Otherwise an unknown column is refused, since its author expects it to count."""
    other_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """What other programs call a column."""
    texts: Sequence[str] = ()
    """The columns that hold names. All others hold numbers."""
    counts: Sequence[str] = ()
    """The columns in which 1.024 is more likely a thousand than one."""
    groups: Sequence[str] = ()
    """The columns that may hold only so many different values."""


class CsvRow(NamedTuple):
    line: int
    numbers: dict[str, float]
    texts: dict[str, str]


@dataclass(frozen=True, slots=True)
class _Header:
    line: int
    delimiter: str
    names: list[str]
    numbers: dict[str, int]
    """The index in a row of each column of numbers."""
    texts: dict[str, int]
    unnamed: Sequence[int]
    """The places that must stay empty."""


class _Line(NamedTuple):
    number: int
    cells: list[str]


def read(path: Path, parse: Callable[[str], _Parsed], most_mebibytes: int) -> _Parsed:
    """Parses a file. Raises a WorkloadError that names the file."""
    try:
        with path.open("rb") as file:
            data = file.read(most_mebibytes * _MEBIBYTE + 1)
    except OSError as error:
        raise WorkloadError(f"{path} cannot be read: {error.strerror}") from None
    if len(data) > most_mebibytes * _MEBIBYTE:
        raise WorkloadError(f"{path}: it is larger than the limit of {most_mebibytes} MiB")
    return parsed(str(path), data, parse)


def parsed(name: str, data: bytes, parse: Callable[[str], _Parsed]) -> _Parsed:
    """The same for a file's bytes."""
    try:
        return parse(data.decode(json.detect_encoding(data)))
    except UnicodeDecodeError:
        raise WorkloadError(f"{name}: this is not UTF-8 text; save it in UTF-8") from None
    except (ValueError, csv.Error) as error:
        raise WorkloadError(f"{name}: {error}") from None


def rows(
    text: str, layout: Layout, check_first: Callable[[Iterator[CsvRow]], object] = lambda _: None
) -> Iterator[CsvRow]:
    """A text's rows, one at a time, since a long file's cells would take many times its size.

    `check_first` gets a few telling rows beforehand, so that a long file need not be read to its end to be refused.
    """
    lines = _lines(text, layout)
    header = _find_header(lines, layout)
    _check_length(lines, header, layout)
    decimal_comma = _has_decimal_commas(_body(lines, header), header)
    if len(lines) > _QUICKLY_READ_LINES:
        check_first(_row(line, header, layout, decimal_comma) for line in _telling_lines(lines, header, layout))
    is_empty = True
    for line in _body(lines, header):
        is_empty = False
        yield _row(line, header, layout, decimal_comma)
    if is_empty:
        raise WorkloadError(f"it must have from 1 to {layout.most_rows:,} {layout.row_noun}, not 0")


def records(text: str, layout: Layout, model: type[_Record]) -> list[_Record]:
    """Each row as a model whose fields are the columns."""
    found = []
    for row in rows(text, layout):
        try:
            found.append(model.model_validate(row.numbers | row.texts))
        except ValidationError as failure:
            error = failure.errors()[0]
            parts = [f"line {row.line}", *map(str, error["loc"]), validation_message(error)]
            raise WorkloadError(": ".join(parts)) from None
    return found


def _lines(text: str, layout: Layout) -> list[str]:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Some programs write a blank line after every row.
    if text.count("\n") > 2 * (_MOST_TITLE_LINES + layout.most_rows):
        raise _too_long(layout)
    return text.split("\n")


def _check_length(lines: list[str], header: _Header, layout: Layout) -> None:
    """Refuses a file that is too long. It goes by lines and not by their cells, so that this takes no time."""
    if len(lines) <= layout.most_rows:
        return
    heading = lines[header.line - 1]
    filled = (line for line in islice(lines, header.line, None) if line.strip(_BLANKS) and line != heading)
    data = (line for line in filled if line[0] != "#" or not _COMMENT.match(line))
    if next(islice(data, layout.most_rows, None), None):
        raise _too_long(layout)


def _too_long(layout: Layout) -> WorkloadError:
    return WorkloadError(f"it has more than the limit of {layout.most_rows:,} {layout.row_noun}")


def _find_header(lines: list[str], layout: Layout) -> _Header:
    fewest_missing = list(layout.required)
    for number, line in enumerate(lines[:_MOST_TITLE_LINES], 1):
        for delimiter in _DELIMITERS:
            names = _as_names(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []))
            columns = _as_columns(names, layout)
            missing = [column for column in layout.required if columns.count(column) != 1]
            if not missing:
                return _header(number, delimiter, names, layout)
            fewest_missing = min(fewest_missing, missing, key=len)
    hint = f"; look at {', '.join(fewest_missing)}" if len(fewest_missing) < len(layout.required) else ""
    raise WorkloadError(f"no header names each of the columns {', '.join(layout.required)} once{hint}")


def _header(line: int, delimiter: str, names: list[str], layout: Layout) -> _Header:
    numbers: dict[str, int] = {}
    texts: dict[str, int] = {}
    known = (*layout.required, *layout.optional)
    columns = _as_columns(names, layout)
    for column in known:
        if columns.count(column) > 1:
            spellings = [name for name, each in zip(names, columns, strict=True) if each == column]
            raise WorkloadError(f"line {line} names the column {column} twice, as {spellings[0]} and {spellings[1]}")
        if column in columns:
            places = texts if column in layout.texts else numbers
            places[column] = columns.index(column)
    if layout.ignores_others:
        return _Header(line, delimiter, names, numbers, texts, unnamed=())
    if unknown := [repr(column[:40]) for column in columns if column and column not in known]:
        named = ", ".join(unknown[:_MOST_COLUMNS_NAMED])
        raise WorkloadError(f"line {line}: remove or rename {named}; the columns that are read are {', '.join(known)}")
    # A first column with no name is a data frame's index.
    unnamed = [place for place, name in enumerate(names) if place and not name]
    return _Header(line, delimiter, names, numbers, texts, unnamed)


def _as_columns(names: list[str], layout: Layout) -> list[str]:
    by_other_name = {name: column for column, others in layout.other_names.items() for name in others}
    return [by_other_name.get(name, name) for name in names]


def _as_names(cells: list[str]) -> list[str]:
    """Spells "Service seconds" and "ServiceSeconds" as service_seconds. Joined files may each have their mark."""
    return [_BETWEEN_WORDS.sub("_", cell.lstrip(BYTE_ORDER_MARK).strip()).lower() for cell in cells]


def _body(lines: list[str], header: _Header) -> Iterator[_Line]:
    """Leaves out blank lines, comments, and the header where joined files repeat it."""
    # Only a quote that is never closed reads on into the line that is added.
    reader = csv.reader(
        chain(islice(lines, header.line, None), [""]), delimiter=header.delimiter, skipinitialspace=True
    )
    last_line = header.line
    for cells in reader:
        number, last_line = last_line + 1, header.line + reader.line_num
        if number <= len(lines) < last_line:
            raise WorkloadError(f"line {number} opens a quote that is never closed")
        if _is_data(cells, header):
            yield _Line(number, cells)


def _telling_lines(lines: list[str], header: _Header, layout: Layout) -> Iterator[_Line]:
    """The first line of each group, and then the last line of all."""
    places = [place for column, place in (header.numbers | header.texts).items() if column in layout.groups]
    if not places:
        return
    group_of = itemgetter(*places)
    least_cells = max(places) + 1
    seen = set()
    last = None
    reader = csv.reader(islice(lines, header.line, None), delimiter=header.delimiter, skipinitialspace=True)
    for cells in reader:
        if len(cells) < least_cells:
            continue
        last = reader.line_num, cells
        if group_of(cells) not in seen and _is_data(cells, header):
            seen.add(group_of(cells))
            yield _Line(header.line + reader.line_num, cells)
    if last and _is_data(last[1], header):
        yield _Line(header.line + last[0], last[1])


def _is_data(cells: list[str], header: _Header) -> bool:
    return not (_are_blank(cells) or _COMMENT.match(cells[0]) or _is_header(cells, header))


def _is_header(cells: list[str], header: _Header) -> bool:
    """A look at one cell spares most rows the whole comparison."""
    place = next(iter(header.numbers.values()))
    return len(cells) > place and not cells[place][:1].isdigit() and _as_names(cells) == header.names


def _are_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip()


def _has_decimal_commas(body: Iterable[_Line], header: _Header) -> bool:
    """A comma is a decimal mark only where it cannot be anything else."""
    if header.delimiter == ",":
        return False
    for line in body:
        for place in header.numbers.values():
            if place < len(line.cells) and "." in line.cells[place]:
                return False
    return True


def _row(line: _Line, header: _Header, layout: Layout, decimal_comma: bool) -> CsvRow:
    number, cells = line
    lacks_cells = len(cells) <= max((*header.numbers.values(), *header.texts.values()))
    extra_cells = cells[len(header.names) :]
    if lacks_cells or not _are_blank(extra_cells):
        raise WorkloadError(f"line {number} has {len(cells)} fields, but the header has {len(header.names)}")
    for place in header.unnamed:
        if place < len(cells) and cells[place].strip():
            raise WorkloadError(f"line {number} has a value in column {place + 1}, which has no name")
    numbers = {}
    for column, place in header.numbers.items():
        cell = cells[place].strip()
        if column in layout.counts and _may_be_thousands(cell, header):
            raise WorkloadError(
                f"line {number}: the {column} {cell!r} can be read in two ways; "
                "write it with no mark between thousands, and with at most two decimals"
            )
        if cell or column in layout.required:
            numbers[column] = _number(cell, decimal_comma, column, number)
    return CsvRow(number, numbers, {column: cells[place].strip() for column, place in header.texts.items()})


def _may_be_thousands(cell: str, header: _Header) -> bool:
    """Whether a cell such as 1.024 is ambiguous. Where commas part the fields, a point is a decimal mark."""
    return bool(_MAYBE_THOUSANDS.fullmatch(cell)) and not (header.delimiter == "," and "." in cell)


def _number(cell: str, decimal_comma: bool, column: str, line: int) -> float:
    text = cell.replace("−", "-")
    if decimal_comma:
        text = text.replace(",", ".")
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        hint = "; a comma is a decimal mark only if no number in the file has a point" if "," in text else ""
        raise WorkloadError(f"line {line}: the {column} {cell[:40]!r} is not a plain number such as 1.5{hint}")
    return value
