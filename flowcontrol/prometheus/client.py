"""prometheus-api-client with a timeout, no retries, and errors that name the cause but never a credential."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any

import requests
from prometheus_api_client import PrometheusConnect

from flowcontrol.prometheus.budget import Budget, current_asker
from flowcontrol.prometheus.transport import Adapter
from pools import errors

Result = list[Any]
"""The `result` of an answer, as Prometheus's API gives it."""

# Text from a server is shown on pages, so it is cut to a few lines.
_LONGEST_MESSAGE = 200
_LONGEST_PROXY_MESSAGE = 300
# The API server's own errors name their kind at the start.
_KIND_WITHIN_BYTES = 200
_REFUSALS = (HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_URI_TOO_LONG, HTTPStatus.UNPROCESSABLE_ENTITY)
_ADVICE: Mapping[int, str] = {
    HTTPStatus.UNAUTHORIZED: "; check the credentials",
    HTTPStatus.FORBIDDEN: "; check the credentials",
    HTTPStatus.NOT_FOUND: "; check the URL's path",
}


class PrometheusError(Exception):
    """Prometheus could not be read. The message is fit to show to a user."""


class QueryRefused(PrometheusError):
    """Prometheus is up but would not run this query, so others may still work."""


@dataclass(frozen=True)
class Connection:
    """Where Prometheus is, and how to be let in."""

    url: str
    timeout_seconds: float = 10
    authorization: Callable[[], str | None] = field(default=lambda: None, repr=False)
    """Called for each request, so that a rotated token is picked up."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    parameters: Mapping[str, list[str]] = field(default_factory=dict, repr=False)
    """Added to the URL of every query."""
    proxy: str | None = field(default=None, repr=False)
    server_name: str | None = None
    """The name to ask for and to expect in the certificate, if it is not the URL's host."""
    verify: str | bool = True
    certificate: tuple[str, str] | str | None = None
    current_certificate: Callable[[], tuple[str, str] | None] | None = None
    """If set, it is called for each request in place of `certificate`, so that a renewed one is picked up."""


class _Warnings(threading.local):
    """Each thread keeps the warnings of its own queries."""

    def __init__(self) -> None:
        self.texts: set[str] = set()


class Client:
    """Sends queries, from any thread and within a budget. It raises PrometheusError, or Cancelled."""

    def __init__(self, connection: Connection, budget: Budget | None = None) -> None:
        self._budget = budget or Budget()
        self._connection = connection
        self._warnings = _Warnings()
        session = requests.Session()
        self._session = session
        session.verify = connection.verify
        session.cert = connection.certificate
        self._parameters = dict(connection.parameters)
        session.params = self._parameters
        if connection.proxy:
            # Or a proxy in the environment would win.
            session.trust_env = False
            session.proxies = {"all": connection.proxy}
        session.hooks["response"].append(self._inspect)
        self._api = PrometheusConnect(
            connection.url.rstrip("/"),
            headers=dict(connection.headers),
            auth=self._authorize,
            session=session,
            timeout=connection.timeout_seconds,
        )
        session.mount(connection.url.rstrip("/"), Adapter(connection.server_name))

    def instant(self, query: str, time: float | None = None) -> Result:
        parameters = {} if time is None else {"time": f"{time:.3f}"}
        return self._call(lambda: self._api.custom_query(query, parameters))

    def range(self, query: str, start: int, end: int, step: int) -> Result:
        since = datetime.fromtimestamp(start, UTC)
        until = datetime.fromtimestamp(end, UTC)
        return self._call(lambda: self._api.custom_query_range(query, since, until, str(step)))

    def bypass_cache(self) -> None:
        """For VictoriaMetrics, which otherwise answers for 30 s ago, and moves the points of a range."""
        self._session.params = self._parameters | {"nocache": ["1"]}

    def take_warnings(self) -> list[str]:
        """The warnings of this thread's queries since the last call."""
        taken = sorted(self._warnings.texts)
        self._warnings.texts.clear()
        return taken

    def _call(self, request: Callable[[], Any]) -> Result:
        with self._budget.place():
            try:
                return self._answer(request)
            except PrometheusError:
                # Hanging up looks like a broken connection.
                current_asker().check()
                raise

    def _answer(self, request: Callable[[], Any]) -> Result:
        try:
            if self._connection.current_certificate:
                self._session.cert = self._connection.current_certificate()
            result = request()
        except requests.exceptions.SSLError as error:
            cause = errors.known_tls_cause(error) or "check its CA and the client certificate"
            raise PrometheusError(f"TLS to Prometheus failed; {cause}") from None
        except requests.Timeout:
            raise PrometheusError(f"Prometheus did not answer in {self._connection.timeout_seconds:g} s") from None
        except (requests.JSONDecodeError, KeyError, TypeError):
            raise PrometheusError("the answer is not from the Prometheus API; it may be a login page") from None
        except (requests.RequestException, ValueError) as error:
            raise PrometheusError(f"cannot connect to Prometheus ({type(error).__name__})") from None
        except OSError as error:
            raise PrometheusError(f"cannot read a credential file: {error}") from None
        if not isinstance(result, list):
            raise PrometheusError("the answer from Prometheus holds no result")
        return result

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if authorization := self._connection.authorization():
            request.headers["Authorization"] = authorization
        return request

    def _inspect(self, response: requests.Response, **_: Any) -> None:
        """The library drops warnings, and would follow a redirect to a login page with our headers."""
        if response.status_code != HTTPStatus.OK:
            raise _error_for(response)
        # Parsing a large answer twice is slow, so look for the word first.
        if b'"warnings"' not in response.content:
            return
        for warning in map(str, response.json().get("warnings") or ()):
            # Hints about PromQL style say nothing about missing data.
            if not warning.startswith("PromQL"):
                self._warnings.texts.add(warning[:_LONGEST_MESSAGE])


def _error_for(response: requests.Response) -> PrometheusError:
    status = response.status_code
    if response.is_redirect:
        return PrometheusError(f"Prometheus answered {status}, a redirect; it may want a login or a path prefix")
    if status in _REFUSALS:
        return QueryRefused(f"Prometheus refused a query: {_reason(response)[:_LONGEST_MESSAGE]}")
    if b'"kind":"Status"' in response.content[:_KIND_WITHIN_BYTES].replace(b" ", b""):
        reason = str(response.json()["message"])
        return PrometheusError(f"the API server's proxy answered {status}: {reason[:_LONGEST_PROXY_MESSAGE]}")
    return PrometheusError(f"Prometheus answered {status}{_ADVICE.get(status, '')}")


def _reason(response: requests.Response) -> str:
    """A proxy in front of Prometheus gives its reason as plain text, or as a page."""
    try:
        return str(response.json()["error"])
    except (requests.JSONDecodeError, KeyError, TypeError):
        text = " ".join(response.text[:_LONGEST_PROXY_MESSAGE].split())
        return text if text and not text.startswith("<") else f"status {response.status_code}"
