"""Finds out whether the database can be used, and words why not. A connection alone proves nothing."""

import contextlib
import errno
import os
import shutil
import sqlite3
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connection

from dashboard.models import FindingEpisode, Revision
from dashboard.record import archive, database, faults, revisions
from pools.doctor import Check
from pools.health import Health

FAILURES = (DatabaseError, sqlite3.Error, OSError)
"""All that a sick database raises."""

_TRIAL_BYTES = 256 * 1024
"""A nearly full disk still takes a small write. This is room for the records of many pools."""
_TRIAL_SOURCE = "trial write"


@dataclass(frozen=True, slots=True)
class _Cause:
    signs: tuple[str, ...]
    """What SQLite, PostgreSQL or the system says, in lower case."""
    detail: str
    sqlite_step: str
    postgres_step: str


_FULL = _Cause(
    ("disk is full", "no space left", "could not extend"),
    "its disk is full",
    "Free some space on the disk that holds {folder}, or enlarge it.",
    "Free some space on PostgreSQL's disk, or enlarge it.",
)
_FAILED_WRITE = _Cause(
    ("disk i/o error", "input/output error", "quota exceeded", "file too large"),
    "a write to its disk failed",
    "Check the disk that holds {folder} for free space, a quota, a limit on file size, and errors.",
    "Check PostgreSQL's disk.",
)
_CAUSES = (
    _FULL,
    _Cause(
        ("readonly", "read-only", "permission denied"),
        "it is read-only",
        "Make {folder} and the files in it writable for Poolwatch's user.",
        "Point DATABASE_URL at the primary, with a role that may write.",
    ),
    _Cause(
        ("malformed", "not a database", "corrupt", "invalid page"),
        "it is corrupt",
        "Stop Poolwatch, and restore {file} from a backup. Or move it aside with its -wal and -shm files, "
        "which starts an empty record with no saved scenarios.",
        "Restore it from a backup; PostgreSQL's log names the damage.",
    ),
    _Cause(
        ("is locked", "lock timeout"),
        "another program holds its lock",
        "Close the other program that has {file} open.",
        "End the transaction that holds the lock; pg_stat_activity shows it.",
    ),
    _FAILED_WRITE,
)
_ANY_OTHER_CAUSE = _Cause(
    (),
    "it cannot be opened or written",
    "Check that {folder} is a folder that Poolwatch's user may write to; Poolwatch's log has the error.",
    "Check that PostgreSQL is running, then the address and the credentials in DATABASE_URL.",
)


def try_writing() -> None:
    """Commits a row and deletes it again. Raises one of FAILURES."""
    # It ended long ago, so no reader wants it, and the next sweep removes it if the process dies here.
    trial = Revision.objects.create(source=_TRIAL_SOURCE, start=0, end=0, is_open=False, facts=" " * _TRIAL_BYTES)
    trial.delete()


def check_file() -> None:
    """Reads the whole of an SQLite file, but does not look into the text of its rows. Raises one of FAILURES."""
    file = database.sqlite_file()
    if file is None:
        return
    # A connection that is already open would answer from its cache.
    with contextlib.closing(sqlite3.connect(f"{file.absolute().as_uri()}?mode=rw", uri=True)) as fresh:
        (verdict,) = fresh.execute("PRAGMA quick_check(1)").fetchone()
    if verdict != "ok":
        raise sqlite3.DatabaseError(f"the file is corrupt: {verdict}")


def health_after(error: Exception, since: float | None) -> Health:
    """The cause and a step. Any viewer reads these, so they quote nothing of an error, which may name a user."""
    file = database.sqlite_file()
    cause = _cause_of(error)
    if connection.vendor == "postgresql" and not isinstance(error, OSError):
        return Health("down", cause.detail, since, step=cause.postgres_step)
    folder = file.parent if file else settings.DATA_DIR
    return Health("down", cause.detail, since, step=cause.sqlite_step.format(file=file, folder=folder))


def may_lack_room(error: Exception) -> bool:
    return _cause_of(error) in (_FULL, _FAILED_WRITE)


def _cause_of(error: Exception) -> _Cause:
    file = database.sqlite_file()
    said = str(error)
    if file and (obstacle := _obstacle(file)):
        # SQLite's own words for these are often only "unable to open" or "I/O error".
        said = obstacle
    return next((each for each in _CAUSES if any(sign in said.lower() for sign in each.signs)), _ANY_OTHER_CAUSE)


def _obstacle(file: Path) -> str:
    """What the system would say to a write there. Empty if nothing is seen to be in the way."""
    nearest = next(path for path in (file, *file.absolute().parents) if database.is_visible(path))
    needed = [file, file.parent] if nearest == file else [nearest]
    if not all(os.access(path, os.W_OK) for path in needed):
        return os.strerror(errno.EACCES)
    if shutil.disk_usage(nearest).free < _TRIAL_BYTES:
        return os.strerror(errno.ENOSPC)
    return ""


def verdict() -> Check:
    """What `doctor` says of the database. It creates and migrates nothing."""
    try:
        return _examine()
    except FAILURES as error:
        health = health_after(error, None)
        first_line = str(error).partition("\n")[0]
        return Check("fail", "Database", f"{health.detail} ({first_line})", health.step)


def _examine() -> Check:
    file = database.sqlite_file()
    if file and (obstacle := _obstacle(file)):
        raise OSError(obstacle)
    if not database.exists():
        return Check("note", "Database", f"there is none yet; serve will create {file}")
    if not database.is_migrated():
        return Check("note", "Database", "it opens; serve will bring its tables up to date")
    check_file()
    try_writing()
    if skipped := _read_every_row():
        return Check("note", "Database", f"it takes a write, but {skipped}", faults.DAMAGE_STEP)
    return Check("ok", "Database", f"{file or connection.display_name} takes a write")


def _read_every_row() -> str:
    """What there is to say of damaged rows; empty if none is."""
    faults.forget_damage()
    for stored in revisions.read(revisions.heads(Revision.objects.exclude(source=_TRIAL_SOURCE))):
        stored.last_entry()
    for row in filter(archive.is_whole, FindingEpisode.objects.iterator()):
        archive.course_of(row)
    return faults.damage_summary()
