"""Builds the ASGI application around one Runtime."""

import importlib.util
from pathlib import Path
from typing import cast

from channels.routing import ProtocolTypeRouter, URLRouter
from django.conf import settings
from django.core.handlers.asgi import ASGIHandler
from django.urls import re_path
from servestatic import ServeStaticASGI

from dashboard import urls
from dashboard.access.guard import Application, Guard, Receive, Scope, Send
from dashboard.runtime import Runtime


def _package(name: str) -> Path:
    """Importing plotly would cost a second for the sake of one file."""
    spec = importlib.util.find_spec(name)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(name)
    return Path(spec.origin).parent


def _with_static_files(application: ASGIHandler) -> Application:
    files = ServeStaticASGI(application, settings.ASSETS / "static", settings.STATIC_URL, allow_all_origins=False)
    files.add_files(_package("django_htmx") / "static", settings.STATIC_URL)
    files.add_file_to_dictionary(
        f"{settings.STATIC_URL}plotly.min.js", str(_package("plotly") / "package_data/plotly.min.js")
    )
    return cast(Application, files)


async def _no_such_socket(scope: Scope, receive: Receive, send: Send) -> None:
    await send({"type": "websocket.close"})


def build(runtime: Runtime) -> Application:
    sockets = URLRouter([*urls.websocket_urlpatterns, re_path("", _no_such_socket)])  # type: ignore[arg-type]
    routes = ProtocolTypeRouter({"http": _with_static_files(ASGIHandler()), "websocket": sockets})
    guarded = Guard(routes, runtime.options)

    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            await guarded({**scope, "runtime": runtime}, receive, send)
            return
        await receive()
        await runtime.start()
        await send({"type": "lifespan.startup.complete"})
        await receive()
        runtime.stop()
        await send({"type": "lifespan.shutdown.complete"})

    return application
