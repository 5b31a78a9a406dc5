"""Unquoted YAML scalars as Go's library types them. PyYAML differs on y, 1e3, 1:30 and dates."""

import contextlib
import math
import re

_WORDS: dict[str, bool | float | None] = {"": None, "~": None}
for _value, _words in ((True, "y yes true on"), (False, "n no false off"), (None, "null")):
    for _word in _words.split():
        _WORDS |= dict.fromkeys((_word, _word.capitalize(), _word.upper()), _value)

_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO][0-7]+|(?P<octal>0[0-7]+)|0|[1-9][0-9]*)")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_LONGEST_NUMBER = 100
_PRINTED_WITH_EXPONENT = 1e21


def resolve(text: str) -> object:
    if text in _WORDS:
        return _WORDS[text]
    if _NOT_FINITE.fullmatch(text):
        return math.nan
    if text[0] not in "+-.0123456789" or len(text) > _LONGEST_NUMBER:
        return text
    digits = text.replace("_", "")
    if integer := _INTEGER.fullmatch(digits):
        return int(digits, 8 if integer["octal"] else 0)
    if _FLOAT.fullmatch(digits):
        with contextlib.suppress(OverflowError):
            number = float(digits)
            # The EPP converts YAML to JSON first, which prints 7.0 as 7.
            whole = int(number)
            return whole if whole == number and abs(number) < _PRINTED_WITH_EXPONENT else number
    return text
