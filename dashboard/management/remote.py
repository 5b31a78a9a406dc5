"""Puts a command's question to a running Poolwatch, so that a CI job needs no kubeconfig."""

import os
import time
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote, urlsplit

import requests

from dashboard.api.questions import MESSAGE_HEADER, STATUS_HEADER
from dashboard.jobs import RETRY_SECONDS
from dashboard.management import traffic
from flowcontrol.forecast import trace, workload_files
from flowcontrol.management.questions import NO, Answer, Task
from flowcontrol.whatif.undecided import CannotTell
from flowcontrol.whatif.worker import LONGEST_SECONDS
from pools.errors import BadInput
from pools.management.base import plain

TOKEN_VARIABLE = "POOLWATCH_TOKEN"

_CONNECT_SECONDS = 10
# The server reads the pool's history before its worker starts.
_ANSWER_SECONDS = 2 * LONGEST_SECONDS
_MOST_BUSY_SECONDS = 300
_OF_A_SOURCE = ("save_workload", "kubeconfig", "prometheus_url", "capture", "demo")


def ask(task: Task, flags: Mapping[str, Any], config: str | None, base: str | None) -> Answer:
    """Raises BadInput for a wrong call, and CannotTell if the server gives no answer."""
    address = urlsplit(flags["server"])
    if address.scheme not in ("http", "https") or not address.netloc or address.query or "@" in address.netloc:
        raise BadInput("--server must be Poolwatch's address, such as https://poolwatch.example.com")
    response = _post(f"{flags['server'].rstrip('/')}/api/v1/{task}", _body(task, flags, config, base))
    status = response.headers.get(STATUS_HEADER, "")
    if response.status_code != HTTPStatus.OK or not status.isdecimal():
        return _refusal(response)
    message = unquote(response.headers.get(MESSAGE_HEADER, ""))
    if flags["json"]:
        return Answer(response.json(), status=int(status), message=message)
    return Answer(None, plain(response.text), int(status), message)


def _body(task: Task, flags: Mapping[str, Any], config: str | None, base: str | None) -> dict[str, Any]:
    for name in _OF_A_SOURCE:
        if flags.get(name):
            raise BadInput(f"--{name.replace('_', '-')} does not go with --server, which has its own sources")
    body = {name: flags[name] for name in ("pool", "since", "at", "select", "epp")}
    body["goals"] = [str(goal) for goal in traffic.typed_goals(flags)]
    body["format"] = "json" if flags["json"] else "text"
    body |= {"candidate": config, "base": base} if task == "check" else {"config": config, "scale": flags["scale"]}
    if flags["workload"]:
        workload = traffic.read_workload(flags)
        body["workload"] = workload_files.as_text(workload)
        body["workload_name"] = flags["workload"].name
        body["trace"] = trace.as_text(workload.trace) if workload.trace else None
    return {name: value for name, value in body.items() if value is not None}


def _post(url: str, body: Mapping[str, Any]) -> requests.Response:
    """Waits its turn while the server's forecasts are all taken."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not (token.isascii() and token.isprintable()):
        raise BadInput(f"{TOKEN_VARIABLE} holds characters that no token has")

    def sign(request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {token}"
        return request

    deadline = time.monotonic() + _MOST_BUSY_SECONDS
    while True:
        try:
            # A redirect leads to a sign-in page, or would take the configs elsewhere.
            response = requests.post(
                url,
                json=body,
                auth=sign if token else None,
                timeout=(_CONNECT_SECONDS, _ANSWER_SECONDS),
                allow_redirects=False,
            )
        except requests.RequestException as error:
            raise CannotTell(f"{url} gave no answer: {_cause(error)}.") from None
        if "Retry-After" not in response.headers or time.monotonic() > deadline:
            return response
        time.sleep(RETRY_SECONDS)


def _cause(error: BaseException) -> str:
    """The innermost one, as those around it repeat the address."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return str(error) or type(error).__name__


def _refusal(response: requests.Response) -> Answer:
    try:
        said = str(response.json()["error"])
    except (ValueError, KeyError, TypeError):
        said = f"It answered with status {response.status_code}, and not as Poolwatch's API does."
    if response.status_code == HTTPStatus.UNPROCESSABLE_ENTITY:
        return Answer(None, status=NO, message=said)
    if response.status_code == HTTPStatus.UNAUTHORIZED or response.is_redirect:
        raise BadInput(f"{response.url}: {said} Set {TOKEN_VARIABLE} to a token that it accepts.")
    if response.status_code >= HTTPStatus.INTERNAL_SERVER_ERROR or response.status_code == HTTPStatus.TOO_MANY_REQUESTS:
        raise CannotTell(f"{response.url}: {said}")
    raise BadInput(f"{response.url}: {said}")
