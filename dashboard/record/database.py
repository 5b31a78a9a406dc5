"""Preparing the database, and the lock that picks the one recorder."""

import fcntl
import logging
import math
import os
import tempfile
import zlib
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import TextIO, TypeVar

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connection, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created
from django.db.migrations.executor import MigrationExecutor
from django.dispatch import receiver

from flowcontrol.clock import Clock
from flowcontrol.prometheus import overlap

LEASE_SECONDS = 30
"""Longer than the time between two confirmations of the record. With that, it is shorter than open rows are believed,
so a takeover leaves no gap."""
_MIGRATION_LOCK = zlib.crc32(b"poolwatch migrations")

logger = logging.getLogger(__name__)

Value = TypeVar("Value")


@receiver(connection_created)
def _tune_sqlite(connection: BaseDatabaseWrapper, **_: object) -> None:
    if connection.vendor == "sqlite":
        # One row that is no longer UTF-8 would otherwise fail the whole query.
        connection.connection.text_factory = partial(str, encoding="utf-8", errors="replace")
        # Some builds overwrite each page that is freed, so that deleting needs as much room as it frees.
        connection.connection.execute("PRAGMA secure_delete = FAST")
        # By default the log grows to 1,000 pages, for which a nearly full disk has no room.
        connection.connection.execute("PRAGMA wal_autocheckpoint = 64")


def sqlite_file() -> Path | None:
    """None for PostgreSQL, and for a database in memory."""
    name = str(connection.settings_dict["NAME"])
    is_in_memory = name == ":memory:" or "mode=memory" in name
    return Path(name) if connection.vendor == "sqlite" and not is_in_memory else None


def exists() -> bool:
    """Whether there is a database to read. Opening an SQLite file creates it, which only `serve` should do."""
    file = sqlite_file()
    return file is None or is_visible(file)


def is_visible(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110 - Path.exists raises under a folder that may not be entered.


def is_migrated() -> bool:
    executor = MigrationExecutor(connection)
    return not executor.migration_plan(executor.loader.graph.leaf_nodes())


def make_shrinkable() -> None:
    """Writes an SQLite file anew, in the form that can give free pages back a few at a time."""
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA auto_vacuum = INCREMENTAL")
        cursor.execute("VACUUM")


def prepare() -> None:
    """Makes the data folder, saves the secret key and migrates. Raises OSError or a database error."""
    settings.DATA_DIR.mkdir(parents=True, exist_ok=True, mode=0o700)
    if not settings.SECRET_KEY_IS_GIVEN:
        _save_secret_key(settings.SECRET_KEY_FILE)
    try:
        if sqlite_file() and not connection.introspection.table_names():
            make_shrinkable()
        if connection.vendor == "postgresql":
            # Replicas start together. Closing the connection frees the lock.
            _end_session_when_silent()
            connection.cursor().execute("SELECT pg_advisory_lock(%s)", [_MIGRATION_LOCK])
        if not is_migrated():
            _migrate()
    finally:
        connection.close()


def _migrate() -> None:
    """Django notes some migrations only after their commit. A stop in between would fail every later start."""
    # SQLite cannot turn these checks off inside a transaction, and a migration needs them off.
    with connection.constraint_checks_disabled(), transaction.atomic():
        executor = MigrationExecutor(connection)
        executor.migrate(executor.loader.graph.leaf_nodes())


def _end_session_when_silent() -> None:
    """Has PostgreSQL end a session whose client hangs: between transactions, inside one, or midway through an answer.

    That frees its locks and undoes its open transaction, and nothing that the client sends later is carried out.
    """
    timeouts = ["idle_session_timeout", "idle_in_transaction_session_timeout", "tcp_user_timeout"]
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT set_config(name, %s, false) FROM unnest(%s::text[]) name", [f"{LEASE_SECONDS}s", timeouts]
        )


def _save_secret_key(file: Path) -> None:
    """The file appears whole or not at all. An empty one counts as missing, here as in the settings."""
    if file.exists() and file.stat().st_size:
        return
    with tempfile.TemporaryDirectory(dir=file.parent) as folder:
        draft = Path(folder, file.name)
        draft.touch(0o600)
        draft.write_text(settings.SECRET_KEY)
        draft.replace(file)


def prepare_if_possible() -> None:
    try:
        prepare()
    except (DatabaseError, OSError) as error:
        logger.warning("The database cannot be used, so scenarios cannot be saved: %s", error)


class RecorderLock:
    """Picks one recorder for each cluster among the processes that share a database.

    It is held by this thread's connection, or by an open file, so it is free again as soon as the process dies.
    PostgreSQL also frees it when the lease runs out.
    """

    def __init__(self, clock: Clock) -> None:
        self.sources: frozenset[str] = frozenset()
        """Those that this process records."""
        self._files: dict[int, TextIO] = {}
        self._clock = clock
        self._expires_at = math.inf

    @property
    def is_expired(self) -> bool:
        """Any thread may ask, also while the one that should renew the lease hangs."""
        return self._clock.monotonic() > self._expires_at

    @property
    def held(self) -> bool:
        return bool(self.sources) and not self.is_expired

    def renew(self) -> None:
        """A lease that has run out is given up, since PostgreSQL has ended its session."""
        if connection.vendor == "postgresql":
            if self.is_expired:
                self.release()
            _end_session_when_silent()
        self._expires_at = self._clock.monotonic() + LEASE_SECONDS

    def try_acquire(self, source: str) -> bool:
        number = _lock_number(source)
        is_won = self._try_advisory_lock(number) if connection.vendor == "postgresql" else self._try_file_lock(number)
        if is_won:
            self.sources |= {source}
        return is_won

    def _try_advisory_lock(self, number: int) -> bool:
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_try_advisory_lock(%s)", [number])
            return bool(cursor.fetchone()[0])

    def _try_file_lock(self, number: int) -> bool:
        if number not in self._files:
            self._files[number] = (settings.DATA_DIR / f"recorder-{number}.lock").open("w")
        try:
            fcntl.flock(self._files[number], fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def give_up(self, source: str) -> None:
        """Leaves one cluster to the other replicas."""
        self.sources -= {source}
        if connection.vendor == "postgresql":
            connection.cursor().execute("SELECT pg_advisory_unlock(%s)", [_lock_number(source)])
        else:
            self._files.pop(_lock_number(source)).close()

    def release(self) -> None:
        self.sources = frozenset()
        connection.close()
        for file in self._files.values():
            file.close()
        self._files = {}


def _lock_number(source: str) -> int:
    return zlib.crc32(source.encode())


def start_thread(work: Callable[[], Value]) -> Future[Value]:
    """Returns at once."""

    def run() -> Value:
        try:
            return work()
        finally:
            connection.close()

    return overlap.start(run, head_start_seconds=0)
