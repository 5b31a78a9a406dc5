"""The record's bounds on a real disk that is small, and on PostgreSQL."""

import contextlib
import shutil
import sqlite3
import subprocess
from pathlib import Path

import pytest

from tests.lab.poolwatch import MANAGE, Server, run
from tests.lab.postgres import running_postgres
from tests.lab.processes import ROOT, eventually

DATABASE_UP = 'poolwatch_source_up{source="database"}'
MIB = 2**20
KEEP_FOR_EVER = "--retention-days=36500"
# 20 MB of revisions of a cluster that is no longer watched.
OLD_ROWS = """
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 250)
    INSERT INTO dashboard_revision (source, uid, namespace, name, start, "end", is_open, facts)
    SELECT 'old', 'old', 'old', 'old', i, i + 1, false, {text} FROM n
"""
# A file system that only this process sees. It starts with the files of $1, and has $2 bytes free.
ON_A_SMALL_DISK = """
    mount -t tmpfs -o size=32m small "$POOLWATCH_DATA_DIR" && cp -a "$1/." "$POOLWATCH_DATA_DIR" || exit
    cat /dev/zero > "$POOLWATCH_DATA_DIR/filler"
    truncate --size="-$2" "$POOLWATCH_DATA_DIR/filler"
    shift 2
    exec "$@"
"""


@pytest.fixture
def source(cluster, pool):
    cluster.apply(*pool.objects())
    return ["--kubeconfig", cluster.kubeconfig(), "--namespace", pool.namespace]


@pytest.fixture
def small_disk(tmp_path, source):
    """Starts a server whose data folder holds what tmp_path/data does. Gives it, and the way to that folder."""
    unshare = ["unshare", "--map-root-user", "--mount"]
    trial = [*unshare, "mount", "-t", "tmpfs", "small", tmp_path]
    if not shutil.which("unshare") or subprocess.run(trial, capture_output=True).returncode:
        pytest.skip("this machine lets no process mount a file system of its own")
    (tmp_path / "data").mkdir()
    (tmp_path / "small/data").mkdir(parents=True)
    with contextlib.ExitStack() as stack:

        def start(free_bytes, *flags):
            program = [*unshare, "sh", "-c", ON_A_SMALL_DISK, "sh", tmp_path / "data", free_bytes, *MANAGE, "serve"]
            server = stack.enter_context(Server(tmp_path / "small", *source, *flags, program=program))
            return server, Path(f"/proc/{server.child.pid}/root{tmp_path}/small/data")

        yield start


def add_old_rows(folder):
    with contextlib.closing(sqlite3.connect(folder / "data/poolwatch.sqlite3", isolation_level=None)) as database:
        database.execute(OLD_ROWS.format(text="hex(randomblob(40000))"))


def is_recording(server):
    return server.metric(DATABASE_UP) == server.metric("poolwatch_recorder") == 1


@pytest.mark.parametrize("bound", [["--retention-days=1"], [KEEP_FOR_EVER, "--retention-mib=2"]])
def test_a_sweep_frees_a_nearly_full_disk(small_disk, source, tmp_path, bound):
    with Server(tmp_path, *source) as first:
        eventually(lambda: is_recording(first))
    add_old_rows(tmp_path)
    server, data = small_disk(100_000, *bound)
    eventually(lambda: is_recording(server) and (data / "poolwatch.sqlite3").stat().st_size < 3 * MIB)


@pytest.mark.parametrize(("free_bytes", "shrinks"), [(800_000, False), (8 * MIB, True)])
def test_the_first_releases_file_is_swept_and_shrinks_if_there_is_room(small_disk, tmp_path, free_bytes, shrinks):
    shutil.copyfile(ROOT / "tests/released/poolwatch.sqlite3", tmp_path / "data/poolwatch.sqlite3")
    add_old_rows(tmp_path)
    server, data = small_disk(free_bytes, KEEP_FOR_EVER, "--retention-mib=2")
    eventually(lambda: is_recording(server) and "at its size limit" in server.log.read_text())
    eventually(lambda: ((data / "poolwatch.sqlite3").stat().st_size < 3 * MIB) == shrinks)


def test_a_first_start_on_a_full_disk_saves_the_key_once_there_is_room(small_disk):
    server, data = small_disk(0)
    eventually(lambda: server.metric(DATABASE_UP) == 0)
    assert not (data / "secret-key").exists()
    (data / "filler").unlink()
    eventually(lambda: is_recording(server))
    assert len((data / "secret-key").read_text()) > 50


def test_an_empty_key_is_mended(source, tmp_path):
    key = tmp_path / "data/secret-key"
    key.parent.mkdir()
    key.touch()
    with Server(tmp_path, *source):
        eventually(lambda: len(key.read_text()) > 50)
    assert key.stat().st_mode & 0o777 == 0o600


def test_postgresql_keeps_the_newest_within_the_size_limit_and_takes_changes(cluster, pool, source, tmp_path):
    with running_postgres() as postgres:
        assert run(tmp_path, "migrate", DATABASE_URL=postgres.url).returncode == 0
        text = "(SELECT string_agg(md5(part::text), '') FROM generate_series(1, 2500) part)"
        postgres.rows(OLD_ROWS.format(text=text) + " RETURNING 1")
        with Server(tmp_path, *source, KEEP_FOR_EVER, "--retention-mib=2", DATABASE_URL=postgres.url) as server:
            eventually(lambda: "at its size limit" in server.log.read_text())
            ((count, first),) = postgres.rows("SELECT count(*), min(start) FROM dashboard_revision WHERE uid = 'old'")
            assert 20 <= count <= 26
            assert first == 251 - count
            cluster.delete(pool.model(0))
            ((changed_at,),) = eventually(lambda: postgres.rows("SELECT time FROM dashboard_change LIMIT 1"))
            ready = [
                server.pool(pool, params={"at": changed_at + after})["endpoints"]["ready"] for after in (-0.01, 0.01)
            ]
            assert ready == [2, 1]
