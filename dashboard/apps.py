from django.apps import AppConfig

from pools.management import lazy_checks


class DashboardConfig(AppConfig):
    name = "dashboard"

    def ready(self) -> None:
        lazy_checks.register("dashboard.management.option_checks.check_serve_options")
