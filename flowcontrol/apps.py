from typing import Any

from django.apps import AppConfig
from django.conf import settings
from django.core import checks
from django.core.exceptions import ImproperlyConfigured

from flowcontrol import policies
from flowcontrol.epp.config import supplied
from flowcontrol.prometheus.options import PrometheusOptions
from pools.management import system_checks
from pools.options.base import BadOption
from pools.options.kubernetes import KubernetesOptions


class FlowControlConfig(AppConfig):
    name = "flowcontrol"

    def ready(self) -> None:
        checks.register(check_prometheus_options)
        checks.register(check_supplied_configs)
        # Not a system check: every command needs the policies, so none may start without them.
        try:
            for reference in settings.POLICIES:
                policies.register_reference(reference)
        except policies.PolicyError as error:
            raise ImproperlyConfigured(f"POOLWATCH_POLICIES: {error}") from error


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
