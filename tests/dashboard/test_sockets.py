import asyncio
import re
import socket
import threading
import time

import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

from dashboard import runtime
from tests.lab import manifests
from tests.lab.poolwatch import Server, closing_code, receive_until
from tests.lab.processes import eventually


def test_a_socket_pushes_the_first_loads_fragments_and_then_only_what_changed(cluster, pool, serve):
    cluster.apply(*pool.objects())
    server, path = serve(), f"/pools/{pool.namespace}/qwen/"
    assert server.metric("poolwatch_rendered_views") == 0
    with server.socket(f"/ws{path}") as one, server.socket(f"/ws{path}") as two:
        whole, page = one.recv(10), server.get(path).text
        fragments = re.split(r'(?:</div>)?<(?:div|span) id="\w+" hx-swap-oob="\w+Morph"[^>]*>', whole)[1:-1]
        assert len(fragments) == 6
        assert all(fragment in page for fragment in fragments)
        assert re.fullmatch(r'<span id="pulse"[^>]*></span>', one.recv(10))
        assert server.metric("poolwatch_rendered_views") == 1
        cluster.apply(pool.model(9))
        change = receive_until(two, "3 ready endpoints")
        assert 'id="ladder"' not in change


@pytest.mark.parametrize(
    "origin", ["https://127.0.0.1:{port}", "http://localhost:{port}", "http://127.0.0.1:1", "http://127.0.0.1", "null"]
)
def test_another_origin_is_refused(demo, origin):
    with demo.socket(origin=demo.url) as same:
        assert "qwen3-32b" in same.recv(10)
    with pytest.raises(InvalidStatus, match="403"):
        demo.socket(origin=origin.format(port=demo.port)).recv(10)
    assert (
        demo.post("/api/v1/what-if", json={"config": ""}, headers={"Origin": origin.format(port=demo.port)}).status_code
        == 403
    )


def test_large_messages_and_too_many_sockets_are_refused(tmp_path):
    with Server(tmp_path, "--demo", "--max-sockets=1") as server, server.socket() as first:
        first.recv(10)
        with server.socket() as second:
            assert closing_code(second) == 4429
        first.send("x" * 5000)
        assert closing_code(first) == 1009
        eventually(lambda: server.metric("poolwatch_open_sockets") == 0)


def test_a_client_that_stops_reading_holds_up_nobody_and_is_dropped(cluster, pool, serve):
    cluster.apply(*pool.objects())
    server, path = serve("--no-deflate"), f"/ws/pools/{pool.namespace}/qwen/"
    with socket.socket() as deaf, server.socket(path) as healthy:
        deaf.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        deaf.connect(("127.0.0.1", server.port))
        upgrade = (
            "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: "
            + "A" * 22
            + "=="
        )
        deaf.sendall(f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n{upgrade}\r\n\r\n".encode())
        eventually(lambda: server.metric("poolwatch_open_sockets") == 2)
        for step in range(12):
            cluster.apply(pool.config_map(f"# edit {step} {'x' * 500_000}\n{pool.config}"))
            receive_until(healthy, f"# edit {step} ")
        eventually(lambda: server.metric("poolwatch_open_sockets") == 1, 60)


def test_a_thousand_viewers_reconnect_at_once_and_sigterm_ends_it_cleanly(tmp_path):
    async def crowd(server, then):
        sockets = await asyncio.gather(
            *(connect(f"ws://127.0.0.1:{server.port}/ws/pools/", proxy=None, open_timeout=90) for _ in range(1000))
        )
        assert all("qwen3-32b" in each for each in await asyncio.gather(*(each.recv() for each in sockets)))
        assert await asyncio.to_thread(server.metric, "poolwatch_rendered_views") == 1
        await asyncio.to_thread(then)
        await asyncio.gather(*(each.wait_closed() for each in sockets))
        return {each.close_code for each in sockets}

    with Server(tmp_path, "--demo", "--interval=300") as server:
        asyncio.run(crowd(server, server.kill))
        server.start()
        assert asyncio.run(crowd(server, server.stop)) == {1012}
    assert server.child.returncode == 0
    assert "Traceback" not in server.log.read_text()


def test_a_task_that_dies_restarts_and_healthz_tells(cluster, pool, serve, tmp_path):
    # The policy setting is the one way to run code inside the server.
    (tmp_path / "saboteur.py").write_text(
        "from pools.loaded import LoadedConfigs\n"
        "real, left = LoadedConfigs.apply, [1]\n"
        "def apply(self, facts):\n"
        "    if len(facts.pods) == 3 and left and left.pop():\n"
        "        raise RuntimeError\n"
        "    return real(self, facts)\n"
        "LoadedConfigs.apply = apply\n"
        "def policy(saturation, priorities): return []\n"
    )
    cluster.apply(*pool.objects())
    server = serve(POOLWATCH_POLICIES="unused=saboteur:policy", PYTHONPATH=str(tmp_path))
    cluster.apply(pool.model(2))
    eventually(lambda: server.get("/healthz").json()["down"] == ["collector"])
    eventually(lambda: server.get("/healthz").json() == {"status": "ok", "down": [], "restarts": 1})
    eventually(lambda: server.pool(pool)["endpoints"]["ready"] == 3)


def test_a_loop_that_keeps_dying_does_not_spin():
    runs, keeper, third = [], runtime.Supervisor(), threading.Event()

    def dying(stop):
        runs.append(time.monotonic())
        if len(runs) == 2:
            third.set()
        raise RuntimeError

    keeper.start("dying", dying)
    assert third.wait(30)
    keeper.stop()
    assert runs[1] - runs[0] >= 1


def test_markup_from_the_cluster_stays_text(cluster, pool, serve):
    markup = '<img src=x onerror="alert(1)">'
    refusal = manifests.condition("Accepted", False, markup, markup)
    status = {"parents": [{"parentRef": {"name": markup}, "conditions": [refusal]}]}
    stray = pool.objective(1, "stray", poolRef={"name": markup})
    cluster.apply(
        *pool.objects(
            pool.pool(status=status),
            pool.route(status=[refusal]),
            stray,
            pool.config_map(f"# {markup}\n{pool.config}"),
            pool.model(0, ready=False, waiting=markup),
        )
    )
    server, path = serve(), f"/pools/{pool.namespace}/qwen/"
    with server.socket(f"/ws{path}") as connection:
        pages = [
            connection.recv(10),
            *(
                server.get(each).text
                for each in ("/", path, f"{path}pods", f"/?q={markup}", f"/what-if/?pool={pool.namespace}/qwen")
            ),
        ]
    assert all("&lt;img src=x" in page and "<img src=x" not in page for page in pages)
    assert "\\<img" in server.get(f"{path}summary").text
