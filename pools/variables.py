"""How Poolwatch reads environment variables. Every app declares its settings on this base."""

from typing import Annotated, TypeVar

from pydantic import AliasGenerator, BeforeValidator
from pydantic_settings import BaseSettings, SettingsConfigDict

Item = TypeVar("Item")


def name_of(field: str) -> str:
    """The variable that sets a field, such as POOLWATCH_PROMETHEUS_URL for prometheus_url."""
    return f"POOLWATCH_{field.upper()}"


def not_a_boolean(field: str) -> str:
    return f"{name_of(field)} must be true or false"


class Variables(BaseSettings):
    """Each field is read from its POOLWATCH_* variable, unless the constructor is given a value for it."""

    model_config = SettingsConfigDict(
        alias_generator=AliasGenerator(validation_alias=name_of),
        case_sensitive=True,
        validate_by_name=True,
        loc_by_alias=False,
        # Without a prefix, a field's bare name would be looked up in the environment too.
        env_prefix="POOLWATCH_",
        env_ignore_empty=True,
        # Lists are written with commas or line breaks, not as JSON.
        enable_decoding=False,
        validate_default=False,
        allow_inf_nan=False,
        frozen=True,
        # A command uses few of these classes.
        defer_build=True,
    )


def _split_at_commas(value: object) -> object:
    return _without_blanks(value.split(",")) if isinstance(value, str) else value


def _split_at_line_breaks(value: object) -> object:
    return _without_blanks(value.splitlines()) if isinstance(value, str) else value


def _without_blanks(items: list[str]) -> list[str]:
    return [item.strip() for item in items if item.strip()]


CommaList = Annotated[list[Item], BeforeValidator(_split_at_commas)]
LineList = Annotated[list[Item], BeforeValidator(_split_at_line_breaks)]
"""For items that may hold commas."""
