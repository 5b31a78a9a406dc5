"""Finding programs, running them, and waiting for things."""

import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import requests

ROOT = Path(__file__).resolve().parents[2]
TOOLS = Path(os.environ.get("POOLWATCH_TOOLS", f"/var/tmp/poolwatch-tools-{os.getuid()}"))
SEARCH_PATH = os.pathsep.join([str(TOOLS / "bin"), os.environ["PATH"], str(TOOLS / "debian/usr/bin")])


class MissingTool(Exception):
    pass


def tool(name):
    path = shutil.which(name, path=SEARCH_PATH)
    if path is None:
        raise MissingTool(f"{name} is not installed; scripts/test installs it")
    return path


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


_handed_out = set()


def free_port():
    """From below the range that outgoing connections use, so that it stays free across a restart."""
    while True:
        port = 10_000 + int.from_bytes(os.urandom(2)) % 20_000
        if port not in _handed_out and not listening(port):
            _handed_out.add(port)
            return port


def http():
    session = requests.Session()
    session.trust_env = False
    return session


def eventually(check, seconds=30):
    """Returns the first truthy result. The deadline only guards against a hang."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if result := check():
                return result
            failure = AssertionError(f"still {result!r} after {seconds} s")
        except (AssertionError, LookupError, requests.RequestException) as error:
            failure = error
        if time.monotonic() > deadline:
            raise failure
        time.sleep(0.05)


class Process:
    def __init__(self, command, log, is_ready, **popen):
        self.command, self.log, self._is_ready, self._popen = list(map(str, command)), log, is_ready, popen
        self.child = None

    def start(self):
        if self.child is None or self.child.poll() is not None:
            with self.log.open("ab") as log:
                self.child = subprocess.Popen(
                    self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **self._popen
                )
            try:
                eventually(lambda: self.child.poll() is not None or self._is_ready(), 90)
                assert self.child.poll() is None, self.log.read_text()[-3000:]
            except BaseException:
                self.kill()
                raise
        return self

    def stop(self):
        if self.child and self.child.poll() is None:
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
