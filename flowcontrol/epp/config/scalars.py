"""Unquoted YAML scalars as Go's library types them. PyYAML differs on y, 1e3, 1:30 and dates."""

import math
import re

_TRUE = {"y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"}
_FALSE = {"n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"}
_NULL = {"", "~", "null", "Null", "NULL"}

_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO][0-7]+|(?P<octal>0[0-7]+)|0|[1-9][0-9]*)")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_STARTS_A_NUMBER = "+-.0123456789"
_LONGEST_NUMBER = 100
"""Longer digits stay text: no setting needs them, and Python refuses to convert very long ones."""
_PRINTED_WITH_EXPONENT = 1e21
"""From here up, Go's JSON writes a whole number as 1e+21, which is no longer an integer."""


def resolve(text: str) -> object:
    """The boolean, null, number or text that a scalar stands for. Infinities come back as NaN, like NaN itself."""
    if text in _TRUE:
        return True
    if text in _FALSE:
        return False
    if text in _NULL:
        return None
    if _NOT_FINITE.fullmatch(text):
        return math.nan
    number = _number(text)
    return text if number is None else number


def _number(text: str) -> int | float | None:
    if text[0] not in _STARTS_A_NUMBER or len(text) > _LONGEST_NUMBER:
        return None
    digits = text.replace("_", "")
    if integer := _INTEGER.fullmatch(digits):
        if integer["octal"]:
            return int(digits, base=8)
        return int(digits, base=0)  # Decimal, or as the prefix says.
    if not _FLOAT.fullmatch(digits):
        return None
    number = float(digits)
    if math.isinf(number):
        return None
    # The EPP converts YAML to JSON first, which prints 7.0 as 7.
    if number.is_integer() and abs(number) < _PRINTED_WITH_EXPONENT:
        return int(number)
    return number
