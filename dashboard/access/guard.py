"""The outermost check, for pages and sockets alike: address, host, origin, size and path prefix."""

import contextlib
from collections.abc import Awaitable, Callable, Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings

from dashboard.options import ServeOptions

Scope = dict[str, Any]
Receive = Callable[[], Awaitable[dict[str, Any]]]
Send = Callable[[dict[str, Any]], Awaitable[None]]
Application = Callable[[Scope, Receive, Send], Awaitable[None]]
Origin = tuple[str, str, int]

_TOO_LARGE = 413, "The request is larger than the limit of 4 MiB."
_DEFAULT_PORTS = {"http": 80, "https": 443}


def address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        parsed = ip_address(text)
    except ValueError:
        return None
    return getattr(parsed, "ipv4_mapped", None) or parsed


def is_loopback(host: str) -> bool:
    parsed = address(host)
    return parsed.is_loopback if parsed else host == "localhost"


def comes_from(scope: Scope, networks: Iterable[IPv4Network | IPv6Network]) -> bool:
    peer = address((scope.get("client") or ("",))[0])
    return peer is not None and any(peer in network for network in networks)


def header(scope: Scope, name: str) -> list[str]:
    wanted = name.lower().encode()
    return [value.decode(errors="replace") for key, value in scope["headers"] if key == wanted]


def _origin(url: str) -> Origin | None:
    with contextlib.suppress(KeyError, ValueError):
        parts = urlsplit(url)
        if parts.hostname and "@" not in parts.netloc:
            return parts.scheme, parts.hostname, parts.port or _DEFAULT_PORTS[parts.scheme]
    return None


class Guard:
    def __init__(self, application: Application, options: ServeOptions) -> None:
        self._application, self._options = application, options
        self._public = _origin(settings.PUBLIC_URL.geturl())
        self._hosts = {"localhost", *(host.lower() for host in options.allowed_host)}
        self._hosts |= {self._public[1]} if self._public else set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        host = next(iter(header(scope, "host")), "")
        scheme = self._scheme(scope, host)
        if refusal := self._refusal(scope, _origin(f"{scheme}://{host}")):
            await _refuse(scope, send, *refusal)
            return
        # A proxy may pass the prefix on or strip it; both work.
        prefix, path = settings.PATH_PREFIX, scope["path"]
        path = path if f"{path}/".startswith(f"{prefix}/") else prefix + path
        scope = {**scope, "path": path + "/" if path == prefix else path, "root_path": prefix}
        if scope["type"] == "http":
            scope["scheme"], receive = scheme, _bounded(scope, receive, send)
        await self._application(scope, receive, send)

    def _scheme(self, scope: Scope, host: str) -> str:
        if self._public and _origin(f"{self._public[0]}://{host}") == self._public:
            return self._public[0]
        forwarded = header(scope, "x-forwarded-proto") if comes_from(scope, self._options.trusted_proxy) else []
        return "https" if (forwarded or [scope.get("scheme", "")])[-1] in ("https", "wss") else "http"

    def _refusal(self, scope: Scope, own: Origin | None) -> tuple[int, str] | None:
        local_only = self._options.auth is None
        if local_only and not all(
            is_loopback(end[0]) for end in (scope.get("client"), scope.get("server")) if end and end[1] is not None
        ):
            return 403, "Poolwatch serves only loopback until --auth is set to token, proxy or none."
        # A name can be rebound to our address by another site. An address cannot.
        by_address = own and address(own[1]) and (is_loopback(own[1]) or not local_only)
        is_probe = scope["path"].removeprefix(settings.PATH_PREFIX) in ("/healthz", "/readyz")
        if not (by_address or is_probe or (own and (own[1] in self._hosts or "*" in self._hosts))):
            return 400, "Poolwatch does not answer to this host name. Set POOLWATCH_PUBLIC_URL or --allowed-host."
        acts = scope["type"] == "websocket" or scope["method"] not in ("GET", "HEAD")
        if acts and any(_origin(given) not in {own, self._public} - {None} for given in header(scope, "origin")):
            return 403, "The Origin differs from this page's. Behind a proxy, set POOLWATCH_PUBLIC_URL."
        if any(
            length.isdigit() and int(length) > settings.MAX_REQUEST_BYTES for length in header(scope, "content-length")
        ):
            return _TOO_LARGE
        return (
            (400, "The URL holds a NUL character.")
            if "\0" in scope["path"] or b"%00" in scope["query_string"]
            else None
        )


def _bounded(scope: Scope, receive: Receive, send: Send) -> Receive:
    """A chunked body states no length, and Django would spool all of it to disk."""
    received = 0

    async def receive_within_limit() -> dict[str, Any]:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        if received <= settings.MAX_REQUEST_BYTES:
            return message
        await _refuse(scope, send, *_TOO_LARGE)
        return {"type": "http.disconnect"}

    return receive_within_limit


async def _refuse(scope: Scope, send: Send, status: int, reason: str) -> None:
    if scope["type"] == "websocket":
        await send({"type": "websocket.close"})
        return
    await send({"type": "http.response.start", "status": status, "headers": [(b"content-type", b"text/plain")]})
    await send({"type": "http.response.body", "body": f"{reason}\n".encode()})
