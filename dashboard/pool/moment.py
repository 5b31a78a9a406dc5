"""The one moment that a pool's page shows. Its summary and its capture describe the same one."""

import contextlib
from collections.abc import Mapping

from dashboard.access.reader import Reader
from dashboard.forms import RangeForm, asked_moment
from dashboard.snapshot import Snapshot
from flowcontrol.spans import Span
from pools.errors import BadInput, Unavailable
from pools.facts import PoolKey


def snapshot(reader: Reader, key: PoolKey, query: Mapping[str, object]) -> Snapshot:
    """The pool at `at`; without that, at the end of a range that is over; or else now."""
    if at := asked_moment(query):
        return reader.snapshot(at, key)
    end = RangeForm(query).end
    if end is not None and end < reader.now():
        # The range still has charts and changes where its end cannot be shown, as in the coarse part of a capture.
        with contextlib.suppress(BadInput, Unavailable):
            at_end = reader.snapshot(end, key)
            if key in at_end.pools:
                return at_end
    return reader.snapshot(None, key)


def range_to_capture(query: Mapping[str, object], now: float) -> Span:
    """The range on screen, up to the moment on screen, since a capture opens at its end."""
    shown = RangeForm(query).span(now)
    at = asked_moment(query)
    if at is None:
        return shown
    if shown.start < at <= shown.end:
        return Span(shown.start, at)
    return Span(at - shown.seconds, at)
