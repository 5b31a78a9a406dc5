"""Poolwatch as its users run it: in a process of its own."""

import contextlib
import os
import subprocess
import sys
import tempfile

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.lab.fork_server import ForkServer
from tests.lab.processes import ROOT, Process, free_port, http

MANAGE = [sys.executable, ROOT / "manage.py"]

_NOT_INHERITED = (
    # Nothing of the machine's own cluster, database or proxy gets in.
    "POOLWATCH_",
    "KUBE",
    "DATABASE_URL",
    "DJANGO_",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    # Or each of the many processes would compile Poolwatch again.
    "PYTHONDONTWRITEBYTECODE",
)
_READ_AFTER_IMPORTS = ("POOLWATCH_", "DATABASE_URL")
"""Python or a library may read any other variable as it loads, which a fork has left behind."""

_fork_server = None


def environment(folder, **more):
    """The variables for a Poolwatch that keeps its data under `folder`, and has no kubeconfig unless given one."""
    inherited = {name: value for name, value in os.environ.items() if not name.upper().startswith(_NOT_INHERITED)}
    own = {"POOLWATCH_DATA_DIR": str(folder / "data"), "KUBECONFIG": str(folder / "no-kubeconfig")}
    return inherited | own | more


@contextlib.contextmanager
def forking(folder):
    """Within the block, Poolwatch starts as a fork where it can. Benchmarks stay outside, and time a whole start."""
    global _fork_server
    with ForkServer(ROOT, environment(folder)) as _fork_server:
        yield
    _fork_server = None


def _spawner(variables):
    can_fork = _fork_server and all(name.startswith(_READ_AFTER_IMPORTS) for name in variables)
    return _fork_server.start if can_fork else subprocess.Popen


def run(folder, *arguments, stdin=None, **env):
    """Runs a command to its end. The `command` fixture is quicker, where the process itself is not under test."""
    command = [str(word) for word in (*MANAGE, *arguments)]
    with contextlib.ExitStack() as stack:
        out, errors = (stack.enter_context(tempfile.TemporaryFile("w+")) for _ in range(2))
        reading, writing = os.pipe()
        with os.fdopen(reading) as given:
            child = _spawner(env)(command, stdin=given, stdout=out, stderr=errors, env=environment(folder, **env))
        stack.callback(child.kill)
        with contextlib.suppress(BrokenPipeError), os.fdopen(writing, "w") as pipe:
            pipe.write(stdin or "")
        status = child.wait(180)
        out.seek(0)
        errors.seek(0)
        return subprocess.CompletedProcess(command, status, out.read(), errors.read())


class Server(Process):
    """`poolwatch serve` on a loopback port, and a client for it. Further keywords are environment variables."""

    def __init__(self, folder, *flags, program=None, ready_at="/readyz", port=None, cwd=None, **env):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.session = http()
        # The server closes an idle connection after five seconds, which may be just as a request is sent on it.
        self.session.headers["Connection"] = "close"
        env["POOLWATCH_BIND"] = f"127.0.0.1:{self.port}"
        spawn = subprocess.Popen if program else _spawner(env)
        program = program or [*MANAGE, "serve"]
        super().__init__(
            [*program, *flags],
            log=folder / f"serve-{self.port}.log",
            is_ready=lambda: self.get(ready_at).ok,
            spawn=spawn,
            env=environment(folder, **env),
            cwd=cwd,
        )

    def get(self, path, **options):
        return self.session.get(self.url + path, timeout=60, **options)

    def post(self, path, **options):
        """With a CSRF token, as the pages send."""
        token = "x" * 32
        options["headers"] = {"X-CSRFToken": token} | options.get("headers", {})
        options["cookies"] = {"poolwatch_csrf": token} | options.get("cookies", {})
        return self.session.post(self.url + path, timeout=120, **options)

    def fleet(self, **options):
        return self.get("/api/v1/pools", **options).json()

    def pool(self, pool, **options):
        response = self.get(f"/api/v1/pools/{pool.key}", **options)
        assert response.ok, response.text
        return response.json()

    def codes(self, pool):
        return [finding["code"] for finding in self.pool(pool)["findings"]]

    def ceilings(self, pool, **options):
        return {band["priority"]: band["ceiling"] for band in self.pool(pool, **options)["bands"]}

    def metric(self, name, **options):
        lines = self.get("/metrics", **options).text.splitlines()
        return next(float(line.rpartition(" ")[2]) for line in lines if line.startswith(name))

    def socket(self, path="/ws/pools/", headers=None, **options):
        return connect(
            f"ws://127.0.0.1:{self.port}{path}", additional_headers=headers, proxy=None, max_size=None, **options
        )


def receive_until(socket, text, seconds=30):
    """Heartbeats keep a socket talking, so the number of messages is bounded as well."""
    for _ in range(200):
        if text in (message := socket.recv(seconds)):
            return message
    raise AssertionError(f"no message held {text!r}")


def closing_code(connection):
    with pytest.raises(ConnectionClosed) as closed:
        receive_until(connection, "never sent")
    return closed.value.rcvd.code
