"""The capture file: gzipped JSON holding facts and signals. docs/captures.md gives the format."""

import gzip
import math
import zlib
from array import array
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from flowcontrol.history.timeline import Timeline
from flowcontrol.prometheus import signals
from flowcontrol.prometheus.promql import Dialect
from flowcontrol.prometheus.window import Window

FORMAT = "poolwatch-capture"
VERSION = 1
MAX_BYTES = 256 * 1024 * 1024
"""Unpacked."""

_Time = Annotated[float, Field(ge=0, lt=1e10)]
_LABEL_COUNTS = {
    name: len(signal.labels)
    for query in (signals.SATURATION, *signals.LIVE, *signals.DETAIL, signals.ENGINE)
    for name, signal in query.signals.items()
}


class CaptureError(Exception):
    pass


@dataclass(frozen=True)
class Capture:
    start: float
    end: float
    timelines: tuple[Timeline, ...]
    fine: Window
    fine_start: float
    """Scrape by scrape from here on; before it, only `coarse` has data."""
    coarse: Window | None
    dialect: Dialect


class _Stored(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class _Table(_Stored):
    namespace: str
    pod: str
    name: str
    times: list[_Time]
    columns: list[tuple[tuple[str, ...], list[float | None]]]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if any(later <= earlier for earlier, later in pairwise(self.times)):
            raise ValueError("times are out of order")
        for key, values in self.columns:
            if len(values) != len(self.times) or not key or len(key) - 1 != _LABEL_COUNTS.get(key[0], len(key) - 1):
                raise ValueError(f"the column {key} does not fit its table")
        return self


class _Window(_Stored):
    step: int = Field(ge=5)
    configured: bool
    problem: str
    tables: list[_Table]


class _Header(_Stored):
    format: str = ""
    version: int = 0


class _File(_Header):
    start: _Time
    fine_start: _Time
    end: _Time
    namespace_label: str
    pod_label: str
    selector: str
    pools: tuple[Timeline, ...]
    fine: _Window
    coarse: _Window | None


def encode(capture: Capture) -> bytes:
    document = _File(
        format=FORMAT,
        version=VERSION,
        start=capture.start,
        fine_start=capture.fine_start,
        end=capture.end,
        namespace_label=capture.dialect.namespace_label,
        pod_label=capture.dialect.pod_label,
        selector=capture.dialect.selector,
        pools=capture.timelines,
        fine=_pack(capture.fine),
        coarse=_pack(capture.coarse) if capture.coarse else None,
    )
    data = document.model_dump_json().encode()
    if len(data) > MAX_BYTES:
        raise CaptureError("The capture would pass the limit of 256 MiB unpacked; take fewer namespaces or less time")
    return gzip.compress(data, mtime=0)


def read(path: Path) -> Capture:
    try:
        with gzip.open(path) as file:
            data = file.read(MAX_BYTES + 1)
    except EOFError:
        raise CaptureError(f"{path} is cut short; copy or capture it again") from None
    except (gzip.BadGzipFile, zlib.error):
        raise CaptureError(
            f"{path} is damaged or not a capture; captures are gzip files and must stay packed"
        ) from None
    except OSError as error:
        raise CaptureError(f"{path} cannot be read: {error.strerror}") from None
    if not data:
        raise CaptureError(f"{path} is empty; copy or capture it again")
    if len(data) > MAX_BYTES:
        raise CaptureError(f"{path} is larger than the limit of 256 MiB unpacked")
    try:
        return _decode(data, path)
    except ValidationError as failure:
        first = failure.errors()[0]
        where = ".".join(map(str, first["loc"])) or "its start"
        raise CaptureError(f"{path} is not a valid capture: {first['msg']}, at {where}") from None
    except ValueError as error:
        raise CaptureError(f"{path} is not a valid capture: {error}") from None


def _decode(data: bytes, path: Path) -> Capture:
    header = _Header.model_validate_json(data)
    if header.format != FORMAT:
        raise CaptureError(f"{path} is not a Poolwatch capture")
    if header.version > VERSION:
        raise CaptureError(f"{path} has format version {header.version}; upgrade Poolwatch, which reads {VERSION}")
    stored = _File.model_validate_json(data)
    if not stored.start <= stored.fine_start <= stored.end:
        raise ValueError("it ends before it starts")
    return Capture(
        stored.start,
        stored.end,
        stored.pools,
        _unpack(stored.fine),
        stored.fine_start,
        _unpack(stored.coarse) if stored.coarse else None,
        Dialect(stored.namespace_label, stored.pod_label, stored.selector),
    )


def _pack(window: Window) -> _Window:
    tables = [
        _Table(
            namespace=namespace,
            pod=pod,
            name=name,
            times=table.times.tolist(),
            columns=[(key, [None if math.isnan(v) else v for v in values]) for key, values in table.columns.items()],
        )
        for (namespace, pod), target in window.targets()
        for name, table in target.items()
    ]
    return _Window(step=window.step, configured=window.configured, problem=window.problem, tables=tables)


def _unpack(stored: _Window) -> Window:
    window = Window(stored.step, {}, stored.configured, stored.problem)
    for each in stored.tables:
        table = window.table((each.namespace, each.pod), each.name)
        table.times = array("d", each.times)
        table.columns = {
            key: array("d", (math.nan if v is None else v for v in values)) for key, values in each.columns
        }
    return window
