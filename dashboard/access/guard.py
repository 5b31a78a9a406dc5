"""The outermost check, for pages and sockets alike: address, host, origin, size and path prefix."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings

from dashboard.access import scopes
from dashboard.access.scopes import Application, Receive, Scope, Send
from dashboard.options import ServeOptions


@dataclass(frozen=True, slots=True)
class _Origin:
    scheme: str
    host: str
    port: int


@dataclass(frozen=True, slots=True)
class _Refusal:
    status: int
    reason: str


_NOT_LOOPBACK = _Refusal(403, "Poolwatch serves only loopback until --auth is set to token, proxy or none.")
_UNKNOWN_HOST = _Refusal(
    400, "Poolwatch does not answer to this host name. Set POOLWATCH_PUBLIC_URL or --allowed-host."
)
_FOREIGN_ORIGIN = _Refusal(403, "The Origin differs from this page's. Behind a proxy, set POOLWATCH_PUBLIC_URL.")
_TOO_LARGE = _Refusal(413, "The request is larger than the limit of 4 MiB.")
_HOLDS_NUL = _Refusal(400, "The URL holds a NUL character.")

_DEFAULT_PORTS = {"http": 80, "https": 443}
# A kubelet or a load balancer asks for these under a name of its own choosing.
_PROBES = ("/healthz", "/readyz")


def is_loopback(host: str) -> bool:
    parsed = scopes.address(host)
    return parsed.is_loopback if parsed else host == "localhost"


class Guard:
    """ASGI middleware that refuses a connection before Django or a consumer sees it."""

    def __init__(self, application: Application, options: ServeOptions) -> None:
        self._application = application
        self._loopback_only = options.auth is None
        self._trusted_proxies = options.trusted_proxy
        self._public = _origin(settings.PUBLIC_URL.geturl())
        self._hosts = {"localhost", *(host.lower() for host in options.allowed_host)}
        if self._public:
            self._hosts.add(self._public.host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        host = scopes.first_header(scope, "host")
        scheme = self._scheme(scope, host)
        refusal = self._refusal(scope, _origin(f"{scheme}://{host}"))
        if refusal:
            await _refuse(scope, send, refusal)
            return
        inner = {**scope, "path": _with_prefix(scope["path"]), "root_path": settings.PATH_PREFIX}
        if scope["type"] == "http":
            inner["scheme"] = scheme
            receive = _bounded(scope, receive, send)
        await self._application(inner, receive, send)

    def _scheme(self, scope: Scope, host: str) -> str:
        """The scheme that the browser used, which behind a proxy is not the connection's."""
        if self._public and _origin(f"{self._public.scheme}://{host}") == self._public:
            return self._public.scheme
        scheme = scope.get("scheme", "")
        forwarded = scopes.headers(scope, "x-forwarded-proto")
        if forwarded and scopes.comes_from(scope, self._trusted_proxies):
            scheme = forwarded[-1]
        return "https" if scheme in ("https", "wss") else "http"

    def _refusal(self, scope: Scope, addressed: _Origin | None) -> _Refusal | None:
        """Why it is refused, if it is. `addressed` is the Host header's origin, or None if that is malformed."""
        if self._loopback_only and not _is_local(scope):
            return _NOT_LOOPBACK
        if not _is_probe(scope) and not self._answers_to(addressed):
            return _UNKNOWN_HOST
        if _needs_own_origin(scope) and self._has_foreign_origin(scope, addressed):
            return _FOREIGN_ORIGIN
        if _declares_too_much(scope):
            return _TOO_LARGE
        if "\0" in scope["path"] or b"%00" in scope["query_string"]:
            return _HOLDS_NUL
        return None

    def _answers_to(self, addressed: _Origin | None) -> bool:
        if addressed is None:
            return False
        if addressed.host in self._hosts or "*" in self._hosts:
            return True
        # Another site can rebind its name to our address. It cannot do that with an address.
        if scopes.address(addressed.host) is None:
            return False
        return is_loopback(addressed.host) or not self._loopback_only

    def _has_foreign_origin(self, scope: Scope, addressed: _Origin | None) -> bool:
        """Whether another site's page sent it. A browser always names its origin; a program need not."""
        ours = {origin for origin in (addressed, self._public) if origin}
        return any(_origin(given) not in ours for given in scopes.headers(scope, "origin"))


def _origin(url: str) -> _Origin | None:
    """The URL's origin, or None if it has no plain one."""
    try:
        parts = urlsplit(url)
        port = parts.port or _DEFAULT_PORTS[parts.scheme]
    except (KeyError, ValueError):
        return None
    if not parts.hostname or "@" in parts.netloc:
        return None
    return _Origin(parts.scheme, parts.hostname, port)


def _is_local(scope: Scope) -> bool:
    """Whether both ends are on loopback. An end with no port is a Unix socket, which is local too."""
    ends = [scope[side] for side in ("client", "server") if scope.get(side)]
    return all(port is None or is_loopback(host) for host, port in ends)


def _is_probe(scope: Scope) -> bool:
    path: str = scope["path"]
    return path.removeprefix(settings.PATH_PREFIX) in _PROBES


def _needs_own_origin(scope: Scope) -> bool:
    """Whether it is a socket or a post. A browser hides only the answer to a GET from other sites."""
    return scope["type"] == "websocket" or scope["method"] not in ("GET", "HEAD")


def _declares_too_much(scope: Scope) -> bool:
    lengths = [int(text) for text in scopes.headers(scope, "content-length") if text.isdecimal()]
    return any(length > settings.MAX_REQUEST_BYTES for length in lengths)


def _with_prefix(path: str) -> str:
    """The path with its prefix, which a proxy may pass on or strip."""
    prefix: str = settings.PATH_PREFIX
    if path == prefix:
        return f"{prefix}/"
    if path.startswith(f"{prefix}/"):
        return path
    return prefix + path


def _bounded(scope: Scope, receive: Receive, send: Send) -> Receive:
    """A `receive` that stops at the limit. A chunked body states no length, and Django would spool it all to disk."""
    received = 0

    async def receive_within_limit() -> dict[str, Any]:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        if received <= settings.MAX_REQUEST_BYTES:
            return message
        await _refuse(scope, send, _TOO_LARGE)
        return {"type": "http.disconnect"}

    return receive_within_limit


async def _refuse(scope: Scope, send: Send, refusal: _Refusal) -> None:
    if scope["type"] == "websocket":
        await send({"type": "websocket.close"})
        return
    headers = [(b"content-type", b"text/plain")]
    await send({"type": "http.response.start", "status": refusal.status, "headers": headers})
    await send({"type": "http.response.body", "body": f"{refusal.reason}\n".encode()})
