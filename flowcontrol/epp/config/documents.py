"""Reads YAML and JSON text as the EPP does, and says in plain words why a text cannot be read."""

import codecs
import json
import math
import pathlib
from collections.abc import Iterator

import yaml

from flowcontrol.epp.config import builder
from flowcontrol.epp.config.parsed import Document, Fault, LimitExceeded, Path, UnreadableText
from pools.errors import BadInput

__all__ = [
    "MAX_BYTES",
    "Document",
    "LimitExceeded",
    "Path",
    "UnreadableText",
    "decode",
    "read",
    "read_file",
    "read_mapping",
]

MAX_BYTES = 1024 * 1024
"""The most that a ConfigMap can hold."""

BYTE_ORDER_MARK = "\ufeff"


def read_file(path: pathlib.Path) -> str:
    with path.open("rb") as file:
        return decode(file.read(MAX_BYTES + 1))


def read_mapping(path: pathlib.Path, kind: str) -> Document:
    """One of Poolwatch's own files, such as "a workload". Raises BadInput, which names the file."""
    try:
        return parse_mapping(read_file(path), str(path), kind)
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}") from None
    except UnreadableText as error:
        raise BadInput(f"{path}: {error}") from None


def parse_mapping(text: str, path: str, kind: str) -> Document:
    """The same from its text. `path` is what to call it."""
    try:
        written = [each for each in read(text) if each.value is not None or each.faults]
    except UnreadableText as error:
        raise BadInput(f"{path}: {error}") from None
    if len(written) > 1:
        raise BadInput(f"{path} is not {kind}: it holds more than one document; join them, with no --- between")
    document = written[0] if written else Document()
    if document.faults:
        fault = document.faults[0]
        raise BadInput(f"{path} is not {kind}: line {fault.line}: {fault.message}")
    if not isinstance(document.value, dict):
        raise BadInput(f"{path} is not {kind}: it is not a mapping")
    return document


def decode(data: bytes) -> str:
    """The text of a file in UTF-8, or in the UTF-16 or UTF-32 that some editors save."""
    _check_size(len(data))
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise UnreadableText("this is not UTF-8 text; save it as UTF-8", line) from None


def decode_keeping_mark(data: bytes) -> str:
    """The text of a file that will be written back, with its UTF-8 byte order mark."""
    mark = BYTE_ORDER_MARK if data.startswith(codecs.BOM_UTF8) else ""
    return mark + decode(data)


def read(text: str) -> Iterator[Document]:
    """The text's documents. They are read one at a time, because the EPP never looks past the first."""
    _check_size(len(text))
    text = text.removeprefix(BYTE_ORDER_MARK)
    if text.lstrip().startswith("{"):
        yield _read_json(text)
        return
    try:
        yield from builder.build(text)
    except yaml.MarkedYAMLError as error:
        raise _explain(error, text) from None
    except (yaml.YAMLError, UnicodeError) as error:
        reason = str(error).splitlines()[0]
        raise UnreadableText(f"this is not text that YAML allows ({reason})") from None


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise LimitExceeded("this is larger than the limit of 1 MiB")


def _explain(error: yaml.MarkedYAMLError, text: str) -> UnreadableText:
    """Names the common mistakes, whose messages from the parser do not help."""
    mark = error.problem_mark or error.context_mark
    marked_line = mark.line + 1 if mark else None
    if "nesting depth" in str(error.problem):
        return LimitExceeded(builder.TOO_DEEP, marked_line)

    lines = text.split("\n")
    number = min(marked_line or 1, len(lines))
    if template_line := _first_template_line(lines[:number]):
        return UnreadableText(builder.UNRENDERED, template_line)
    line = lines[number - 1]
    if line.startswith("```"):
        return UnreadableText("this is a Markdown fence; keep only what is between the fences", number)
    indent = line.removesuffix(line.lstrip())
    if "\t" in indent:
        return UnreadableText("a tab cannot indent YAML; use spaces", number)
    reason = " ".join(part for part in (error.problem, error.context) if part)
    return UnreadableText(f"invalid YAML: {reason}", number)


def _first_template_line(lines: list[str]) -> int | None:
    for number, line in enumerate(lines, 1):
        if builder.is_template(line):
            return number
    return None


def _read_json(text: str) -> Document:
    if text.lstrip().startswith("{{"):
        raise UnreadableText(builder.UNRENDERED, _first_template_line(text.split("\n")))
    document = _json_as_yaml(text)
    try:
        document.value = json.loads(text, parse_constant=_finite_number, parse_float=_finite_number)
    except json.JSONDecodeError as error:
        raise UnreadableText(f"text that opens with {{ must be JSON: {error.msg}", error.lineno) from None
    except RecursionError:
        raise LimitExceeded(builder.TOO_DEEP) from None
    except ValueError as error:
        raise UnreadableText(f"invalid JSON: {error}") from None
    document.is_json = True
    # In JSON, a plugin's parameters reach the plugin as written, so the strict decoder never sees their keys.
    document.faults = [fault for fault in document.faults if not _is_inside_parameters(fault)]
    return document


def _json_as_yaml(text: str) -> Document:
    """The lines, repeated keys and limits of a JSON text, from reading it as the YAML that nearly all JSON is."""
    try:
        return next(builder.build(text.replace("\t", " ")))
    except LimitExceeded:
        raise
    except (yaml.YAMLError, UnicodeError, UnreadableText):
        return Document()


def _is_inside_parameters(fault: Fault) -> bool:
    return "parameters" in fault.path[:-1]


def _finite_number(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(f"{text} is not a finite number")
    return number
