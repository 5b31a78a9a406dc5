"""A database that is full, read-only or corrupt, as pages, /metrics and `doctor` report it."""

import contextlib
import errno
import os
import resource
import sqlite3
import time

import psycopg
import pytest

from dashboard.record.health import health_after
from tests.lab.poolwatch import receive_until, run
from tests.lab.postgres import running_postgres
from tests.lab.processes import eventually

DATABASE_UP = 'poolwatch_source_up{source="database"}'
# The recorder tries again every three seconds, which is when the series used to flap.
LONGER_THAN_A_RETRY = 4


def sqlite(server):
    return contextlib.closing(sqlite3.connect(server.folder / "data/poolwatch.sqlite3", isolation_level=None))


def has_recorded(server):
    with sqlite(server) as connection:
        return connection.execute("SELECT 1 FROM dashboard_revision WHERE is_open").fetchone()


def assert_stays_down(server, pool, cause):
    eventually(lambda: server.metric(DATABASE_UP) == 0)
    since = server.fleet()["sources"]["database"]["since"]
    page = f"/pools/{pool.namespace}/qwen/"
    for path in ("/", page, "/what-if/", f"/?at={time.time() - 1}"):
        assert f"The database cannot be used:</strong> {cause}" in server.get(path).text
    assert server.get(page + "history").ok
    time.sleep(LONGER_THAN_A_RETRY)
    database = server.fleet()["sources"]["database"]
    assert (database["state"], database["since"]) == ("down", since)


def doctor(folder, cluster, pool, **env):
    done = run(folder, "doctor", "--kubeconfig", cluster.kubeconfig(), "--namespace", pool.namespace, **env)
    assert "Traceback" not in done.stderr
    return next(line for line in done.stdout.splitlines() if "Database:" in line)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can limit a running process")
def test_a_disk_that_refuses_writes_shows_on_open_pages_until_it_is_mended(cluster, pool, serve):
    cluster.apply(*pool.objects())
    server = serve()
    eventually(lambda: has_recorded(server))
    usual = resource.prlimit(server.child.pid, resource.RLIMIT_FSIZE)
    with server.socket(f"/ws/pools/{pool.namespace}/qwen/", max_queue=None) as socket:
        resource.prlimit(server.child.pid, resource.RLIMIT_FSIZE, (4096, usual[1]))
        cluster.apply(pool.objective(55))
        receive_until(socket, "The database cannot be used")
    assert_stays_down(server, pool, "a write to its disk failed")
    unrecorded = {"at": time.time() - 1}
    assert server.pool(pool, params=unrecorded)["objects_assumed"]

    resource.prlimit(server.child.pid, resource.RLIMIT_FSIZE, usual)
    eventually(lambda: server.metric(DATABASE_UP) == 1)
    assert "The database cannot be used" not in server.get("/").text
    assert server.pool(pool, params=unrecorded)["objects_assumed"]


@pytest.mark.parametrize(
    ("number", "cause", "step"),
    [
        (errno.ENOSPC, "its disk is full", "Free some space"),
        (errno.EFBIG, "a write to its disk failed", "a limit on file size"),
        (errno.EDQUOT, "a write to its disk failed", "a quota"),
        (errno.EIO, "a write to its disk failed", "errors"),
    ],
)
def test_only_a_disk_with_no_space_is_called_full(number, cause, step):
    health = health_after(OSError(number, os.strerror(number)), None)
    assert health.detail == cause
    assert step in health.step


def fill(connection, file):
    connection.execute(
        "CREATE TRIGGER no_room BEFORE INSERT ON dashboard_revision "
        "BEGIN SELECT RAISE(FAIL, 'database or disk is full'); END"
    )


def garble_a_page(connection, file):
    """Of a table that the recorder does not write to, so that its writes go on working."""
    query = "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = 'dashboard_savedscenario'"
    page, size = connection.execute(query).fetchone()
    connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    with file.open("r+b") as opened:
        opened.seek((page - 1) * size)
        opened.write(b"\xff" * size)


@pytest.mark.parametrize(("harm", "cause"), [(fill, "its disk is full"), (garble_a_page, "it is corrupt")])
def test_a_harmed_file_is_named_everywhere(cluster, pool, serve, tmp_path, harm, cause):
    cluster.apply(*pool.objects())
    server = serve()
    eventually(lambda: has_recorded(server))
    server.stop()
    with sqlite(server) as connection:
        harm(connection, tmp_path / "data/poolwatch.sqlite3")
    server.start()
    assert_stays_down(server, pool, cause)
    assert doctor(tmp_path, cluster, pool).startswith(f"FAIL  Database: {cause}")


def test_a_damaged_row_is_skipped_with_a_notice_and_recording_goes_on(cluster, pool, serve, tmp_path):
    cluster.apply(*pool.objects())
    server = serve()
    eventually(lambda: has_recorded(server))
    server.stop()
    with sqlite(server) as connection:
        connection.execute("UPDATE dashboard_revision SET facts = substr(facts, 1, 50)")
    server.start()
    eventually(lambda: "Some of the record cannot be read:</strong> 1 damaged row" in server.get("/").text)
    eventually(lambda: server.pool(pool, params={"at": time.time()})["objects_assumed"] is False)
    assert server.metric(DATABASE_UP) == 1
    assert doctor(tmp_path, cluster, pool).startswith("NOTE  Database: it takes a write, but 1 damaged row")


def test_a_read_only_postgresql_is_named_everywhere(cluster, pool, serve, tmp_path):
    cluster.apply(*pool.objects())
    with running_postgres() as postgres:
        server = serve(DATABASE_URL=postgres.url)
        eventually(lambda: server.metric(DATABASE_UP) == 1)
        assert doctor(tmp_path, cluster, pool, DATABASE_URL=postgres.url).startswith("OK")
        with psycopg.connect(postgres.url, autocommit=True) as connection:
            connection.execute("ALTER SYSTEM SET default_transaction_read_only = on")
            connection.execute("SELECT pg_reload_conf()")
        cluster.apply(pool.objective(55))
        assert_stays_down(server, pool, "it is read-only")
        verdict = doctor(tmp_path, cluster, pool, DATABASE_URL=postgres.url)
        assert verdict.startswith("FAIL  Database: it is read-only")


def test_doctor_creates_no_database(cluster, pool, tmp_path):
    assert doctor(tmp_path, cluster, pool).startswith("NOTE  Database: there is none yet")
    assert not (tmp_path / "data/poolwatch.sqlite3").exists()
