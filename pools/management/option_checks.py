"""What `poolwatch check` finds wrong with this app's variables."""

from typing import Any

from django.core import checks

from pools.management import system_checks
from pools.options.kubernetes import KubernetesOptions


def check_kubernetes_options(**_: Any) -> list[checks.CheckMessage]:
    problems = system_checks.find_problems(
        KubernetesOptions, KubernetesOptions.watched_namespaces, KubernetesOptions.pool_config_files
    )
    return [system_checks.as_error(problem, KubernetesOptions, "pools.E001") for problem in problems]
