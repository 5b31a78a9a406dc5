"""Turns bad options into the errors that `poolwatch check` prints. It sees variables only, never flags."""

from collections.abc import Callable
from typing import TypeVar

from django.core.checks import CheckMessage, Error
from pydantic import ValidationError

from pools import variables
from pools.management.base import plain
from pools.options.base import BadOption, Options, bad_options

SomeOptions = TypeVar("SomeOptions", bound=Options)


def find_problems(declared: type[SomeOptions], *uses: Callable[[SomeOptions], object]) -> list[BadOption]:
    """Loads the options, then puts them to each use that a command would. A use must reach no server."""
    try:
        options = declared()
    except ValidationError as failure:
        return bad_options(failure)
    problems = []
    for use in uses:
        try:
            use(options)
        except BadOption as problem:
            problems.append(problem)
    return problems


def as_error(problem: BadOption, declared: type[Options], check_id: str) -> CheckMessage:
    """The problem under its variable's name, with what that variable takes as the hint."""
    variable = variables.name_of(problem.option)
    field = declared.model_fields[problem.option]
    form = "true or false" if field.annotation is bool else field.title
    hint = f"Correct or unset {variable}. It takes {form}: {field.description}."
    return Error(plain(problem), hint=hint, obj=variable, id=check_id)
