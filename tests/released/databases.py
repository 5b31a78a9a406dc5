"""Puts a copy of a released database where a Poolwatch finds it, in SQLite or in PostgreSQL."""

import contextlib
import shutil
import sqlite3
from pathlib import Path
from typing import NamedTuple

import psycopg

from tests.lab.poolwatch import run
from tests.lab.postgres import running_postgres

VENDORS = ("sqlite", "postgresql")


class Released(NamedTuple):
    file: str
    migration: str
    addresses: list[str]
    """Of the API servers that its rows name. The lab's port differs from run to run."""

    @contextlib.contextmanager
    def database(self, vendor, folder, address):
        """Gives the variables that lead to it."""
        copy = folder / "data/poolwatch.sqlite3"
        self._copy(copy, address)
        if vendor == "sqlite":
            yield {}
            return
        with running_postgres() as postgres:
            done = run(folder, "migrate", "dashboard", self.migration, DATABASE_URL=postgres.url)
            assert done.returncode == 0, done.stderr
            _move_rows(copy, postgres.url)
            yield {"DATABASE_URL": postgres.url}

    def _copy(self, copy, address):
        copy.parent.mkdir()
        shutil.copyfile(Path(__file__).with_name(self.file), copy)
        with contextlib.closing(sqlite3.connect(copy, isolation_level=None)) as database:
            for table in ("dashboard_revision", "dashboard_findingepisode"):
                for recorded in self.addresses:
                    database.execute(f"UPDATE {table} SET source = replace(source, ?, ?)", [recorded, address])


def _move_rows(copy, url):
    with contextlib.closing(sqlite3.connect(copy)) as source, psycopg.connect(url) as target:
        tables = source.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE 'dashboard%'")
        for (table,) in tables.fetchall():
            stored = source.execute(f"SELECT * FROM {table}")
            columns = ", ".join(f'"{column[0]}"' for column in stored.description)
            with target.cursor().copy(f"COPY {table} ({columns}) FROM STDIN") as copying:
                for row in stored:
                    copying.write_row(row)
            if '"id"' in columns:
                target.execute(f"SELECT setval(pg_get_serial_sequence('{table}', 'id'), max(id)) FROM {table}")
    copy.unlink()
