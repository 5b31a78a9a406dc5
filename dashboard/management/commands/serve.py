"""Serve the dashboard."""

import gc
import logging
import resource
import signal
import socket
import sys
from argparse import ArgumentParser
from typing import Any

import uvicorn
from django.conf import settings
from django.core.management.base import CommandError

from dashboard import application
from dashboard.access.guard import is_loopback
from dashboard.live.consumers import SEND_SECONDS
from dashboard.options import EVERY_ADDRESS, Address, ServeOptions
from dashboard.runtime import Runtime
from pools.errors import BadInput
from pools.management.base import PoolwatchCommand

_LARGEST_MESSAGE_BYTES = 4096
"""Of a message from a page, which has next to nothing to say."""
_SPARE_FILES = 1000
"""Open files besides the websockets: watches, queries, the database and plain requests."""
_THREAD_SWITCH_SECONDS = 0.001
"""A request changes threads several times, and each time waits this long for a busy collector."""
_SHUTDOWN_SECONDS = 2
"""How long requests under way may hold up a stop."""

logger = logging.getLogger(__name__)


class Command(PoolwatchCommand):
    help = __doc__

    def add_arguments(self, parser: ArgumentParser) -> None:
        ServeOptions.add_flags(parser)

    def handle(self, *args: Any, **flags: Any) -> None:
        options = ServeOptions.load(flags)
        address = options.address()
        if options.auth is None and not is_loopback(address.host):
            raise BadInput(
                f"{address.host} is not loopback. To serve it, choose --auth token, --auth proxy or --auth none."
            )
        config = _uvicorn_config(options)
        _allow_open_files(options.max_sockets + _SPARE_FILES)
        listener = _listen(address, config.backlog)
        host = f"[{address.host}]" if address.is_ipv6 else address.host
        port = listener.getsockname()[1]
        logger.info("Poolwatch is at http://%s:%d%s/", host, port, settings.PATH_PREFIX)
        # What is loaded by now lives as long as the process, so the garbage collector need not visit it again.
        gc.freeze()
        sys.setswitchinterval(_THREAD_SWITCH_SECONDS)
        # Uvicorn raises the signal again after its clean stop, which would read as a failure.
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, lambda *_: sys.exit(0))
        uvicorn.Server(config).run([listener])


def _uvicorn_config(options: ServeOptions) -> uvicorn.Config:
    return uvicorn.Config(
        application.build(Runtime(options)),
        lifespan="on",
        ws="websockets-sansio",
        ws_max_size=_LARGEST_MESSAGE_BYTES,
        ws_per_message_deflate=not options.no_deflate,
        # The guard decides which proxies to believe, and needs the real peer for that.
        proxy_headers=False,
        server_header=False,
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )


def _listen(address: Address, backlog: int) -> socket.socket:
    is_dual = address.host == EVERY_ADDRESS and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if address.is_ipv6 or is_dual else socket.AF_INET
    host = "" if address.host == EVERY_ADDRESS else address.host
    try:
        listener = socket.create_server((host, address.port), family=family, backlog=backlog, dualstack_ipv6=is_dual)
    except OSError as error:
        raise CommandError(f"Cannot listen on {address.host}:{address.port}: {error.strerror}") from error
    if hasattr(socket, "TCP_USER_TIMEOUT"):
        # A closed socket whose client never reads would otherwise keep its buffers for as long as the client likes.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, SEND_SECONDS * 1000)
    return listener


def _allow_open_files(needed: int) -> None:
    """Raises this process's limit on open files to what is needed, as far as the system allows."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= needed:
        return
    allowed = needed if hard == resource.RLIM_INFINITY else min(needed, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
