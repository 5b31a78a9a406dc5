"""Builds the ASGI application around one Runtime."""

import contextlib
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import django_htmx
from channels.routing import ProtocolTypeRouter, URLRouter
from django.conf import settings
from django.core.exceptions import RequestAborted
from django.core.handlers.asgi import ASGIHandler
from django.urls import re_path
from servestatic import ServeStaticASGI

from dashboard import urls
from dashboard.access.guard import Guard
from dashboard.access.scopes import Application, Receive, Scope, Send
from dashboard.runtime import Runtime
from flowcontrol.prometheus.budget import Asker, asking


class _Handler(ASGIHandler):
    async def handle(self, scope: Any, receive: Callable[..., Any], send: Callable[..., Any]) -> None:
        """A view's thread runs on after its client has hung up, but its queries end."""
        has_left = threading.Event()

        async def receive_and_note() -> Any:
            message = await receive()
            if message["type"] == "http.disconnect":
                has_left.set()
            return message

        with asking(Asker(has_left=has_left.is_set)):
            await super().handle(scope, receive_and_note, send)

    async def listen_for_disconnect(self, receive: Callable[..., Any]) -> None:
        # Django would catch it too, but in a cycle that keeps every response in memory until a garbage collection.
        with contextlib.suppress(RequestAborted):
            await super().listen_for_disconnect(receive)


def _with_static_files(application: ASGIHandler) -> Application:
    files = ServeStaticASGI(application, settings.ASSETS / "static", settings.STATIC_URL, allow_all_origins=False)
    files.add_files(Path(django_htmx.__file__).with_name("static"), settings.STATIC_URL)
    return cast(Application, files)


async def _no_such_socket(scope: Scope, receive: Receive, send: Send) -> None:
    await send({"type": "websocket.close"})


async def _run_lifespan(runtime: Runtime, receive: Receive, send: Send) -> None:
    """The server sends one message as it starts, and one as it stops."""
    await receive()
    await runtime.start()
    await send({"type": "lifespan.startup.complete"})
    await receive()
    runtime.stop()
    await send({"type": "lifespan.shutdown.complete"})


def build(runtime: Runtime) -> Application:
    """The whole site: the guard, and behind it static files, Django's views and the websockets."""
    sockets = URLRouter([*urls.websocket_urlpatterns, re_path("", _no_such_socket)])  # type: ignore[arg-type]
    routes = ProtocolTypeRouter({"http": _with_static_files(_Handler()), "websocket": sockets})
    guarded = Guard(routes, runtime.options)
    shared = runtime.scope()

    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await _run_lifespan(runtime, receive, send)
        else:
            await guarded({**scope, **shared}, receive, send)

    return application
