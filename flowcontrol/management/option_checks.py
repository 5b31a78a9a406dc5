"""What `poolwatch check` finds wrong with this app's variables."""

from typing import Any

from django.core import checks

from flowcontrol.epp.config import supplied
from flowcontrol.prometheus.options import PrometheusOptions
from pools.management import system_checks
from pools.options.base import BadOption
from pools.options.kubernetes import KubernetesOptions


def check_prometheus_options(**_: Any) -> list[checks.CheckMessage]:
    problems = system_checks.find_problems(
        PrometheusOptions,
        PrometheusOptions.builder,
        PrometheusOptions.url,
        PrometheusOptions.service,
        PrometheusOptions.require_files,
        PrometheusOptions.headers,
    )
    return [system_checks.as_error(problem, PrometheusOptions, "flowcontrol.E001") for problem in problems]


def check_supplied_configs(**_: Any) -> list[checks.CheckMessage]:
    try:
        files = KubernetesOptions.load({}).pool_config_files()
    except BadOption:
        return []  # The check in pools reports it.
    try:
        supplied.read(files)
    except BadOption as problem:
        return [system_checks.as_error(problem, KubernetesOptions, "flowcontrol.E002")]
    return []
