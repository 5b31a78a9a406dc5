from django.apps import AppConfig

from pools.management import lazy_checks


class PoolsConfig(AppConfig):
    name = "pools"

    def ready(self) -> None:
        lazy_checks.register("pools.management.option_checks.check_kubernetes_options")
