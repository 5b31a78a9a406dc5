"""Registers a system check without importing it, since most commands run none and should start quickly."""

from django.core import checks
from django.utils.module_loading import import_string


def register(path: str) -> None:
    checks.register(lambda **arguments: import_string(path)(**arguments))
