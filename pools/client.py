"""Requests to the API server. The official client brings credentials and TLS; bodies stay plain JSON."""

import math
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any

import urllib3
from kubernetes import client
from kubernetes.client import rest
from pydantic_core import from_json

from pools import credentials, errors, exec_plugin
from pools.exec_plugin import Credential
from pools.fields import Raw
from pools.renewal import Renewal
from pools.server_clock import ServerClock

CONNECT_SECONDS = 3
READ_SECONDS = 13
_CONNECTIONS = 64
"""Kept open for reuse. Each watch holds one for as long as it runs."""
_RELOAD_SECONDS = 2
"""Every watch meets a 401 at the same moment, and one reading of the credentials serves them all."""
_LONGEST_DETAIL = 200
"""Characters of a library's error that are worth showing."""


class KubernetesError(Exception):
    """A request failed. `status` is None if the API server gave no proper answer."""

    def __init__(self, message: str, status: int | None = None, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


class NoCredentials(KubernetesError):
    """No request was sent, because no usable kubeconfig or service account was found."""


class PluginFailed(KubernetesError):
    """No request was sent, because the kubeconfig's exec plugin gave no credential. It will be run again."""


class Client:
    """One connection to the API server, shared by all threads. Every failure is a KubernetesError."""

    def __init__(self, kubeconfig: str | None, context: str | None) -> None:
        self._kubeconfig = kubeconfig
        self._context = context
        self._lock = threading.Lock()
        self._api: Any = None
        self._loaded_at = -math.inf
        self._renewal: Renewal | None = None
        self._in_use: Credential | None = None
        self.server_clock = ServerClock()
        self.no_credentials = ""
        """Why no credentials could be loaded; empty once some have been."""

    @property
    def configuration(self) -> Any:
        """The official client's Configuration, for the server's address and CA. Asking for it runs no plugin."""
        return self._connected().configuration

    @property
    def proxy(self) -> str | None:
        """The proxy through which the API server is reached, if any."""
        configuration = self.configuration
        is_bypassed = rest.should_bypass_proxies(configuration.host, configuration.no_proxy or "")
        return None if is_bypassed else configuration.proxy

    def authorization(self) -> str | None:
        """The Authorization header for a request that is about to go to the API server by other means."""
        bearer: dict[str, str] = self._authenticated().configuration.auth_settings().get("BearerToken", {})
        return bearer.get("value")

    def certificate(self) -> tuple[str, str] | None:
        """The files of the client certificate and its key, for such a request."""
        configuration = self._authenticated().configuration
        return (configuration.cert_file, configuration.key_file) if configuration.cert_file else None

    def get(self, path: str, query: Mapping[str, object] | None = None, accept: str = "application/json") -> Raw:
        return _body(self._send("GET", path, query, accept))

    def review(self, path: str, body: Raw) -> Raw:
        """Post a TokenReview or an access review; these store nothing."""
        return _body(self._send("POST", path, None, "application/json", body))

    def stream(self, path: str, query: Mapping[str, object], accept: str) -> Iterator[Raw]:
        """A watch's events. Raises at once if the watch is refused; the iterator raises if it breaks later."""
        return _events(self._send("GET", path, query, accept))

    def _connected(self, *, reload: bool = False) -> Any:
        """The official client. The kubeconfig is read on first use and after a refusal: a new one needs no restart."""
        with self._lock:
            needs_loading = reload or self._api is None
            if needs_loading and time.monotonic() - self._loaded_at > _RELOAD_SECONDS:
                self._load()
                self._loaded_at = time.monotonic()
            if self._api is None:
                raise NoCredentials(self.no_credentials)
            return self._api

    def _load(self) -> None:
        try:
            found = credentials.load(self._kubeconfig, self._context)
        except credentials.Unusable as error:
            # Credentials that were loaded earlier stay in use.
            if self._api is None:
                self.no_credentials = str(error)
            return
        # The callers retry, each at its own pace.
        found.configuration.retries = False
        found.configuration.connection_pool_maxsize = _CONNECTIONS
        self._api = client.ApiClient(found.configuration)
        self._in_use = None
        self.no_credentials = ""
        if found.plugin is None:
            self._renewal = None
        elif self._renewal is None or self._renewal.plugin != found.plugin:
            self._renewal = Renewal(found.plugin)

    def _authenticated(self) -> Any:
        """The official client. Raises rather than let a request go out as nobody, which RBAC would be blamed for."""
        self._connected()
        with self._lock:
            renewal = self._renewal
            if renewal is None:
                return self._api
        try:
            credential = renewal.credential()
        except exec_plugin.Failure as failure:
            self._connected(reload=True)
            raise PluginFailed(f"{failure}; renew its login, or mend the kubeconfig") from None
        with self._lock:
            if renewal is not self._renewal:
                raise KubernetesError("the kubeconfig changed while its exec plugin ran")
            if credential is not self._in_use:
                self._use(credential)
            return self._api

    def _use(self, credential: Credential) -> None:
        configuration = self._api.configuration
        credentials.put(credential, configuration)
        if credential.certificate:
            # Open connections were made with the old one.
            self._api = client.ApiClient(configuration)
        self._in_use = credential

    def _send(
        self, method: str, path: str, query: Mapping[str, object] | None, accept: str, body: Raw | None = None
    ) -> urllib3.HTTPResponse:
        api = self._authenticated()
        request = api.param_serialize(
            method,
            path,
            query_params=list((query or {}).items()),
            header_params={"Accept": accept, "Content-Type": "application/json"},
            body=body,
            auth_settings=["BearerToken"],
        )
        try:
            response: urllib3.HTTPResponse = api.call_api(
                *request, _request_timeout=(CONNECT_SECONDS, READ_SECONDS)
            ).response
        except (urllib3.exceptions.HTTPError, client.ApiException, OSError) as error:
            raise _unreachable(error) from error
        if response.status == 401:
            if renewal := self._renewal:
                renewal.note_refusal()
            self._connected(reload=True)
        if response.status >= 300:
            raise _refusal(response)
        self.server_clock.note(response.headers.get("Date", ""))
        return response


def _unreachable(error: Exception) -> KubernetesError:
    if isinstance(error, urllib3.exceptions.NewConnectionError):
        return KubernetesError(f"cannot connect to the API server ({error.__cause__})")
    if isinstance(error, urllib3.exceptions.TimeoutError):
        return KubernetesError("the API server does not answer")
    if cause := errors.known_tls_cause(error):
        return KubernetesError(f"TLS to the API server failed: {cause}")
    one_line = " ".join(str(error).split())
    return KubernetesError(f"the connection to the API server failed ({one_line[:_LONGEST_DETAIL]})")


def _refusal(response: urllib3.HTTPResponse) -> KubernetesError:
    try:
        message = _body(response).get("message", response.reason)
    except KubernetesError:
        message = response.reason
    wait = response.headers.get("Retry-After", "")
    retry_after = int(wait) if wait.isdigit() else 0
    return KubernetesError(f"the API server answered {response.status}: {message}", response.status, retry_after)


def _decode(data: bytes) -> Raw:
    try:
        decoded = from_json(data)
    except ValueError:
        decoded = None
    if not isinstance(decoded, dict):
        raise KubernetesError("the API server's answer is not a Kubernetes object")
    return decoded


def _body(response: urllib3.HTTPResponse) -> Raw:
    try:
        return _decode(response.data)
    except (urllib3.exceptions.HTTPError, OSError) as error:
        raise _unreachable(error) from error


def _events(response: urllib3.HTTPResponse) -> Iterator[Raw]:
    try:
        yield from map(_decode, response)
    except (urllib3.exceptions.HTTPError, OSError) as error:
        raise _unreachable(error) from error
    finally:
        response.close()
        response.release_conn()
