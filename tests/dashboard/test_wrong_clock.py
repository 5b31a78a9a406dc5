"""A Poolwatch whose clock is wrong, against a real API server whose clock is right."""

import time

from tests.dashboard.test_record import database
from tests.lab.faulty_serve import FaultyServer
from tests.lab.processes import eventually

DAY = 86_400
EXPIRED_SIGN_IN = "INSERT INTO dashboard_session (cookie_hash, sealed_token, expires) VALUES ('old', '', 0)"


def test_the_record_outlasts_a_step_ahead_and_a_start_with_that_clock(cluster, pool, tmp_path):
    def is_on_record(at):
        return not server.pool(pool, params={"at": at})["objects_assumed"]

    def count(condition):
        with database(server) as connection:
            return connection.execute(f"SELECT count(*) FROM dashboard_revision WHERE {condition}").fetchone()[0]

    def until_swept(change):
        """A sweep ends by deleting the sign-ins that have expired."""
        with database(server) as connection:
            connection.execute(EXPIRED_SIGN_IN)
            connection.commit()
            change()
            eventually(lambda: not connection.execute("SELECT 1 FROM dashboard_session").fetchall())

    cluster.apply(*pool.objects())
    with FaultyServer(tmp_path, "--kubeconfig", cluster.kubeconfig(), "--namespace", pool.namespace) as server:
        eventually(lambda: count("is_open AND end > start"))
        with database(server) as connection:
            (began,) = connection.execute("SELECT start FROM dashboard_revision WHERE is_open").fetchone()
        ahead = f"end > {began + DAY}"
        until_swept(lambda: server.set_clock_ahead(40 * DAY))
        server.stop()
        until_swept(server.start)
        assert count(ahead)

        server.set_clock_ahead(0)
        eventually(lambda: is_on_record(time.time()))
        assert is_on_record(began + 0.1)
        assert not count(ahead)
