"""What Poolwatch stores, and what becomes of it when the database is in trouble."""

import contextlib
import json
import sqlite3
import time

import pytest
from bs4 import BeautifulSoup
from django.core.management import call_command

from tests.lab.manifests import HOLDBACK, stamp
from tests.lab.poolwatch import receive_until, run
from tests.lab.processes import eventually

EDITED = HOLDBACK.replace("0.5", "0.2")


def database(server):
    return contextlib.closing(sqlite3.connect(server.folder / "data/poolwatch.sqlite3", isolation_level=None))


def recorded(server, text):
    with database(server) as connection:
        return connection.execute("SELECT count(*) FROM dashboard_revision WHERE instr(facts, ?)", [text]).fetchone()[0]


def history(server, pool):
    html = server.get(f"/pools/{pool.namespace}/qwen/history", params={"to": int(time.time()) + 2}).text
    return " ".join(BeautifulSoup(html, "html.parser").get_text(" ").split())


def test_ceilings_follow_the_loaded_config_across_a_restart_of_poolwatch(cluster, pool, serve):
    cluster.apply(*pool.objects(pool.epp(started=stamp(time.time() + 1))))
    server = serve()
    eventually(lambda: recorded(server, "0.5"))
    time.sleep(2.5)  # Kubernetes stamps edits to the second.
    before_edit = time.time()
    cluster.apply(pool.config_map(EDITED))
    eventually(lambda: recorded(server, "0.2"))
    server.stop()
    server.start()
    assert (server.codes(pool), server.ceilings(pool)[-10], server.pool(pool)["pending_config_text"]) == (
        ["config-drift"],
        0.5,
        EDITED,
    )
    page = server.get(f"/pools/{pool.namespace}/qwen/").text
    assert "A restart would bring" in page
    assert "+    minCeiling: 0.2" in page

    cluster.apply(pool.epp(started=stamp(time.time() + 1)))
    eventually(lambda: server.codes(pool) == [] and server.ceilings(pool)[-10] == pytest.approx(0.2))
    assert server.ceilings(pool, params={"at": before_edit})[-10] == 0.5
    assert [server.pool(pool, params={"at": at})["objects_assumed"] for at in (before_edit, before_edit - 600)] == [
        False,
        True,
    ]
    for change in ("The config was edited", "config-drift: Key epp.yaml", "loaded a new config", "cleared"):
        eventually(lambda change=change: change in history(server, pool))


def test_a_deleted_pool_is_still_there_in_the_past(cluster, pool, serve):
    cluster.apply(*pool.objects())
    server = serve()
    eventually(lambda: recorded(server, "qwen"))
    then = time.time()
    cluster.delete(pool.pool())
    eventually(lambda: server.fleet()["pools"] == [])
    assert [each["name"] for each in server.fleet(params={"at": then})["pools"]] == ["qwen"]


@contextlib.contextmanager
def locked(server):
    with database(server) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        yield


@contextlib.contextmanager
def full(server):
    """SQLite reports this as it does a full disk: the write fails and is rolled back."""
    with database(server) as connection:
        connection.execute(
            "CREATE TRIGGER no_room BEFORE INSERT ON dashboard_revision "
            "BEGIN SELECT RAISE(FAIL, 'database or disk is full'); END"
        )
        yield
        connection.execute("DROP TRIGGER no_room")


@pytest.mark.parametrize("trouble", [locked, full])
def test_live_pages_outlast_the_database_and_the_record_catches_up(cluster, pool, serve, trouble):
    cluster.apply(*pool.objects())
    server = serve()
    eventually(lambda: recorded(server, "qwen"))
    with trouble(server), server.socket(f"/ws/pools/{pool.namespace}/qwen/") as socket:
        cluster.apply(pool.objective(55, "meanwhile"))
        receive_until(socket, "meanwhile")
        eventually(lambda: server.metric('poolwatch_source_up{source="database"}') == 0)
        assert all(
            server.get(path).ok for path in ("/", "/healthz", "/what-if/", f"/pools/{pool.namespace}/qwen/history")
        )
    eventually(lambda: recorded(server, "meanwhile"))


def test_a_kill_in_mid_write_leaves_the_database_and_captures_readable(cluster, pool, serve, tmp_path):
    cluster.apply(*pool.objects())
    server, source = serve(), ["--kubeconfig", cluster.kubeconfig(), "--namespace", pool.namespace]
    assert run(tmp_path, "capture", *source, "--output", tmp_path / "earlier").returncode == 0
    eventually(lambda: recorded(server, "qwen"))
    cluster.apply(pool.objective(55, "doomed"))
    with database(server) as connection:
        # A slow trigger holds the recorder inside its transaction.
        slow = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1e9) SELECT count(*) FROM n"
        connection.execute(f"CREATE TRIGGER slow AFTER INSERT ON dashboard_revision BEGIN SELECT * FROM ({slow}); END")
        connection.execute("PRAGMA busy_timeout = 0")
        cluster.apply(pool.objective(56, "unwritten"))

        def is_writing():
            try:
                connection.executescript("BEGIN IMMEDIATE; ROLLBACK")
            except sqlite3.OperationalError:
                return True

        eventually(is_writing)
        server.kill()
        connection.execute("DROP TRIGGER slow")
        assert connection.execute("PRAGMA integrity_check").fetchone() == ("ok",)
    server.start()
    eventually(lambda: "Objective unwritten was added" in history(server, pool))
    assert (
        json.loads(run(tmp_path, "status", "--capture", tmp_path / "earlier", "--json").stdout)["pools"][0]["name"]
        == "qwen"
    )


@pytest.mark.django_db
def test_the_migrations_match_the_models(capsys):
    call_command("makemigrations", "--check", "--dry-run")
    assert "No changes" in capsys.readouterr().out
