"""The variables that have no flag, because Django needs them before it parses a command line."""

from typing import Annotated, Any

from django.core.exceptions import ImproperlyConfigured
from pydantic import BeforeValidator, Field, ValidationError
from pydantic.fields import FieldInfo
from pydantic_settings import BaseSettings, EnvSettingsSource, PydanticBaseSettingsSource

from pools.variables import CommaList, Variables, not_a_boolean

Switch = Annotated[bool | None, BeforeValidator(lambda text: text.strip() or None)]
"""None if the variable is absent or empty."""


class _FollowingReferences(EnvSettingsSource):
    """Reads a value of the form $OTHER from the variable OTHER."""

    def get_field_value(self, field: FieldInfo, field_name: str) -> tuple[Any, str, bool]:
        value, key, is_complex = super().get_field_value(field, field_name)
        # Each variable is used once, so a ring of references ends.
        unused = dict(self.env_vars)
        while value and value.startswith("$"):
            value = unused.pop(value.lstrip("$"), None)
        return value, key, is_complex


class Environment(Variables):
    """What settings.py is made from. docs/reference/settings.md describes each variable."""

    data_dir: str = ""
    xdg_data_home: str = Field("", validation_alias="XDG_DATA_HOME")
    database_url: str = Field("", validation_alias="DATABASE_URL", repr=False)
    public_url: str = ""
    grafana_url: str = ""
    logs_url: str = ""
    argocd_url: str = ""
    owner_label: str = ""
    secure_cookies: Switch = None
    secret_key: str | None = Field(None, repr=False)
    policies: CommaList[str] = Field(default_factory=list)
    log_format: str = "text"
    debug: Switch = None

    @classmethod
    def settings_customise_sources(
        cls, settings_cls: type[BaseSettings], *_: PydanticBaseSettingsSource, **__: PydanticBaseSettingsSource
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return (_FollowingReferences(settings_cls),)


def read() -> Environment:
    """Raises ImproperlyConfigured for a switch that is not a boolean. The other fields take any text."""
    try:
        return Environment()
    except ValidationError as failure:
        raise ImproperlyConfigured(not_a_boolean(str(failure.errors()[0]["loc"][0]))) from None
