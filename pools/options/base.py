"""What every app's options share: their flags, their loading and their errors."""

import argparse
from collections.abc import Mapping
from typing import Any, Self, get_origin

from pydantic import Field, ValidationError
from pydantic_core import ErrorDetails

from pools.errors import BadInput, validation_message
from pools.variables import Variables, not_a_boolean


class BadOption(BadInput):
    """A value that an option cannot take. `option` is the name of the field at fault."""

    def __init__(self, option: str, message: str) -> None:
        super().__init__(message)
        self.option = option


def option(default: Any, metavar: str, text: str, **bounds: Any) -> Any:
    """Declares a field of Options, with the placeholder and the text that --help shows for it."""
    return Field(default, title=metavar, description=text, **bounds)


class Options(Variables):
    """Each field is a flag as well as a variable, and the flag wins. A model validator raises BadOption."""

    @classmethod
    def add_flags(cls, parser: argparse.ArgumentParser) -> None:
        """Adds a flag for each field. One not given parses as None, which leaves the choice to its variable."""
        for name, field in cls.model_fields.items():
            if field.annotation is bool:
                parser.add_argument(_flag(name), action="store_const", const=True, help=field.description)
                continue
            action = "append" if get_origin(field.annotation) is list else "store"
            default = f" (default {field.default})" if field.default else ""
            parser.add_argument(_flag(name), action=action, metavar=field.title, help=f"{field.description}{default}")

    @classmethod
    def load(cls, flags: Mapping[str, Any]) -> Self:
        """The options from parsed flags and the environment. Raises BadOption for the first bad value."""
        given = {name: flags[name] for name in cls.model_fields if flags.get(name) is not None}
        try:
            return cls(**given)
        except ValidationError as failure:
            # Pydantic's own message quotes the values, which may be secret.
            raise bad_options(failure)[0] from None


def bad_options(failure: ValidationError) -> list[BadOption]:
    """Pydantic's errors, in the words that a user of the flags knows."""
    return [_bad_option(error) for error in failure.errors()]


def _bad_option(error: ErrorDetails) -> BadOption:
    cause = error.get("ctx", {}).get("error")
    if isinstance(cause, BadOption):
        return cause
    name = str(error["loc"][0])
    # Such a flag takes no value, so the fault is in its variable.
    if error["type"] == "bool_parsing":
        return BadOption(name, not_a_boolean(name))
    problem = validation_message(error)
    return BadOption(name, f"{_flag(name)}: {problem}")


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
