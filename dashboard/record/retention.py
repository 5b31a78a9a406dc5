"""Deletes what is past the record's bounds, in transactions that are small enough for a nearly full disk."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from django.db import Error as DatabaseError
from django.db import transaction
from django.db.models import Q, QuerySet

from dashboard import times
from dashboard.models import Change, FindingEpisode, Piece, Revision, Session
from dashboard.record import health, space
from dashboard.record.revisions import GRACE_SECONDS
from pools.server_clock import ServerTime

_MODELS = (Revision, FindingEpisode)
# Rows or pages in one transaction. It is halved for as long as the disk has no room for it.
_BATCH = 256
# A revision goes together with its changes, which count for this much of a row each.
_CHANGES_TO_A_ROW = 16
# Measuring the size can mean reading every row, so this share of the rows goes between two measurements.
_SHARE_AT_ONCE = 0.02

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Retention:
    """How much is kept, of all clusters together."""

    seconds: float
    size_bytes: float


def sweep(now: float, server_time: ServerTime | None, retention: Retention) -> Iterator[None]:
    """Yields after each transaction, so that the caller can record in between. Raises one of checkup.FAILURES.

    Any one clock may be wrong, so a row goes by its age only if the API server's agrees.
    """
    if server_time:
        earliest = min(now, server_time.earliest)
        is_over = Q(is_open=False) | Q(end__lt=earliest - GRACE_SECONDS)
        yield from _delete(Q(end__lt=earliest - retention.seconds) & is_over)
        yield from _in_batches(partial(_delete_rows, Piece, Q(end__lt=earliest - retention.seconds)))
    # Pieces go first, since Prometheus may still have what they were made of.
    while space.used_bytes() > retention.size_bytes and (row_ids := _oldest_pieces()):
        yield from _in_batches(partial(_delete_rows, Piece, Q(pk__in=row_ids)))
    horizon = None
    while space.used_bytes() > retention.size_bytes and (oldest := _oldest_ends()):
        horizon = oldest[-1]
        yield from _delete(Q(end__lte=horizon, is_open=False))
    if horizon is not None:
        logger.info("The record is at its size limit, so what ended by %s was deleted", times.iso(horizon))
    if server_time:
        # A sign-in that was dated ahead would outlive its lifetime.
        last_expiry = max(now, server_time.latest) + GRACE_SECONDS + Session.LIFETIME_SECONDS
        Session.objects.exclude(expires__range=(earliest, last_expiry)).delete()
    yield from _in_batches(space.give_back)
    space.settle()


def _oldest_pieces() -> list[int]:
    count = int(_SHARE_AT_ONCE * Piece.objects.count()) + 1
    return list(Piece.objects.order_by("end").values_list("pk", flat=True)[:count])


def _oldest_ends() -> list[float]:
    """When the oldest few rows ended, in order. What still holds is never deleted for its size."""
    count = int(_SHARE_AT_ONCE * sum(model.objects.count() for model in _MODELS)) + 1
    ends: list[float] = []
    for model in _MODELS:
        ends += model.objects.filter(is_open=False).order_by("end").values_list("end", flat=True)[:count]
    return sorted(end for end in ends if isinstance(end, float))[:count]


def _delete(which: Q) -> Iterator[None]:
    yield from _in_batches(partial(_delete_revisions, which))
    yield from _in_batches(partial(_delete_rows, FindingEpisode, which))


def _in_batches(work: Callable[[int], bool]) -> Iterator[None]:
    """Calls `work` with a batch's size until it finds nothing to do."""
    size = _BATCH
    while True:
        try:
            if not work(size):
                return
        except DatabaseError as error:
            if not health.may_lack_room(error) or size == 1:
                raise
            size = max(1, size // 2)
        space.reuse_log()
        yield


def _delete_revisions(which: Q, most: int) -> bool:
    row_ids = list(Revision.objects.filter(which).order_by("end").values_list("pk", flat=True)[:most])
    if not row_ids:
        return False
    with transaction.atomic():
        while len(row_ids) > 1 and _changes_of(row_ids)[most * _CHANGES_TO_A_ROW :].exists():
            row_ids = row_ids[: len(row_ids) // 2]
        _changes_of(row_ids).delete()
        Revision.objects.filter(pk__in=row_ids).delete()
    return True


def _changes_of(revision_ids: list[int]) -> QuerySet[Change]:
    return Change.objects.filter(revision__in=revision_ids)


def _delete_rows(model: type[FindingEpisode | Piece], which: Q, most: int) -> bool:
    row_ids = list(model.objects.filter(which).order_by("end").values_list("pk", flat=True)[:most])
    model.objects.filter(pk__in=row_ids).delete()
    return bool(row_ids)


def has_rows_ahead(ours: Q, now: float) -> bool:
    """A little ahead does not count: replicas' clocks differ, and the present soon catches up."""
    return Revision.objects.filter(ours, end__gt=now + GRACE_SECONDS).exists()


@transaction.atomic
def cut_off(ours: Q, now: float) -> None:
    """Makes the record end now."""
    for row_id, start in Revision.objects.filter(ours, end__gt=now).values_list("pk", "start"):
        changes = Change.objects.filter(revision=row_id).order_by("pk")
        # Each change rests on those before it, so all go from the first that is ahead.
        if first := (changes if start > now else changes.filter(time__gt=now)).first():
            changes.filter(pk__gte=first.pk).delete()
    for model in (Revision, FindingEpisode):
        model.objects.filter(ours, start__gt=now).delete()
        model.objects.filter(ours, end__gt=now).update(end=now, is_open=False)
    logger.warning("A clock has been wrong, so what the record dated after %s was deleted", times.iso(now))
