"""Keeps what was worked out of the past. If the database fails or a row is damaged, Prometheus is read again."""

import contextlib
import functools
import hashlib
import logging
import threading
import zlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar, cast

from django.db import Error as DatabaseError
from pydantic import ConfigDict, TypeAdapter

from dashboard import models
from dashboard.record import database
from dashboard.record.provenance import Provenance
from flowcontrol import spans
from flowcontrol.spans import Span
from pools.facts import PoolFacts, PoolKey

Piece = TypeVar("Piece")

_MOST_BYTES = 64 * 2**20
"""Of one piece, unpacked."""

# SQLite takes one writer at a time, and the recorder should have only one other to wait for.
_one_at_a_time = threading.Lock()

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Kind(Generic[Piece]):
    """The record holds its name, so that never changes."""

    name: str
    encode: Callable[[Piece], bytes]
    decode: Callable[[bytes], Piece]
    """It raises ValueError."""

    @classmethod
    def of_dataclass(cls, name: str, model: type[Piece]) -> Self:
        """A field that is added to the model needs a default."""
        adapter = functools.partial(_adapter, cast(Hashable, model))
        return cls(
            name,
            lambda piece: adapter().dump_json((piece,), exclude_defaults=True),
            lambda content: adapter().validate_json(content)[0],
        )


@functools.cache
def _adapter(model: Any) -> TypeAdapter[tuple[Any]]:
    # A dataclass takes a config only from a type around it.
    return TypeAdapter(tuple[model], config=ConfigDict(ser_json_inf_nan="constants"))


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


class Pieces:
    """Those of one cluster. `origin` tells which series they are of, so that another Prometheus starts afresh."""

    def __init__(self, provenance: Callable[[], Provenance], origin: str) -> None:
        self._provenance = provenance
        self._origin = origin

    @property
    def source(self) -> str:
        return self._provenance().source

    def load(
        self, kind: Kind[Piece], pools: Sequence[PoolFacts], span: Span, *, may_overhang: bool = False
    ) -> dict[PoolKey, dict[Span, Piece]]:
        """For each pool, pieces within a span that do not overlap."""
        found: dict[PoolKey, dict[Span, Piece]] = {facts.key: {} for facts in pools}
        if not database.exists():
            return found
        with contextlib.suppress(DatabaseError):
            for key, rows in self._rows(kind, pools, span).items():
                fitting = (each for each in rows if may_overhang or span.start <= each.start <= each.end <= span.end)
                for each in spans.tiling(fitting) if key in found else ():
                    if (piece := _decoded(kind, rows[each])) is not None:
                        found[key][each] = piece
        return found

    def _rows(
        self, kind: Kind[Piece], pools: Sequence[PoolFacts], span: Span
    ) -> Mapping[PoolKey, Mapping[Span, models.Piece]]:
        provenance = self._provenance()
        rows = models.Piece.objects.filter(
            provenance.rows(pools),
            kind=self._name(kind),
            name__in={facts.name for facts in pools},
            end__gte=span.start,
            start__lte=span.end,
        )
        found: dict[PoolKey, dict[Span, models.Piece]] = defaultdict(dict)
        with _one_at_a_time:
            fetched = list(rows)
        for row in fetched:
            # SQLite keeps a value of any type in any column.
            if isinstance(row.start, float) and isinstance(row.end, float):
                found[provenance.key_of(row)][Span(row.start, row.end)] = row
        return found

    def keep(self, kind: Kind[Piece], span: Span, pieces: Iterable[tuple[PoolFacts, Piece]]) -> bool:
        """Returns whether they are in the record."""
        if not database.exists():
            return False
        contents = ((facts, kind.encode(piece)) for facts, piece in pieces)
        rows = [
            models.Piece(
                source=self.source,
                uid=facts.uid,
                namespace=facts.namespace,
                name=facts.name,
                kind=self._name(kind),
                start=span.start,
                end=span.end,
                content=zlib.compress(content),
            )
            for facts, content in contents
            if len(content) <= _MOST_BYTES
        ]
        try:
            with _one_at_a_time:
                return bool(models.Piece.objects.bulk_create(rows))
        except DatabaseError as error:
            # The recorder says what is wrong with the database.
            logger.debug("A piece of the past was not kept: %s", error)
            return False

    def _name(self, kind: Kind[Piece]) -> str:
        return f"{kind.name} of {self._origin}"


def _decoded(kind: Kind[Piece], row: models.Piece) -> Piece | None:
    try:
        unpacker = zlib.decompressobj()
        content = unpacker.decompress(row.content, _MOST_BYTES + 1)
        if not unpacker.eof:
            raise ValueError("it is cut short or too large")
        return kind.decode(content)
    except (TypeError, ValueError, zlib.error):
        logger.warning("The record's piece %d is damaged, so its hours are read from Prometheus again", row.pk)
        with contextlib.suppress(DatabaseError), _one_at_a_time:
            row.delete()
        return None
