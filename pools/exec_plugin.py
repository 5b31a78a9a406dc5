"""Runs a kubeconfig's exec plugin once. The official client's runner has no timeout, and can lose the error."""

import atexit
import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from pools.fields import Raw

TIMEOUT_SECONDS = 20.0
"""A cloud's CLI takes a few seconds. One that takes this long waits for something that will not come."""
_PERSON_SECONDS = 120
"""At a terminal, the plugin may be waiting for someone to log in."""
_LOOK_SECONDS = 0.2
"""How soon a plugin's prompt reaches the terminal."""
_MOST_BYTES = 1 << 20
"""Of output. A credential is a few kilobytes."""

_LONGEST = 400
"""Characters that are shown. They are the last, where a traceback has its cause."""
_SHORTEST_SECRET = 8
"""A shorter value, such as a region or "true", is an ordinary word."""
_HIDDEN = "[hidden]"
_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_SECRET_NAME = r"(?:token|secret|password|key)"
_SECRETS = (
    # A key in PEM.
    r"(?P<label>)-----BEGIN.*?(?:-----END[A-Z ]*-----|$)",
    # An Authorization header, but not the words "bearer token".
    r"(?P<label>bearer )(?!token)\S+",
    # token=VALUE and "token": "VALUE", but not "cannot get a token: expired".
    rf"""(?P<label>{_SECRET_NAME}(?:=|["']: ?))\S+""",
    # A long run with a digit in it is a key or a token, and no word.
    r"(?P<label>)(?<![\w.+=-])(?=[\w.+=-]*\d)[\w.+=-]{32,}",
)


class Failure(Exception):
    """The plugin gave no credential. The message says why, and quotes none."""


class Credential(BaseModel, frozen=True):
    """What a plugin issues: a token, or a client certificate and its key in PEM."""

    token: str = Field("", pattern=r"^[ -~]*$", repr=False)
    certificate: str = Field("", alias="clientCertificateData", repr=False)
    key: str = Field("", alias="clientKeyData", repr=False)
    expires: AwareDatetime | None = Field(None, alias="expirationTimestamp")


class _Answer(BaseModel):
    status: Credential


@dataclass(frozen=True)
class Plugin:
    """The `exec` entry of a kubeconfig's user."""

    command: tuple[str, ...]
    api_version: str
    folder: str
    """The kubeconfig's own, from which a relative command is found."""
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cluster: Raw | None = None
    """Set if the plugin asks to be told about the cluster."""
    may_prompt: bool = True

    def run(self) -> Credential:
        """Runs the plugin for a credential. Raises Failure."""
        printed = self._output()
        try:
            credential = _Answer.model_validate_json(printed).status
        except ValidationError:
            # The validator's message would quote the token.
            raise self._failure("printed no valid ExecCredential") from None
        if not credential.token and not (credential.certificate and credential.key):
            raise self._failure("gave neither a token nor a certificate with its key")
        return credential

    def _output(self) -> bytes:
        at_terminal = self.may_prompt and os.isatty(0) and os.isatty(2)
        with self._start(at_terminal) as process:

            def stop() -> None:
                _kill(process, with_children=not at_terminal)

            atexit.register(stop)
            try:
                return self._wait_for(process, at_terminal)
            finally:
                atexit.unregister(stop)
                stop()

    def _start(self, at_terminal: bool) -> subprocess.Popen[bytes]:
        spec: dict[str, object] = {"interactive": at_terminal}
        if self.cluster:
            spec["cluster"] = self.cluster
        request = {"apiVersion": self.api_version, "kind": "ExecCredential", "spec": spec}
        try:
            return subprocess.Popen(
                self.command,
                cwd=self.folder,
                env={**os.environ, **self.env, "KUBERNETES_EXEC_INFO": json.dumps(request, default=str)},
                stdin=None if at_terminal else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=not at_terminal,
            )
        except (OSError, ValueError) as error:
            raise self._failure("cannot be started", str(error).encode()) from None

    def _wait_for(self, process: subprocess.Popen[bytes], at_terminal: bool) -> bytes:
        seconds = _PERSON_SECONDS if at_terminal else TIMEOUT_SECONDS
        deadline = time.monotonic() + seconds
        echoed = 0
        while True:
            try:
                printed, complaint = process.communicate(timeout=_LOOK_SECONDS)
                break
            except subprocess.TimeoutExpired as running:
                printed = running.stdout or b""
                complaint = running.stderr or b""
            if len(printed) + len(complaint) > _MOST_BYTES:
                raise self._failure("prints without end")
            if time.monotonic() > deadline:
                raise self._failure(f"did not finish in {seconds:g} s", complaint)
            if at_terminal:
                print(complaint[echoed:].decode(errors="replace"), end="", file=sys.stderr, flush=True)
                echoed = len(complaint)
        if process.returncode:
            raise self._failure(f"failed with status {process.returncode}", complaint)
        return printed

    def _failure(self, what: str, complaint: bytes = b"") -> Failure:
        message = f"the kubeconfig's exec plugin {Path(self.command[0]).name} {what}"
        if shown := _fit_to_show(complaint, self.env):
            message += f" ({shown})"
        return Failure(message)


def _kill(process: subprocess.Popen[bytes], *, with_children: bool) -> None:
    if process.returncode is not None:
        return
    with contextlib.suppress(ProcessLookupError):
        if with_children:
            os.killpg(process.pid, signal.SIGKILL)
        else:
            process.kill()


def _fit_to_show(written: bytes, env: Mapping[str, str]) -> str:
    """Its end, on one line, less whatever looks like a secret. `env` is what the program was given."""
    text = _COLOURS.sub("", written.decode(errors="replace"))
    for name, value in env.items():
        if len(value) >= _SHORTEST_SECRET and re.search(_SECRET_NAME, name, re.IGNORECASE):
            text = text.replace(value, _HIDDEN)
    text = " ".join(text.split())
    for secret in _SECRETS:
        text = re.sub(secret, rf"\g<label>{_HIDDEN}", text, flags=re.IGNORECASE)
    if len(text) > _LONGEST:
        return f"…{text[-_LONGEST:]}"
    return text
