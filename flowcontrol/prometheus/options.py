"""The options that say where Prometheus is, how to sign in to it, and how its series are labelled."""

import os.path
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self
from urllib.parse import SplitResult, parse_qs, urlsplit

from pydantic import SecretStr, model_validator

from flowcontrol.prometheus.promql import QueryBuilder
from pools.options.base import BadOption, Options, option
from pools.options.kubernetes import DNS_LABEL
from pools.variables import LineList

_SERVICE = re.compile(rf"(?P<namespace>{DNS_LABEL})/(?P<name>(https:)?{DNS_LABEL}:{DNS_LABEL})(?P<path>(/[\w-]+)*)/?")
_HEADER = re.compile(r"(?P<name>[\w-]+)\s*[:=]\s*(?P<value>[ -~]*)", re.ASCII)
# Those of the API, and those of an address that was copied from Prometheus's own page.
_OF_A_QUERY = re.compile(r"query|time|start|end|step|g[0-9]+\.\w+")
_FILE_OPTIONS = ("prometheus_token_file", "prometheus_ca", "prometheus_cert", "prometheus_key")


@dataclass(frozen=True, slots=True)
class ProxiedService:
    """A Service as the API server's proxy addresses it."""

    namespace: str
    name: str
    """NAME:PORT, or https:NAME:PORT."""
    path: str


class PrometheusOptions(Options):
    """The values as they were given. The methods parse them, and raise BadOption for one that is wrong."""

    prometheus_url: SecretStr | None = option(None, "URL", "with any path prefix, and parameters for every query")
    prometheus_service: str | None = option(None, "NS/NAME:PORT", "reach Prometheus through the API server's proxy")
    prometheus_timeout: float = option(10, "SECONDS", "for each query", gt=0, le=600)
    prometheus_token: SecretStr | None = option(None, "TOKEN", "a bearer token; prefer the variable or a file")
    prometheus_token_file: Path | None = option(None, "FILE", "a bearer token, read again for each query")
    prometheus_username: str | None = option(None, "NAME", "for basic auth")
    prometheus_password: SecretStr | None = option(None, "PASSWORD", "for basic auth; prefer the variable")
    prometheus_ca: Path | None = option(None, "FILE", "the CA to trust")
    prometheus_cert: Path | None = option(None, "FILE", "a client certificate")
    prometheus_key: Path | None = option(None, "FILE", "its key, if in a file of its own")
    prometheus_header: LineList[SecretStr] = option([], "'NAME: VALUE'", "an extra header; repeatable")
    prometheus_namespace_label: str = option("namespace", "LABEL", "the label that holds a target's namespace")
    prometheus_pod_label: str = option("pod", "LABEL", "the label that holds a target's pod")
    prometheus_selector: str = option("", "MATCHERS", 'added to every query, such as cluster="prod"')

    @model_validator(mode="after")
    def _check_prometheus(self) -> Self:
        if self.prometheus_url and self.prometheus_service:
            raise BadOption("prometheus_service", "give --prometheus-url or --prometheus-service, not both")
        ways_to_sign_in = ("prometheus_token", "prometheus_token_file", "prometheus_username")
        chosen = [name for name in ways_to_sign_in if getattr(self, name)]
        if len(chosen) > 1:
            message = "give only one of --prometheus-token, --prometheus-token-file and --prometheus-username"
            raise BadOption(chosen[-1], message)
        if self.prometheus_key and not self.prometheus_cert:
            raise BadOption("prometheus_key", "--prometheus-key needs --prometheus-cert")
        return self

    def builder(self) -> QueryBuilder:
        """How this site labels its series."""
        selector = self.prometheus_selector.strip().removeprefix("{").removesuffix("}")
        fields: dict[str, Any] = {
            "namespace_label": self.prometheus_namespace_label,
            "pod_label": self.prometheus_pod_label,
            "selector": selector,
        }
        # One field at a time, so that an error names its option.
        builder = QueryBuilder()
        for name, value in fields.items():
            try:
                builder = replace(builder, **{name: value})
            except ValueError as error:
                raise BadOption(f"prometheus_{name}", str(error)) from error
        return builder

    def url(self) -> SplitResult | None:
        """The parts of --prometheus-url, with any credentials that it holds."""
        if not self.prometheus_url:
            return None
        text = self.prometheus_url.get_secret_value()
        if not _is_base_url(text):
            message = "--prometheus-url: give a URL such as http://localhost:9090"
            raise BadOption("prometheus_url", message)
        url = urlsplit(text)
        if own := [name for name in parse_qs(url.query, keep_blank_values=True) if _OF_A_QUERY.fullmatch(name)]:
            raise BadOption("prometheus_url", f"--prometheus-url: leave out {own[0]}, which belongs to a single query")
        return url

    def service(self) -> ProxiedService | None:
        if not self.prometheus_service:
            return None
        parts = _SERVICE.fullmatch(self.prometheus_service)
        if parts is None:
            message = "--prometheus-service: write it as NAMESPACE/NAME:PORT, such as monitoring/prometheus:9090"
            raise BadOption("prometheus_service", message)
        return ProxiedService(parts["namespace"], parts["name"], parts["path"])

    def headers(self) -> dict[str, str]:
        headers = {}
        for entry in self.prometheus_header:
            parts = _HEADER.fullmatch(entry.get_secret_value().strip())
            if parts is None:
                raise BadOption("prometheus_header", "--prometheus-header: write it as 'Name: value', in ASCII")
            headers[parts["name"]] = parts["value"]
        return headers

    def require_files(self) -> None:
        """Raises unless each file of credentials or certificates exists."""
        for name in _FILE_OPTIONS:
            path: Path | None = getattr(self, name)
            if path and not os.path.exists(path):  # noqa: PTH110 - Path.exists raises for a name that is too long.
                raise BadOption(name, f"{path} does not exist")


def _is_base_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        port = url.port
    except ValueError:
        return False
    return url.scheme in ("http", "https") and bool(url.hostname) and port != 0
