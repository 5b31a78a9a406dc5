"""Words Poolwatch's own commands and flags for the way in which this Poolwatch was started."""

import functools
import os
import re
import shlex
import shutil
import socket
import sys
from dataclasses import dataclass
from pathlib import Path

from django import template
from django.conf import settings

register = template.Library()

_POD_NAMESPACE_FILE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_PROGRAM = re.compile(r"\bpoolwatch(?= (?:serve|status|incidents|usage|capture|whatif|forecast|size|check|doctor)\b)")
_FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]*")
_IN_THE_CHART = {
    "--namespace": "the Helm value namespaces",
    "--pool-config": "POOLWATCH_POOL_CONFIG (in the Helm value extraEnv) set to",
    "--prometheus-namespace-label": "the Helm value prometheus.namespaceLabel",
    "--prometheus-pod-label": "the Helm value prometheus.podLabel",
    "--prometheus-selector": "the Helm value prometheus.selector",
    "--prometheus-service": "the Helm value prometheus.service",
    "--prometheus-timeout": "POOLWATCH_PROMETHEUS_TIMEOUT (in the Helm value extraEnv)",
    "--prometheus-url": "the Helm value prometheus.url",
}


@dataclass(frozen=True, slots=True)
class Install:
    """How this Poolwatch was started."""

    program: str
    """What its user types in place of `poolwatch`."""
    in_cluster: bool = False
    """It runs from the chart, so it has Helm values in place of flags."""
    has_cluster_list: bool = False
    """It was given --clusters, so a source's flags are keys in that file."""


@register.simple_tag
@functools.cache
def install() -> Install:
    is_listed = bool(os.environ.get("POOLWATCH_CLUSTERS")) or any(word.startswith("--clusters") for word in sys.argv)
    # The chart gives no flag: it sets everything with variables.
    if "KUBERNETES_SERVICE_HOST" in os.environ and sys.argv[1:] == ["serve"] and _POD_NAMESPACE_FILE.exists():
        namespace = _POD_NAMESPACE_FILE.read_text().strip()
        words = ["kubectl", "-n", namespace, "exec", socket.gethostname(), "--", "poolwatch"]
        return Install(shlex.join(words), in_cluster=True, has_cluster_list=is_listed)
    return Install(shlex.join(_local_program()), has_cluster_list=is_listed)


def _local_program() -> list[str]:
    script = Path(sys.executable).with_name("poolwatch")
    if shutil.which("poolwatch") == str(script):
        return ["poolwatch"]
    manage = settings.ASSETS / "manage.py"
    if manage.exists():
        return [sys.executable, str(manage)]
    return [str(script)]


def _as_key(flag: re.Match[str]) -> str:
    if flag[0] not in _IN_THE_CHART:
        return flag[0]
    return f"the cluster's key {flag[0].removeprefix('--').replace('-', '_')}"


@register.filter
def runnable(text: str) -> str:
    """The text with each `poolwatch COMMAND`, and each of Poolwatch's flags, as this user can apply it."""
    if install().has_cluster_list:
        text = _FLAG.sub(_as_key, text)
    elif install().in_cluster:
        text = _FLAG.sub(lambda flag: _IN_THE_CHART.get(flag[0], flag[0]), text)
    return with_program(text)


def with_program(text: str) -> str:
    """The text with commands worded for this Poolwatch, and its flags as they are."""
    return _PROGRAM.sub(lambda _: install().program, text)
