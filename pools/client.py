"""Requests to the API server. The official client brings credentials and TLS; bodies stay plain JSON."""

import math
import os
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import urllib3
from kubernetes import client, config
from pydantic_core import from_json

from pools.fields import Raw

CONNECT_SECONDS = 3
READ_SECONDS = 13
_CONNECTIONS = 64
_RELOAD_SECONDS = 2


class KubernetesError(Exception):
    def __init__(self, message: str, status: int | None = None, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


class NoCredentials(KubernetesError):
    pass


class Client:
    def __init__(self, kubeconfig: str | None, context: str | None) -> None:
        self._kubeconfig = kubeconfig
        self._context = context
        self._lock = threading.Lock()
        self._api: Any = None
        self._loaded_at = -math.inf
        self.no_credentials = ""
        """Why there are none, if so."""

    def _connected(self, *, reload: bool = False) -> Any:
        """Credentials are read on first use and after a 401, so a new or rotated kubeconfig needs no restart."""
        with self._lock:
            if (reload or self._api is None) and time.monotonic() - self._loaded_at > _RELOAD_SECONDS:
                try:
                    self._api, self.no_credentials = client.ApiClient(self._load()), ""
                except NoCredentials as error:
                    self.no_credentials = "" if self._api else str(error)
                self._loaded_at = time.monotonic()
            if self._api is None:
                raise NoCredentials(self.no_credentials)
            return self._api

    @property
    def configuration(self) -> Any:
        return self._connected().configuration

    def _load(self) -> Any:
        configuration = client.Configuration()
        paths = self._kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
        exists = any(Path(path).expanduser().exists() for path in paths.split(os.pathsep))
        in_cluster = not self._kubeconfig and "KUBERNETES_SERVICE_HOST" in os.environ
        if not exists and not in_cluster:
            raise NoCredentials(f"There is no kubeconfig at {paths}")
        try:
            if exists:
                config.load_kube_config(paths, self._context, configuration, persist_config=False)
            else:
                config.load_incluster_config(configuration)
        except config.ConfigException as error:
            raise NoCredentials(f"The kubeconfig {paths} cannot be used: {error}") from error
        except Exception as error:
            # A parser's message may quote the line that holds a token.
            raise NoCredentials(f"{paths} is not a readable kubeconfig ({type(error).__name__})") from None
        configuration.retries = False
        configuration.connection_pool_maxsize = _CONNECTIONS
        return configuration

    def get(self, path: str, query: Mapping[str, object] | None = None, accept: str = "application/json") -> Raw:
        return _body(self._send("GET", path, query, accept))

    def review(self, path: str, body: Raw) -> Raw:
        """Post a TokenReview or an access review; these store nothing."""
        return _body(self._send("POST", path, None, "application/json", body))

    def stream(self, path: str, query: Mapping[str, object], accept: str) -> Iterator[Raw]:
        """Raises at once if the watch is refused; the iterator raises if it breaks later."""
        return _events(self._send("GET", path, query, accept))

    def _send(
        self, method: str, path: str, query: Mapping[str, object] | None, accept: str, body: Raw | None = None
    ) -> urllib3.HTTPResponse:
        api = self._connected()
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
            self._connected(reload=True)
        if response.status >= 300:
            raise _refusal(response)
        return response


def _unreachable(error: Exception) -> KubernetesError:
    if isinstance(error, urllib3.exceptions.NewConnectionError):
        return KubernetesError(f"cannot connect to the API server ({error.__cause__})")
    if isinstance(error, urllib3.exceptions.TimeoutError):
        return KubernetesError("the API server does not answer")
    return KubernetesError(f"the connection to the API server failed ({' '.join(str(error).split())[:200]})")


def _refusal(response: urllib3.HTTPResponse) -> KubernetesError:
    try:
        message = _body(response).get("message", response.reason)
    except KubernetesError:
        message = response.reason
    wait = response.headers.get("Retry-After", "")
    return KubernetesError(
        f"the API server answered {response.status}: {message}", response.status, int(wait) if wait.isdigit() else 0
    )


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
