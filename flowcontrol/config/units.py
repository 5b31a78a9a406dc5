"""Go durations and Kubernetes quantities."""

import math
import re
from decimal import Decimal

_SECONDS = {"ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_NUMBER = r"(?:[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})"
_DURATION_PART = re.compile(rf"({_NUMBER})({'|'.join(_SECONDS)})")
_LONGEST_DURATION = 2**63 / 1e9
_FACTORS = {"n": Decimal("1e-9"), "u": Decimal("1e-6"), "m": Decimal("1e-3"), "": Decimal(1)}
for _power, _prefix in enumerate("kMGTPE", start=1):
    _FACTORS |= {_prefix: Decimal(1000**_power), f"{_prefix.upper()}i": Decimal(1024**_power)}
_QUANTITY = re.compile(rf"([-+]?{_NUMBER})(?:([eE][-+]?[0-9]{{1,2}})|({'|'.join(_FACTORS)}))")


def duration(written: object) -> float:
    if not isinstance(written, str):
        raise ValueError(f"{written!r} is not a duration; write it with a unit, such as 30s")
    unsigned = written[1:] if written.startswith(("-", "+")) else written
    if unsigned != "0" and (not unsigned or _DURATION_PART.sub("", unsigned)):
        raise ValueError(f"{written!r} is not a duration such as 500ms, 30s or 1m30s")
    total = sum(float(number) * _SECONDS[unit] for number, unit in _DURATION_PART.findall(unsigned))
    if total > _LONGEST_DURATION:
        raise ValueError(f"{written!r} is too long a duration")
    return -total if written.startswith("-") else total


def quantity(written: object) -> int:
    parts = _QUANTITY.fullmatch(str(written).strip()) if type(written) in (str, int, float) else None
    if parts is None:
        raise ValueError(f"{written!r} is not a quantity such as 200, 1k or 1.5Gi")
    value = Decimal(parts[1] + (parts[2] or "")) * _FACTORS[parts[3] or ""]
    return math.ceil(value) if value > 0 else math.floor(value)
