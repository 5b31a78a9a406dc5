"""Finds the API server and the credentials for it: in a kubeconfig, or in the pod's own account."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kubernetes import client, config
from kubernetes.config import kube_config
from pydantic import Field

from pools.exec_plugin import Credential, Plugin
from pools.fields import Raw
from pools.variables import Variables

_PLUGIN_EXTENSION = "client.authentication.k8s.io/exec"


class Unusable(Exception):
    """There are no credentials to be had. The message says why, and quotes none."""


class _KubernetesVariables(Variables):
    kubeconfig_paths: str = Field("~/.kube/config", validation_alias="KUBECONFIG")
    service_host: str = Field("", validation_alias="KUBERNETES_SERVICE_HOST")
    """Kubernetes sets it in every pod."""


@dataclass(frozen=True, slots=True)
class Found:
    """The official client's Configuration, and the exec plugin that has yet to fill in its credentials, if any."""

    configuration: Any
    plugin: Plugin | None = None


class _Loader(kube_config.KubeConfigLoader):
    """Notes the exec plugin, where the official loader would run it and go on as nobody if it failed."""

    plugin: Plugin | None = None
    _user: Any
    _cluster: Any

    def _load_from_exec_plugin(self) -> bool:
        if "exec" not in self._user:
            return False
        entry = self._user["exec"].value
        folder = self._get_base_path(self._user.path or self._cluster.path)  # type: ignore[no-untyped-call]
        self.plugin = Plugin(
            command=tuple(str(word) for word in (entry["command"], *(entry.get("args") or ()))),
            api_version=str(entry["apiVersion"]),
            folder=folder,
            env={str(each["name"]): str(each["value"]) for each in entry.get("env") or ()},
            cluster=_for_plugin(self._cluster.value) if entry.get("provideClusterInfo") else None,
            may_prompt=entry.get("interactiveMode") != "Never",
        )
        return True


def _for_plugin(cluster: Raw) -> Raw:
    told = {key: value for key, value in cluster.items() if key != "extensions"}
    for extension in cluster.get("extensions") or ():
        if extension["name"] == _PLUGIN_EXTENSION:
            told["config"] = extension["extension"]
    return told


def put(credential: Credential, configuration: Any) -> None:
    """Makes a Configuration use what a plugin issued."""
    configuration.api_key = {"BearerToken": f"Bearer {credential.token}"} if credential.token else {}
    if credential.certificate and credential.key:
        configuration.cert_file = _as_file(credential.certificate)
        configuration.key_file = _as_file(credential.key)


def _as_file(pem: str) -> str:
    """A private file, which the official client deletes at exit."""
    path: str = kube_config.FileOrData({"pem": pem}, None, "pem", base64_file_content=False).as_file()
    return path


def load(kubeconfig: str | None, context: str | None) -> Found:
    """Finds credentials, and runs no plugin. A kubeconfig that was asked for never gives way to the pod's account."""
    variables = _KubernetesVariables()
    paths = kubeconfig or variables.kubeconfig_paths
    exists = any(Path(path).expanduser().exists() for path in paths.split(os.pathsep))
    may_use_pod_account = bool(variables.service_host) and not kubeconfig
    if not exists and not may_use_pod_account:
        raise Unusable(f"There is no kubeconfig at {paths}")
    configuration = client.Configuration()
    try:
        if not exists:
            config.load_incluster_config(configuration)
            return Found(configuration)
        merged = kube_config.KubeConfigMerger(paths).config
        loader = _Loader(merged, context, config_base_path=None)  # type: ignore[no-untyped-call]
        loader.load_and_set(configuration)  # type: ignore[no-untyped-call]
    except (config.ConfigException, OSError) as error:
        # The client writes a kubeconfig's certificates to temporary files, which can fail too.
        raise Unusable(f"The kubeconfig {paths} cannot be used: {error}") from error
    except Exception as error:
        # A parser's message may quote the line that holds a token.
        raise Unusable(f"{paths} is not a readable kubeconfig ({type(error).__name__})") from None
    if proxy := configuration.proxy:
        configuration.proxy = _as_kubectl_uses(str(proxy), paths)
    return Found(configuration, loader.plugin)


def _as_kubectl_uses(proxy: str, paths: str) -> str:
    """The proxy's URL. kubectl lets a SOCKS proxy look up the server's name, which often only the far side knows."""
    scheme, _, rest = proxy.partition("://")
    if scheme.lower() not in ("http", "https", "socks5", "socks5h") or not rest:
        # The URL may hold a password.
        raise Unusable(f"The proxy-url for {paths} must start with http://, https:// or socks5://")
    return f"socks5h://{rest}" if scheme.lower() == "socks5" else proxy
