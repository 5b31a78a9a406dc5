"""Replicas whose recorder hangs."""

import contextlib
import signal
import time

import pytest

from tests.lab.faulty_serve import FaultyServer
from tests.lab.postgres import running_postgres
from tests.lab.processes import eventually

RECORDER = "poolwatch_recorder"
DATABASE_UP = 'poolwatch_source_up{source="database"}'


@pytest.fixture
def start_replica(cluster, pool, tmp_path):
    cluster.apply(*pool.objects())
    source = ["--kubeconfig", cluster.kubeconfig(), "--namespace", pool.namespace]
    with contextlib.ExitStack() as running:
        yield lambda name, **env: running.enter_context(FaultyServer(tmp_path / name, *source, **env))


@contextlib.contextmanager
def stopped(server):
    server.child.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.child.send_signal(signal.SIGCONT)


def on_record(server, pool):
    """The priorities of the present, or None if it has no record."""
    present = server.pool(pool, params={"at": time.time()})
    return None if present["objects_assumed"] else [band["priority"] for band in present["bands"]]


def test_on_postgresql_another_replica_takes_over_and_the_old_one_writes_nothing(cluster, pool, start_replica):
    hangs = {
        55: stopped,
        56: lambda server: server.recorder_hanging("step"),
        57: lambda server: server.recorder_hanging("transaction"),
    }
    with running_postgres() as postgres:
        old = start_replica("first", DATABASE_URL=postgres.url)
        eventually(lambda: on_record(old, pool))
        new = start_replica("second", DATABASE_URL=postgres.url)
        for priority, hang in hangs.items():
            with hang(old):
                eventually(lambda new=new: new.metric(RECORDER) == 1)
                cluster.apply(pool.objective(priority))
                eventually(lambda new=new, priority=priority: priority in (on_record(new, pool) or ()))
                if hang is not stopped:
                    assert (old.metric(RECORDER), old.metric(DATABASE_UP)) == (0, 0)
                before = postgres.rows("SELECT id, start, is_open FROM dashboard_revision WHERE uid != '' ORDER BY id")
            # It counts as down from the end of its lease until its recorder has taken another step.
            eventually(lambda old=old, new=new: old.metric(DATABASE_UP) == new.metric(DATABASE_UP) == 1)
            after = postgres.rows("SELECT id, start, is_open FROM dashboard_revision WHERE uid != '' ORDER BY id")
            assert after == before
            assert [is_open for _, _, is_open in after].count(True) == 1
            assert (old.metric(RECORDER), new.metric(RECORDER)) == (0, 1)
            old, new = new, old


def test_on_sqlite_both_processes_say_that_nothing_is_recorded(pool, start_replica, tmp_path):
    first = start_replica("first")
    eventually(lambda: on_record(first, pool))
    second = start_replica("second", POOLWATCH_DATA_DIR=str(tmp_path / "first/data"))
    with first.recorder_hanging("step"):
        eventually(lambda: first.metric(DATABASE_UP) == second.metric(DATABASE_UP) == 0)
        assert "Changes may not be on record:</strong> this replica&#x27;s recorder hangs" in first.get("/").text
        assert "role writes nothing" in second.fleet()["sources"]["database"]["detail"]
        assert first.metric(RECORDER) == second.metric(RECORDER) == 0
    eventually(lambda: first.metric(DATABASE_UP) == second.metric(DATABASE_UP) == first.metric(RECORDER) == 1)
