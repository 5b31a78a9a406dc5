"""Finding programs, running them, and waiting for things."""

import os
import random
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest
import requests

ROOT = Path(__file__).resolve().parents[2]
TOOLS = Path(os.environ.get("POOLWATCH_TOOLS", f"/var/tmp/poolwatch-tools-{os.getuid()}"))
SEARCH_PATH = os.pathsep.join([str(TOOLS / "bin"), os.environ["PATH"], str(TOOLS / "debian/usr/bin")])

_PORTS = range(10_000, 30_000)
"""Below the range that outgoing connections use, so that a port stays free while its server restarts."""
_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 0.25
"""Asking more often than this, in a long wait, takes the processor from the servers that are waited for."""

LEFT_OUT = "left out of --fast"
servers_allowed = True
"""False under `--fast`."""


class MissingTool(Exception):
    """A program that a test needs is not installed."""


def _leave_out_if_fast():
    """Whatever test or fixture asks for a server ends here, so no list of them has to be kept."""
    if not servers_allowed:
        pytest.skip(LEFT_OUT)


def tool(name):
    """The path of a program, preferring the one that scripts/test installed."""
    _leave_out_if_fast()
    path = shutil.which(name, path=SEARCH_PATH)
    if path is None:
        raise MissingTool(f"{name} is not installed; scripts/test installs it")
    return path


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _own_ports():
    """Each of pytest's workers has ports of its own, since a port is chosen some time before it is used."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
    ports = list(_PORTS[worker::workers])
    # So that two runs on one machine are unlikely to meet.
    random.SystemRandom().shuffle(ports)
    return ports


_unused_ports = _own_ports()


def free_port():
    """A loopback port that nothing listens on, and that has not been handed out before."""
    while True:
        port = _unused_ports.pop()
        if not listening(port):
            return port


def http():
    """A session that ignores the machine's proxy settings."""
    session = requests.Session()
    session.trust_env = False
    return session


def eventually(check, seconds=90):
    """Returns the first truthy result. The deadline only guards against a hang."""
    deadline = time.monotonic() + seconds
    pause = _FIRST_PAUSE_SECONDS
    while True:
        try:
            if result := check():
                return result
            failure = AssertionError(f"still {result!r} after {seconds} s")
        except (AssertionError, LookupError, requests.RequestException) as error:
            failure = error
        if time.monotonic() > deadline:
            raise failure
        time.sleep(pause)
        pause = min(pause * 1.2, _LONGEST_PAUSE_SECONDS)


class Process:
    """A server that can be stopped and started again. As a context manager, it runs for the length of the block."""

    def __init__(self, command, log, is_ready, spawn=subprocess.Popen, **popen):
        _leave_out_if_fast()
        self.command = [str(word) for word in command]
        self.log = log
        self.child = None
        self._is_ready = is_ready
        self._spawn = spawn
        self._popen = popen

    @property
    def running(self):
        return self.child is not None and self.child.poll() is None

    def start(self):
        """Returns once the server is ready. If it exits first, the failure shows the end of its log."""
        if self.running:
            return self
        with self.log.open("ab") as log, Path(os.devnull).open() as nothing:
            self.child = self._spawn(self.command, stdin=nothing, stdout=log, stderr=log, **self._popen)
        try:
            eventually(lambda: not self.running or self._is_ready(), 90)
            assert self.running, self.log.read_text()[-3000:]
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self):
        if not self.running:
            return
        self.child.terminate()
        try:
            self.child.wait(15)
        except subprocess.TimeoutExpired:
            self.kill()

    def kill(self):
        self.child.kill()
        self.child.wait()

    __enter__ = start

    def __exit__(self, *_):
        self.stop()
