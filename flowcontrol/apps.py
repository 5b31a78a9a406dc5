from django.apps import AppConfig
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from flowcontrol import policies
from pools.management import lazy_checks


class FlowControlConfig(AppConfig):
    name = "flowcontrol"

    def ready(self) -> None:
        lazy_checks.register("flowcontrol.management.option_checks.check_prometheus_options")
        lazy_checks.register("flowcontrol.management.option_checks.check_supplied_configs")
        # Not a system check: every command needs the policies, so none may start without them.
        try:
            for reference in settings.POLICIES:
                policies.register_reference(reference)
        except policies.PolicyError as error:
            raise ImproperlyConfigured(f"POOLWATCH_POLICIES: {error}") from error
