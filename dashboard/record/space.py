"""How much room the record takes, and giving back what a sweep has freed."""

import contextlib
import logging
import shutil

from django.db import Error as DatabaseError
from django.db import connection

from dashboard.models import Change, FindingEpisode, Piece, Revision
from dashboard.record import database

# What PostgreSQL needs for a row besides its text: a header, the small columns, and its entries in the indexes.
_POSTGRES_ROWS = (
    (Revision, "facts", 500),
    (Change, "differences", 100),
    (FindingEpisode, "course", 700),
    (Piece, "content", 500),
)
_INCREMENTAL = 2
"""SQLite's number for the auto_vacuum mode in which a file can shrink a few pages at a time."""

logger = logging.getLogger(__name__)


def used_bytes() -> int:
    """Without the room of deleted rows. PostgreSQL does not tell that apart, so there it is an estimate."""
    if connection.vendor == "sqlite":
        return (_pragma("page_count") - _pragma("freelist_count")) * _pragma("page_size")
    return sum(
        _number(f"SELECT sum(pg_column_size({text}) + {overhead}) FROM {model._meta.db_table}")
        for model, text, overhead in _POSTGRES_ROWS
    )


def give_back(pages: int) -> bool:
    """Shrinks an SQLite file by up to so many free pages. False once there is no more to do."""
    if database.sqlite_file() is None or _pragma("auto_vacuum") != _INCREMENTAL or not _pragma("freelist_count"):
        return False
    # Only a script is run to its end; a statement would free one page.
    with connection.wrap_database_errors:
        connection.cursor().executescript(f"PRAGMA incremental_vacuum({pages})")
    return True


def reuse_log() -> None:
    """Has SQLite write its log from the start again, so that many small transactions need the room of one."""
    if database.sqlite_file():
        # If there is no room even for this, the next write fails and says so.
        with contextlib.suppress(DatabaseError):
            _pragma("wal_checkpoint(PASSIVE)")


def settle() -> None:
    """Ends a sweep of an SQLite file: compacts one that cannot shrink bit by bit, and empties the log."""
    file = database.sqlite_file()
    if file is None:
        return
    is_worthwhile = _pragma("auto_vacuum") != _INCREMENTAL and _pragma("freelist_count") > _pragma("page_count") / 10
    # The rows are written once to a temporary file, and once to the log.
    if is_worthwhile and shutil.disk_usage(file.parent).free > 2.2 * used_bytes():
        try:
            database.make_shrinkable()
        except DatabaseError as error:
            logger.warning("The database's file was not compacted, so new rows will use its free room: %s", error)
    _pragma("wal_checkpoint(TRUNCATE)")


def _pragma(name: str) -> int:
    return _number(f"PRAGMA {name}")


def _number(query: str) -> int:
    with connection.cursor() as cursor:
        cursor.execute(query)
        return int(cursor.fetchone()[0] or 0)
