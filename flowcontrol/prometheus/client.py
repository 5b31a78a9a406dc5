"""prometheus-api-client with a timeout, no retries, and errors that name the cause but never a credential."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import requests
from prometheus_api_client import PrometheusConnect
from urllib3.util import Retry

Result = list[Any]


class PrometheusError(Exception):
    pass


class QueryRefused(PrometheusError):
    """Prometheus is up but would not run this query, so others may still work."""


@dataclass(frozen=True)
class Connection:
    url: str
    timeout_seconds: float = 10
    authorization: Callable[[], str | None] = field(default=lambda: None, repr=False)
    """Called for each request, so that a rotated token is picked up."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    verify: str | bool = True
    certificate: tuple[str, str] | str | None = None


class Client:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._local = threading.local()
        session = requests.Session()
        session.verify, session.cert = connection.verify, connection.certificate
        session.hooks["response"].append(self._inspect)
        self._api = PrometheusConnect(
            connection.url.rstrip("/"),
            headers=dict(connection.headers),
            auth=self._authorize,
            session=session,
            retry=Retry(0, read=False, respect_retry_after_header=False),
            timeout=connection.timeout_seconds,
        )

    def instant(self, query: str, time: float | None = None) -> Result:
        return self._call(lambda: self._api.custom_query(query, {} if time is None else {"time": f"{time:.3f}"}))

    def range(self, query: str, start: int, end: int, step: int) -> Result:
        since, until = (datetime.fromtimestamp(moment, UTC) for moment in (start, end))
        return self._call(lambda: self._api.custom_query_range(query, since, until, str(step)))

    def take_warnings(self) -> list[str]:
        """Those of this thread's queries since the last call."""
        return sorted(vars(self._local).pop("warnings", ()))

    def _call(self, request: Callable[[], Any]) -> Result:
        try:
            result = request()
        except requests.exceptions.SSLError:
            raise PrometheusError("TLS to Prometheus failed; check its CA and the client certificate") from None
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
        status = response.status_code
        if response.is_redirect:
            raise PrometheusError(f"Prometheus answered {status}, a redirect; it may want a login or a path prefix")
        if status in (400, 422):
            raise QueryRefused(f"Prometheus refused a query: {str(response.json()['error'])[:200]}")
        if status != 200 and b'"kind":"Status"' in response.content[:200].replace(b" ", b""):
            raise PrometheusError(f"the API server's proxy answered {status}: {str(response.json()['message'])[:300]}")
        if status != 200:
            advice = {401: "; check the credentials", 403: "; check the credentials", 404: "; check the URL's path"}
            raise PrometheusError(f"Prometheus answered {status}{advice.get(status, '')}")
        if b'"warnings"' in response.content:
            warnings = (str(warning)[:200] for warning in response.json().get("warnings") or ())
            # Hints about PromQL style say nothing about missing data.
            vars(self._local).setdefault("warnings", set()).update(w for w in warnings if not w.startswith("PromQL"))
