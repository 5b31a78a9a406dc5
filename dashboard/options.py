"""The commands' options: those of the other two apps, and the dashboard's own."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from pydantic import IPvAnyNetwork, SecretStr, model_validator

from flowcontrol.prometheus.options import PrometheusOptions
from pools.options.base import BadOption, option
from pools.options.kubernetes import KubernetesOptions
from pools.variables import CommaList

EVERY_ADDRESS = "*"
"""As a host to listen on: IPv4 and IPv6, as far as the machine has them."""
RETENTION_MIB = 512
"""A quarter of the chart's volume, which leaves room for SQLite's log and for compacting the file."""
_HIGHEST_PORT = 65535


@dataclass(frozen=True, slots=True)
class Address:
    host: str
    port: int

    @property
    def is_ipv6(self) -> bool:
        return ":" in self.host


# Pydantic lists the last base's fields first, and --help follows that order.
class ClusterOptions(PrometheusOptions, KubernetesOptions):
    """One cluster, and its Prometheus."""


class SourceOptions(ClusterOptions):
    """Where the pools come from: one cluster, a list of them, or a recording."""

    clusters: Path | None = option(None, "FILE", "YAML that lists several clusters, with the flags above as keys")
    capture: Path | None = option(None, "FILE", "open a capture in place of a cluster")
    demo: bool = option(False, "", "open the bundled recording")

    @model_validator(mode="after")
    def _check_recording(self) -> Self:
        if self.demo and self.capture:
            raise BadOption("capture", "give --demo or --capture, not both")
        return self


class ServeOptions(SourceOptions):
    """A source, and how the dashboard is served from it."""

    bind: str = option("127.0.0.1:8000", "HOST:PORT", "where to listen; * is every address")
    interval: float = option(2, "SECONDS", "between polls of Prometheus", ge=0.1, le=300)
    auth: Literal["token", "proxy", "none"] | None = option(
        None, "MODE", "token, proxy or none; without it, only loopback is served"
    )
    trusted_proxy: CommaList[IPvAnyNetwork] = option(
        [], "CIDR", "an address whose forwarded headers are believed; repeatable"
    )
    proxy_secret: SecretStr | None = option(
        None, "TEXT", "with --auth proxy, the basic-auth password that the proxy must send; prefer the variable"
    )
    user_header: str = option("X-Forwarded-User", "NAME", "with --auth proxy")
    groups_header: str = option("X-Forwarded-Groups", "NAME", "with --auth proxy; groups are separated by commas")
    user_prefix: str = option("", "TEXT", "with --auth proxy, put before a user's name, as the API server does")
    groups_prefix: str = option("", "TEXT", "with --auth proxy, put before each group's name")
    sign_out_url: str = option("", "URL", "with --auth proxy, where the proxy ends a session")
    allowed_host: CommaList[str] = option([], "NAME", "a host name to answer to besides the public URL's; repeatable")
    retention_days: float = option(30, "DAYS", "how long recorded changes are kept", gt=0)
    retention_mib: float = option(RETENTION_MIB, "MIB", "the size past which the oldest changes go sooner", ge=1)
    max_sockets: int = option(2000, "N", "open websockets in all", gt=0)
    max_sockets_per_user: int = option(50, "N", "open websockets for each signed-in user", gt=0)
    max_forecasts: int = option(2, "N", "forecasts running at once", gt=0)
    max_forecasts_per_user: int = option(1, "N", "forecasts running at once for each signed-in user", gt=0)
    no_deflate: bool = option(False, "", "do not compress websocket messages")

    @model_validator(mode="after")
    def _check_access(self) -> Self:
        if self.auth == "proxy" and not self.trusted_proxy and not self.proxy_secret:
            message = "--auth proxy needs --trusted-proxy or --proxy-secret, or anyone could claim to be anyone"
            raise BadOption("auth", message)
        if self.sign_out_url and not self.sign_out_url.startswith(("/", "http://", "https://")):
            raise BadOption("sign_out_url", "--sign-out-url: give a path such as /oauth2/sign_out, or a URL")
        if self.auth in ("token", "proxy") and (self.demo or self.capture):
            message = f"--auth {self.auth} asks a cluster for each viewer's rights, and a recording has none"
            raise BadOption("auth", message)
        return self

    def address(self) -> Address:
        """Where --bind says to listen. A port alone means loopback."""
        host, _, port = self.bind.rpartition(":")
        if not port.isdecimal() or int(port) > _HIGHEST_PORT:
            raise BadOption("bind", f"--bind: {self.bind!r} is not of the form HOST:PORT")
        return Address(host.strip("[]") or "127.0.0.1", int(port))
