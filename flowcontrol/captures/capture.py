"""The capture file: gzipped JSON holding facts and signals. docs/reference/storage.md gives the format."""

import gzip
import io
import zlib
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Self

import ijson
from pydantic import (
    Field,
    SerializerFunctionWrapHandler,
    model_serializer,
)

from flowcontrol.captures.json_stream import Stream, list_of
from flowcontrol.captures.stored_windows import END_OF_TIME, Series, Stored, read_window
from flowcontrol.diagnosis.episodes import Episode
from flowcontrol.history.timeline import Entry, Timeline
from flowcontrol.prometheus.promql import QueryBuilder
from flowcontrol.prometheus.window import Window
from pools.facts import ModelPod, PoolFacts

FORMAT = "poolwatch-capture"
VERSION = 2
"""The newest. Only a capture of several clusters needs it, so any other is written as version 1."""
MAX_BYTES = 256 * 1024 * 1024
"""The limit on the unpacked size, so that a small file cannot fill the memory."""
_PIECE_BYTES = 256 * 1024

_Time = Annotated[float, Field(ge=0, lt=END_OF_TIME)]


class CaptureError(Exception):
    """A capture cannot be read or written. The message names the cause."""


@dataclass(frozen=True)
class Capture:
    """The facts and signals of some pools of one cluster, over a range of time.

    The tables of one that was read share their equal columns, so only a `cut` of them may be written to.
    """

    start: float
    end: float
    timelines: tuple[Timeline, ...]
    fine: Window
    fine_start: float
    """Scrape by scrape from here on; before it, only `coarse` has data."""
    coarse: Window | None
    builder: QueryBuilder
    lookback: Window | None = None
    """The past that pools were compared with while they were under strain. It may begin long before `start`."""
    cluster: str = ""
    left_out: tuple[str, ...] = ()
    """Other clusters that were asked for with this one, and could not be read."""

    def named(self, cluster: str) -> Self:
        timelines = tuple(each.with_each(partial(replace, cluster=cluster)) for each in self.timelines)
        return replace(self, timelines=timelines, cluster=cluster)


class _Header(Stored):
    format: str = ""
    version: int = 0


class _Cluster(Stored):
    start: _Time
    fine_start: _Time
    end: _Time
    namespace_label: str
    pod_label: str
    selector: str
    pools: tuple[Timeline, ...]
    fine: Series
    coarse: Series | None
    lookback: Series | None = None
    cluster: str = ""
    left_out: tuple[str, ...] = ()

    @model_serializer(mode="wrap")
    def _without_what_is_absent(self, dump: SerializerFunctionWrapHandler) -> dict[str, object]:
        optional = ("lookback", "cluster", "left_out")
        return {name: value for name, value in dump(self).items() if value or name not in optional}


class _OfOneCluster(_Cluster, _Header):
    """Version 1."""


class _OfSeveralClusters(_Header):
    clusters: list[_Cluster] = Field(min_length=1)


def encode(*captures: Capture) -> bytes:
    """The content of a capture file, from one capture for each cluster. Equal captures give equal bytes."""
    clusters = [_pack_cluster(each) for each in captures]
    document: _Header = _OfSeveralClusters(format=FORMAT, version=2, clusters=clusters)
    if len(clusters) == 1:
        document = _OfOneCluster(format=FORMAT, version=1, **dict(clusters[0]))
    data = document.model_dump_json().encode()
    if len(data) > MAX_BYTES:
        raise CaptureError("The capture would pass the limit of 256 MiB unpacked; take fewer namespaces or less time")
    return gzip.compress(data, mtime=0)


def _pack_cluster(capture: Capture) -> _Cluster:
    return _Cluster(
        start=capture.start,
        fine_start=capture.fine_start,
        end=capture.end,
        namespace_label=capture.builder.namespace_label,
        pod_label=capture.builder.pod_label,
        selector=capture.builder.selector,
        pools=capture.timelines,
        fine=capture.fine,
        coarse=capture.coarse,
        lookback=capture.lookback,
        cluster=capture.cluster,
        left_out=capture.left_out,
    )


def read(path: Path) -> Capture:
    """The capture in a file that is known to hold one cluster."""
    (only,) = read_all(path)
    return only


def read_all(path: Path) -> list[Capture]:
    """One for each cluster. Raises CaptureError for anything but a whole and valid file."""
    try:
        with path.open("rb") as packed:
            # A pipe can be read only once.
            rewindable = packed if packed.seekable() else io.BytesIO(packed.read(MAX_BYTES + 1))
            with gzip.GzipFile(fileobj=rewindable) as file:
                _check_size(file, path)
                return _decode(file, path)
    except EOFError:
        raise CaptureError(f"{path} is cut short; copy or capture it again") from None
    except (gzip.BadGzipFile, zlib.error):
        raise CaptureError(
            f"{path} is damaged or not a capture; captures are gzip files and must stay packed"
        ) from None
    except OSError as error:
        raise CaptureError(f"{path} cannot be read: {error.strerror}") from None
    except (ijson.JSONError, UnicodeError):
        raise CaptureError(f"{path} is not a valid capture: what it holds is not JSON") from None
    except ValueError as error:
        raise CaptureError(f"{path} is not a valid capture: {error}") from None


def _check_size(file: gzip.GzipFile, path: Path) -> None:
    """Unpacking is far quicker than parsing, so a file that is too large or is damaged is refused first."""
    size = 0
    while size <= MAX_BYTES and (piece := file.read(_PIECE_BYTES)):
        size += len(piece)
    if not size:
        raise CaptureError(f"{path} is empty; copy or capture it again")
    if size > MAX_BYTES:
        raise CaptureError(f"{path} is larger than the limit of 256 MiB unpacked")


def _decode(file: gzip.GzipFile, path: Path) -> list[Capture]:
    # The header comes first, as a later version may not fit the rest.
    file.rewind()
    header = _read_header(Stream(file))
    if header.get("format") != FORMAT:
        raise CaptureError(f"{path} is not a Poolwatch capture")
    version = header.get("version", 1)
    if not isinstance(version, int | float):
        raise ValueError("its version is not a number")
    if version > VERSION:
        raise CaptureError(f"{path} has format version {version}; upgrade Poolwatch, which reads {VERSION}")
    file.rewind()
    stream = Stream(file)
    clusters = [_read_cluster(stream)] if version < 2 else _read_clusters(stream)
    stream.finish()
    return [_unpack_cluster(cluster) for cluster in clusters]


def _read_header(stream: Stream) -> dict[str, object]:
    header = {}
    for key in stream.keys():  # noqa: SIM118 (it is no dict)
        if key in _Header.model_fields:
            header[key] = stream.value()
        else:
            stream.skip()
        if len(header) == len(_Header.model_fields):
            break
    return header


def _read_clusters(stream: Stream) -> list[_Cluster]:
    clusters = stream.record(_OfSeveralClusters, clusters=list_of(_read_cluster)).clusters
    if len({each.cluster for each in clusters} - {""}) < len(clusters):
        raise ValueError("its clusters do not each have a name of their own")
    return clusters


def _unpack_cluster(stored: _Cluster) -> Capture:
    if any(facts.cluster != stored.cluster for timeline in stored.pools for facts in timeline.all_facts):
        raise ValueError("a pool is not of the cluster that holds it")
    if not stored.start <= stored.fine_start <= stored.end:
        raise ValueError("it ends before it starts")
    return Capture(
        start=stored.start,
        end=stored.end,
        timelines=stored.pools,
        fine=stored.fine,
        fine_start=stored.fine_start,
        lookback=stored.lookback,
        coarse=stored.coarse,
        builder=QueryBuilder(stored.namespace_label, stored.pod_label, stored.selector),
        cluster=stored.cluster,
        left_out=stored.left_out,
    )


def _read_cluster(stream: Stream) -> _Cluster:
    windows = dict.fromkeys(("fine", "coarse", "lookback"), read_window)
    return stream.record(_Cluster, pools=list_of(_read_timeline), **windows)


def _read_timeline(stream: Stream) -> Timeline:
    return stream.record(Timeline, latest=_read_facts, entries=list_of(_read_entry), episodes=list_of(_read_episode))


def _read_entry(stream: Stream) -> Entry:
    return stream.record(Entry, facts=_read_facts)


def _read_episode(stream: Stream) -> Episode:
    return stream.record(Episode)


def _read_facts(stream: Stream) -> PoolFacts:
    return stream.record(PoolFacts, pods=list_of(_read_pod))


def _read_pod(stream: Stream) -> ModelPod:
    """Most pods are the same in one entry as in the next."""
    return stream.shared(stream.record(ModelPod))
