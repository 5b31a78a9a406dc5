"""Starts `manage.py` as a fork of a process that has done most of its imports, which are most of a start.

Each fork has its own arguments, variables and files, reads its settings itself, and exits as any Python does.
"""

import contextlib
import gc
import importlib
import json
import os
import pkgutil
import runpy
import select
import signal
import socket
import subprocess
import sys
from pathlib import Path

_LIBRARIES = (
    "channels.generic.websocket",
    "django.core.handlers.asgi",
    "django.core.management",
    "django.db.migrations.executor",
    "django.db.models",
    "django.forms",
    "django.template.defaulttags",
    "prometheus_client",
    "pydantic_settings",
    "uvicorn",
)
_PACKAGES = ("pools", "flowcontrol")
"""They know no Django, so nothing in them depends on the settings."""
_LONGEST_REQUEST_BYTES = 128 * 1024


class ForkServer:
    """The process to fork. It starts when first needed, and ends with the block or with the process that began it."""

    def __init__(self, root, env):
        self._options = {"cwd": root, "env": env}
        self._child = None

    def __enter__(self):
        self._socket, self._their_socket = socket.socketpair(type=socket.SOCK_SEQPACKET)
        return self

    def __exit__(self, *_):
        self._socket.close()
        self._their_socket.close()
        if self._child:
            self._child.wait()

    def start(self, command, *, stdin, stdout, stderr, env, cwd=None):
        """As `subprocess.Popen`, for a command of Python and a script. The three streams are open files."""
        if self._child is None:
            self._child = subprocess.Popen([sys.executable, "-m", __name__], stdin=self._their_socket, **self._options)
            self._their_socket.close()
        request = {"argv": command[1:], "env": env, "cwd": str(cwd or Path.cwd())}
        ours, theirs = os.pipe()
        files = [stdin.fileno(), stdout.fileno(), stderr.fileno(), theirs]
        socket.send_fds(self._socket, [json.dumps(request).encode()], files)
        os.close(theirs)
        return Fork(command, os.fdopen(ours, "rb", buffering=0))


class Fork:
    """As much of `subprocess.Popen` as the tests use. The pipe gives the process's ID, and later its exit status."""

    def __init__(self, command, pipe):
        self.args = command
        pid = pipe.readline()
        assert pid, "the fork server has ended; its stderr says why"
        self.pid = int(pid)
        self.returncode = None
        self._pipe = pipe

    def poll(self):
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def wait(self, timeout=None):
        if self.returncode is None:
            # Unlike `select.select`, this takes the high descriptors of a test with many sockets.
            ended = select.poll()
            ended.register(self._pipe, select.POLLIN)
            if not ended.poll(None if timeout is None else timeout * 1000):
                raise subprocess.TimeoutExpired(self.args, timeout)
            with self._pipe:
                self.returncode = int(self._pipe.readline())
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _import_ahead():
    for name in _LIBRARIES:
        importlib.import_module(name)
    for package in _PACKAGES:
        for module in pkgutil.walk_packages([package], f"{package}."):
            if ".management" not in module.name:
                importlib.import_module(module.name)
    # Or each fork's garbage collector would touch, and so copy, all of this.
    gc.freeze()


def _fork_for_each_request():
    """Returns only in a fork, with its request and its files."""
    # Nobody waits for the forks, and Ctrl-C is for them and for pytest.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    on_interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
    with socket.socket(fileno=os.dup(0)) as requests:
        while True:
            message, files, *_ = socket.recv_fds(requests, _LONGEST_REQUEST_BYTES, 4)
            if not message:
                sys.exit()
            if os.fork() == 0:
                break
            for file in files:
                os.close(file)
    *streams, pipe = files
    _fork_and_report(pipe)
    signal.signal(signal.SIGINT, on_interrupt)
    return json.loads(message), streams


def _fork_and_report(pipe):
    """Only a parent learns an exit status, so one stays behind to pass it on. Returns in the child."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if child := os.fork():
        with contextlib.suppress(BrokenPipeError):
            os.write(pipe, b"%d\n" % child)
            _, status = os.waitpid(child, 0)
            os.write(pipe, b"%d\n" % os.waitstatus_to_exitcode(status))
        os._exit(0)
    os.close(pipe)


def _run(request, streams):
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    sys.argv = request["argv"]
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    _import_ahead()
    _run(*_fork_for_each_request())
