"""A window as JSON, in a capture or in the record."""

import io
import math
import operator
from itertools import islice
from typing import Annotated, Any, Self

import ijson
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    InstanceOf,
    PlainSerializer,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from flowcontrol.captures.json_stream import Stream, list_of
from flowcontrol.prometheus import names
from flowcontrol.prometheus.window import GRID_SECONDS, Column, Table, Target, Values, Window

END_OF_TIME = 1e10
"""The year 2286. Any later time is damage, and may be more than a date can hold."""


class Stored(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


def _with_nulls(values: Values) -> list[float | None]:
    """JSON has no NaN."""
    return [None if math.isnan(value) else value for value in values]


_Numbers = Annotated[Any, PlainSerializer(_with_nulls)]


class _Table(Stored):
    namespace: str
    pod: str
    name: str
    times: _Numbers
    columns: list[tuple[tuple[str, ...], _Numbers]]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.times is None or (self.times and not 0 <= self.times[0] <= self.times[-1] < END_OF_TIME):
            raise ValueError("times are out of range")
        if not all(map(operator.lt, self.times, islice(self.times, 1, None))):
            raise ValueError("times are out of order")
        for key, values in self.columns:
            if len(values) != len(self.times) or not _has_its_labels(key):
                raise ValueError(f"the column {key} does not fit its table")
        return self


def _has_its_labels(column: Column) -> bool:
    if not column:
        return False
    name, *labels = column
    signal = names.BY_NAME.get(name)
    # A later release may store signals that this one does not know, and never reads.
    return signal is None or len(labels) == len(signal.labels)


class _Window(Stored):
    step: int = Field(ge=GRID_SECONDS)
    configured: bool
    problem: str
    unread: dict[str, str] = {}
    tables: list[_Table]

    @model_serializer(mode="wrap")
    def _with_unread_only_if_any(self, dump: SerializerFunctionWrapHandler) -> dict[str, object]:
        return {name: value for name, value in dump(self).items() if name != "unread" or value}


def _pack(window: Window) -> _Window:
    tables = [
        _Table(namespace=namespace, pod=pod, name=name, times=table.times, columns=list(table.columns.items()))
        for (namespace, pod), target in window.targets()
        for name, table in target.items()
    ]
    return _Window(
        step=window.step, configured=window.configured, problem=window.problem, unread=window.unread, tables=tables
    )


Series = Annotated[InstanceOf[Window], PlainSerializer(_pack)]


def read_window(stream: Stream) -> Window:
    namespaces: dict[str, dict[str, Target]] = {}

    def keep_tables(stream: Stream) -> list[_Table]:
        """Each goes to its place at once, as a list of them all would double the memory."""
        for _ in stream.items():
            stored = stream.record(_Table, times=Stream.numbers, columns=list_of(_read_column))
            table = Table()
            table.times = stored.times
            table.columns = {stream.shared(key): values for key, values in stored.columns}
            namespaces.setdefault(stored.namespace, {}).setdefault(stored.pod, {})[stored.name] = table
        return []

    stored = stream.record(_Window, tables=keep_tables)
    return Window(stored.step, namespaces, stored.configured, stored.problem, stored.unread)


def _read_column(stream: Stream) -> list[object]:
    """Its key, and then its values."""
    return [stream.numbers() if index else stream.value() for index in stream.items()]


def encode(window: Window) -> bytes:
    return _pack(window).model_dump_json().encode()


def decode(content: bytes) -> Window:
    """Only a `cut` of it may be written to. Raises ValueError."""
    try:
        return read_window(Stream(io.BytesIO(content)))
    except ijson.JSONError as error:
        raise ValueError("it is not JSON") from error
