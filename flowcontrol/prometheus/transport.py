"""Connections that never retry, and that hang up when their asker leaves. Prometheus then stops the query."""

import contextlib
import functools
import socket
import threading
from collections.abc import Callable
from typing import Any

from requests.adapters import HTTPAdapter

from flowcontrol.prometheus.budget import LOOK_SECONDS, current_asker


class Adapter(HTTPAdapter):
    def __init__(self, server_name: str | None) -> None:
        super().__init__()
        self._server_name = server_name

    def build_connection_pool_key_attributes(self, *args: Any, **kwargs: Any) -> Any:
        host, options = super().build_connection_pool_key_attributes(*args, **kwargs)
        return host, {**options, "server_hostname": self._server_name} if self._server_name else options

    def get_connection_with_tls_context(self, *args: Any, **kwargs: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*args, **kwargs)
        pool.ConnectionCls = _hanging_up(type(pool).ConnectionCls)
        return pool


@functools.cache
def _hanging_up(plain: Any) -> type:
    """The class of connection differs for HTTP, TLS and SOCKS."""

    def getresponse(connection: Any) -> Any:
        asker, is_answered = current_asker(), threading.Event()
        if asker.has_left:
            # A copy, since TLS allows only the reading thread to touch its socket.
            line = socket.socket(fileno=socket.dup(connection.sock.fileno()))
            watch = functools.partial(_watch, asker.has_left, line, is_answered)
            threading.Thread(target=watch, name="query watch", daemon=True).start()
        try:
            return plain.getresponse(connection)
        finally:
            is_answered.set()

    return type(plain.__name__, (plain,), {"getresponse": getresponse})


def _watch(has_left: Callable[[], bool], line: socket.socket, is_answered: threading.Event) -> None:
    with line, contextlib.suppress(OSError):
        while not is_answered.wait(LOOK_SECONDS):
            if has_left():
                line.shutdown(socket.SHUT_RDWR)
