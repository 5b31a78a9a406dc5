"""Go durations and Kubernetes quantities."""

import math
import re
from decimal import Decimal

# Digits are bounded, so that hostile text cannot make matching or arithmetic slow.
_NUMBER = r"(?:[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})"

# Go takes both the micro sign and the Greek mu. The pattern needs "ms" to come before "m".
_SECONDS = {"ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = re.compile(rf"({_NUMBER})({'|'.join(_SECONDS)})")
_LONGEST_SECONDS = 2**63 / 1e9
"""Go holds a duration as nanoseconds in 64 bits."""

_FACTORS = {
    "n": Decimal("1e-9"),
    "u": Decimal("1e-6"),
    "m": Decimal("1e-3"),
    "": Decimal(1),
    "k": Decimal(1000),
    "M": Decimal(1000**2),
    "G": Decimal(1000**3),
    "T": Decimal(1000**4),
    "P": Decimal(1000**5),
    "E": Decimal(1000**6),
    "Ki": Decimal(1024),
    "Mi": Decimal(1024**2),
    "Gi": Decimal(1024**3),
    "Ti": Decimal(1024**4),
    "Pi": Decimal(1024**5),
    "Ei": Decimal(1024**6),
}
_EXPONENT = r"[eE][-+]?[0-9]{1,2}"
_QUANTITY = re.compile(rf"(?P<number>[-+]?{_NUMBER})(?:(?P<exponent>{_EXPONENT})|(?P<suffix>{'|'.join(_FACTORS)}))")


def duration(written: object) -> float:
    """The seconds in a Go duration such as 1m30s. Raises ValueError for anything else."""
    if not isinstance(written, str):
        raise ValueError(f"{written!r} is not a duration; write it with a unit, such as 30s")
    unsigned = written[1:] if written.startswith(("-", "+")) else written
    if not _is_duration(unsigned):
        raise ValueError(f"{written!r} is not a duration such as 500ms, 30s or 1m30s")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in _DURATION_PART.findall(unsigned))
    if seconds > _LONGEST_SECONDS:
        raise ValueError(f"{written!r} is too long a duration")
    return -seconds if written.startswith("-") else seconds


def _is_duration(unsigned: str) -> bool:
    if unsigned == "0":  # Only zero needs no unit.
        return True
    left_over = _DURATION_PART.sub("", unsigned)
    return bool(unsigned) and not left_over


def quantity(written: object) -> int:
    """A Kubernetes quantity such as 1.5Gi, rounded away from zero. Raises ValueError for anything else."""
    is_text_or_number = type(written) in (str, int, float)  # isinstance would let a boolean pass.
    parts = _QUANTITY.fullmatch(str(written).strip()) if is_text_or_number else None
    if parts is None:
        raise ValueError(f"{written!r} is not a quantity such as 200, 1k or 1.5Gi")
    number = Decimal(parts["number"] + (parts["exponent"] or ""))
    value = number * _FACTORS[parts["suffix"] or ""]
    return math.ceil(value) if value > 0 else math.floor(value)
