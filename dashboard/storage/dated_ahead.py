"""Rows that are dated later than the present, as a clock that was wrong for a time leaves them."""

import logging

from django.db import transaction
from django.db.models import Q

from dashboard import times
from dashboard.models import Change, FindingEpisode, Revision
from dashboard.storage.revisions import GRACE_SECONDS

logger = logging.getLogger(__name__)


def exist(ours: Q, now: float) -> bool:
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
