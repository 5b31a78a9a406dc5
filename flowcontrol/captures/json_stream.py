"""Reads a large JSON document piece by piece, so that neither its text nor its plain values are ever held whole."""

import functools
import math
from array import array
from collections.abc import Callable, Hashable, Iterator, Mapping
from io import BufferedIOBase
from itertools import chain
from typing import Any, TypeVar, cast

import ijson
from pydantic import ConfigDict, TypeAdapter, ValidationError

from pools.errors import validation_message

_Model = TypeVar("_Model")
_Shared = TypeVar("_Shared", bound=Hashable)

MAX_DEPTH = 64
# The parser makes all of a piece's events at once, and is quickest while they fit the processor's cache.
_PIECE_BYTES = 8192
_LARGEST_PIECE_BYTES = 4 * 1024 * 1024
# What repeats does so soon, and remembering all that does not would cost more than sharing saves.
_MOST_REMEMBERED = 100_000
_LONGEST_SHARED_ROW = 65_536
"""Comparing takes copies."""
_OPENING = frozenset({"start_map", "start_array"})
_CLOSING = frozenset({"end_map", "end_array"})


class Invalid(ValueError):
    """The document is not what was expected. The message says why, and where."""


class Stream:
    """It stands at the start of one value. Each method that reads that value must be run to its end.

    Equal texts and equal rows of numbers are one object, so nothing that it returns may be changed.
    """

    def __init__(self, file: BufferedIOBase) -> None:
        self._events: Iterator[tuple[str, Any]] = chain.from_iterable(_batches(file))
        self._kind, self._scalar = next(self._events)
        self._path: list[str | int] = []
        self._remembered: dict[Hashable, Any] = {}

    def invalid(self, why: str, *inside: str | int) -> Invalid:
        where = ".".join(map(str, (*self._path, *inside))) or "its start"
        return Invalid(f"{why}, at {where}")

    def keys(self) -> Iterator[str]:
        """Steps to each value of an object, which the caller reads or skips."""
        if self._kind != "start_map":
            raise self.invalid("an object is expected")
        for kind, key in self._events:
            if kind == "end_map":
                return
            self._kind, self._scalar = next(self._events)
            self._path.append(key)
            yield key
            self._path.pop()

    def items(self) -> Iterator[int]:
        """Steps through a list. The caller reads each item before it asks for the next."""
        if self._kind != "start_array":
            raise self.invalid("a list is expected")
        for index, event in enumerate(self._events):
            if event[0] == "end_array":
                return
            self._kind, self._scalar = event
            self._path.append(index)
            yield index
            self._path.pop()

    def value(self) -> Any:
        """As plain dicts, lists and scalars."""
        if self._kind in _OPENING:
            return self._container(self._kind, len(self._path))
        return self.shared(self._scalar) if self._kind == "string" else self._scalar

    def _container(self, opening: str, depth: int) -> Any:
        self._check_depth(depth)
        keys = []
        values = []
        for kind, scalar in self._events:
            if kind == "map_key":
                keys.append(scalar)
            elif kind in _CLOSING:
                break
            elif kind in _OPENING:
                values.append(self._container(kind, depth + 1))
            else:
                values.append(self._remembered.setdefault(scalar, scalar) if kind == "string" else scalar)
        return values if opening == "start_array" else dict(zip(keys, values, strict=True))

    def skip(self) -> None:
        depth = int(self._kind in _OPENING)
        while depth:
            kind, _ = next(self._events)
            depth += (kind in _OPENING) - (kind in _CLOSING)
            self._check_depth(depth)

    def _check_depth(self, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise self.invalid(f"it is nested deeper than the limit of {MAX_DEPTH} levels")

    def numbers(self) -> "array[float]":
        """A list of numbers, with NaN for null."""
        if self._kind != "start_array":
            raise self.invalid("a list is expected")
        numbers = array("d")
        for kind, scalar in self._events:
            if kind == "number":
                numbers.append(scalar)
            elif kind == "null":
                numbers.append(math.nan)
            elif kind == "end_array":
                break
            else:
                raise self.invalid("only numbers are expected")
        return numbers if len(numbers) > _LONGEST_SHARED_ROW else self._shared_numbers(numbers)

    def _shared_numbers(self, numbers: "array[float]") -> "array[float]":
        # They are compared as bytes, since NaN equals nothing. The copy has no room to spare for growing.
        content = numbers.tobytes()
        earlier: array[float] = self._remember(hash(content), numbers[:])
        return earlier if earlier.tobytes() == content else numbers

    def shared(self, value: _Shared) -> _Shared:
        """An equal value that was read lately, or else this one."""
        earlier: _Shared = self._remember(value, value)
        return earlier

    def _remember(self, key: Hashable, value: object) -> Any:
        if len(self._remembered) > _MOST_REMEMBERED:
            self._remembered.clear()
        return self._remembered.setdefault(key, value)

    def record(self, model: type[_Model], **readers: Callable[["Stream"], object]) -> _Model:
        """An object as a model or a dataclass. A field that may be large is given a reader of its own."""
        fields = self._fields(readers) if readers else self.value()
        adapter: TypeAdapter[list[_Model]] = _adapter(cast(Hashable, model))
        try:
            return adapter.validate_python([fields])[0]
        except ValidationError as failure:
            first = failure.errors(include_input=False)[0]
            raise self.invalid(validation_message(first), *first["loc"][1:]) from None

    def _fields(self, readers: Mapping[str, Callable[["Stream"], object]]) -> dict[str, object]:
        fields = {}
        for key in self.keys():
            has_reader = key in readers and self._kind != "null"
            fields[key] = readers[key](self) if has_reader else self.value()
        return fields

    def finish(self) -> None:
        """Has the parser check that nothing follows the document."""
        next(self._events, None)


def list_of(read: Callable[[Stream], _Model]) -> Callable[[Stream], list[_Model]]:
    """The reader of a list, from that of its items."""
    return lambda stream: [read(stream) for _ in stream.items()]


def _batches(file: BufferedIOBase) -> Iterator[list[tuple[str, Any]]]:
    """The parser's events for each piece of the file."""
    events = ijson.sendable_list()
    parser = ijson.basic_parse_coro(events, use_float=True)
    size = _PIECE_BYTES
    while piece := file.read(size):
        parser.send(piece)
        # With each piece the parser starts an unfinished text again, so a long one is given larger pieces.
        size = _PIECE_BYTES if events else min(2 * size, _LARGEST_PIECE_BYTES)
        yield events
        events.clear()
    parser.close()
    yield events


@functools.cache
def _adapter(model: Any) -> TypeAdapter[list[Any]]:
    # A dataclass takes a config only from a type around it.
    return TypeAdapter(list[model], config=ConfigDict(allow_inf_nan=False))
