"""Times and ranges as people type them."""

import re
from datetime import UTC, datetime

from flowcontrol.epp.config import units
from flowcontrol.spans import Span
from pools.errors import BadInput

LONGEST_RANGE_SECONDS = 92 * 86_400
SHORTEST_REVIEW_SECONDS = 120
PRESETS = ("5m", "15m", "1h", "6h", "24h", "7d")
SHARED_SECONDS = 15
"""A range up to now ends on a multiple of this, and what is read for it is kept as long, so viewers share a query."""
_EARLIEST = datetime(2000, 1, 1, tzinfo=UTC).timestamp()
_LATEST = datetime(2100, 1, 1, tzinfo=UTC).timestamp()
# An error quotes no more than this of what was typed.
_LONGEST_QUOTE = 60


def parse_time(text: str) -> float:
    """Unix seconds, from RFC 3339 or from a number."""
    text = text.strip()
    is_number = re.fullmatch(r"[0-9]{1,20}(\.[0-9]+)?", text)
    seconds = float(text) if is_number else _parse_rfc_3339(text)
    if not _EARLIEST <= seconds < _LATEST:
        raise BadInput(f"{text!r} is not between the years 2000 and 2100; Unix time is in seconds, not milliseconds")
    return seconds


def _parse_rfc_3339(text: str) -> float:
    # In a URL, the + of an offset arrives as a space.
    mended = re.sub(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$", r"\1+\2", text.upper())
    try:
        moment = datetime.fromisoformat(mended)
    except ValueError:
        typed = text[:_LONGEST_QUOTE]
        raise BadInput(f"{typed!r} is not a time; write RFC 3339 (2026-12-25T03:00:00Z) or Unix seconds") from None
    if moment.tzinfo is None:
        raise BadInput(f"{text!r} has no time zone; add Z for UTC, or an offset such as +01:00")
    return moment.timestamp()


def parse_span(text: str) -> float:
    """Seconds, from a Go duration or a number of days such as 7d."""
    days = re.fullmatch(r"([0-9]{1,4})d", text)
    try:
        return int(days[1]) * 86_400 if days else units.duration(text)
    except ValueError:
        raise BadInput(f"{text[:_LONGEST_QUOTE]!r} is not a length of time such as 15m, 1h or 7d") from None


def iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def checked_range(start: float, end: float) -> Span:
    """Raises BadInput for one that runs backwards, or is too long to read."""
    if end <= start:
        raise BadInput("The range must end after it starts")
    if end - start > LONGEST_RANGE_SECONDS:
        raise BadInput("A range may be 92 days long at most")
    return Span(start, end)


def shared_now(now: float) -> float:
    """The present, rounded down to a time that other viewers will ask for too."""
    return now - now % SHARED_SECONDS
