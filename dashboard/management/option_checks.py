"""What `poolwatch check` finds wrong with this app's variables."""

from typing import Any

from django.core import checks

from dashboard.options import ServeOptions
from dashboard.sources import cluster_list
from flowcontrol.prometheus.options import PrometheusOptions
from pools.management import system_checks
from pools.options.kubernetes import KubernetesOptions


def check_serve_options(**_: Any) -> list[checks.CheckMessage]:
    checked_by_other_apps = {*KubernetesOptions.model_fields, *PrometheusOptions.model_fields}
    return [
        system_checks.as_error(problem, ServeOptions, "dashboard.E001")
        for problem in system_checks.find_problems(ServeOptions, ServeOptions.address, _read_clusters)
        if problem.option not in checked_by_other_apps
    ]


def _read_clusters(options: ServeOptions) -> None:
    if options.clusters:
        cluster_list.read(options.clusters, options)
