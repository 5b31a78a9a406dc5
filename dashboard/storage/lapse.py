"""Whether this process knows that recording has failed. The database cannot be told, as it takes no writes then."""

import math

# The recorder's thread sets it, and any thread may read it.
_recorded_until = math.inf


def begin(last_recorded_at: float) -> None:
    global _recorded_until
    _recorded_until = last_recorded_at


def end() -> None:
    global _recorded_until
    _recorded_until = math.inf


def recorded_until() -> float:
    """Later changes may be missing from the record. Infinite while there is no lapse."""
    return _recorded_until
