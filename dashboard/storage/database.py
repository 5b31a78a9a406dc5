"""Preparing the database, and the lock that picks the one recorder."""

import fcntl
import logging
import os
import zlib
from pathlib import Path
from typing import TextIO

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

_MIGRATION_LOCK = zlib.crc32(b"poolwatch migrations")

logger = logging.getLogger(__name__)


def exists() -> bool:
    """Opening an SQLite file creates it, which only `serve` should do."""
    name = str(connection.settings_dict["NAME"])
    return connection.vendor != "sqlite" or "memory" in name or Path(name).exists()


def prepare() -> None:
    """Raises OSError or a database error."""
    settings.DATA_DIR.mkdir(parents=True, exist_ok=True, mode=0o700)
    if not settings.SECRET_KEY_FILE.exists() and "POOLWATCH_SECRET_KEY" not in os.environ:
        settings.SECRET_KEY_FILE.touch(0o600)
        settings.SECRET_KEY_FILE.write_text(settings.SECRET_KEY)
    try:
        if connection.vendor == "postgresql":
            connection.cursor().execute("SELECT pg_advisory_lock(%s)", [_MIGRATION_LOCK])
        executor = MigrationExecutor(connection)
        executor.migrate(executor.loader.graph.leaf_nodes())
    finally:
        connection.close()


def prepare_if_possible() -> None:
    try:
        prepare()
    except (DatabaseError, OSError) as error:
        logger.warning("The database cannot be used, so scenarios cannot be saved: %s", error)


class RecorderLock:
    """Held by this thread's connection, or by an open file, so it is free again as soon as the process dies."""

    def __init__(self) -> None:
        self.held = False
        self._file: TextIO | None = None

    def try_acquire(self, source: str) -> bool:
        number = zlib.crc32(source.encode())
        if connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                cursor.execute("SELECT pg_try_advisory_lock(%s)", [number])
                self.held = bool(cursor.fetchone()[0])
            return self.held
        self._file = self._file or (settings.DATA_DIR / f"recorder-{number}.lock").open("w")
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self.held = True
        except BlockingIOError:
            self.held = False
        return self.held

    def release(self) -> None:
        self.held = False
        connection.close()
        if self._file:
            self._file.close()
            self._file = None
